"""Fits without a start."""

import numpy as np
import pytest

import morgen
from benchmarks import unseen

rng = np.random.default_rng(0)


@pytest.mark.parametrize("name", unseen.MODELS)
def test_search_does_as_well_as_the_true_start_in_any_units(name):
    module = unseen.declared(name).load()
    t, y, truth = unseen.sample(name, module, seed=1)
    fit = module.fit(t, y)
    assert fit.converged
    assert fit.cost <= module.fit(t, y, start=truth).cost * (1 + 1e-6)
    assert f"{fit.restarts[0]} of {fit.restarts[1]} restarts agreed" in fit.summary()


def noisy(module, truth, *inputs, noise=0.01):
    rng = np.random.default_rng(1)
    clean = module.model(truth, *inputs)
    outputs = clean if isinstance(clean, tuple) else (clean,)
    return (*inputs, *(y + noise * rng.normal(size=y.shape) for y in outputs))


T = np.linspace(0, 10, 200)
GROUP = np.array(list("abcd")).repeat(50)
X = rng.uniform(-1, 1, (300, 2))
LONG = np.linspace(0, 100, 50_000)
SHAPES = {
    "a rate for each channel": (
        "y[c] ~ A[c]*exp(-k[c]*t)*sin(w[c]*t)",
        {"A": np.arange(1.0, 7), "k": np.linspace(0.1, 0.6, 6), "w": np.linspace(9, 2, 6)},
        {"t": T},
    ),
    "a shared rate and own phases": (
        "y[c] ~ A[c]*exp(-k*t)*sin(w*t + p[c])",
        {"A": np.arange(1.0, 9), "k": 0.2, "w": 5.0, "p": np.linspace(-3, 3, 8)},
        {"t": T},
    ),
    "a shared width and own places": (
        "y[c] ~ A[c]*exp(-((t - m[c])/s)^2)",
        {"A": np.linspace(1, 2, 12), "s": 0.3, "m": rng.uniform(1, 9, 12)},
        {"t": T},
    ),
    "two spectra that share rates": (
        "f[b] = exp(-k[b]*t); u[c] ~ sum(f[b]*A[b, c], b); v[d] ~ o[d] + sum(f[b]*B[b, d], b)",
        {
            "k": np.array([0.3, 2.0]),
            "A": rng.normal(size=(2, 3)),
            "o": np.ones(4),
            "B": rng.normal(size=(2, 4)),
        },
        {"t": T},
    ),
    "separate outputs": (
        "u ~ a*sin(w*t); v ~ b*exp(-k*t) + c",
        {"a": 1.0, "w": 11.0, "b": 1e3, "k": 0.7, "c": 5.0},
        {"t": T},
    ),
    "groups": (
        "y ~ A[g]*exp(-((t - m[g])/s)^2) + c",
        {"A": np.arange(1.0, 5), "m": np.array([2.0, 8, 5, 3]), "s": 0.7, "c": 1.0},
        {"t": np.tile(T[::4], 4), "g": GROUP},
    ),
    "a constant for each of many groups": (
        "y ~ V[g]*t/(K[g] + t)",
        {"V": rng.uniform(1, 5, 60), "K": rng.uniform(0.5, 2, 60)},
        {"t": np.tile(np.geomspace(0.1, 10, 10), 60), "g": np.arange(60).repeat(10)},
    ),
    "a place for each of many groups": (
        "y ~ A[g]*exp(-((t - m[g])/s)^2) + c",
        {"A": rng.uniform(1, 2, 40), "m": rng.uniform(1, 9, 40), "s": 0.5, "c": 1.0},
        {"t": np.tile(T[::5], 40), "g": np.arange(40).repeat(40)},
    ),
    "a place for each of many channels": (
        "y[c] ~ A[c]*exp(-((t - m[c])/s)^2)",
        {"A": rng.uniform(1, 2, 80), "s": 0.2, "m": rng.uniform(1, 9, 80)},
        {"t": T},
    ),
    "a spot in an image": (
        "y ~ c + a*exp(-sum(((x[n] - m[n])/s[n])^2, n))",
        {"c": 1.0, "a": 2.0, "m": np.array([0.5, -0.4]), "s": np.array([0.2, 0.3])},
        {"x": X},
    ),
    "a small network": (
        "y ~ c + sum(w[b]*tanh(v[b] + sum(x[n]*V[n, b], n)), b)",
        {
            "c": 0.5,
            "w": np.array([1.0, -2, 1.5]),
            "v": np.array([1.0, 0, -1]),
            "V": np.array([[3.0, -2, 1], [1, 3, -4]]),
        },
        {"x": X},
    ),
    "thousands of cycles": (
        "y ~ a*sin(w*t + p)",
        {"a": 1.0, "w": 217.0, "p": 1.0},
        {"t": LONG},
    ),
    "a needle in many rows": (
        "y ~ c + a*exp(-((t - m)/s)^2)",
        {"c": 1.0, "a": 1.0, "m": 61.3, "s": 0.02},
        {"t": LONG},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_search_on_every_kind_of_structure(name):
    model, truth, inputs = SHAPES[name]
    sizes = {"b": len(truth["k" if "k[b]" in model else "w"])} if "[b]" in model else None
    module = morgen.Problem(model, inputs=list(inputs), sizes=sizes).load()
    data = noisy(module, truth, *inputs.values())
    fit = module.fit(*data)
    assert fit.converged
    assert fit.cost <= module.fit(*data, start=truth).cost * (1 + 1e-6)


@pytest.fixture(scope="module")
def peak():
    return morgen.Problem("y ~ a*exp(-((t - m)/s)^2) + c", inputs="t").load()


TWO_PEAKS = np.exp(-((T - 3) ** 2) / 0.1) + 2 * np.exp(-((T - 7) ** 2) / 0.1)


def test_a_partial_start_chooses_among_minima(peak):
    assert peak.fit(T, TWO_PEAKS).params["m"] == pytest.approx(7, abs=1e-3)
    near = peak.fit(T, TWO_PEAKS, start={"m": 3.1, "s": 0.3})
    assert near.params["m"] == pytest.approx(3, abs=1e-3)
    assert near.restarts == (0, 0)


def test_bounds_confine_the_search(peak):
    fit = peak.fit(T, TWO_PEAKS, bounds={"m": (0, 5), "s": (0, 1), "a": (0, None)})
    assert fit.params["m"] == pytest.approx(3, abs=1e-3)


def test_restarts_search_beyond_a_full_start(peak):
    fit = peak.fit(T, TWO_PEAKS, start={"a": 1, "m": 3, "s": 0.3, "c": 0}, restarts=30)
    assert fit.params["m"] == pytest.approx(7, abs=1e-3)


def test_a_start_that_no_row_feels_falls_back_on_the_search(peak):
    fit = peak.fit(T, TWO_PEAKS, start={"a": 1, "m": 500, "s": 1, "c": 0})
    assert fit.converged
    assert fit.params["m"] == pytest.approx(7, abs=1e-3)
    assert fit.params["s"] > 0


def test_without_restarts_such_a_start_is_not_called_converged(peak):
    with pytest.warns(peak.ConvergenceWarning):
        fit = peak.fit(T, TWO_PEAKS, start={"a": 1, "m": 500, "s": 1, "c": 0}, restarts=0)
    assert not fit.converged


def test_the_search_is_seeded_and_leaves_numpy_alone(peak):
    before, settings = np.random.get_state()[1].copy(), np.geterr()  # noqa: NPY002
    assert peak.fit(T, TWO_PEAKS, seed=3).params == peak.fit(T, TWO_PEAKS, seed=3).params
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert np.geterr() == settings
