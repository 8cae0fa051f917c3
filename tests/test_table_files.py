"""Files as people save them give the numbers of the clean file, or say where and why not."""

import datetime
import re
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

from morgen.tables import values
from morgen.tables.files import read_file
from morgen.tables.grid import Cells
from morgen.tables.header import Sought
from morgen.tables.labels import labels
from morgen.tables.selection import seeker, select

LONG = 5000  # rows, which are more than are converted at once
CLEAN = "x,y\n0.5,1250\n1.25,-3\n2,0.001\n"
X, Y = [0.5, 1.25, 2], [1250, -3, 0.001]


@pytest.fixture
def read(tmp_path):
    def read(content, names=("x", "y"), omit=False, file="data.csv", **options):
        path = tmp_path / file
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        read.table = table = read_file(path, Sought(seeker(names), seeker(names)), **options)
        return [values.numbers(table, select(table, name)[0], omit).tolist() for name in names]

    return read


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": "x;y\n0,5;1250\n1,25;-3\n2;0,001\n",
    "decimal commas, thousands": "x;y\n0,5;1.250\n1,25;-3\n2;0,001\n",
    "decimal commas, tabs": "x\ty\n0,5\t1 250\n1,25\t-3\n2\t1,0E-3\n",
    "decimal commas, spaces": "x y\n0,5 1250\n1,25 -3\n2 0,001\n",
    "decimal commas, quotes": 'x,y\n"0,5",1250\n"1,25",-3\n2,"0,001"\n',
    "thousands in quotes": 'x,y\n0.5,"1,250"\n1.25,-3\n2,0.001\n',
    "aligned": "   x       y\n 0.5    1250\n1.25 \t  -3  \n   2   0.001\n",
    "tabs, names with spaces": "n\tx\ty\na 1001\t0.5\t1250\na 1002\t1.25\t-3\na 1003\t2\t.001",
    "commas, names with spaces": "x,y,n\n.5,1250,a 1234567\n1.25,-3,a 1234567\n2,.001,a 1234567",
    "bars": CLEAN.replace(",", " | "),
    "padded, other case": " X , Y \n 0.5 , 1250 \n1.25, -3\n2,\u00a00.001\n",
    "units in names": "X (s),y [mV]\n" + CLEAN[4:],
    "units in names, spaces": "x (s)  y (mV)\n" + CLEAN[4:].replace(",", " "),
    "units below": "x,y\n1/s,mV\n" + CLEAN[4:],
    "quoted": '"x","y"\n"0.5","1250"\n"1.25","-3"\n"2","0.001"\n',
    "empty rows": "\n\nx,y\n\n0.5,1250\n  \n1.25,-3\n,\n2,0.001\n,\n\n",
    "empty columns": ",x,y,\n,0.5,1250,\n,1.25,-3,\n,2,0.001,\n",
    "ends in a separator": "x,y\n0.5,1250,\n1.25,-3,\n2,0.001,\n",
    "titles": 'Run 5, of 7, by the 12" rule\nsamples,3\ny\n\n' + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# y against x\nx y\n0.5 1250\n# lamp changed at 3\n1.25 -3\n2 0.001\n#end\n",
    "numpy.savetxt": "# x y\n5e-01 1.25e+03\n1.25e+00 -3e+00\n2e+00 1e-03\n",
    "numpy.savetxt, commas": "# x y\n" + CLEAN[4:],
    "other comments": "% c\n% x y\n0.5 1250\n// pause\n1.25 -3\n2 0.001\n",
    "details above": "Temp, 25\nGain, 3\nOffset, 1\nLamp, 2\n" + CLEAN.replace(",", ";"),
    "Fortran and typeset": "x,y\n.5,1.25D+03\n+1.25,−3\n2.,0.001\n",
    "notes": 'x,note,y\n0.5,"a; b, 1 2 3",1250\n1.25,"two\nlines",-3\n2,5" pipe,0.001\n',
    "a stray quote": 'x,y,note\n0.5,1250,"open\n1.25,-3,b\n2,0.001,c\n',
    "an end marker": CLEAN + ">>>>>End<<<<<\n",
    "a footer": CLEAN.replace(",", " ") + "3 rows written\n\nElapsed time 12 s\n",
    "far down": "".join(f"Key{at},{at}\n" for at in range(900)) + CLEAN.replace(",", ";"),
    "a table below": CLEAN + "\nt,v\n1,2\n3,4\n5,6\n7,8\n",
    "a wider table right below": CLEAN + "t,u,v\n1,2,3\n4,5,6\n",
    "a table above with one of the names": "t,y\n1,2\n3,4\n" + CLEAN,
    "a label before the names": "Model: y = a + b*x\n a = 5 1.0\nData: " + CLEAN.replace(",", " "),
    "units with a number": "x,y\n1,mV\n" + CLEAN[4:],
    "several rows of units": "x,y\nTime,Signal\n10^-3 s,1/cm\n" + CLEAN[4:],
    "Markdown": "| x | y |\n|---|---|\n| 0.5 | 1250 |\n| 1.25 | -3 |\n| 2 | 0.001 |\n",
    "R's row names": '"x" "y"\n"3" 0.5 1250\n"7" 1.25 -3\n"8" 2 0.001\n',
    "R's row names, unquoted": "x\ty\n1\t0.5\t1250\n2\t1.25\t-3\n3\t2\t0.001\n",
    "R's row names, words": "x y\nFiat 0.5 1250\nVolvo 1.25 -3\nMazda 2 0.001\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(read, text):
    assert read(text) == [X, Y]


