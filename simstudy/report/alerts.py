"""What a reader must know before trusting a summary: what it lacks, and what failed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from simstudy.report.data import ReportData
from simstudy.results.criteria import differs
from simstudy.results.display import scenario_text
from simstudy.results.failures import FailureGroup

LOWER_BOUND = (
    "Take bias under a learned simulator as a lower bound: it keeps only the confounding that it "
    "could learn from the table."
)
_MOST_FAILURE_LINES = 8
_MOST_FAILING_ESTIMATORS = 2
_MOST_NAMES = 6


def listed(names: Sequence[str], conjunction: str = "and") -> str:
    """`a, b and c`. A long list ends in `and 5 more`."""
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def partial_warning(data: ReportData) -> str:
    """The sentence that heads every table of a study that is not finished."""
    return (
        f"PARTIAL: this summary is partial, with {data.index.fits_done:,} "
        f"of {data.index.fits_total:,} fits done."
    )


def terminal_warnings(data: ReportData) -> list[str]:
    """The lines under the summary in a terminal or a notebook."""
    lines = [*_summary_warnings(data), *_discredited_advice(data)]
    for group in data.index.failures[:_MOST_FAILURE_LINES]:
        first_line = group.message.partition("\n")[0]
        lines.append(
            f"{group.estimator}: {group.count} x {group.status}: "
            f"{first_line} [first: {scenario_text(group.first)}]"
        )
    if len(data.index.failures) > _MOST_FAILURE_LINES:
        lines.append("More kinds of failure or warning are in estimates.parquet.")
    return lines


def page_alerts(data: ReportData) -> list[str]:
    """The sentences that come before any finding in `report.html`."""
    return [*_summary_warnings(data), *_failed_fits(data), *_failed_criteria(data)]


def _summary_warnings(data: ReportData) -> Iterator[str]:
    if data.index.partial:
        yield partial_warning(data)
    yield from data.index.warnings
    for result in data.criteria:
        if result.failure:
            yield f"{result.criterion} could not be computed for {result.subject}: {result.failure}"
    imprecise = sum(x.imprecise and x.settled for x in data.manifest.scenarios)
    if imprecise:
        yield f'{imprecise} scenario(s) reached "max" short of the precision asked.'


def _discredited_advice(data: ReportData) -> Iterator[str]:
    for result in data.criteria:
        if result.discredits_advice:
            yield f"{result.subject} fails {result.criterion}. Its figures may hide a bias."


def _failed_fits(data: ReportData) -> Iterator[str]:
    by_estimator: dict[str, list[FailureGroup]] = defaultdict(list)
    for group in data.index.failures:
        if not group.is_warning:
            by_estimator[group.estimator].append(group)
    counts = {x: sum(group.count for group in groups) for x, groups in by_estimator.items()}
    by_count = sorted(counts, key=lambda estimator: -counts[estimator])
    for estimator in by_count[:_MOST_FAILING_ESTIMATORS]:
        cause = by_estimator[estimator][0].message.partition("\n")[0]
        if counts[estimator] == 1:
            yield f"{estimator} failed once, with: {cause}"
        else:
            yield f"{estimator} failed {counts[estimator]:,} times, most often with: {cause}"
    if others := by_count[_MOST_FAILING_ESTIMATORS:]:
        yield f"Fits of {listed(others)} failed too; the causes are listed below."

    warned = dict.fromkeys(group.estimator for group in data.index.failures if group.is_warning)
    if warned:
        yield f"There were warnings from {listed(list(warned))}; they are listed below."


def _failed_criteria(data: ReportData) -> Iterator[str]:
    """The findings say what these failures mean."""
    by_subject: dict[str, dict[str, None]] = defaultdict(dict)
    for result in data.criteria:
        if any(map(differs, result.findings)):
            by_subject[result.subject][result.criterion] = None
    failures = [f"{x} fails {listed(list(criteria))}" for x, criteria in by_subject.items()]
    if failures:
        yield f"{'; '.join(failures)}."
