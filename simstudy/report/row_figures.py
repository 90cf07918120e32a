"""Figures of single fits, and the figures whose data a criterion or a run has stored."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.report.canvas import COLOURS, GREY, panels, series_style, text
from simstudy.report.material import Case, ReportData
from simstudy.report.performance_figures import MOST_PANELS, Drawn, among
from simstudy.results.display import evenly

_ZIP_LINES, _DOTS, _RANK_BINS = 300, 1000, 20


def _by_estimator(
    material: ReportData, cases: Sequence[Case], column: str
) -> list[tuple[str, Any]]:
    """A title and rows for each estimator in as many of the cases as fit in one figure."""
    found = []
    for case in evenly(cases, max(1, MOST_PANELS // max(len(material.estimators), 1))):
        for label, rows in material.fits(case).items():
            if len(kept := rows.take(np.isfinite(rows[column] + rows.truth))):
                found.append((", ".join(filter(None, [label, case.title()])), kept))
    return found


def _columns(count: int) -> int:
    return next((x for x in (5, 4, 3) if count % x == 0), 4)


def zip_plot(material: ReportData) -> Drawn:
    if not (shown := _by_estimator(material, material.having("coverage"), "lower")):
        return None
    legend = [("covers", {"color": COLOURS[6]}), ("misses", {"color": "k"})]
    figure, axes = panels(
        [title for title, _ in shown], _columns(len(shown)), 1.6, legend=legend, width=1.7
    )
    for axis, (_, rows) in zip(axes, shown):
        low, high = rows.lower - rows.truth, rows.upper - rows.truth
        order = np.argsort(
            np.abs(rows.error) / np.where(rows.error > 0, rows.error - low, high - rows.error)
        )
        chosen = order[np.linspace(0, len(order) - 1, min(len(order), _ZIP_LINES)).astype(int)]
        low, high, centile = low[chosen], high[chosen], np.linspace(0, 100, len(chosen))
        covers = (low <= 0) & (high >= 0)
        for which, (_, style) in zip((covers, ~covers), legend):
            ends = np.array([low[which], high[which], low[which] * np.nan]).T.ravel()
            axis.plot(ends, centile[which].repeat(3), linewidth=0.45, **style)
        axis.axhline(100 * material.manifest.level, color=COLOURS[1], linewidth=0.8)
        reach = np.quantile(np.abs(np.r_[low, high]).clip(max=1e300), 0.99) * 1.1 or 1
        axis.set(xlim=(-reach, reach), ylim=(0, 101), xlabel="interval less the truth")
        axis.locator_params("x", nbins=3)
    axes[0].set_ylabel("centile of |error| / half-width")
    return figure, "Zip plots. If coverage is right, the misses begin at the line."


def distributions(material: ReportData) -> Drawn:
    if not (cases := evenly(material.cases, 6)):
        return None
    figure, axes = panels([case.title() for case in cases], row_labels=material.estimators)
    for axis, case in zip(axes, cases):
        fits = material.fits(case)
        has_truth = any(not np.isnan(rows.truth).all() for rows in fits.values())
        for label, rows in fits.items():
            index = material.estimators.index(label)
            style = series_style(index)
            marks = np.nanquantile(rows.error, [0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995])
            for ends, width in (([0, 6], 0.5), ([1, 5], 1.6), ([2, 4], 5)):
                axis.plot(
                    marks[ends],
                    [index, index],
                    color=style["color"],
                    linewidth=width,
                    solid_capstyle="butt",
                )
            axis.plot(marks[3], index, "|", color="w", markersize=5)
        if has_truth:
            axis.axvline(0, color=GREY, linewidth=0.7, zorder=0)
        axis.set_xlabel("estimate less the truth" if has_truth else "estimate")
    caption = "The distribution of the estimates: the median, and the central 50%, 95% and 99%."
    return figure, caption + among(len(cases), len(material.cases))


def scatter(material: ReportData) -> Drawn:
    cases = [case for case in material.cases if len(next(iter(case.rows.values()))) > 1]
    fits = material.fits(case := cases[len(cases) // 2], _DOTS) if cases else {}
    if len(fits) < 2:
        return None
    first = material.manifest.reference if material.manifest.reference in fits else next(iter(fits))
    base, others = fits.pop(first), evenly(list(fits), MOST_PANELS)
    figure, axes = panels([""] * len(others), _columns(len(others)), width=1.8, height=1.8)
    for axis, label in zip(axes, others):
        _, mine, theirs = np.intersect1d(fits[label].replicate, base.replicate, True, True)
        colour = series_style(material.estimators.index(label))["color"]
        axis.plot(
            base.estimate[theirs],
            fits[label].estimate[mine],
            ".",
            color=colour,
            markersize=2,
            alpha=0.5,
        )
        axis.axline((np.median(base.estimate),) * 2, slope=1, color=GREY, linewidth=0.7)
        axis.set(xlabel=text(first), ylabel=text(label))
    return figure, f"Estimator against estimator, on the same data sets ({case.title() or 'all'})."


def calibration(material: ReportData) -> Drawn:
    if not (shown := _by_estimator(material, material.having("calibration_shift"), "rank")):
        return None
    figure, axes = panels([title for title, _ in shown], _columns(len(shown)), 1.3, width=1.7)
    for axis, (_, rows) in zip(axes, shown):
        density, edges = np.histogram(rows["rank"], _RANK_BINS, (0, 1), density=True)
        reach = 2.58 * math.sqrt((_RANK_BINS - 1) / len(rows))
        axis.axhspan(max(1 - reach, 0), 1 + reach, color="#dddddd")
        axis.stairs(density, edges, color=COLOURS[0], linewidth=1.3, zorder=3)
        axis.set(xlabel="rank of the truth", ylim=(0, None))
    return figure, "Calibration ranks. With a right posterior, 99% of the bars end in the band."


def stored(wanted: Sequence[Mapping[str, Any]], caption: str) -> Drawn:
    """Panels of the form that `CriterionResult` describes."""
    if not (shown := evenly(wanted, 16)):
        return None
    names = list(dict.fromkeys(name for panel in shown for name in panel["series"]))
    styles: dict[str, dict[str, Any]] = {
        name: {"color": COLOURS[i % 7], "linestyle": ("-", "--", ":")[i % 3]}
        for i, name in enumerate(names)
    }
    is_scatter = shown[0]["kind"] == "scatter"
    if is_scatter:
        styles = {
            name: series_style(i) | {"linestyle": "", "markersize": 2.2, "alpha": 0.6}
            for i, name in enumerate(names)
        }
    figure, axes = panels(
        [x["title"] for x in shown],
        4 if len(shown) > 6 else 3,
        2.1 if is_scatter else 1.5,
        legend=list(styles.items()),
        width=2.1,
    )
    for axis, panel in zip(axes, shown):
        for index, (name, (x, y)) in enumerate(panel["series"].items()):
            if panel["kind"] == "bar":
                width = 0.8 / len(panel["series"])
                places = np.arange(len(x)) + width * (index + 0.5) - 0.4
                axis.bar(
                    places,
                    y,
                    width,
                    color=styles[name]["color"],
                    hatch="///" * index,
                    edgecolor="w",
                )
                axis.set_xticks(range(len(x)), [text(label, max(4, 30 // len(x))) for label in x])
            else:
                axis.plot(x, y, drawstyle="default" if is_scatter else "steps-post", **styles[name])
        if is_scatter:
            axis.axline((np.median(x),) * 2, slope=1, color=GREY, linewidth=0.7)
        axis.set(xlabel=text(panel["x"], 40), ylabel=text(panel["y"], 40))
    return figure, caption + among(len(shown), len(wanted), "panels")
