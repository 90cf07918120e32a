"""Logistic and Poisson regressions with normal priors, whose derivatives need no PyTorch.

They are the commonest models, and their closed forms are several times quicker. The design
matrix is read off the expression, by evaluating it at each unit vector.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import NUMPY, Call, Chain, Index, Name, Node, Scope, Vector
from simstudy.interfaces import Array
from simstudy_plugins.bayes.density import Density, canonical_link
from simstudy_plugins.bayes.model import Model, arguments_of, distribution_of
from simstudy_plugins.numerics.glm import Family, inverse_link, variance_function

_CURVED = 2
_FACTORS, _CHUNK = 32, 120_000


def _degree(node: Node, model: Model) -> int:
    """In the parameters: 0 if constant, 1 if affine, and more otherwise."""
    if isinstance(node, Name):
        defined = model.definitions.get(node.name)
        return _degree(defined.tree, model) if defined else int(node.name in model.priors)
    degrees = [_degree(child, model) for child in node.children]
    if isinstance(node, Chain):
        total = degrees[0]
        for operator, degree in zip(node.operators, degrees[1:]):
            if operator in ("+", "-"):
                total = max(total, degree)
            elif operator == "*" or (operator == "/" and not degree):
                total += degree
            else:
                total = _CURVED * (total + degree)
        return total
    if isinstance(node, Vector):
        return max(degrees)
    if isinstance(node, Index):
        return degrees[0] + _CURVED * degrees[1]
    is_linear = isinstance(node, Call) and node.function in ("negative", "sum", "dot")
    return sum(degrees) * (1 if is_linear else _CURVED)


def is_regression(model: Model) -> bool:
    if model.log_density or len(model.likelihood) != 1:
        return False
    link = canonical_link(*model.likelihood.values())
    return (
        link is not None
        and _degree(link[0], model) <= 1
        and all(each.scale == "identity" for each in model.parameters)
        and all(
            distribution_of(x)[0].distribution in ("normal", "flat") and not x.names
            for x in model.priors.values()
        )
    )


def _cumulant(family: Family, points: Array, design: Array) -> Array:
    """Summed over rows. Most of a fit's time is spent here, on the draws for k-hat."""
    terms = design.mT @ points.mT
    np.exp(terms, out=terms)
    if family == "poisson":
        return terms.sum(axis=1)
    terms += 1
    # One logarithm serves a product of terms, unless that overflows.
    count, n, draws = terms.shape
    whole = n - n % _FACTORS
    products = terms[:, :whole].reshape(count, _FACTORS, n // _FACTORS, draws).prod(axis=1)
    total = np.log(products).sum(axis=1) + np.log(terms[:, whole:].prod(axis=1))
    return total if np.isfinite(total).all() else NUMPY.softplus(points @ design).sum(axis=2)


@attrs.frozen(eq=False, slots=False)
class RegressionDensity(Density):
    @cached_property
    def _prior(self) -> tuple[Array, Array]:
        """Each coordinate's mean and precision."""
        mean, precision = np.zeros((2, self.model.dimension))
        for each in self.model.parameters:
            prior = self.model.priors[each.name]
            given = distribution_of(prior)[1].complete(
                arguments_of(prior, Scope(self.batch.__getitem__, 3)), NUMPY
            )
            if given:
                mean[each.span] = given["mean"].ravel()
                precision[each.span] = given["sd"].ravel() ** -2
        return mean, precision

    @cached_property
    def _parts(self) -> tuple[Family, Array, Array]:
        """The family, the design with the offset as its last row, and the design times y."""
        ((name, expression),), size = self.model.likelihood.items(), self.model.dimension
        link, rows = canonical_link(expression), np.arange(len(self.batch))
        assert link is not None
        units = np.broadcast_to(np.eye(size + 1, size), (len(rows), size + 1, size))
        design = np.empty((*units.shape[:2], self.batch.n))
        for which, draws in self.chunks(units.shape):
            scope = self.scope(units[which, draws], rows[which])
            design[which, draws] = expression.evaluate(scope, link[0])
        design[:, :-1] -= design[:, -1:]
        y = self.batch[name][:, None]
        return "logistic" if link[1] == "softplus" else "poisson", design, np.vecdot(design, y)

    def _evaluate(self, points: Array, rows: Array, order: int) -> tuple[Array, Array, Array]:
        """The log density, and by `order` its gradient and minus its Hessian."""
        (family, design, totals), (centre, precision) = self._parts, self._prior
        slopes = totals[rows, None, :-1] - precision * (points - centre) if order else points
        values = (points @ totals[rows, :-1, None])[..., 0] - (points - centre) ** 2 @ (
            precision / 2
        )
        curvature = np.tile(np.diag(precision), (len(points) * (order > 1), 1, 1))
        extended = np.concatenate([points, np.ones((*points.shape[:2], 1))], axis=2)
        for which, draws in self.chunks(points.shape, _CHUNK):
            x = design[rows[which]]
            if order < 2:
                values[which, draws] -= _cumulant(family, extended[which, draws], x)
            if order:
                mean = inverse_link(family, extended[which, draws] @ x)
                slopes[which, draws] -= mean @ x[:, :-1].mT
            if order > 1:
                curvature[which] += (x[:, :-1] * variance_function(family, mean)) @ x[:, :-1].mT
        return np.where(np.isfinite(values), values, -np.inf), slopes, curvature

    def log(self, points: Array, rows: Array) -> Array:
        return self._evaluate(points, rows, 0)[0]

    def gradient(self, points: Array, rows: Array) -> tuple[Array, Array]:
        return self._evaluate(points, rows, 1)[:2]

    def curvature(self, points: Array, rows: Array) -> tuple[Array, Array]:
        _, slopes, curvature = self._evaluate(points[:, None], rows, 2)
        return slopes[:, 0], curvature
