"""Claims on tests: the type I error under a true null, and apart from it the power."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from simstudy.report.alerts import listed
from simstudy.report.data import Case, ReportData
from simstudy.report.findings.averages import Averages, comparable, first_of
from simstudy.report.findings.cautions import Failures
from simstudy.report.findings.claim import Section
from simstudy.report.findings.departures import Departures, Ideal
from simstudy.report.findings.examples import MOST_EXAMPLES, few_are
from simstudy.report.findings.wording import joined, proportion, sentence, subject


def size_departures(data: ReportData) -> Departures:
    """Each test's rejection rate under a true null, against alpha."""
    alpha = data.manifest.alpha
    nominal = Ideal(
        "rejection_rate",
        alpha,
        above="rejects a true null too often",
        below="rejects a true null less often than it may",
        met=f"The type I error cannot be told from {alpha:g}",
        withdrawn="A wrong type I error cannot be ruled out",
        is_proportion=True,
        text=proportion,
    )
    return Departures(data, nominal, data.null_cases, kind="with a true null")


def type_one_error(size: Departures) -> Section:
    """Which tests reject a true null too often, and where."""
    if not size.figures:
        return Section.of("Type I error")
    alpha = f"{size.ideal.value:g}"
    if too_high := size.on("above"):
        brief = joined(size.briefly(f"It is over {alpha}", too_high), size.the_others(too_high))
    else:
        brief = f"No test is shown to exceed {alpha}. " + size.overall("The rate")
    return Section.of("Type I error", brief, size.in_full())


def power(data: ReportData, size: Departures) -> Section:
    """Which test has the most power, of those that hold their size and seldom fail."""
    label = data.built_in("rejection_rate")
    texts = []
    for cases in comparable(data.alternative_cases, label):
        faults = dict.fromkeys(Failures(cases).rates, "failing often")
        faults |= dict.fromkeys(_too_liberal(size, cases), "rejecting a true null too often")
        averages = Averages(data, cases, label, kind="with an effect")
        texts.append(joined(*_power_sentences(averages, faults)))
    if texts and not size.figures:
        texts[0] += " No scenario has a true null, so the type I error is not checked."
    return Section.of("Power", first_of(texts), texts)


def _too_liberal(size: Departures, cases: Sequence[Case]) -> Iterator[str]:
    """The tests that exceed alpha for the cases' estimand, or for any if its null is never true."""
    estimand = cases[0].estimand
    for miss in size.on("above"):
        is_checked = any(case.estimand == estimand for case in size.figures[miss.estimator])
        if not is_checked or any(case.estimand == estimand for case in miss.cases):
            yield miss.estimator


def _power_sentences(averages: Averages, faults: Mapping[str, str]) -> Iterator[str]:
    """`faults` says what keeps each of some tests from a fair comparison."""
    fair = [estimator for estimator in averages.means if estimator not in faults]
    compared = fair or list(averages.means)
    shown = compared[: 2 * MOST_EXAMPLES]
    yield sentence("It is", averages.listing(shown, proportion) + averages.where)
    if unshown := len(compared) - len(shown):
        yield f"It is no higher for {unshown} more."
    if len(fair) > 1:
        yield from _most_powerful(averages, fair)
    for fault in dict.fromkeys(faults.values()):
        unfair = [estimator for estimator in averages.means if faults.get(estimator) == fault]
        if unfair and fair:
            yield f"{few_are(unfair)} left out, for {fault}."
        elif unfair:
            yield f"{subject(unfair, 'is', 'are')} flattered by {fault}."


def _most_powerful(averages: Averages, estimators: Sequence[str]) -> Iterator[str]:
    first, *others = estimators
    near = [other for other in others if not averages.is_above(first, other)]
    if near:
        yield f"No difference is shown between {first} and {listed(near, 'or')}."
    else:
        yield f"The lead of {first} is beyond Monte Carlo error."
    for other in others:
        if where := averages.reversals(first, other):
            yield f"But {other} has more than {first} {where}."
            break
