"""The exact second derivatives, against differences of the gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import morgen
from morgen.sampling import samples
from tests.support import EXAMPLES

PROBLEMS = {path.stem: path for path in EXAMPLES if path.stem in ("sines", "decay_peak")} | {
    "groups": {"model": "y ~ exp(a[g] - k*x)*b[g]", "inputs": "x g"},
    "penalty": {"model": "y ~ sum(w[n]*x[n], n)", "inputs": "x", "penalty": "sum(w[n]^4, n)"},
    "series": {"model": "y ~ a*(x^p - 1)/p", "inputs": "x", "cost": "cauchy"},
    "noise": {"model": "log(y) ~ a*erf(k*x)", "inputs": "x", "noise": "s*hat(y)"},
    "softmax": {
        "model": "y[c] ~ exp(w[c]*x) / sum(exp(w[k]*x), k)", "inputs": "x", "cost": "multinomial",
    },
}  # fmt: skip


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_hessian_is_the_derivative_of_the_gradient(name):
    given = PROBLEMS[name]
    problem = morgen.Problem(**given) if type(given) is dict else morgen.Problem.from_toml(given)
    module, sample = problem.load(), next(samples(problem.declaration, 0, 1))
    x = module.pack(sample.params)
    for options in {}, {"weights": sample.weights * (np.arange(7) > 0)}:

        def gradient(at, options=options):
            params = module.unpack(at, sample.params)
            return module.pack(module.gradient(params, *sample.data, **options))

        expected = [(gradient(x + h) - gradient(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))]
        found = module.hessian(sample.params, *sample.data, **options)
        assert_allclose(found, expected, 1e-6, 1e-8 * abs(found).max())


@pytest.mark.parametrize("include", ["fit", "solver"])
def test_a_custom_cost_has_the_errors_of_its_exact_curvature(include):
    x, y = np.arange(1.0, 9) + 1e3, np.array([1.0, 3, 2, 5, 4, 7, 9, 8])
    problem = morgen.Problem("y ~ a + b*x", inputs="x", cost="(hat(y) - y)^2 + 0*y + exp(-hat(y))")
    fit, design = problem.load(include=include).fit(x, y), np.c_[1 + 0 * x, x]
    tail = np.exp(-(hat := fit.predict(x)))
    response = np.linalg.solve(design.T * (2 + tail) @ design, design.T * (2 * (hat - y) - tail))
    assert_allclose(fit.covariance, response @ response.T * 8 / 6, rtol=1e-8)
