"""The published model's sizes and weights, and the table as it sees it."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import Array, Batch, Between, Count, Function, InputError, Positive, Share

Weight = Annotated[float, Between(0)]
Layers = tuple[Annotated[int, Between(1, 4096)], ...]


@attrs.frozen
class Constraint:
    """The penalty `weight * |statistic - target|`, on the generated data.

    The statistic is an `expression`, or a `function` of a dictionary of tensors.
    """

    expression: Expression | None = None
    function: Function | None = None
    target: float = 0.0
    weight: Weight = 10.0

    def __attrs_post_init__(self) -> None:
        if (self.expression is None) == (self.function is None):
            raise InputError('a constraint has either an "expression" or a "function"')


@attrs.frozen(kw_only=True, slots=False)
class PublishedSettings:
    """The defaults are the paper's. It left its first table as it was, and trained for 10 epochs;
    it mapped its second to [0, 1], and trained for 40. `scale` follows the table's units."""

    latent: Annotated[int, Between(1, 1000)] = 10
    encoder: Layers = (8,)
    covariate_decoder: Layers = (8, 8)
    treatment_decoder: Layers = (8, 8)
    outcome_decoder: Layers = (16, 16)
    draws: Count = 8
    relaxation: Positive = 30.0
    scale: Literal["none", "unit"] | None = None
    epochs: Count | None = None
    batch_share: Annotated[float, Between(0.0001, 1)] = 0.2
    learning_rate: Positive = 0.01
    epsilon: Positive = 1e-7
    kl_weight: Weight = 1.0
    continuous_weight: Weight = 200.0
    categorical_weight: Weight = 200.0
    treatment_weight: Weight = 200.0
    outcome_weight: Weight = 200.0
    mismatch_cost: Weight = 10.0
    variance_divisor: Positive = 5.0
    trust_divisor: Positive = 10.0
    label_smoothing: Annotated[float, Between(0, 1)] = 0.1
    correlation: Annotated[float, Between(-1, 1)] | None = 0.5
    correlation_weight: Weight = 10.0
    constraints: tuple[Constraint, ...] = ()
    tries: Annotated[int, Between(1, 10_000)] = 1
    validation: Share = 0.2


@attrs.frozen
class Columns:
    """W, V, A and Y in the paper's order. W and Y are `low + span * x` of the model's x."""

    continuous: list[str]
    categorical: dict[str, int]
    treatment: str
    outcome: str
    low: list[float]
    span: list[float]
    bounded: bool
    binary_outcome: bool

    @classmethod
    def of(cls, table: Batch, scale: str | None) -> Columns:
        schema, types = table.schema, table.schema.columns
        counts = {
            k: len(types[k].labels) or 2
            for k in schema.covariates
            if types[k].labels or types[k].is_binary
        }
        continuous = [name for name in schema.covariates if name not in counts]
        outcome = schema.role("outcome")
        values = table.matrix([*continuous, outcome])[0]
        sd = values.std(axis=1)
        is_standard = (np.abs(values.mean(axis=1)) < 3) & (sd < 3) & (sd > 0.1)
        bounded = not is_standard.all() if scale is None else scale == "unit"
        low, span = np.zeros(len(values)), np.ones(len(values))
        if bounded:
            low, span = values.min(axis=1), np.where(sd > 0, np.ptp(values, axis=1), 1)
        roles = schema.role("treatment"), outcome
        return cls(
            continuous,
            counts,
            *roles,
            low.tolist(),
            span.tolist(),
            bounded,
            types[outcome].is_binary,
        )

    def matrix(self, table: Batch) -> Array:
        """`(columns, n)`, with each category as its position."""
        names = [*self.continuous, *self.categorical, self.treatment, self.outcome]
        values = np.array([table[name][0] for name in names])
        scaled = [*range(len(self.continuous)), -1]
        values[scaled] = (values[scaled] - np.array(self.low)[:, None]) / np.array(self.span)[
            :, None
        ]
        return values
