"""Large data take bounded memory, and give the answers that they give in memory."""

import functools
import json
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import morgen
from benchmarks.scale import capped_fit
from morgen.runtime.evaluation.blocks import slices
from tests.support import EXAMPLES, ROOT

LIMIT = 64e6


@functools.cache
def load(name):
    """Without its start, so that the search is measured too."""
    arguments = morgen.Problem.from_toml(ROOT / "examples" / f"{name}.toml").arguments
    return morgen.Problem(**arguments | {"start": None}).load()


def peak(call):
    """The result, and the most bytes that the call held beyond it."""
    tracemalloc.start()
    try:
        result = call()
        kept, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return result, most - kept, most


def mapped(path, array, dtype=np.float32):
    np.save(path, array.astype(dtype))
    return np.load(path, mmap_mode="r")


def sample(module, rows):
    """Parameters, and noisy data from them."""
    rng, spec = np.random.default_rng(0), module.SPEC
    data = [rng.uniform(-2, 2, (rows, *(2,) * len(axes))) for axes in spec.inputs.values()]
    blank = [np.ones((9, *(2,) * len(axes))) for axes in spec.outputs.values()]
    params = module.initial_params(*(x[:9] for x in data), *blank)
    if "mu" in params:
        params = {"a": 2.0, "k": 0.7, "h": 3.0, "mu": 0.5, "s": 0.2, "c": 1.0}
    hats = module.model(params, *data)
    hats = hats if isinstance(hats, tuple) else (hats,)
    return params, data + [hat + 0.01 * rng.normal(size=hat.shape) for hat in hats]


@pytest.mark.parametrize("name", [path.stem for path in EXAMPLES])
def test_cost_and_gradient(name, tmp_path):
    module = load(name)
    params, data = sample(module, 1000)
    data = [mapped(tmp_path / f"{at}.npy", array) for at, array in enumerate(data)]
    long = [mapped(tmp_path / f"l{at}.npy", a.repeat(2000, axis=0)) for at, a in enumerate(data)]
    for function in (module.cost, lambda *given: module.pack(module.gradient(*given))):
        found, _, most = peak(functools.partial(function, params, *long))
        assert most < 15e6  # less than one column of these rows in float64
        assert_allclose(found, function(params, *data), 1e-8, 1e-13)


@pytest.mark.parametrize(
    ("name", "rows", "started"),
    [
        ("linear", 3_000_000, False),
        ("polynomial", 1_000_000, False),
        ("feature_list", 1_000_000, False),
        ("decay_peak", 1_000_000, True),
        ("decay_peak", 600_000, False),
        ("sines", 300_000, False),
        ("separate", 200_000, True),
        ("network", 100_000, True),
    ],
)
def test_fit_with_errors_and_summary(name, rows, started, tmp_path):
    module = load(name)
    params, data = sample(module, rows)
    files = [mapped(tmp_path / f"{at}.npy", array) for at, array in enumerate(data)]
    options = {"start": params if started else None}

    def work():
        if name != "network":
            fit = module.fit(*files, **options)
        else:
            with pytest.warns(module.ConvergenceWarning):
                fit = module.fit(*files, **options, callback=lambda step: True)
        return fit, fit.summary(), fit.confint()

    (fit, *_), _, most = peak(work)
    assert most < LIMIT
    assert fit.cost <= module.cost(params, *files)
    if name in ("linear", "decay_peak"):
        expected = module.fit(*(np.array(file, float) for file in files), **options)
        assert_allclose(module.pack(fit.params), module.pack(expected.params), 1e-9)
        assert_allclose(module.pack(fit.stderr), module.pack(expected.stderr), 1e-9)


def test_integers_with_weights_and_missing_values(tmp_path):
    module, rows = morgen.Problem("y ~ a + b * t", inputs="t").load(), 4_000_000
    t = mapped(tmp_path / "t.npy", np.tile([0, 1, 2, 3, 9], rows // 5), np.int16)
    y = mapped(tmp_path / "y.npy", np.tile([1, 3, 4, 8, np.nan], rows // 5))
    weights = mapped(tmp_path / "w.npy", np.tile([1, 1, 1, 2, 1], rows // 5), np.uint8)
    fit, _, most = peak(lambda: module.fit(t, y, weights=weights, missing="omit"))
    assert most < 8 * rows
    assert_allclose([fit.params["a"], fit.params["b"]], [21 / 34, 79 / 34], 1e-10)


@pytest.mark.parametrize(
    ("fits", "rows", "started"), [(10_000, 200, True), (400, 40, False), (3, 1_000_000, True)]
)
def test_fit_many(fits, rows, started, tmp_path):
    module = load("decay_peak")
    params, (t, y) = sample(module, rows)
    stack = mapped(tmp_path / "y.npy", np.broadcast_to(1000 * y, (fits, rows)), np.int16)
    options = {"start": {key: params[key] for key in ("k", "mu", "s")} if started else None}
    found, beyond, _ = peak(lambda: module.fit_many(t, stack, **options))
    assert beyond < LIMIT
    alone = module.fit(t, np.array(stack[0], float), **options)
    assert_allclose(found.cost, alone.cost, 1e-9)
    assert_allclose(found.stderr["k"], alone.stderr["k"], 1e-5)


def test_blocks_are_not_listed():
    first, _, most = peak(lambda: next(slices(10**10, 256)))
    assert most < 1000 and first == slice(0, 256)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap the heap alone")
def test_a_file_several_times_the_memory_cap(tmp_path):
    outcome = capped_fit(tmp_path, cap=32 * 2**20, times=4)
    assert outcome.file_size >= 4 * 32 * 2**20
    assert outcome.cap_holds
    assert outcome.difference < 1e-9


def digits(found, certified):
    return -np.log10(np.abs(found / certified - 1).max() + 1e-16)


@pytest.mark.parametrize("at", range(11))
def test_ill_conditioned_fits_keep_their_digits_in_blocks(shared, at):
    problem = json.loads((shared / "nist-linear.json").read_text())[at]
    module = morgen.Problem(f"y ~ {problem['formula']}", inputs=problem["predictors"]).load()
    y = np.array(problem["y"])
    data = [*np.reshape(problem["x"], (len(y), -1)).T, y]

    def reached(arrays):
        params = module.fit(*arrays).params
        names = sorted(params, key=lambda name: int(name[1:]))
        return digits(np.array([params[name] for name in names]), problem["values"])

    plain = reached(data)
    for spread in (np.tile, np.repeat):
        assert reached([spread(array, 60_000 // len(y)) for array in data]) > min(plain, 13) - 1
