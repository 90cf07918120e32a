"""Claims on what the figures can't show: fits that fail, errors like rounding, and no truth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from simstudy.report.data import ROUNDING, Case, ReportData
from simstudy.report.findings.claim import Claim, Section
from simstudy.report.findings.examples import Example, few, leading
from simstudy.report.findings.scope import Scope
from simstudy.report.findings.wording import joined, percent, sentence


class Failures:
    """The estimators whose fits often fail in some of these cases.

    Attributes:
        rates: The share of replicates that fail, by estimator and then case. The worst is first.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        rates: dict[str, dict[Case, float]] = defaultdict(dict)
        for case in cases:
            for estimator, rate in case.frequent_failures().items():
                rates[estimator][case] = rate
        self.rates = dict(sorted(rates.items(), key=lambda item: -max(item[1].values())))

    def briefly(self, scope: Scope) -> str:
        """`a (fails in 20% of replicates) where n = 50.`"""
        examples = [Example(x, _extent(rates), list(rates)) for x, rates in self.rates.items()]
        text, count = leading(examples, scope, "; ")
        if rest := list(self.rates)[count:]:
            text += f". Fits often fail for {few(rest)} too"
        return sentence(text)

    def in_full(self, estimator: str, scope: Scope) -> str:
        """`fails in 20% of replicates where n = 50.`"""
        rates = self.rates[estimator]
        return sentence(_extent(rates), scope.of(rates))


def _extent(rates: Mapping[Case, float]) -> str:
    highest = percent(max(rates.values()))
    if highest == percent(min(rates.values())):
        return f"fails in {highest} of replicates"
    return f"fails in up to {highest} of replicates"


def frequent_failures(data: ReportData, cases: Sequence[Case]) -> Section:
    """Which estimators often fail in these cases, and where."""
    failures = Failures(cases)
    if not failures.rates:
        return Section.of("Failures")
    if _has_only_failures(data):
        return Section.of("Failures", "Every fit failed.")
    scope = Scope(data, data.cases)
    brief = joined("Beware of", failures.briefly(scope), "The figures leave out failed fits.")
    full = [joined(x, failures.in_full(x, scope)) for x in failures.rates]
    return Section.of("Failures", brief, full)


def rounding(data: ReportData) -> Section:
    """Where every error is so small that the comparisons may take it for rounding."""
    cases = [case for case in data.cases if case.errs_like_rounding]
    if not cases:
        return Section.of("Rounding")
    where = Scope(data, data.cases).briefly(cases)
    text = joined(
        sentence(f"Every RMSE is under {ROUNDING:g}", where),
        "Such errors may be only rounding, so a difference between them may go unseen.",
        "If the estimates are truly this small, rescale them.",
    )
    return Section.of("Rounding", text)


def no_truth(data: ReportData) -> list[Claim]:
    """If there are fits to judge, and no truth to judge them by."""
    if _has_only_failures(data) or any(case.ranks or data.truth(case) for case in data.cases):
        return []
    mend = 'Declare one under "estimands:"' if data.manifest.study else "Give one with --truth"
    return [Claim("No truth", f"Without a truth, nothing is known of bias or coverage. {mend}.")]


def _has_only_failures(data: ReportData) -> bool:
    return all(case.frequent_failures() == dict.fromkeys(case.estimators, 1) for case in data.cases)