FAULTS = {
    "x,y\n1,2\n\n3,oops\n": "line 4, column 'y': 'oops' is not a number",
    "x,y\n1,oops\n3,4\n": "line 2, column 'y': 'oops' is not a number",
    "x,y\n1,2\n3,5 mV\n": "line 3, column 'y': '5 mV' is not a number",
    "x,y\n1,2\n3,<0.1\n": "'<0.1' is not a number",
    "x,y\n1,2\n3,10²\n": "'10²' is not a number",
    "x,y\n1,2\n3,\n": "line 3, column 'y' has no value.*--missing omit",
    "x,y\n1,2\n#N/A,4\n": "line 3, column 'x' has no value",
    "x,y\n1,2\n#DIV/0!,\n": "line 3, column 'x': '#DIV/0!' is not a number",
    "x,y\n1,2\n3,1e999\n": "line 3, column 'y' is infinite",
    "x,y\n1,2\n3,-inf\n": "line 3, column 'y' is infinite",
    "x,y\n1,2\nx,y\n3,4\n": "lines 1:2 .header on line 1: x, y.; lines 3:4.*--lines",
    "x,y\n1,2\n3,4,5\n6,7\n": "line 3 has the cell '5' beyond.*decimal commas",
    "x,y\n0,5,1,5\n1,5,2,5\n": "line 2 has the cell '1' beyond",
    "x,y,z\n1,2,3\n4,5\n": "line 3 has fewer than 3 cells",
    "x z y\n1 2 3\n4 5\n6 7 8\n": "line 3 has fewer than 3 cells",
    "x;y\n1;1.250\n2;3.500\n": "line 2, column 'y': '1.250' could be 1.250 or 1250.*--decimal",
    'x,y\n1,900\n2,"1,250"\n': "line 3, column 'y': '1,250' could be 1.250 or 1250",
    "x;y\n1;0,5\n2;0,75\n3;0.5\n": "line 4.*'0.5' is not a number if the decimal mark is ','",
    "x;y\n1;1,250\n2;2,750\n3;3.5\n": "line 2, column 'y': '1,250' could be",
    "x\ty\n1\t1.250\n2\t2.750\n3\t3,5\n": "line 2, column 'y': '1.250' could be",
    "x,y\n1,1.250\n2,2.750.125\n": "line 2, column 'y': '1.250' could be",
    "Run\nx,y\n1,2\nEnd\n3,4\n": "line 4 has fewer than 2 cells: 'End'.*header on line 2",
    "x,y\n1,2\n3,4\n5\n": "line 4 has fewer than 2 cells",
    "g,x,y\na,1,2\nb,<1,<2\n": "line 3, column 'x': '<1' is not a number",
    "x,y\nERROR,ERROR\n3,4\n": "line 2, column 'x'",
    "x,y\n1,2\n3,4\n?,?\n": "line 4, column 'x'",
    "x y\n1 2\n2 1\n\nlamp changed\n3 4\n4 0\n": "line 5, column 'x': 'lamp'",
    "# x y\n1 2\n2 1\n# t v\n0 4\n": "comment on line 4 may be the header of another",
    "x y\n0.5 1 0.1\n1.5 2 0.1\n": "line 2 has the cell '0.1' beyond.*header on line 1",
    "n,x,y\n1,1,2\n2,3,4\nCheck,4,6\n": "line 4 is marked 'Check'",
    "x,y\n01/02/2024,1\n": "line 2, column 'x': '01/02/2024' is an ambiguous spelling of a date",
    "x;y\n1.2.24 10:00;1\n": "ambiguous spelling of a date",
    "x,y\n12:30,1\n": "'12:30' is ambiguous: it could be h:mm or mm:ss",
    "x,y\n0:00:01,1\n7,2\n": "line 3, column 'x': '7' is not a duration",
    "x,y\n23:58:00,1\n23:59:00,2\n00:00:00,3\n": "line 4.*after midnight",
    "x,y\n2024-02-28,1\n2024-02-30,2\n": "line 3, column 'x': '2024-02-30' is not a date",
    "x,y\n2024-02-28T10:00Z,1\n2024-02-28T11:00,2\n": "line 3.*time zone",
    'x,y,note\n1,2,"two\nlines"\n3,?,c\n': "line 4, column 'y'",
    "name,x,y\na,1,2\nb,3,4\nTotal,4,6\n": "line 4 is marked 'Total'",
    "x,y,y\n1,2,3\n": "'y' could be the column 'y' .number 1. and 'y' .number 2.",
    "x,y (raw),y (smooth)\n1,2,3\n": "'y' could be the column",
    "x,y\n": "no rows of data",
    " \n\n": "it is empty",
    "": "it is empty",
}


