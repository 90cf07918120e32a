"""One cell on one block of data: whatever happens, each replicate gets its rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import (
    AnyArray,
    Batch,
    Estimates,
    FitStatus,
    FloatArray,
    IntArray,
    cached_on_batch,
)
from simstudy.data.cache import Stopwatch
from simstudy.data.columns import ANY_ESTIMAND, ERROR, FIT, OK, REJECT, TEXTS
from simstudy.data.padding import unpadded
from simstudy.data.status import warning_text
from simstudy.fit.inference import completed
from simstudy.fit.real_table import check_rows_used
from simstudy.fit.scores import score_columns
from simstudy.interfaces import Estimand, ReplicateTruth, Request
from simstudy.interfaces.generator import checked_value
from simstudy.plan.scenario import Cell, FailedDraw, ResolvedGenerator, Settings
from simstudy.results.segment import Segment

#: NumPy copies rows shorter than its buffer when it broadcasts, as in `y - mean`. With its default
#: of 8192 numbers, that doubles the time of such a step.
_UFUNC_BUFFER = 256


@attrs.frozen
class Fitter:
    """Applies estimators to one generator's data.

    Attributes:
        settings: What holds for every fit.
        generator: The generator, which knows the truths.
        is_simulated: False for the generator's real table, which has no truths of its own.
    """

    settings: Settings
    generator: ResolvedGenerator
    is_simulated: bool = True

    def request(self, cell: Cell, batch: Batch) -> Request:
        """What the cell's estimator is asked for on this block."""
        streams = batch.streams.child("estimator", cell.estimator.label)
        return Request(
            cell.estimands.asked, self.settings.confidence, streams, self.generator.estimand
        )

    def rows(self, cell: Cell, data: Batch | FailedDraw) -> list[Segment]:
        """The cell's rows on these data, in a segment for each estimand."""
        if isinstance(data, FailedDraw):
            return [_failed_rows(cell, data.streams.replicates, data.status)]
        if data.lengths is not None and not cell.estimator.wrapped.takes_padding:
            return [segment for _, part in unpadded(data) for segment in self.rows(cell, part)]
        with np.errstate(all="ignore"):
            np.setbufsize(_UFUNC_BUFFER)  # It lasts until `errstate` ends.
            segments = self._fit(cell, data)
            if self.is_simulated:
                for segment in segments:
                    self._add_truth(segment, segment.estimand or cell.estimands.names[0], data)
        return segments

    def _fit(self, cell: Cell, batch: Batch) -> list[Segment]:
        """A block that raises or warns is fitted again one by one, to tell whose fault it was."""
        status, replicates = FitStatus(), batch.streams.replicates
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                segments = list(self._segments(cell, batch))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                status.fail_with(0, error)
                segments = [_failed_rows(cell, replicates[:1], status)]
        if len(batch) > 1 and (status.failures or caught):
            singles = (batch.take([position]) for position in range(len(batch)))
            return [segment for single in singles for segment in self._fit(cell, single)]
        if caught:
            for segment in segments:
                segment.texts["warning"] = {replicates[0]: warning_text(caught)}
        return segments

    def _segments(self, cell: Cell, batch: Batch) -> Iterator[Segment]:
        stopwatch, request = Stopwatch(), self.request(cell, batch)
        fit = stopwatch.run(lambda: cell.estimator.wrapped.fit(batch, request))
        if not isinstance(fit, Mapping) or not fit or not all(isinstance(x, str) for x in fit):
            raise TypeError("the estimator must return Estimates by their estimands' names")
        shared = np.full(len(batch), sum(stopwatch.shared.values()) / len(batch))
        replicates = np.array(batch.streams.replicates)
        for name, estimates in fit.items():
            own = stopwatch.own / len(batch) if estimates.seconds is None else estimates.seconds
            seconds = shared + own
            for estimand in cell.estimands.scored_as.get(name) or [self.generator.estimand(name)]:
                if name != ANY_ESTIMAND and not estimates.lacks_value.all():
                    self.generator.require_truth(estimand.name)
                # Estimands may share one status, and a failure of one must spare the others.
                estimates = attrs.evolve(estimates, status=estimates.status.copy())
                if not self.is_simulated:
                    check_rows_used(estimates, cell.estimator, batch)
                columns = self._columns(estimates, estimand, batch)
                yield _segment(cell, estimand.name, replicates, estimates, columns, seconds)

    def _columns(
        self, estimates: Estimates, estimand: Estimand, batch: Batch
    ) -> dict[str, FloatArray]:
        """The estimates with their intervals, diagnostics and scores, each `(replicates,)`."""
        count, settings = len(batch), self.settings
        if np.shape(estimates.value) != (count,):
            raise TypeError(f"the estimates must have shape ({count},)")
        constant = _constant_outcome(batch)
        columns = completed(estimates, estimand, settings.confidence, settings.test, constant)
        for name, values in estimates.diagnostics.items():
            shown = f"diagnostic_{name}" if name in (*FIT, *TEXTS, REJECT) else name
            columns[shown] = np.full(count, values, dtype=float)
        if not self.is_simulated or estimand.name == ANY_ESTIMAND:
            return columns
        if estimates.rank and (truth := self._truth(estimand.name, batch)):
            columns["rank"] = estimates.rank(truth["truth"])
        if settings.scores and estimates.extra:
            columns |= score_columns(settings, self._simulator(batch).sampler, estimates, batch)
        return columns

    def _simulator(self, batch: Batch) -> ResolvedGenerator:
        """The simulator that drew a block."""
        return self.generator.simulator_of(batch.streams.replicates[0])

    def _truth(self, name: str, batch: Batch) -> dict[str, FloatArray]:
        """The columns of a truth that differs by replicate. Any other truth is added later."""
        truth = self._simulator(batch).truth(name)
        if not isinstance(truth, ReplicateTruth):
            return {}
        computed = _computed_truths(batch)
        if name not in computed:
            computed[name] = self._computed_truth(truth, name, batch)
        return computed[name]

    def _computed_truth(
        self, truth: ReplicateTruth, name: str, batch: Batch
    ) -> dict[str, FloatArray]:
        """A sampler is never shown padding, which it would average as if it were data."""
        columns = {"truth": np.empty(len(batch)), "truth_se": np.empty(len(batch))}
        if batch.lengths is None:
            with self.generator.blame():
                columns["truth"][:], columns["truth_se"][:] = checked_value(truth.compute(batch))
            return columns
        for positions, part in unpadded(batch):
            for column, values in self._truth(name, part).items():
                columns[column][positions] = values
        return columns

    def _add_truth(self, segment: Segment, name: str, batch: Batch) -> None:
        truth = self._truth(name, batch)
        if len(segment) < len(batch):
            positions = np.searchsorted(batch.streams.replicates, segment.replicate)
            truth = {column: values[positions] for column, values in truth.items()}
        segment.numbers |= truth


