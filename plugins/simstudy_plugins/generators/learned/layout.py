"""A table as a sequence of nodes, each drawn given the inputs that the earlier ones provide.

A node is a column's value, or whether it is missing. A covariate's gap comes before its value,
so that later nodes see only what is visible. The treatment's and outcome's gaps come last.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import Array, Batch
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.relations import (
    Rule,
    derived_columns,
    forced,
    forcing_rules,
)

MOST_CLASSES = 32
_FEW_VALUES, _KNOTS = 12, 32


@attrs.frozen(eq=False, slots=False)
class Inputs:
    """How a column is shown to the networks: its score, its value, and indicators."""

    marginal: Marginal
    unordered: bool
    incomplete: bool

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array, Array]:
        """Indicators' levels and shares, and the knots of the score."""
        values, counts = self.marginal.values, self.marginal.counts
        shares = counts / counts.sum()
        below = shares.cumsum()
        if self.unordered:
            chosen = np.argsort(-counts, kind="stable")[:MOST_CLASSES]
            return values[chosen], shares[chosen], values[:0], values[:0]
        chosen = np.flatnonzero(shares[:-1] > (0 if len(values) <= _FEW_VALUES else 0.1))
        knots = np.searchsorted(below, np.linspace(0, 1, _KNOTS)).clip(max=len(values) - 1)
        knots = np.unique(np.r_[knots, chosen, chosen + 1]) if len(values) > 2 else knots[:0]
        return (
            values[chosen],
            1 - below[chosen],
            values[knots],
            normal_quantile((below - shares / 2)[knots]),
        )

    @cached_property
    def _moments(self) -> tuple[float, float]:
        values, counts = self.marginal.values, self.marginal.counts
        centre = np.average(values, weights=counts)
        return centre, np.sqrt(np.average((values - centre) ** 2, weights=counts))

    @cached_property
    def width(self) -> int:
        return len(self._parts[0]) + 2 * bool(len(self._parts[2])) + self.incomplete

    def write(self, column: Array, out: Array) -> None:
        """Fill `out`, which is `(replicates, width, n)`."""
        levels, shares, knots, scores = self._parts
        for row, (level, share) in enumerate(zip(levels, shares)):
            out[:, row] = (column == level if self.unordered else column > level) - share
        if len(knots):
            out[:, len(levels)] = np.interp(column, knots, scores)
            out[:, len(levels) + 1] = ((column - self._moments[0]) / self._moments[1]).clip(-5, 5)
        if self.incomplete:
            gaps = np.isnan(column)
            np.copyto(out, 0, where=gaps[:, None])
            out[:, -1] = gaps


@attrs.frozen(eq=False, slots=False)
class Node:
    """It sees the first `inputs` rows. Its `marginal` is over the rows where it was free."""

    column: str
    is_gap: bool
    unordered: bool
    inputs: int
    marginal: Marginal

    @cached_property
    def classes(self) -> Array:
        """The class of each of an unordered node's values. The rarest share the last one."""
        ranks = np.argsort(np.argsort(-self.marginal.counts, kind="stable"))
        return np.minimum(ranks, MOST_CLASSES - 1)


@attrs.frozen(eq=False, slots=False)
class Layout:
    """`inputs` are in order: the free covariates, then the treatment."""

    inputs: dict[str, Inputs]
    nodes: list[Node]
    derived: dict[str, Rule]
    rules: dict[str, list[list[Any]]]

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Each column's rows among the networks' inputs."""
        ends = np.cumsum([each.width for each in self.inputs.values()], dtype=int).tolist()
        return {
            k: slice(end - each.width, end) for (k, each), end in zip(self.inputs.items(), ends)
        }

    @property
    def width(self) -> int:
        return sum(each.width for each in self.inputs.values())

    def encode(self, columns: Mapping[str, Array], shape: tuple[int, ...]) -> Array:
        """The inputs, `(replicates, width, n)`, with zeros for the columns that are not given."""
        out = np.zeros((shape[0], self.width, shape[1]), dtype=np.float32)
        for name in self.inputs.keys() & columns.keys():
            self.inputs[name].write(columns[name], out[:, self.rows[name]])
        return out

    def target(self, node: Node, table: Batch) -> tuple[Array, Array]:
        """A node's values in a table, and the rows that it learns from."""
        values, treatment = table[node.column][0], table.schema.roles.get("treatment")
        is_free = np.ones(table.n, dtype=bool) if node.is_gap else ~np.isnan(values)
        for where, _ in forced(self.rules.get(node.column, ()), table.columns):
            is_free &= ~where[0]
        if treatment and node.column == table.schema.roles.get("outcome"):
            is_free &= ~np.isnan(table[treatment][0])
        return np.isnan(values) * 1.0 if node.is_gap else values, is_free

    @classmethod
    def of(cls, table: Batch) -> Layout:
        schema = table.schema
        roles = [schema.roles[role] for role in ("treatment", "outcome") if role in schema.roles]
        derived = derived_columns(table, schema.covariates)
        free = [name for name in schema.covariates if name not in derived]
        # Few-valued columns go first, where they can settle the others.
        free.sort(key=lambda name: min(len(np.unique(table[name])), _FEW_VALUES))
        inputs = {
            name: Inputs(
                Marginal.of(table[name][0]),
                len(schema.columns[name].labels) > 2,
                name in free and schema.columns[name].incomplete,
            )
            for name in (*free, *roles)
            if name != schema.roles.get("outcome")
        }
        layout = cls(inputs, [], derived, forcing_rules({name: table[name][0] for name in free}))
        order = [(name, is_gap) for name in free for is_gap in (True, False)]
        for name, is_gap in order + [(name, is_gap) for is_gap in (False, True) for name in roles]:
            if not is_gap or schema.columns[name].incomplete:
                seen = layout.rows[name].start if name in inputs else layout.width
                node = Node(
                    name,
                    is_gap,
                    not is_gap and len(schema.columns[name].labels) > 2,
                    seen,
                    Marginal.of(np.zeros(1)),
                )
                values, is_free = layout.target(node, table)
                layout.nodes.append(
                    attrs.evolve(
                        node,
                        marginal=Marginal.of(
                            values[is_free] if is_free.any() else values, not node.unordered
                        ),
                    )
                )
        return layout

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        marginals = {f"input{i}": each.marginal for i, each in enumerate(self.inputs.values())}
        marginals |= {f"node{i}": node.marginal for i, node in enumerate(self.nodes)}
        arrays = {
            f"{k}.{part}": getattr(x, part)
            for k, x in marginals.items()
            for part in attrs.fields_dict(Marginal)
        }
        return arrays, {
            "inputs": {
                name: [each.unordered, each.incomplete] for name, each in self.inputs.items()
            },
            "nodes": [
                [node.column, node.is_gap, node.unordered, node.inputs] for node in self.nodes
            ],
            "derived": self.derived,
            "rules": self.rules,
        }

    @classmethod
    def restored(cls, arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> Layout:
        def marginal(name: str) -> Marginal:
            return Marginal(*(arrays[f"{name}.{part}"] for part in attrs.fields_dict(Marginal)))

        inputs = {
            k: Inputs(marginal(f"input{i}"), *x) for i, (k, x) in enumerate(facts["inputs"].items())
        }
        nodes = [Node(*fields, marginal(f"node{i}")) for i, fields in enumerate(facts["nodes"])]  # type: ignore[call-arg]
        return cls(inputs, nodes, facts["derived"], facts["rules"])
