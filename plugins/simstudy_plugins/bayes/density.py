"""A model's log posterior on a block of data, with its derivatives by PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from simstudy.expressions import (
    NUMPY,
    REAL,
    ArrayOrTensor,
    Backend,
    Call,
    Expression,
    Name,
    Node,
    Scope,
    column_value,
    tensor_backend,
)
from simstudy.interfaces import Batch, BoolArray, FitStatus, FloatArray, Function, IntArray
from simstudy_plugins.bayes.model import RANK, ROW, Model, arguments_of, distribution_of, draw_of

if TYPE_CHECKING:
    from torch import Tensor

#: Numbers in one evaluation: what stays in cache, and more where torch's overhead matters.
_NUMPY_CHUNK = 60_000
_TORCH_CHUNK = 250_000
#: Up to this dimension, a backward pass for each row of a Hessian is the quicker way.
_FEW_PARAMETERS = 8
_CUMULANTS = {("bernoulli", "expit"): "softplus", ("poisson", "exp"): "exp"}
_IS_IN_SUPPORT: dict[str, Callable[[FloatArray], BoolArray]] = {
    "binary": lambda x: (x == 0) | (x == 1),
    "count": lambda x: (x >= 0) & (x % 1 == 0),
    "positive": lambda x: x >= 0,
    "unit": lambda x: (x >= 0) & (x <= 1),
}


class CanonicalForm(NamedTuple):
    """A log density y eta - b(eta): the linear predictor eta, and the name of the function b."""

    predictor: Node
    cumulant: str


def canonical_form(expression: Expression) -> CanonicalForm | None:
    """That of `bernoulli(expit(eta))` or `poisson(exp(eta))`, and otherwise None."""
    draw = draw_of(expression)
    mean = draw.children[0] if draw.children else None
    if isinstance(mean, Call) and (draw.distribution, mean.function) in _CUMULANTS:
        return CanonicalForm(mean.children[0], _CUMULANTS[draw.distribution, mean.function])
    return None


@attrs.frozen(eq=False)
class LogPosterior:
    """The log density of a model's coordinates, up to a constant, for each data set of a block.

    `points` are `(replicates, draws, dimension)`, and `positions`, `(replicates,)`, say which data
    set each row of them goes with. Outside the support the value is minus infinity.
    """

    model: Model
    batch: Batch

    def check_data(self) -> FitStatus:
        """Fail the replicates that hold a value which the likelihood cannot give."""
        status = FitStatus()
        for name, expression in self.model.likelihood.items():
            is_in_support = _IS_IN_SUPPORT.get(distribution_of(expression).support)
            if is_in_support:
                is_possible = is_in_support(self.batch.terms(name)).all(axis=(0, 2))
                distribution = draw_of(expression).distribution
                status.fail(~is_possible, f'"{name}" has values that {distribution}() cannot give')
        return status

    def at(self, points: FloatArray, positions: IntArray) -> FloatArray:
        """Its values, `(replicates, draws)`."""
        # NumPy is the quicker of the two, but a user's function is written for PyTorch.
        xp: Backend = tensor_backend() if self.model.log_density else NUMPY
        values = np.empty(points.shape[:2])
        for replicates, draws in self.chunks(points.shape):
            x = xp.number(points[replicates, draws])
            values[replicates, draws] = self._evaluate(x, positions[replicates], xp)
        return finite_or_impossible(values)

    def value_and_gradient(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Its values, `(replicates, draws)`, and its gradients, in the shape of `points`."""
        xp = tensor_backend()
        values, gradients = np.empty(points.shape[:2]), np.empty(points.shape)
        for replicates, draws in self.chunks(points.shape, _TORCH_CHUNK):
            x = xp.number(points[replicates, draws]).requires_grad_()
            value = self._evaluate(x, positions[replicates], xp)
            values[replicates, draws] = value.detach()
            gradients[replicates, draws] = xp.autograd.grad(value.sum(), x)[0]
        return finite_or_impossible(values), gradients

    def gradient_and_precision(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The gradient and minus the Hessian, at one point each: `(replicates, dimension)`."""
        xp = tensor_backend()
        count, dimension = points.shape
        gradients, precision = np.empty(points.shape), np.zeros((count, dimension, dimension))
        identity = np.eye(dimension)
        # With a copy of the point for each row of the Hessian, one backward pass gives them all.
        copies = dimension if dimension > _FEW_PARAMETERS else 1
        for replicates, rows in self.chunks((count, copies), _TORCH_CHUNK):
            passes = [rows] if copies > 1 else [slice(row, row + 1) for row in range(dimension)]
            copied = np.repeat(points[replicates, None], len(identity[passes[0]]), axis=1)
            x = xp.number(copied).requires_grad_()
            value = self._evaluate(x, positions[replicates], xp)
            (gradient,) = xp.autograd.grad(value.sum(), x, create_graph=True)
            gradients[replicates] = gradient.detach()[:, 0]
            if not gradient.requires_grad:  # The density is linear, so its Hessian is 0.
                continue
            for hessian_rows in passes:
                directions = xp.number(identity[hessian_rows]).expand_as(x)
                (hessian,) = xp.autograd.grad(
                    gradient, x, directions, retain_graph=True, materialize_grads=True
                )
                precision[replicates, hessian_rows] = -hessian.numpy()
        return gradients, precision

    def chunks(
        self, shape: tuple[int, ...], numbers: int = _NUMPY_CHUNK
    ) -> Iterator[tuple[slice, slice]]:
        """Slices of `(replicates, draws, ...)` on which an evaluation holds about `numbers`."""
        numbers_per_draw = max(self.batch.n, self.model.dimension)
        draws = max(1, min(shape[1], numbers // numbers_per_draw))
        replicates = max(1, numbers // (numbers_per_draw * draws))
        for replicate in range(0, shape[0], replicates):
            for draw in range(0, shape[1], draws):
                yield slice(replicate, replicate + replicates), slice(draw, draw + draws)

    def scope(
        self,
        points: ArrayOrTensor,
        positions: IntArray,
        xp: Backend = NUMPY,
        intervention: Mapping[str, float] | None = None,
    ) -> Scope:
        """What expressions see, as `(replicates, draws, n)`. An `intervention` sets columns."""
        values: dict[str, Any] = {name: xp.number(x) for name, x in (intervention or {}).items()}
        for parameter in self.model.parameters:
            value = parameter.value_at(points[..., parameter.span], xp)
            vector = xp.moveaxis(value, -1, 0)[..., None]
            values[parameter.name] = vector if parameter.is_vector else vector[0]

        def compute(name: str) -> Any:
            if name in self.model.definitions:
                return self.model.definitions[name].evaluate(scope)
            if name == ROW and name not in self.batch.columns:
                return xp.number(np.arange(self.batch.n)[None, None])
            column = column_value(
                self.batch.schema, name, self.batch[name][..., positions, None, :]
            )
            return xp.number(column) if isinstance(column, np.ndarray) else column

        def lookup(name: str) -> Any:
            if name not in values:
                values[name] = compute(name)
            return values[name]

        scope = Scope(lookup, RANK, xp, average=_mean_over_rows)
        return scope

    def _evaluate(self, points: ArrayOrTensor, positions: IntArray, xp: Backend) -> ArrayOrTensor:
        """log prior + log Jacobian + log likelihood, `(replicates, draws)`."""
        model, scope = self.model, self.scope(points, positions, xp)
        # Unlike fresh zeros, these have a derivative even where every prior is flat.
        total = 0 * points[..., 0]
        for parameter in model.parameters:
            value = scope.lookup(parameter.name)
            total = total + _log_density(model.priors[parameter.name], value, scope)
            if parameter.representation != "identity":
                total = total + parameter.log_jacobian(points[..., parameter.span], xp).sum(-1)
            if parameter.is_bounded and parameter.representation != "logit":
                is_outside = (value <= parameter.low) | (value >= parameter.high)
                total = xp.where(_sum_terms(is_outside) > 0, -math.inf, total)
        for name, expression in model.likelihood.items():
            total = total + _log_density(expression, scope.number(Name(name), {}), scope)
        if model.log_density:
            total = total + self._user_log_density(model.log_density, scope, positions)
        return total

    def _user_log_density(self, function: Function, scope: Scope, positions: IntArray) -> Tensor:
        """A function of one point and one data set, mapped over all of them."""
        import torch

        xp = scope.backend
        parameters, data = {}, {}
        # Mapping takes the first axes, so a vector's own goes last.
        for parameter in self.model.parameters:
            value = scope.lookup(parameter.name)[..., 0]
            parameters[parameter.name] = xp.moveaxis(value, 0, -1) if parameter.is_vector else value
        for name, column in self.batch.columns.items():
            value = xp.number(column[..., positions, :])
            data[name] = xp.moveaxis(value, 0, -1) if column.ndim == 3 else value
        over_draws = torch.vmap(function.call, in_dims=(0, None))
        values: Tensor = torch.vmap(over_draws)(parameters, data)
        return values


def finite_or_impossible(log_densities: FloatArray) -> FloatArray:
    """The same, with minus infinity for whatever is not finite, so that searches avoid it."""
    return np.where(np.isfinite(log_densities), log_densities, -np.inf)


def _log_density(expression: Expression, x: ArrayOrTensor, scope: Scope) -> ArrayOrTensor:
    """Of `x` under a prior or a likelihood, summed over rows: `(replicates, draws)`."""
    xp = scope.backend
    if form := canonical_form(expression):  # This form cannot overflow in the link.
        eta = expression.evaluate(scope, form.predictor)
        return _sum_terms(x * eta - getattr(xp, form.cumulant)(eta))
    distribution, arguments = distribution_of(expression), arguments_of(expression, scope)
    assert distribution.log_density is not None
    terms = distribution.log_density(xp, x, **distribution.complete(arguments, xp))
    for keyword, value in arguments.items():
        limit = distribution.limits.get(keyword, REAL)
        if limit is REAL:
            continue
        is_allowed = limit.holds(value)
        if not is_allowed.all():
            terms = xp.where(is_allowed, terms, -math.inf)
    return _sum_terms(terms)


def _sum_terms(terms: ArrayOrTensor) -> ArrayOrTensor:
    """The sum over rows, and over a vector's elements."""
    if terms.ndim > RANK:
        terms = terms.sum(0)
    return terms.sum(-1)


def _mean_over_rows(values: ArrayOrTensor) -> ArrayOrTensor:
    return values.mean(-1, keepdims=True) if values.ndim else values
