"""A few features for each node of a wide table, so that a network's size does not grow with it.

A node's features are the leading principal components of the inputs before its group, which carry
what many columns share, and the single inputs that tell the most beyond them. They are linear in
the inputs, so the trained network is stored as one that reads every input.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray
from simstudy_plugins.generators.learned.layout import Node
from simstudy_plugins.generators.learned.network import Float32Array

#: The most components, inputs chosen for their lines, and inputs chosen for curves and spreads.
_COMPONENTS, _LINES, _CURVES = 8, 8, 4
#: The best of m useless inputs has a chi-squared near 2 log(m). One must beat that by this much.
_MARGIN = 2.0
#: An input adds nothing if less than this fraction of its variance is new.
_LEAST_NEW_FRACTION = 1e-4
_TINY = 1e-12


class Screen:
    """The second moments of a table's inputs, `(inputs, n)`, from which features are chosen."""

    def __init__(self, inputs: Float32Array) -> None:
        self._n = inputs.shape[1]
        self._lines = _standardised(inputs)
        self._squares = _standardised(self._lines**2)
        self._sds = inputs.std(axis=1)
        self._correlation = (self._lines @ self._lines.T / self._n).astype(float)

    def projections(self, nodes: Sequence[Node], responses: Sequence[Float32Array]) -> Float32Array:
        """From the inputs to each node's features: `(nodes, features, the last node's inputs)`.

        A node's responses, `(responses, n)`, are its score or the indicators of its classes.
        """
        components = self._components(nodes[0].input_count)
        shape = (len(nodes), _COMPONENTS + _LINES + _CURVES, nodes[-1].input_count)
        projections = np.zeros(shape, dtype=np.float32)
        shared = nodes[0].input_count
        projections[:, : len(components), :shared] = components / (self._sds[:shared] + _TINY)
        for projection, node, response in zip(projections, nodes, responses):
            if node.input_count:
                chosen = self._chosen(_standardised(response), node.input_count, components)
                projection[_COMPONENTS + np.arange(len(chosen)), chosen] = 1
        return projections

    def _components(self, input_count: int) -> FloatArray:
        """Loadings that give components of variance 1, `(components, input_count)`."""
        variances, vectors = np.linalg.eigh(self._correlation[:input_count, :input_count])
        leading = np.flatnonzero(variances > _LEAST_NEW_FRACTION)[-_COMPONENTS:]
        is_varying = self._sds[:input_count] > 0
        loadings: FloatArray = (vectors[:, leading] / np.sqrt(variances[leading])).T * is_varying
        return loadings

    def _chosen(
        self, response: Float32Array, input_count: int, components: FloatArray
    ) -> list[int]:
        """The positions of the inputs that a node needs beyond the components."""
        threshold = 2 * math.log(input_count) + _MARGIN + 2 * (len(response) - 1)
        lines = self._forward_selection(response, input_count, components, threshold)

        spread = _standardised(response**2)
        curvature = (self._squares[:input_count] @ response.T) ** 2
        spread_slope = (self._lines[:input_count] @ spread.T) ** 2
        statistics = np.maximum(curvature, spread_slope).sum(axis=1) / self._n
        statistics[lines] = 0
        strongest = np.argsort(-statistics, kind="stable")[:_CURVES]
        return lines + [int(index) for index in strongest if statistics[index] > threshold]

    def _forward_selection(
        self, response: Float32Array, input_count: int, components: FloatArray, threshold: float
    ) -> list[int]:
        """Add the input with the largest partial correlation, while it is beyond chance.

        `explained` is the inputs' covariance with an orthonormal basis of the features so far,
        `(features, inputs)`, and `covariance` theirs with the residuals, `(inputs, responses)`.
        """
        correlation = self._correlation[:input_count, :input_count]
        shared = components.shape[1]
        covariance = self._lines[:input_count] @ response.T / self._n
        explained = components @ correlation[:shared]
        covariance = covariance - explained.T @ (components @ covariance[:shared])

        chosen: list[int] = []
        while len(chosen) < _LINES:
            new_variance = correlation.diagonal() - (explained**2).sum(axis=0)
            is_new: BoolArray = new_variance > _LEAST_NEW_FRACTION
            gains = (covariance**2).sum(axis=1) / np.where(is_new, new_variance, np.inf)
            best = int(gains.argmax())
            if self._n * gains[best] <= threshold:
                break
            chosen.append(best)
            sd = math.sqrt(new_variance[best])
            direction = (correlation[best] - explained[:, best] @ explained) / sd
            covariance = covariance - np.outer(direction, covariance[best] / sd)
            explained = np.vstack([explained, direction])
        return chosen


def _standardised(rows: Float32Array) -> Float32Array:
    """Each row with mean 0 and variance 1. One that is constant but for rounding becomes 0."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    sds = centred.std(axis=1, keepdims=True)
    standardised: Float32Array = centred / np.where(sds > _LEAST_NEW_FRACTION, sds, np.inf)
    return standardised
