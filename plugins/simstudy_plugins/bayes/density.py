"""A model's log posterior on a block of data, with its derivatives by PyTorch.

Points are `(replicates, draws, dimension)`, and `rows` gives each replicate's place in the
block. Expressions see `(replicates, draws, n)`. Plain values are computed in NumPy, which is
the quicker of the two here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import NUMPY, REAL, Call, Expression, Name, Node, Scope, column_value
from simstudy.interfaces import Array, Batch, FitStatus
from simstudy_plugins.bayes.model import ROW, Model, arguments_of, distribution_of

#: Numbers in one evaluation: what stays in cache, and more where torch's overhead matters.
_NUMPY_CHUNK, _TORCH_CHUNK = 60_000, 250_000
#: Links under which a density has a form that cannot overflow, with the cumulant of each.
_CANONICAL = {("bernoulli", "expit"): "softplus", ("poisson", "exp"): "exp"}
_HOLDS: dict[str, Callable[[Array], Array]] = {
    "binary": lambda x: (x == 0) | (x == 1),
    "count": lambda x: (x >= 0) & (x % 1 == 0),
    "positive": lambda x: x >= 0,
    "unit": lambda x: (x >= 0) & (x <= 1),
}


def _total(terms: Array) -> Array:
    return (terms.sum(0) if terms.ndim == 4 else terms).sum(-1)


def canonical_link(expression: Expression) -> tuple[Node, str] | None:
    """The linear predictor and the name of the cumulant, if the density is in canonical form."""
    tree = distribution_of(expression)[0]
    link = tree.children[0] if tree.children else None
    if isinstance(link, Call) and (cumulant := _CANONICAL.get((tree.distribution, link.function))):
        return link.children[0], cumulant
    return None


def _log_density(expression: Expression, x: Array, scope: Scope) -> Array:
    distribution, xp = distribution_of(expression)[1], scope.backend
    if link := canonical_link(expression):
        linear = expression.evaluate(scope, link[0])
        return _total(x * linear - getattr(xp, link[1])(linear))
    given = arguments_of(expression, scope)
    assert distribution.log_density is not None
    terms = distribution.log_density(xp, x, **distribution.complete(given, xp))
    for key, value in given.items():
        limit = distribution.limits.get(key, REAL)
        if limit is not REAL and not (holds := limit[1](value)).all():
            terms = xp.where(holds, terms, -math.inf)
    return _total(terms)


@attrs.frozen(eq=False, slots=False)
class Density:
    model: Model
    batch: Batch

    def check_data(self, status: FitStatus) -> None:
        for name, expression in self.model.likelihood.items():
            tree, distribution = distribution_of(expression)
            if holds := _HOLDS.get(distribution.support):
                is_wrong = ~holds(self.batch.terms(name)).all(axis=(0, 2))
                status.fail(is_wrong, f'"{name}" has values that {tree.distribution}() cannot give')

    def scope(
        self,
        points: Array,
        rows: Array,
        xp: Any = NUMPY,
        setting: Mapping[str, float] | None = None,
    ) -> Scope:
        values: dict[str, Any] = {name: xp.number(x) for name, x in (setting or {}).items()}
        for each in self.model.parameters:
            value = xp.moveaxis(each.natural(points[..., each.span], xp), -1, 0)[..., None]
            values[each.name] = value if each.is_vector else value[0]

        def lookup(name: str) -> Any:
            if name in values:
                return values[name]
            if name in self.model.definitions:
                value = self.model.definitions[name].evaluate(scope)
            elif name == ROW and name not in self.batch.columns:
                value = xp.number(np.arange(self.batch.n)[None, None])
            else:
                value = column_value(self.batch.schema, name, self.batch[name][..., rows, None, :])
                value = xp.number(value) if isinstance(value, np.ndarray) else value
            return values.setdefault(name, value)

        scope = Scope(lookup, 3, xp, average=lambda x: x.mean(-1, keepdims=True) if x.ndim else x)
        return scope

    def _log(self, points: Array, rows: Array, xp: Any) -> Array:
        model, scope = self.model, self.scope(points, rows, xp)
        total = 0 * points[..., 0]
        for each in model.parameters:
            value = scope.lookup(each.name)
            total = total + _log_density(model.priors[each.name], value, scope)
            if each.scale != "identity":
                total = total + each.log_jacobian(points[..., each.span], xp).sum(-1)
            if each.scale != "logit" and (each.low, each.high) != (-math.inf, math.inf):
                total = xp.where(
                    _total((value <= each.low) | (value >= each.high)) > 0, -math.inf, total
                )
        for name, expression in model.likelihood.items():
            total = total + _log_density(expression, scope.number(Name(name), {}), scope)
        return total + self._own(scope, rows, xp) if model.log_density else total

    def _own(self, scope: Scope, rows: Array, xp: Any) -> Array:
        """The user's function of one point and one data set, mapped over all of them."""
        import torch

        def last(values: Array, is_vector: bool) -> Array:
            return xp.moveaxis(values, 0, -1) if is_vector else values

        assert self.model.log_density is not None
        point = {
            x.name: last(scope.lookup(x.name)[..., 0], x.is_vector) for x in self.model.parameters
        }
        data = {
            k: last(xp.number(x[..., rows, :]), x.ndim == 3) for k, x in self.batch.columns.items()
        }
        over_draws = torch.vmap(self.model.log_density.call, in_dims=(0, None))
        return torch.vmap(over_draws)(point, data)

    def chunks(
        self, shape: tuple[int, ...], numbers: int = _NUMPY_CHUNK
    ) -> Iterator[tuple[slice, slice]]:
        """Slices of the replicates and of the draws, so that memory stays bounded."""
        size = max(self.batch.n, self.model.dimension)
        draws = max(1, min(shape[1], numbers // size))
        replicates = max(1, numbers // (size * draws))
        for first in range(0, shape[0], replicates):
            for start in range(0, shape[1], draws):
                yield slice(first, first + replicates), slice(start, start + draws)

    def log(self, points: Array, rows: Array) -> Array:
        """Up to a constant, and minus infinity outside the support."""
        found, xp = np.empty(points.shape[:2]), _torch() if self.model.log_density else NUMPY
        for which, draws in self.chunks(points.shape):
            found[which, draws] = self._log(xp.number(points[which, draws]), rows[which], xp)
        return np.where(np.isfinite(found), found, -np.inf)

    def gradient(self, points: Array, rows: Array) -> tuple[Array, Array]:
        found, slopes, xp = np.empty(points.shape[:2]), np.empty(points.shape), _torch()
        for which, draws in self.chunks(points.shape, _TORCH_CHUNK):
            x = xp.number(points[which, draws]).requires_grad_()
            value = self._log(x, rows[which], xp)
            found[which, draws] = value.detach()
            slopes[which, draws] = xp.autograd.grad(value.sum(), x)[0]
        return np.where(np.isfinite(found), found, -np.inf), slopes

    def curvature(self, points: Array, rows: Array) -> tuple[Array, Array]:
        """At one point each, `(replicates, dimension)`: the gradient, and minus the Hessian."""
        count, size = points.shape
        slopes, precision, xp = np.empty(points.shape), np.zeros((count, size, size)), _torch()
        # Many parameters go along the axis of the draws, and take one pass and not one each.
        width = size if size > 8 else 1
        for which, draws in self.chunks((count, width), _TORCH_CHUNK):
            directions = np.eye(size)[draws] if width > 1 else np.eye(size)[:, None]
            copies = np.repeat(points[which, None], directions.shape[-2], axis=1)
            x = xp.number(copies).requires_grad_()
            (slope,) = xp.autograd.grad(self._log(x, rows[which], xp).sum(), x, create_graph=True)
            slopes[which] = slope.detach()[:, 0]
            for j, direction in enumerate([directions] if width > 1 else directions):
                if slope.requires_grad:
                    (second,) = xp.autograd.grad(
                        slope, x, xp.number(direction).expand_as(x), True, materialize_grads=True
                    )
                    precision[which, draws if width > 1 else slice(j, j + 1)] = -second.numpy()
        return slopes, precision


def _torch() -> Any:
    from simstudy.expressions import tensor_backend

    return tensor_backend()
