"""What was found, in sentences. A difference is called only beyond its errors.

Those are the Monte Carlo error and, with refits, the whole of the SD over them. It is not divided
by the root of their number, since they all learn from one table, and a few give it only roughly.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import attrs

from simstudy.interfaces import Finding
from simstudy.report.alerts import LOWER_BOUND, listed
from simstudy.report.data import Case, Performance, ReportData
from simstudy.results.criteria import differs
from simstudy.results.display import refit_sd_of, rounded

#: The chance of calling any difference in a family of comparisons where there is none.
_FAMILYWISE_ALPHA = 0.05
#: Numbers that are this close are equal but for rounding.
_TOLERANCE = 1e-12
_MOST_SENTENCES_ON_MSE = 4


def findings(data: ReportData) -> list[str]:
    """Sentences on mean squared error, bias, coverage, the tests' size, and the criteria."""
    confidence, alpha = data.manifest.level, data.manifest.alpha
    no_bias = _Ideal(
        "bias",
        0,
        missed="is biased",
        met="No bias can be seen",
        withdrawn="Bias cannot be ruled out",
    )
    nominal_coverage = _Ideal(
        "coverage",
        confidence,
        missed=f"has coverage other than {confidence:g}",
        met=f"Coverage cannot be told from {confidence:g}",
        withdrawn="Wrong coverage cannot be ruled out",
        is_proportion=True,
    )
    nominal_size = _Ideal(
        "rejection_rate",
        alpha,
        missed=f"has a test size other than {alpha:g}",
        met=f"The test's size cannot be told from {alpha:g}",
        withdrawn="A wrong test size cannot be ruled out",
        is_proportion=True,
    )
    null_cases = [case for case in data.cases if _null_is_true(data, case)]
    judged = [(no_bias, data.cases), (nominal_coverage, data.cases), (nominal_size, null_cases)]
    discredited = {x.generator: x.criterion for x in data.criteria if x.discredits_advice}
    sentences = list(_lowest_mse(data))
    for ideal, cases in judged:
        if ideal.metric not in data.index.diagnostics:  # One of that name may mean anything.
            sentences += _departures(ideal, cases, discredited)
    if any(case.scenario.is_learned and case.known("bias") for case in data.cases):
        sentences.append(LOWER_BOUND)
    return [*sentences, *_realism(data)]


def critical_value(comparisons: int) -> float:
    """The z beyond which one of so many two-sided comparisons is called, by Bonferroni's rule."""
    return NormalDist().inv_cdf(1 - _FAMILYWISE_ALPHA / 2 / max(comparisons, 1))


@attrs.frozen
class _Ideal:
    """The value that a metric should have, and what to say when it is missed or met.

    `withdrawn` is said in place of `met` under a simulator whose advice has failed a criterion.
    """

    metric: str
    value: float
    missed: str
    met: str
    withdrawn: str
    is_proportion: bool = False

    def distance(self, performance: Performance) -> float:
        return abs(performance.value - self.value)

    def is_missed(self, performance: Performance, critical_z: float, refit_sd: float) -> bool:
        mcse = performance.mcse
        if self.is_proportion:  # As in a score test: the observed error is 0 at 0% and at 100%.
            mcse = math.sqrt(self.value * (1 - self.value) / performance.used)
        return self.distance(performance) > critical_z * math.hypot(mcse, refit_sd) + _TOLERANCE


def _null_is_true(data: ReportData, case: Case) -> bool:
    truth_and_se = data.truth(case)
    if not truth_and_se:
        return False
    null_value = data.manifest.null_value(case.scenario, case.estimand)
    return abs(truth_and_se[0] - null_value) < _TOLERANCE


