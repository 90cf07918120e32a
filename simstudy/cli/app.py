"""The Typer application, and the arguments that several commands take."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Simulation studies declared in YAML, with known truths and Monte Carlo errors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

STARTER = Path("study.yaml")

Study = Annotated[Path, Argument(help="The study file.")]
OutFile = Annotated[Path, Option(help="The CSV or Parquet file to write.")]
Label = Annotated[str | None, Option(metavar="LABEL")]
Column = Annotated[str | None, Option(metavar="COL")]
Columns = Annotated[list[str] | None, Option(metavar="COL", help="May be repeated.")]
Workers = Annotated[int | None, Option(help="Default: every core. 0 fits in this process.")]
Factors = Annotated[list[str] | None, Option(metavar="NAME=LEVEL", help="May be repeated.")]
Stored = Annotated[Path | None, Option(help="The results folder that keeps fitted generators.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")]
NoReport = Annotated[bool, Option("--no-report", help="Write the tables only.")]

EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"simstudy {version('simstudy')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command, in which a failure that is no bug gives a message and not a traceback."""

    @functools.wraps(function)
    def guarded(**arguments: object) -> None:
        from simstudy.errors import InputError

        try:
            function(**arguments)
        except InputError as error:
            _exit(EXIT_BAD_INPUT, f"error: {error}")
        except KeyboardInterrupt:
            _exit(EXIT_FAILURE, "Interrupted. Finished work is stored; the same command resumes.")
        except (OSError, MemoryError) as error:
            _exit(EXIT_FAILURE, f"error: {str(error) or 'out of memory'}")

    return app.command()(guarded)


def _exit(status: int, message: str) -> NoReturn:
    from simstudy.monitor import Monitor

    Monitor().warn(message)
    sys.exit(status)


def say(*lines: object) -> None:
    """Print each argument on a line of its own."""
    from simstudy.monitor import Monitor

    Monitor().say("\n".join(map(str, lines)))
