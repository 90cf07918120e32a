"""The likelihood of nodes' observed values, under the distributions of `distributions.py`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np
import torch
from torch import Tensor

from simstudy.interfaces import Batch
from simstudy_plugins.generators.learned.distributions import OUTPUTS_PER_COMPONENT
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.marginal import LOG_SD_LIMITS
from simstudy_plugins.generators.learned.options import Device

#: Added to an interval's probability, so that an outlier's loss is finite.
_LEAST_PROBABILITY = 1e-9


@attrs.frozen
class Likelihood:
    """The observed values of nodes that are all ordered, or all unordered.

    Attributes:
        lower: The lower end of each value's interval of scores, or else its class. `(nodes, n)`.
        upper: The upper end, or the class again.
        is_learnt: 1 in the rows that a node learns from, and 0 in the others.
        unordered: Which kind the nodes are.
    """

    lower: Tensor
    upper: Tensor
    is_learnt: Tensor
    unordered: bool

    @classmethod
    def of(cls, nodes: Sequence[Node], layout: Layout, table: Batch, device: Device) -> Likelihood:
        """The likelihood of these nodes in a table."""
        observations = np.empty((len(nodes), 3, table.n))
        for index, node in enumerate(nodes):
            values, is_learnt = layout.training_values(table, node.column, node.is_missingness)
            if node.unordered:
                observations[index, :2] = node.classes[node.marginal.positions(values)]
            else:
                observations[index, :2] = layout.score_intervals(node, table)
            observations[index, 2] = is_learnt
        tensor = torch.tensor(observations, dtype=torch.float32, device=device)
        return cls(tensor[:, 0], tensor[:, 1], tensor[:, 2], nodes[0].unordered)

    def losses(self, outputs: Tensor, rows: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Minus the log-likelihood, `(members, nodes, size)`, or 0 where a node does not learn.

        Args:
            outputs: The networks' outputs, `(members, nodes, outputs, size)`.
            rows: The rows of the table that each member was given, `(members, size)`.
            shift: Added to the logits, or to every component's location.
        """

        def at_rows(values: Tensor) -> Tensor:
            return values[:, rows].transpose(0, 1)[:, :, None]

        if self.unordered:
            logs = _log_class_probability(outputs + shift, at_rows(self.lower))
        else:
            lower, upper = at_rows(self.lower), at_rows(self.upper)
            logs = _log_interval_probability(outputs, shift, lower, upper)
        return -logs * at_rows(self.is_learnt)[:, :, 0]


def _log_class_probability(logits: Tensor, classes: Tensor) -> Tensor:
    index = classes.long().expand(len(logits), -1, -1, -1)
    return logits.log_softmax(2).gather(2, index)[:, :, 0]


def _log_interval_probability(
    outputs: Tensor, shift: Tensor | float, lower: Tensor, upper: Tensor
) -> Tensor:
    """log sum_k w_k [Phi((upper - m_k) / s_k) - Phi((lower - m_k) / s_k)].

    Phi(-z) = erfc(z / sqrt(2)) / 2 is precise for large z, so each interval is reflected onto the
    upper side of the component.
    """
    logits, locations, log_sds = outputs.chunk(OUTPUTS_PER_COMPONENT, 2)
    locations = locations + shift
    inverse_sds = (-log_sds.clamp(*LOG_SD_LIMITS)).exp()
    is_upper_side = lower + upper > 2 * locations
    scale = inverse_sds * torch.where(is_upper_side, math.sqrt(0.5), -math.sqrt(0.5))
    beyond_lower = torch.erfc((lower - locations) * scale)
    beyond_upper = torch.erfc((upper - locations) * scale)
    twice_mass = (beyond_lower - beyond_upper).abs()
    weights = (logits - logits.detach().amax(2, keepdim=True)).exp()
    probability = (weights * twice_mass).sum(2) / (2 * weights.sum(2))
    return (probability + _LEAST_PROBABILITY).log()
