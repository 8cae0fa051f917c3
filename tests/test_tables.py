"""`morgen.fit`: which names become data, and which columns they read."""

import datetime
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import morgen
from morgen.tables.binding import bind
from morgen.tables.frames import from_frame
from morgen.tables.selection import select
from morgen.tables.vocabulary import Vocabulary

EXAMPLES = Path(__file__).parent.parent / "examples"
LINE = morgen.Problem("y ~ a + b*x", inputs="x")
D = {"x": [0, 1, 2, 3], "y": [1, 3, 4, 8]}
LINEAR = "y[c] ~ w[c] + sum(x[n]*W[n, c], n)"


def table(header):
    return from_frame(dict.fromkeys(header.split("|"), [0.0]))


def bound(model, header, columns=None, **arguments):
    given = table(header)
    found = bind(Vocabulary({"model": model, **arguments}), given, columns or {})
    return {name: "|".join(given.names[at] for at in each) for name, each in found.items()}


def assert_line(fit, a=0.7, b=2.2):
    assert fit.params == pytest.approx({"a": a, "b": b}, abs=1e-6)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("Time (s)", [0]), ("time", [0]), ("TIME (S)", [0]), ("nm_*", [1, 2, 3]),
        ("NM_?0", [1, 2]), ("nm_10:nm_30.5", [1, 2, 3]), ("nm_30.5:", [3, 4, 5]), (":1", [0, 1]),
        ("nm_20, time", [2, 0]), (["nm_?0", 0, -1], [1, 2, 0, 5]), ("0,2", [0, 2]),
        (range(1, 3), [1, 2]), ("a,b:c", [4]), ("v [m/s]", [5]), ("*[m/s]", [5]),
    ],
)  # fmt: skip
def test_selections(choice, expected):
    assert select(table("Time (s)|nm_10|nm_20|nm_30.5|a,b:c|v [m/s]"), choice) == expected


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("tiem", "Did you mean 'time'"), ("z*", "No column"), ("y:time", "runs backwards"),
        (2, "no column number 2"), ([], "by name or number"), (0.5, "by name or number"),
        ("time (ms)", "No column"),
    ],
)  # fmt: skip
def test_bad_selections(choice, message):
    with pytest.raises(ValueError, match=message):
        select(table("time|y"), choice)


@pytest.mark.parametrize(
    ("model", "header", "expected"),
    [
        ("y ~ a*x + b", "y|x|note", {"x": "x", "y": "y"}),
        ("y ~ a*x + b", "X|y", {"x": "X", "y": "y"}),
        ("y ~ a*x + b*z", "X|Y|Z", {"x": "X", "z": "Z", "y": "Y"}),
        ("y ~ exp(-t/T)", "t|y", {"t": "t", "y": "y"}),
        ("y ~ a*(time - time0)", "Time (s)|y", {"time": "Time (s)", "y": "y"}),
        ("y ~ a*(temp - temp_ref)", "temp|y", {"temp": "temp", "y": "y"}),
        ("y ~ a*wall_area", "Wall area|y", {"wall_area": "Wall area", "y": "y"}),
        ("y ~ V[g]*x", "x|y|g", {"g": "g", "x": "x", "y": "y"}),
        ("f = x^2; y ~ a*f", "x|y|f", {"x": "x", "y": "y"}),
        (LINEAR, "y2|x_10|x_2|y1|n|c", {"x": "x_2|x_10", "y": "y1|y2"}),
        ("y ~ a*x[0] + b*x[1]", "x0|x1|y", {"x": "x0|x1", "y": "y"}),
        ("y ~ c", "y", {"y": "y"}),
    ],
)
def test_names_that_are_columns_are_data(model, header, expected):
    assert list(bound(model, header).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("model", "header", "message"),
    [
        ("rate ~ V*conc/(K + cocn)", "conc|rate", "'cocn' would be fitted.*column 'conc'"),
        ("y ~ a*x + b*tmep", "x|y|temp", "'tmep' would be fitted.*column 'temp'"),
        ("y ~ a*x + b*conc", "x|y|concentration", "resembles the column 'concentration'"),
        ("y ~ a*x + b*temperature", "x|y|temp", "resembles the column 'temp'"),
        ("y ~ a*x1 + b*x3", "x1|x2|y", "'x3' would be fitted.*column 'x2'"),
        ("y ~ a*x + b", "t|y", "None of the names a, x, b is a column"),
        ("rat ~ a*x", "x|rate", "'rat' is data.*Did you mean 'rate'"),
        ("y ~ V[stat]*x", "x|y|state", "'stat' is data.*Did you mean 'state'"),
        ("y ~ A*exp(-k*t)", "t|y|a", "'A' could be a parameter or the column 'a'"),
        ("y ~ a*x[1]", "x1|x2|y", "do not count from 0"),
        ("y ~ a*x", "0|1", "no header.*--transpose"),
    ],
)
def test_a_doubtful_name_is_never_guessed(model, header, message):
    with pytest.raises(ValueError, match=message):
        bound(model, header)