def _departures(
    ideal: _Ideal, cases: Sequence[Case], discredited: Mapping[str, str]
) -> Iterator[str]:
    """A sentence for each estimator that misses the ideal, and one for all those that meet it.

    `discredited` holds the criterion that a generator's advice has failed, by the generator.
    """
    by_estimator: dict[str, dict[Case, Performance]] = defaultdict(dict)
    for case in cases:
        for estimator, performance in case.known(ideal.metric).items():
            if not math.isnan(performance.mcse):
                by_estimator[estimator][case] = performance
    critical_z = critical_value(sum(map(len, by_estimator.values())))

    sound, unsettled = [], []
    for estimator, by_case in by_estimator.items():
        distances = {
            case: ideal.distance(performance)
            for case, performance in by_case.items()
            if ideal.is_missed(performance, critical_z, performance.refit_sd)
        }
        if not distances:
            if any(ideal.is_missed(x, critical_z, refit_sd=0) for x in by_case.values()):
                unsettled.append(estimator)
            else:
                sound.append(estimator)
            continue
        worst = max(distances, key=lambda case: distances[case])
        example = rounded(by_case[worst].value, by_case[worst].mcse)
        if len(distances) > 1:
            example = f"at worst {example}"
        if worst.title():
            example = f"{example} at {worst.title()}"
        yield f"{estimator} {ideal.missed}{_how_often(len(distances), len(by_case))}: {example}."
    for estimator in unsettled:
        yield f"Whether {estimator} {ideal.missed} depends on which simulator is learned."
    generators = dict.fromkeys(case.scenario.generator for x in sound for case in by_estimator[x])
    failures = [f"{x} fails {discredited[x]}" for x in generators if x in discredited]
    if failures:
        yield f"{ideal.withdrawn} for {listed(sound)}, since {listed(failures)}."
    elif sound:
        yield f"{ideal.met} for {listed(sound)}."


def _lowest_mse(data: ReportData) -> Iterator[str]:
    """Which estimators have the lowest mean squared error, by differences paired by replicate."""
    z_scores = _mse_z_scores(data)
    metrics = [name for name in ("rmse", "mse") if name not in data.index.diagnostics]
    leaders: Counter[tuple[str, ...]] = Counter()
    for case in data.cases:
        errors = next(filter(None, map(case.known, metrics)), {})
        if len(errors) < 2:
            continue
        best = min(errors, key=lambda estimator: errors[estimator].value)
        critical_z = critical_value(math.comb(len(errors), 2))
        z_of_pair = z_scores.get((*case.scenario.keys.values(), case.estimand), {})
        as_low = tuple(x for x in errors if z_of_pair.get((x, best), 0) <= critical_z)
        leaders[as_low] += 1

    for names, count in leaders.most_common(_MOST_SENTENCES_ON_MSE):
        how_often = _how_often(count, leaders.total())
        if len(names) == 1:
            yield f"{names[0]} has the lowest mean squared error{how_often}."
        else:
            yield (
                f"{listed(names)} cannot be told apart for the lowest mean "
                f"squared error{how_often}."
            )


def _mse_z_scores(data: ReportData) -> dict[tuple[Any, ...], dict[tuple[str, str], float]]:
    """MSE(first) - MSE(second) in standard errors, by case and then by `(first, second)`."""
    z_scores: dict[tuple[Any, ...], dict[tuple[str, str], float]] = defaultdict(dict)
    for row in data.rows("comparisons"):
        if row["metric"] == "mse":
            z = row["value"] / math.hypot(row["mcse"], refit_sd_of(row)) if row["mcse"] else 0.0
            z_of_pair = z_scores[tuple(row[name] for name in (*data.key_names, "estimand"))]
            z_of_pair[row["estimator"], row["versus"]] = z
            z_of_pair[row["versus"], row["estimator"]] = -z
    return z_scores


def _realism(data: ReportData) -> Iterator[str]:
    """Which generators pass every criterion, and how well a classifier spots their rows."""
    by_generator: dict[str, list[Finding]] = defaultdict(list)
    for result in data.criteria:
        if not result.judges_advice:
            by_generator[result.subject] += result.findings
    incomplete = {x.subject for x in data.criteria if x.failure or x.discredits_advice}
    for generator, its_findings in by_generator.items():
        if generator not in incomplete and not any(map(differs, its_findings)):
            yield f"No criterion's test tells the rows of {generator} from genuine ones."
        for finding in its_findings:
            if finding.statistic == "auc":
                yield (
                    f"A classifier's AUC on the rows of {generator} is {finding.value:.2f}, "
                    f"and {finding.genuine:.2f} on genuine rows."
                )


def _how_often(count: int, total: int) -> str:
    if total == 1:
        return ""
    if count == total:
        return f" in all {total} cases"
    return f" in {count} of {total} cases"
