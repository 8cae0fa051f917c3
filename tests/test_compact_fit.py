"""The `fit` of include="solver": accurate, like the full one, and never bolder than it."""

import functools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks import accuracy, problems, unseen
from morgen import Problem
from morgen.costs import TUNING

T = np.linspace(0, 5, 60)
NOISE = np.random.default_rng(0).normal(size=(60, 2))
G = np.array(["p", "q", "r"] * 20)
Y = 30 * np.exp(-1.3 * T) + 5 + 0.5 * NOISE[:, 0]
BOTH = np.c_[Y, 8 * np.exp(-1.3 * T) + 0.05 * NOISE[:, 1]]
DECAY, LINE = "y ~ a*exp(-k*t) + c", "y ~ a + k*t + c*t^2"
COSTS = [
    "least_squares", "huber", "soft_l1", "cauchy", "poisson", "least_absolute_deviations",
    "quantile", "(hat(y) - 2*y)^2", "(hat(y) - y)^2/(1 + hat(y)^2/100)",
]  # fmt: skip
OPTIONS = {
    "plain": {},
    "weights": {"weights": np.arange(60) % 3},
    "bounds": {"bounds": {"c": (5.5, None), "a": (0, 99)}},
    "fixed": {"fixed": {"k": 1.25}},
}


@functools.cache
def both(model, inputs="t", **options):
    delta = {"constants": {"delta": 1}} if options.get("cost") in TUNING else {}
    problem = Problem(model, inputs=inputs, **options, **delta)
    return problem.load(include="solver"), problem.load()


def assert_same_fit(modules, *data, rtol=1e-6, **options):
    found, expected = modules[0].fit(*data, **options), modules[1].fit(*data, restarts=0, **options)
    assert (found.converged, found.method) == (True, expected.method)
    assert_allclose(found.cost, expected.cost, 1e-9)
    assert found.history[-1] == found.cost and (np.diff(found.history) <= 0).all()
    assert_allclose(found.dof, expected.dof, rtol)
    for field in ("params", "stderr"):
        assert_allclose(*(modules[1].pack(getattr(f, field)) for f in (found, expected)), rtol)
    scale = np.nanmax(abs(expected.covariance), initial=0)
    assert_allclose(found.covariance, expected.covariance, 10 * rtol, rtol * scale)


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("cost", COSTS)
def test_every_cost_agrees_with_the_full_fit(cost, kind):
    start = {"a": 25, "k": 1, "c": 6}
    assert_same_fit(both(DECAY, cost=cost), T, Y, start=start, rtol=1e-4, **OPTIONS[kind])


@pytest.mark.parametrize("penalty", [None, "k^2 + (a - c)^2/100", "30*abs(c) + k^2/100"])
@pytest.mark.parametrize("cost", ["least_squares", "huber", "(hat(y) - 2*y)^2"])
def test_linear_models_need_no_start(cost, penalty):
    assert_same_fit(both(LINE, cost=cost, penalty=penalty), T, Y)


@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": [[0.5, 0.05]] * 60}, {"fixed": {"a[1]": 8}}, {"bounds": {"c": ([0, 1], 9)}}],
)
def test_each_output_has_its_own_noise(options):
    assert_same_fit(both("y[j] ~ a[j]*exp(-k*t) + c[j]"), T, BOTH, start={"k": 1}, **options)


def test_several_outputs_with_holes():
    y, z = BOTH.T.copy()
    y[3], z[[3, 7]] = np.nan, np.nan
    modules = both("y ~ a*exp(-k*t) + c; z ~ b*exp(-k*t)")
    assert_same_fit(modules, T, y, z, start={"k": 1}, missing="omit", sigma={"z": 0.05})


def test_groups_are_addressed_by_label():
    modules = both("y ~ a[g]*exp(-k[g]*t) + c", "t g")
    assert_same_fit(modules, T, G, Y, start={"k": 1}, fixed={"a[q]": 29}, levels={"g": [*"rqp"]})


