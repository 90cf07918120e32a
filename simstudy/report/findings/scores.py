"""Claims on the measures that a study defines: its scores, own metrics and diagnostics.

Only the study's author knows which end of such a measure is good, so they are put in order and
not judged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from simstudy.report.data import Case, ReportData
from simstudy.report.findings.averages import Averages, comparable
from simstudy.report.findings.claim import Section
from simstudy.report.findings.examples import MOST_EXAMPLES
from simstudy.report.findings.wording import figure, joined, sentence
from simstudy.results.expression_metric import is_expression


def own_measures(data: ReportData) -> list[str]:
    """The labels of the scores, of the study's own metrics, and of diagnostics that are answers."""
    manifest = data.manifest
    expressions = [label for label, entry in manifest.metrics.items() if is_expression(entry)]
    labels = [*manifest.scores, *manifest.own_metrics, *expressions, *data.index.answers]
    return [label for label in dict.fromkeys(labels) if data.cases_with(label)]


def scores(data: ReportData) -> list[Section]:
    """A section for each of those measures."""
    return [Section.of(label, *_in_order(data, label, data.cases)) for label in own_measures(data)]


def unexplained_rejections(data: ReportData) -> Section:
    """The rejection rates of the cases in which it is not known whether the null is true."""
    label = data.built_in("rejection_rate")
    known = {*data.null_cases, *data.alternative_cases}
    cases = [case for case in data.cases_with(label) if case not in known]
    if not cases:
        return Section.of("Rejection rate")
    advice = (
        "Whether the null is true there is not known, so this is not called a type I error or a "
        f'power. A truth for {cases[0].estimand} under "estimands:" would settle it.'
    )
    return Section.of("Rejection rate", *_in_order(data, label, cases, advice))


def _in_order(
    data: ReportData, label: str, cases: Sequence[Case], remark: str = ""
) -> tuple[str, list[str]]:
    """The text on the first group of comparable cases, and on every group."""
    groups = (Averages(data, group, label) for group in comparable(cases, label))
    texts = [joined(*_sentences(averages), remark) for averages in groups]
    return next(iter(texts), ""), texts


def _sentences(averages: Averages) -> Iterator[str]:
    estimators = list(averages.means)
    highest, lowest = estimators[0], estimators[-1]
    if len(estimators) <= MOST_EXAMPLES + 1:
        yield sentence("It is", averages.listing(estimators, figure) + averages.where)
    else:
        top, bottom = (averages.listing([x], figure) for x in (highest, lowest))
        yield sentence(f"It runs from {bottom} to {top}{averages.where}")
    if highest == lowest:
        return
    if not averages.is_above(highest, lowest):
        yield "Monte Carlo error could explain the differences."
    elif where := averages.reversals(highest, lowest):
        yield f"But it is higher for {lowest} than for {highest} {where}."
