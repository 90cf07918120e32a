"""Every row's survival curve at every event, from its heights at a few cumulative hazards.

A row of relative risk r has the curve exp(-H r), which is smooth in the baseline hazard H. On
[0, H_max] its k-th Chebyshev coefficient is 2 exp(-z) I_k(z), where z = H_max r / 2. That falls as
exp(-k^2 / 2z), so some twenty nodes give the curve to its rounding, however many events there are.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from simstudy.interfaces import FloatArray

#: sqrt(2 z _LOG_PRECISION) nodes leave out the coefficients under exp(-_LOG_PRECISION) ...
_LOG_PRECISION = 36
#: ... with this many more for a small z, at which they fall more slowly than that.
_SPARE_NODES = 10
_MOST_NODES = 500
#: Fewer heights than this are quicker to compute than to interpolate.
_FEW_HEIGHTS = 50_000


class HazardNodes(NamedTuple):
    """The hazards at which curves are computed, and how they give those at the events.

    Attributes:
        hazards: `(nodes,)`.
        basis: Lagrange's, `(events, nodes)`, or None if the nodes are the events themselves.
    """

    hazards: FloatArray
    basis: FloatArray | None = None

    @classmethod
    def of(cls, hazards: FloatArray, risks: FloatArray) -> HazardNodes:
        """The nodes for these events' baseline hazards, `(events,)`, and risks, `(rows,)`."""
        if len(hazards) * len(risks) < _FEW_HEIGHTS:
            return cls(hazards)
        z = hazards.max() * risks.max() / 2
        needed = np.sqrt(2 * z * _LOG_PRECISION) + _SPARE_NODES
        if not (z > 0 and needed < min(len(hazards), _MOST_NODES)):
            return cls(hazards)
        count, middle = math.ceil(needed), hazards.max() / 2
        nodes = chebpts1(count)
        # The polynomials are orthogonal over these nodes, so a transpose inverts them.
        to_coefficients = chebvander(nodes, count - 1).T * (2 / count)
        to_coefficients[0] /= 2
        basis = chebvander(hazards / middle - 1, count - 1) @ to_coefficients
        return cls(middle * (1 + nodes), basis)

    def weights(self, by_event: FloatArray) -> FloatArray:
        """The nodes' weights in a weighted sum of a curve's heights at the events."""
        return by_event if self.basis is None else by_event @ self.basis

    def at_events(self, by_node: FloatArray) -> FloatArray:
        """From a curve's heights at the nodes, or a sum of curves', to those at the events."""
        return by_node if self.basis is None else self.basis @ by_node
