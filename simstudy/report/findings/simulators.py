"""Whether to trust a simulator that was learned from a real table, in a newcomer's words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from simstudy.interfaces import Finding
from simstudy.report.alerts import LOWER_BOUND, listed
from simstudy.report.data import ReportData
from simstudy.report.findings.claim import Claim, Section
from simstudy.results.criteria import CriterionRecord, differs
from simstudy.results.display import is_known

_TOPIC = "The simulator"
#: The built-in criteria that ask whether synthetic rows are too near the training rows.
_ON_COPYING = ("copies", "nearest_neighbor")
#: `discriminator` has no test. An AUC that is this far over that of genuine rows is a fault.
_TELLING_AUC = 0.1
_MOST_IN_BRIEF = 2


def simulators(data: ReportData) -> Section:
    """A verdict on each generator that was judged or learned, with the least trusted first."""
    by_subject: dict[str, list[CriterionRecord]] = defaultdict(list)
    for result in data.criteria:
        by_subject[result.subject].append(result)
    judged = {result.generator for result in data.criteria}
    learned = [x.generator for x in data.manifest.scenarios if x.is_learned]
    by_subject |= {generator: [] for generator in learned if generator not in judged}

    verdicts = [_Verdict(data, subject, results) for subject, results in by_subject.items()]
    verdicts.sort(key=lambda verdict: (not verdict.gaps, not verdict.is_unrealistic))
    brief = [verdict.text() for verdict in verdicts[:_MOST_IN_BRIEF]]
    if others := [verdict.subject for verdict in verdicts[_MOST_IN_BRIEF:]]:
        brief[-1] += f" The report's findings also judge {listed(others)}."
    full = [verdict.text(in_full=True) for verdict in verdicts]
    if any(case.scenario.is_learned and case.ranks for case in data.cases):
        brief[-1] += " Real biases may be larger than those shown here."
        full.append(LOWER_BOUND)
    return Section([Claim(_TOPIC, text) for text in brief], [Claim(_TOPIC, x) for x in full])


class _Verdict:
    """What the criteria found of one generator.

    Attributes:
        subject: The generator, with its setting.
        gaps: The estimators that behave otherwise on the real table than on its tables.
    """

    def __init__(self, data: ReportData, subject: str, results: Sequence[CriterionRecord]) -> None:
        self.subject = subject
        self._results = results
        self.gaps: list[str] = []
        self._columns: list[str] = []
        self._jointly: list[str] = []
        self._copies = False
        self._auc: Finding | None = None
        for result in results:
            self._add(result, data.criterion_name(result.criterion))

    def _add(self, result: CriterionRecord, criterion: str) -> None:
        if criterion == "discriminator" and result.findings:
            self._auc = result.findings[0]
        for finding in filter(differs, result.findings):
            if result.judges_advice:
                self.gaps.append(finding.column or finding.statistic)
            elif criterion in _ON_COPYING:
                self._copies = self._copies or _is_too_near(finding, criterion)
            elif finding.column:
                self._columns.append(finding.column)
            else:
                self._jointly.append(result.criterion)

    @property
    def is_unrealistic(self) -> bool:
        """Whether its rows can be told from real ones."""
        is_spotted = self._auc is not None and self._auc.value - self._auc.genuine > _TELLING_AUC
        return bool(self._columns or self._jointly or is_spotted)

    def text(self, in_full: bool = False) -> str:
        """The verdict and its faults. In full, also every column, and the checks that it passes."""
        return " ".join([self._headline(), *self._on_advice(in_full), *self._on_rows(in_full)])

    def _headline(self) -> str:
        if self.gaps:
            return f"Do not rely on the advice from {self.subject}."
        if self.is_unrealistic:
            return f"Trust {self.subject} only with care: its rows differ from real ones."
        if any(result.failure for result in self._results):
            return f"{self.subject} is not fully checked, since a criterion could not be computed."
        if not self._results:
            return f"{self.subject} was learned from real data, and has not been checked."
        if any(map(self._has_fault, self._results)):
            return f"{self.subject} passes some of its checks."
        return f"{self.subject} passes its checks, so nothing here speaks against trusting it."

    def _has_fault(self, result: CriterionRecord) -> bool:
        return any(map(differs, result.findings))

    def _on_advice(self, in_full: bool) -> Iterator[str]:
        if self.gaps:
            yield (
                f"On the real table, estimators disagree in a way that they do not on simulated "
                f"ones ({listed(_distinct(self.gaps))}), so it may hide a bias."
            )
        elif in_full and any(result.judges_advice and result.findings for result in self._results):
            yield "Estimators are not seen to behave differently on its tables and the real one."

    def _on_rows(self, in_full: bool) -> Iterator[str]:
        on_rows = [x for x in self._results if not x.judges_advice and x.findings]
        if not on_rows:
            yield 'Its rows were not compared with real ones, which takes "holdout:".'
        if self._columns:
            columns = _distinct(self._columns)
            names = ", ".join(columns) if in_full else listed(columns)
            yield f"It gets these columns wrong: {names}."
        elif in_full and any(map(_tests_columns, on_rows)):
            yield "No single column is found to be wrong."
        if self._jointly:
            yield f"Its columns, taken together, fail {listed(_distinct(self._jointly))}."
        if self._auc is not None:
            yield (
                f"Shown one of its rows and a real one, a classifier picks the real one "
                f"{self._auc.value:.0%} of the time, where guessing gets 50%."
            )
        if self._copies:
            yield "It copies real rows, or stays close to them, so take care in sharing its data."


def _tests_columns(result: CriterionRecord) -> bool:
    return any(finding.column and is_known(finding.p_value) for finding in result.findings)


def _is_too_near(finding: Finding, criterion: str) -> bool:
    """`copies` counts copies, and `nearest_neighbor` measures distances."""
    is_higher = finding.value > finding.genuine
    return is_higher if criterion == "copies" else not is_higher


def _distinct(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(names))
