"""What a run says while it works."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG_SECONDS = 30


def printable(text: str) -> str:
    """Text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


class Monitor:
    """Facts go to standard output, and progress and warnings to standard error."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet

    def say(self, text: str) -> None:
        if not self.quiet:
            print(printable(text), flush=True)

    def warn(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, title: str) -> Iterator[Callable[[float], None]]:
        """A function to call with the share done. A log file gets a line now and then."""
        if self.quiet or not (sys.stderr.isatty() or "ipykernel" in sys.modules):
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
            yield lambda share: display.update(task, completed=share)
            display.update(task, completed=1)

    def _logger(self, title: str) -> Callable[[float], None]:
        start = last = time.monotonic()

        def log(share: float) -> None:
            nonlocal last
            if not self.quiet and share > 0 and time.monotonic() - last > _LOG_SECONDS:
                last = time.monotonic()
                left = timedelta(seconds=round((last - start) * (1 - share) / share))
                self.warn(f"{title}: {share:.0%} done, {left} left")

        return log
