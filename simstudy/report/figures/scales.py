"""The axis of a measure: its scale and its reference line."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator

from simstudy.data import FloatArray
from simstudy.report.figures.measures import Cells, Measure
from simstudy.report.figures.styles import GUIDE_LINE
from simstudy.report.figures.ticks import WholeLabels, tick_log_axis

Direction = Literal["x", "y"]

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
        lower, upper = measure.limits(cells)
        # An interval that reaches down to about 0 runs off the axis, as it must on a log scale.
        lower = np.fmax(lower, cells.values / 2)
        use_log_scale(axes, direction, np.stack([lower, cells.values, upper]))
    elif measure.is_proportion:
        _axis(axes, direction).set_major_formatter(WholeLabels(as_percent=True))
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


def use_log_scale_away_from_zero(axes: Axes, usual: float, largest: float) -> None:
    """A y axis that is linear up to about the usual size of its values, and logarithmic beyond."""
    first, last = math.floor(math.log10(usual)), math.floor(math.log10(largest))
    stride = max(math.ceil((last - first) / 2), 1)
    # The linear part is as long as the distance between two ticks.
    axes.set_yscale("symlog", linthresh=10.0**first, linscale=stride)
    powers = 10.0 ** np.arange(first, last + 1, stride)
    axes.yaxis.set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))
    axes.yaxis.set_major_formatter(WholeLabels(is_linear=False))
    axes.minorticks_off()
    axes.autoscale(axis="y")


def _axis(axes: Axes, direction: Direction) -> Axis:
    return axes.xaxis if direction == "x" else axes.yaxis
