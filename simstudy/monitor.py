"""What a run says while it works."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

#: Where no bar can be drawn, progress gets a line this often.
_LOG_SECONDS = 30
_NOTEBOOK_SECONDS = 0.25
_NOTEBOOK_BAR_WIDTH = 30


def printable(text: str) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


class Monitor:
    """Facts go to standard output, and progress and warnings to standard error.

    Attributes:
        quiet: Whether to show nothing but warnings.
    """

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet

    def say(self, text: str) -> None:
        """Print a fact about the study or its results."""
        if not self.quiet:
            print(printable(text), flush=True)

    def warn(self, text: str) -> None:
        """Print a warning, even when quiet."""
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[Callable[[float], None]]:
        """A function to call with the fraction done. A log file gets a line now and then."""
        if not self.quiet and "ipykernel" in sys.modules:
            with _notebook_bar(printable(title)) as show:
                yield show
            return
        if self.quiet or not sys.stderr.isatty():
            yield self._logger(title)
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
        )
        console = Console(stderr=True)
        with progress.Progress(*columns, console=console, refresh_per_second=4) as display:
            task = display.add_task(printable(title), total=1)
            yield lambda fraction: display.update(task, completed=fraction)
            display.update(task, completed=1)

    def _logger(self, title: str) -> Callable[[float], None]:
        started_at = logged_at = time.monotonic()

        def log(fraction: float) -> None:
            nonlocal logged_at
            if not self.quiet and fraction > 0 and time.monotonic() - logged_at > _LOG_SECONDS:
                logged_at = time.monotonic()
                self.warn(f"{title}: {_progress(fraction, logged_at - started_at)}")

        return log


@contextmanager
def _notebook_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A line that is written over itself, since Rich's bar needs ipywidgets in a notebook."""
    started_at = shown_at = time.monotonic()

    def draw(fraction: float) -> None:
        bar = ("█" * round(fraction * _NOTEBOOK_BAR_WIDTH)).ljust(_NOTEBOOK_BAR_WIDTH, "░")
        print(f"\r{title} {bar} {_progress(fraction, shown_at - started_at)} ", end="", flush=True)

    def show(fraction: float) -> None:
        nonlocal shown_at
        if fraction > 0 and time.monotonic() - shown_at > _NOTEBOOK_SECONDS:
            shown_at = time.monotonic()
            draw(fraction)

    try:
        yield show
        draw(1)
    finally:
        print()


def _progress(fraction: float, seconds: float) -> str:
    left = timedelta(seconds=round(seconds * (1 - fraction) / fraction))
    return f"{fraction:.0%} done, {left} left"
