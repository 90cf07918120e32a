"""Figures of single fits: zip plots, distributions, scatter plots and calibration ranks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.data import FloatArray
from simstudy.interfaces import Rows
from simstudy.report.data import Case, ReportData, comma_joined
from simstudy.report.figures.canvas import (
    Drawing,
    Sheet,
    draw_diagonal,
    panel_grid,
    separate_segments,
)
from simstudy.report.figures.labels import percent, wrapped
from simstudy.report.figures.selection import Selection, selected
from simstudy.report.figures.styles import (
    BLUE,
    GUIDE_LINE,
    PALE_GREY,
    SKY_BLUE,
    VERMILION,
    LineStyle,
    series_style,
)

_MOST_PANELS = 12
_MOST_REPLICATES = 5000
_MOST_ZIP_INTERVALS = 200
_ZIP_LEGEND: dict[str, LineStyle] = {"covers": {"color": SKY_BLUE}, "misses": {"color": "black"}}
#: Stands for an infinite limit, since a quantile of infinities is NaN.
_VERY_FAR = 1e300
#: The rows that a figure of distributions has room for, and the most cases.
_MOST_DISTRIBUTIONS, _MOST_DISTRIBUTION_CASES = 36, 6
#: The lower quantile, upper quantile and line width of the central 99%, 95% and 50%.
_CENTRAL_RANGES = ((0.005, 0.995, 0.5), (0.025, 0.975, 1.6), (0.25, 0.75, 5))
#: An axis stops so many times the span of the central values beyond them.
_FAR_OUT = 3
_MOST_DOTS_IN_A_PANEL, _MOST_DOTS = 1000, 3000
_RANK_BINS = 20
_Z_99 = 2.58


def _replicates_sentence(cases: Sequence[Case], most: int = _MOST_REPLICATES) -> str:
    total = max(case.scenario.replicates for case in cases)
    return f"It uses the first {most:,} of {total:,} replicates." if total > most else ""


def _inner_limits(values: FloatArray, central: FloatArray) -> tuple[float, float]:
    """The range of the values, less those that are far beyond the range of the central ones."""
    low, high = central.min(), central.max()
    reach = _FAR_OUT * (high - low) or np.inf
    return max(values.min(), low - reach), min(values.max(), high + reach)


def zip_plot(data: ReportData, sheet: Sheet) -> Drawing | None:
    """Intervals, ranked by how nearly they miss the truth (Morris, White and Crowther, 2019)."""
    coverage = data.built_in("coverage")
    panels, selection = _estimator_panels(data, data.cases_with(coverage), "lower")
    if not panels:
        return None
    titles = [title for title, _ in panels]
    grid = panel_grid(
        sheet, titles, least_width=1.5, height=1.3, most_columns=5, legend=_ZIP_LEGEND
    )
    cut = 0
    for axes, (_, rows) in zip(grid.panels, panels):
        cut += _draw_zip(axes, rows, data.manifest.level)
        axes.set_xlabel("interval \N{MINUS SIGN} truth")
    for axes in grid.panels[:: grid.columns]:
        axes.set_ylabel("centile")

    if any(len(rows) > _MOST_ZIP_INTERVALS for _, rows in panels):
        sentence = f"A panel has at most {_MOST_ZIP_INTERVALS} intervals, evenly spaced in rank."
        selection = selection.adding(sentence)
    if cut:
        selection = selection.adding(f"Intervals that run off their panels: {cut}.")
    caption = (
        "Each replicate's interval, ranked upwards by its estimate's error over its half-width. If"
        f" coverage is right, the misses begin at the line, at {percent(data.manifest.level)}."
    )
    return Drawing(grid.figure, caption, [coverage], selection)


def _draw_zip(axes: Axes, rows: Rows, confidence: float) -> int:
    """Returns how many intervals run off the panel."""
    error = rows.error
    lower, upper = rows.lower - rows.truth, rows.upper - rows.truth
    # An interval need not be symmetric, so take the half that points to the truth.
    half_width = np.where(error > 0, error - lower, upper - error)
    order = np.argsort(np.abs(error) / half_width)

    count = min(len(order), _MOST_ZIP_INTERVALS)
    shown = order[np.linspace(0, len(order) - 1, count).round().astype(int)]
    lower, upper = lower[shown], upper[shown]
    distances = np.fmax(np.abs(lower), np.abs(upper)).clip(max=_VERY_FAR)
    finite = distances[distances < _VERY_FAR]
    reach = 1.05 * min(finite.max(), _FAR_OUT * np.quantile(finite, 0.9)) if len(finite) else 1
    reach = reach or 1

    centile = np.linspace(0, 100, count)
    covers = (lower <= 0) & (upper >= 0)
    for name, chosen in (("covers", covers), ("misses", ~covers)):
        x = separate_segments(lower[chosen], upper[chosen]).clip(-reach, reach)
        y = separate_segments(centile[chosen], centile[chosen])
        axes.plot(x, y, linewidth=0.5, **_ZIP_LEGEND[name])
    axes.axhline(100 * confidence, color=VERMILION, linewidth=0.8)
    axes.set(xlim=(-reach, reach), ylim=(0, 101), yticks=[0, 50, 100])
    axes.locator_params("x", nbins=3, steps=[1, 2, 2.5, 3, 4, 5, 6, 8, 10], min_n_ticks=3)
    return int(np.count_nonzero(distances > reach))


def distributions(data: ReportData, sheet: Sheet) -> Drawing | None:
    """A panel for each of a few cases, with the quantiles of each estimator's errors."""
    room = _MOST_DISTRIBUTIONS // max(len(data.estimators), 1)
    cases, selection = selected(data.cases, min(max(room, 1), _MOST_DISTRIBUTION_CASES))
    fits_by_case = {case: _with_estimates(data.fits(case, _MOST_REPLICATES)) for case in cases}
    fits_by_case = {case: fits for case, fits in fits_by_case.items() if fits}
    if not fits_by_case:
        return None
    estimators = [x for x in data.estimators if any(x in fits for fits in fits_by_case.values())]
    titles = [selection.title(case) for case in fits_by_case]
    grid = panel_grid(sheet, titles, height=0, most_columns=3, row_labels=estimators)
    is_cut = False
    for axes, fits in zip(grid.panels, fits_by_case.values()):
        for estimator, rows in fits.items():
            colour = series_style(data.estimators.index(estimator))["color"]
            _draw_quantiles(axes, rows, estimators.index(estimator), colour)
        is_cut |= _leave_out_long_tails(axes, list(fits.values()))
        if any(not np.isnan(rows.truth).all() for rows in fits.values()):
            axes.axvline(0, **GUIDE_LINE)
            axes.set_xlabel("estimate \N{MINUS SIGN} truth")
        else:
            axes.set_xlabel("estimate")

    selection = selection.adding(_replicates_sentence(cases))
    if is_cut:
        selection = selection.adding("A line that reaches the edge of its panel goes on beyond it.")
    caption = "The median of the estimates, and in ever thinner lines the central 50%, 95% and 99%."
    return Drawing(grid.figure, caption, (), selection)


