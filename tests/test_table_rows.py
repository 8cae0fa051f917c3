"""Which lines are rows of a table, and how the rows of labelled columns pair up."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import morgen
from morgen.tables import values
from morgen.tables.files import read_file
from morgen.tables.frames import from_frame
from morgen.tables.header import Sought
from morgen.tables.selection import seeker

LINE = morgen.Problem("y ~ a + b*x", inputs="x")
TEN = "".join(f"S{x},{x},{2 * x + 1}\n" for x in range(1, 11))
NOISY = "1,2.113\n2,4.371\n3,5.802\n4,8.459\n5,9.733\n"
SPECTRUM = "".join(f"{400 + at / 2} {at % 7}.25\n" for at in range(20))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.csv").write_text(text)
        return read_file(tmp_path / "data.csv", Sought(seeker("y"), seeker("xy")), **options)

    return read


def labelled(labels):
    return "id,x,y\n" + "".join(f"{each},{at},{at**2}\n" for at, each in enumerate(labels))


@pytest.mark.parametrize("sign", ["#", "# ", "%", "% ", "//"])
@pytest.mark.parametrize("form", ["2024-03-0{}", "{}", "S{}", "ctrl", '"S{}"'])
def test_a_row_that_is_commented_out(read, sign, form):
    text = labelled(sign * (at == 3) + form.format(at) for at in range(1, 6))
    assert read(text).lines.tolist() == [2, 3, 5, 6]
    assert read(text.replace(",", " ")).lines.tolist() == [2, 3, 5, 6]


@pytest.mark.parametrize(
    "labels", ["#1,#2,#3", "#1,blank,#2,#3", "#1,#2,3,#4", "a,#3,b", 'a,"% control",b', "#a,#b,c"]
)
def test_a_label_with_a_comment_sign(read, labels):
    assert len(read(labelled(labels.split(","))).lines) == labels.count(",") + 1


@pytest.mark.parametrize("label", ["% control", "#Bob"])
def test_a_label_that_could_be_a_comment(read, label):
    with pytest.raises(ValueError, match=f"line 3 starts with '{label}'.*Quote"):
        read(labelled(["Ann", label, "Cy"]))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        *((f"id,x,y\n{TEN}{label},55,120\n", 12) for label in ("", "Total (n=10)", "Summe", "S11")),
        (f"id,x,y\nAll,55,120\n{TEN}", 2),
        (f"id,x,y\n{TEN}Gesamt,,120\n", 12),
        (f"id,x,y\n{TEN}Mittel,5.5,12\nStreuung,3.03,6.06\n", 12),
        (f"id,x,y\n{TEN}Teil,55,120\n{TEN}Teil,55,120\n", 12),
        (f"x,y\n{NOISY}3,6.0956\n", 7),
        (f"x,y\n{NOISY}\n3,6.1\n", 8),
        (f"x,y\n{NOISY}15,30.48\n".replace(",", ";").replace(".", ","), 7),
        pytest.param("x,y\n" + "1,2\n3,5\n" * 1100 + "4400,7700\n", 2202, id="long"),
    ],
)
def test_a_summary_is_known_by_its_arithmetic(read, text, line):
    with pytest.raises(ValueError, match=f"line {line} holds the sums or means"):
        read(text)
    assert line in read(text, lines=f"1:{text.count(chr(10))}").lines


@pytest.mark.parametrize(
    "rows",
    [
        "1,3 2,5 4,9 5,11 3,7",
        "0.3,0.1 0.1,0.033333 0.2,0.066667 0.4,0.133333 0.5,0.166667",
        "1,2.1 2,3.9 4,8.1 5,9.9 3,6.0",
        "2,5 2,5 2,5 2,5 2,5 2,5",
        "0,0 1,2 2,4 3,6",
        "1,2 2,4 3,6 6,12",
        "1,2 2,4 4,7 5,9 3,",
        "-2,-8 -1,-1 1,1 2,8 0,0",
        "a,1 a,2 a,3 b,2",
        "a,1 a,1 a,1 a,1 a,1 a,5",
        "a,5 a,5 a,5 a,5 b,5",
    ],
)
def test_a_true_row_may_equal_a_sum_or_a_mean(read, rows):
    assert len(read("\n".join(["x,y", *rows.split()])).lines) == len(rows.split())


@pytest.mark.parametrize("row", ["ctrl,OVRFLW", "ctrl,saturated", "S1,lost", "blank,<LOD"])
def test_a_failed_reading_is_no_unit(read, row):
    with pytest.raises(ValueError, match="line 2, column 'y'"):
        values.numbers(read(f"g,y\n{row}\n{row}\nctrl,1.1\nS2,2\nS3,2.2\n"), 1, False)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("x y\n", "Loop time of 1.2 on 1 procs for 100 steps with 4000 atoms\n"),
        ("20 2\n", ""),
        ("15 1001\nPI\nOrg\nSource\nMission\n1 1\n0\nTime\n1\nO3\n0\n", ""),
        ("$MEAS_TIM:\n300 305\n$DATA:\n0 19\n", "$ENER_FIT:\n0.0 0.5\n"),
    ],
)
def test_settings_and_footers_with_numbers(read, above, below):
    first = above.count("\n") + 1
    assert read(above + SPECTRUM + below).lines.tolist() == [*range(first, first + 20)]


def test_a_few_rows_beyond_a_remark_are_no_settings(read):
    assert len(read("0 0\n" + SPECTRUM).lines) == 21
    for text in (SPECTRUM + "Paused:\n500.5 1.25\n", "0 0\nERROR\n" + SPECTRUM):
        with pytest.raises(ValueError, match="fewer than 2 cells"):
            read(text)


def test_a_last_row_of_mostly_words_is_no_footer(read):
    with pytest.raises(ValueError, match="line 7 is marked"):
        read("p q r x y\n" + "1 2 3 4 5\n" * 5 + "low low high 4 5\n")


def test_the_formats_of_an_rdb_file(read):
    assert read("site\tx\ty\n5s\t20d\t14n\nA\t2024-03-05\t7\n").lines.tolist() == [3]


def seconds(cells):
    dates = values.numbers_or_dates(from_frame({"x": cells}), 0, True)
    return dates.since(dates.earliest())


def test_nanoseconds_are_kept():
    texts = [f"2024-01-01T00:00:00.{at:09}" for at in (0, 250, 1500)]
    series = pl.Series(np.array(texts, "M8[ns]"))
    zoned = pd.to_datetime(texts, utc=True), series.dt.replace_time_zone("Europe/Berlin")
    for cells in (texts, [text + "Z" for text in texts], *zoned, series.extend_constant(None, 1)):
        np.testing.assert_allclose(seconds(cells)[:3], [0, 250e-9, 1500e-9], rtol=1e-14)


def test_a_day_above_twelve_settles_the_order():
    assert seconds(["01.03.2024", "20.03.2024 1:00"]).tolist() == [0, 19 * 86400 + 3600]
    assert seconds(["3/12/2024 12:00 AM", "3/13/2024 12:00:01 PM"]).tolist() == [0, 129601]
    with pytest.raises(ValueError, match="ambiguous"):
        seconds(["13/01/2024", "01/13/2024"])
    table = {"x": ["01.03.2024", "02.03.2024", "03.03.2024", "20.03.2024"], "y": [1, 2, 4, 9]}
    fit = morgen.fit(LINE, table, rows={"y": (0, 5)})
    assert fit.params["b"] == pytest.approx(1.5 / 86400)


def test_periods_count_from_their_start():
    months = pd.period_range("2024-01", periods=3, freq="M")
    for cells in (months, pd.Series(months)):
        assert (seconds(cells) / 86400).tolist() == [0, 31, 60]


def test_a_range_keeps_both_ends():
    x = (np.arange(1, 11) / 10).astype("f4")
    for cells in (x, np.ma.array(x)):
        assert morgen.fit(LINE, {"x": cells, "y": x**2}, rows={"x": (0.1, 0.6)}).dof == 4
    table = {"x": pd.date_range("2024-03-01", periods=10, freq="6h"), "y": x**2}
    for end, count in [("2024-03-02", 8), (datetime.date(2024, 3, 2), 8), ("2024-03-02 00:00", 5)]:
        assert morgen.fit(LINE, table, rows={"x": (None, end)}).dof == count - 2


def test_dimensions_say_where_the_rows_are():
    x, problem = np.array([1.0, 2, 3]), morgen.Problem("y[c] ~ b[c]*x", inputs="x")
    y = xr.DataArray(np.outer([1, 10, 100], x), dims=("c", "x"), coords={"x": x}, name="y")
    for table in (y, y.T, y.to_dataset(), {"x": y.x, "y": y}):
        assert morgen.fit(problem, table).params["b"] == pytest.approx([1, 10, 100])
    assert morgen.fit(problem, y, rows={"x": (2, 3)}).params["b"] == pytest.approx([1, 10, 100])
    with pytest.raises(ValueError, match="'s' has the dimensions .'c',., but the rows lie along"):
        morgen.fit(problem, y.to_dataset().assign(s=("c", x)), sigma="s")


def test_series_are_never_paired_against_their_index():
    x = pd.Series([1.0, 2, 4])
    assert morgen.fit(LINE, {"x": x, "y": 2 * x, "z": x[::-1]}).params["b"] == pytest.approx(2)
    with pytest.raises(ValueError, match="'y' has another index than 'x'"):
        morgen.fit(LINE, {"x": x, "y": 2 * x[::-1]})