def test_a_start_sets_the_size():
    y = 5 * np.exp(-3 * T) + 2 * np.exp(-0.4 * T) + 0.01 * NOISE[:, 0]
    assert_same_fit(both("y ~ sum(a[b]*exp(-k[b]*t), b)"), T, y, start={"k": [2, 0.2]})


@pytest.mark.parametrize("at", [0, 1], ids=["compact", "full"])
def test_only_its_own_amplitude_of_zero_excuses_a_flat_parameter(at):
    module = both("y ~ a*exp(-(t - m)^2) + c + d*t")[at]
    options = {"restarts": 0} if at else {}
    with pytest.warns(module.ConvergenceWarning):
        module.fit(T, Y, start={"m": 100}, fixed={"d": 0}, **options)
    assert module.fit(T, Y, start={"m": 2}, fixed={"a": 0}, **options).converged


def test_a_constant_determines_no_rate():
    fit = both(DECAY)[0].fit(T, 2 + 0 * T, start={"k": 1})
    assert fit.converged and np.isnan(fit.stderr["k"]) and fit.dof == 58


def test_what_needs_the_full_file_says_so():
    with pytest.raises(ValueError, match='start for k.*include="fit"'):
        both(DECAY)[0].fit(T, Y)
    with pytest.raises(ValueError, match='Jacobian.*include="fit"'):
        both("y ~ a[g]", "g")[0].fit(np.arange(5000), np.ones(5000))


DOUBTFUL = {
    "a saddle": ("y ~ a*exp(-k*t) + b*exp(-q*t)", Y, {"k": 1, "q": 1}),
    "a redundant factor": ("y ~ a*b*exp(-k*t)", Y, {"k": 1, "b": 1, "a": 1}),
    "a plateau": ("y ~ a*exp(-(t - m)^2) + c", Y, {"m": 900}),
    "a step": ("y ~ where(t < m, a, c)", Y, {"m": 2}),
    "an optimum at infinity": (DECAY, 2 * T + 1e-3 * T**2, {"k": 1}),
    "merged terms": ("y ~ a*exp(-k*t) + b*exp(-q*t)", T * np.exp(-T), {"k": 0.5, "q": 2}),
    "a start outside the domain": ("y ~ a*log(t + k)", Y, {"k": -1}),
}


def verdicts(modules, *data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compact = modules[0].fit(*data, **options)
        assert len(caught) == (not compact.converged)
        return compact, modules[1].fit(*data, restarts=0, **options)


@pytest.mark.parametrize("cost", ["least_squares", "huber", "least_absolute_deviations"])
@pytest.mark.parametrize("name", DOUBTFUL)
def test_it_is_never_bolder_than_the_full_fit(name, cost):
    model, y, start = DOUBTFUL[name]
    compact, full = verdicts(both(model, cost=cost), T, y, start=start)
    assert not compact.converged or (full.converged or compact.cost < full.cost * (1 - 1e-6))


@pytest.mark.parametrize("name", unseen.MODELS)
def test_from_wild_starts_the_full_fit_confirms_its_optima(name):
    problem, rng = unseen.declared(name), np.random.default_rng(1)
    modules = problem.load(include="solver"), problem.load()
    t, y, truth = unseen.sample(name, modules[1], 7)
    assert verdicts(modules, t, y, start=truth)[0].converged
    for _ in range(4):
        start = {k: value * rng.lognormal(0, 1, np.shape(value)) for k, value in truth.items()}
        if (compact := verdicts(modules, t, y, start=start)[0]).converged:
            again = modules[1].fit(t, y, start=compact.params, restarts=0)
            assert again.cost >= compact.cost * (1 - 1e-9)


def test_nist_nonlinear(shared):
    outcomes = accuracy.from_starts(problems.curves("nist-nonlinear"), include="solver")
    assert [name for name, is_right in outcomes if not is_right] == []


def test_nist_linear(shared):
    assert [name for name, is_right in accuracy.linear_fits("solver") if not is_right] == []


def test_real_data(shared):
    """The start of the book's sines leads to a local minimum, in the full module too."""
    small = (each for each in problems.references() if not each.name.startswith("psi"))
    missed = [name for name, is_right in accuracy.compact_on_real_data(small) if not is_right]
    assert missed == ["book_sines_ls"]
