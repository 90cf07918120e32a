"""A user's PyTorch function as an operation, with its derivatives from PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from simstudy.expressions import tensor_backend
from simstudy.interfaces import FloatArray, IntArray

if TYPE_CHECKING:
    from torch import Tensor

#: From `(replicates, draws, p)`, and those replicates' positions, to `(replicates, draws)`.
TorchFunction = Callable[["Tensor", IntArray], "Tensor"]


def value(vector: FloatArray, positions: FloatArray, *, function: TorchFunction) -> FloatArray:
    """The function of a vector. `positions` has one number for each replicate."""
    values: FloatArray = function(_tensor(vector), _for_each(vector, positions)).detach().numpy()
    return values[..., None]


def gradient(vector: FloatArray, positions: FloatArray, *, function: TorchFunction) -> FloatArray:
    """Its gradient, which is a vector too."""
    x = _tensor(vector).requires_grad_()
    return _vector(_derivative(function(x, _for_each(vector, positions)), x, is_last=True))


def hessian_product(
    vector: FloatArray, positions: FloatArray, direction: FloatArray, *, function: TorchFunction
) -> FloatArray:
    """Its Hessian times a direction."""
    vector, direction = np.broadcast_arrays(vector, direction)
    x = _tensor(vector).requires_grad_()
    gradients = _derivative(function(x, _for_each(vector, positions)), x, is_last=False)
    return _vector(_derivative(gradients * _tensor(direction), x, is_last=True))


def _derivative(terms: Tensor, x: Tensor, is_last: bool) -> Tensor:
    """Of the terms' sum. Each point has terms of its own, so this is every point's gradient."""
    import torch

    if not terms.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(terms.sum(), x, create_graph=not is_last, materialize_grads=True)[0]


def _for_each(vector: FloatArray, positions: FloatArray) -> IntArray:
    return np.broadcast_to(positions.ravel().astype(np.intp), vector.shape[1])


def _tensor(vector: FloatArray) -> Tensor:
    return tensor_backend().number(vector[..., 0].transpose(1, 2, 0))


def _vector(tensor: Tensor) -> FloatArray:
    return np.ascontiguousarray(tensor.detach().numpy().transpose(2, 0, 1))[..., None]
