"""Expressions on PyTorch's tensors, for automatic derivatives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from simstudy.expressions.backend import Backend

if TYPE_CHECKING:
    from torch import Tensor, dtype


class TorchBackend(Backend):
    """The `Backend` of tensors of one type, on one device."""

    def __init__(self, precision: dtype | None, device: str) -> None:
        import torch

        self._library = self._torch = torch
        self.dtype = precision or torch.float64
        self.device = device
        self.expit = torch.sigmoid
        self.normal_cdf = torch.special.ndtr
        self.normal_quantile = torch.special.ndtri

    def number(self, value: object) -> Tensor:
        """A number or an array, as a tensor of the same shape."""
        if isinstance(value, np.ndarray):
            value = value.copy()  # Torch refuses to share a read-only array.
        return self._torch.as_tensor(value, dtype=self.dtype, device=self.device)

    def softplus(self, x: Tensor) -> Tensor:
        """log(1 + exp(x)), elementwise and without overflow."""
        # Past the threshold Torch returns x itself, which from 37 on is right in double precision.
        return self._torch.nn.functional.softplus(x, threshold=37)

    def dot(self, first: Tensor, second: Tensor) -> Tensor:
        """The inner product over the first axis: from two of shape (p, ...) to (...)."""
        return self._torch.einsum("p...,p...->...", first, second)

    def stack_broadcast(self, items: list[Tensor]) -> Tensor:
        """A vector of p items, broadcast to one shape: (p, ...)."""
        return self._torch.stack(self.broadcast_tensors(*items))


def tensor_backend(precision: dtype | None = None, device: str = "cpu") -> TorchBackend:
    """The `Backend` for a `Scope` of tensors. Calling this imports PyTorch.

    Args:
        precision: The tensors' type. The default is `torch.float64`.
        device: Where the tensors are kept, such as `cpu` or `cuda`.
    """
    return TorchBackend(precision, device)
