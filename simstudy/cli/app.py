"""The group of commands, and the options that several of them take."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import click
from click import option

STARTER = Path("study.yaml")
PATH = click.Path(path_type=Path)

EXIT_FAILURE = 1
EXIT_BAD_INPUT = 2

OUT_FILE = option("--out", type=PATH, required=True, help="The CSV or Parquet file to write.")
GENERATOR = option("--generator", metavar="LABEL")
WORKERS = option("--workers", type=int, help="Default: every core. 0 fits in this process.")
FACTORS = option("--factor", metavar="NAME=LEVEL", multiple=True, help="May be repeated.")
STORED = option("--results", type=PATH, help="The results folder that keeps fitted generators.")
SCHEDULER = option("--scheduler", metavar="ADDRESS", help="A Dask scheduler.")
NO_REPORT = option("--no-report", is_flag=True, help="Write the tables only.")


class _InWrittenOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InWrittenOrder, context_settings={"show_default": True})
@click.version_option(package_name="simstudy", message="simstudy %(version)s")
def app() -> None:
    """Simulation studies declared in YAML, with known truths and Monte Carlo errors."""


def command(function: Callable[..., None]) -> click.Command:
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