@pytest.mark.parametrize(("text", "message"), FAULTS.items())
def test_faults_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_decimal_mark_comes_from_other_columns_or_the_option(read):
    assert read("x;y\n0,5;1.250\n1;2.500\n")[1] == [1250, 2500]
    assert read("x;y\n0.5;1.250\n1;2.500\n")[1] == [1.25, 2.5]
    assert read("x,y\n1,1.250\n2,2.500\n")[1] == [1.25, 2.5]
    assert read("x;y\n1;1,250\n", decimal=",")[1] == [1.25]
    assert read("x;y\n1;1,250\n", decimal=".")[1] == [1250]


def test_skipped_lines_are_reported(read):
    read("Title\n\nby someone\nx,y\ns,mV\n1,2\n# pause\n3,4\nEnd\nof file\n")
    assert read.table.notes == [
        "Read lines 6 to 8, with the header on line 4.",
        "Skipped lines 1, 3 (above the table).",
        "Skipped line 5 (units).",
        "Skipped line 7 (comments).",
        "Skipped lines 9 to 10 (below the table).",
    ]


def test_missing_values_may_stay(read):
    y = read("x,y\n1,\n2,NA\n3,n/a\n4,NaN\n5,null\n6,7.5\n", omit=True)[1]
    np.testing.assert_array_equal(y, [np.nan] * 5 + [7.5])


def test_no_header(read):
    assert read("1,2\n3,4\n", names=[0, 1]) == [[1, 3], [2, 4]]
    assert read("Run 5 of 7\n1 2\n3 4\n", names=[0, 1]) == [[1, 3], [2, 4]]
    assert read("a,b\n1,2\n3,4\n", names=[0, 1]) == [[1, 3], [2, 4]]
    with pytest.raises(ValueError, match="line 1, column '1': 'oops'"):
        read("1,oops\n3,4\n", names=[0, 1])


def test_without_names_the_table_is_the_clearly_largest_block(read):
    rows = "".join(f"{at}.5,{at},0\n" for at in range(6))
    settings = "".join(f"Key{at}: {at}\n" for at in range(900))
    for above in ("0,2,0,1,0.1,100\n6\n", "p,q\n1,2\n\nStart\n", settings):
        assert read(above + rows + "End\n", names=[1]) == [[*range(6)]]
    with pytest.raises(
        ValueError, match=r"lines 1:4 .header on line 1: p, q.; lines 6:11 .no head"
    ):
        read("p,q\n1,2\n3,4\n5,6\nStart\n" + rows, names=[1])


def test_a_label_among_numbers_is_neither_a_unit_nor_a_footer(read):
    text = "dose,y\ncontrol,1\n5,2\n10,3\n5,4\n\ncontrol,5\n\nblank,6\nblank,7\n"
    assert read(text, names=["y"]) == [[1, 2, 3, 4, 5, 6, 7]]


