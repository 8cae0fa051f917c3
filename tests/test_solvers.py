"""The least-squares solvers, against dense calculations."""

import tracemalloc

import numpy as np
import pytest
import scipy.optimize

import morgen

rng = np.random.default_rng(0)
T = np.linspace(0.1, 5, 60)
X = rng.normal(size=(60, 3))
GROUP = rng.integers(3, size=60)

# Each has another pattern of own, shared and mixed columns.
STRUCTURES = [
    ("y[c] ~ w[c] + sum(exp(-k[b]*t)*W[b, c], b)", {"t": T}),
    ("y[c] ~ o + sum(exp(-k[b]*(t - m)^2)*W[c, b], b)", {"t": T}),
    ("y[c] ~ w[c]*exp(-k*t) + exp(-u[c]*t)", {"t": T}),
    ("y[c] ~ w[c]*exp(-k[c]*t)", {"t": T}),
    ("y[c] ~ w[c] + a*t", {"t": T}),
    ("y[c, d] ~ A[d, c]*exp(-k*t) + w[c]*t + u[d]*t^2", {"t": T}),
    ("y[c, d] ~ A[d, c]*exp(-k[c, d]*t)", {"t": T}),
    ("y[c] ~ sum(tanh(sum(x[n]*V[n, b], n))*W[b, c], b)", {"x": X}),
    ("z[c] = sum(x[n]*W[n, c], n); y[c] ~ exp(z[c])/(1 + sum(exp(z[j]), j))", {"x": X}),
    ("y[c] ~ A[g, c]*exp(-k[g]*t)", {"t": T, "g": GROUP}),
    ("y[c] ~ [a*exp(-k*t), b*t + k]", {"t": T}),
    ("u[c] ~ A[c]*exp(-k*t); v[d] ~ B[d]*exp(-k*t) + o[d]; w ~ k*t + e", {"t": T}),
    ("u[c] ~ A[c]*exp(-k*t); v[c] ~ A[c]*t; w ~ e*sqrt(t)", {"t": T}),
    ("y[n] ~ a[n]*x[n] + exp(k[n]*t/5)", {"x": X, "t": T}),
]


def made_up(model, inputs, **options):
    module = morgen.Problem(model, inputs=list(inputs), **options).load()
    spec, rng = module.SPEC, np.random.default_rng(1)
    sizes = {"b": 2, "c": 4, "d": 5, "n": 3, "g": 3} | spec.exact_sizes
    truth = {
        name: rng.uniform(0.3, 2, [sizes[axis] for axis in axes])[()]
        for name, axes in spec.parameters.items()
    }
    clean = module.model(truth, *inputs.values())
    outputs = clean if isinstance(clean, tuple) else (clean,)
    return (
        module,
        truth,
        [*inputs.values(), *(y + 1e-3 * rng.normal(size=y.shape) for y in outputs)],
    )


def dense_solution(module, start, data, scale=1.0, bounds=(-np.inf, np.inf)):
    inputs, outputs = data[: len(module.SPEC.inputs)], data[len(module.SPEC.inputs) :]

    def residuals(x):
        hats = module.model(module.unpack(x, start), *inputs)
        return scale * (np.concatenate(hats, axis=None) - np.concatenate(outputs, axis=None))

    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    found = scipy.optimize.least_squares(
        residuals, module.pack(start), "3-point", bounds, x_scale="jac", **tight
    )
    return 2 * found.cost / len(data[0])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("model", "inputs"), STRUCTURES)
def test_every_method_that_suits_reaches_the_dense_optimum(model, inputs, weighted):
    module, truth, data = made_up(model, inputs)
    outputs = dict(zip(module.SPEC.outputs, data[len(inputs) :], strict=True))
    weights = {y: rng.uniform(0.5, 2, array.shape) for y, array in outputs.items()}
    scale = np.sqrt(np.concatenate(list(weights.values()), axis=None)) if weighted else 1.0
    expected = dense_solution(module, truth, data, scale)
    for method in module.STRUCTURE.methods.keys() - {"lbfgs", "gradient_descent", "adam"}:
        fit = module.fit(*data, start=truth, method=method, weights=weights if weighted else None)
        assert fit.converged
        assert fit.cost == pytest.approx(expected, rel=1e-8)
        assert fit.cost == pytest.approx(fit.history[-1])