def _with_estimates(fits: dict[str, Rows]) -> dict[str, Rows]:
    """Each estimator's rows that have an estimate, if it has any."""
    estimated = {label: rows.take(np.isfinite(rows.error)) for label, rows in fits.items()}
    return {label: rows for label, rows in estimated.items() if len(rows)}


def _draw_quantiles(axes: Axes, rows: Rows, row: int, colour: str) -> None:
    for lower, upper, width in _CENTRAL_RANGES:
        ends = np.quantile(rows.error, [lower, upper])
        axes.plot(ends, [row, row], color=colour, linewidth=width, solid_capstyle="butt")
    median = np.median(rows.error)
    axes.plot(median, row, "o", color=colour, markerfacecolor="white", markeredgewidth=0.7)


def _leave_out_long_tails(axes: Axes, fits: Sequence[Rows]) -> bool:
    """Keep one wild estimator from squeezing the others. Returns whether any tail is cut."""
    tails = np.array([np.quantile(rows.error, [0.005, 0.995]) for rows in fits])
    quartiles = np.array([np.quantile(rows.error, [0.25, 0.75]) for rows in fits])
    low, high = _inner_limits(tails, quartiles)
    if low > tails.min():
        axes.set_xlim(left=low)
    if high < tails.max():
        axes.set_xlim(right=high)
    return bool(low > tails.min() or high < tails.max())


