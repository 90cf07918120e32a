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
from simstudy_plugins.generators.learned.confounding.terms import Correction
from simstudy_plugins.generators.learned.corrections import corrected_mixture, treatment_probability
from simstudy_plugins.generators.learned.distributions import Mixture, location_outputs
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Network, forward

#: The usual bound on a propensity, so that no row has a weight above 40.
_LEAST_PROPENSITY = 0.025
#: A shift is sought within this many SDs of the score. If there is none, the score stays.
_LARGEST_SHIFT = 3
_SHIFT_TOLERANCE = 1e-7


def targeted_networks(
    layout: Layout,
    networks: Mapping[Node, Network],
    corrections: Mapping[Node, Correction],
    table: Batch,
) -> dict[Node, Network]:
    """The networks, with the treatment's and the outcome's shifted to fit this table."""
    targeted = dict(networks)
    schema = table.schema
    if "treatment" not in schema.roles:
        return targeted
    inputs = layout.encode(table.columns, table.shape)

    node = layout.value_nodes[schema.role("treatment")]
    if "outcome" not in schema.roles:
        mixture = Mixture.of(forward(networks[node], inputs))
        shift = _solve_shift(mixture, node.marginal, table.treatment, weights=np.ones(table.shape))
        targeted[node] = _add_to_locations(networks[node], "b3", shift)
        return targeted
    propensity = treatment_probability(corrections[node], inputs)

    node = layout.value_nodes[schema.role("outcome")]
    mixture = corrected_mixture(networks[node], corrections[node], inputs)
    control_weights = (table.treatment == 0) / np.maximum(1 - propensity, _LEAST_PROPENSITY)
    treated_weights = (table.treatment == 1) / np.maximum(propensity, _LEAST_PROPENSITY)
    control_shift = _solve_shift(mixture, node.marginal, table.outcome, control_weights)
    treated_shift = _solve_shift(mixture, node.marginal, table.outcome, treated_weights)

    # The treatment is the last input. It is centred, so it is minus the share treated in controls.
    control_input = inputs[0, -1].min()
    slope = treated_shift - control_shift
    network = _add_to_locations(networks[node], "skip", slope)
    targeted[node] = _add_to_locations(network, "b3", control_shift - slope * control_input)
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


def _add_to_locations(network: Network, name: str, amount: float) -> Network:
    """A copy, with `amount` added for every component in the last column of the weight `name`."""
    weight = network[name].copy()
    weight[location_outputs(len(weight)), -1] += amount
    return network | {name: weight}
