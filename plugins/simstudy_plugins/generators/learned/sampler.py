"""Drawing from a fitted `autoregressive` generator or default `causal_vae`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import Categories, column_value
from simstudy.interfaces import Batch, Fitted, FloatArray, Schema, Streams
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes
from simstudy_plugins.generators.learned.confounding.terms import Correction
from simstudy_plugins.generators.learned.corrections import corrected_mixture, treatment_probability
from simstudy_plugins.generators.learned.distributions import Mixture, draw_category
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.network import WEIGHT_NAMES, Float32Array, forward
from simstudy_plugins.generators.learned.stored_schema import schema_from_facts
from simstudy_plugins.numerics.noise import Noise

#: A unit's `cost`: this much for its treatment and outcomes, this much for each node, and one for
#: each input.
_BASE_COST, _NODE_COST = 40, 4


class LearnedSampler(LawSampler):
    """The law of a fit that `training.train` made.

    Attributes:
        layout: The nodes, and the networks' inputs.
        networks: Each node's network. Resampled covariates have none.
        corrections: The treatment's logit, and what is added to the outcome's score.
        latent_size: The dimensions of the autoencoder's code, or 0 where there is none.
        resampled: With `covariates_from: data`, the training rows' covariates, each `(rows,)`.
        treatment: The treatment's name, if there is one.
        outcome: The outcome's name, if there is one.
    """

    noise_correlation = 0.5

    def __init__(self, fitted: Fitted) -> None:
        facts, arrays = fitted.facts, fitted.arrays
        self.fitted = fitted
        self.notes = facts["notes"]
        self.size = facts["rows"]
        self.layout = Layout.from_stored(arrays, facts["layout"])
        self.networks = {
            node: {name: arrays[f"node{index}.{name}"] for name in WEIGHT_NAMES}
            for index, node in enumerate(self.layout.nodes)
            if f"node{index}.b3" in arrays
        }
        self.corrections = {
            self.layout.value_nodes[name]: Correction.from_stored(stored)
            for name, stored in facts.get("corrections", {}).items()
        }
        self.latent_size: int = facts["latent"]
        self.treatment: str | None = facts["roles"].get("treatment")
        self.outcome: str | None = facts["roles"].get("outcome")
        self._schema = schema_from_facts(facts, self._counterfactuals())

        self.resampled: dict[str, FloatArray] | None = None
        if facts["model"] == "data":
            covariates = enumerate(self.schema.covariates)
            self.resampled = {name: arrays[f"rows{index}"] for index, name in covariates}
            self.table_rows = facts["rows"]
        self.has_copula = self.treatment is not None and self.outcome is not None
        self.cost = _BASE_COST + _NODE_COST * len(self.layout.nodes) + self.layout.width
        if self.outcome is not None:
            self.support = self._support_of(self.outcome)

    def _counterfactuals(self) -> frozenset[str]:
        if self.treatment is None:
            return frozenset()
        if self.outcome is None:
            return frozenset({"propensity"})
        return COUNTERFACTUALS

    def _support_of(self, name: str) -> Support:
        column = self.schema.columns[name]
        if column.is_binary:
            return BINARY
        least = self.layout.value_nodes[name].marginal.values[0]
        return Support(low=0 if least >= 0 else -math.inf, whole=column.kind == "integer")

    @property
    def schema(self) -> Schema:
        """The training table's columns and roles."""
        return self._schema

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The units that this noise gives. Nothing is fixed for a replicate."""
        return _LearnedUnits(self, noise)

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets. Treatments and outcomes go missing only now, after the truth."""
        full = super().batch(units, streams)
        missingness_nodes = [
            node
            for node in self.layout.nodes
            if node.is_missingness and node.column in (self.treatment, self.outcome)
        ]
        if not missingness_nodes:
            return full
        inputs = self.layout.encode(full.columns, full.shape)
        columns = dict(full.columns)
        for node in missingness_nodes:
            is_missing = self.draw_node(node, inputs, units.noise) == 1
            columns[node.column] = np.where(is_missing, np.nan, full[node.column])
        return attrs.evolve(full, columns=columns, full=full)

    def draw_node(self, node: Node, inputs: Float32Array, noise: Noise) -> FloatArray:
        """A node's values, `(replicates, n)`, given its inputs, `(replicates, inputs, n)`."""
        outputs = forward(self.networks[node], inputs)
        name = (node.column, node.is_missingness)
        if node.unordered:
            return draw_category(node, outputs, noise.uniform(name))
        mixture = Mixture.of(outputs)
        # One component needs no choosing, and a truth's integral is then spared a dimension.
        uniform = noise.uniform(name) if mixture.components > 1 else np.zeros(())
        return node.marginal.value(mixture.draw(uniform, noise.normal((name, "score"))))


