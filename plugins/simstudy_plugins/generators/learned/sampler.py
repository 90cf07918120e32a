"""Drawing from a fitted `autoregressive` generator or default `causal_vae`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import column_value
from simstudy.interfaces import Array, Batch, Fitted, Schema, Streams
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.learned.heads import Mixture, draw_class, forward
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.options import schema_from
from simstudy_plugins.generators.learned.relations import derive, forced
from simstudy_plugins.numerics.noise import Noise

_PARTS = ("w1", "b1", "w2", "b2", "w3", "b3", "skip")


class LearnedSampler(LawSampler):
    noise_correlation = 0.5

    def __init__(self, fitted: Fitted) -> None:
        facts, arrays = fitted.facts, fitted.arrays
        self.fitted, self.notes, self.size = fitted, facts["notes"], facts["rows"]
        self.latent = facts["latent"]
        self.layout = layout = Layout.restored(arrays, facts["layout"])
        self.networks = {
            node: {part: arrays[f"node{i}.{part}"] for part in _PARTS}
            for i, node in enumerate(layout.nodes)
            if f"node{i}.b3" in arrays
        }
        self.treatment, self.outcome = (
            facts["roles"].get(role) for role in ("treatment", "outcome")
        )
        offered = COUNTERFACTUALS if self.outcome else frozenset({"propensity"})
        self._schema = schema_from(facts, offered if self.treatment else frozenset())
        self.has_copula = bool(self.treatment and self.outcome)
        self.values = {node.column: node for node in layout.nodes if not node.is_gap}
        self.table: dict[str, Array] | None = None
        if facts["model"] == "data":
            self.table = {k: arrays[f"rows{i}"] for i, k in enumerate(self.schema.covariates)}
            self.period = facts["rows"]
        self.cost = 40 + 4 * len(layout.nodes) + layout.width
        if self.outcome:
            column = self.schema.columns[self.outcome]
            least = self.values[self.outcome].marginal.values[0]
            low = 0 if least >= 0 else -math.inf
            self.support = (
                BINARY if column.is_binary else Support(low, whole=column.kind == "integer")
            )

    @property
    def schema(self) -> Schema:
        return self._schema

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> PotentialOutcomes:
        return _LearnedOutcomes(self, noise)

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The treatment and outcome are deleted only now, when the truth is known."""
        full = super().batch(units, streams)
        gaps = [
            x for x in self.layout.nodes if x.is_gap and x.column in (self.treatment, self.outcome)
        ]
        if not gaps:
            return full
        inputs, columns = self.layout.encode(full.columns, full.shape), dict(full.columns)
        for node in gaps:
            is_lost = self.draw_node(node, inputs, units.noise) == 1
            columns[node.column] = np.where(is_lost, np.nan, full[node.column])
        return attrs.evolve(full, columns=columns, full=full)

    def draw_node(self, node: Node, inputs: Array, noise: Noise) -> Array:
        outputs, name = forward(self.networks[node], inputs), (node.column, node.is_gap)
        if node.unordered:
            return draw_class(node, outputs, noise.uniform(name))
        mixture = Mixture.of(outputs)
        choice = noise.uniform(name) if len(mixture.weights) > 1 else None
        return node.marginal.value(mixture.draw(choice, noise.normal((name, "score"))))


class _LearnedOutcomes(PotentialOutcomes):
    def __init__(self, law: LearnedSampler, noise: Noise) -> None:
        self.law, self.noise = law, noise
        if law.table is None:
            self.covariates: dict[str, Array] = {}
            self.inputs = law.layout.encode({}, noise.shape)
            self._draw_covariates()
        else:
            rows = noise.rows(law.period)
            self.covariates = {name: values.take(rows) for name, values in law.table.items()}
            self.inputs = law.layout.encode(self.covariates, noise.shape)
        self._by_arm: dict[int, Mixture] = {}

    def _draw_covariates(self) -> None:
        law, layout, columns, given = self.law, self.law.layout, self.covariates, self.inputs
        if law.latent:
            given = (
                self.noise.normal("code", law.latent)
                .transpose(1, 0, 2)
                .astype(np.float32, order="C")
            )
        is_lost = None
        for node in (node for node in layout.nodes if node.column in law.schema.covariates):
            values = law.draw_node(node, given, self.noise)
            if node.is_gap:
                is_lost = values == 1
                continue
            values, is_lost = values if is_lost is None else np.where(is_lost, np.nan, values), None
            for where, value in forced(layout.rules[node.column], columns):
                values = np.where(where, value, values)
            columns[node.column] = values
            layout.inputs[node.column].write(values, self.inputs[:, layout.rows[node.column]])
        for name, rule in layout.derived.items():
            columns[name] = derive(rule, columns)

    def _mixture(self, name: str) -> Mixture:
        return Mixture.of(forward(self.law.networks[self.law.values[name]], self.inputs))

    def _outcome_mixture(self, arm: Array) -> Mixture:
        law = self.law
        if np.ndim(arm) == 0 and arm in self._by_arm:
            return self._by_arm[arm]
        if law.treatment:
            treatment = np.broadcast_to(arm, self.noise.shape)
            law.layout.inputs[law.treatment].write(
                treatment, self.inputs[:, law.layout.rows[law.treatment]]
            )
        mixture = self._mixture(law.outcome)
        return mixture if np.ndim(arm) else self._by_arm.setdefault(arm, mixture)

    @cached_property
    def propensity(self) -> Array:
        if not self.law.treatment:
            return np.zeros(())
        return self._mixture(self.law.treatment).mean(self.law.values[self.law.treatment].marginal)

    def mean(self, arm: int) -> Array:
        return self._outcome_mixture(arm).mean(self.law.values[self.law.outcome].marginal)

    def outcome_scores(self) -> tuple[Array, Array]:
        first, other = self.noise.normal("outcome", 2)
        correlation = self.law.noise_correlation
        return first, correlation * first + math.sqrt(1 - correlation**2) * other

    def outcome(self, arm: Array) -> Array:
        if not self.law.outcome:
            return None
        control, treated = self.outcome_scores()
        score = self._outcome_mixture(arm).quantile(np.where(arm, treated, control))
        return self.law.values[self.law.outcome].marginal.value(score)

    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        return self.covariates | {self.law.treatment: treatment, self.law.outcome: outcome}

    def baseline(self, name: str) -> Any:
        return column_value(self.law.schema, name, self.covariates[name])
