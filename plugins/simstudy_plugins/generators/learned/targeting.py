"""Undoing the shrinkage of the share treated and of the effect, which early stopping leaves.

As in TMLE, a score is shifted by the constant that solves an estimating equation:

    the treatment's:         sum (A - g(W)) = 0
    the outcome's, in arm a: sum 1{A = a} / P(A = a | W) (Y - E[Y | A, W]) = 0

The simulator's ATE is then a doubly robust estimate of the table's.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from simstudy.interfaces import Batch, FloatArray
from simstudy_plugins.generators.learned.arms import arm_chances
from simstudy_plugins.generators.learned.corrections import Corrections, corrected_mixture
from simstudy_plugins.generators.learned.distributions import Mixture, location_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Network, forward

#: The usual bound on a propensity, so that no row has a weight above 40.
_LEAST_PROPENSITY = 0.025
#: A shift is sought within this many SDs of the score. If there is none, the score stays.
_LARGEST_SHIFT = 3
_SHIFT_TOLERANCE = 1e-7
#: Several arms' centred indicators sum to 0, but for single precision.
_RANK_TOLERANCE = 1e-5


def targeted_networks(
    layout: Layout,
    networks: Mapping[Node, Network],
    corrections: Corrections,
    table: Batch,
) -> dict[Node, Network]:
    """The networks, with the treatment's and the outcome's shifted to fit this table."""
    targeted = dict(networks)
    schema = table.schema
    # Hazards and logits are fitted by maximum likelihood, which does not shrink them.
    if "treatment" not in schema.roles or "event" in schema.roles:
        return targeted
    inputs = layout.encode(table.columns, table.shape)

    node = layout.value_nodes[schema.role("treatment")]
    if "outcome" not in schema.roles and schema.arms:
        return targeted
    if "outcome" not in schema.roles:
        mixture = Mixture.of(forward(networks[node], inputs))
        shift = _solve_shift(mixture, node.marginal, table.treatment, weights=np.ones(table.shape))
        targeted[node] = _add_to_locations(networks[node], "b3", np.array([shift]))
        return targeted
    chances = arm_chances(corrections.logits, inputs)

    node = layout.value_nodes[schema.role("outcome")]
    mixture = corrected_mixture(networks[node], corrections.outcome, inputs)
    shifts = []
    for arm, chance in enumerate(chances):
        weights = (table.treatment == arm) / np.maximum(chance, _LEAST_PROPENSITY)
        shifts.append(_solve_shift(mixture, node.marginal, table.outcome, weights))

    # The treatment's inputs come last. With the bias, they can give each arm a shift of its own.
    arms = len(chances)
    treatment = schema.role("treatment")
    encoded = layout.encode({treatment: np.arange(float(arms))[None]}, (1, arms))
    design = np.c_[np.ones(arms), encoded[0, layout.input_rows[treatment]].T]
    coefficients = np.linalg.lstsq(design, shifts, rcond=_RANK_TOLERANCE)[0].astype(float)
    network = _add_to_locations(networks[node], "skip", coefficients[1:])
    targeted[node] = _add_to_locations(network, "b3", coefficients[:1])
    return targeted


def _solve_shift(
    mixture: Mixture, marginal: Marginal, observed: FloatArray, weights: FloatArray
) -> float:
    """The shift of the score at which the weighted residuals of the observed values sum to 0."""
    from scipy.optimize import brentq

    def residual_sum(shift: float) -> float:
        return float(np.nansum(weights * (observed - mixture.shifted(shift).mean(marginal))))

    if residual_sum(-_LARGEST_SHIFT) > 0 > residual_sum(_LARGEST_SHIFT):
        return float(brentq(residual_sum, -_LARGEST_SHIFT, _LARGEST_SHIFT, xtol=_SHIFT_TOLERANCE))
    return 0.0


def _add_to_locations(network: Network, name: str, amounts: FloatArray) -> Network:
    """A copy, with `amounts` added for every component in the last columns of the weight `name`."""
    weight = network[name].copy()
    weight[location_outputs(len(weight)), -len(amounts) :] += amounts
    return network | {name: weight}
