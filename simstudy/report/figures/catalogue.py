"""The figures that a set of results calls for, by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial

import attrs
import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.report.data import ReportData
from simstudy.report.figures.canvas import Drawing, ReportFigure, styled
from simstudy.report.figures.heat_map import heat_map
from simstudy.report.figures.performance_figures import against_n, curves, lollipop
from simstudy.report.figures.row_figures import calibration, distributions, scatter, zip_plot
from simstudy.report.figures.stored_figures import stored_figure

#: With this many cases, n aside, the report has heat maps.
_CASES_IN_A_GRID = 4
_METRICS_WITHOUT_HEAT_MAP = ("model_se", "empirical_se")
_LONGEST_FILE_NAME = 60


@attrs.frozen
class FigureMaker:
    """A figure that is yet to be drawn. `about_data` if it shows data sets, and not fits."""

    _function: Callable[[], Drawing | None]
    about_data: bool = False

    def draw(self) -> Drawing | None:
        """The figure, in the report's style, or None if the results have nothing to show in it."""
        with styled(), np.errstate(all="ignore"):
            return self._function()


def report_figures(data: ReportData) -> dict[str, FigureMaker]:
    """The report's figures in order, by the names of their files."""
    makers = {
        **_figures_against_n(data),
        **_heat_maps(data),
        "lollipop": FigureMaker(partial(lollipop, data)),
        "zip": FigureMaker(partial(zip_plot, data)),
        "distribution": FigureMaker(partial(distributions, data)),
        "scatter": FigureMaker(partial(scatter, data)),
        "calibration": FigureMaker(partial(calibration, data)),
        **_figures_of_data(data),
    }
    return dict(zip(_file_names(makers), makers.values()))


def one_figure(data: ReportData, name: str) -> ReportFigure:
    """One of the report's figures, or any metric against n or as a heat map (`bias_grid`)."""
    makers = report_figures(data)
    has_sample_sizes = bool(curves(data))
    for metric in (*data.metrics, *data.index.diagnostics):
        makers[f"{metric}_grid"] = FigureMaker(partial(heat_map, data, metric))
        if has_sample_sizes:
            makers[metric] = FigureMaker(partial(against_n, data, [metric]))
        else:
            makers[metric] = makers[f"{metric}_grid"]
    if name not in makers:
        raise InputError(f'there is no figure or metric "{name}"{suggest(name, makers)}')
    drawing = makers[name].draw()
    if drawing is None:
        raise InputError(f'these results have nothing to show for "{name}"')
    return drawing.figure


def _figures_against_n(data: ReportData) -> dict[str, FigureMaker]:
    """One figure of every metric if only n varies, and otherwise one for each headline metric."""
    all_curves = curves(data).values()
    if all(len(cases) == 1 for cases in all_curves):
        return {}
    if len(all_curves) == 1:
        return {"metrics": FigureMaker(partial(against_n, data, data.metrics))}
    return {
        f"{metric}_by_n": FigureMaker(partial(against_n, data, [metric]))
        for metric in data.headline_metrics
    }


def _heat_maps(data: ReportData) -> dict[str, FigureMaker]:
    cases_but_for_n = len(curves(data)) or len(data.cases)
    if cases_but_for_n < _CASES_IN_A_GRID:
        return {}
    return {
        f"{metric}_grid": FigureMaker(partial(heat_map, data, metric))
        for metric in data.headline_metrics
        if metric not in _METRICS_WITHOUT_HEAT_MAP
    }


def _figures_of_data(data: ReportData) -> dict[str, FigureMaker]:
    """The figures that the run and the criteria stored. Of a criterion's sizes, the last."""
    makers = {}
    for figure in data.manifest.figures:
        draw = partial(stored_figure, figure["panels"], figure["caption"])
        makers[figure["name"]] = FigureMaker(draw, about_data=True)
    for result in data.criteria:
        caption = f"{result.criterion} for {result.subject}, with {result.size} synthetic rows."
        draw = partial(stored_figure, result.panels, caption)
        makers[f"criteria_{result.subject}_{result.criterion}"] = FigureMaker(draw, about_data=True)
    return makers


def _file_names(names: Iterable[str]) -> list[str]:
    """A name for each that is safe on any system, and distinct from the others."""
    file_names: list[str] = []
    for position, name in enumerate(names):
        safe = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:_LONGEST_FILE_NAME] or "figure"
        file_names.append(f"{safe}_{position}" if safe in file_names else safe)
    return file_names
