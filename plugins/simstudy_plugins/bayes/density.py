"""A model's log posterior on a block of data, with its derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import attrs
import numpy as np

from simstudy.expressions import NUMPY, Scope
from simstudy.interfaces import Batch, BoolArray, FitStatus, FloatArray, IntArray, cached_on_batch
from simstudy_plugins.bayes.autodiff.derivatives import gradient
from simstudy_plugins.bayes.autodiff.predictors import simplified
from simstudy_plugins.bayes.autodiff.programs import Program
from simstudy_plugins.bayes.autodiff.symbols import Symbol, Value, multiply, sum_elements
from simstudy_plugins.bayes.joint import log_joint, model_scope
from simstudy_plugins.bayes.model import Model, distribution_of, draw_of

#: Numbers in one array of an evaluation, so that a few such arrays stay in the cache.
_CHUNK = 80_000
#: A user's function is given this many chunks at once, since each call of PyTorch costs more.
_TORCH_CHUNKS = 3
#: So is the value alone, which keeps fewer arrays than a gradient does.
_VALUE_CHUNKS = 3
#: A chunk's data may be this many times its arrays, since they are read and never written.
_DATA_CHUNKS = 4
_IS_IN_SUPPORT: dict[str, Callable[[FloatArray], BoolArray]] = {
    "binary": lambda x: (x == 0) | (x == 1),
    "count": lambda x: (x >= 0) & (x % 1 == 0),
    "positive": lambda x: x >= 0,
    "unit": lambda x: (x >= 0) & (x <= 1),
}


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
        values = np.empty((*points.shape[:2], 1))
        self._run(self._programs.value, points, positions, [values])
        return _finite_or_impossible(values[..., 0])

    def gradient(self, points: FloatArray, positions: IntArray) -> FloatArray:
        """Its gradients, in the shape of `points`. Outside the support they mean nothing."""
        gradients = np.empty(points.shape)
        self._run(self._programs.gradient, points, positions, [gradients])
        return gradients

    def value_and_gradient(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Its values, `(replicates, draws)`, and its gradients, in the shape of `points`."""
        values, gradients = np.empty((*points.shape[:2], 1)), np.empty(points.shape)
        self._run(self._programs.value_and_gradient, points, positions, [values, gradients])
        return _finite_or_impossible(values[..., 0]), gradients

    def gradient_and_precision(
        self, points: FloatArray, positions: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The gradient and minus the Hessian, at one point each: `(replicates, dimension)`."""
        program = self._programs.gradient_and_hessian
        count, dimension = points.shape
        gradients, hessians = (
            np.empty((count, 1, dimension)),
            np.empty((count, dimension, dimension)),
        )
        # Unit directions take the place of draws, and share all that depends on the point alone.
        directions = np.eye(dimension)[None]
        for replicates, rows in self._program_chunks(program, hessians.shape):
            inputs = [_as_vector(points[replicates, None]), _as_vector(directions[:, rows])]
            first, second = program.run(inputs, positions[replicates])
            _elements_first(gradients[replicates])[...] = first
            _elements_first(hessians[replicates, rows])[...] = second
        return gradients[:, 0], -hessians

    def chunks(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
        """Slices of `(replicates, draws, ...)` on which an expression's values fit the cache."""
        return _chunks(shape, max(self.batch.n, self.model.dimension))

    def scope(
        self,
        points: FloatArray,
        positions: IntArray,
        intervention: Mapping[str, float] | None = None,
    ) -> Scope:
        """What expressions see, as `(replicates, draws, n)`. An `intervention` sets columns."""
        point = _elements_first(points)
        return model_scope(self.model, self.batch, point, positions, NUMPY, intervention)

    @cached_property
    def _programs(self) -> _Programs:
        return _programs_of(self.batch, self.model)

    def _run(
        self, program: Program, points: FloatArray, positions: IntArray, outputs: list[FloatArray]
    ) -> None:
        """Fill each output, `(replicates, draws, elements)`, with one of the program's results."""
        for replicates, draws in self._program_chunks(program, points.shape):
            results = program.run([_as_vector(points[replicates, draws])], positions[replicates])
            for output, result in zip(outputs, results):
                _elements_first(output[replicates, draws])[...] = result

    def _program_chunks(
        self, program: Program, shape: tuple[int, ...]
    ) -> Iterator[tuple[slice, slice]]:
        if self.model.log_density:  # Its arrays are unseen, and may have a number for each row.
            return _chunks(shape, max(program.numbers_per_draw, self.batch.n // _TORCH_CHUNKS))
        numbers_per_draw = program.numbers_per_draw
        if program is self._programs.value:
            numbers_per_draw = math.ceil(numbers_per_draw / _VALUE_CHUNKS)
        return _chunks(shape, numbers_per_draw, program.numbers_per_replicate)


@attrs.frozen(eq=False)
class _Programs:
    """A log density's programs, each made when it is first needed."""

    point: Symbol
    density: Value

    @cached_property
    def value(self) -> Program:
        return Program([self.point], [self.density])

    @cached_property
    def gradient(self) -> Program:
        return Program([self.point], [self._gradient])

    @cached_property
    def value_and_gradient(self) -> Program:
        return Program([self.point], [self.density, self._gradient])

    @cached_property
    def gradient_and_hessian(self) -> Program:
        """The Hessian times a direction v, which is the gradient of the slope along v."""
        direction = Symbol(None, length=self.point.length)
        slope = sum_elements(multiply(self._gradient, direction))
        return Program([self.point, direction], [self._gradient, gradient(slope, self.point)])

    @cached_property
    def _gradient(self) -> Value:
        return gradient(self.density, self.point)


@cached_on_batch
def _programs_of(batch: Batch, model: Model) -> _Programs:
    point = Symbol(None, length=model.dimension)
    return _Programs(point, simplified(log_joint(model, batch, point)))


def _chunks(
    shape: tuple[int, ...], numbers_per_draw: int, numbers_per_replicate: int = 0
) -> Iterator[tuple[slice, slice]]:
    """Draws are cut alike in any block, since a matrix product's rounding depends on its shape."""
    draws = max(1, min(shape[1], _CHUNK // numbers_per_draw))
    replicates = max(
        1, _CHUNK // (numbers_per_draw * draws + numbers_per_replicate // _DATA_CHUNKS)
    )
    for replicate in range(0, shape[0], replicates):
        for draw in range(0, shape[1], draws):
            yield slice(replicate, replicate + replicates), slice(draw, draw + draws)


def _elements_first(points: FloatArray) -> FloatArray:
    """A view of `(replicates, draws, p)` as a vector, `(p, replicates, draws, 1)`."""
    return points.transpose(2, 0, 1)[..., None]


def _as_vector(points: FloatArray) -> FloatArray:
    return np.ascontiguousarray(_elements_first(points))


def _finite_or_impossible(log_densities: FloatArray) -> FloatArray:
    """The same, with minus infinity for whatever is not finite, so that searches avoid it."""
    return np.where(np.isfinite(log_densities), log_densities, -np.inf)
