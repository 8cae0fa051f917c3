"""Fits on Dask arrays agree with those in memory, on threads and on a cluster of processes."""

import functools
import importlib.util
import pickle
import sys

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import morgen
from morgen.dask import chunks
from tests.stand_ins import Pint
from tests.support import ROOT, python

DECAY = "y ~ a * exp(-k * t) + c\nhalf_life = log(2) / k"
START = {"a": 1.0, "k": 1.0, "c": 0.0}
ROWS = 3000
UNEQUAL = ((700, 1, 0, 1299, 1000),)


@functools.cache
def load(model=DECAY, inputs="t", **options):
    return morgen.Problem(model, inputs=inputs, **options).load()


def decay(rows=ROWS):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 5, rows)
    return t, 3 * np.exp(-0.7 * t) + 1 + 0.05 * rng.normal(size=rows)


def stack():
    rng = np.random.default_rng(1)
    t, k = np.linspace(0, 5, 30), rng.uniform(0.5, 1.5, (6, 5, 1))
    y = 3 * np.exp(-k * t) + 1 + 0.02 * rng.normal(size=(6, 5, 30))
    y[2, 3, 7] = np.nan
    return t, y


def lazy(array, chunks=UNEQUAL):
    return da.from_array(array, chunks + (1,) * (array.ndim - 1))


def assert_same(found, expected, rtol=1e-8):
    assert_array_equal(found.converged, expected.converged)
    assert_allclose(found.cost, expected.cost, rtol)
    assert_allclose(found.dof, expected.dof, rtol)
    for field in ("params", "stderr", "derived", "derived_stderr"):
        for name, value in getattr(expected, field).items():
            assert_allclose(getattr(found, field)[name], value, rtol, err_msg=f"{field} {name}")


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "threads_per_worker": 1}
    with distributed.LocalCluster(
        n_workers=2,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **settings,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": START, "method": "lm"},
        {"start": START, "bounds": {"k": (0.8, 2)}, "fixed": {"c": 1.1}},
        {"start": START, "sigma": 0.05},
        {"start": START, "weights": np.arange(ROWS) % 3},
        {"start": START, "sigma": {"y": lazy(np.linspace(1, 2, ROWS), (450,))}},
    ],
)
def test_options(options):
    t, y = decay()
    expected = load().fit(t, y, **dask.compute(options)[0])
    found = morgen.dask.fit(load(), t, lazy(y), **options)
    assert_same(found, expected)
    assert found.converged
    assert_allclose(found.r_squared["y"], expected.r_squared["y"])
    assert_allclose(found.interval(t, kind="prediction"), expected.interval(t, kind="prediction"))


@pytest.mark.parametrize(
    "cost", ["huber", "poisson", "least_absolute_deviations", "log(cosh(hat(y) - y))"]
)
def test_other_costs(cost):
    module, (t, y) = load(cost=cost), decay()
    found = morgen.dask.fit(module, lazy(t), lazy(y, (800,)), start=START)
    expected = module.fit(t, y, start=START)
    if cost == "least_absolute_deviations":  # its density of residuals is estimated by chunk
        assert found.params == pytest.approx(expected.params)
        assert found.stderr == pytest.approx(expected.stderr, rel=0.05)
    else:
        assert_same(found, expected, 1e-6)


def test_gradient_method_and_profile():
    t, y = decay()
    found = morgen.dask.fit(load(), lazy(t), lazy(y), start=START, method="lbfgs")
    expected = load().fit(t, y, start=START)
    assert_same(found, expected, 1e-6)
    assert_allclose(*(fit.confint(method="profile")["k"] for fit in (found, expected)), 1e-6)


def test_many_chunks_and_outputs_with_holes_in_one_chunk():
    module = morgen.Problem.from_toml(ROOT / "examples/linear.toml").load()
    rng = np.random.default_rng(2)
    x = rng.integers(-9, 9, (ROWS, 3))
    y = (x @ rng.normal(size=(3, 2)) + rng.normal(size=(ROWS, 2))).astype(np.float32)
    y[2500, 1] = y[2501] = np.nan
    found = morgen.dask.fit(module, lazy(x), lazy(y), missing="omit")
    assert_same(found, module.fit(x, y, missing="omit"))
    found = morgen.dask.fit(module, x, da.from_array(y, (40, 2)), missing="omit")
    assert_same(found, module.fit(x, y, missing="omit"))


