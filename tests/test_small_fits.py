"""A small fit runs alone, in Python or compiled. It must end where the batch's code does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from morgen import Problem

T = np.linspace(0.1, 6, 90)
RATES = np.array([0.3, 2.0])
AMPLITUDES = np.random.default_rng(0).uniform(1, 2, (2, 6))
CURVES = {
    "peak": (
        "y ~ a*exp(-((t - m)/s)^2/2) + c",
        {"a": 3.0, "m": 2.5, "s": 0.7, "c": 1.0},
    ),
    "arrays": (
        "y ~ sum(A[b]*exp(-k[b]*t), b) + c*log(1 + t)",
        {"A": np.array([2.0, 3.0]), "k": RATES, "c": 0.5},
    ),
    "no linear": ("y ~ t^h/(K + t^h)", {"h": 1.7, "K": 2.0}),
    "list": (
        "f[j] = [1, t^p, sin(w*t)]\ny ~ sum(f[j]*a[j], j)",
        {"p": 1.5, "w": 2.0, "a": np.ones(3)},
    ),
}
CHANNELS = {
    "decays": ("y[c] ~ sum(exp(-k[b]*t)*A[b, c], b)", {"k": RATES, "A": AMPLITUDES}),
    "shared slope": (
        "y[c] ~ sum(exp(-k[b]*t)*A[b, c], b) + d*t + sin(t)",
        {"k": RATES, "A": AMPLITUDES, "d": 0.2},
    ),
    "one width": (
        "y[c] ~ w[c] + sum(exp(-((t - m[b])/s)^2)*A[b, c], b)",
        {"w": np.ones(6), "m": np.array([2.0, 4.0]), "s": 0.6, "A": AMPLITUDES},
    ),
    "two axes": ("y[c, d] ~ A[d, c]*exp(-k*t)", {"A": AMPLITUDES, "k": 0.7}),
}


def prepared(name, target="numpy"):
    formula, truth = (CURVES | CHANNELS)[name]
    module = Problem(formula, inputs="t").load(target=target)
    y = module.model(truth, T)
    y = y + 0.01 * np.random.default_rng(1).normal(size=y.shape)
    return module, y, {key: 1.08 * value for key, value in truth.items()}


def options_for(kind, y, start):
    first, rng = list(start)[1], np.random.default_rng(2)
    if kind == "holes":
        y[[3, 40]] = np.nan
    return {
        "plain": {},
        "weights": {"weights": rng.uniform(0.5, 2, len(y)), "sigma": 0.01},
        "holes": {"missing": "omit"},
        "wide bounds": {"bounds": {first: (-50, 50)}},
        "tight bounds": {"bounds": {first: (start[first] * 0.98, 50)}},
        "fixed": {"fixed": {first: start[first] * 0.95}},
    }[kind] | {"start": start, "restarts": 0}


def assert_same_fit(found, expected):
    assert found.converged and expected.converged
    assert found.cost == pytest.approx(expected.cost, rel=1e-11)
    for name, value in expected.params.items():
        assert_allclose(found.params[name], value, 1e-8, 1e-10)
        assert_allclose(found.stderr[name], expected.stderr[name], 1e-5)


def in_a_batch(module, y, **options):
    """A callback must hear of each iteration, which only the batch's code tells it."""
    return module.fit(T, y, callback=lambda progress: None, **options)


KINDS = ["plain", "weights", "holes", "wide bounds", "tight bounds", "fixed"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", CURVES | CHANNELS)
def test_alone_and_in_a_batch_agree(name, kind):
    module, y, start = prepared(name)
    options = options_for(kind, y, start)
    assert_same_fit(module.fit(T, y, **options), in_a_batch(module, y, **options))


@pytest.mark.parametrize("name", CURVES | CHANNELS)
def test_a_plain_fit_never_needs_the_code_of_a_batch(name, monkeypatch):
    module, y, start = prepared(name)
    monkeypatch.delattr("morgen.runtime.linearize.small.iterate_batch")
    fit = module.fit(T, y, start=start)
    assert fit.converged and fit.history[0] > fit.history[-1] == fit.cost


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["peak", "arrays", "one width", "two axes"])
def test_compiled_fits_agree_with_python(name, kind):
    module, y, start = prepared(name, "numba")
    options = options_for(kind, y, start)
    assert_same_fit(module.fit(T, y, **options), in_a_batch(prepared(name)[0], y, **options))


def test_a_compiled_fit_is_the_same_in_any_batch(monkeypatch):
    module, y, start = prepared("peak", "numba")
    ys = y * np.linspace(1, 2, 7)[:, None]
    times = T * np.linspace(1, 1.05, 7)[:, None]
    bounds = {"c": (np.array([0, 0, 1.5, 0, 0, 0, 0]), 9)}
    fits = module.fit_many(times, ys, start=start, bounds=bounds)
    assert fits.converged.all() and fits.params["c"][2] == 1.5
    monkeypatch.delattr("morgen.runtime.linearize.small.iterate_batch")
    alone = module.fit(times[4], ys[4], start=start)
    assert_array_equal(module.pack(alone.params), module.pack(fits[4].params))


def test_a_compiled_fit_does_not_depend_on_what_memory_held():
    module, y, start = prepared("peak", "numba")
    found = set()
    for size in range(500, 1300, 2):
        np.full((2, size // 2), np.nan)
        found.add(module.pack(module.fit(T, y, start=start).params).tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("target", ["numpy", "numba"])
def test_a_start_where_the_model_is_not_finite_is_reported(target):
    module, y, start = prepared("arrays", target)
    with pytest.warns(RuntimeWarning, match="not finite at the start"):
        assert not module.fit(T, y, start=start | {"k": [-900, 1]}, restarts=0).converged


def test_rates_that_coincide_are_not_called_determined():
    module = prepared("decays")[0]
    y = module.model({"k": np.array([1.0, 1.0]), "A": AMPLITUDES}, T)
    fit = module.fit(T, y, start={"k": [0.9, 1.2]})
    assert fit.cost < 1e-20
    assert np.isnan(module.pack(fit.stderr)).any()


def test_one_channel_is_enough():
    module, y, _ = prepared("decays")
    start = {"k": 1.1 * RATES}
    assert_same_fit(module.fit(T, y[:, :1], start=start), in_a_batch(module, y[:, :1], start=start))
