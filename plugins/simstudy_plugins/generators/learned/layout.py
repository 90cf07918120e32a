"""A table as a sequence of nodes, each drawn given the inputs that the earlier ones provide.

A node is a column's value, or its missingness. A covariate's missingness comes before its value,
so that later nodes see only what is visible. The treatment's and outcome's missingness come last.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from simstudy.interfaces import AnyArray, Batch, BoolArray, Column, FloatArray, IntArray
from simstudy_plugins.generators.learned.blurring import GROUP_SIZE
from simstudy_plugins.generators.learned.bounds import Bounds, covariate_bounds, response_bounds
from simstudy_plugins.generators.learned.encoding import FEW_VALUES, MOST_CLASSES, ColumnEncoder
from simstudy_plugins.generators.learned.marginal import Marginal, decimals_of
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.generators.learned.orders import Order, find_orders, find_ties
from simstudy_plugins.generators.learned.relations import (
    Derivation,
    ForcingRule,
    LinearIdentity,
    Lookup,
    find_derived_columns,
    find_forcing_rules,
)

_MARGINAL_ARRAYS = ("values", "counts", "masses")
#: No component of a score has any mass beyond this.
_FARTHEST_SCORE = 100.0


@attrs.frozen(eq=False, slots=False)
class Node:
    """One variable that a network draws.

    Attributes:
        column: The column that it belongs to.
        is_missingness: Whether it is the indicator that the column is missing, and not its value.
        unordered: Whether its values are categories, more than two of them.
        input_count: It depends on this many of the layout's first inputs.
        marginal: Its distribution over the rows that it learns from.
    """

    column: str
    is_missingness: bool
    unordered: bool
    input_count: int
    marginal: Marginal

    @cached_property
    def classes(self) -> IntArray:
        """The class of each of an unordered node's values. The rarest share the last one."""
        ranks = np.argsort(np.argsort(-self.marginal.counts, kind="stable"))
        return np.minimum(ranks, MOST_CLASSES - 1)

    @property
    def class_count(self) -> int:
        """The number of classes, for an unordered node."""
        return min(len(self.marginal.values), MOST_CLASSES)


