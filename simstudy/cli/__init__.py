"""The command line. Commands import what they need when they run, so that it starts quickly."""

from __future__ import annotations

import gc
import os
import signal
import sys


def main() -> None:
    """Run a command. Exit with 0 when done, 2 for bad input, and 1 for anything else."""
    from simstudy.cli import commands, external, plugins  # noqa: F401  (they add their commands)
    from simstudy.cli.app import app

    # A batch scheduler's signal then stops a run as Ctrl-C does, with its finished work stored.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # BLAS threads only spin here, on cores that the workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, so frequent collections only slow the start.
    gc.set_threshold(200_000)
    # A label that the terminal cannot show must not end a run.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="simstudy")
    finally:
        gc.freeze()  # Spares a last collection over everything that was imported.
