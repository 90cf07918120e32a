"""Logistic and Poisson regressions with normal priors, whose derivatives need no PyTorch.

They are the commonest models, and their closed forms are several times quicker. With b the
cumulant, eta = X beta + offset, and a prior of mean m and diagonal precision P:

    log posterior       y'X beta - sum b(eta) - (beta - m)'P(beta - m) / 2
    gradient            X'y - X'b'(eta) - P(beta - m)
    minus the Hessian   X' diag(b''(eta)) X + P
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.expressions import NUMPY, Call, Chain, Index, Name, Node, Scope, Vector
from simstudy.interfaces import Batch, FloatArray, IntArray, cached_on_batch
from simstudy_plugins.bayes.density import LogPosterior, canonical_form, finite_or_impossible
from simstudy_plugins.bayes.model import RANK, Model, all_arguments_of, draw_of
from simstudy_plugins.numerics.glm import Family, inverse_link, variance_function

#: Stands for any degree above 1.
_NONLINEAR = 2
_TERMS_PER_LOGARITHM = 32
_CHUNK = 120_000


def log_posterior_of(model: Model, batch: Batch) -> LogPosterior:
    """The model's log posterior on a block, in closed form if it has one."""
    has_vector_response = any(batch.schema.columns[name].width for name in model.likelihood)
    if is_regression(model) and not has_vector_response:
        return RegressionLogPosterior(model, batch)
    return LogPosterior(model, batch)


def is_regression(model: Model) -> bool:
    """Whether it is one logistic or Poisson regression, with fixed normal or flat priors."""
    if model.log_density or len(model.likelihood) != 1:
        return False
    (likelihood,) = model.likelihood.values()
    form = canonical_form(likelihood)
    return (
        form is not None
        and _degree(form.predictor, model) <= 1
        and all(parameter.representation == "identity" for parameter in model.parameters)
        and all(
            draw_of(prior).distribution in ("normal", "flat") and not prior.names
            for prior in model.priors.values()
        )
    )


def _degree(node: Node, model: Model) -> int:
    """In the parameters: 0 if constant, 1 if affine, and more otherwise."""
    if isinstance(node, Name):
        if node.name in model.definitions:
            return _degree(model.definitions[node.name].tree, model)
        return 1 if node.name in model.priors else 0
    degrees = [_degree(child, model) for child in node.children]
    if isinstance(node, Chain):
        total = degrees[0]
        for operator, degree in zip(node.operators, degrees[1:]):
            if operator in ("+", "-"):
                total = max(total, degree)
            elif operator == "*" or (operator == "/" and not degree):
                total += degree
            else:
                total = _NONLINEAR * (total + degree)
        return total
    if isinstance(node, Vector):
        return max(degrees)
    if isinstance(node, Index):
        return degrees[0] + _NONLINEAR * degrees[1]
    if isinstance(node, Call) and node.function in ("negative", "sum", "dot"):
        return sum(degrees)
    return _NONLINEAR * sum(degrees)


class _Regression(NamedTuple):
    """`design` is X' over the offset, `(replicates, dimension + 1, n)`, and `xy` is X'y."""

    family: Family
    design: FloatArray
    xy: FloatArray


@cached_on_batch
def _regression(batch: Batch, model: Model) -> _Regression:
    """X is read off the linear predictor, by evaluating that at each unit vector and at 0."""
    ((response, likelihood),) = model.likelihood.items()
    form = canonical_form(likelihood)
    assert form is not None
    general, positions = LogPosterior(model, batch), np.arange(len(batch))
    units = np.eye(model.dimension + 1, model.dimension)
    points = np.broadcast_to(units, (len(batch), *units.shape))
    design = np.empty((len(batch), len(units), batch.n))
    for replicates, draws in general.chunks(points.shape):
        scope = general.scope(points[replicates, draws], positions[replicates])
        design[replicates, draws] = likelihood.evaluate(scope, form.predictor)
    design[:, :-1] -= design[:, -1:]
    family: Family = "logistic" if form.cumulant == "softplus" else "poisson"
    return _Regression(family, design, np.vecdot(design[:, :-1], batch[response][:, None]))


