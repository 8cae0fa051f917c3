"""The commands that need only a declaration."""

import re
import sys
from pathlib import Path
from typing import Any

import click

from morgen.cli import options
from morgen.cli.exits import CHECK_FAILED
from morgen.emit.files import is_stale, write_files
from morgen.emit.module import ALL_TARGETS, DTYPES, INCLUDES, RUNTIMES
from morgen.printers.c_names import commented
from morgen.problem import Problem
from morgen.records import origin_remarks, read_record, require_same_model
from morgen.sources import model_arguments
from morgen.tables.vocabulary import Vocabulary

_target = click.option(
    "--target", type=click.Choice(ALL_TARGETS), default="numpy",
    help="What the code runs on: a module on NumPy or Numba, or a C header.",
)  # fmt: skip


def _problem(arguments: dict[str, Any]) -> Problem:
    if arguments.get("inputs") is None and "~" in str(arguments["model"]):
        raise ValueError(
            'Say which names are data, as in --inputs x or, in a TOML file, inputs = "x". '
            "Every other name is a parameter."
        )
    return Problem(**arguments)


@click.command()
@options.declaration
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write, instead of standard output.",
)  # fmt: skip
@_target
@click.option(
    "--include", type=click.Choice(INCLUDES),
    help="Everything (fit, the default), a compact solver (the default for C), gradient descent, "
    "or the model alone.",
)  # fmt: skip
@click.option("--name", help="For C: the prefix of its names, instead of the file's stem.")
@click.option("--dtype", type=click.Choice(DTYPES), default="float64", help="For C: the precision.")
@click.option(
    "--runtime", type=click.Choice(RUNTIMES), default="inline",
    help="Where a full module has its general code: inside, or in a shared package beside it.",
)  # fmt: skip
@click.option(
    "--params", metavar="FIT.json",
    help="Keep the values from `morgen fit --json`, by default in a predictor.",
)  # fmt: skip
@click.option("--check", is_flag=True, help="Write nothing, and fail if the file is stale.")
@click.option("--force", is_flag=True, help="Replace a file that morgen did not generate.")
def generate(
    declaration: str,
    output: Path | None,
    target: str,
    include: str | None,
    name: str | None,
    dtype: str,
    runtime: str,
    params: str | None,
    check: bool,
    force: bool,
    **overrides: Any,
) -> None:
    """Write a standalone module, or a C header."""
    settings: dict[str, Any] = {"target": target, "include": include, "runtime": runtime}
    settings |= {"name": name, "dtype": dtype}
    remarks = ""
    if params is None:
        problem = _problem(model_arguments(declaration, overrides))
    else:
        problem, values = _fitted(declaration, overrides, params)
        settings |= values
        remarks = origin_remarks(read_record(params))
        click.echo(remarks.replace("# ", ""), nl=False, err=True)
        if target == "c":
            remarks = re.sub("(?m)^# (.*)", lambda line: f"/* {commented(line[1])} */", remarks)
        settings["include"] = include or ("predict" if runtime == "inline" else "fit")
    if output is None:
        if check or runtime == "shared":
            option = "--check" if check else "--runtime shared"
            raise click.UsageError(f"{option} needs the module's file: pass -o FILE.")
        click.echo(source := problem.source(**settings) + remarks, nl=False)
        title = "The header" if target == "c" else "The module"
        click.echo(_length(title, source, settings), err=True)
        return
    files = problem.files(output, **settings)
    files[output] += remarks
    if not check:
        write_files(files, force)
        click.echo(_length(str(output), files[output], settings), err=True)
    elif path := next((path for path in reversed(files) if is_stale(path, files[path])), None):
        state = "stale" if path.exists() else "missing"
        click.echo(f"{path} is {state}. Run this command again without --check.", err=True)
        sys.exit(CHECK_FAILED)


def _length(title: str, source: str, settings: dict[str, Any]) -> str:
    """How long the module is, and the choices that make it shorter."""
    include = settings["include"] or "fit"
    if settings["target"] == "c" and include == "fit":
        include = "solver" if "_minimize(" in source else "descent"
    shorter = [f"--include {each}" for each in INCLUDES[INCLUDES.index(include) + 1 :]]
    if include == "fit" and settings["runtime"] == "inline":
        shorter.append("--runtime shared")
    advice = f" For a shorter file: {', '.join(shorter)}." if shorter else ""
    return f"{title} has {len(source.splitlines()):,} lines.{advice}"


def _fitted(declaration: str, overrides: dict[str, Any], path: str) -> tuple[Problem, Any]:
    """The problem that a kept fit belongs to, and the values for its predictor."""
    record, arguments = read_record(path), model_arguments(declaration, overrides)
    # What was in force for the fit outranks the declaration's defaults, but not today's options.
    defaults = {"inputs": record.get("inputs")}
    if "cost" not in arguments:  # the names of a noise are among the values
        defaults["noise"] = record["declaration"].get("noise")
    names = Vocabulary(defaults | arguments).ranks
    if isinstance(record["constants"].get("delta"), list | dict) and names.get("delta") == 0:
        del record["constants"]["delta"]  # one for each output, which no declaration can hold
    for key in ("constants", "sizes"):
        kept = {name: value for name, value in record[key].items() if name in names}
        overrides = overrides | {key: kept | overrides[key]}
    problem = _problem(defaults | model_arguments(declaration, overrides))
    require_same_model(record, problem)
    if record.get("converged") is False:
        click.echo(f"Warning: the fit in {path} did not converge.", err=True)
    return problem, {"params": record["params"], "levels": record["levels"]}


@click.command()
@options.declaration
@click.option(
    "--format", "style", type=click.Choice(["text", "latex", "markdown"]), default="text",
    help="For a terminal, a paper or GitHub.",
)  # fmt: skip
@click.option(
    "--notation", type=click.Choice(["matrix", "index"]), default="matrix",
    help="Matrices where they can say it, or indices throughout.",
)  # fmt: skip
def show(declaration: str, style: str, notation: str, **overrides: Any) -> None:
    """Print the formulas and the structure found."""
    derivation = _problem(model_arguments(declaration, overrides)).derivation(notation=notation)
    click.echo(getattr(derivation, style)().rstrip("\n"))


@click.command()
@options.declaration
@_target
def check(declaration: str, target: str, **overrides: Any) -> None:
    """Compare the generated derivatives with finite differences."""
    result = _problem(model_arguments(declaration, overrides)).check(target=target)
    click.echo(result)
    sys.exit(0 if result.passed else CHECK_FAILED)
