"""Replicates of unequal length: as one padded block, or as a block for each length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from simstudy.data.arrays import AnyArray, BoolArray, IntArray
from simstudy.data.batch import Batch, cached_on_batch

#: Padding makes a block at most this many times the size of its data.
MOST_PADDING = 4

#: Some replicates' positions in a block, and their data.
BlockPart = tuple[IntArray, Batch]


@cached_on_batch
def unpadded(batch: Batch) -> list[BlockPart]:
    """The replicates of a padded block, in a block for each length."""
    by_length = (np.flatnonzero(batch.sizes == size) for size in np.unique(batch.sizes))
    return [(positions, batch.take(positions)) for positions in by_length]


def kept_rows(batch: Batch, is_kept: BoolArray) -> Batch:
    """The rows where `is_kept`, `(replicates, n)`, as a padded block. Each replicate keeps some."""
    if batch.present is not None:
        is_kept = is_kept & (batch.present > 0)
    sizes = is_kept.sum(axis=1)
    starts = np.cumsum(sizes) - sizes
    kept = np.nonzero(is_kept)[1]
    return batch.rows(kept[padded_positions(starts, sizes)]).padded_after(sizes)


def padded_positions(starts: IntArray, sizes: IntArray) -> IntArray:
    """Runs of positions, each padded with its last: from two `(runs,)` to `(runs, longest)`."""
    positions: IntArray = starts[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
    return positions


def padded_together(batches: Sequence[Batch]) -> list[Batch]:
    """The same replicates in as few padded blocks as their types and lengths allow."""
    return [group[0] if len(group) == 1 else _joined(group) for group in _groups(batches)]


def _groups(batches: Sequence[Batch]) -> Iterator[list[Batch]]:
    waiting = sorted(batches, key=lambda batch: batch.n)
    while waiting:
        shortest = waiting[0]
        can_join = [batch is shortest or _can_join(shortest, batch) for batch in waiting]
        yield [batch for batch, joins in zip(waiting, can_join) if joins]
        waiting = [batch for batch, joins in zip(waiting, can_join) if not joins]


def _can_join(shortest: Batch, other: Batch) -> bool:
    def kind(batch: Batch) -> tuple[object, ...]:
        return batch.schema, batch.truths.keys(), batch.origins is None, batch.full is None

    return 0 < other.n <= MOST_PADDING * shortest.n and kind(shortest) == kind(other)


def _joined(batches: Sequence[Batch]) -> Batch:
    """One padded block, with the replicates in the order of their numbers."""
    first = batches[0]
    replicates = np.concatenate([batch.streams.replicates for batch in batches])
    order = np.argsort(replicates)
    widths = np.concatenate([np.full(len(batch), batch.n) for batch in batches])
    sizes = np.concatenate([batch.sizes for batch in batches])[order]
    index = padded_positions((np.cumsum(widths) - widths)[order], sizes)

    def join(arrays: Sequence[AnyArray]) -> AnyArray:
        end_to_end = np.concatenate([x.reshape(*x.shape[:-2], -1) for x in arrays], axis=-1)
        return end_to_end.take(index, axis=-1)

    origins = [batch.origins for batch in batches if batch.origins is not None]
    full = [batch.full for batch in batches if batch.full is not None]
    joined = Batch(
        first.schema,
        {name: join([batch[name] for batch in batches]) for name in first.columns},
        first.streams.over(replicates[order].tolist()),
        latent=lambda name: join([batch.reveal(name) for batch in batches]),
        origins=join(origins) if origins else None,
        full=_joined(full) if full else None,
        truths={
            name: np.concatenate([batch.truths[name] for batch in batches])[order]
            for name in first.truths
        },
    )
    return joined.padded_after(sizes)
