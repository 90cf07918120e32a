"""Sums over those at risk, for every replicate of a block at once.

Rows are sorted by stratum and then by time, with events ahead of those censored at the same time.
Those at risk at an event are then the rows from it to the end of its stratum, so the sums over
all the risk sets are one cumulative sum.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Batch, BoolArray, FloatArray, IntArray, cached_on_batch

#: How events at one time share their risk set.
TieMethod = Literal["efron", "breslow"]


@attrs.frozen(eq=False, slots=False)
class RiskSets:
    """A block's rows in order of time. Methods take and give sorted arrays, `(..., replicates, n)`.

    Attributes:
        order: Each sorted row's position in its data set, `(replicates, n)`.
        time: The time of the event or of censoring, `(replicates, n)`.
        event: 1 for an event and 0 for a censored time, `(replicates, n)`.
        stratum: Each row's stratum, numbered in order from 0, or None if there are no strata.
    """

    order: IntArray
    time: FloatArray
    event: FloatArray
    stratum: IntArray | None = None

    def sort(self, values: FloatArray) -> FloatArray:
        """From the data's order to that of the risk sets."""
        return _flat(values).take(self._flat_order, axis=-1)

    def unsort(self, values: FloatArray) -> FloatArray:
        """Back to the data's order, `(replicates, n)`."""
        unsorted = np.empty(values.shape)
        unsorted.ravel()[self._flat_order] = values
        return unsorted

    def sums_from(self, values: FloatArray) -> FloatArray:
        """For each row, the sum over it and the later rows of its stratum."""
        sums = np.empty(values.shape)
        stratum = None if self.stratum is None else self.stratum[:, ::-1]
        _accumulate(values[..., ::-1], stratum, out=sums[..., ::-1])
        return sums

    def sums_to(self, values: FloatArray) -> FloatArray:
        """For each row, the sum over it and the earlier rows of its stratum."""
        sums = np.empty(values.shape)
        _accumulate(values, self.stratum, out=sums)
        return sums

    def at_risk(self, values: FloatArray, method: TieMethod) -> FloatArray:
        """For each event, the sum over its risk set.

        Breslow's risk set holds all of d tied events. In Efron's, they count 1 - k / d each at
        the k-th of them, from 0.
        """
        sums, ties = self.sums_from(values), self._ties
        if ties is None:
            return sums
        shared = _flat(sums).take(ties.first, axis=-1)
        if method == "efron":
            shared -= ties.fraction * ties.totals(ties.pick(values))
        _flat(sums)[..., ties.rows] = shared
        return sums

    def while_at_risk(self, values: FloatArray, method: TieMethod) -> FloatArray:
        """For each row, the sum over the events in whose risk sets it is, as `at_risk` counts it.

        The values, `(replicates, n)`, are 0 for censored rows.
        """
        sums, ties = self.sums_to(values), self._ties
        if ties is None:
            return sums
        shared = sums.take(ties.last)
        if method == "efron":
            shared -= ties.totals(ties.fraction * ties.pick(values))
        sums.ravel()[ties.rows] = shared
        return sums

    def tie_means(self, values: FloatArray) -> FloatArray:
        """The values, `(replicates, n)`, with those of tied events replaced by their mean."""
        if self._ties is None:
            return values
        means = values.copy()
        means.ravel()[self._ties.rows] = self._ties.means(self._ties.pick(values))
        return means

    def tie_sizes(self) -> FloatArray:
        """For each event, the number of events at its time in its stratum, `(replicates, n)`."""
        sizes = np.ones(self.time.shape)
        if self._ties is not None:
            sizes.ravel()[self._ties.rows] = self._ties.spread(self._ties.sizes)
        return sizes

    def strata_of(self, replicate: int) -> Iterator[slice]:
        """The rows of each stratum of one replicate."""
        ends = (np.flatnonzero(self.is_last[replicate]) + 1).tolist()
        return map(slice, [0, *ends], ends)

    @cached_property
    def is_last(self) -> BoolArray:
        """Whether a row ends the follow-up of its stratum, `(replicates, n)`."""
        is_last = np.zeros(self.time.shape, dtype=bool)
        is_last[:, -1] = True
        if self.stratum is not None:
            is_last[:, :-1] = self.stratum[:, 1:] != self.stratum[:, :-1]
        return is_last

    def take(self, which: BoolArray) -> RiskSets:
        """Those of some of the replicates."""
        stratum = None if self.stratum is None else self.stratum[which]
        return RiskSets(self.order[which], self.time[which], self.event[which], stratum)

    @cached_property
    def _flat_order(self) -> IntArray:
        return _flat_positions(self.order)

    @cached_property
    def _ties(self) -> _Ties | None:
        joins_next = np.zeros(self.time.shape, dtype=bool)
        joins_next[:, :-1] = (self.time[:, 1:] == self.time[:, :-1]) & (self.event[:, 1:] == 1)
        joins_next &= ~self.is_last
        if not joins_next.any():
            return None
        joins_previous = np.roll(joins_next.ravel(), 1)
        rows = np.flatnonzero(joins_next.ravel() | joins_previous)
        starts = np.flatnonzero(~joins_previous[rows])
        return _Ties(rows, starts, np.diff(starts, append=len(rows)))