class _LearnedUnits(PotentialOutcomes):
    """Units whose covariates are drawn at once, and the rest when it is asked for."""

    def __init__(self, sampler: LearnedSampler, noise: Noise) -> None:
        self.noise = noise
        self._sampler = sampler
        self._layout = sampler.layout
        self._outcome_mixtures: dict[int, Mixture] = {}
        self._covariates: dict[str, FloatArray] = {}
        if sampler.resampled is not None:
            rows = noise.rows(sampler.table_rows)
            self._covariates = {name: x.take(rows) for name, x in sampler.resampled.items()}
        self._inputs = self._layout.encode(self._covariates, noise.shape)
        if sampler.resampled is None:
            self._draw_covariates()

    def _draw_covariates(self) -> None:
        """Draw the covariates in order, encoding each for the nodes after it."""
        sampler, layout, covariates = self._sampler, self._layout, self._covariates
        conditions = self._draw_code() if sampler.latent_size else self._inputs
        is_missing = {}
        for node in layout.nodes:
            name = node.column
            if name in (sampler.treatment, sampler.outcome):
                continue
            values = sampler.draw_node(node, conditions, self.noise)
            if node.is_missingness:
                is_missing[name] = values == 1
                continue
            if name in layout.bounds:
                marginal = layout.encoders[name].marginal
                values = layout.bounds[name].covariate(values, covariates, marginal)
            if name in is_missing:
                values = np.where(is_missing[name], np.nan, values)
            for rule in layout.rules[name]:
                values = rule.enforce(values, covariates)
            covariates[name] = values
            layout.write(name, values, self._inputs)
        for name, derivation in layout.derived.items():
            covariates[name] = derivation.compute(covariates)

    def _draw_code(self) -> Float32Array:
        """The autoencoder's code, from its prior: `(replicates, latent, n)`."""
        code = self.noise.normal("code", self._sampler.latent_size)
        return code.transpose(1, 0, 2).astype(np.float32, order="C")

    def _mixture(self, node: Node) -> Mixture:
        sampler = self._sampler
        return corrected_mixture(
            sampler.networks[node], sampler.corrections.get(node), self._inputs
        )

    @property
    def _outcome_node(self) -> Node:
        return self._layout.value_nodes[self._sampler.schema.role("outcome")]

    def _outcome_mixture(self, arm: Arm) -> Mixture:
        """The distribution of the outcome's score. That of a whole arm is kept for reuse."""
        if isinstance(arm, int) and arm in self._outcome_mixtures:
            return self._outcome_mixtures[arm]
        if self._sampler.treatment is not None:
            treatment = np.broadcast_to(arm, self.noise.shape)
            self._layout.write(self._sampler.treatment, treatment, self._inputs)
        mixture = self._mixture(self._outcome_node)
        if isinstance(arm, int):
            self._outcome_mixtures[arm] = mixture
        return mixture

    @cached_property
    def propensity(self) -> FloatArray:
        """P(A = 1 | W), which is 0 for a table with no treatment."""
        if self._sampler.treatment is None:
            return np.zeros(())
        node = self._layout.value_nodes[self._sampler.treatment]
        if node not in self._sampler.networks:
            probability = treatment_probability(self._sampler.corrections[node], self._inputs)
        else:
            probability = self._mixture(node).mean(node.marginal)
        return self._layout.response_mean(node, probability, self._covariates)

    def mean(self, arm: int) -> FloatArray:
        """E[Y(arm) | W]."""
        node = self._outcome_node
        node_mean = self._outcome_mixture(arm).mean(node.marginal)
        return self._layout.response_mean(node, node_mean, self._covariates)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """Z0 and Z1 = rho Z0 + sqrt(1 - rho^2) E: the Gaussian copula of Y(0) and Y(1)."""
        control, independent = self.noise.normal("outcome", 2)
        rho = self._sampler.noise_correlation
        return control, rho * control + math.sqrt(1 - rho**2) * independent

    def outcome(self, arm: Arm) -> FloatArray:
        """Y(arm): the conditional quantile at Phi(Z_arm). NaN for a table with no outcome."""
        if self._sampler.outcome is None:
            return np.full((), np.nan)
        control, treated = self.outcome_scores()
        score = self._outcome_mixture(arm).quantile(np.where(arm, treated, control))
        node = self._outcome_node
        return self._layout.response(node, node.marginal.value(score), self._covariates)

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """The covariates, with this treatment and outcome where the table has them."""
        variables = dict(self._covariates)
        if self._sampler.treatment is not None:
            variables[self._sampler.treatment] = treatment
        if self._sampler.outcome is not None:
            variables[self._sampler.outcome] = outcome
        return variables

    def baseline(self, name: str) -> FloatArray | Categories:
        """A covariate, as an expression sees it."""
        return column_value(self._sampler.schema, name, self._covariates[name])