def scatter(data: ReportData, sheet: Sheet) -> Drawing | None:
    """In one case, each estimator against the reference, or else against the first."""
    cases, selection = selected([case for case in data.cases if len(case.estimators) > 1], 1)
    if not cases:
        return None
    dots = min(_MOST_DOTS // (len(cases[0].estimators) - 1), _MOST_DOTS_IN_A_PANEL)
    fits = _with_estimates(data.fits(cases[0], dots))
    if len(fits) < 2:
        return None
    reference = data.manifest.reference
    if reference is None or reference not in fits:
        reference = next(iter(fits))
    reference_rows = fits.pop(reference)

    grid = panel_grid(sheet, list(fits), height=1.25)
    outside = 0
    for axes, (estimator, rows) in zip(grid.panels, fits.items()):
        colour = series_style(data.estimators.index(estimator))["color"]
        outside += _draw_paired_estimates(axes, reference_rows, rows, colour)
        axes.set_xlabel(wrapped(reference, grid.text_width))

    selection = selection.adding(_replicates_sentence(cases, dots))
    if outside:
        selection = selection.adding(f"Dots that lie far outside their panels: {outside}.")
    caption = (
        f"Each estimator's estimates, upwards, against those of {reference} on the same data sets."
        " On the line they agree."
    )
    return Drawing(grid.figure, caption, (), selection)


def _draw_paired_estimates(axes: Axes, reference: Rows, rows: Rows, colour: str) -> int:
    """Returns how many dots are too far out to be drawn."""
    _, in_reference, in_rows = np.intersect1d(
        reference.replicate, rows.replicate, assume_unique=True, return_indices=True
    )
    x, y = reference.estimate[in_reference], rows.estimate[in_rows]
    is_inside = np.ones(len(x), dtype=bool)
    for shown, estimates in ((x, reference.estimate), (y, rows.estimate)):
        low, high = _inner_limits(estimates, np.quantile(estimates, [0.05, 0.95]))
        is_inside &= (low <= shown) & (shown <= high)
    dot: LineStyle = {"markersize": 1.8, "markeredgewidth": 0, "alpha": 0.6}
    axes.plot(x[is_inside], y[is_inside], "o", color=colour, **dot)
    draw_diagonal(axes, near=float(np.median(reference.estimate)))
    return int(np.count_nonzero(~is_inside))


def calibration(data: ReportData, sheet: Sheet) -> Drawing | None:
    """Histograms of the truth's rank in the posterior, which are flat if the posterior is right."""
    metrics = list(map(data.built_in, ("calibration_shift", "calibration_spread")))
    cases = [case for case in data.cases if any(map(case.known, metrics))]
    panels, selection = _estimator_panels(data, cases, "rank")
    if not panels:
        return None
    grid = panel_grid(sheet, [title for title, _ in panels], height=1)
    for axes, (_, rows) in zip(grid.panels, panels):
        density, edges = np.histogram(rows["rank"], _RANK_BINS, range=(0, 1), density=True)
        # A bin's count is binomial, so its density has mean 1 and variance (bins - 1) / fits.
        half_band = _Z_99 * math.sqrt((_RANK_BINS - 1) / len(rows))
        axes.axhspan(max(1 - half_band, 0), 1 + half_band, color=PALE_GREY)
        axes.stairs(density, edges, color=BLUE, linewidth=1.3, zorder=3)
        axes.set(xlabel="rank of the truth", ylim=(0, None))
    caption = (
        "Histograms of the share of the posterior that lies under the truth. With a right"
        " posterior they are flat, and 99% of the bars end in the band."
    )
    return Drawing(grid.figure, caption, list(filter(None, metrics)), selection)


def _estimator_panels(
    data: ReportData, cases: Sequence[Case], column: str
) -> tuple[list[tuple[str, Rows]], Selection]:
    """A title and rows for each estimator, in as many of the cases as fit in one figure.

    The rows are those with a finite truth and a finite value in `column`.
    """
    if not cases:
        return [], Selection()
    cases, selection = selected(cases, max(1, _MOST_PANELS // len(data.estimators)))
    panels = []
    for case in cases:
        title = selection.title(case) if len(cases) > 1 else ""
        for estimator, rows in data.fits(case, _MOST_REPLICATES).items():
            usable = rows.take(np.isfinite(rows[column]) & np.isfinite(rows.truth))
            if len(usable):
                panels.append((comma_joined(estimator, title), usable))
    return panels, selection.adding(_replicates_sentence(cases))