def test_a_start_or_the_inputs_settle_a_doubt():
    model, expected = "y ~ a*x + tmep + b", {"x": "x", "y": "y"}
    assert bound(model, "x|y|temp|b", start={"tmep": 1}, bounds={"b": (0, 1)}) == expected
    assert bound(model, "x|y|temp|b", inputs="x") == expected
    assert bound(model, "x|y|temp", {"tmep": "temp"}) == {"tmep": "temp", **expected}


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        (LINEAR, {"x": "p:r", "y": "r:s"}, "'r' is selected for both 'x' and 'y'"),
        ("y ~ a*x", {"x": "p:q", "y": "r"}, "only a name with one index"),
        ("y ~ a*x", {"z": "p"}, "'z', which is not data"),
    ],
)
def test_bad_bindings(model, columns, message):
    with pytest.raises(ValueError, match=message):
        bound(model, "p|q|r|s", columns)


@pytest.mark.parametrize(
    "frame",
    [
        D,
        pd.DataFrame(D, index=[9, 3, 5, 0]),
        pd.DataFrame(D).set_index("x"),
        pd.DataFrame(D).convert_dtypes(),
        pd.DataFrame(D).astype(str),
        pl.DataFrame(D),
        pl.LazyFrame(D),
        xr.Dataset({"y": ("x", D["y"])}, coords={"x": D["x"]}),
        np.rec.fromarrays(list(D.values()), names="x,y"),
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_kinds_of_table(frame):
    assert_line(morgen.fit(LINE, frame))


def test_kinds_of_model():
    fit = morgen.fit("y ~ a + b*x", D)
    assert_line(fit)
    assert "Data: x; y" in fit.summary()
    assert "Fitted: a, b" in fit.summary()
    assert morgen.fit(LINE, D).problem is LINE
    assert_line(morgen.fit(LINE, D, fixed={"a": 1}), 1, 29 / 14)
    fit = morgen.fit(EXAMPLES / "decay_peak.toml", EXAMPLES / "decay_peak.csv")
    found = {name: abs(value) for name, value in fit.params.items()}
    assert found == pytest.approx(
        {"a": 5, "k": 0.35, "h": 2, "mu": 11, "s": 1.2, "c": 0.5}, rel=0.06
    )


def test_indexed_names_take_arrays_or_columns():
    x = np.random.default_rng(0).normal(size=(6, 2))
    y = 1 + x @ [[2.0], [3.0]]
    for fit in (
        morgen.fit(LINEAR, {"x": x, "y": y}),
        morgen.fit(LINEAR, pd.DataFrame(np.hstack([x, y])), columns={"x": [0, 1], "y": 2}),
    ):
        np.testing.assert_allclose(fit.params["W"], [[2], [3]])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_missing_values_and_labels(kind):
    frame = kind({
        "g": ["p", "p", "p", "q", "q", None, "q", "q"],
        "x": [0, 1, 2, 1, 2, 5, None, 4],
        "y": [1, 3, 5, 0, -1, 9, 9, -3],
    })  # fmt: skip
    with pytest.raises(ValueError, match="row 6, column 'x' has no value"):
        morgen.fit("y ~ a + b[g]*x", frame)
    fit = morgen.fit("y ~ a + b[g]*x", frame, missing="omit")
    assert (fit.levels, fit.dof) == ({"g": ["p", "q"]}, 3)
    np.testing.assert_allclose(fit.params["b"], [2, -1])


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["a", np.nan, "b"], ["a", "b"]),
        (pd.Series([2**60, None, 2**60 + 1], dtype="Int64"), [2**60, 2**60 + 1]),
        (pl.Series([2**60, None, 2**60 + 1]), [2**60, 2**60 + 1]),
        (pd.Series(["b", None, "a"], dtype="category"), ["a", "b"]),
    ],
)
def test_a_missing_label_does_not_change_the_others(labels, levels):
    assert (
        morgen.fit("y ~ m[g]", {"g": labels, "y": [1, 2, 3]}, missing="omit").levels["g"] == levels
    )


