"""The figures that can be drawn of a set of results, by name, and those that the report has."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import Literal, NamedTuple

import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.report.data import ReportData
from simstudy.report.figures.answer import answer, leading_measures
from simstudy.report.figures.canvas import ALONE, Drawing, ReportFigure, Sheet
from simstudy.report.figures.dots import dot_plot
from simstudy.report.figures.heat_map import heat_map
from simstudy.report.figures.measures import Measure, known_measures, measures_of
from simstudy.report.figures.nested_loop import nested_loop
from simstudy.report.figures.performance_figures import (
    against_n,
    curves,
    lollipop,
    metrics_against_n,
)
from simstudy.report.figures.row_figures import calibration, distributions, scatter, zip_plot
from simstudy.report.figures.selection import narrowed, varying_factors, where_text
from simstudy.report.figures.stored_figures import stored_figure
from simstudy.report.figures.styles import styled

#: The part of the page that a figure belongs to.
Section = Literal["answer", "tests", "performance", "replicates", "data"]

#: With this many cases, n aside, the report has heat maps.
_CASES_IN_A_HEAT_MAP = 4
#: With this many cases in two or more factors, it has nested-loop plots.
_CASES_IN_NESTED_LOOPS = 8
#: With more curves than this, it has no figures against n.
_MOST_CURVES = 6
_LOLLIPOP_METRICS = ("bias", "empirical_se", "coverage")
_LONGEST_FILE_NAME = 60
_NAMES_OF_TESTS = '; a rejection rate is "type_i_error" under a true null, and else "power"'


class FigureMaker(NamedTuple):
    """A figure that is yet to be drawn."""

    name: str
    title: str
    section: Section
    function: Callable[[Sheet], Drawing | None]
    is_in_report: bool = True

    def draw(self, sheet: Sheet) -> Drawing | None:
        """The figure, in the report's style, or None if the results have nothing to show in it."""
        with styled(), np.errstate(all="ignore"):
            return self.function(sheet)


def figure_makers(data: ReportData, metrics: Sequence[str]) -> dict[str, FigureMaker]:
    """The figures in the report's order, with those of these metrics, by their files' names."""
    makers = [
        FigureMaker("answer", "The results at a glance", "answer", partial(answer, data)),
        *_figures_of_several_metrics(data),
        *(maker for metric in metrics for maker in _figures_of_metric(data, metric)),
        FigureMaker("zip", "Zip plots", "replicates", partial(zip_plot, data)),
        FigureMaker("distribution", "Distributions", "replicates", partial(distributions, data)),
        FigureMaker("scatter", "Estimator against estimator", "replicates", partial(scatter, data)),
        FigureMaker("calibration", "Calibration ranks", "replicates", partial(calibration, data)),
        *_figures_of_data(data),
    ]
    return dict(zip(_file_names([maker.name for maker in makers]), makers))


def one_figure(data: ReportData, name: str, where: Mapping[str, object]) -> ReportFigure:
    """A figure or a metric by its name, in the scenarios at the levels `where`."""
    data = narrowed(data, where)
    metrics = list(dict.fromkeys([*data.headline_metrics, *data.metrics, *data.index.diagnostics]))
    makers, shorthands = figure_makers(data, metrics), _shorthands(data, metrics)
    candidates = [by_name[name] for by_name in (makers, shorthands) if name in by_name]
    if not candidates:
        hint = suggest(name, shorthands | makers)
        raise InputError(f'there is no figure or metric "{name}"{hint}')
    if where and candidates[0].section == "data":
        raise InputError(f'"{name}" is not drawn by scenario; leave out {where_text(where)}')
    drawing = next(filter(None, (maker.draw(ALONE) for maker in candidates)), None)
    if drawing is None:
        place = f" where {where_text(where)}" if where else ""
        hint = _NAMES_OF_TESTS if candidates[0].section == "tests" else ""
        raise InputError(f'these results have nothing to show for "{name}"{place}{hint}')

    sentences = list(drawing.selection.sentences)
    if where:
        sentences.insert(0, f"Only {where_text(where)}.")
    if sentences:
        drawing.figure.add_footnote(" ".join(sentences))
    return drawing.figure


