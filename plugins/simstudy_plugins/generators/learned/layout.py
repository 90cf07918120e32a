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
from simstudy_plugins.generators.learned.encoding import FEW_VALUES, MOST_CLASSES, ColumnEncoder
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.generators.learned.relations import (
    Derivation,
    ForcingRule,
    LinearIdentity,
    Lookup,
    find_derived_columns,
    find_forcing_rules,
)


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
    """

    encoders: dict[str, ColumnEncoder]
    nodes: list[Node]
    derived: dict[str, Derivation]
    rules: dict[str, list[ForcingRule]]

    @classmethod
    def of(cls, table: Batch) -> Layout:
        """The layout of a table, which is a batch of one replicate."""
        schema = table.schema
        derived = find_derived_columns(table, schema.covariates)
        covariates = [name for name in schema.covariates if name not in derived]
        # Few-valued columns go first, where they can settle the others.
        covariates.sort(key=lambda name: min(len(np.unique(table[name])), FEW_VALUES))
        rules = find_forcing_rules({name: table[name][0] for name in covariates})

        inputs_only = cls(_encoders(table, covariates), [], derived, rules)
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
        for rule in self.rules.get(column, ()):
            is_learnt &= ~rule.applies(table.columns)[0]
        roles = table.schema.roles
        if column == roles.get("outcome") and "treatment" in roles:
            is_learnt &= ~np.isnan(table.treatment[0])
        return values, is_learnt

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
        return cls(encoders, nodes, derived, rules)


def _is_unordered(column: Column) -> bool:
    return len(column.labels) > 2


def _encoders(table: Batch, covariates: Sequence[str]) -> dict[str, ColumnEncoder]:
    schema = table.schema
    encoders = {}
    for name in covariates:
        column = schema.columns[name]
        marginal = Marginal.of(table[name][0])
        encoders[name] = ColumnEncoder(marginal, _is_unordered(column), column.incomplete)
    if "treatment" in schema.roles:
        # The outcome is drawn from the true treatment, before any of that is deleted.
        encoders[schema.role("treatment")] = ColumnEncoder(
            Marginal.of(table.treatment[0]), unordered=False, incomplete=False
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
    return {f"{prefix}.{field}": array for field, array in attrs.asdict(marginal).items()}


def _marginal_from_arrays(arrays: Mapping[str, AnyArray], prefix: str) -> Marginal:
    fields = {field: arrays[f"{prefix}.{field}"] for field in attrs.fields_dict(Marginal)}
    return Marginal(**fields)
