"""Where an axis is ticked, and the numbers at its ticks."""

from __future__ import annotations

import math

from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator

from simstudy.report.figures.labels import percent, typeset_number

#: The room that a tick's label needs along an axis, in inches.
ROOM_ACROSS, ROOM_UPWARDS = 0.45, 0.25
_FEWEST_STEPS, _MOST_STEPS = 2, 6
#: The multiples of the powers of ten that are ticked, up to each ratio of an axis's ends.
_LOG_TICKS = ((40, (1, 2, 5)), (400, (1, 3)), (math.inf, (1,)))
#: Up to this ratio of its ends, a log axis has evenly spaced numbers.
_NEARLY_LINEAR = 4
#: A tick within this part of an axis's length of 0 is 0, but for rounding.
_ROUNDING = 1e-9
_LARGEST_PLAIN_NUMBER = 1e6


class WholeLabels(Formatter):
    """Each label is the whole number, with no factor in the corner to collide with a title."""

    def __init__(self, *, as_percent: bool = False, is_linear: bool = True) -> None:
        self._as_percent = as_percent
        self._is_linear = is_linear

    def __call__(self, x: float, pos: int | None = None) -> str:
        """The label of the tick at `x`."""
        if self._is_linear and self.axis is not None:
            low, high = self.axis.get_view_interval()
            x = 0 if abs(x) < _ROUNDING * abs(high - low) else x
        if self._as_percent:
            return percent(x)
        return typeset_number(f"{x:z.10g}" if abs(x) < _LARGEST_PLAIN_NUMBER else f"{x:.5g}")


def tick_linear_axis(axis: Axis, length: float, room: float = ROOM_ACROSS) -> None:
    """Round ticks, as many as an axis of this length has room for."""
    steps = min(max(int(length / room), _FEWEST_STEPS), _MOST_STEPS)
    axis.set_major_locator(MaxNLocator(steps, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(WholeLabels())


def tick_log_axis(axis: Axis, ratio: float) -> None:
    """A few round ticks, on a log axis whose ends have this ratio."""
    if ratio <= _NEARLY_LINEAR:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        multiples = next(multiples for most, multiples in _LOG_TICKS if ratio <= most)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=_MOST_STEPS))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(WholeLabels(is_linear=False))
