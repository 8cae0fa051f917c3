"""Arrays as other libraries hand them over: with masks, with units, and with times."""

import datetime
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from morgen import Problem
from morgen.runtime.inputs.arrays import numeric
from tests.stand_ins import Astropy, NetCDF, Pint

X = np.arange(1.0, 13)
Y = 1 + 2 * X
HOLED = np.ma.masked_equal(np.where(X == 7, -999, Y).astype(int), -999)
TRUTH = {"a": 1.0, "b": 2.0}
WRAPPERS = {
    "list": list,
    "netCDF": NetCDF,
    "Dask": lambda array: da.from_array(array, 5),
    "Dask in xarray": lambda array: xr.DataArray(da.from_array(array, 5)),
    "objects": lambda array: array.astype(object),
}


@pytest.fixture(scope="module", params=["fit", "solver"])
def include(request):
    return request.param


@pytest.fixture(scope="module")
def line(include):
    problem = Problem("y ~ a + b*x*u", inputs="x", constants={"u": 1})
    return problem.load(include=include, params=TRUTH)


@pytest.fixture(scope="module")
def grouped(include):
    return Problem("y ~ b[g]*x", inputs="g x").load(include=include)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_mask_is_kept_however_it_is_wrapped(line, grouped, wrap):
    fit = line.fit(X, wrap(HOLED), missing="omit")
    assert fit.params == pytest.approx(TRUTH) and fit.dof == 9
    for option in ("weights", "sigma"):
        assert line.fit(X, Y, missing="omit", **{option: wrap(HOLED)}).dof == 9
    with pytest.raises(ValueError, match=r"x\[6\] is nan"):
        line.model(TRUTH, wrap(HOLED))
    fit = grouped.fit(wrap(HOLED // 100), X, 2 * X, missing="omit")
    assert fit.levels == {"g": [0]} and fit.dof == 10


def test_masks_inside_the_lists_of_a_batch():
    module = Problem("y ~ a + b*x", inputs="x").load()
    fits = module.fit_many(X, [HOLED, NetCDF(HOLED)], missing="omit")
    assert_allclose(fits.params["b"], [2, 2])
    fits = module.fit_many(X, Y, sigma=[list(HOLED), Y], missing="omit")
    assert fits.dof.tolist() == [9, 10]


@pytest.mark.parametrize("quantity", [Astropy, Pint])
@pytest.mark.parametrize(
    "call",
    [
        lambda m, q: m.fit(X, q(Y)),
        lambda m, q: m.fit([*map(q, X)], Y),
        lambda m, q: m.fit(X, Y, sigma=q(1.0)),
        lambda m, q: m.fit(X, Y, sigma={"y": q(X)}),
        lambda m, q: m.fit(X, Y, weights=q(X)),
        lambda m, q: m.fit(X, Y, start={"a": q(1.0)}),
        lambda m, q: m.fit(X, Y, fixed={"a": q(1.0)}),
        lambda m, q: m.fit(X, Y, bounds={"a": (None, q(1.0))}),
        lambda m, q: m.fit(X, Y, constants={"u": q(1.0)}),
        lambda m, q: m.cost({"a": q(1.0), "b": 1.0}, X, Y),
        lambda m, q: m.predict(q(1.0)),
        lambda m, q: m.predict([q(1.0), q(2.0)]),
        lambda m, q: m.fit(X, Y).predict(q(X)),
        lambda m, q: m.fit(X, Y).predict(q(1.0)),
        lambda m, q: Problem("y ~ a*x", inputs="x", start={"a": q(1.0)}),
    ],
)
def test_a_quantity_is_refused_with_advice(line, quantity, call):
    with pytest.raises(ValueError, match="has units. Pass plain numbers"):
        call(line, quantity)


def test_what_only_mentions_units_is_taken():
    frame = pd.DataFrame({"magnitude": [1.0], "units": [2.0]})
    assert_array_equal(numeric("x", frame), [[1, 2]])
    assert_array_equal(numeric("x", xr.DataArray([1, 2], attrs={"units": "V"})), [1, 2])


def test_objects_are_converted_one_by_one():
    frame = pd.DataFrame({"a": pd.array([1, None]), "b": [Decimal("0.5"), None]})
    assert_array_equal(numeric("x", frame), [[1, 0.5], [np.nan, np.nan]])
    assert_array_equal(numeric("x", [10**30, None, pd.NA]), [1e30, np.nan, np.nan])


DAYS = pd.to_datetime(["2024-01-01", "2024-01-02"] * 6).as_unit("ns")


@pytest.mark.parametrize(
    "times",
    [
        DAYS.to_numpy(),
        DAYS - DAYS[0],
        pd.Series(DAYS.tz_localize("UTC")),
        pd.DataFrame({"t": DAYS, "x": X}),
        [*DAYS.to_numpy()],
        np.array([np.timedelta64(1, "ns"), None]),
    ],
)
def test_times_never_become_nanoseconds(line, times):
    with pytest.raises(ValueError, match="x must .* real numbers"):
        line.model(TRUTH, times)


@pytest.mark.parametrize("wrap", [pd.Series, np.asarray, list, lambda days: [*days.to_numpy()]])
def test_dates_as_labels_stay_dates(grouped, wrap):
    fit = grouped.fit(wrap(DAYS), X, X * DAYS.day)
    assert fit.levels == {"g": [datetime.datetime(2024, 1, day) for day in (1, 2)]}
    for day in (DAYS[1], DAYS.to_numpy()[1], datetime.datetime(2024, 1, 2)):
        assert_allclose(fit.predict([day], [1.0]), [2])
    assert_allclose(
        grouped.model(fit.params, wrap(DAYS[1:2]), [1], levels={"g": np.unique(DAYS)}), 2
    )


def test_labels_that_differ_by_nanoseconds_stay_apart(grouped):
    delays = np.array([0, 5, 10, "NaT"] * 3, "m8[ns]")
    fit = grouped.fit(delays, X, X * np.tile([1, 2, 3, 9], 3), missing="omit")
    assert_allclose(fit.predict(delays[:3], np.ones(3)), [1, 2, 3])


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.float16])
def test_the_type_of_sigma_and_weights_changes_no_result(kind):
    module, y = Problem("y ~ a + b*x", inputs="x").load(), Y + np.sin(X)

    def results(noise):
        fit = module.fit(X, y, sigma=noise, weights=noise)
        many = module.fit_many(X, [y, y], sigma=np.stack([noise, noise]))
        bands = [each.interval(X, kind="prediction") for each in (fit, many)]
        bands += [fit.interval(X, kind="prediction", sigma=noise, weights=noise)]
        return np.concatenate([fit.cost, fit.aic, fit.stderr["b"], *bands], axis=None)

    assert_allclose(results((100 + X).astype(kind)), results(100 + X), 1e-12)


@pytest.mark.parametrize("labels", [DAYS, DAYS - DAYS[0]])
def test_a_predictor_keeps_levels_that_are_times(labels):
    problem, labels = Problem("y ~ b[g]*x", inputs="g x"), labels.to_numpy()
    fit = problem.load().fit(labels, X, X * DAYS.day)
    module = problem.load(include="predict", params=fit.params, levels=fit.levels)
    assert_allclose(module.predict(labels[:2], [1, 1]), [1, 2])


def test_a_name_that_windows_can_print_gives_source_that_it_can():
    problem = Problem("y ~ \N{MICRO SIGN}*x", inputs="x")
    assert "\N{MICRO SIGN}".encode("cp1252") in problem.source(include="solver").encode("cp1252")
    assert problem.load(include="solver").fit([1], [2]).params == {
        "\N{MICRO SIGN}": pytest.approx(2)
    }
