"""Expressions on torch tensors, for automatic derivatives."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
import torch

_RENAMED = {
    "expit": torch.sigmoid,
    "normal_cdf": torch.special.ndtr,
    "normal_quantile": torch.special.ndtri,
    "softplus": lambda x: torch.nn.functional.softplus(x, threshold=37),
}


@attrs.frozen
class TorchBackend:
    dtype: torch.dtype = torch.float64
    device: str = "cpu"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _RENAMED.get(name) or getattr(torch, name)

    def number(self, value: Any) -> torch.Tensor:
        if isinstance(value, np.ndarray):
            value = value.copy()  # Torch refuses to share a read-only array.
        return torch.as_tensor(value, dtype=self.dtype, device=self.device)

    def dot(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return torch.einsum("p...,p...->...", first, second)

    def stack_broadcast(self, items: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack(torch.broadcast_tensors(*items))  # type: ignore[no-untyped-call]
