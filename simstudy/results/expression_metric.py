"""A metric that a study writes as an expression, such as `mean(abs(estimate - truth) < 0.1)`."""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from simstudy.data import FloatArray
from simstudy.data.columns import REJECT
from simstudy.errors import InputError
from simstudy.expressions import Call, Chain, Expression, Name, Node, Scope
from simstudy.expressions.vocabulary import CONSTANTS, LOGIC, SUMMARIES
from simstudy.interfaces import Measure, Metric, Rows, mean_of, proportion_of
from simstudy.plugins.lifting import bootstrap_mcse

_EVENT_COLUMNS = ("is_covered", "is_rejected", REJECT)


def is_expression(written: object) -> bool:
    """Whether an entry under `metrics` is a formula, and not the name of a plugin."""
    return (
        isinstance(written, str) and not written.replace("-", "_").replace(".", "_").isidentifier()
    )


@attrs.frozen
class ExpressionMetric(Metric):
    """Summaries of the fits' columns, and any function of them.

    The Monte Carlo error of a plain mean is sd / sqrt(count), and that of any other expression is
    the bootstrap's. The error of a computed truth is added to either.
    """

    expression: Expression

    def __attrs_post_init__(self) -> None:
        text = self.expression.text
        outside = [name for name in _names_outside_summaries(self._tree) if name not in CONSTANTS]
        if outside or not self.needs:
            raise InputError(f"a metric summarises the fits' columns, as mean({text}) would")
        example = Rows({name: np.arange(2.0) for name in ("replicate", *self.needs)})
        if self._evaluate(example, self._tree).size != 1:
            raise InputError(f'"{text}" is not one number')

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that it names."""
        return tuple(name for name in self.expression.names if name not in CONSTANTS)

    @property
    def proportion(self) -> bool:
        """Whether it is the mean of something that is true or false."""
        return self._averaged is not None and _is_event(self._averaged)

    def compute(self, rows: Rows) -> Measure:
        """Its value and Monte Carlo error."""
        value, mcse = self._with_sampling_error(rows)
        return Measure(value, math.hypot(mcse, self._error_from_truth(rows)))

    @property
    def _tree(self) -> Node:
        return self.expression.tree

    @property
    def _averaged(self) -> Node | None:
        """The x of `mean(x)`, if that is the whole expression and each fit has its own x."""
        tree = self._tree
        summaries = [node for node in tree.walk() if _is_summary(node)]
        if isinstance(tree, Call) and tree.function == "mean" and summaries == [tree]:
            return tree.children[0]
        return None

    def _with_sampling_error(self, rows: Rows) -> Measure:
        if self._averaged is None:
            return Measure(self._value(rows), bootstrap_mcse(self._value, rows))
        values = self._evaluate(rows, self._averaged)
        if self.proportion and not np.isnan(values).any():
            return proportion_of(int(np.count_nonzero(values)), len(values))
        return mean_of(values)

    def _error_from_truth(self, rows: Rows) -> float:
        """How far the value moves with a computed truth's own error, which the fits share."""
        if {"truth", "error"}.isdisjoint(self.needs) or not (rows.truth_se > 0).any():
            return 0.0
        above, below = (
            self._value(attrs.evolve(rows, columns={**rows.columns, "truth": truth}))
            for truth in (rows.truth + rows.truth_se, rows.truth - rows.truth_se)
        )
        return abs(above - below) / 2

    def _value(self, rows: Rows) -> float:
        return float(self._evaluate(rows, self._tree).item())

    def _evaluate(self, rows: Rows, part: Node) -> FloatArray:
        columns = {name: np.asarray(rows[name], dtype=float) for name in self.needs}
        scope = Scope(columns.__getitem__, rank=1, average=_mean_over_fits)
        values: FloatArray = self.expression.evaluate(scope, part)
        return values


def _mean_over_fits(values: FloatArray) -> FloatArray:
    means: FloatArray = np.atleast_1d(values).mean(axis=-1, keepdims=True)
    return means


def _is_summary(node: Node) -> bool:
    return isinstance(node, Call) and node.function in SUMMARIES


def _names_outside_summaries(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.name
    elif not _is_summary(node):
        for child in node.children:
            yield from _names_outside_summaries(child)


def _is_event(node: Node) -> bool:
    """Whether its form shows it to be 0 or 1."""
    if isinstance(node, Chain):
        return node.operators[-1] in LOGIC if node.operators else _is_event(node.children[0])
    if isinstance(node, Call):
        return node.function == "not"
    return isinstance(node, Name) and node.name in _EVENT_COLUMNS
