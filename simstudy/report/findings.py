"""What was found, in sentences. A difference is called only beyond its Monte Carlo error."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist

from simstudy.report.material import Case, ReportData
from simstudy.results.display import Row, failed_criterion, is_known, judged, rounded

_NAMED = 6


def threshold(comparisons: int) -> float:
    """In Monte Carlo errors: a 5% level, shared among the comparisons by Bonferroni's rule."""
    return NormalDist().inv_cdf(1 - 0.025 / max(comparisons, 1))


def listed(names: Sequence[str]) -> str:
    names = (
        [*names[:_NAMED], f"{len(names) - _NAMED} more"] if len(names) > _NAMED + 1 else list(names)
    )
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _how_often(count: int, total: int) -> str:
    return (
        ""
        if total == 1
        else f" in all {total} cases"
        if count == total
        else f" in {count} of {total} cases"
    )


def _at(case: Case) -> str:
    return f" at {case.title()}" if case.title() else ""


def alerts(material: ReportData) -> list[str]:
    """Gaps, failures and failed criteria, which come before any finding."""
    found, failed = material.gaps(), Counter[str]()
    for trouble in material.state.failures:
        failed[trouble.estimator] += trouble.count * (trouble.status != "warning")
    for label, count in (+failed).items():
        cause = next(
            x for x in material.state.failures if x.estimator == label and x.status != "warning"
        )
        found.append(f"{label} failed {count:,} time(s), most often with: {cause.message}")
    warned = list(
        dict.fromkeys(x.estimator for x in material.state.failures if x.status == "warning")
    )
    found += (
        [f"There were warnings from {listed(warned)}; they are listed below."] if warned else []
    )
    for verdict in material.manifest.criteria:
        if bad := [
            x["column"] or x["statistic"] for x in verdict["findings"] if failed_criterion(x)
        ]:
            name = judged(verdict)
            found.append(
                f"{name} fails {verdict['criterion']} with {verdict['size']} "
                f"synthetic rows, on {listed(bad)}."
            )
    return found


def findings(material: ReportData) -> list[str]:
    manifest = material.manifest

    def is_null(case: Case) -> bool:
        truth = manifest.truths.get(case.scenario.law, {}).get(case.estimand, [math.nan])[0]
        null = manifest.null_value(case.scenario, case.estimand)
        return bool(abs(truth - null) < 1e-12)

    def binomial(share: float) -> Callable[[Row], float]:
        return lambda row: math.sqrt(share * (1 - share) / row["used"])

    nulls = [case for case in material.cases if is_null(case)]
    level, alpha, cases = manifest.level, manifest.alpha, material.cases
    return [
        *_lowest_error(material),
        *_departures(cases, "bias", 0, lambda row: row["mcse"], "is biased", "No bias can be seen"),
        *_departures(
            cases,
            "coverage",
            level,
            binomial(level),
            f"has coverage other than {level:g}",
            f"Coverage cannot be told from {level:g}",
        ),
        *_departures(
            nulls,
            "rejection_rate",
            alpha,
            binomial(alpha),
            f"has a test size other than {alpha:g}",
            f"The test's size cannot be told from {alpha:g}",
        ),
        *_realism(material),
    ]


def _departures(
    cases: Sequence[Case],
    metric: str,
    ideal: float,
    error: Callable[[Row], float],
    fault: str,
    sound: str,
) -> Iterator[str]:
    by_estimator: dict[str, list[tuple[Case, Row]]] = {}
    for case in cases:
        for label, row in case.known(metric).items():
            if is_known(row["mcse"]):
                by_estimator.setdefault(label, []).append((case, row))
    limit, clear = threshold(sum(map(len, by_estimator.values()))), []
    for label, pairs in by_estimator.items():
        off = [
            (x, row) for x, row in pairs if abs(row["value"] - ideal) > limit * error(row) + 1e-12
        ]
        if not off:
            clear.append(label)
            continue
        case, row = max(off, key=lambda pair: abs(pair[1]["value"] - ideal))
        worst = "at worst " * (len(off) > 1) + rounded(row["value"], row["mcse"])
        yield f"{label} {fault}{_how_often(len(off), len(pairs))}: {worst}{_at(case)}."
    if clear:
        yield f"{sound} for {listed(clear)}."


def _lowest_error(material: ReportData) -> Iterator[str]:
    """By differences that are paired by replicate."""
    gaps = {}
    for row in material.table("comparisons"):
        if row["metric"] == "mse":
            *keys, estimand, first, second = list(row.values())[: list(row).index("metric")]
            z = row["value"] / row["mcse"] if row["mcse"] else 0.0
            gaps[*keys, estimand, first, second], gaps[*keys, estimand, second, first] = z, -z
    leaders, total = Counter[tuple[str, ...]](), 0
    for case in material.cases:
        rows = case.known("rmse") or case.known("mse")
        if len(rows) > 1:
            best = min(rows, key=lambda k: rows[k]["value"])
            key = (*case.scenario.keys.values(), case.estimand)
            limit, total = threshold(len(rows) * (len(rows) - 1) // 2), total + 1
            leaders[
                tuple(k for k in rows if k == best or gaps.get((*key, k, best), 0) <= limit)
            ] += 1
    for names, count in leaders.most_common(4):
        if len(names) == 1:
            yield f"{names[0]} has the lowest mean squared error{_how_often(count, total)}."
        else:
            yield (
                f"{listed(names)} cannot be told apart for the lowest mean "
                f"squared error{_how_often(count, total)}."
            )


def _realism(material: ReportData) -> Iterator[str]:
    by_generator: dict[str, list[Row]] = {}
    for verdict in material.manifest.criteria:
        by_generator.setdefault(judged(verdict), []).extend(verdict["findings"])
    for name, found in by_generator.items():
        if not any(map(failed_criterion, found)):
            yield f"No criterion's test tells the rows of {name} from genuine ones."
        for row in (row for row in found if row["statistic"] == "auc"):
            yield (
                f"A classifier's AUC on the rows of {name} is {row['value']:.2f}, "
                f"and {row['genuine']:.2f} on genuine rows."
            )
