"""Each method by name: the same optimum, within bounds, and an honest verdict."""

import warnings

import numpy as np
import pytest
from pytest import approx

from tests.support import loaded

DECAY = "y ~ a*exp(-k*x) + c"
NETWORK = "f[b] = tanh(v[b] + sum(x[n]*V[n, b], n))\ny ~ w + sum(f[b]*W[b], b)"
BY_GRADIENT = ["lbfgs", "gradient_descent", "adam"]
T = np.linspace(0, 4, 50)
CLEAN = 3 * np.exp(-1.2 * T) + 0.5
Y = CLEAN + np.random.default_rng(0).normal(size=50) / 10
START = {"a": 1, "k": 0.5, "c": 0}


@pytest.mark.parametrize("method", ["levenberg_marquardt", *BY_GRADIENT])
@pytest.mark.parametrize(
    "options", [{}, {"bounds": {"k": (0, 1), "a": (0, 9)}}, {"fixed": {"c": 0}}]
)
def test_every_method_finds_the_same_optimum(method, options):
    fit = loaded(DECAY).fit(T, Y, start=START, method=method, **options)
    best = loaded(DECAY).fit(T, Y, **options)
    assert (fit.method, fit.converged) == (method, True)
    assert fit.params == approx(best.params, rel=1e-5)
    assert fit.stderr == approx(best.stderr, rel=1e-4, nan_ok=True)
    assert fit.history[0] > fit.history[-1] == fit.cost


@pytest.mark.parametrize("method", BY_GRADIENT)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("y", [Y, CLEAN], ids=["noisy", "exact"])
def test_gradient_methods_are_blind_to_units(method, unit, y):
    start = {"a": unit, "k": 0.5 * unit, "c": 0}
    fit = loaded(DECAY).fit(T / unit, unit * y, start=start, method=method)
    assert fit.params["k"] / unit == approx(loaded(DECAY).fit(T, y).params["k"], rel=1e-5)


@pytest.mark.parametrize("offset", [1e3, 1e6, 1e7, 1e8, 1.7e9, 1e12])
def test_convergence_is_never_claimed_in_a_narrow_valley(offset):
    line = loaded("y ~ a + b*x")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = line.fit(T + offset, Y, start={"a": 0, "b": 0}, method="lbfgs")
    assert fit.converged == (not caught)
    assert not fit.converged or fit.cost == approx(line.fit(T, Y).cost, rel=1e-6)
    assert fit.converged or offset > 1e3


@pytest.mark.parametrize("method", BY_GRADIENT)
def test_gradient_methods_with_collinear_terms(method):
    start = dict.fromkeys("abc", 0)
    fit = loaded("y ~ a + b*x + c*2*x").fit(T, Y, start=start, method=method)
    assert fit.cost == approx(loaded("y ~ a + b*x").fit(T, Y).cost)


@pytest.mark.parametrize("seed", range(8))
def test_parameters_that_single_rows_decide(seed):
    data = T, np.random.default_rng(seed).integers(25, size=50), Y
    likelihood = {"cost": "(hat(y) - y)^2/s^2 + log(s^2)", "start": {"s": 1}}
    fit = loaded("y ~ a[g] + b*x", "x g", **likelihood).fit(*data)
    assert fit.params["s"] ** 2 == approx(loaded("y ~ a[g] + b*x", "x g").fit(*data).cost)


@pytest.mark.parametrize(
    ("cost", "method"),
    [("least_squares", method) for method in ["auto", "levenberg_marquardt", *BY_GRADIENT]]
    + [("huber", "auto"), ("poisson", "auto"), ("least_absolute_deviations", "auto")],
)
def test_a_callback_stops_at_the_best_point_so_far(cost, method):
    module, seen = loaded(DECAY, cost=cost), []

    def callback(progress):
        seen.append(progress)
        return len(seen) == 2

    with pytest.warns(RuntimeWarning, match="callback stopped"):
        fit = module.fit(T, Y, start=START, method=method, callback=callback)
    assert len(seen) == 2 and not fit.converged
    assert (
        fit.cost == approx(module.cost(fit.params, T, Y, constants=fit.constants)) == seen[-1].cost
    )
    assert seen[0].cost == approx(module.cost(seen[0].params, T, Y, constants=fit.constants))


@pytest.mark.parametrize("method", BY_GRADIENT)
def test_a_start_where_the_model_is_undefined(method):
    with pytest.warns(RuntimeWarning, match="not finite"):
        fit = loaded("y ~ a*log(x + b)").fit(T, Y, start={"a": 1, "b": -1}, method=method)
    assert not fit.converged and "not finite" in fit.summary()


def test_a_large_network_trains_by_lbfgs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 20))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2
    penalty = "1e-2*(sum(V[n, b]^2, n, b) + sum(W[b]^2 + v[b]^2, b))"
    fit = loaded(NETWORK, sizes={"b": 25}, penalty=penalty).fit(x, y)
    assert (fit.method, fit.converged) == ("lbfgs", True)
    assert fit.r_squared["y"] > 0.8
    free = loaded(NETWORK, sizes={"b": 25}).fit(1e4 * x, 1e-4 * y)
    assert free.converged and free.r_squared["y"] == approx(1, abs=1e-15)
