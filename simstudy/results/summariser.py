"""One pass over a study's stored fits, which holds the rows of a cell or two at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from simstudy.data import BoolArray
from simstudy.data.columns import COMPUTED, FIT, OK, OPTIONAL, TEXTS
from simstudy.interfaces import Finding, Metric, Rows
from simstudy.results.cells import cell_segments, mean_truth, successful, with_factors
from simstudy.results.comparisons import (
    LogRmse,
    Losses,
    convergence_rate,
    log_rmse,
    paired_differences,
    replicate_losses,
)
from simstudy.results.criteria import criterion_records
from simstudy.results.empty_metrics import EmptyMetrics
from simstudy.results.failures import FailureCounter
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.ranking import Errors, ranking
from simstudy.results.refits import difference_refit_sds, metric_refit_sds
from simstudy.results.segment import Segment
from simstudy.results.store import MISSING, Store
from simstudy.results.summary import ColumnMean, MetricRow, measure_all
from simstudy.results.table import DerivedTables
from simstudy.tables.atomic import replacing

if TYPE_CHECKING:
    from simstudy.results.estimates_file import EstimatesFile

#: It fills the one row of a criterion that failed.
_NO_FINDING = Finding("", np.nan)


class _Curve(NamedTuple):
    """An estimator and estimand, followed over the scenarios that differ only in n."""

    keys_but_n: tuple[tuple[str, Any], ...]
    estimator: str
    estimand: str


class Summariser:
    """Writes `estimates.parquet`, and fills the other tables as it goes.

    Attributes:
        failures: The fits that failed or warned.
        metric_warnings: A sentence for each metric that raised an exception, by its label.
        empty_metrics: The requested metrics that have no value for some estimator.
        fits_done: How many of the study's fits are stored.
        diagnostic_labels: The label in the summary of each diagnostic's mean, by its column.
        answers: Those labels that an estimator with no estimate has, whose answers they are.
    """

    def __init__(self, manifest: Manifest, store: Store, metrics: Mapping[str, Metric]) -> None:
        self.failures = FailureCounter()
        self.metric_warnings: dict[str, str] = {}
        self.fits_done = 0
        self._manifest = manifest
        self._store = store
        self._has_refits = manifest.has_refits
        self._diagnostics = _stored_diagnostics(manifest, store)
        self._metrics = _metrics_to_show(manifest, metrics, self._diagnostics)
        self.diagnostic_labels = _diagnostic_labels(manifest, self._diagnostics)
        self.answers: set[str] = set()
        self.empty_metrics = EmptyMetrics(manifest, self._metrics)
        self._example_keys: dict[str, Any] = {"generator": "", "n": 0}
        if manifest.scenarios:
            self._example_keys = manifest.scenarios[0].keys
        has_failed_criteria = any(result.failure for result in criterion_records(manifest))
        self._tables = DerivedTables.empty(
            list(self._example_keys), has_failed_criteria, self._has_refits
        )
        self._curves: dict[_Curve, list[LogRmse]] = defaultdict(list)

    def run(self, estimates_path: Path) -> DerivedTables:
        """Write every row to `estimates_path`, and return the tables that summarise them."""
        # It imports Arrow, which commands that only print should not wait for.
        from simstudy.results.estimates_file import EstimatesFile

        with (
            replacing(estimates_path) as draft,
            closing(EstimatesFile(draft, self._example_keys, self._diagnostics)) as estimates,
        ):
            for scenario in self._manifest.scenarios:
                self._add_scenario(scenario, estimates)
        self._add_convergence_rates()
        self._add_criteria()
        return self._tables

    def _add_scenario(self, scenario: ScenarioRecord, estimates: EstimatesFile) -> None:
        # Each estimator's rows are let go before the next are read, and the last before these.
        losses, errors = self._add_cells(scenario, estimates)
        self._add_comparisons(scenario, losses)
        self._add_ranking(scenario, errors)
        self._add_adjustments(scenario)

    def _add_cells(
        self, scenario: ScenarioRecord, estimates: EstimatesFile
    ) -> tuple[dict[str, dict[str, Losses]], dict[str, dict[str, Errors]]]:
        """Write and summarise each cell. Gives what they are compared by."""
        keys = scenario.keys
        all_succeeded = self._count_fits(scenario)
        references = self._reference_rows(scenario)
        losses: dict[str, dict[str, Losses]] = defaultdict(dict)  # By estimand, then estimator.
        errors: dict[str, dict[str, Errors]] = defaultdict(dict)

        def add_cell(estimator: str) -> None:
            segments = cell_segments(self._store, self._manifest, scenario, estimator)
            self.failures.add_cell(keys, estimator, segments.values())
            for estimand, segment in segments.items():
                estimates.add(keys, estimator, segment)
                rows = successful(segment, self._manifest.alpha, len(scenario.laws))
                rows = with_factors(rows, keys, self._metrics.values())
                reference = references.get(estimand)
                self._add_metrics(scenario, estimator, segment, rows, reference, all_succeeded)
                if "truth" in rows.columns:
                    loss = replicate_losses(rows, scenario.replicates)
                    losses[estimand][estimator] = loss
                    errors[estimand][estimator] = Errors.of(rows, loss.error)
                    self._extend_curve(scenario, estimator, estimand, loss)

        for estimator in scenario.cells:
            add_cell(estimator)
        return losses, errors

    def _count_fits(self, scenario: ScenarioRecord) -> BoolArray:
        """Count the stored fits. Returns whether every estimator succeeded, for each replicate."""
        all_succeeded = np.ones(scenario.replicates, dtype=np.bool_)
        for cell in scenario.cells.values():
            outcomes = self._store.outcomes(cell, scenario.replicates)
            self.fits_done += int(np.count_nonzero(outcomes != MISSING))
            all_succeeded &= outcomes == OK
        return all_succeeded

    def _reference_rows(self, scenario: ScenarioRecord) -> dict[str, Rows]:
        """The reference estimator's rows by estimand, if any metric is relative to them."""
        manifest = self._manifest
        if manifest.reference is None or manifest.reference not in scenario.cells:
            return {}
        if not any(metric.paired for metric in self._metrics.values()):
            return {}
        segments = cell_segments(self._store, manifest, scenario, manifest.reference)
        return {
            name: successful(segment, manifest.alpha, len(scenario.laws))
            for name, segment in segments.items()
        }

    def _add_metrics(
        self,
        scenario: ScenarioRecord,
        estimator: str,
        segment: Segment,
        rows: Rows,
        reference: Rows | None,
        all_succeeded: BoolArray,
    ) -> None:
        """Summarise the rows, and then those of the replicates where every estimator succeeded."""
        metrics = self._metrics | self._diagnostic_means(rows)
        estimand, truth = segment.estimand, mean_truth(segment)
        simulators = len(scenario.laws)

        def summarised(measured: list[MetricRow], rows: Rows) -> list[tuple[Any, ...]]:
            summary = [(estimator, estimand, *row, truth) for row in measured]
            if not self._has_refits:
                return summary
            refit_sds = metric_refit_sds(metrics, rows, reference, simulators)
            return [(*row, sd) for row, sd in zip(summary, refit_sds)]

        measured = measure_all(metrics, rows, reference, self.metric_warnings)
        self.empty_metrics.add(estimator, measured, rows, reference)
        summary = summarised(measured, rows)
        self._tables.summary.add(scenario.keys, summary)

        if not all_succeeded.all():
            common_rows = rows.take(all_succeeded[rows.replicate - 1])
            measured = measure_all(metrics, common_rows, reference, self.metric_warnings)
            on_common = summarised(measured, common_rows)
            # A metric that needs no column, such as the failure rate, is about every fit.
            summary = [
                common if metric.needs else whole
                for metric, whole, common in zip(metrics.values(), summary, on_common)
            ]
        self._tables.summary_common.add(scenario.keys, summary)

    def _diagnostic_means(self, rows: Rows) -> dict[str, Metric]:
        """The mean of each diagnostic that these rows have, by its label."""
        means: dict[str, Metric] = {
            label: ColumnMean(name)
            for name, label in self.diagnostic_labels.items()
            if name in rows.columns and not np.isnan(rows[name]).all()
        }
        if means and np.isnan(rows.estimate).all():
            self.answers.update(means)
        return means

    def _extend_curve(
        self, scenario: ScenarioRecord, estimator: str, estimand: str, losses: Losses
    ) -> None:
        if not scenario.n:
            return
        point = log_rmse(scenario.n, losses.error)
        if point is not None:
            keys_but_n = (("generator", scenario.generator), *scenario.factors.items())
            self._curves[_Curve(keys_but_n, estimator, estimand)].append(point)

    def _add_comparisons(
        self, scenario: ScenarioRecord, losses: Mapping[str, Mapping[str, Losses]]
    ) -> None:
        for estimand, by_estimator in losses.items():
            if len(by_estimator) < 2:
                continue
            differences = list(paired_differences(by_estimator))
            rows: list[tuple[Any, ...]] = [(estimand, *row) for row in differences]
            if self._has_refits:
                refit_sds = difference_refit_sds(by_estimator, differences, len(scenario.laws))
                rows = [(*row, sd) for row, sd in zip(rows, refit_sds)]
            self._tables.comparisons.add(scenario.keys, rows)

    def _add_ranking(
        self, scenario: ScenarioRecord, errors: Mapping[str, Mapping[str, Errors]]
    ) -> None:
        for estimand, by_estimator in errors.items():
            ranks = ranking(by_estimator, len(scenario.laws))
            self._tables.ranking.add(scenario.keys, [(estimand, *rank) for rank in ranks])

    def _add_adjustments(self, scenario: ScenarioRecord) -> None:
        rows = []
        for name, (asked, achieved) in self._manifest.achieved.get(scenario.law, {}).items():
            rows.append((name, "" if asked is None else str(asked), achieved))
        self._tables.adjustments.add(scenario.keys, rows)

    def _add_convergence_rates(self) -> None:
        for curve, points in self._curves.items():
            if len({point.n for point in points}) > 1:
                rate, mcse = convergence_rate(points)
                row = (curve.estimator, curve.estimand, rate, mcse, len(points))
                self._tables.convergence.add(dict(curve.keys_but_n), [row])

    def _add_criteria(self) -> None:
        for result in criterion_records(self._manifest):
            findings = [_NO_FINDING] if result.failure else result.findings
            rows = [
                (
                    result.criterion,
                    finding.column,
                    finding.statistic,
                    finding.value,
                    finding.p_value,
                    finding.p_adjusted,
                    finding.genuine,
                    result.size,
                    result.setting,
                    result.failure,  # The table has this column only if some criterion failed.
                )
                for finding in findings
            ]
            self._tables.criteria.add({"generator": result.generator}, rows)


