"""Resampling whole clusters."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.data.batch import Batch
from simstudy.data.schema import Column
from simstudy.streams import Streams


def resample_clusters(table: Batch, count: int | None, streams: Streams) -> Batch:
    """Draw `count` clusters of one table with replacement, by default as many as it has.

    Each copy becomes a cluster of its own. The result is a block of one.
    """
    name = table.schema.role("cluster")
    by_cluster = np.argsort(table[name][0], kind="stable")
    _, starts, sizes = np.unique(table[name][0, by_cluster], return_index=True, return_counts=True)
    chosen = streams.generator().integers(len(sizes), size=count or len(sizes))

    # For each new row: its new cluster, and its position within that.
    cluster = np.repeat(np.arange(len(chosen)), sizes[chosen])
    new_starts = np.cumsum(sizes[chosen]) - sizes[chosen]
    member = np.arange(len(cluster)) - new_starts[cluster]

    drawn = table.rows(by_cluster[starts[chosen][cluster] + member][None], streams)
    types = {**drawn.schema.columns, name: Column("integer")}
    return attrs.evolve(
        drawn,
        schema=attrs.evolve(drawn.schema, columns=types),
        columns={**drawn.columns, name: cluster[None].astype(float)},
        origins=chosen[cluster][None] if drawn.origins is None else drawn.origins,
    )
