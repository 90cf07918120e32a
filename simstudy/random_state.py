"""The global generators of NumPy, Python and PyTorch, which users' code may draw from."""

from __future__ import annotations

import importlib.util
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch


def seed_globals(seed: int) -> None:
    """Seed the global generators of NumPy, Python and PyTorch, even if that is imported later."""
    np.random.seed(seed)
    random.seed(seed)
    if torch_generator := _torch_generator():
        torch_generator.manual_seed(seed)
    else:
        _TORCH_SEEDER.expect(seed)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """Put the generators that `seed_globals` seeds back as they were. It is a decorator too."""
    numpy_state = np.random.get_state(legacy=False)
    python_state = random.getstate()
    torch_generator = _torch_generator()
    torch_state = torch_generator.get_state() if torch_generator else None
    try:
        yield
    finally:
        _TORCH_SEEDER.withdraw()
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        if torch_generator and torch_state is not None:
            torch_generator.set_state(torch_state)
        elif imported_inside := _torch_generator():
            imported_inside.seed()  # From the system's entropy, as its import would have left it.


def _torch_generator() -> torch.Generator | None:
    """PyTorch is slow to import, and has no generator yet while another thread is importing it."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


class _TorchSeeder:
    """An import hook that seeds PyTorch when a plugin imports it in the middle of a call."""

    def __init__(self) -> None:
        self._seed = 0

    def expect(self, seed: int) -> None:
        self._seed = seed
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def withdraw(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        self.withdraw()
        spec = importlib.util.find_spec(name)
        self.expect(self._seed)  # The caller may only be asking whether PyTorch is installed.
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            module.default_generator.manual_seed(self._seed)

        spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


_TORCH_SEEDER = _TorchSeeder()
