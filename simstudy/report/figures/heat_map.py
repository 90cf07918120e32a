"""A measure over a grid of scenarios, as a table of coloured cells.

There is a row for each case, with a column for each factor and then one for each estimator. The
table's axes are in inches, from its top left corner.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from simstudy.data import FloatArray
from simstudy.report.data import Case, ReportData
from simstudy.report.figures.canvas import Drawing, ReportFigure, Sheet
from simstudy.report.figures.labels import (
    LINE_HEIGHT,
    SMALL_FONT_SIZE,
    line_count,
    text_width,
    typeset_number,
    widest_word,
    wrapped,
)
from simstudy.report.figures.measures import (
    Cells,
    Measure,
    cases_of,
    infinity_sentence,
    metrics_of,
    reference_text,
    usual_size,
)
from simstudy.report.figures.selection import level_text, selected, varying_factors
from simstudy.report.figures.styles import PAD
from simstudy.report.figures.ticks import WholeLabels, tick_linear_axis, tick_log_axis

_MOST_CASES = 400
#: In a report, a heat map fits on a page.
_MOST_ROWS_ON_A_PAGE, _MOST_CELLS_ON_A_PAGE = 48, 360
#: The colours span at least so many Monte Carlo errors, so that noise stays pale.
_LEAST_ERRORS_SPANNED = 6
#: They span this much either side of the ideal for a proportion, unless that is mostly noise.
_PROPORTION_SPAN = 0.1
#: The darkest colours are left out, so that black text can be read on every cell.
_DIVERGING = ListedColormap(colormaps["RdBu_r"](np.linspace(0.2, 0.8, 65)))
_SEQUENTIAL = ListedColormap(colormaps["YlGnBu"](np.linspace(0, 0.5, 64)))
_MOST_DECIMALS = 4
_LARGEST_PLAIN_NUMBER = 1e5

# In inches.
_COLUMN_GAP = 0.07
_ROW_GAP = 0.02
_WIDEST_CELL = 0.85
_BAR_LENGTH, _BAR_HEIGHT, _BAR_TICKS_ROOM = 2.6, 0.1, 0.3
_BLOCK_GAP = 0.12
#: A header that stands on end is wrapped to this length, if its column has room for the lines.
_HEADER_ON_END = 0.95
#: The most of a sheet's width that the factors' columns may take.
_FACTORS_PART = 0.5


class _Column(NamedTuple):
    """A column's header, unwrapped, and its width and texts."""

    header: str
    width: float
    texts: list[str]


class _Header(NamedTuple):
    text: str
    angle: int
    height: float