def test_a_formula_above_the_header_is_no_header(read):
    assert read("y = a x b\nx y p q r\n1 2 0 0 0\n") == [[1], [2]]


def test_lines_choose_a_block(read):
    text = "x,y\n1,2\n3,4\n\nx,y\n5,6\n7,8\n9,0\n"
    assert read(text, lines="1:3") == read(text, lines=":4") == [[1, 3], [2, 4]]
    assert read(text, lines="5:") == read(text, lines="6:8") == [[5, 7, 9], [6, 8, 0]]
    assert read(text, lines="7:7") == [[7], [8]]
    assert read("n,x,y\n1,1,2\n2,3,4\nMean,5,6\n", lines="1:4")[0] == [1, 3, 5]
    for lines, message in [("9:5", "FIRST:LAST"), (3, "FIRST:LAST"), ("20:", "no rows of data")]:
        with pytest.raises(ValueError, match=message):
            read(text, lines=lines)


def test_durations_are_seconds(read):
    cells = ["0:00:01.5", "-0:01:00", "26:00:00", '"1 day, 0:00:02"', "-1 days +23:59:59"]
    found = read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))[0]
    assert found == [1.5, -60, 93600, 86402, -1]


def test_numbers_as_names(read):
    assert read("time,626.5,630\n1,2,3\n", names=["time", "630"]) == [[1], [3]]
    assert read("400,410\n1,2\n", names=["410"], header=1) == [[2]]


def test_transposed(read):
    assert read("0.5,1.25,2\n1250,-3,0.001\n", names=[0, 1], transpose=True) == [X, Y]
    assert read("x,0.5,1.25,2\n\ny,1250,-3,0.001\n", transpose=True) == [X, Y]
    assert read("# Run 5\n0.5 1.25 2\n1250 -3 0.001\n", names=[0, 1], transpose=True) == [X, Y]
    with pytest.raises(ValueError, match="field 3, column 'y'"):
        read("x,1,2\ny,3,?\n", transpose=True)


def test_an_encoding_is_stated_and_never_guessed(read):
    for encoding in ("cp1252", "utf-16"):
        content = ("x (µs),y\n" + CLEAN[4:]).encode(encoding)
        with pytest.raises(ValueError, match="not text in utf-8.*--encoding"):
            read(content)
        assert read(content, encoding=encoding) == [X, Y]


def long_file(tail, separator=","):
    rows = "".join(f"{at},{at}.5,a\n" for at in range(LONG))
    return ("x,y,note\n" + rows).replace(",", separator) + tail


@pytest.mark.parametrize(
    ("tail", "separator"),
    [
        ("7,8,b", ","),
        ("\n,,\n  # remark\n7,8\n\n", ","),
        ('7,8,"two\nlines"\n', ","),
        ('7, "8", "a, b"\n', ","),
        ('7,8,5" pipe\n', ","),
        ("7,8,b,,\n", ","),
        ('  7 \t 8   "a b"  \n', " "),
    ],
)
def test_the_end_of_a_long_file(read, tail, separator):
    x, y = read(long_file(tail, separator))
    assert x == [*range(LONG), 7]
    assert y == [*(at + 0.5 for at in range(LONG)), 8]


@pytest.mark.parametrize("fault", ["7,oops,b\n", "7,8,b,9\n", '7,"open\n9,9,c\n', "7\n"])
def test_a_fault_far_down_has_its_line(read, fault):
    with pytest.raises(ValueError, match=f"line {LONG + 3}\\b"):
        read(long_file("\n" + fault))


def test_a_long_file_tells_an_empty_cell_from_an_absent_one(read):
    text = "x,y,z\n" + "1,2,3\n" * LONG + "\n4,5,\n"
    assert read(text)[1][-1] == 5
    with pytest.raises(ValueError, match=f"line {LONG + 4} has fewer than 3 cells"):
        read(text + "6,7")


