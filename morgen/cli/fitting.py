"""The command that fits a table."""

import re
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import morgen
from morgen.cli import options
from morgen.cli.exits import NOT_CONVERGED
from morgen.cli.progress import progress
from morgen.extras import require
from morgen.results.export import check_name, write_table
from morgen.results.writing import to_json

_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}
_PICTURES = (".png", ".svg", ".pdf")


def _number_or_columns(text: str) -> float | str:
    # A whole number stays text, since in a table without a header it may be a column.
    is_number = re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text)
    return float(text) if is_number and not text.isdigit() else text


def _range(text: str) -> tuple[Any, ...]:
    """Of numbers, or of dates such as 2024-01-31 and 2024-01-31T12:00:00."""
    date = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::[\d.]+)?)?(?:Z|[+-]\d\d:\d\d)?"
    dates = re.fullmatch(f"({date})?:({date})?", text)
    return dates.groups() if dates else options.limits(text, float)


def _picture(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Whatever would stop the plot should do so before a long fit."""
    if path is not None:
        require("matplotlib", "--plot")
        if path.suffix.lower() not in _PICTURES:
            raise click.BadParameter(f"The name must end in one of {', '.join(_PICTURES)}.")
    return _in_a_folder(path)


def _table_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path is not None:
        check_name(path)
    return _in_a_folder(path)


def _in_a_folder(path: Path | None) -> Path | None:
    if path is not None and not path.parent.is_dir():
        raise click.BadParameter(f"The folder {path.parent} does not exist.")
    return path


@click.command()
@options.declaration
@click.argument("table")
@options.assignments("--columns", "NAME=COLUMNS", str, "A column, list, pattern or range.")
@options.assignments("--rows", "COLUMN=LOW:HIGH", _range, "Use only these rows.")
@options.assignments(
    "--levels", "NAME=LABELS", lambda text: [label.strip() for label in text.split(",")],
    "The groups, in order.",
)  # fmt: skip
@click.option("--by", metavar="COLUMN", help="Fit each label of this column separately.")
@options.by_output(
    "--sigma", "COLUMNS", _number_or_columns,
    "Known errors: columns or a number, or OUTPUT=COLUMNS.",
)  # fmt: skip
@options.by_output("--weights", "COLUMNS", _number_or_columns, "Weights, given as --sigma is.")
@click.option(
    "--missing", type=click.Choice(["raise", "omit"]), default="raise",
    help="Refuse missing values, or leave them out.",
)  # fmt: skip
@click.option("--transpose", is_flag=True, default=None, help="Each row of the file is a variable.")
@click.option(
    "--header", metavar="LINE", type=click.IntRange(0), help="The line of names, or 0 for none."
)
@click.option("--lines", metavar="FIRST:LAST", help="Where the table is, in a file with several.")
@click.option(
    "--separator", metavar="CHARACTER", callback=lambda _, __, text: _SEPARATORS.get(text, text),
    help="Between cells: a character, tab or space.",
)  # fmt: skip
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--encoding", metavar="NAME", help="Of a file that is not UTF-8, as in cp1252.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--method", metavar="NAME", help="The solver, instead of the one that suits.")
@click.option("--restarts", metavar="N", type=click.IntRange(0), help="Further starts to try.")
@click.option("--seed", metavar="N", type=click.IntRange(0), help="For those starts.")
@click.option("--max-iterations", metavar="N", type=click.IntRange(0), help="Stop after so many.")
@click.option(
    "--tolerance", metavar="SHARE", type=float,
    help="Stop when no step would lower the cost by this share of it.",
)  # fmt: skip
@click.option(
    "--errors", type=click.Choice(["model", "robust"]),
    help="Robust errors allow uneven or serially correlated noise.",
)  # fmt: skip
@options.target
@click.option("--json", "as_json", is_flag=True, help="Print the fit as one JSON object.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), callback=_picture,
    help="Draw the fit as PNG, SVG or PDF.",
)  # fmt: skip
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), callback=_table_file,
    help="Write the table of values, errors and intervals as CSV or Excel.",
)  # fmt: skip
def fit(
    declaration: str, table: str, as_json: bool, plot: Path | None, output: Path | None,
    **given: Any,
) -> None:  # fmt: skip
    """Fit a CSV, text, Excel or Parquet file.

    Names that are columns of TABLE are data, and the others are fitted.
    """
    if output and output.exists() and output.samefile(table):
        raise click.UsageError(f"--output would overwrite the data in {table}.")
    given = {name: value for name, value in given.items() if value is not None}
    with progress() as callback, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        result = morgen.fit(declaration, table, callback=callback, **given)
    click.echo(to_json(result) if as_json else result.summary())
    for warning in caught:
        click.echo(f"Warning: {warning.message}", err=True)
    if output:
        write_table(result.table(), output)
    if plot:
        morgen.plot(result, path=plot)
    fits = result.values() if "by" in given else [result]
    sys.exit(0 if all(each.converged for each in fits) else NOT_CONVERGED)
