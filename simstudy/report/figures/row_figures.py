"""Figures of single fits: zip plots, distributions, scatter plots and calibration ranks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from simstudy.interfaces import Rows
from simstudy.report.data import Case, ReportData, comma_joined
from simstudy.report.figures.canvas import (
    BLUE,
    GUIDE_LINE,
    MOST_PANELS,
    SKY_BLUE,
    VERMILION,
    Drawing,
    LineStyle,
    draw_diagonal,
    how_many_shown,
    panel_grid,
    safe_label,
    separate_segments,
    series_style,
)
from simstudy.results.display import evenly

_MOST_ZIP_INTERVALS = 300
_ZIP_LEGEND: dict[str, LineStyle] = {"covers": {"color": SKY_BLUE}, "misses": {"color": "black"}}
#: Stands for an infinite limit, since a quantile of infinities is NaN.
_VERY_FAR = 1e300
_MOST_DISTRIBUTION_CASES = 6
#: The lower quantile, upper quantile and line width of the central 99%, 95% and 50%.
_CENTRAL_RANGES = ((0.005, 0.995, 0.5), (0.025, 0.975, 1.6), (0.25, 0.75, 5))
_MOST_DOTS = 1000
_RANK_BINS = 20
_Z_99 = 2.58


def zip_plot(data: ReportData) -> Drawing | None:
    """Intervals, ranked by how nearly they miss the truth (Morris, White and Crowther, 2019)."""
    panels = _estimator_panels(data, data.cases_with("coverage"), "lower")
    if not panels:
        return None
    titles = [title for title, _ in panels]
    figure, grid = panel_grid(
        titles, columns=_columns_for(len(panels)), width=1.7, height=1.6, legend=_ZIP_LEGEND
    )
    for axes, (_, rows) in zip(grid, panels):
        _draw_zip(axes, rows, data.manifest.level)
    grid[0].set_ylabel("centile of |error| / half-width")
    return Drawing(figure, "Zip plots. If coverage is right, the misses begin at the line.")


def _draw_zip(axes: Axes, rows: Rows, confidence: float) -> None:
    error = rows.error
    lower, upper = rows.lower - rows.truth, rows.upper - rows.truth
    # An interval need not be symmetric, so take the half that points to the truth.
    half_width = np.where(error > 0, error - lower, upper - error)
    order = np.argsort(np.abs(error) / half_width)

    count = min(len(order), _MOST_ZIP_INTERVALS)
    shown = order[np.linspace(0, len(order) - 1, count).astype(int)]
    lower, upper = lower[shown], upper[shown]
    centile = np.linspace(0, 100, count)
    covers = (lower <= 0) & (upper >= 0)
    for name, chosen in (("covers", covers), ("misses", ~covers)):
        x = separate_segments(lower[chosen], upper[chosen])
        y = separate_segments(centile[chosen], centile[chosen])
        axes.plot(x, y, linewidth=0.45, **_ZIP_LEGEND[name])
    axes.axhline(100 * confidence, color=VERMILION, linewidth=0.8)

    distances = np.abs(np.concatenate([lower, upper])).clip(max=_VERY_FAR)
    reach = 1.1 * np.quantile(distances, 0.99) or 1
    axes.set(xlim=(-reach, reach), ylim=(0, 101), xlabel="interval less the truth")
    axes.locator_params("x", nbins=3)


def distributions(data: ReportData) -> Drawing | None:
    """A panel for each of a few cases, with the quantiles of each estimator's errors."""
    cases = evenly(data.cases, _MOST_DISTRIBUTION_CASES)
    fits_by_case = {case: fits for case in cases if (fits := _with_estimates(data.fits(case)))}
    if not fits_by_case:
        return None
    cases = list(fits_by_case)
    figure, grid = panel_grid([case.title() for case in cases], row_labels=data.estimators)
    for axes, fits in zip(grid, fits_by_case.values()):
        for estimator, rows in fits.items():
            _draw_quantiles(axes, rows, data.estimators.index(estimator))
        if any(not np.isnan(rows.truth).all() for rows in fits.values()):
            axes.axvline(0, zorder=0, **GUIDE_LINE)
            axes.set_xlabel("estimate less the truth")
        else:
            axes.set_xlabel("estimate")
    caption = "The distribution of the estimates: the median, and the central 50%, 95% and 99%."
    return Drawing(figure, caption + how_many_shown(len(cases), len(data.cases)))