def test_groups_that_some_chunks_lack():
    module, (t, y) = load("y ~ a[g] * exp(-k * t) + c", "t g"), decay()
    g = np.repeat(["wet", "dry", "cold"], ROWS // 3)
    found = morgen.dask.fit(module, t, lazy(g), lazy(y))
    assert_same(found, module.fit(t, g, y))
    assert found.levels == {"g": ["cold", "dry", "wet"]}
    assert_same(morgen.dask.fit(module, t, xr.DataArray(g.astype(object)), lazy(y)), found)
    with pytest.raises(ValueError, match="unseen label 'cold'"):
        morgen.dask.fit(module, t, lazy(g), lazy(y), levels={"g": ["wet", "dry"]})


def test_chunks_of_unknown_length():
    t, y = decay()
    kept = lazy(t, (500,)) > 1
    found = morgen.dask.fit(load(), lazy(t, (500,))[kept], lazy(y, (500,))[kept], start=START)
    assert_same(found, load().fit(t[t > 1], y[t > 1], start=START))


def spoilt(array, value):
    array = array.copy()
    array[[2345, 2999]] = value
    return array


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: (spoilt(y, np.nan), {}),
        lambda y: (spoilt(y, np.inf), {"missing": "omit"}),
        lambda y: (y, {"weights": spoilt(y, -1)}),
        lambda y: (y, {"sigma": y[:5]}),
        lambda y: (y * np.nan, {"missing": "omit"}),
        lambda y: (y, {"missing": "drop"}),
        lambda y: (y[1:], {}),
        lambda y: (y + 0j, {}),
        lambda y: (y, {"start": {"z": 1}}),
    ],
)
def test_bad_data_give_the_same_errors(spoil):
    t, y = decay()
    y, options = spoil(y)
    with pytest.raises(ValueError) as expected:
        load().fit(t, y, **options)
    with pytest.raises(ValueError) as found:
        morgen.dask.fit(load(), lazy(t), lazy(y, (900,)), **options)
    assert str(found.value) == str(expected.value)


def test_wrong_arguments():
    t, y = decay()
    with pytest.raises(TypeError, match="arrays t, y"):
        morgen.dask.fit(load(), lazy(y))
    with pytest.raises(TypeError, match="generated module"):
        morgen.dask.fit(morgen.Problem(DECAY, inputs="t"), t, y)
    with pytest.raises(ValueError, match="does not suit"):
        morgen.dask.fit_many(load(), t, lazy(y), method="direct")