@cached_on_batch
def _computed_truths(batch: Batch) -> dict[str, dict[str, FloatArray]]:
    """A place for a block's truths, by estimand, so that its estimators compute each once."""
    return {}


@cached_on_batch
def _constant_outcome(batch: Batch) -> FloatArray:
    """The outcome's value where it does not vary, and otherwise 0, `(replicates,)`."""
    if "outcome" not in batch.schema.roles or batch.outcome.ndim > 2:
        return np.zeros(len(batch))
    low, high = np.fmin.reduce(batch.outcome, axis=1), np.fmax.reduce(batch.outcome, axis=1)
    return np.where(low == high, low, 0)


def _failed_rows(cell: Cell, replicates: Sequence[int], status: FitStatus) -> Segment:
    texts = {"message": status.failures[0], "traceback": status.tracebacks.get(0, "")}
    return Segment.failure(cell.key, replicates, ERROR, texts)


def _segment(
    cell: Cell,
    estimand: str,
    replicates: IntArray,
    estimates: Estimates,
    columns: dict[str, FloatArray],
    seconds: FloatArray,
) -> Segment:
    """The rows as they are stored. A failed one keeps its cause and its time, and no number."""
    status = estimates.status
    codes = np.full(len(replicates), OK, dtype=np.int8)
    numbers: dict[str, AnyArray] = dict(columns)
    if status.failures:
        codes[list(status.failures)] = ERROR
        numbers = {name: np.where(codes == OK, x, np.nan) for name, x in columns.items()}
    numbers |= {"replicate": replicates, "status": codes, "seconds": seconds}
    texts = {
        name: {int(replicates[position]): text for position, text in by_position.items()}
        for name, by_position in zip(TEXTS, (status.failures, status.warnings, status.tracebacks))
        if by_position
    }
    segment = Segment(cell.key, estimand, numbers, texts)
    return segment if estimates.given is None else segment.where(estimates.given)