@attrs.frozen(eq=False, slots=False)
class _Ties:
    """The m events of a block that share their time with another, in groups.

    Attributes:
        rows: Their positions in the flattened block, `(m,)`.
        starts: Where each group starts among them, `(groups,)`.
        sizes: The number of events in each group, `(groups,)`.
    """

    rows: IntArray
    starts: IntArray
    sizes: IntArray

    def pick(self, values: FloatArray) -> FloatArray:
        """From `(..., replicates, n)` to the tied events' own values, `(..., m)`."""
        return _flat(values).take(self.rows, axis=-1)

    def spread(self, by_group: IntArray) -> IntArray:
        return by_group.repeat(self.sizes)

    def totals(self, values: FloatArray) -> FloatArray:
        """The sum over each event's group, `(..., m)`."""
        return np.add.reduceat(values, self.starts, axis=-1).repeat(self.sizes, axis=-1)

    def means(self, values: FloatArray) -> FloatArray:
        return self.totals(values) / self.spread(self.sizes)

    @cached_property
    def first(self) -> IntArray:
        return self.spread(self.rows[self.starts])

    @cached_property
    def last(self) -> IntArray:
        return self.first + self.spread(self.sizes - 1)

    @cached_property
    def fraction(self) -> FloatArray:
        """Efron's k / d."""
        return (self.rows - self.first) / self.spread(self.sizes)


@cached_on_batch
def risk_sets_of(batch: Batch, strata: tuple[str, ...] = ()) -> RiskSets:
    """Those of a block, within each combination of the values of the columns `strata`."""
    time, is_event = batch.outcome, batch.role("event") == 1
    # The bits of a float above 0 sort as it does, and its sign leaves room for one more. So one
    # quick sort does for both keys.
    keys = (time.view(np.uint64) << np.uint64(1)) | ~is_event
    order = keys.argsort(axis=1)
    stratum = None
    if strata:
        values = np.stack([batch[name] for name in strata])
        by_stratum = np.lexsort(_flat(values).take(_flat_positions(order), axis=-1))
        order = np.take_along_axis(order, by_stratum, axis=1)
        values = _flat(values).take(_flat_positions(order), axis=-1)
        stratum = (np.diff(values, prepend=values[..., :1]) != 0).any(axis=0).cumsum(axis=1)
    positions = _flat_positions(order)
    return RiskSets(order, time.take(positions), is_event.take(positions).astype(float), stratum)


def _flat(values: FloatArray) -> FloatArray:
    """From `(..., replicates, n)` to `(..., replicates * n)`."""
    return values.reshape(*values.shape[:-2], -1)


def _flat_positions(order: IntArray) -> IntArray:
    replicates, n = order.shape
    positions: IntArray = order + n * np.arange(replicates)[:, None]
    return positions


def _accumulate(values: FloatArray, stratum: IntArray | None, out: FloatArray) -> None:
    """Cumulative sums along the last axis, which start afresh in each stratum."""
    if stratum is None:
        values.cumsum(axis=-1, out=out)
        return
    # Taking the other strata's totals off one long sum would lose the digits of small risks.
    # Here each pass doubles the number of rows that a sum holds.
    out[:] = values
    reach = 1
    while (is_within := stratum[:, reach:] == stratum[:, :-reach]).any():
        out[..., reach:] += out[..., :-reach] * is_within
        reach *= 2
