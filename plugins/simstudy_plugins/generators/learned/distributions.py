"""From a network's outputs to a node's distribution, in NumPy.

An ordered node's score is a mixture of normals: its outputs are the components' log-weights,
then their locations, then their log SDs. An unordered node's outputs are its classes' logits.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from simstudy.expressions import normal_cdf, normal_quantile
from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.layout import Node
from simstudy_plugins.generators.learned.marginal import LOG_SD_LIMITS, Marginal

#: A log-weight, a location and a log SD.
OUTPUTS_PER_COMPONENT = 3

#: Components start up to this far from 0, since identical ones would stay identical.
_INITIAL_SPREAD = 0.3
#: Newton's method converges quadratically, so a step from this close ends within about 1e-8.
_LAST_NEWTON_STEP = 1e-4
_NARROWEST_BRACKET, _MOST_ITERATIONS = 1e-9, 100
#: Every so many iterations bisect, which stops Newton's method from cycling.
_BISECTION_PERIOD = 8


def location_outputs(output_count: int) -> slice:
    """Where the components' locations stand among an ordered node's outputs."""
    components = output_count // OUTPUTS_PER_COMPONENT
    return slice(components, 2 * components)


def log_sd_outputs(output_count: int) -> slice:
    """Where the components' log SDs stand among an ordered node's outputs."""
    return slice(location_outputs(output_count).stop, output_count)


def marginal_outputs(node: Node, output_count: int) -> FloatArray:
    """The outputs that give a node its marginal, whatever its inputs: `(output_count,)`."""
    if node.unordered:
        counts = np.bincount(node.classes, weights=node.marginal.counts, minlength=output_count)
        logits: FloatArray = np.log(counts / counts.sum() + 1e-12)
        return logits
    components = output_count // OUTPUTS_PER_COMPONENT
    locations = np.zeros(components)
    if components > 1:
        locations = np.linspace(-_INITIAL_SPREAD, _INITIAL_SPREAD, components)
    log_sd = 0.5 * math.log(1 - np.mean(locations**2))  # The score's variance is then 1.
    return np.concatenate([np.zeros(components), locations, np.full(components, log_sd)])


@attrs.frozen(eq=False)
class Mixture:
    """A mixture of normal scores. Each array broadcasts to `(components, replicates, n)`."""

    weights: FloatArray
    locations: FloatArray
    sds: FloatArray

    @classmethod
    def of(cls, outputs: FloatArray) -> Mixture:
        """The mixture that a network's outputs, `(3 * components, replicates, n)`, stand for."""
        logits, locations, log_sds = np.split(outputs, OUTPUTS_PER_COMPONENT)
        return cls(softmax(logits), locations, np.exp(log_sds.clip(*LOG_SD_LIMITS)))

    @property
    def components(self) -> int:
        """The number of components."""
        return len(self.weights)

    def shifted(self, shift: float | FloatArray) -> Mixture:
        """The mixture of the score plus a constant, or plus a shift of `(replicates, n)`."""
        return Mixture(self.weights, self.locations + shift, self.sds)

    def mean(self, marginal: Marginal) -> FloatArray:
        """The mean of the column's value, `(replicates, n)`."""
        mean: FloatArray = (self.weights * marginal.mean(self.locations, self.sds)).sum(axis=0)
        return mean

    def draw(self, uniform: FloatArray, normal: FloatArray) -> FloatArray:
        """A score, `(replicates, n)`. `uniform` picks the component, and `normal` is its noise."""
        score: FloatArray = self.locations[0] + self.sds[0] * normal
        earlier_weight = 0.0
        for k in range(1, self.components):
            earlier_weight = earlier_weight + self.weights[k - 1]
            from_component = self.locations[k] + self.sds[k] * normal
            score = np.where(uniform > earlier_weight, from_component, score)
        return score

    def quantile(self, normal: FloatArray) -> FloatArray:
        """The score s with F(s) = Phi(normal), `(replicates, n)`.

        Unlike `draw`, it rises with its noise, as a copula needs.
        """
        shape = (self.components, *normal.shape)

        def flat(parameter: FloatArray) -> FloatArray:
            return np.broadcast_to(parameter, shape).reshape(self.components, -1)

        # Reflected into the lower tail, where the distribution function is precise.
        sign = np.where(normal > 0, -1.0, 1.0)
        target = -np.abs(normal).ravel()
        scores = _invert(flat(self.weights), flat(self.locations * sign), flat(self.sds), target)
        return scores.reshape(normal.shape) * sign


def _invert(
    weights: FloatArray, locations: FloatArray, sds: FloatArray, target: FloatArray
) -> FloatArray:
    """Solve probit(F(s)) = target for each point, by Newton's method inside a bracket.

    The mixtures' parameters are `(components, points)`. The probit makes the equation nearly
    linear, and the root lies between the components' own quantiles.
    """
    component_quantiles = locations + sds * target
    lower = component_quantiles.min(axis=0)
    upper = component_quantiles.max(axis=0)
    score = (weights * component_quantiles).sum(axis=0)
    solution = np.empty_like(target)
    unsolved = np.arange(len(target))
    for iteration in range(1, _MOST_ITERATIONS + 1):
        z = (score - locations) / sds
        probit = normal_quantile((weights * normal_cdf(z)).sum(axis=0))
        slope = (weights / sds * np.exp(0.5 * (probit**2 - z**2))).sum(axis=0)
        is_below = probit < target
        lower = np.where(is_below, score, lower)
        upper = np.where(is_below, upper, score)

        newton = score + (target - probit) / slope
        takes_newton = (newton >= lower) & (newton <= upper)
        if iteration % _BISECTION_PERIOD == 0:
            takes_newton[:] = False
        score = np.where(takes_newton, newton, (lower + upper) / 2)
        solution[unsolved] = score

        has_converged = takes_newton & (np.abs(target - probit) < _LAST_NEWTON_STEP)
        goes_on = ~has_converged & (upper - lower > _NARROWEST_BRACKET)
        if not goes_on.any():
            break
        if not goes_on.all():
            kept = np.flatnonzero(goes_on)
            unsolved, target, score = unsolved[kept], target[kept], score[kept]
            lower, upper = lower[kept], upper[kept]
            weights, locations, sds = (x.take(kept, axis=1) for x in (weights, locations, sds))
    return solution


def draw_category(node: Node, logits: FloatArray, uniform: FloatArray) -> FloatArray:
    """An unordered node's value, `(replicates, n)`, from logits of `(classes, replicates, n)`.

    The rare values that share the last class are drawn by their counts.
    """
    values, counts = node.marginal.values, node.marginal.counts
    probabilities = softmax(logits[: node.class_count])
    drawn_class = (uniform > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)
    by_class = np.argsort(node.classes, kind="stable")
    drawn: FloatArray = values[by_class][drawn_class]

    last_class = node.class_count - 1
    rare = by_class[last_class:]
    if len(rare) == 1:
        return drawn
    # Given the last class, the noise is uniform over the top of its range, and serves again.
    rescaled = 1 - (1 - uniform) / np.maximum(probabilities[-1], 1e-300)
    position = np.searchsorted(counts[rare].cumsum()[:-1] / counts[rare].sum(), rescaled)
    return np.where(drawn_class == last_class, values[rare][position], drawn)


def softmax(logits: FloatArray) -> FloatArray:
    """The probabilities that logits stand for, along the first axis."""
    weights = np.exp(logits - logits.max(axis=0))
    probabilities: FloatArray = weights / weights.sum(axis=0)
    return probabilities
