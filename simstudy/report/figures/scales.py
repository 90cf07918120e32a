"""The axis of a measure: its scale, its ticks and its reference line."""

from __future__ import annotations

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from simstudy.data import FloatArray
from simstudy.report.figures.labels import percent
from simstudy.report.figures.measures import Cells, Measure
from simstudy.report.figures.styles import GUIDE_LINE

Direction = Literal["x", "y"]

#: The multiples of the powers of ten that are ticked, up to each ratio of an axis's ends.
_LOG_TICKS = ((40, (1, 2, 5)), (400, (1, 3)), (np.inf, (1,)))
#: Up to this ratio of its ends, a log axis has evenly spaced numbers.
_NEARLY_LINEAR = 4
_MOST_LOG_TICKS = 6
_BAND_OPACITY = 0.09
#: An axis of proportions goes past 0 and 1 by this part of its length.
_OVERSHOOT = 0.04


def finish_axis(axes: Axes, direction: Direction, measure: Measure, cells: Cells) -> None:
    """Once the values are drawn: add the measure's line and band, and choose the scale."""
    is_x = direction == "x"
    draw_line, draw_band = (axes.axvline, axes.axvspan) if is_x else (axes.axhline, axes.axhspan)
    if measure.reference is not None:
        draw_line(measure.reference, **GUIDE_LINE)
    if band := measure.band(cells):
        low, high = band
        draw_band(low, high, color="black", alpha=_BAND_OPACITY, linewidth=0, zorder=0.5)
        # With room on either side, the band is not mistaken for the panel's background.
        ends = np.array([low - (high - low) / 4, high + (high - low) / 4])
        axes.update_datalim(np.column_stack([ends, ends]), updatex=is_x, updatey=not is_x)
    if measure.needs_log_scale(cells.values):
        use_log_scale(axes, direction, cells.values)
    elif measure.is_proportion:
        _axis(axes, direction).set_major_formatter(FuncFormatter(percent_tick))
        low, high = axes.get_xlim() if is_x else axes.get_ylim()
        if measure.target is not None:  # A power is judged on the whole of its range.
            low, high = -_OVERSHOOT, 1 + _OVERSHOOT
        margin = _OVERSHOOT * (high - low)
        axes.set(**{f"{direction}lim": (max(low, -margin), min(high, 1 + margin))})


def use_log_scale(axes: Axes, direction: Direction, values: FloatArray) -> None:
    """Put an axis on a log scale that spans these positive values, with plain numbers."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = (high / low) ** _OVERSHOOT
    axes.set(**{f"{direction}scale": "log", f"{direction}lim": (low / margin, high * margin)})
    tick_log_axis(_axis(axes, direction), high / low)


def tick_log_axis(axis: Axis, ratio: float) -> None:
    """A few round ticks, on a log axis whose ends have this ratio."""
    if ratio <= _NEARLY_LINEAR:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        multiples = next(multiples for most, multiples in _LOG_TICKS if ratio <= most)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=_MOST_LOG_TICKS))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(number_tick))


def _axis(axes: Axes, direction: Direction) -> Axis:
    return axes.xaxis if direction == "x" else axes.yaxis


def percent_tick(value: float, position: int | None = None) -> str:
    """The label of a tick on an axis of proportions."""
    return percent(value)


def number_tick(value: float, position: int | None = None) -> str:
    """The label of a tick, with a true minus sign."""
    return f"{value:zg}".replace("-", "\N{MINUS SIGN}")
