"""What a report is made from: a folder's tables and rows, arranged for reading."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Rows
from simstudy.results.cells import successful
from simstudy.results.criteria import CriterionRecord, criterion_records
from simstudy.results.display import Row, is_known, scenario_text
from simstudy.results.expression_metric import is_expression
from simstudy.results.index import DerivedIndex
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.ranking import Rank, fails_often
from simstudy.results.recovery import stored_or_recovered
from simstudy.results.stored_tables import StoredTables

if TYPE_CHECKING:
    import pyarrow as pa

#: The most rows of a table that `rows` gives. The tables' files have them all.
MOST_ROWS = 200_000
#: The metrics that are shown when a study has more than `_FEW_METRICS`.
_HEADLINE_METRICS = ("bias", "empirical_se", "rmse", "model_se", "coverage", "rejection_rate")
_FEW_METRICS = 8
#: A computed truth is taken for the null value if it lies within so many of its standard errors.
_NULL_WITHIN_ERRORS = 4
#: Numbers that are this close are equal but for rounding.
ROUNDING = 1e-12
#: A study that has one of these metrics asks how near its estimates come to the truth.
_ACCURACY_METRICS = ("bias", "rmse", "mse", "relative_mse", "empirical_se")
#: Enough replicates to see that their own truths are seldom the null value, if ever.
_REPLICATES_TO_SEE_NULLS = 200


class Performance(NamedTuple):
    """A metric's value and Monte Carlo error, each NaN if unknown, from `used` fits.

    `failed` counts the fits that failed. `refit_sd` is the value's spread over the refits, or 0 if
    there are none.
    """

    value: float = math.nan
    mcse: float = math.nan
    used: int = 0
    failed: int = 0
    refit_sd: float = 0.0


@attrs.frozen(eq=False)
class Case:
    """One scenario and estimand.

    Attributes:
        scenario: The scenario.
        estimand: The estimand's name.
        labels: What tells it from the report's other cases, and n.
        performance: Its rows of the summary, by metric and then estimator.
        ranks: Its rows of the ranking, by estimator.
    """

    scenario: ScenarioRecord
    estimand: str
    labels: dict[str, Any]
    performance: dict[str, dict[str, Performance]] = attrs.field(factory=dict)
    ranks: dict[str, Rank] = attrs.field(factory=dict)

    def title(self, without: str = "") -> str:
        """Its labels but for the one named, as in `law, ate, n=100`."""
        labels = {name: value for name, value in self.labels.items() if name != without}
        names = [str(labels.pop(key)) for key in ("generator", "estimand") if key in labels]
        return comma_joined(*names, scenario_text(labels))

    def known(self, metric: str) -> dict[str, Performance]:
        """The performance of each estimator that has a value of this metric."""
        return {
            estimator: performance
            for estimator, performance in self.performance.get(metric, {}).items()
            if not math.isnan(performance.value)
        }

    @property
    def estimators(self) -> list[str]:
        """The estimators that have rows for the estimand."""
        return list(next(iter(self.performance.values())))

    @property
    def errs_like_rounding(self) -> bool:
        """Whether there are errors, and all are too small to tell from rounding."""
        rmses = [rank.rmse for rank in self.ranks.values() if rank.used]
        return 0 < max(rmses, default=0) < ROUNDING

    def frequent_failures(self) -> dict[str, float]:
        """The share of replicates that fail, for each estimator that often fails."""
        failures = {
            estimator: performance.failed
            for by_estimator in self.performance.values()
            for estimator, performance in by_estimator.items()
            if performance.failed
        }
        rates = {}
        for estimator, failed in failures.items():
            used = self._successes(estimator, failed)
            if fails_often(used, failed):
                rates[estimator] = failed / (failed + used)
        return rates

    def _successes(self, estimator: str, failed: int) -> int:
        if estimator in self.ranks:
            return self.ranks[estimator].used
        used = max(x[estimator].used for x in self.performance.values() if estimator in x)
        # No metric may have had a use for its fits, as when they all need a truth.
        return used or self.scenario.replicates - failed


@attrs.frozen(eq=False, slots=False)
class ReportData:
    """A results folder, as the report's tables, sentences and figures read it.

    Attributes:
        folder: The results folder.
        manifest: Its manifest.
        index: What its tables cover, and the failures.
        tables: Its tables.
        where: The value that a case must have for each of these factors.
    """

    folder: Path
    manifest: Manifest
    index: DerivedIndex
    tables: StoredTables
    where: Mapping[str, Any] = attrs.field(factory=dict)

    def narrowed(self, where: Mapping[str, Any]) -> ReportData:
        """With only the cases that have these values of `generator`, `n`, `estimand` or factors."""
        if not where:
            return self
        known = [*self.key_names, "estimand"]
        for name in where:
            if name not in known:
                raise InputError(f'there is no factor "{name}"{suggest(name, known)}')
        return attrs.evolve(self, where=where)

    def arrow(self, table: str) -> pa.Table:
        """One of the tables."""
        return stored_or_recovered(table, self.manifest, self.tables)

    def rows(self, table: str, most: int = MOST_ROWS) -> list[Row]:
        """The first rows of one of the tables."""
        rows: list[Row] = self.arrow(table).slice(0, most).to_pylist()
        return rows

    @cached_property
    def key_names(self) -> list[str]:
        """The columns that name a scenario."""
        scenarios = self.manifest.scenarios
        return list(scenarios[0].keys) if scenarios else []

    @cached_property
    def estimators(self) -> list[str]:
        """Every estimator's label, in the study's order."""
        scenarios = self.manifest.scenarios
        return list(dict.fromkeys(label for scenario in scenarios for label in scenario.cells))

    @cached_property
    def criteria(self) -> list[CriterionRecord]:
        """The results of the study's criteria."""
        return criterion_records(self.manifest)

    @property
    def metrics(self) -> list[str]:
        """The label of every metric and score, and of the diagnostics that are answers."""
        return [*self.manifest.metrics, *self.manifest.scores, *self.index.answers]

    @cached_property
    def headline_metrics(self) -> list[str]:
        """All the metrics if they are few, and otherwise the usual ones and the study's own."""
        labels = list(self.manifest.metrics)
        study_defined = [*self.manifest.own_metrics, *self.manifest.scores]
        if len(labels) > _FEW_METRICS:
            expressions = [x for x in labels if is_expression(self.manifest.metrics[x])]
            labels = [x for x in labels if x in _HEADLINE_METRICS and x not in study_defined]
            labels += expressions
        return list(dict.fromkeys([*labels, *study_defined, *self.index.answers[:_FEW_METRICS]]))

    @cached_property
    def own_measures(self) -> list[str]:
        """The scores, the study's own metrics, and the diagnostics that are answers, if known."""
        manifest = self.manifest
        expressions = [label for label, entry in manifest.metrics.items() if is_expression(entry)]
        labels = [*manifest.scores, *manifest.own_metrics, *expressions, *self.index.answers]
        return [label for label in dict.fromkeys(labels) if self.cases_with(label)]

    @property
    def lists_its_metrics(self) -> bool:
        """By default a study has every metric, but only one that lists some asks about those."""
        return bool(self.manifest.study.get("metrics"))

    @cached_property
    def is_about_estimates(self) -> bool:
        """Whether some estimates have truths, and the study asks how near they come."""
        asks = any(map(self.built_in, _ACCURACY_METRICS))
        return asks and any(case.ranks for case in self.cases)

    @cached_property
    def cases(self) -> list[Case]:
        """The cases that `where` selects, in the order of the summary."""
        cases = [
            case
            for case in self._all_cases()
            if all(case.labels[name] == value for name, value in self.where.items())
        ]
        for name in (*self.key_names, "estimand"):
            is_constant = name != "n" and len({case.labels[name] for case in cases}) == 1
            if is_constant or name in self.manifest.bundled:
                for case in cases:
                    del case.labels[name]
        return cases

    def _all_cases(self) -> list[Case]:
        """With every one of their labels."""
        scenarios = {tuple(x.keys.values()): x for x in self.manifest.scenarios}
        names = [*self.key_names, "estimand"]
        cases: dict[tuple[Any, ...], Case] = {}

        summary = self.arrow("summary")
        rows = zip(_tuples(summary, names), _tuples(summary, ["metric", "estimator"]))
        for (key, (metric, estimator)), performance in zip(rows, _performances(summary)):
            if key not in cases:
                cases[key] = Case(scenarios[key[:-1]], key[-1], dict(zip(names, key)))
            cases[key].performance.setdefault(metric, {})[estimator] = performance

        ranking = self.arrow("ranking")
        for key, fields in zip(_tuples(ranking, names), _tuples(ranking, Rank._fields)):
            if key in cases:
                rank = Rank._make(math.nan if field is None else field for field in fields)
                cases[key].ranks[rank.estimator] = rank
        return list(cases.values())

    @property
    def null_cases(self) -> list[Case]:
        """The cases whose rejection rate is a type I error, since the null is known to be true."""
        return [case for case, is_null in self._is_null.items() if is_null is True]

    @property
    def alternative_cases(self) -> list[Case]:
        """The cases whose rejection rate is a power, since the null is known to be false."""
        return [case for case, is_null in self._is_null.items() if is_null is False]

    @property
    def unexplained_cases(self) -> list[Case]:
        """The cases whose rejection rate is neither: the truth is unknown, or at times null."""
        return [case for case, is_null in self._is_null.items() if is_null is None]

    @cached_property
    def _is_null(self) -> dict[Case, bool | None]:
        """Of each case with a rejection rate."""
        is_null: dict[Case, bool | None] = {}
        for case in self.cases_with(self.built_in("rejection_rate")):
            of_laws = self.manifest.law_truths(case.scenario, case.estimand)
            truths = of_laws or self._replicate_truths(case, _REPLICATES_TO_SEE_NULLS)
            answers = self._null_holds(case, truths)
            if answers == {True} and not of_laws:
                # A few replicates with an effect are enough to pass for a high type I error.
                truths = self._replicate_truths(case, case.scenario.replicates)
                answers = self._null_holds(case, truths)
            is_null[case] = answers.pop() if len(answers) == 1 else None
        return is_null

    def _null_holds(self, case: Case, truths: Iterable[Sequence[float]]) -> set[bool | None]:
        """Whether it does at each `(truth, standard error)`, with None where rounding hides it.

        The null of a one-sided test holds on the whole of one side.
        """
        null_value = self.manifest.null_value(case.scenario, case.estimand)
        alternative = (self.manifest.study.get("test") or {}).get("alternative")
        errs_like_rounding = case.errs_like_rounding
        answers: set[bool | None] = set()
        for truth, truth_se in truths:
            distance = _distance_from_null(truth - null_value, alternative)
            excess = distance - _NULL_WITHIN_ERRORS * truth_se
            is_hidden = errs_like_rounding and 0 < excess <= ROUNDING
            answers.add(None if is_hidden else excess <= ROUNDING)
        return answers

    def _replicate_truths(self, case: Case, most: int) -> set[tuple[float, float]]:
        """The distinct `(truth, standard error)` of the first replicates."""
        return {
            (truth, 0.0 if math.isnan(truth_se) else truth_se)
            for rows in self.fits(case, most).values()
            for truth, truth_se in zip(rows.truth.tolist(), rows.truth_se.tolist())
            if not math.isnan(truth)
        }

    def built_in(self, metric: str) -> str:
        """The label under which the study has a built-in metric, or "" if it has none."""
        for label, entry in self.manifest.installed_metrics.items():
            if _plugin_name(label, entry) == metric:
                return label
        return ""

    def criterion_name(self, label: str) -> str:
        """The name of the criterion that has this label."""
        entries = self.manifest.study.get("criteria")
        return _plugin_name(label, entries.get(label) if isinstance(entries, dict) else None)

    def cases_with(self, metric: str) -> list[Case]:
        """The cases in which some estimator has a value of this metric."""
        return [case for case in self.cases if case.known(metric)]

    def truth(self, case: Case) -> list[float] | None:
        """The truth and its standard error, if the law has one. With refits, their means."""
        truths = self.manifest.law_truths(case.scenario, case.estimand)
        return [mean(values) for values in zip(*truths)] or None

    def fits(self, case: Case, most: int = 5000) -> dict[str, Rows]:
        """Each estimator's successful rows, among the first `most` replicates, if it has any."""
        if not self.tables.has_estimates:
            return {}
        fits = {}
        scenario = tuple(case.scenario.keys.values())
        for estimator in case.scenario.cells:
            segment = self.tables.estimates.segment((scenario, estimator, case.estimand), most)
            if segment is not None:
                rows = successful(segment, self.manifest.alpha)
                if len(rows):
                    fits[estimator] = rows
        return fits


