"""What is estimated: functions of the parameters, summarised under an approximation."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.expressions import NUMPY, Call, Chain, Expression, Index, normal_cdf, normal_quantile
from simstudy.interfaces import Array, InputError
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.model import Model, arguments_of, distribution_of
from simstudy_plugins.bayes.points import (
    Gaussian,
    draw_count,
    hermite_rule,
    normal_points,
)
from simstudy_plugins.causal.contrasts import CONTRASTS, DIFFERENCE

CAUSAL = ("ate", "att", "conditional_ate", "sample_ate", *CONTRASTS)
_SMOOTH = {
    "+",
    "-",
    "*",
    "**",
    "exp",
    "expit",
    "negative",
    "sum",
    "dot",
    "normal_cdf",
    "tanh",
    "log",
    "sqrt",
    "/",
}
#: The shares at which a distribution is kept, for ranks.
SHARES = normal_cdf(np.linspace(-4, 4, 129))


class Summary(NamedTuple):
    """`quantiles` are `(replicates, 2 + len(SHARES))`: the interval's ends come first."""

    mean: Array
    sd: Array
    quantiles: Array


@attrs.frozen(eq=False)
class Quantity:
    """An expression, or with None the causal estimand `name`, by g-computation."""

    name: str
    expression: Expression | None

    def values(self, density: Density, points: Array, rows: Array) -> Array:
        if self.expression and (element := density.model.element(self.expression)):
            return element[0].natural(points[..., element[1]])
        found = np.empty(points.shape[:2])
        # One more fixed normal, in an order unrelated to the points'.
        extra = np.random.default_rng(0).permutation(
            normal_quantile((np.arange(found.shape[1]) + 0.5) / found.shape[1])
        )
        chunks = (
            density.chunks(points.shape) if self.reads_data(density.model) else [(slice(None),) * 2]
        )
        for which, draws in chunks:
            if self.expression is None:
                value, sd = self._effect(density, points[which, draws], rows[which])
                found[which, draws] = value + sd * extra[draws]
                continue
            value = self.expression.evaluate(density.scope(points[which, draws], rows[which]))
            if value.ndim > 3 or (value.ndim and value.shape[-1] > 1):
                raise InputError("an expectation is of one number: take an element, or a mean()")
            found[which, draws] = value[..., 0] if value.ndim else value
        return found

    def _effect(self, density: Density, points: Array, rows: Array) -> tuple[Array, Array]:
        """The effect over the sample's rows, and its spread under a Bayesian bootstrap of them."""
        batch, contrast = density.batch, CONTRASTS.get(self.name, DIFFERENCE)
        expression = density.model.likelihood[batch.schema.role("outcome")]
        distribution, fitted = distribution_of(expression)[1], []
        if distribution.mean is None:
            raise InputError("the outcome's distribution has no mean")
        for arm in contrast.arms:
            scope = density.scope(points, rows, setting={batch.schema.role("treatment"): arm})
            mean = distribution.mean(
                **distribution.complete(arguments_of(expression, scope), NUMPY)
            )
            fitted.append(np.broadcast_to(mean, (*points.shape[:2], batch.n)))
        weights = batch.role("treatment")[rows, None] if self.name == "att" else np.ones((1, 1, 1))
        weights = weights / weights.mean(axis=-1, keepdims=True)
        means = [(weights * each).mean(axis=-1, keepdims=True) for each in fitted]
        value = contrast.value(*means)[..., 0]
        if self.name in ("conditional_ate", "sample_ate"):
            return value, 0.0
        slopes = contrast.gradient(*means)
        influence = weights * sum(
            slope * (x - mean) for slope, x, mean in zip(slopes, fitted, means)
        )
        return value, np.sqrt(np.vecdot(influence, influence) / (batch.n * (batch.n + 1)))

    def reads_data(self, model: Model) -> bool:
        return self.expression is None or not model.sources(self.expression) <= model.priors.keys()

    def coordinates(self, model: Model) -> list[int] | None:
        """The few coordinates that it is a smooth function of, if it is."""
        if (
            self.expression is None
            or self.reads_data(model)
            or model.definitions.keys() & self.expression.names
        ):
            return None
        nodes = list(self.expression.tree.walk())
        used = {x for node in nodes if isinstance(node, Chain) for x in node.operators}
        used |= {node.function for node in nodes if isinstance(node, Call)}
        used |= {"[]" for node in nodes if isinstance(node, Index) and node.children[1].children}
        found = [i for each, i in model.elements.values() if each.name in self.expression.names]
        return found if used <= _SMOOTH and 0 < len(found) <= 3 else None

    def under(self, density: Density, q: Gaussian, rows: Array, shares: Array) -> Summary:
        """Exactly for a parameter, by Gauss-Hermite where that serves, and else on fixed draws."""
        model = density.model
        if self.expression and (element := model.element(self.expression)):
            parameter, index = element
            mean, sd = q.mean[:, index, None], np.linalg.norm(q.factor[:, index], axis=1)[:, None]
            nodes, weights = hermite_rule(1)
            quantiles = parameter.natural(mean + sd * normal_quantile(shares))
            return Summary(*moments(parameter.natural(mean + sd * nodes[:, 0]), weights), quantiles)
        if few := self.coordinates(model):  # Turn the factor so that its first columns move them.
            basis = np.linalg.qr(q.factor[:, few].mT)[0]
            q = Gaussian(q.mean, q.factor @ basis)
        size = q.factor.shape[-1]
        normal = normal_points(
            draw_count(512 if self.reads_data(model) else 4096, size), size, not few
        )
        values = in_pieces(
            lambda i: self.values(density, q.take(i).at(normal), rows[i]), len(rows), normal.size
        )
        summary = Summary(
            *moments(values, 1 / len(normal)), np.quantile(values, shares, axis=1, method="hazen").T
        )
        if few:
            nodes, weights = hermite_rule(size)
            exact = moments(self.values(density, q.at(nodes), rows), weights)
            is_close = np.abs(exact[0] - summary.mean) < 0.1 * summary.sd  # Not so near a pole.
            mean, sd = (np.where(is_close, x, y) for x, y in zip(exact, summary))
            return Summary(mean, sd, summary.quantiles)
        return summary


def in_pieces(compute: Callable[[slice], Array], count: int, size: int) -> Array:
    step = max(1, 2_000_000 // size)
    return np.concatenate([compute(slice(start, start + step)) for start in range(0, count, step)])


def moments(values: Array, weights: Array) -> tuple[Array, Array]:
    values = np.where(weights > 0, values, 0)
    mean = (weights * values).sum(axis=1)
    return mean, np.sqrt((weights * (values - mean[:, None]) ** 2).sum(axis=1))


def weighted_summary(values: Array, weights: Array, shares: Array) -> Summary:
    quantiles = np.full((len(values), len(shares)), np.nan)
    for row, (x, weight) in enumerate(zip(values, weights)):
        kept = np.flatnonzero(weight > 1e-14)
        if len(order := kept[np.argsort(x[kept])]):
            quantiles[row] = np.interp(shares, weight[order].cumsum() - weight[order] / 2, x[order])
    return Summary(*moments(values, np.where(weights > 1e-100, weights, 0)), quantiles)


def ranks(quantiles: Array, truth: Array) -> Array:
    """The share of each distribution that lies under its truth."""
    return np.array([np.interp(x, row[2:], SHARES, 0, 1) for x, row in zip(truth, quantiles)])