@attrs.frozen(eq=False, slots=False)
class Layout:
    """The order in which a table is drawn, and how its columns become the networks' inputs.

    Attributes:
        encoders: For each column that is an input, in order: the covariates that are not derived,
            and then the treatment.
        nodes: In the order in which they are drawn.
        derived: The covariates that are computed from others, in the order of computing.
        rules: For each covariate that is not derived, the rules that settle it in some rows.
        bounds: For each column that has any, its orders and ties with the covariates before it.
        unkept: The table's orders that no bound keeps. Only a fresh layout knows them.
    """

    encoders: dict[str, ColumnEncoder]
    nodes: list[Node]
    derived: dict[str, Derivation]
    rules: dict[str, list[ForcingRule]]
    bounds: dict[str, Bounds]
    unkept: list[Order] = attrs.field(factory=list)

    @classmethod
    def of(cls, table: Batch) -> Layout:
        """The layout of a table, which is a batch of one replicate."""
        schema = table.schema
        derived = find_derived_columns(table, schema.covariates)
        covariates = [name for name in schema.covariates if name not in derived]
        responses = [schema.role(role) for role in ("treatment", "outcome") if role in schema.roles]
        orders = find_orders(_ordered_columns(table, covariates + responses))
        ties = find_ties(_ordered_columns(table, covariates))
        covariates.sort(key=lambda name: _precedence(name, table[name][0], orders))

        columns = {name: table[name][0] for name in covariates}
        rules = find_forcing_rules(columns)
        bounds = covariate_bounds(columns, orders, ties) | response_bounds(table, columns, orders)
        unkept = [order for order in orders if not _is_kept(order, bounds)]

        inputs_only = cls(_encoders(table, covariates), [], derived, rules, bounds, unkept)
        nodes = [
            inputs_only._node(table, column, is_missingness)
            for column, is_missingness in _drawing_order(table, covariates)
        ]
        return attrs.evolve(inputs_only, nodes=nodes)

    def _node(self, table: Batch, column: str, is_missingness: bool) -> Node:
        unordered = not is_missingness and _is_unordered(table.schema.columns[column])
        input_count = self.input_rows[column].start if column in self.encoders else self.width
        values, is_learnt = self.training_values(table, column, is_missingness)
        if is_learnt.any():
            values = values[is_learnt]
        marginal = Marginal.of(values, smooth=not unordered)
        if not is_missingness:
            marginal = _without_single_values(marginal, table.schema.columns[column])
        elif _has_too_few_values(table[column], table.schema.columns[column]):
            marginal = Marginal.of(np.ones(table.n))
        return Node(column, is_missingness, unordered, input_count, marginal)

    @cached_property
    def input_rows(self) -> dict[str, slice]:
        """Where each column stands among the inputs."""
        rows = {}
        start = 0
        for name, encoder in self.encoders.items():
            rows[name] = slice(start, start + encoder.width)
            start += encoder.width
        return rows

    @property
    def width(self) -> int:
        """The number of inputs."""
        return sum(encoder.width for encoder in self.encoders.values())

    @cached_property
    def value_nodes(self) -> dict[str, Node]:
        """The node of each column's value."""
        return {node.column: node for node in self.nodes if not node.is_missingness}

    @cached_property
    def anchors(self) -> set[str]:
        """The columns from which others are drawn as differences."""
        return {bounds.anchor for bounds in self.bounds.values() if bounds.anchor is not None}

    def encode(self, columns: Mapping[str, FloatArray], shape: tuple[int, int]) -> Float32Array:
        """The inputs, `(replicates, width, n)`, with zeros for the columns that are not given."""
        replicates, n = shape
        inputs = np.zeros((replicates, self.width, n), dtype=np.float32)
        for name in self.encoders.keys() & columns.keys():
            self.write(name, columns[name], inputs)
        return inputs

    def write(self, name: str, column: FloatArray, inputs: Float32Array) -> None:
        """Encode one column, `(replicates, n)`, into its place among `inputs`."""
        self.encoders[name].write(column, inputs[:, self.input_rows[name]])

    def training_values(
        self, table: Batch, column: str, is_missingness: bool
    ) -> tuple[FloatArray, BoolArray]:
        """A node's values in a table, and the rows that it learns from. Both are `(n,)`.

        It learns from no row where its value is missing or settled by a rule, and the outcome
        from none whose treatment is missing.
        """
        values: FloatArray = table[column][0]
        if is_missingness:
            values = np.isnan(values).astype(float)
        is_learnt = ~np.isnan(values)
        if column in self.bounds and not is_missingness:
            values = self.bounds[column].node_values(table[column], table.columns)[0]
            is_learnt = ~np.isnan(values) & ~self.bounds[column].is_tied(table.columns).ravel()
        for rule in self.rules.get(column, ()):
            is_learnt &= ~rule.applies(table.columns)[0]
        roles = table.schema.roles
        if column == roles.get("outcome") and "treatment" in roles:
            is_learnt &= ~np.isnan(table.treatment[0])
        return values, is_learnt

    def score_intervals(self, node: Node, table: Batch) -> tuple[FloatArray, FloatArray]:
        """The scores between which an ordered node lies in each row, both `(n,)`.

        A covariate that is at a bound may have been moved there from any score beyond it.
        """
        values, _ = self.training_values(table, node.column, node.is_missingness)
        lower, upper = node.marginal.score_intervals(values)
        if node.is_missingness or node.column not in self.bounds.keys() & self.rules.keys():
            return lower, upper
        at_floor, at_ceiling = self.bounds[node.column].censoring(table[node.column], table.columns)
        return (
            np.where(at_floor[0], -_FARTHEST_SCORE, lower),
            np.where(at_ceiling[0], _FARTHEST_SCORE, upper),
        )

    def response(
        self, node: Node, drawn: FloatArray, covariates: Mapping[str, FloatArray]
    ) -> FloatArray:
        """The outcome, from its node's draws."""
        if node.column not in self.bounds:
            return drawn
        return self.bounds[node.column].response(drawn, covariates)

    def response_mean(
        self, node: Node, node_mean: FloatArray, covariates: Mapping[str, FloatArray]
    ) -> FloatArray:
        """The conditional mean of the treatment or the outcome, from that of its node."""
        if node.column not in self.bounds:
            return node_mean
        return self.bounds[node.column].response_mean(node_mean, covariates)

    def with_node_outcome(self, table: Batch) -> Batch:
        """The table with what the outcome's node draws in place of the outcome."""
        name = table.schema.roles.get("outcome")
        if name not in self.bounds:
            return table
        outcome = self.bounds[name].node_values(table[name], table.columns)
        return attrs.evolve(table, columns={**table.columns, name: outcome})

    def to_stored(self) -> tuple[dict[str, AnyArray], dict[str, Any]]:
        """The arrays and facts of this layout in a stored fit."""
        arrays = {}
        for index, encoder in enumerate(self.encoders.values()):
            arrays.update(_marginal_to_arrays(encoder.marginal, f"input{index}"))
        for index, node in enumerate(self.nodes):
            arrays.update(_marginal_to_arrays(node.marginal, f"node{index}"))
        facts = {
            "inputs": {
                name: [encoder.unordered, encoder.incomplete]
                for name, encoder in self.encoders.items()
            },
            "nodes": [
                [node.column, node.is_missingness, node.unordered, node.input_count]
                for node in self.nodes
            ],
            "derived": {name: attrs.asdict(rule) for name, rule in self.derived.items()},
            "rules": {name: [list(rule) for rule in rules] for name, rules in self.rules.items()},
            "bounds": {name: attrs.asdict(bounds) for name, bounds in self.bounds.items()},
        }
        return arrays, facts

    @classmethod
    def from_stored(cls, arrays: Mapping[str, AnyArray], facts: Mapping[str, Any]) -> Layout:
        """The inverse of `to_stored`."""
        encoders = {}
        for index, (name, (unordered, incomplete)) in enumerate(facts["inputs"].items()):
            marginal = _marginal_from_arrays(arrays, f"input{index}")
            encoders[name] = ColumnEncoder(marginal, unordered, incomplete)
        nodes = []
        for index, (column, is_missingness, unordered, input_count) in enumerate(facts["nodes"]):
            marginal = _marginal_from_arrays(arrays, f"node{index}")
            nodes.append(Node(column, is_missingness, unordered, input_count, marginal))
        derived: dict[str, Derivation] = {
            name: LinearIdentity(**fields) if "slopes" in fields else Lookup(**fields)
            for name, fields in facts["derived"].items()
        }
        rules = {
            name: [ForcingRule(*fields) for fields in stored_rules]
            for name, stored_rules in facts["rules"].items()
        }
        bounds = {name: Bounds(**fields) for name, fields in facts.get("bounds", {}).items()}
        return cls(encoders, nodes, derived, rules, bounds)


