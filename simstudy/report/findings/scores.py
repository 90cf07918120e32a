"""Claims on the measures that a study defines: its scores, own metrics and diagnostics.

Only the study's author knows which end of such a measure is good, so they are put in order and
not judged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from simstudy.report.data import Case, ReportData
from simstudy.report.findings.averages import Averages, comparable, first_of
from simstudy.report.findings.claim import Section
from simstudy.report.findings.examples import MOST_EXAMPLES
from simstudy.report.findings.wording import figure, joined, sentence


def scores(data: ReportData) -> list[Section]:
    """A section for each of the study's own measures."""
    return [Section.of(label, *_in_order(data, label, data.cases)) for label in data.own_measures]


def unexplained_rejections(data: ReportData) -> Section:
    """The rejection rates of the cases in which it is not known whether the null is true."""
    cases = data.unexplained_cases
    if not cases:
        return Section.of("Rejection rate")
    label = data.built_in("rejection_rate")
    return Section.of("Rejection rate", *_in_order(data, label, cases, _why_unexplained(data)))


def _why_unexplained(data: ReportData) -> str:
    consequence = "so this is not called a type I error or a power"
    for case in data.unexplained_cases:
        has_truths = any(np.isfinite(rows.truth).any() for rows in data.fits(case).values())
        if not (has_truths or data.truth(case)):
            mend = "A truth, given with --truth,"
            if data.manifest.study:
                mend = f'A truth for {case.estimand} under "estimands:"'
            unknown = "Whether the null is true there is not known"
            return f"{unknown}, {consequence}. {mend} would settle it."
    return f"The null is not shown to be always true there, or always false, {consequence}."


def _in_order(
    data: ReportData, label: str, cases: Sequence[Case], remark: str = ""
) -> tuple[str, list[str]]:
    """The text on the first group of comparable cases, and on every group."""
    groups = (Averages(data, group, label) for group in comparable(cases, label))
    texts = [joined(*_sentences(averages), remark) for averages in groups]
    return first_of(texts), texts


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