@pytest.mark.parametrize(("model", "inputs"), STRUCTURES)
def test_bounds_that_bite(model, inputs):
    module, truth, data = made_up(model, inputs)
    start = {name: np.minimum(value, 1.49) for name, value in truth.items()}
    fit = module.fit(*data, start=start, bounds=dict.fromkeys(truth, (0.1, 1.5)), restarts=0)
    inside = {name: np.clip(value, 0.1 + 1e-9, 1.5 - 1e-9) for name, value in fit.params.items()}
    assert fit.converged
    assert 0.1 <= module.pack(fit.params).min() <= module.pack(fit.params).max() <= 1.5
    assert fit.cost == pytest.approx(
        dense_solution(module, inside, data, 1.0, (0.1, 1.5)), rel=1e-7
    )


def test_non_negative_amplitudes_are_those_of_nnls():
    module = morgen.Problem("y[c] ~ sum(x[n]*W[n, c], n)", inputs="x").load()
    x = np.exp(-np.outer(T, np.geomspace(0.1, 10, 12)))
    y = x @ rng.normal(size=(12, 30)) + 0.01 * rng.normal(size=(60, 30))
    fit = module.fit(x, y, bounds={"W": (0, np.inf)})
    expected = np.transpose([scipy.optimize.nnls(x, column, maxiter=1000)[0] for column in y.T])
    assert fit.converged
    np.testing.assert_allclose(fit.params["W"], expected, atol=1e-6)
    assert ((fit.params["W"] == 0) == (expected == 0)).all()


def test_components_and_signs_stay_as_the_start_has_them():
    module = morgen.Problem("y ~ a*exp(-j*t) + b*exp(-k*t)", inputs="t").load()
    y = module.model({"a": 1, "j": 0.5, "b": 2, "k": 3}, T)
    for j, k in rng.uniform(5, 40, (10, 2)):
        params = module.fit(T, y, start={"j": j, "k": k}).params
        assert [params["j"], params["k"]] == pytest.approx([0.5, 3] if j < k else [3, 0.5])


def test_memory_grows_with_the_data_and_not_with_the_jacobian():
    module = morgen.Problem(STRUCTURES[0][0], inputs="t").load()
    t, rates = np.linspace(0, 5, 400), np.array([0.3, 1.0, 4.0])
    y = np.exp(-np.outer(t, rates)) @ rng.random((3, 1000)) + 0.01 * rng.normal(size=(400, 1000))
    tracemalloc.start()
    fit = module.fit(t, y, start={"k": rates * 1.3})
    errors = fit.stderr["k"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (np.abs(fit.params["k"] - rates) < 5 * errors).all()
    assert peak < 10 * y.nbytes  # the dense Jacobian is 4,003 times y


def test_a_module_carries_only_the_solvers_that_it_can_use():
    linear = morgen.Problem("y ~ a + b*t", inputs="t").source()
    curve = morgen.Problem("y ~ a*exp(-k*t)", inputs="t").source()
    assert "def solve_directly" in linear
    assert "def search" not in linear
    assert "def search" in curve
    assert "def solve_directly" not in curve
    assert "class Hinges" not in linear + curve


@pytest.mark.parametrize(
    ("t", "y"),
    [([1.0], [2.0]), ([1.0, 2.0], [2.0, 1.0]), ([1.0] * 5, [2.0] * 5), (T, 0 * T + 3), (T, 0 * T)],
    ids=["one row", "two rows", "one place", "constant", "zero"],
)
def test_too_little_data_is_fitted_exactly_and_the_rate_has_no_error(t, y):
    fit = morgen.Problem("y ~ a*exp(-k*t) + c", inputs="t").load().fit(t, y)
    assert fit.converged
    np.testing.assert_allclose(fit.predict(t), y, atol=1e-9)
    assert not fit.stderr["k"] > 0


def test_a_rate_stuck_at_zero_is_not_taken_for_a_minimum():
    module = morgen.Problem("y ~ c + a*exp(-k*t)", inputs="t").load()
    options = {"start": {"c": 0, "a": 1, "k": 0}, "bounds": {"k": (0, None)}}
    y = 2 - np.exp(-T)
    with pytest.warns(module.ConvergenceWarning, match="saddle"):
        assert not module.fit(T, y, restarts=0, **options).converged
    assert module.fit(T, y, **options).params["k"] == pytest.approx(1)


def test_data_whose_squares_underflow_are_not_called_converged():
    module = morgen.Problem("y ~ a*exp(-k*t)", inputs="t").load()
    with pytest.warns(module.ConvergenceWarning):
        assert not module.fit(T, 1e-159 * (np.exp(-T) + 0.01 * np.sin(9 * T))).converged


@pytest.mark.parametrize("seed", range(12))
def test_a_fit_does_not_drift_along_what_no_row_feels(seed):
    module = morgen.Problem("y ~ a*exp(-k*t) + c", inputs="t").load()
    fit = module.fit(np.ones(40), np.sin(np.arange(40)) + 1, seed=seed)
    assert fit.converged
    assert abs(fit.params["k"]) < 60
