"""The `network` learner.

Its loss, starting weights and optimiser are those of scikit-learn's `MLPRegressor` and
`MLPClassifier` with `solver="lbfgs"`. For a network this small, their checks take most of the time.
"""

from __future__ import annotations

import functools
import math
from typing import Annotated, NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import Between, Count, FloatArray
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, fit_standardised
from simstudy_plugins.numerics.families import Family, inverse_link

#: When L-BFGS stops: after so many steps, or once no slope of the loss is larger.
_MOST_STEPS, _FLAT_SLOPE = 100, 1e-4
_LEAST_LIKELIHOOD = np.finfo(float).eps


@attrs.frozen(kw_only=True)
class Network(RowwiseLearner):
    """A neural network with one hidden layer, on standardised features and response.

    Attributes:
        width: The number of hidden units, each a hyperbolic tangent.
        decay: The L2 penalty on the weights, which scikit-learn calls `alpha`.
    """

    width: Count = 4
    decay: Annotated[float, Between(0)] = 0.3

    def load(self) -> None:
        """Import SciPy's optimisers."""
        import scipy.optimize  # noqa: F401

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Fit on the standardised scale, and predict on the response's own."""
        family: Family = "logistic" if is_binary else "linear"
        fit = functools.partial(self._fit_network, family=family, seed=seed)
        return fit_standardised(fit, x, y, is_binary)

    def _fit_network(self, x: FloatArray, y: FloatArray, family: Family, seed: int) -> Predictor:
        from scipy.optimize import fmin_l_bfgs_b

        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise ValueError("a feature or the response is not finite")
        loss = _Loss(_with_ones(x), y, family, self.width, self.decay)
        start = _starting_weights(x.shape[1], self.width, seed)
        fitted, _, _ = fmin_l_bfgs_b(loss, start, maxiter=_MOST_STEPS, pgtol=_FLAT_SLOPE)
        layers = _Layers.of(fitted, self.width)
        return lambda new: layers.forward(_with_ones(new), family)[1]


class _Layers(NamedTuple):
    """Views of a network's parameters.

    Attributes:
        inner: From the features and a 1 to the hidden units, `(p + 1, width)`.
        outer: From the hidden units and a 1 to the linear predictor, `(width + 1,)`.
    """

    inner: FloatArray
    outer: FloatArray

    @classmethod
    def of(cls, parameters: FloatArray, width: int) -> _Layers:
        return cls(parameters[: -width - 1].reshape(-1, width), parameters[-width - 1 :])

    def forward(self, x: FloatArray, family: Family) -> tuple[FloatArray, FloatArray]:
        """The hidden units, `(width, n)`, and the means, `(n,)`, at `x`, `(p + 1, n)`."""
        hidden = np.tanh(self.inner.T @ x)
        return hidden, inverse_link(family, self.outer[:-1] @ hidden + self.outer[-1])


class _Loss:
    """(deviance + decay |weights|^2) / 2n and its gradient, as a function of the parameters."""

    def __init__(self, x: FloatArray, y: FloatArray, family: Family, width: int, decay: float):
        self.x, self.y, self.family, self.width = x, y, family, width
        self.decays = np.full(len(x) * width + width + 1, float(decay))
        layers = _Layers.of(self.decays, width)
        layers.inner[-1] = layers.outer[-1] = 0  # Intercepts are free.

    def __call__(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        layers = _Layers.of(parameters, self.width)
        hidden, mean = layers.forward(self.x, self.family)
        error = mean - self.y
        if self.family == "logistic":
            deviance = -2 * np.log(np.maximum(1 - np.abs(error), _LEAST_LIKELIHOOD)).sum()
        else:
            deviance = error @ error

        gradient = self.decays * parameters
        penalty = gradient @ parameters
        inner, outer = _Layers.of(gradient, self.width)
        inner += self.x @ ((1 - hidden * hidden) * error).T * layers.outer[:-1]
        outer[:-1] += hidden @ error
        outer[-1] += error.sum()
        return (deviance + penalty) / (2 * len(error)), gradient / len(error)


def _with_ones(x: FloatArray) -> FloatArray:
    """From rows, `(n, p)`, to the features and then ones, `(p + 1, n)`."""
    inputs = np.ones((x.shape[1] + 1, len(x)))
    inputs[:-1] = x.T
    return inputs


def _starting_weights(p: int, width: int, seed: int) -> FloatArray:
    """Uniform draws, on the scale of Glorot and Bengio (2010), in the order of `_Layers`."""
    rng = np.random.RandomState(seed)
    draws = []
    for inputs, outputs in ((p, width), (width, 1)):
        bound = math.sqrt(6 / (inputs + outputs))
        draws.append(rng.uniform(-bound, bound, (inputs + 1) * outputs))
    return np.concatenate(draws)
