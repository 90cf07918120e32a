"""Figures of the summary: metrics against n, lollipops, and heat maps of factor grids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, TwoSlopeNorm

from simstudy.report.canvas import GREY, Sheet, panels, series_style, text
from simstudy.report.material import Case, ReportData
from simstudy.results.display import evenly

Z = 1.96
MOST_PANELS, _HEAT_ROWS, _HEAT_COLUMN = 12, 400, 50
_ZERO = (
    "bias",
    "relative_bias",
    "median_bias",
    "relative_se_error",
    "relative_precision",
    "mean_error",
    "spread_error",
    "calibration_shift",
)
_LOGGED = ("mse", "rmse", "empirical_se", "model_se", "interval_width", "seconds")

Drawn = tuple[Sheet, str] | None


def ideal(material: ReportData, metric: str) -> float | None:
    level = material.manifest.level
    known = {
        "coverage": level,
        "bias_eliminated_coverage": level,
        "relative_mse": 1.0,
        "calibration_spread": 1.0,
    }
    return 0.0 if metric in _ZERO else known.get(metric)


def among(shown: int, total: int, noun: str = "cases") -> str:
    return "" if shown == total else f" {shown} of {total} {noun} are shown."


def legend_of(material: ReportData) -> list[tuple[str, dict[str, Any]]]:
    return [(label, series_style(index)) for index, label in enumerate(material.estimators)]


def _values(cases: Sequence[Case], metric: str, estimator: str) -> Any:
    rows = [case.rows.get(metric, {}).get(estimator, {}) for case in cases]
    values = np.array([[row.get("value"), row.get("mcse")] for row in rows], dtype=float).T
    return np.where(np.isfinite(values), values, np.nan)


def curves(material: ReportData) -> dict[str, list[Case]]:
    """The cases that differ only in n."""
    groups: dict[str, list[Case]] = {}
    for case in sorted(
        (x for x in material.cases if x.scenario.n), key=lambda x: x.scenario.n or 0
    ):
        groups.setdefault(case.title(without="n"), []).append(case)
    return groups


def against_n(material: ReportData, metrics: Sequence[str]) -> Drawn:
    wanted = [
        (m, title, cases)
        for m in metrics
        for title, cases in curves(material).items()
        if any(x.known(m) for x in cases)
    ]
    if not (shown := wanted if len(metrics) > 1 else evenly(wanted, MOST_PANELS)):
        return None
    titles = [
        ", ".join(filter(None, [metric * (len(metrics) > 1), title])) for metric, title, _ in shown
    ]
    figure, axes = panels(
        titles,
        4 if len(shown) in (4, 7, 8) or len(shown) > 9 else 3,
        legend=legend_of(material),
        width=2.1,
    )
    count = len(material.estimators)
    for axis, (metric, _, cases) in zip(axes, shown):
        sizes = np.array([case.scenario.n for case in cases], dtype=float)
        x = np.log(sizes)
        step = 0.2 * (np.diff(x).min() if len(x) > 1 else 1) / count
        table = np.array([_values(cases, metric, label) for label in material.estimators])
        for index, (values, errors) in enumerate(table):
            at, style = x + step * (index - (count - 1) / 2), series_style(index)
            axis.plot(at, values, **style)
            bars = np.array([values - Z * errors, values + Z * errors, values * np.nan])
            bars = bars.clip(0, 1) if metric.endswith(("_rate", "coverage")) else bars
            axis.plot(at.repeat(3), bars.T.ravel(), color=style["color"], linewidth=0.8)
        if (line := ideal(material, metric)) is not None:
            axis.axhline(line, color=GREY, linewidth=0.7, zorder=0)
        if metric in _LOGGED and np.nanmax(table[:, 0]) > 20 * np.nanmin(table[:, 0]) > 0:
            axis.set_yscale("log")
            axis.minorticks_off()
        ticks = evenly(list(range(len(x))), 5)
        axis.set_xticks(x[ticks], [f"{sizes[i]:.0f}" for i in ticks])
        axis.set(xlabel="n", ylabel="" if len(metrics) > 1 else text(metric))
    subject = "Each metric" if len(metrics) > 1 else metrics[0]
    return (
        figure,
        (
            f"{subject} against n, with 95% Monte Carlo "
            f"intervals.{among(len(shown), len(wanted), 'panels')}"
        ),
    )


def lollipop(material: ReportData) -> Drawn:
    metrics = [name for name in ("bias", "empirical_se", "coverage") if material.having(name)]
    metrics = metrics or [name for name in material.headline if material.having(name)][:3]
    if not metrics:
        return None
    cases = evenly(material.cases, 4)
    titles = [
        ", ".join(filter(None, [metric, case.title()])) for case in cases for metric in metrics
    ]
    figure, axes = panels(titles, len(metrics), row_labels=material.estimators)
    for axis, (case, metric) in zip(axes, ((case, metric) for case in cases for metric in metrics)):
        origin = ideal(material, metric) or 0
        axis.axvline(origin, color=GREY, linewidth=0.7)
        for index, label in enumerate(material.estimators):
            ((value,), (error,)), style = _values([case], metric, label), series_style(index)
            axis.plot(
                [origin, value], [index, index], **style | {"markevery": [1], "linestyle": "-"}
            )
            axis.plot(
                [value - Z * error, value + Z * error],
                [index, index],
                "|",
                color=style["color"],
                markersize=7,
            )
    return (
        figure,
        (
            "Lollipops, with ticks at the 95% Monte Carlo "
            f"limits.{among(len(cases), len(material.cases))}"
        ),
    )


def heat_map(material: ReportData, metric: str) -> Drawn:
    having = material.having(metric)
    if not (cases := evenly(having, _HEAT_ROWS)):
        return None
    values = np.array([_values(cases, metric, label)[0] for label in material.estimators]).T
    centre, (low, high) = ideal(material, metric), np.nanquantile(values, [0.02, 0.98])
    if centre is not None:
        reach = max(abs(low - centre), abs(high - centre)) or 1
        low, high = centre - reach, centre + reach
    norm = Normalize(low, high)
    if centre is not None and 0 < centre < 1:
        norm = TwoSlopeNorm(centre, max(low, 0), min(high, 1))
    colours: Any = ScalarMappable(norm, "cividis" if centre is None else "RdBu_r")
    parts = np.array_split(np.arange(len(cases)), math.ceil(len(cases) / _HEAT_COLUMN))
    labels = [text(case.title(), 60) for case in cases]
    names = [text(name) for name in material.estimators]
    is_written, columns = values.size <= 300, min(len(parts), 2)
    left, wide = 0.2 + 0.058 * max(map(len, labels)), len(names) * (0.55 if is_written else 0.2)
    above = 0.25 + 0.06 * max(map(len, names))
    high_ = len(parts[0]) * (0.2 if is_written else 0.135)
    whole = max(columns * (left + wide + 0.4) + 0.4, 3.5)
    tall = math.ceil(len(parts) / columns) * (above + high_) + 0.75
    figure = Sheet((whole, tall))
    for index, part in enumerate(parts):
        row, column = divmod(index, columns)
        corner = (
            (left + column * (left + wide + 0.4)) / whole,
            1 - (row + 1) * (above + high_) / tall,
        )
        axis = figure.add_axes((*corner, wide / whole, high_ / tall))
        axis.imshow(values[part], colours.cmap, colours.norm, aspect="auto", interpolation="none")
        axis.set_xticks(range(len(names)), names, rotation=55, ha="left", rotation_mode="anchor")
        axis.tick_params(top=False, labeltop=True, bottom=False, labelbottom=False, pad=0)
        axis.set_yticks([])
        for y, position in enumerate(part):
            axis.text(-0.6, y, labels[position], ha="right", va="center", size=7)
            for x in np.flatnonzero(~np.isnan(values[position])).tolist() if is_written else ():
                is_dark = np.mean(colours.to_rgba(values[position, x])[:3]) < 0.5
                axis.text(
                    x,
                    y,
                    f"{values[position, x]:.3g}",
                    ha="center",
                    va="center",
                    size=6.5,
                    color="w" if is_dark else "k",
                )
    bar = figure.add_axes((0.3, 0.45 / tall, 0.5, 0.1 / tall))
    figure.colorbar(colours, bar, orientation="horizontal", label=text(metric), extend="both")
    return figure, f"{metric} over the grid.{among(len(cases), len(having))}"
