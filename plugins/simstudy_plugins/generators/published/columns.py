"""A table as the published model sees it."""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import Batch, FloatArray
from simstudy_plugins.generators.published.settings import Scale

#: A column is near unit scale if its mean and SD are under the first, and its SD over the second.
_LARGEST_MOMENT, _SMALLEST_SD = 3, 0.1


@attrs.frozen
class Columns:
    """W, V, A and Y, in the paper's order. The fields are the keys of the stored format.

    Attributes:
        continuous: The names of W.
        categorical: The names of V, with the number of categories of each.
        treatment: The name of A.
        outcome: The name of Y.
        low: For each of W, and then Y: the table's value is `low + span * x` of the model's x.
        span: See `low`.
        bounded: Whether W and Y are mapped to [0, 1], and so decoded through a sigmoid.
        binary_outcome: Whether Y is 0 or 1. Its decoded value is then a probability.
    """

    continuous: list[str]
    categorical: dict[str, int]
    treatment: str
    outcome: str
    low: list[float]
    span: list[float]
    bounded: bool
    binary_outcome: bool

    @classmethod
    def of(cls, table: Batch, scale: Scale | None) -> Columns:
        """The columns of a table with complete rows."""
        schema = table.schema
        continuous = []
        categorical = {}
        for name in schema.covariates:
            column = schema.columns[name]
            if column.labels:
                categorical[name] = len(column.labels)
            elif column.is_binary:
                categorical[name] = 2
            else:
                continuous.append(name)

        outcome = schema.role("outcome")
        values = table.matrix([*continuous, outcome])[0]
        bounded = scale == "unit" or (scale is None and not _are_near_unit_scale(values))
        if bounded:
            low = values.min(axis=1)
            span = np.where(values.std(axis=1) > 0, np.ptp(values, axis=1), 1)
        else:
            low = np.zeros(len(values))
            span = np.ones(len(values))
        return cls(
            continuous=continuous,
            categorical=categorical,
            treatment=schema.role("treatment"),
            outcome=outcome,
            low=low.tolist(),
            span=span.tolist(),
            bounded=bounded,
            binary_outcome=schema.columns[outcome].is_binary,
        )

    @property
    def covariates(self) -> list[str]:
        """The names of W, and then of V."""
        return [*self.continuous, *self.categorical]

    @property
    def has_sigmoid_outcome(self) -> bool:
        """Whether the model's Y lies in [0, 1]."""
        return self.bounded or self.binary_outcome

    @cached_property
    def scales(self) -> dict[str, tuple[float, float]]:
        """The `low` and the `span` of each of W and Y, by name."""
        return dict(zip([*self.continuous, self.outcome], zip(self.low, self.span)))

    def matrix(self, table: Batch) -> FloatArray:
        """W, V, A and Y on the model's scale, `(columns, n)`, with a category as its position."""
        rows = []
        for name in (*self.covariates, self.treatment, self.outcome):
            values = table[name][0]
            if name in self.scales:
                low, span = self.scales[name]
                values = (values - low) / span
            rows.append(values)
        return np.array(rows)


def _are_near_unit_scale(values: FloatArray) -> bool:
    """Whether the paper's loss suits all of these columns, `(columns, n)`, as they are."""
    mean = values.mean(axis=1)
    sd = values.std(axis=1)
    is_near = (np.abs(mean) < _LARGEST_MOMENT) & (sd < _LARGEST_MOMENT) & (sd > _SMALLEST_SD)
    return bool(is_near.all())
