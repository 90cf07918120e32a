"""Which claims come first, which depends on what kind of study it is."""

from __future__ import annotations

from simstudy.report.data import ReportData
from simstudy.report.findings import cautions, factors, scores, testing, validity
from simstudy.report.findings.claim import Claim, Findings, Section
from simstudy.report.findings.simulators import simulators
from simstudy.report.findings.standings import MARGIN_TEXT, Standings
from simstudy.results.criteria import CRITERION_ALPHA
from simstudy.results.ranking import MOST_FAILURE_RATE

_MOST_IN_THE_ANSWER = 6


def findings(data: ReportData) -> Findings:
    """What a study found: the answer to what its metrics ask, and then the details."""
    coverage, size = validity.coverage_departures(data), testing.size_departures(data)
    standings = Standings(data, coverage)
    ranking = standings.section()
    bias, intervals = validity.bias(data), validity.intervals(coverage)
    tests = [testing.type_one_error(size), testing.power(data, size)]
    rejections = scores.unexplained_rejections(data)
    posteriors = [validity.posteriors(data), validity.against_the_reference(data)]
    own = scores.scores(data)

    if data.is_about_estimates:
        leading = [ranking if ranking.brief else bias, intervals]
        if data.lists_its_metrics:
            leading = [*posteriors, *leading]
        if size.figures:
            leading += tests
        leading += own
    else:
        leading = [*tests, rejections, *posteriors, *own, intervals]
        if not _brief(*leading):
            leading = [ranking]

    # Where the ranking is in the answer, it says what fails in the cases that it covers.
    covered = set(standings.cases if ranking in leading else ())
    failures = cautions.frequent_failures(data, [x for x in data.cases if x not in covered])
    what_matters, simulator = _what_matters(data), simulators(data)
    closing = _brief(failures, cautions.rounding(data), what_matters)
    answer = _with_verdict(data, _first_screen(data, _brief(*leading), closing), simulator)

    sections = [ranking, bias, intervals, *tests, rejections, *posteriors, *own, failures]
    details = [claim for section in (*sections, what_matters, simulator) for claim in section.full]
    return Findings(answer, [claim for claim in details if claim not in answer], _method(data))


def _brief(*sections: Section) -> list[Claim]:
    return [claim for section in sections for claim in section.brief]


def _first_screen(data: ReportData, leading: list[Claim], closing: list[Claim]) -> list[Claim]:
    """As many of the leading claims as leave room for the closing ones."""
    if not leading:
        return [*cautions.no_truth(data), *closing]
    return [*leading[: _MOST_IN_THE_ANSWER - len(closing)], *closing]


def _with_verdict(data: ReportData, claims: list[Claim], simulator: Section) -> list[Claim]:
    """The verdict on a simulator comes last, unless it discredits the other claims."""
    if any(result.discredits_advice for result in data.criteria):
        return [*simulator.brief, *claims]
    return [*claims, *simulator.brief]


def _what_matters(data: ReportData) -> Section:
    """The factors' effects on the study's main measure."""
    if data.is_about_estimates:
        return factors.on_rmse(data)
    rejection_rate = data.built_in("rejection_rate")
    if data.alternative_cases:
        return factors.on_measure("power", rejection_rate, data.alternative_cases)
    if data.null_cases:
        return factors.on_measure("the type I error", rejection_rate, data.null_cases)
    label = next(iter(data.own_measures), rejection_rate)
    return factors.on_measure(label, label, data.cases)


def _method(data: ReportData) -> str:
    if not data.cases:
        return f"A criterion finds a fault where its adjusted p-value is under {CRITERION_ALPHA}."
    sentences = []
    if any(len(case.ranks) > 1 for case in data.cases):
        sentences.append(
            "Estimators are ranked by RMSE in each scenario, on the same replicates. One is best "
            f"if it is shown to be the lowest or within {MARGIN_TEXT} of it, worse if it is shown "
            f"to be over {MARGIN_TEXT} above another, and otherwise unclear, which is not a tie. "
            f"One that fails in over {MOST_FAILURE_RATE:.0%} of replicates is never best."
        )
    refits = ", combined with its SD over the refits," if data.manifest.has_refits else ""
    which = "Any other" if sentences else "A"
    sentences.append(
        f"{which} difference is called only where it exceeds its Monte Carlo error{refits} at "
        "the 5% level, after Bonferroni's correction. Where a claim counts scenarios and does not "
        "name them all, the table of performance has each one."
    )
    if len({case.estimand for case in data.cases}) > 1:
        sentences.append("A case is one estimand in one scenario.")
    return " ".join(sentences)
