"""Resampling whole clusters."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.data.batch import Batch
from simstudy.data.schema import Column
from simstudy.streams import Streams


def resample_clusters(table: Batch, count: int | None, streams: Streams) -> Batch:
    """Draw `count` clusters of one table with replacement. Each copy is a new cluster."""
    name = table.schema.role("cluster")
    order = np.argsort(table[name][0], kind="stable")
    _, starts, sizes = np.unique(table[name][0, order], return_index=True, return_counts=True)
    chosen = streams.generator().integers(len(sizes), size=count or len(sizes))
    copy = np.repeat(np.arange(len(chosen)), sizes[chosen])
    within = np.arange(len(copy)) - (np.cumsum(sizes[chosen]) - sizes[chosen])[copy]
    drawn = table.rows(order[starts[chosen][copy] + within][None], streams)
    return attrs.evolve(
        drawn,
        schema=attrs.evolve(
            drawn.schema, columns={**drawn.schema.columns, name: Column("integer")}
        ),
        columns={**drawn.columns, name: copy[None].astype(float)},
        origins=chosen[copy][None] if drawn.origins is None else drawn.origins,
    )
