"""What is estimated: functions of the parameters, and their distributions under a Gaussian."""

from __future__ import annotations

from abc import ABC, abstractmethod

import attrs
import numpy as np

from simstudy.expressions import Call, Chain, Expression, Index, Node, normal_quantile
from simstudy.interfaces import FloatArray, InputError, IntArray
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians
from simstudy_plugins.bayes.model import RANK, Model
from simstudy_plugins.bayes.parameters import Parameter
from simstudy_plugins.bayes.points import (
    HERMITE_NODES,
    draw_count,
    hermite_rule,
    normal_points,
    whitened_points,
)
from simstudy_plugins.bayes.summaries import Summary, in_pieces, moments, summary_of_draws

#: A quantity that reads the data costs n times as much for each draw, so it gets fewer.
_DRAWS = 4096
_DRAWS_WITH_DATA = 512
_SMOOTH_OPERATORS = {"+", "-", "*", "/", "**"}
_SMOOTH_FUNCTIONS = {"negative", "sum", "dot", "exp", "log", "sqrt", "expit", "tanh", "normal_cdf"}
#: Where Gauss-Hermite's mean is this many standard deviations from the draws', a node has fallen
#: near a pole, and the draws are trusted.
_HERMITE_AGREEMENT = 0.1


class Quantity(ABC):
    """A real function of the parameters, and perhaps of the data."""

    __slots__ = ()

    @abstractmethod
    def at(self, posterior: LogPosterior, points: FloatArray, positions: IntArray) -> FloatArray:
        """From points, `(replicates, draws, dimension)`, to its values, `(replicates, draws)`."""

    def summary(
        self, posterior: LogPosterior, q: Gaussians, positions: IntArray, probabilities: FloatArray
    ) -> Summary:
        """Its distribution when the coordinates follow q, with quantiles at `probabilities`."""
        dimension = posterior.model.dimension
        normal = whitened_points(draw_count(_DRAWS_WITH_DATA, dimension), dimension)
        return summary_of_draws(self._draws(posterior, q, positions, normal), probabilities)

    def _draws(
        self, posterior: LogPosterior, q: Gaussians, positions: IntArray, normal: FloatArray
    ) -> FloatArray:
        def compute(replicates: slice) -> FloatArray:
            return self.at(posterior, q.take(replicates).transform(normal), positions[replicates])

        return in_pieces(compute, len(positions), normal.size)


def quantity_of(expression: Expression, model: Model) -> Quantity:
    """The quantity that an expression stands for."""
    if element := model.element(expression):
        return Element(*element)
    return Formula(expression)


@attrs.frozen
class Element(Quantity):
    """One parameter, or one element of a vector."""

    parameter: Parameter
    coordinate: int

    def at(self, posterior: LogPosterior, points: FloatArray, positions: IntArray) -> FloatArray:
        """Its values, `(replicates, draws)`."""
        values: FloatArray = self.parameter.value_at(points[..., self.coordinate])
        return values

    def summary(
        self, posterior: LogPosterior, q: Gaussians, positions: IntArray, probabilities: FloatArray
    ) -> Summary:
        """Moments by Gauss-Hermite, and exact quantiles, since it increases with its coordinate."""
        centre = q.mean[:, self.coordinate, None]
        spread = np.linalg.norm(q.factor[:, self.coordinate], axis=1)[:, None]
        nodes, weights = hermite_rule(1)
        mean, sd = moments(self.parameter.value_at(centre + spread * nodes[:, 0]), weights)
        quantiles = self.parameter.value_at(centre + spread * normal_quantile(probabilities))
        return Summary(mean, sd, quantiles)


@attrs.frozen
class Formula(Quantity):
    """Any other expression."""

    expression: Expression

    def at(self, posterior: LogPosterior, points: FloatArray, positions: IntArray) -> FloatArray:
        """Its values, `(replicates, draws)`."""
        chunks = [(slice(None), slice(None))]
        if self._reads_data(posterior.model):
            chunks = list(posterior.chunks(points.shape))
        values = np.empty(points.shape[:2])
        for replicates, draws in chunks:
            scope = posterior.scope(points[replicates, draws], positions[replicates])
            value = self.expression.evaluate(scope)
            if value.ndim > RANK or (value.ndim and value.shape[-1] > 1):
                raise InputError("an expectation is of one number: take an element, or a mean()")
            values[replicates, draws] = value[..., 0] if value.ndim else value
        return values

    def summary(
        self, posterior: LogPosterior, q: Gaussians, positions: IntArray, probabilities: FloatArray
    ) -> Summary:
        """From fixed draws, but by Gauss-Hermite for the moments of a small smooth function."""
        model = posterior.model
        if self._reads_data(model):
            return super().summary(posterior, q, positions, probabilities)
        coordinates = [
            coordinate
            for parameter, coordinate in model.elements.values()
            if parameter.name in self.expression.names
        ]
        if len(coordinates) in HERMITE_NODES and self._is_smooth(model):
            # After this rotation, only the first few standard normals move these coordinates.
            basis = np.linalg.qr(q.factor[:, coordinates].mT).Q
            reduced = Gaussians(q.mean, q.factor @ basis)
            return self._hermite_summary(posterior, reduced, positions, probabilities)
        normal = whitened_points(draw_count(_DRAWS, model.dimension), model.dimension)
        return summary_of_draws(self._draws(posterior, q, positions, normal), probabilities)

    def _hermite_summary(
        self, posterior: LogPosterior, q: Gaussians, positions: IntArray, probabilities: FloatArray
    ) -> Summary:
        dimension = q.factor.shape[-1]
        normal = normal_points(draw_count(_DRAWS, dimension), dimension)
        drawn = summary_of_draws(self._draws(posterior, q, positions, normal), probabilities)
        nodes, weights = hermite_rule(dimension)
        mean, sd = moments(self.at(posterior, q.transform(nodes), positions), weights)
        agrees = np.abs(mean - drawn.mean) < _HERMITE_AGREEMENT * drawn.sd
        return Summary(
            np.where(agrees, mean, drawn.mean), np.where(agrees, sd, drawn.sd), drawn.quantiles
        )

    def _reads_data(self, model: Model) -> bool:
        return not model.inputs_of(self.expression) <= model.priors.keys()

    def _is_smooth(self, model: Model) -> bool:
        """False where it cannot be told, as behind a definition."""
        if model.definitions.keys() & self.expression.names:
            return False
        return all(_is_smooth_operation(node) for node in self.expression.tree.walk())


def _is_smooth_operation(node: Node) -> bool:
    if isinstance(node, Chain):
        return _SMOOTH_OPERATORS.issuperset(node.operators)
    if isinstance(node, Call):
        return node.function in _SMOOTH_FUNCTIONS
    if isinstance(node, Index):
        _, index = node.children
        return not index.children
    return True
