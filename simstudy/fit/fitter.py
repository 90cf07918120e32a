"""One cell on one block of data: whatever happens, each replicate gets its rows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from simstudy.data import Array, Batch, Dataset, Estimates, FitStatus
from simstudy.data.cache import Stopwatch
from simstudy.data.columns import ANY_ESTIMAND, ERROR, FIT, OK, TEXTS
from simstudy.data.status import warning_text
from simstudy.errors import InputError
from simstudy.fit.inference import completed
from simstudy.interfaces import Hidden, ReplicateTruth
from simstudy.plan.scenario import Cell, Law, ResolvedEstimator, Settings
from simstudy.results.segment import Segment
from simstudy.streams import Streams
from simstudy.wrappers.bootstrap import bootstrap


def draw(law: Law, n: int, streams: Streams) -> Iterator[tuple[Streams, Batch | FitStatus]]:
    """Blocks of data, or for a replicate on which the generator raised, the notes on it."""
    try:
        with law.blame(), np.errstate(all="ignore"):
            batches = law.source.draw(n, streams)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        if len(streams) > 1:
            for position in range(len(streams)):
                yield from draw(law, n, streams.take([position]))
        else:
            notes = FitStatus()
            notes.fail_with(0, error, "the generator failed: ")
            yield streams, notes
    else:
        yield from ((batch.streams, batch) for batch in batches)


def failed_rows(cell: Cell, replicates: Sequence[int], notes: FitStatus) -> Segment:
    texts = {"message": notes.failures[0], "traceback": notes.tracebacks.get(0, "")}
    return Segment.failure(cell.key, replicates, ERROR, texts)


@attrs.frozen
class Fitter:
    settings: Settings
    law: Law

    def rows(self, cell: Cell, batch: Batch, with_truth: bool = True) -> list[Segment]:
        seen = (batch.full or batch) if cell.method.handling.data == "full" else batch
        if cell.method.handling.clusters:
            seen = attrs.evolve(seen, schema=cell.method.handling.schema_of(seen.schema))
        segments = []
        with np.errstate(all="ignore"):
            for part, cause in _complete_parts(cell.method, seen):
                if cause:
                    segments.append(
                        failed_rows(cell, part.streams.replicates, FitStatus({0: cause}))
                    )
                else:
                    segments += self._fit(cell, part)
            for segment in segments if with_truth else ():
                name = segment.estimand or (*cell.estimands, "ate")[0]
                self._add_truth(segment, name, batch)
        return segments

    def _add_truth(self, segment: Segment, name: str, batch: Batch) -> None:
        truth = self.law.truths.get(name)
        if isinstance(truth, ReplicateTruth):
            with self.law.blame():
                values = batch.shared(("truth", name), lambda: truth.compute(batch))
            positions = np.searchsorted(batch.streams.replicates, segment.replicate)
            for column, value in zip(("truth", "truth_se"), values):
                segment.numbers[column] = np.broadcast_to(value, len(batch))[positions].astype(
                    float
                )

    def _fit(self, cell: Cell, batch: Batch) -> list[Segment]:
        """A block that raises or warns is fitted again one by one, to tell whose fault it was."""
        notes = FitStatus()
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                watch = Stopwatch()
                found = watch.run(lambda: self.estimates(cell, batch))
                seconds = watch.own + sum(watch.shared.values())
                segments = [self._segment(cell, batch, *item, seconds) for item in found.items()]
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                notes.fail_with(0, error)
                segments = [failed_rows(cell, batch.streams.replicates[:1], notes)]
        if len(batch) > 1 and (notes.failures or caught):
            ones = (batch.take([position]) for position in range(len(batch)))
            return [segment for one in ones for segment in self._fit(cell, one)]
        for segment in segments if caught else ():
            segment.texts["warning"] = {batch.streams.replicates[0]: warning_text(caught or [])}
        return segments

    def estimates(self, cell: Cell, batch: Batch) -> Mapping[str, Estimates]:
        estimator, resamples = cell.method.estimator, cell.method.handling.resamples
        request = self.settings.request(cell, batch.streams, self.law.known)
        found = estimator.fit(batch, request)
        if not found:
            raise TypeError("the estimator returned no estimates")
        if resamples:
            bootstrap(estimator, batch, request, found, resamples)
        return found

    def _segment(
        self, cell: Cell, batch: Batch, estimand: str, found: Estimates, seconds: float
    ) -> Segment:
        count, notes, replicates = len(batch), found.status, batch.streams.replicates
        numbers = completed(found, estimand, self.settings.level, self.settings.test)
        if numbers["estimate"].shape != (count,):
            raise TypeError(f"the estimates must have shape ({count},)")
        for name, values in found.diagnostics.items():
            shown = f"diagnostic_{name}" if name in (*FIT, *TEXTS) else name
            numbers[shown] = np.broadcast_to(np.asarray(values, dtype=float), count)
        truth = self.law.truths.get(estimand) if found.rank else None
        if found.rank and isinstance(truth, ReplicateTruth) and cell.key:
            numbers["rank"] = found.rank(np.broadcast_to(truth.compute(batch).value, count))
        if self.settings.scores and found.extra and estimand != ANY_ESTIMAND:
            numbers |= self._scores(found, batch)
        status = np.full(count, OK, dtype=np.int8)
        if notes.failures:
            status[list(notes.failures)] = ERROR
            numbers = {k: np.where(status == OK, x, np.nan) for k, x in numbers.items()}
        times = np.full(count, seconds / count) if found.seconds is None else found.seconds
        numbers |= {"replicate": np.array(replicates), "status": status, "seconds": times}
        texts = {
            name: {replicates[position]: text for position, text in sparse.items()}
            for name, sparse in zip(TEXTS, (notes.failures, notes.warnings, notes.tracebacks))
            if sparse
        }
        segment = Segment(cell.key, estimand, numbers, texts)
        return segment if found.given is None else segment.where(found.given)

    def _scores(self, found: Estimates, batch: Batch) -> dict[str, Array]:
        assert found.extra is not None
        scores = {label: np.full(len(batch), np.nan) for label in self.settings.scores}
        for position in range(len(batch)):
            absent = found.given is not None and not found.given[position]
            if absent or position in found.status.failures:
                continue
            extra, hidden = found.extra(position), self._hidden(batch, position)
            for label, score in self.settings.scores.items() if extra is not None else ():
                try:
                    value = score.compute(extra, hidden)
                except Exception as error:
                    found.status.warnings[position] = f'score "{label}" failed: {error!r}'
                else:
                    scores[label][position] = math.nan if value is None else value
        return scores

    def _hidden(self, batch: Batch, position: int) -> Hidden:
        def fresh(n: int) -> Dataset:
            streams = batch.streams.take([position])
            drawn = self.law.source.draw(n, streams, "fresh")[0]
            return Dataset.view(drawn.full or drawn, 0, streams.child("fresh"), self.settings.level)

        return Hidden(batch, position, fresh)


def _complete_parts(method: ResolvedEstimator, batch: Batch) -> list[tuple[Batch, str]]:
    """The block as its estimator may see it, and the replicates that it must refuse."""
    schema, drops = batch.schema, method.handling.missing == "drop"
    incomplete = [name for name, column in schema.columns.items() if column.incomplete]
    used = method.estimator.columns(schema) if incomplete else ()
    names = tuple(name for name in incomplete if (drops if used is None else name in used))
    if not names:
        return [(batch, "")]
    return batch.shared(("complete", names, drops), lambda: list(_split(batch, names, drops)))


def _split(batch: Batch, names: tuple[str, ...], drops: bool) -> Iterator[tuple[Batch, str]]:
    lacking = batch.missing(names)
    kept = batch.n - lacking.sum(axis=1)
    sizes = kept if drops else np.where(kept == batch.n, kept, 0)
    whole = {name: attrs.evolve(batch.schema.columns[name], incomplete=False) for name in names}
    schema = attrs.evolve(batch.schema, columns={**batch.schema.columns, **whole})
    advice = 'add "missing: drop" to the estimator to use complete rows'
    cause = "no row is complete" if drops else f"{', '.join(names)} has missing values; {advice}"
    for size in np.unique(sizes):
        positions = np.flatnonzero(sizes == size)
        part = batch.take(positions)
        if size:
            index = np.nonzero(~lacking[positions])[1].reshape(len(positions), size)
            yield attrs.evolve(part.rows(index), schema=schema), ""
        else:
            yield part, cause
