"""The Typer application, and the arguments that several commands take."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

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


def command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        from simstudy.errors import InputError
        from simstudy.monitor import Monitor

        try:
            return function(**arguments)
        except InputError as error:
            status, message = 2, f"error: {error}"
        except KeyboardInterrupt:
            status, message = 1, "Interrupted. Finished work is stored; the same command resumes."
        except (OSError, MemoryError) as error:
            status, message = 1, f"error: {error or 'out of memory'}"
        Monitor().warn(message)
        sys.exit(status)

    return app.command()(guarded)


def say(*things: object) -> None:
    from simstudy.monitor import Monitor

    Monitor().say("\n".join(map(str, things)))