def _ordered_columns(table: Batch, names: Sequence[str]) -> dict[str, FloatArray]:
    return {name: table[name][0] for name in names if not _is_unordered(table.schema.columns[name])}


def _precedence(name: str, column: FloatArray, orders: Sequence[Order]) -> tuple[int, int, int]:
    """Few-valued columns go first, where they can settle the others.

    Of ordered columns the more complete go first, and then the lower, since they can be anchors.
    """
    value_count = min(len(np.unique(column)), FEW_VALUES)
    if value_count < FEW_VALUES or not any(name in order for order in orders):
        return value_count, 0, 0
    columns_below = sum(order.high == name for order in orders)
    return value_count, int(np.isnan(column).sum()), columns_below


def _is_kept(order: Order, bounds: Mapping[str, Bounds]) -> bool:
    if order.high in bounds and order.low in bounds[order.high].floors:
        return True
    return order.low in bounds and order.high in bounds[order.low].ceilings


def _without_single_values(marginal: Marginal, column: Column) -> Marginal:
    """A number's marginal, blurred. The codes of labels, and 0 and 1, are no one's own values."""
    if column.labels or column.is_binary:
        return marginal
    return marginal.blurred()


def _has_too_few_values(values: FloatArray, column: Column) -> bool:
    """Whether blurring leaves nothing of a column, which is then always missing."""
    if column.labels or column.is_binary:
        return False
    observed = values[~np.isnan(values)]
    return len(np.unique(observed)) == len(observed) < GROUP_SIZE


def _is_unordered(column: Column) -> bool:
    return len(column.labels) > 2


def _encoders(table: Batch, covariates: Sequence[str]) -> dict[str, ColumnEncoder]:
    schema = table.schema
    encoders = {}
    for name in covariates:
        column = schema.columns[name]
        marginal = _without_single_values(Marginal.of(table[name][0]), column)
        encoders[name] = ColumnEncoder(marginal, _is_unordered(column), column.incomplete)
    if "treatment" in schema.roles:
        # The outcome is drawn from the true treatment, before any of that is deleted.
        encoders[schema.role("treatment")] = ColumnEncoder(
            Marginal.of(table.treatment[0]), unordered=bool(schema.arms), incomplete=False
        )
    return encoders


def _drawing_order(table: Batch, covariates: Sequence[str]) -> list[tuple[str, bool]]:
    """Each node's column, and whether it is that column's missingness."""
    schema = table.schema
    order = []
    for name in covariates:
        if schema.columns[name].incomplete:
            order.append((name, True))
        order.append((name, False))
    responses = [schema.role(role) for role in ("treatment", "outcome") if role in schema.roles]
    order += [(name, False) for name in responses]
    order += [(name, True) for name in responses if schema.columns[name].incomplete]
    return order


def _marginal_to_arrays(marginal: Marginal, prefix: str) -> dict[str, AnyArray]:
    arrays = {field: getattr(marginal, field) for field in _MARGINAL_ARRAYS}
    if marginal.is_blurred:
        # Stand-ins do not show the column's precision. An empty array says that it has none.
        arrays["decimals"] = np.array([] if marginal.decimals is None else [marginal.decimals], int)
    return {f"{prefix}.{field}": array for field, array in arrays.items()}


def _marginal_from_arrays(arrays: Mapping[str, AnyArray], prefix: str) -> Marginal:
    values, counts, masses = (arrays[f"{prefix}.{field}"] for field in _MARGINAL_ARRAYS)
    if f"{prefix}.decimals" not in arrays:
        return Marginal(values, counts, masses, decimals_of(values))
    decimals = next(iter(arrays[f"{prefix}.decimals"].tolist()), None)
    return Marginal(values, counts, masses, decimals, is_blurred=True)
