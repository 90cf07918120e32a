"""Which claims come first, which depends on what kind of study it is."""

from __future__ import annotations

from simstudy.report.data import ReportData
from simstudy.report.findings import factors, scores, testing, validity
from simstudy.report.findings.claim import Claim, Findings, Section
from simstudy.report.findings.simulators import simulators
from simstudy.report.findings.standings import Standings
from simstudy.results.ranking import MARGIN, MOST_FAILURE_RATE

_MOST_IN_THE_ANSWER = 6


def findings(data: ReportData) -> Findings:
    """What a study found: the answer to what its metrics ask, and then the details."""
    coverage, size = validity.coverage_departures(data), testing.size_departures(data)
    ranking = Standings(data, coverage).section()
    bias, intervals = validity.bias(data), validity.intervals(coverage)
    type_one_error, power = testing.type_one_error(size), testing.power(data, size)
    rejections = scores.unexplained_rejections(data)
    posteriors = [validity.posteriors(data), validity.against_the_reference(data)]
    own = scores.scores(data)
    simulator = simulators(data)
    what_matters = _what_matters(data)

    if _is_about_estimates(data):
        first = [ranking] if ranking.brief else [bias]
        # By default a study has every metric, but only one that lists these asks about them.
        if data.manifest.study.get("metrics"):
            first = [*posteriors, *first]
        on_tests = [type_one_error, power] if type_one_error.brief else []
        leading = [*first, intervals, *on_tests, *own]
    else:
        leading = [type_one_error, power, rejections, *posteriors, *own, intervals]
        if not any(section.brief for section in leading):
            leading = [ranking]

    answer = _brief(*leading)[: _MOST_IN_THE_ANSWER - len(what_matters.brief)]
    if not answer and _lacks_a_truth(data):
        answer = [_no_truth(data)]
    answer += what_matters.brief
    is_discredited = any(result.discredits_advice for result in data.criteria)
    answer = [*simulator.brief, *answer] if is_discredited else [*answer, *simulator.brief]

    sections = [ranking, bias, intervals, type_one_error, power, rejections, *posteriors, *own]
    details = [claim for section in (*sections, what_matters, simulator) for claim in section.full]
    return Findings(answer, [claim for claim in details if claim not in answer], _method(data))


def _brief(*sections: Section) -> list[Claim]:
    return [claim for section in sections for claim in section.brief]


def _no_truth(data: ReportData) -> Claim:
    mend = 'Declare one under "estimands:"' if data.manifest.study else "Give one with --truth"
    return Claim("No truth", f"Without a truth, nothing is known of bias or coverage. {mend}.")


def _lacks_a_truth(data: ReportData) -> bool:
    """Whether there are figures but no truth. Where every fit failed, the alerts say why."""
    has_figures = any(data.cases_with(metric) for metric in data.metrics)
    return has_figures and not any(case.ranks or data.truth(case) for case in data.cases)


def _is_about_estimates(data: ReportData) -> bool:
    """Whether some estimates have truths, and the study asks how near they come."""
    asks = any(map(data.built_in, ("rmse", "mse", "bias", "relative_mse")))
    return asks and any(case.ranks for case in data.cases)


def _what_matters(data: ReportData) -> Section:
    """The factors' effects on the study's main measure."""
    if _is_about_estimates(data):
        return factors.on_rmse(data)
    rejection_rate = data.built_in("rejection_rate")
    if data.alternative_cases:
        return factors.on_measure("power", rejection_rate, data.alternative_cases)
    if data.null_cases:
        return factors.on_measure("the type I error", rejection_rate, data.null_cases)
    label = next(iter(scores.own_measures(data)), rejection_rate)
    return factors.on_measure(label, label, data.cases)


def _method(data: ReportData) -> str:
    if not data.cases:
        return "A criterion finds a fault where its adjusted p-value is under 0.05."
    sentences = []
    if any(len(case.ranks) > 1 for case in data.cases):
        margin = f"{MARGIN - 1:.0%}"
        sentences.append(
            f"Estimators are ranked by RMSE in each scenario, on the same replicates. One is best "
            f"if it is shown to be the lowest or within {margin} of it, worse if it is shown to be "
            f"over {margin} above another, and otherwise unclear, which is not a tie. One that "
            f"fails in over {MOST_FAILURE_RATE:.0%} of replicates is never best."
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