def test_rows_in_a_range():
    frame = {"Time (s)": [-1, 0, 1, 2, 3, 4], "y": ["off", 1, 3, 4, 8, None]}
    fit = morgen.fit(LINE, frame, columns={"x": "time"}, rows={"x": (0, 3)})
    assert_line(fit)
    assert "4 of 6 rows" in fit.summary()
    with pytest.raises(ValueError, match="row 5, column 'y'"):
        morgen.fit(LINE, frame, columns={"x": "time"}, rows={"time": (0, None)})
    weighted = morgen.fit(
        LINE, frame, columns={"x": 0}, rows={"x": (0, 3)}, weights=[9, 1, 1, 1, 2, 9]
    )
    assert_line(weighted, 0.617647, 2.323529)
    with pytest.raises(ValueError, match="No row"):
        morgen.fit(LINE, D, rows={"x": (7, 8)})


def test_sigma_and_weights():
    frame = D | {"err": [0.5] * 4, "w": [1, 1, 1, 2]}
    for sigma in ("err", 0.5, frame["err"], {"y": "err"}):
        errors = morgen.fit(LINE, frame, sigma=sigma).stderr
        assert errors == pytest.approx({"a": 0.418330, "b": 0.223607}, abs=1e-6)
    assert_line(morgen.fit(LINE, frame, weights="w"), 0.617647, 2.323529)
    with pytest.raises(ValueError, match="row 0, column 'x' holds 0, but sigma must be positive"):
        morgen.fit(LINE, frame, sigma="x")


@pytest.mark.parametrize(
    ("model", "columns"), [("y[c] ~ m", {"y": "u,v"}), ("u ~ m; v ~ m", {})], ids=["one", "two"]
)
def test_a_pattern_pairs_sigmas_with_outputs_by_name(model, columns):
    frame = {"u": [0, 0], "v": [5, 5], "s_v": [2, 2], "s_u": [1, 1]}
    fit = morgen.fit(model, frame, columns=columns, sigma="s_*", inputs=[])
    assert fit.params["m"] == pytest.approx(1)


def test_bad_calls():
    with pytest.raises(TypeError, match="Unknown option 'bound'. Did you mean 'bounds'"):
        morgen.fit(LINE, D, bound={})
    with pytest.raises(TypeError, match="it is a list"):
        morgen.fit(LINE, [[1, 2]])
    with pytest.raises(ValueError, match="transpose can only be given with a file"):
        morgen.fit(LINE, D, transpose=True)
    with pytest.raises(ValueError, match="complex"):
        morgen.fit(LINE, D | {"y": [1j, 2, 3, 4]})
    with pytest.raises(ValueError, match="'y' holds dates"):
        morgen.fit(LINE, pd.DataFrame(D | {"y": pd.date_range("2020", periods=4)}))


def test_a_selected_coordinate_holds_for_every_row():
    data = xr.Dataset({"y": (("b", "x"), [D["y"]])}, coords={"x": D["x"], "b": [2.0]}).sel(b=2)
    assert morgen.fit("y ~ a + b*x", data).params == pytest.approx({"a": 1})


@pytest.mark.parametrize("dtype", [int, float, str, object])
def test_a_masked_cell_is_missing(dtype):
    y = np.ma.array([*D["y"], -999], mask=[0, 0, 0, 0, 1]).astype(dtype)
    frame = {"x": [*D["x"], 4], "y": y}
    assert_line(morgen.fit(LINE, frame, missing="omit"))
    with pytest.raises(ValueError, match="row 4, column 'y' has no value"):
        morgen.fit(LINE, frame)


class Quantity(np.ndarray):
    """As astropy's is: an array, whose unit NumPy drops in silence."""

    to_value = None


def test_a_quantity_is_refused():
    volts = np.array(D["y"], float).view(Quantity)
    for frame, options in [
        (D | {"y": volts}, {}),
        (D | {"s": volts}, {"sigma": "s"}),
        (D, {"sigma": volts}),
    ]:
        with pytest.raises(ValueError, match="has units"):
            morgen.fit(LINE, frame, rows={"x": (0, 3)}, **options)
    with pytest.raises(ValueError, match="has units"):
        morgen.fit(LINE, D).predict(volts)


DAYS = pd.date_range("2024-02-27", periods=4)
DAY = 86_400


