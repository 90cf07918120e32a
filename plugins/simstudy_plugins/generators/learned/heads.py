"""From a network's outputs to a node's distribution, in NumPy.

An ordered node's score is a mixture of normals: its outputs are the components' log-weights,
then their means, then their log SDs. An unordered node's outputs are its classes' logits.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import numpy as np

from simstudy.expressions import normal_cdf, normal_quantile
from simstudy.interfaces import Array
from simstudy_plugins.generators.learned.layout import Node
from simstudy_plugins.generators.learned.marginal import LOG_SD, Marginal

_CHUNK_ROWS = 4096


def _silu(x: Array) -> Array:
    """x expit(x), through tanh, which is the quickest of NumPy's curves."""
    x *= 0.5
    return x + x * np.tanh(x)


def forward(weights: Mapping[str, Array], inputs: Array) -> Array:
    """`(outputs, replicates, n)` from `(replicates, width, n)`.

    Every replicate goes through products of the same shapes, whatever its block, so that
    single precision cannot make its draws depend on the block.
    """
    count, _, n = inputs.shape
    bias, width = weights["b3"], weights["w1"].shape[1]
    if not weights["w3"].any() and not weights["skip"].any():
        return bias.astype(float)[:, :, None]
    out, step = np.empty((len(bias), count, n)), max(1, _CHUNK_ROWS // n)
    for first in range(0, count, step):
        for start in range(0, n, _CHUNK_ROWS):
            x = inputs[first : first + step, :width, start : start + _CHUNK_ROWS]
            hidden = _silu(weights["w1"] @ x + weights["b1"])
            hidden = _silu(weights["w2"] @ hidden + weights["b2"])
            piece = weights["w3"] @ hidden + weights["skip"] @ x + bias
            out[:, first : first + step, start : start + _CHUNK_ROWS] = piece.transpose(1, 0, 2)
    return out


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=0))
    return weights / weights.sum(axis=0)


@attrs.frozen(eq=False)
class Mixture:
    """Arrays of `(components, replicates, n)`."""

    weights: Array
    locations: Array
    sds: Array

    @classmethod
    def of(cls, outputs: Array) -> Mixture:
        logits, locations, log_sds = np.split(outputs, 3)
        return cls(_softmax(logits), locations, np.exp(log_sds.clip(*LOG_SD)))

    def mean(self, marginal: Marginal) -> Array:
        return (self.weights * marginal.mean(self.locations, self.sds)).sum(axis=0)

    def draw(self, uniform: Array, normal: Array) -> Array:
        score, below = self.locations[0] + self.sds[0] * normal, 0.0
        for weight, location, sd in zip(self.weights, self.locations[1:], self.sds[1:]):
            below = below + weight
            score = np.where(uniform > below, location + sd * normal, score)
        return score

    def quantile(self, normal: Array) -> Array:
        """The score with the rank of `normal`, by Newton's method inside a bracket."""
        sign, shape = np.where(normal > 0, -1.0, 1.0), (len(self.weights), *normal.shape)
        # Reflected into the lower tail, where the distribution function is precise.
        parts = self.weights, self.locations * sign, self.sds
        weights, locations, sds = (np.broadcast_to(x, shape).reshape(shape[0], -1) for x in parts)
        goal = -np.abs(normal).ravel()
        ends = locations + sds * goal
        low, high, score = ends.min(axis=0), ends.max(axis=0), (weights * ends).sum(axis=0)
        found, active = np.empty_like(goal), np.arange(len(goal))
        for step in range(100):
            standard = (score - locations) / sds
            rank = normal_quantile((weights * normal_cdf(standard)).sum(axis=0))
            slope = (weights / sds * np.exp(0.5 * (rank**2 - standard**2))).sum(axis=0)
            low, high = np.where(rank < goal, score, low), np.where(rank < goal, high, score)
            newton = score + (goal - rank) / slope
            is_sound = (newton >= low) & (newton <= high) & (step % 8 < 7)
            score = found[active] = np.where(is_sound, newton, (low + high) / 2)
            is_open = ~(is_sound & (np.abs(goal - rank) < 1e-4)) & (high - low > 1e-9)
            if not is_open.any():
                break
            if not is_open.all():
                keep = np.flatnonzero(is_open)
                active, goal, low, high, score = (x[keep] for x in (active, goal, low, high, score))
                weights, locations, sds = (x.take(keep, 1) for x in (weights, locations, sds))
        return found.reshape(normal.shape) * sign


def draw_class(node: Node, logits: Array, uniform: Array) -> Array:
    """A value of an unordered node. Values that share a class are drawn by their counts."""
    classes, counts, values = node.classes, node.marginal.counts, node.marginal.values
    shares = _softmax(logits[: classes.max() + 1])
    below = shares.cumsum(axis=0)
    chosen = (uniform > below[:-1]).sum(axis=0)
    order = np.argsort(classes, kind="stable")
    drawn = values[order][chosen]
    if len(rare := order[len(shares) - 1 :]) > 1:
        within = np.broadcast_to(1 - (1 - uniform) / np.maximum(shares[-1], 1e-300), chosen.shape)
        position = np.searchsorted(counts[rare].cumsum()[:-1] / counts[rare].sum(), within)
        drawn = np.where(chosen == len(shares) - 1, values[rare][position], drawn)
    return drawn


def initial_outputs(node: Node, width: int) -> Array:
    """The outputs that give a node its marginal, whatever its inputs."""
    if node.unordered:
        counts = np.bincount(node.classes, node.marginal.counts, width)
        return np.log(counts / counts.sum() + 1e-12)
    count = width // 3
    spread = np.linspace(-0.3, 0.3, count) if count > 1 else np.zeros(1)
    return np.r_[np.zeros(count), spread, np.full(count, 0.5 * math.log(1 - np.mean(spread**2)))]
