"""Pooling a table's rare labels, which could name someone, before anything is learnt from it."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Batch, Count, FloatArray, Genuine, PrepareContext
from simstudy_plugins.generators.learned.generator import LearnedGenerator

#: The label of the pool. A common label that is spelt so joins it.
OTHER = "other"


@attrs.frozen(kw_only=True, slots=False)
class PoolingGenerator(LearnedGenerator):
    """A learned generator that never sees a covariate's rare labels.

    Attributes:
        pool_below: A covariate's labels that fewer training rows have become `other`, in the
            draws and in the stored fit. 1 keeps every label that they have.
    """

    pool_below: Count = 5

    def load_genuine(
        self, context: PrepareContext, cluster: str | None = None
    ) -> tuple[Genuine, list[str]]:
        """The table, with the same labels pooled in its training rows and its test rows."""
        genuine, notes = super().load_genuine(context, cluster)
        common = _common_codes(genuine.train, self.pool_below)
        if not common:
            return genuine, notes
        pooled = attrs.evolve(
            genuine,
            table=_pooled(genuine.table, common),
            train=_pooled(genuine.train, common),
            test=None if genuine.test is None else _pooled(genuine.test, common),
        )
        note = f'labels seen under {self.pool_below} times are "{OTHER}" in: {", ".join(common)}'
        return pooled, [*notes, note]


def _common_codes(train: Batch, least_count: int) -> dict[str, list[int]]:
    """For each covariate that has a rare label, the codes of the labels that stay apart."""
    common = {}
    for name in train.schema.covariates:
        labels = train.schema.columns[name].labels
        if not labels:
            continue
        codes = train[name][~np.isnan(train[name])].astype(int)
        is_common = np.bincount(codes, minlength=len(labels)) >= least_count
        if not is_common.all():
            common_codes = np.flatnonzero(is_common).tolist()
            common[name] = [code for code in common_codes if labels[code] != OTHER]
    return common


def _pooled(table: Batch, common: dict[str, list[int]]) -> Batch:
    """The table with every label but the common ones as `OTHER`, which comes last."""
    types = dict(table.schema.columns)
    columns: dict[str, FloatArray] = dict(table.columns)
    for name, codes in common.items():
        labels = types[name].labels
        recoding = np.full(len(labels) + 1, float(len(codes)))
        recoding[codes] = np.arange(len(codes))
        recoding[-1] = np.nan
        columns[name] = recoding[np.nan_to_num(table[name], nan=-1).astype(np.intp)]
        types[name] = attrs.evolve(types[name], labels=(*(labels[code] for code in codes), OTHER))
    return attrs.evolve(table, schema=attrs.evolve(table.schema, columns=types), columns=columns)