@pytest.mark.parametrize(
    "days",
    [
        DAYS, DAYS.as_unit("ns"), DAYS.values.astype("M8[D]"), list(DAYS.date),
        list(DAYS.strftime("%Y-%m-%dT%H:%M")), list(DAYS.strftime("%Y/%m/%d")),
        pl.Series(list(DAYS.date)), list(DAYS.strftime("%d %b %Y")),
        list(DAYS.strftime("%B %d, %Y")),
    ],
)  # fmt: skip
def test_dates_are_seconds_since_the_earliest(days):
    fit = morgen.fit(LINE, {"x": days[::-1], "y": D["y"][::-1]})
    assert fit.params == pytest.approx({"a": 0.7, "b": 2.2 / DAY})
    assert fit.origins == {"x": datetime.datetime(2024, 2, 27)}
    assert "x is in seconds since 2024-02-27T00:00:00" in fit.summary()
    np.testing.assert_allclose(fit.predict(days[2:]), [5.1, 7.3])
    for date in ("2024-03-01", datetime.date(2024, 3, 1), np.datetime64("2024-03-01"), 3 * DAY):
        assert np.shape(fit.predict(date)) == () and fit.predict(x=date) == pytest.approx(7.3)
    np.testing.assert_array_equal(fit.interval(days[3:]), fit.interval([3 * DAY]))


def test_time_zones():
    zoned = pd.date_range("2024-03-30", periods=4, freq="24h", tz="Europe/Berlin")
    for days in (zoned, pl.Series(zoned.to_pydatetime().tolist()), list(zoned.astype(str))):
        fit = morgen.fit(LINE, {"x": days, "y": D["y"]})
        assert fit.predict("2024-04-01T23:00Z") == pytest.approx(7.3)
        with pytest.raises(ValueError, match="time zone"):
            fit.predict("2024-04-01")


def test_all_dates_share_an_origin():
    frame = {"end": DAYS + pd.to_timedelta([1, 2, 3, 4], "D"), "start": DAYS, "y": [1, 2, 3, 4]}
    assert morgen.fit("y ~ b*(end - start)", frame).params["b"] == pytest.approx(1 / DAY)


def test_missing_dates_and_a_range_of_them():
    frame = pd.DataFrame({"x": [pd.NaT, DAYS[0] - pd.Timedelta("9D"), *DAYS], "y": [0, 0, *D["y"]]})
    with pytest.raises(ValueError, match="row 0, column 'x' has no value"):
        morgen.fit(LINE, frame)
    assert_line(
        morgen.fit(LINE, frame, missing="omit", rows={"x": ("2024-02-27", None)}), b=2.2 / DAY
    )
    with pytest.raises(ValueError, match="needs dates"):
        morgen.fit(LINE, frame, missing="omit", rows={"x": (0, 5)})


def test_durations_in_a_frame():
    minutes = pd.to_timedelta(D["x"], "min")
    for x in (minutes, list(minutes.to_pytimedelta()), pl.Series(minutes.to_numpy("m8[ms]"))):
        fit = morgen.fit(LINE, D | {"x": x})
        assert_line(fit, b=2.2 / 60)
    assert fit.predict(datetime.timedelta(minutes=3)) == pytest.approx(7.3)
    with pytest.raises(ValueError, match="the fit had no dates"):
        fit.predict(DAYS)


def test_dates_as_labels_keep_their_type():
    fit = morgen.fit(
        "y ~ m[day]", pd.DataFrame({"day": DAYS[:2].repeat(2).as_unit("ns"), "y": D["y"]})
    )
    assert fit.levels["day"] == list(DAYS[:2])
    assert fit.predict([DAYS[1], "2024-02-27", DAYS.date[1]]) == pytest.approx([6, 2, 6])


def test_inputs_by_name():
    frame = pd.DataFrame({"Time (s)": D["x"], "level": [0, 1, 1, 0], "y": D["y"]})
    fit = morgen.fit("y ~ a + b*t + c*level", frame, columns={"t": "time"})
    arrays, turned = (D["x"], [0, 1, 1, 0]), frame.iloc[:, ::-1]
    named = dict(zip(("t", "level"), arrays, strict=True))
    for source in (turned, turned.to_dict("list"), pl.DataFrame(turned.to_dict("list")), named):
        np.testing.assert_array_equal(fit.predict(source), fit.predict(*arrays))
        np.testing.assert_array_equal(
            fit.interval(source, level=0.5), fit.interval(*arrays, level=0.5)
        )
    np.testing.assert_array_equal(fit.predict(**named), fit.predict(D["x"], level=arrays[1]))
    with pytest.raises(ValueError, match="t needs the column 'Time .s.'"):
        fit.predict(frame[["level"]])
    for inputs, extra in [((), {"t": 1}), (arrays, {"t": 1}), ((*arrays, 1), {})]:
        with pytest.raises(TypeError, match="Expected the inputs t, level"):
            fit.predict(*inputs, **extra)


def test_a_fit_with_dates_travels_to_another_process():
    fit = morgen.fit(LINE, D | {"x": DAYS})
    assert isinstance(fit, morgen.Fit)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict('2024-03-01'))"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(fit))
    assert float(printed) == pytest.approx(7.3)
