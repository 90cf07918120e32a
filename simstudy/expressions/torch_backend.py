"""Expressions on PyTorch's tensors, for automatic derivatives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor, dtype


class TorchBackend:
    """The array operations of `NumPyBackend`, on tensors of one type and device."""

    def __init__(self, precision: dtype | None, device: str) -> None:
        import torch

        self._torch, self.dtype, self.device = torch, precision or torch.float64, device
        self.expit = torch.sigmoid
        self.normal_cdf, self.normal_quantile = torch.special.ndtr, torch.special.ndtri

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._torch, name)

    def number(self, value: Any) -> Tensor:
        if isinstance(value, np.ndarray):
            value = value.copy()  # Torch refuses to share a read-only array.
        return self._torch.as_tensor(value, dtype=self.dtype, device=self.device)

    def softplus(self, x: Tensor) -> Tensor:
        return self._torch.nn.functional.softplus(x, threshold=37)

    def dot(self, first: Tensor, second: Tensor) -> Tensor:
        return self._torch.einsum("p...,p...->...", first, second)

    def stack_broadcast(self, items: list[Tensor]) -> Tensor:
        return self._torch.stack(self._torch.broadcast_tensors(*items))  # type: ignore[no-untyped-call]


def tensor_backend(precision: dtype | None = None, device: str = "cpu") -> TorchBackend:
    """The backend for a `Scope` of tensors, in double precision by default. It imports PyTorch."""
    return TorchBackend(precision, device)
