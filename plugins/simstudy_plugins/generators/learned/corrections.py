"""The treatment and outcome models of a table that has both, which keep its confounding.

The outcome's correction is added to its network's score. The treatment has no network: its
corrections are the arms' whole logits. That is nearer the truth on the benchmark's laws, and
where a logistic regression is right in the table it stays right in the simulator. A censored
outcome has no network either, but two hazards.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.interfaces import Batch, FloatArray, Schema
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.generators.learned.arms import against_control, fit_logits
from simstudy_plugins.generators.learned.censored.times import CensoredRows, CensoredTimes
from simstudy_plugins.generators.learned.confounding.candidates import variables_of
from simstudy_plugins.generators.learned.confounding.fluctuation import (
    ShiftedMean,
    fit_correction,
)
from simstudy_plugins.generators.learned.confounding.search import find_directions
from simstudy_plugins.generators.learned.confounding.terms import Combination, Correction
from simstudy_plugins.generators.learned.distributions import Mixture, log_sd_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.network import Float32Array, Network, forward


@attrs.frozen(eq=False)
class Corrections:
    """What is fitted by regression, and not as a network.

    Attributes:
        logits: Each arm's against the control, if the treatment has no network.
        outcome: What is added to the outcome's score, if anything.
        times: The laws of a censored outcome.
    """

    logits: Sequence[Correction] = ()
    outcome: Correction | None = None
    times: CensoredTimes | None = None

    def to_stored(self) -> dict[str, Any]:
        """Its facts in a stored fit."""
        facts: dict[str, Any] = {"logits": [logit.to_stored() for logit in self.logits]}
        if self.outcome is not None:
            facts["outcome"] = self.outcome.to_stored()
        if self.times is not None:
            facts["times"] = self.times.to_stored()
        return facts

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any], outcome_node: Node | None) -> Corrections:
        """The inverse of `to_stored`."""
        logits = [Correction.from_stored(stored) for stored in facts.get("logits", ())]
        if "outcome" in facts:
            return cls(logits, outcome=Correction.from_stored(facts["outcome"]))
        if "times" in facts:
            assert outcome_node is not None
            times = CensoredTimes.from_stored(facts["times"], outcome_node.marginal)
            return cls(logits, times=times)
        return cls(logits)


def corrected_mixture(
    network: Network, correction: Correction | None, inputs: Float32Array
) -> Mixture:
    """The distribution of a node's score, given inputs of `(replicates, inputs, n)`."""
    mixture = Mixture.of(forward(network, inputs))
    if correction is None:
        return mixture
    return mixture.shifted(correction.at(inputs))


def regressed_nodes(layout: Layout, schema: Schema) -> list[Node]:
    """The nodes that need no network: the treatment's beside an outcome, and a censored time's."""
    roles = []
    if {"treatment", "outcome"} <= schema.roles.keys():
        roles.append("treatment")
    if "event" in schema.roles:
        roles.append("outcome")
    return [layout.value_nodes[schema.role(role)] for role in roles]


def fit_corrections(
    layout: Layout, networks: Mapping[Node, Network], table: Batch
) -> tuple[dict[Node, Network], Corrections]:
    """The networks, with the outcome's noise narrowed to suit, and the corrections.

    A table with no treatment or no outcome has no confounding, and gets none unless it is censored.
    """
    schema = table.schema
    if not regressed_nodes(layout, schema):
        return dict(networks), Corrections()
    outcome_node = layout.value_nodes[schema.role("outcome")]
    inputs = layout.encode(table.columns, table.shape)
    covariates, treatments = variables_of(layout.encoders, schema.roles.get("treatment"))

    def fit_treatment(outcome: FloatArray) -> tuple[list[Correction], list[Combination]]:
        """The arms' logits, and the outcome's directions, from one search for them all."""
        arms = []
        if treatments:
            arms = against_control(table.treatment[0], arm_count(schema))
        *for_arms, for_outcome = find_directions(inputs[0], covariates, treatments, arms, outcome)
        if not arms:
            return [], for_outcome
        return fit_logits(for_arms, inputs[0], table.treatment[0]), for_outcome

    if "event" in schema.roles:
        rows = CensoredRows(table, outcome_node.marginal, inputs[0], covariates, treatments)
        logits, for_event = fit_treatment(rows.working_outcome())
        # A hazard is not targeted, so the logits stand in for confounders too weak to be found.
        for_event += [logit.combination for logit in logits]
        return dict(networks), Corrections(logits, times=rows.fit(for_event))

    outcome = np.where(np.isnan(table.treatment[0]), np.nan, table.outcome[0])
    logits, for_outcome = fit_treatment(outcome)
    network = networks[outcome_node]
    mean = _shifted_mean(outcome_node, network, inputs)
    correction = fit_correction(for_outcome, inputs[0], outcome, mean)
    if len(outcome_node.marginal.values) > 2:
        network = _narrowed(outcome_node, network, correction, inputs, outcome)
        mean = _shifted_mean(outcome_node, network, inputs)
        correction = fit_correction(for_outcome, inputs[0], outcome, mean)
    return {**networks, outcome_node: network}, Corrections(logits, correction)


def _shifted_mean(node: Node, network: Network, inputs: Float32Array) -> ShiftedMean:
    mixture = Mixture.of(forward(network, inputs))
    return lambda shift: mixture.shifted(shift[None]).mean(node.marginal)[0]


def _narrowed(
    node: Node, network: Network, correction: Correction, inputs: Float32Array, outcome: FloatArray
) -> Network:
    """The network with smaller SDs, since it took for noise what the correction now explains."""
    mean = _shifted_mean(node, network, inputs)
    before = np.nanmean((outcome - mean(np.zeros(len(outcome)))) ** 2)
    after = np.nanmean((outcome - mean(correction.at(inputs[0]))) ** 2)
    if not 0 < after < before:
        return network
    biases = network["b3"].copy()
    biases[log_sd_outputs(len(biases))] += math.log(after / before) / 2
    return network | {"b3": biases}