def heat_map(data: ReportData, measures: Sequence[Measure], sheet: Sheet) -> Drawing | None:
    """A table for each measure, with a colour scale of its own."""
    wanted = cases_of(data, measures)
    if not wanted:
        return None
    columns = max(len(measure.estimators) for measure in measures)
    on_a_page = min(max(_MOST_CELLS_ON_A_PAGE // columns, 1), _MOST_ROWS_ON_A_PAGE)
    cases, selection = selected(wanted, on_a_page if sheet.is_abridged else _MOST_CASES)
    if sheet.is_abridged and len(wanted) <= _MOST_CASES:
        selection = selection._replace(options=())
    measures = [measure for measure in measures if set(cases) & set(measure.cases)]

    figure = ReportFigure(layout="constrained")
    grid = figure.add_gridspec(len(measures))
    for position, measure in enumerate(measures):
        its_cases = [case for case in cases if case in measure.cases]
        _draw_table(figure.add_subplot(grid[position]), measure, its_cases, sheet.width - 2 * PAD)
    width = max(axes.get_xlim()[1] for axes in figure.axes)
    heights = [axes.get_ylim()[0] for axes in figure.axes]
    for axes in figure.axes:
        axes.set_xlim(0, width)
    grid.set_height_ratios(heights)
    figure.set_size_inches(width + 2 * PAD, sum(heights) + 2 * PAD * len(heights))

    caption = " ".join([*map(_caption, measures), "A value beyond the scale has its end's colour."])
    selection = selection.adding(infinity_sentence(measures, cases))
    return Drawing(figure, caption, metrics_of(measures), selection)


def _caption(measure: Measure) -> str:
    subject = f"{measure.title}, in percent" if measure.is_proportion else measure.title
    if measure.ideal is not None:
        red, blue = ("below", "above") if _is_coverage(measure) else ("above", "below")
        return f"{subject}. White is {reference_text(measure)}; red is {red} it, and blue {blue}."
    caption = f"{subject}. Darker is larger."
    if measure.target is not None:
        caption += f" The line on the scale is {reference_text(measure)}."
    return caption


def _is_coverage(measure: Measure) -> bool:
    """Too little of it is the worse fault, and so is red."""
    return measure.is_proportion and not measure.is_of_tests


def _draw_table(axes: Axes, measure: Measure, cases: Sequence[Case], room: float) -> None:
    """The estimators go in several blocks, one under another, if they do not fit side by side."""
    cells = measure.cells(cases, measure.estimators)
    colours = _colour_scale(measure, cells)
    factors = _factor_columns(cases, _FACTORS_PART * room)
    left = sum(column.width for column in factors)
    texts = _cell_texts(measure, cells)
    longest = max((text for column in texts for text in column), key=len)
    least_width = text_width(longest, SMALL_FONT_SIZE) + _COLUMN_GAP
    block_count = math.ceil(len(texts) / max(int((room - left) / least_width), 1))
    blocks = np.array_split(np.arange(len(texts)), block_count)
    cell_width = min((room - left) / len(blocks[0]), max(_WIDEST_CELL, least_width))
    width = max(left + cell_width * len(blocks[0]), _BAR_LENGTH + 2 * _BAR_TICKS_ROOM)

    top = _draw_colour_bar(axes, measure, colours, width)
    for block in blocks:
        columns = [_Column(measure.estimators[at], cell_width, texts[at]) for at in block]
        top = _draw_headers(axes, factors, columns, top + _BLOCK_GAP)
        row_edges = top + _row_edges(factors, len(cases))
        column_edges = left + cell_width * np.arange(len(block) + 1)
        rgba = colours.to_rgba(cells.values[block].T)
        axes.pcolormesh(column_edges, row_edges, rgba, edgecolor="white", linewidth=0.4)
        _write_columns(axes, [*factors, *columns], row_edges)
        top = row_edges[-1]
    axes.set(xlim=(0, width), ylim=(top, 0))
    axes.set_axis_off()


def _colour_scale(measure: Measure, cells: Cells) -> ScalarMappable:
    """Blue and red about the ideal value, or light to dark. Wild values are beyond its ends."""
    values = cells.values
    if measure.ideal is not None:
        ideal = measure.ideal
        reach = _PROPORTION_SPAN if measure.is_proportion else usual_size(values - ideal)
        reach = float(np.fmax(reach, _LEAST_ERRORS_SPANNED * np.nanmedian(cells.errors))) or 1
        colours = _DIVERGING.reversed() if _is_coverage(measure) else _DIVERGING
        return ScalarMappable(Normalize(ideal - reach, ideal + reach), colours)
    if measure.is_of_tests:
        return ScalarMappable(Normalize(0, 1), _SEQUENTIAL)
    low = np.nanmin(values)
    high = low + usual_size(values - low)
    if high == low:
        high = max(np.nanmax(values), low + (abs(low) or 1) / 10)
    if measure.needs_log_scale(np.array([low, high])):
        return ScalarMappable(LogNorm(low, high), _SEQUENTIAL)
    return ScalarMappable(Normalize(low, high), _SEQUENTIAL)


def _draw_colour_bar(axes: Axes, measure: Measure, colours: ScalarMappable, width: float) -> float:
    """Under the measure's title. Returns where it ends."""
    title = f"{measure.title} (%)" if measure.is_proportion else measure.title
    title = wrapped(title, width)
    axes.text(width / 2, 0, title, ha="center", va="top", in_layout=False)
    top = LINE_HEIGHT * line_count(title) + PAD
    bounds = ((width - _BAR_LENGTH) / 2, top, _BAR_LENGTH, _BAR_HEIGHT)
    bar = axes.inset_axes(bounds, transform=axes.transData, in_layout=False)
    low, high = colours.get_clim()
    is_log = isinstance(colours.norm, LogNorm)
    if measure.is_proportion:
        low, high = max(low, 0), min(high, 1)

    # A strip of cells stays a vector drawing, and may stop at 0% and 100%.
    edges = np.geomspace(low, high, 41) if is_log else np.linspace(low, high, 41)
    middles = (edges[:-1] + edges[1:]) / 2
    bar.pcolormesh(edges, [0, 1], colours.to_rgba(middles[None]), edgecolor="face", linewidth=0.3)
    if measure.reference is not None:
        bar.axvline(measure.reference, color="black", linewidth=1)
    if is_log:
        bar.set_xscale("log")
        tick_log_axis(bar.xaxis, high / low)
    else:
        tick_linear_axis(bar.xaxis, _BAR_LENGTH)
        bar.xaxis.set_major_formatter(WholeLabels(as_percent=measure.is_proportion))
    bar.set(xlim=(low, high), yticks=[])
    bar.spines[:].set_visible(True)
    bar.tick_params(labelsize=SMALL_FONT_SIZE, length=2, pad=2)
    return top + _BAR_HEIGHT + LINE_HEIGHT


def _factor_columns(cases: Sequence[Case], room: float) -> list[_Column]:
    """A column for each factor that varies. The widest are wrapped, until all fit in the room."""
    levels = {
        factor: [level_text(case.labels[factor]) for case in cases]
        for factor in varying_factors(cases)
    }
    needed = {
        factor: max(text_width(text, SMALL_FONT_SIZE) for text in texts)
        for factor, texts in levels.items()
    }
    with_headers = {x: max(needed[x], widest_word(x, SMALL_FONT_SIZE)) for x in needed}
    if sum(with_headers.values()) + _COLUMN_GAP * len(needed) <= room / 2:
        needed = with_headers
    widths: dict[str, float] = {}
    for factor in sorted(needed, key=needed.__getitem__):
        fair_width = (room - sum(widths.values())) / (len(needed) - len(widths))
        widths[factor] = max(min(needed[factor] + _COLUMN_GAP, fair_width), LINE_HEIGHT + _ROW_GAP)
    return [
        _Column(factor, widths[factor], [_fitted(text, widths[factor]) for text in texts])
        for factor, texts in levels.items()
    ]


def _fitted(label: str, column_width: float) -> str:
    return wrapped(label, column_width - _COLUMN_GAP / 2, SMALL_FONT_SIZE)


def _cell_texts(measure: Measure, cells: Cells) -> list[list[str]]:
    """With steady decimals, which a large value alone gives up.

    They reach the first digit of the usual Monte Carlo error, within two to four digits in all.
    """
    unit = 100 if measure.is_proportion else 1
    values = unit * cells.values
    usual = usual_size(values) or 1
    first_digit = -math.floor(math.log10(usual))
    error_digit = -np.floor(np.log10(unit * np.nanmedian(cells.errors)))
    decimals = int(np.fmin(np.fmax(error_digit, first_digit + 1), first_digit + 3))
    if measure.is_proportion:
        decimals = 1 if error_digit > 0 else 0

    def text(value: float) -> str:
        if math.isnan(value):
            return ""
        if value and (decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_PLAIN_NUMBER):
            digits = f"{value:.1e}"
        else:
            whole_digits = len(str(int(abs(value))))
            digits = f"{value:z.{max(min(decimals, _MOST_DECIMALS + 1 - whole_digits), 0)}f}"
        return typeset_number(digits)

    return [[text(value) for value in column] for column in values.tolist()]


def _row_edges(factors: Sequence[_Column], rows: int) -> FloatArray:
    """From 0. Each row is as high as its longest label needs."""
    lines = [max((line_count(x.texts[row]) for x in factors), default=1) for row in range(rows)]
    return np.cumsum([0, *(LINE_HEIGHT * count + _ROW_GAP for count in lines)])


def _centres(columns: Sequence[_Column]) -> FloatArray:
    widths = np.array([column.width for column in columns])
    centres: FloatArray = widths.cumsum() - widths / 2
    return centres


def _headers(columns: Sequence[_Column]) -> list[_Header]:
    """Level if every word fits its column, and otherwise all on end."""
    if all(widest_word(x.header, SMALL_FONT_SIZE) <= x.width - _COLUMN_GAP / 2 for x in columns):
        texts = [_fitted(column.header, column.width) for column in columns]
        return [_Header(text, 0, LINE_HEIGHT * line_count(text)) for text in texts]
    headers = []
    for column in columns:
        lines = max(int(column.width / LINE_HEIGHT) - 1, 1)
        length = text_width(column.header, SMALL_FONT_SIZE) / lines + _COLUMN_GAP
        text = wrapped(column.header, max(length, _HEADER_ON_END), SMALL_FONT_SIZE)
        headers.append(_Header(text, 90, text_width(text, SMALL_FONT_SIZE)))
    return headers


def _draw_headers(
    axes: Axes, factors: Sequence[_Column], estimators: Sequence[_Column], top: float
) -> float:
    """Returns where they end."""
    headers = [*_headers(factors), *_headers(estimators)]
    bottom = top + max(header.height for header in headers)
    for x, (text, angle, _) in zip(_centres([*factors, *estimators]), headers):
        place = {"ha": "center", "va": "bottom", "rotation": angle, "in_layout": False}
        axes.text(x, bottom, text, place, size=SMALL_FONT_SIZE)
    return bottom + PAD / 2


def _write_columns(axes: Axes, columns: Sequence[_Column], row_edges: FloatArray) -> None:
    middles = (row_edges[:-1] + row_edges[1:]) / 2
    for x, column in zip(_centres(columns), columns):
        for y, text in zip(middles, column.texts):
            axes.text(x, y, text, ha="center", va="center", size=SMALL_FONT_SIZE, in_layout=False)
