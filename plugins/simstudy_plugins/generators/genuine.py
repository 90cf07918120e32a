"""The options of every generator that starts from a real table, and its split for the criteria."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    Genuine,
    InputError,
    PrepareContext,
    Schema,
    Streams,
    under,
)
from simstudy.tables import Roles, Table
from simstudy_plugins.generators.leaks import refuse_leaks

Holdout = Annotated[float, Between(0, 0.9)]


@attrs.frozen(kw_only=True, slots=False)
class TableOptions(Roles):
    """A real table, and the rows of it that are kept back to judge the generator.

    Attributes:
        data: The table.
        holdout: The fraction of its rows that only the criteria see.
        test_data: Another table for the criteria. With it, no rows are held out.
    """

    data: Table
    holdout: Holdout = 0.0
    test_data: Table | None = None

    def load_genuine(
        self, context: PrepareContext, cluster: str | None = None
    ) -> tuple[Genuine, list[str]]:
        """The table with its training and test rows, and notes on how it was read."""
        test = None
        if self.test_data:
            (table, test), notes = self.load([self.data, self.test_data.for_testing()], cluster)
        else:
            (table,), notes = self.load([self.data], cluster)
        if self.covariates is None and not self.data.grid.roles:
            refuse_leaks(self._with_incomplete_rows(table, cluster))

        train = table
        if self.holdout and test is None:
            with under("holdout"):
                train, test = split(table, self.holdout, context.streams("holdout"))

        size = f"{train.n} rows"
        if test is not None:
            size += f" ({test.n} others are held out)"
        return Genuine(table, train, test), [size, *_coding_notes(table.schema), *notes]

    def _with_incomplete_rows(self, table: Batch, cluster: str | None) -> Batch:
        """The table before any rows were dropped, since its gaps can give the answer away too."""
        if self.missing is None:
            return table
        (whole,), _ = attrs.evolve(self, missing=None).load([self.data], cluster)
        return whole


def _coding_notes(schema: Schema) -> list[str]:
    """Which label counts as treated and which as the event, and which covariates are categories."""
    notes = []
    for role, meaning in (("treatment", "treated"), ("outcome", "event")):
        if role in schema.roles:
            labels = schema.columns[schema.role(role)].labels
            if len(labels) == 2:
                notes.append(f"{meaning}: {labels[1]}")
    if schema.arms:
        notes.append(f"control: {schema.arms[0]}")
    categories = [name for name in schema.covariates if schema.columns[name].labels]
    if categories:
        notes.append(f"categories: {', '.join(categories)}")
    return notes


def split(table: Batch, share: float, streams: Streams) -> tuple[Batch, Batch]:
    """The rows kept, and a random `share` of the table that is held out. Clusters stay whole."""
    if "cluster" in table.schema.roles:
        _, group_of_row = np.unique(table.role("cluster")[0], return_inverse=True)
    else:
        group_of_row = np.arange(table.n)
    groups = group_of_row.max() + 1
    rank_of_group = streams.generator().permutation(groups)
    is_held_out = rank_of_group[group_of_row] < round(share * groups)
    if is_held_out.all() or not is_held_out.any():
        raise InputError(f"the table is too small to hold out {share:g} of it")
    kept = table.rows(np.flatnonzero(~is_held_out)[None])
    held_out = table.rows(np.flatnonzero(is_held_out)[None])
    return kept, held_out
