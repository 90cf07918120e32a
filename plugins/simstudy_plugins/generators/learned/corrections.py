"""The treatment and outcome models of a table that has both, which keep its confounding.

The outcome's correction is added to its network's score. The treatment has no network: its
correction is the propensity's whole logit. That is nearer the truth on the benchmark's laws, and
where a logistic regression is right in the table it stays right in the simulator.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from simstudy.interfaces import Batch, FloatArray, Schema
from simstudy_plugins.generators.learned.confounding.candidates import variables_of
from simstudy_plugins.generators.learned.confounding.fluctuation import (
    ShiftedMean,
    fit_correction,
    linked_mean,
)
from simstudy_plugins.generators.learned.confounding.search import find_directions
from simstudy_plugins.generators.learned.confounding.terms import Correction
from simstudy_plugins.generators.learned.distributions import Mixture, log_sd_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.network import Float32Array, Network, forward
from simstudy_plugins.numerics import inverse_link


def corrected_mixture(
    network: Network, correction: Correction | None, inputs: Float32Array
) -> Mixture:
    """The distribution of a node's score, given inputs of `(replicates, inputs, n)`."""
    mixture = Mixture.of(forward(network, inputs))
    if correction is None:
        return mixture
    return mixture.shifted(correction.at(inputs))


def treatment_probability(logit: Correction, inputs: Float32Array) -> FloatArray:
    """P(A = 1 | W), `(replicates, n)`."""
    return inverse_link("logistic", logit.at(inputs))


def regressed_nodes(layout: Layout, schema: Schema) -> list[Node]:
    """The nodes that need no network: the treatment's, if there is an outcome too."""
    if not {"treatment", "outcome"} <= schema.roles.keys():
        return []
    return [layout.value_nodes[schema.role("treatment")]]


def fit_corrections(
    layout: Layout, networks: Mapping[Node, Network], table: Batch
) -> tuple[dict[Node, Network], dict[Node, Correction]]:
    """The networks, with the outcome's noise narrowed to suit, and the two nodes' corrections.

    A table with no treatment or no outcome has no confounding, and gets none.
    """
    schema = table.schema
    if not regressed_nodes(layout, schema):
        return dict(networks), {}
    treatment_node = layout.value_nodes[schema.role("treatment")]
    outcome_node = layout.value_nodes[schema.role("outcome")]
    inputs = layout.encode(table.columns, table.shape)
    treatment = table.treatment[0].astype(float)
    outcome = np.where(np.isnan(treatment), np.nan, table.outcome[0])

    covariates, treatments = variables_of(layout.encoders, treatment_node.column)
    for_treatment, for_outcome = find_directions(
        inputs[0], covariates, treatments, [treatment], outcome
    )
    logit = fit_correction(for_treatment, inputs[0], treatment, linked_mean("logistic"))

    network = networks[outcome_node]
    mean = _shifted_mean(outcome_node, network, inputs)
    correction = fit_correction(for_outcome, inputs[0], outcome, mean)
    if len(outcome_node.marginal.values) > 2:
        network = _narrowed(outcome_node, network, correction, inputs, outcome)
        mean = _shifted_mean(outcome_node, network, inputs)
        correction = fit_correction(for_outcome, inputs[0], outcome, mean)
    return {**networks, outcome_node: network}, {treatment_node: logit, outcome_node: correction}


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
