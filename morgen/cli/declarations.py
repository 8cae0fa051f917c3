"""The commands that need only a declaration."""

import sys
from pathlib import Path
from typing import Any

import click

from morgen.cli import options
from morgen.cli.exits import CHECK_FAILED
from morgen.emit.module import INCLUDES
from morgen.problem import Problem
from morgen.records import read_record, require_same_model
from morgen.sources import model_arguments
from morgen.tables.vocabulary import Vocabulary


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
@options.target
@click.option(
    "--include", type=click.Choice(INCLUDES),
    help="Everything (fit, the default), up to gradient descent, or the model alone.",
)  # fmt: skip
@click.option("--params", metavar="FIT.json", help="Make a predictor from `morgen fit --json`.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the file is stale.")
@click.option("--force", is_flag=True, help="Replace a file that morgen did not generate.")
def generate(
    declaration: str,
    output: Path | None,
    target: str,
    include: str | None,
    params: str | None,
    check: bool,
    force: bool,
    **overrides: Any,
) -> None:
    """Write a standalone module."""
    settings: dict[str, Any] = {"target": target, "include": include or "fit"}
    if params is None:
        problem = _problem(model_arguments(declaration, overrides))
    else:
        problem, values = _fitted(declaration, overrides, params)
        settings |= {"include": include or "predict", **values}
    if output is None:
        if check:
            raise click.UsageError("--check needs the file to compare: pass -o FILE.")
        click.echo(problem.source(**settings), nl=False)
    elif not check:
        problem.write(output, force=force, **settings)
    elif not output.exists() or output.read_text("utf-8-sig", "replace") != problem.source(
        **settings
    ):
        state = "stale" if output.exists() else "missing"
        click.echo(f"{output} is {state}. Run this command again without --check.", err=True)
        sys.exit(CHECK_FAILED)


def _fitted(declaration: str, overrides: dict[str, Any], path: str) -> tuple[Problem, Any]:
    """The problem that a kept fit belongs to, and the values for its predictor."""
    record, arguments = read_record(path), model_arguments(declaration, overrides)
    # What was in force for the fit outranks the declaration's defaults, but not today's options.
    names = Vocabulary(arguments).ranks
    for key in ("constants", "sizes"):
        kept = {name: value for name, value in record[key].items() if name in names}
        overrides = overrides | {key: kept | overrides[key]}
    problem = _problem({"inputs": record.get("inputs")} | model_arguments(declaration, overrides))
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
@options.target
def check(declaration: str, target: str, **overrides: Any) -> None:
    """Compare the generated derivatives with finite differences."""
    result = _problem(model_arguments(declaration, overrides)).check(target=target)
    click.echo(result)
    sys.exit(0 if result.passed else CHECK_FAILED)