def test_a_long_clean_file_is_exact_and_not_read_row_by_row(read, monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(2, LONG)).tolist()
    looked, text = [], Cells.text
    monkeypatch.setattr(Cells, "text", lambda cells, at: looked.append(at) or text(cells, at))
    assert read("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))) == [x, y]
    assert 0 < len(looked) < 100


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_workbooks(read, tmp_path):
    rows = [
        ["Title"],
        [],
        [None, "X ", "y"],
        [None, 0.5, 1250],
        [None, "1,25", -3],
        [None, 2, 0.001],
    ]
    rows[3][1] = "0,5"
    workbook(tmp_path / "a.XLSX", about=[["Nothing here"]], data=rows)
    assert read(None, file="a.XLSX") == [X, Y]

    workbook(tmp_path / "b.xlsx", one=[["x", "y"], [1.234, "?"]], two=[["x", "y"], [1.234, "0,5"]])
    with pytest.raises(ValueError, match=r"sheets \['one', 'two'\] with --sheet"):
        read(None, file="b.xlsx")
    assert read(None, file="b.xlsx", sheet="two") == [[1.234], [0.5]]
    with pytest.raises(ValueError, match="sheet 'one', row 2, column 'y'"):
        read(None, file="b.xlsx", sheet="one")
    with pytest.raises(ValueError, match="not an Excel workbook"):
        read(CLEAN, file="c.xlsx")


def test_times_in_a_workbook(read, tmp_path):
    times = [datetime.time(1, 2, 3), datetime.timedelta(hours=30), datetime.datetime(1900, 1, 2)]
    workbook(tmp_path / "a.xlsx", data=[["x", "y"], *([each, 1] for each in times)])
    assert read(None, file="a.xlsx")[0] == [3723, 108000, 172800]

    days = [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 1, 1, 12)]
    workbook(tmp_path / "a.xlsx", data=[["day", "y"], *([each, 1] for each in days)])
    read(None, file="a.xlsx", names=["y"])
    assert labels(read.table, 0, False, None).tolist() == days


def test_a_merged_cell_holds_for_its_rows(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Run 5"],
        ["g", "x", "y"],
        ["A", 1, 2],
        [None, None, 3],
        ["B", 4, 5],
        [None, 6, 7],
    ]:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "B3:B4", "A5:A6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert read(None, file="a.xlsx", omit=True) == [[1, 1, 4, 6], [2, 3, 5, 7]]
    assert labels(read.table, 0, True, None).tolist() == ["A", "A", "B", "B"]


@pytest.mark.parametrize(
    ("saved", "expected"), [(None, None), ("<v>0</v>", None), ("<v>4</v>", [[1, 4], [2, 4]])]
)
def test_a_formula_needs_its_value(read, tmp_path, saved, expected):
    workbook(tmp_path / "a.xlsx", data=[["x", "y"], [1, 2], ["=A2*4", "=B2*2"]])
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(name, re.sub("<v ?/>|<v></v>", saved, text) if saved else text)
    if expected:
        assert read(None, file="b.xlsx") == expected
    else:
        with pytest.raises(ValueError, match="row 3, column 'x' holds a formula that was never"):
            read(None, file="b.xlsx", omit=True)


def test_parquet(read, tmp_path):
    pl.DataFrame({"x": X, "y": Y}, strict=False).write_parquet(tmp_path / "a.parquet")
    assert read(None, file="a.parquet") == [X, Y]


@pytest.mark.parametrize(
    ("cells", "levels", "expected"),
    [
        ([" b", "a ", "NA", "#3"], None, ["b", "a", "NA", "#3"]),
        (["10", "2", "NA"], None, [10, 2, None]),
        (["0.5", "2"], None, [0.5, 2.0]),
        (["1.1", "1.10"], None, ["1.1", "1.10"]),
        (["007", "8"], None, ["007", "8"]),
        (["é", "e\u0301"], None, ["é", "é"]),
        (["Aa", "AA"], ["AA", "Aa"], ["Aa", "AA"]),
        (["1", "2"], ["2", "1"], ["1", "2"]),
        (["1", "2"], [2, 1], [1, 2]),
    ],
)
def test_labels(read, cells, levels, expected):
    read("g,x,y\n" + "".join(f"{cell},1,2\n" for cell in cells))
    found = labels(read.table, 0, True, levels).tolist()
    assert [(each, type(each)) for each in found] == [(each, type(each)) for each in expected]


@pytest.mark.parametrize("cell", ["Treated", "treated.", "treated\0", "treated\u200b", ""])
def test_a_slip_in_a_label_makes_no_new_group(read, cell):
    read(f"x,y,g\n1,2,treated\n3,4,{cell}\n")
    with pytest.raises(ValueError, match="line 3, column 'g'"):
        labels(read.table, 2, False, None)