@attrs.frozen(eq=False)
class RegressionLogPosterior(LogPosterior):
    """The log posterior of a model for which `is_regression` holds."""

    def at(self, points: FloatArray, positions: IntArray) -> FloatArray:
        """Its values, `(replicates, draws)`."""
        (family, design, xy), (prior_mean, prior_precision) = self._data, self._prior
        log_prior = -((points - prior_mean) ** 2 @ (prior_precision / 2))
        values = (points @ xy[positions, :, None])[..., 0] + log_prior
        extended = _with_offset(points)
        for replicates, draws in self.chunks(points.shape, _CHUNK):
            x = design[positions[replicates]]
            values[replicates, draws] -= _total_cumulant(family, extended[replicates, draws], x)
        return finite_or_impossible(values)

    def value_and_gradient(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Its values, `(replicates, draws)`, and its gradients, in the shape of `points`."""
        (family, design, xy), (prior_mean, prior_precision) = self._data, self._prior
        gradients = xy[positions, None] - prior_precision * (points - prior_mean)
        extended = _with_offset(points)
        for replicates, draws in self.chunks(points.shape, _CHUNK):
            x = design[positions[replicates]]
            mean = inverse_link(family, extended[replicates, draws] @ x)
            gradients[replicates, draws] -= mean @ x[:, :-1].mT
        return self.at(points, positions), gradients

    def gradient_and_precision(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The gradient and minus the Hessian, at one point each: `(replicates, dimension)`."""
        (family, design, xy), (prior_mean, prior_precision) = self._data, self._prior
        gradients = xy[positions] - prior_precision * (points - prior_mean)
        precision = np.tile(np.diag(prior_precision), (len(points), 1, 1))
        extended = _with_offset(points[:, None])
        for replicates, _ in self.chunks(extended.shape, _CHUNK):
            x = design[positions[replicates]]
            mean = inverse_link(family, extended[replicates] @ x)
            gradients[replicates] -= (mean @ x[:, :-1].mT)[:, 0]
            precision[replicates] += (x[:, :-1] * variance_function(family, mean)) @ x[:, :-1].mT
        return gradients, precision

    @cached_property
    def _data(self) -> _Regression:
        return _regression(self.batch, self.model)

    @cached_property
    def _prior(self) -> tuple[FloatArray, FloatArray]:
        """Each coordinate's prior mean and precision. A flat prior's precision is 0."""
        mean, precision = np.zeros((2, self.model.dimension))
        scope = Scope(self.batch.__getitem__, RANK)
        for parameter in self.model.parameters:
            if normal := all_arguments_of(self.model.priors[parameter.name], scope):
                mean[parameter.span] = normal["mean"].ravel()
                precision[parameter.span] = normal["sd"].ravel() ** -2
        return mean, precision


def _with_offset(points: FloatArray) -> FloatArray:
    """The points with one more coordinate, the offset's coefficient of 1."""
    return np.concatenate([points, np.ones((*points.shape[:2], 1))], axis=2)


def _total_cumulant(family: Family, points: FloatArray, design: FloatArray) -> FloatArray:
    """sum b(eta), `(replicates, draws)`. Most of a fit's time goes here, on the draws for k-hat."""
    terms: FloatArray = design.mT @ points.mT
    np.exp(terms, out=terms)
    if family == "poisson":
        sum_of_means: FloatArray = terms.sum(axis=1)
        return sum_of_means
    terms += 1
    # One logarithm serves a product of terms, unless that overflows.
    count, n, draws = terms.shape
    groups = n // _TERMS_PER_LOGARITHM
    grouped = groups * _TERMS_PER_LOGARITHM
    products = terms[:, :grouped].reshape(count, _TERMS_PER_LOGARITHM, groups, draws).prod(axis=1)
    total: FloatArray = np.log(products).sum(axis=1) + np.log(terms[:, grouped:].prod(axis=1))
    if not np.isfinite(total).all():
        total[:] = NUMPY.softplus(points @ design).sum(axis=2)
    return total
