"""The command line."""

import gc
import io
import sys
import warnings
from typing import Any

import click

from morgen.cli.declarations import check, generate, show
from morgen.cli.exits import BAD_INPUT, INTERRUPTED
from morgen.cli.fitting import fit


class Commands(click.Group):
    """Reports what a user can mend as a message, never as a traceback."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows click would replace a pattern of columns, such as sigma_*, by matching files.
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)

    def invoke(self, context: click.Context) -> Any:
        gc.freeze()  # or each collection, and the exit, would walk all of SymPy again
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda text, *_: click.echo(f"Warning: {text}", err=True)
                return super().invoke(context)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except MemoryError as error:
            message = f"There is not enough memory. {error}"
        except (ImportError, ValueError) as error:
            message = str(error)
        click.echo(f"Error: {message}", err=True)
        sys.exit(BAD_INPUT)


@click.group(
    cls=Commands,
    commands=[generate, show, check, fit],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="morgen")
def main() -> None:
    """Turn a symbolic regression problem into a standalone NumPy module, or fit it to a table.

    DECLARATION is a TOML file, or a formula such as "y ~ a*exp(-k*t) + c".

    Exit codes: 1 for a failed check, 2 for bad input, 3 for a fit that did not converge.
    """