def _stored_diagnostics(manifest: Manifest, store: Store) -> list[str]:
    """The columns that the study's fits have besides the fixed ones, in order of appearance."""
    cells = [cell for scenario in manifest.scenarios for cell in scenario.cells.values()]
    columns = dict.fromkeys(
        name for cell in cells for entry in store.entries(cell) for name in entry.columns
    )
    return [name for name in columns if name not in FIT and name not in TEXTS]


def _diagnostic_labels(manifest: Manifest, columns: list[str]) -> dict[str, str]:
    """A diagnostic goes by its own name, unless a metric has it."""
    return {
        name: f"diagnostic_{name}" if name in manifest.metrics else name
        for name in columns
        if name not in OPTIONAL and name not in manifest.scores
    }


def _metrics_to_show(
    manifest: Manifest, metrics: Mapping[str, Metric], diagnostics: list[str]
) -> dict[str, Metric]:
    """The metrics and the mean of each score. Of the built-in defaults, only those that apply."""
    shown: dict[str, Metric] = {**metrics, **{name: ColumnMean(name) for name in manifest.scores}}
    if manifest.study.get("metrics"):
        return shown
    columns = {*FIT, *COMPUTED, *diagnostics, *manifest.scores}
    return {
        label: metric
        for label, metric in shown.items()
        if label in manifest.own_metrics or columns.issuperset(metric.needs)
    }