def _distance_from_null(effect: float, alternative: str | None) -> float:
    """How far an effect lies towards the alternative. It is negative on a one-sided null's side."""
    if alternative == "greater":
        return effect
    if alternative == "less":
        return -effect
    return abs(effect)


def _plugin_name(label: str, entry: object) -> str:
    """From `name`, `{use: name}`, or nothing but a label."""
    name = entry.get("use") if isinstance(entry, dict) else entry
    return str(name or label)


def _tuples(table: pa.Table, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Each row's values in these columns."""
    return zip(*(table[name].to_pylist() for name in columns))


def _performances(summary: pa.Table) -> Iterator[Performance]:
    """One for each row."""
    refit_sds = [0.0] * len(summary)
    if "refit_sd" in summary.column_names:
        refit_sds = summary["refit_sd"].to_pylist()
    rows = _tuples(summary, ["value", "mcse", "used", "failed"])
    for (value, mcse, used, failed), refit_sd in zip(rows, refit_sds):
        yield Performance(
            math.nan if value is None else value,
            math.nan if mcse is None else mcse,
            used,
            failed,
            refit_sd if is_known(refit_sd) else 0.0,
        )


def comma_joined(*phrases: str) -> str:
    """The phrases that are not empty, with commas between."""
    return ", ".join(filter(None, phrases))
