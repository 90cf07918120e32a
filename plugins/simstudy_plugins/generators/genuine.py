"""The options of every generator that starts from a table."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Batch, Between, Genuine, InputError, PrepareContext, Streams, under
from simstudy.tables import Roles, Table

Holdout = Annotated[float, Between(0, 0.9)]


@attrs.frozen(kw_only=True, slots=False)
class TableOptions(Roles):
    """`holdout` is the share of the rows kept for the criteria, unless `test_data` is given."""

    data: Table
    holdout: Holdout = 0.0
    test_data: Table | None = None

    def genuine(
        self, context: PrepareContext, cluster: str | None = None
    ) -> tuple[Genuine, list[str]]:
        """The table, split, and what was decided about it."""
        tests = [self.test_data.for_testing()] if self.test_data else []
        (table, *test), notes = self.load([self.data, *tests], cluster)
        train = table
        if self.holdout and not test:
            with under("holdout"):
                train, *test = split(table, self.holdout, context.streams("holdout"))
        held = f" ({test[0].n} others are held out)" if test else ""
        labelled = [
            f"{word}: {column.labels[1]}"
            for role, word in (("treatment", "treated"), ("outcome", "event"))
            if (column := table.schema.columns.get(table.schema.roles.get(role, "")))
            if len(column.labels) == 2
        ]
        categories = [k for k in table.schema.covariates if table.schema.columns[k].labels]
        labelled += [f"categories: {', '.join(categories)}"] * bool(categories)
        return Genuine(table, train, *test), [f"{train.n} rows{held}", *labelled, *notes]


def split(table: Batch, share: float, streams: Streams) -> tuple[Batch, Batch]:
    """The rows kept, and the share held out. Clusters stay whole."""
    cluster = table.schema.roles.get("cluster")
    unit = np.unique(table[cluster][0], return_inverse=True)[1] if cluster else np.arange(table.n)
    count = unit.max() + 1
    is_held = streams.generator().permutation(count)[unit] < round(share * count)
    if is_held.all() or not is_held.any():
        raise InputError(f"the table is too small to hold out {share:g} of it")
    return table.rows(np.flatnonzero(~is_held)[None]), table.rows(np.flatnonzero(is_held)[None])
