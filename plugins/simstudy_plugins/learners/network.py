"""The `network` learner.

Its loss, starting weights and optimiser are those of scikit-learn's `MLPRegressor` and
`MLPClassifier` with `solver="lbfgs"`. For a network this small, their checks take most of the time.
"""

from __future__ import annotations

import functools
import math
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Between, Count, FloatArray
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, fit_standardised

#: When L-BFGS stops: after so many steps, or once no slope of the loss is larger.
_MOST_STEPS, _FLAT_SLOPE = 100, 1e-4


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
        """Import the optimiser and compile the loss, by fitting a few rows."""
        rows = np.arange(6.0)
        self.fit(rows[:, None], rows, is_binary=False, seed=0)(rows[:, None])

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Fit on the standardised scale, and predict on the response's own."""
        fit = functools.partial(self._fit_network, is_binary=is_binary, seed=seed)
        return fit_standardised(fit, x, y, is_binary)

    def _fit_network(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        from scipy.optimize import fmin_l_bfgs_b

        from simstudy_plugins.numerics.compiled.perceptron import forward, loss_and_gradient

        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise ValueError("a feature or the response is not finite")
        start = _starting_weights(x.shape[1], self.width, seed)
        data = (_with_ones(x), y, self.width, is_binary, float(self.decay))
        fitted, _, _ = fmin_l_bfgs_b(
            loss_and_gradient, start, args=data, maxiter=_MOST_STEPS, pgtol=_FLAT_SLOPE
        )
        return lambda new: forward(fitted, _with_ones(new), self.width, is_binary)[1]


def _with_ones(x: FloatArray) -> FloatArray:
    """From rows, `(n, p)`, to the features and then ones, `(p + 1, n)`."""
    inputs = np.ones((x.shape[1] + 1, len(x)))
    inputs[:-1] = x.T
    return inputs


def _starting_weights(p: int, width: int, seed: int) -> FloatArray:
    """Uniform draws, on the scale of Glorot and Bengio (2010), in the order of the parameters."""
    rng = np.random.RandomState(seed)
    draws = []
    for inputs, outputs in ((p, width), (width, 1)):
        bound = math.sqrt(6 / (inputs + outputs))
        draws.append(rng.uniform(-bound, bound, (inputs + 1) * outputs))
    return np.concatenate(draws)
