"""A network with one layer of `width` hidden units, each a hyperbolic tangent.

`x` is the features and then ones, `(p + 1, n)`. The parameters are the weights from those to the
hidden units, `(p + 1, width)` flattened, and then from the hidden units and a 1 to the linear
predictor, `(width + 1,)`.
"""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.compiled.families import deviance, inverse_link
from simstudy_plugins.numerics.compiled.jit import compiled

#: In the loss, a probability is kept this far from 0 and 1.
_EDGE = 1e-9


@compiled
def forward(
    parameters: FloatArray, x: FloatArray, width: int, is_binary: bool
) -> tuple[FloatArray, FloatArray]:
    """The hidden units, `(width, n)`, and the means, `(n,)`."""
    inner, outer = parameters[: -width - 1].reshape(-1, width), parameters[-width - 1 :]
    hidden = np.dot(inner.T, x)
    mean = np.full(x.shape[1], outer[width])
    for k in range(width):
        unit, weight = hidden[k], outer[k]
        for i in range(len(mean)):
            unit[i] = 2 * inverse_link(2 * unit[i], True) - 1  # This is tanh.
            mean[i] += weight * unit[i]
    for i in range(len(mean)):
        mean[i] = inverse_link(mean[i], is_binary)
    return hidden, mean


@compiled
def loss_and_gradient(
    parameters: FloatArray, x: FloatArray, y: FloatArray, width: int, is_binary: bool, decay: float
) -> tuple[float, FloatArray]:
    """(deviance + decay |weights|^2) / 2n, in which intercepts are free, and its gradient."""
    n, outer = len(y), len(x) * width
    hidden, mean = forward(parameters, x, width, is_binary)
    loss = deviance(y, mean, is_binary, _EDGE) / (2 * n)
    error = (mean - y) / n

    gradient = np.empty(len(parameters))
    gradient[-1] = error.sum()
    # Backpropagation: each hidden unit is overwritten by the loss's slope in its input.
    for k in range(width):
        unit, weight = hidden[k], parameters[outer + k]
        slope = 0.0
        for i in range(n):
            slope += unit[i] * error[i]
            unit[i] = weight * (1 - unit[i] * unit[i]) * error[i]
        gradient[outer + k] = slope
    np.dot(x, hidden.T, gradient[:outer].reshape(-1, width))

    for j in range(len(parameters) - 1):
        is_intercept = outer - width <= j < outer
        if not is_intercept:
            loss += decay * parameters[j] ** 2 / (2 * n)
            gradient[j] += decay * parameters[j] / n
    return loss, gradient
