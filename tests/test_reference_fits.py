"""The certified and published fits in ../shared/data."""

import pytest

from benchmarks import problems

pytestmark = pytest.mark.usefixtures("shared")


@pytest.mark.parametrize("number", range(27))
def test_nist_nonlinear_from_both_starts_and_from_none(number):
    curve = problems.curve("nist-nonlinear", number)
    module = curve.problem.load()
    for start in curve.starts:
        fit = module.fit(*curve.data, start=curve.named(start))
        assert fit.converged
        assert curve.digits(fit.params, curve.values) >= 9
        # Lanczos1's residuals are rounding error, and so are its certified errors.
        assert curve.digits(fit.stderr, curve.stderr) >= 6 or curve.name == "Lanczos1"
    assert curve.reaches_optimum(module.fit(*curve.data))


@pytest.mark.parametrize("number", range(11))
def test_nist_linear(number):
    curve = problems.curve("nist-linear", number)
    fit = curve.problem.load().fit(*curve.data)
    assert fit.converged
    assert fit.method == "direct"
    assert curve.digits(fit.params, curve.values) >= 7


@pytest.mark.parametrize("number", range(21))
def test_literature_without_a_start(number):
    curve = problems.curve("literature", number)
    assert curve.reaches_optimum(curve.problem.load().fit(*curve.data))


@pytest.mark.parametrize("number", range(12))
def test_real_data_without_a_start(number):
    reference = problems.reference(number)
    fit = reference.problem.load().fit(*reference.data, **reference.keywords)
    assert fit.converged
    assert reference.is_reached(fit)
