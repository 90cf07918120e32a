"""Claims on tests: the type I error under a true null, and apart from it the power."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from simstudy.report.alerts import listed
from simstudy.report.data import ReportData
from simstudy.report.findings.averages import Averages, comparable
from simstudy.report.findings.claim import Section
from simstudy.report.findings.departures import Departures, Ideal
from simstudy.report.findings.examples import MOST_EXAMPLES, few
from simstudy.report.findings.wording import joined, proportion, sentence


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
    """Which test has the most power, of those not shown to reject a true null too often."""
    label = data.built_in("rejection_rate")
    texts = []
    for cases in comparable(data.alternative_cases, label):
        too_liberal = {
            miss.estimator
            for miss in size.on("above")
            if any(case.estimand == cases[0].estimand for case in miss.cases)
        }
        averages = Averages(data, cases, label, kind="with an effect")
        texts.append(joined(*_power_sentences(averages, too_liberal)))
    if texts and not size.figures:
        texts[0] += " No scenario has a true null, so the type I error is not checked."
    return Section.of("Power", next(iter(texts), ""), texts)


def _power_sentences(averages: Averages, too_liberal: Collection[str]) -> Iterator[str]:
    fair = [estimator for estimator in averages.means if estimator not in too_liberal]
    unfair = [estimator for estimator in averages.means if estimator in too_liberal]
    shown = (fair or unfair)[: 2 * MOST_EXAMPLES]
    yield sentence("It is", averages.listing(shown, proportion) + averages.where)
    if unshown := len(fair or unfair) - len(shown):
        yield f"It is lower for {unshown} more."
    if len(fair) > 1:
        yield from _most_powerful(averages, fair)
    if unfair and fair:
        verb = "is" if len(unfair) == 1 else "are"
        yield f"{few(unfair)} {verb} left out, for rejecting a true null too often."
    elif unfair:
        yield "These figures flatter tests that reject a true null too often."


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