def imported(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_file_that_workers_cannot_import(client, tmp_path):
    path, (t, y) = tmp_path / "private.py", decay()
    morgen.Problem(DECAY, inputs="t").write(path)
    module = imported(path)
    found = morgen.dask.fit(module, t, lazy(y, (80,)), sigma=0.05)
    assert isinstance(found, module.Fit)
    assert_same(found, module.fit(t, y, sigma=0.05))
    morgen.Problem(DECAY.replace("+ c", "- c"), inputs="t").write(path)
    with pytest.raises(ValueError, match="has changed since"):
        morgen.dask.fit(module, t, lazy(y))


@pytest.mark.parametrize("persist", [None, False])
def test_a_worker_is_lost_midway(client, persist):
    t, y = decay()
    before = set(client.nthreads())

    def lose_a_worker(progress):
        if progress.iteration == 2:
            held = client.has_what()
            client.restart_workers([max(held, key=lambda worker: len(held[worker]))])

    options = {"start": START, "callback": lose_a_worker, "persist": persist}
    found = morgen.dask.fit(load(), lazy(t), lazy(y, (300,)), **options)
    assert len(before - set(client.nthreads())) == 1
    assert_same(found, load().fit(t, y, start=START))


def test_only_parameters_and_sums_travel(client, monkeypatch):
    t, y = decay(400_000)
    get, sizes = distributed.Client.get, []

    def measured(self, graph, keys, **options):
        results = get(self, graph, keys, **options)
        tasks = [task for task in graph.values() if not isinstance(task, distributed.Future)]
        sizes.append(len(pickle.dumps((tasks, results))))
        return results

    monkeypatch.setattr(distributed.Client, "get", measured)
    assert morgen.dask.fit(load(), t, lazy(y, (100_000,)), start=START).converged
    assert len(sizes) > 3
    assert max(sizes) < 12_000


@pytest.mark.skipif(sys.platform != "linux", reason="the setting is glibc's")
def test_workers_reuse_their_memory(client):
    def page_faults():
        return __import__("resource").getrusage(0).ru_minflt

    t, y = dask.persist(*(lazy(array, (100_000,)) for array in decay(400_000)))
    morgen.dask.fit(load(), t, y, start=START)
    before = sum(client.run(page_faults).values())
    morgen.dask.fit(load(), t, y, start=START)
    assert sum(client.run(page_faults).values()) - before < 8000


def test_a_fit_outlives_its_client(cluster):
    t, y = decay()
    with distributed.Client(cluster):
        found = morgen.dask.fit(load(), *dask.persist(lazy(t), lazy(y)), start=START, sigma=0.05)
    expected = load().fit(t, y, start=START, sigma=0.05)
    for fit in (found, pickle.loads(pickle.dumps(found))):
        assert fit.summary() == expected.summary()
        assert_allclose(*(f.interval([1.0], kind="prediction") for f in (fit, expected)))


def test_a_chunk_can_move_to_a_new_process(tmp_path):
    chunk = chunks.make_chunk(load(), 0, {}, dict(zip("ty", decay(), strict=True)), None, None)
    (tmp_path / "chunk").write_bytes(pickle.dumps(chunk))
    script = "import pickle, sys, pathlib; c = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())"
    assert python(f"{script}; print(*c.module.SPEC.parameters)", tmp_path / "chunk") == "a k c\n"


def local_fits(module, *arrays, **options):
    with pytest.warns(module.ConvergenceWarning, match="1 of 30"):
        return module.fit_many(*arrays, **options)


def test_maps_of_a_zarr_stack(client, tmp_path):
    t, y = stack()
    stored = zarr.create_array(tmp_path / "stack.zarr", data=y, chunks=(4, 2, 30))
    maps = morgen.dask.fit_many(load(), t, stored, start=START)
    assert maps.params["k"].chunks == ((4, 2), (2, 2, 1))
    expected, found = local_fits(load(), t, y, start=START), maps.compute()
    assert_same(found, expected)
    assert_array_equal(found.message, expected.message)


def test_maps_of_an_xarray_stack_stored_by_frame():
    t, y = stack()
    coords = {"time": t, "row": np.arange(6) * 0.1}
    frames = xr.DataArray(np.moveaxis(y, 2, 0), coords, ("time", "row", "column")).chunk(time=1)
    frames = frames.transpose(..., "time")
    found = morgen.dask.fit_many(load(), frames.time, frames, missing="omit").compute()
    assert_same(found, load().fit_many(t, y, missing="omit"), 1e-7)
    assert found.params["k"].dims == ("row", "column")
    assert list(found.cost.coords) == ["row"]
    times = frames.time.broadcast_like(frames).transpose("column", "row", "time")
    again = morgen.dask.fit_many(load(), times, frames, missing="omit").compute()
    assert_allclose(again.params["k"], found.params["k"])
    with pytest.raises(ValueError, match="batch axes do not agree"):
        morgen.dask.fit_many(load(), times.rename(row="line"), frames)


def test_labelled_options_go_by_name_and_coordinate():
    module, x, rng = load("y ~ a + b*t"), np.arange(3.0), np.random.default_rng(0)
    coords = {"row": [10, 20, 30], "t": x}
    cube = xr.DataArray(rng.normal(size=(3, 3, 3)), coords, ("row", "col", "t"))
    by_row = xr.DataArray([1.0, 2, 4], {"row": coords["row"]})
    by_time, by_pixel = by_row.rename(row="t").assign_coords(t=x), 1 + cube[..., 0] ** 2
    column, pixels = by_row.values[:, None], by_pixel.values
    for labelled, plain in [
        ({"fixed": {"a": by_row[::-1]}}, {"fixed": {"a": column}}),
        ({"bounds": {"a": (by_pixel.T, None)}}, {"bounds": {"a": (pixels, None)}}),
        ({"sigma": by_pixel.T.chunk(1)}, {"sigma": pixels[..., None]}),
        ({"sigma": {"y": by_row}}, {"sigma": column[..., None]}),
        ({"weights": by_time[::-1]}, {"weights": by_time.values}),
        ({"weights": (cube**2).T}, {"weights": cube.values**2}),
    ]:
        found = morgen.dask.fit_many(module, x, cube, **labelled).compute()
        expected = module.fit_many(x, cube.values, **plain)
        assert_allclose(found.params["b"], expected.params["b"], 1e-9)
        assert_allclose(found.stderr["b"], expected.stderr["b"], 1e-9)
    for data, fixed, words in [
        (cube, by_row.rename(row="line"), "do not agree"),
        (cube, by_row[:2], "coordinates along 'row'"),
        (cube.values, by_row, "no names"),
    ]:
        with pytest.raises(ValueError, match=words):
            morgen.dask.fit_many(module, x, data, fixed={"a": fixed})


def test_masks_in_chunks_are_missing_values_and_quantities_are_refused():
    module, x = load("y ~ a + b*t"), np.arange(1, 13)
    y = np.ma.masked_equal(np.where(x == 7, -999, 1 + 2 * x), -999)
    holed, stacked = da.from_array(y, 5), da.from_array(np.ma.stack([y, y]), (1, 5))
    fit = morgen.dask.fit(module, da.from_array(x, 4), holed, missing="omit")
    assert fit.dof == 9 and fit.params["b"] == pytest.approx(2)
    assert morgen.dask.fit(module, x, x**2, sigma=holed, missing="omit").dof == 9
    for data in (stacked, xr.DataArray(stacked), [y, y]):
        assert_allclose(morgen.dask.fit_many(module, x, data, missing="omit").params["b"], 2)
    for options in ({"sigma": Pint(x)}, {"start": {"a": [Pint(1.0)]}}, {"fixed": {"a": Pint(1)}}):
        with pytest.raises(ValueError, match="has units"):
            morgen.dask.fit_many(module, x, stacked, **options)


def test_maps_are_lazy_and_take_options_by_fit():
    (t, y), reads = stack(), []

    def read(block):
        reads.append(block.shape)
        return block

    options = {
        "start": {"k": da.full((6, 5), 0.9, chunks=3), "a": np.arange(1.0, 6)},
        "bounds": {"k": (0.6, da.linspace(1, 2, 6, chunks=2)[:, None])},
        "sigma": da.from_array(np.linspace(1, 2, 900).reshape(y.shape), 7),
        "weights": np.arange(30) % 4,
    }
    watched = da.from_array(y, (4, 2, 30)).map_blocks(read, meta=np.empty((0, 0, 0)))
    maps = morgen.dask.fit_many(load(), lazy(t, (7,)), watched, **options)
    assert not reads
    assert_same(maps.compute(), local_fits(load(), t, y, **dask.compute(options)[0]))
    assert len(reads) == 6


def test_maps_of_array_parameters():
    module, (t, y) = load("y ~ a[g] * exp(-k * t) + c", "t g"), stack()
    g = np.tile(["p", "q"], 15)
    maps = morgen.dask.fit_many(module, t, lazy(g, (9,)), da.from_array(y, 3), start={"k": 1})
    assert maps.params["a"].shape == (6, 5, 2)
    assert_same(maps.compute(), local_fits(module, t, g, y, start={"k": 1}))


def test_dask_loads_on_use():
    script = "import sys, morgen; print('dask' in sys.modules, morgen.dask.fit.__name__)"
    assert python(script) == "False fit\n"