def _shorthands(data: ReportData, metrics: Sequence[str]) -> dict[str, FigureMaker]:
    """Figures of a measure, or of all of a metric's measures, under the study's own labels."""
    groups = {metric: measures_of(data, metric) for metric in metrics}
    alone = {measure.name: [measure] for group in groups.values() for measure in group}
    varies_n = any(len(curve) > 1 for curve in curves(data.cases).values())
    functions = {"": against_n if varies_n else lollipop, "_grid": heat_map, "_by_n": against_n}
    makers = {}
    for name, group in (alone | groups).items():
        measures = [measure for measure in group if measure.cases]
        for suffix, function in functions.items():
            draw = partial(function, data, measures)
            makers[name + suffix] = FigureMaker(name + suffix, name, "performance", draw)
    return makers


def _figures_of_several_metrics(data: ReportData) -> Iterator[FigureMaker]:
    tests = known_measures(data, [data.built_in("rejection_rate")])
    answer_has_tests = any(measure.is_of_tests for measure in leading_measures(data))
    draw = partial(dot_plot, data, tests)
    yield FigureMaker("tests", "By estimator", "tests", draw, is_in_report=not answer_has_tests)

    sizes = [len(curve) for curve in curves(data.cases).values()]
    only_n_varies = len(sizes) == 1 and sizes[0] > 1
    draw = partial(metrics_against_n, data)
    yield FigureMaker("metrics", "Performance against n", "performance", draw, only_n_varies)

    measures = known_measures(data, list(map(data.built_in, _LOLLIPOP_METRICS)))
    if not measures:
        measures = known_measures(data, data.headline_metrics)[: len(_LOLLIPOP_METRICS)]
    yield FigureMaker(
        "lollipop", "Lollipop plots", "performance", partial(lollipop, data, measures)
    )


def _figures_of_metric(data: ReportData, metric: str) -> Iterator[FigureMaker]:
    """Each of its measures in nested loops, as a heat map and against n."""
    for measure in measures_of(data, metric):
        section: Section = "tests" if measure.is_of_tests else "performance"
        kinds = _kinds_in_report(data, measure)
        figures = (
            ("nested_loop", "in every scenario", partial(nested_loop, data, measure)),
            ("grid", "as a heat map", partial(heat_map, data, [measure])),
            ("by_n", "against n", partial(against_n, data, [measure])),
        )
        for kind, phrase, draw in figures:
            name, title = f"{measure.name}_{kind}", f"{measure.title} {phrase}"
            yield FigureMaker(name, title, section, draw, is_in_report=kind in kinds)


def _kinds_in_report(data: ReportData, measure: Measure) -> list[str]:
    if not measure.cases:
        return []
    kinds = []
    its_curves = curves(measure.cases).values()
    only_n_varies = len(curves(data.cases)) == 1
    if (
        any(len(x) > 1 for x in its_curves)
        and len(its_curves) <= _MOST_CURVES
        and not only_n_varies
    ):
        kinds.append("by_n")
    # One measure of precision is enough for the whole grid.
    if measure.built_in == "model_se" or (
        measure.built_in == "empirical_se" and data.built_in("rmse")
    ):
        return kinds
    if (len(its_curves) or len(measure.cases)) >= _CASES_IN_A_HEAT_MAP:
        kinds.append("grid")
    if len(measure.cases) >= _CASES_IN_NESTED_LOOPS and len(varying_factors(measure.cases)) > 1:
        kinds.append("nested_loop")
    return kinds


def _figures_of_data(data: ReportData) -> list[FigureMaker]:
    """The figures that the run and the criteria stored. Of a criterion's sizes, the last."""
    makers = {}
    for figure in data.manifest.figures:
        name = figure["name"]
        draw = partial(stored_figure, figure["panels"], figure["caption"])
        makers[name] = FigureMaker(name, name.replace("_", " ").capitalize(), "data", draw)
    for result in data.criteria:
        title = f"{result.criterion} for {result.subject}"
        draw = partial(stored_figure, result.panels, f"{title}, with {result.size} synthetic rows.")
        name = f"criteria_{result.subject}_{result.criterion}"
        makers[name] = FigureMaker(name, title, "data", draw)
    return list(makers.values())


def _file_names(names: Sequence[str]) -> list[str]:
    """A name for each that is safe on any system, and distinct from the others."""
    file_names: list[str] = []
    for name in names:
        safe = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:_LONGEST_FILE_NAME] or "figure"
        candidates = chain([safe], (f"{safe}_{number}" for number in count(2)))
        file_names.append(next(x for x in candidates if x not in file_names))
    return file_names
