"""A line on the terminal that follows a fit, and is gone when the fit ends."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress() -> Iterator[Callable[[Any], None] | None]:
    """A callback for a fit, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), "{task.description}"
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task("starting")

        def report(state: Any) -> None:
            words = f"{state.stage}: iteration {state.iteration}, cost {state.cost:.6g}"
            display.update(task, description=words)

        yield report