def _with_estimates(fits: dict[str, Rows]) -> dict[str, Rows]:
    """Each estimator's rows that have an estimate, if it has any."""
    estimated = {label: rows.take(~np.isnan(rows.estimate)) for label, rows in fits.items()}
    return {label: rows for label, rows in estimated.items() if len(rows)}


def _draw_quantiles(axes: Axes, rows: Rows, position: int) -> None:
    colour = series_style(position)["color"]
    for lower, upper, width in _CENTRAL_RANGES:
        ends = np.nanquantile(rows.error, [lower, upper])
        axes.plot(ends, [position, position], color=colour, linewidth=width, solid_capstyle="butt")
    axes.plot(np.nanmedian(rows.error), position, "|", color="white", markersize=5)


def scatter(data: ReportData) -> Drawing | None:
    """In the middle case, each estimator against the reference, or else against the first."""
    cases = [case for case in data.cases if len(case.estimators) > 1]
    if not cases:
        return None
    case = cases[len(cases) // 2]
    fits = _with_estimates(data.fits(case, _MOST_DOTS))
    if len(fits) < 2:
        return None
    reference = data.manifest.reference
    if reference is None or reference not in fits:
        reference = next(iter(fits))
    reference_rows = fits.pop(reference)

    others = evenly(list(fits), MOST_PANELS)
    no_titles = [""] * len(others)
    figure, grid = panel_grid(no_titles, columns=_columns_for(len(others)), width=1.8, height=1.8)
    for axes, estimator in zip(grid, others):
        colour = series_style(data.estimators.index(estimator))["color"]
        _draw_paired_estimates(axes, reference_rows, fits[estimator], colour)
        axes.set(xlabel=safe_label(reference), ylabel=safe_label(estimator))
    caption = f"Estimator against estimator, on the same data sets ({case.title() or 'all'})."
    return Drawing(figure, caption)


def _draw_paired_estimates(axes: Axes, reference: Rows, rows: Rows, colour: str) -> None:
    _, in_reference, in_rows = np.intersect1d(
        reference.replicate, rows.replicate, assume_unique=True, return_indices=True
    )
    x, y = reference.estimate[in_reference], rows.estimate[in_rows]
    axes.plot(x, y, ".", color=colour, markersize=2, alpha=0.5)
    draw_diagonal(axes, near=float(np.median(reference.estimate)))


def calibration(data: ReportData) -> Drawing | None:
    """Histograms of the truth's rank in the posterior, which are flat if the posterior is right."""
    panels = _estimator_panels(data, data.cases_with("calibration_shift"), "rank")
    if not panels:
        return None
    titles = [title for title, _ in panels]
    figure, grid = panel_grid(titles, columns=_columns_for(len(panels)), width=1.7, height=1.3)
    for axes, (_, rows) in zip(grid, panels):
        density, edges = np.histogram(rows["rank"], _RANK_BINS, range=(0, 1), density=True)
        # A bin's count is binomial, so its density has mean 1 and variance (bins - 1) / fits.
        half_band = _Z_99 * math.sqrt((_RANK_BINS - 1) / len(rows))
        axes.axhspan(max(1 - half_band, 0), 1 + half_band, color="#dddddd")
        axes.stairs(density, edges, color=BLUE, linewidth=1.3, zorder=3)
        axes.set(xlabel="rank of the truth", ylim=(0, None))
    caption = "Calibration ranks. With a right posterior, 99% of the bars end in the band."
    return Drawing(figure, caption)


def _estimator_panels(
    data: ReportData, cases: Sequence[Case], column: str
) -> list[tuple[str, Rows]]:
    """A title and rows for each estimator, in as many of the cases as fit in one figure.

    The rows are those with a finite truth and a finite value in `column`.
    """
    most_cases = max(1, MOST_PANELS // max(len(data.estimators), 1))
    panels = []
    for case in evenly(cases, most_cases):
        for estimator, rows in data.fits(case).items():
            usable = rows.take(np.isfinite(rows[column]) & np.isfinite(rows.truth))
            if len(usable):
                panels.append((comma_joined(estimator, case.title()), usable))
    return panels


def _columns_for(panels: int) -> int:
    """Five, four or three, so that the last row is full if it can be."""
    for columns in (5, 4, 3):
        if panels % columns == 0:
            return columns
    return 4
