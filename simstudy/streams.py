"""Named random streams: a replicate's numbers depend on names alone, never on order."""

from __future__ import annotations

import hashlib
import random
import sys
from typing import Any

import attrs
import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


class _HashedSeed(ISpawnableSeedSequence):
    """A seed that is already well mixed, and so ten times cheaper than `SeedSequence`."""

    def __init__(self, digest: bytes) -> None:
        self.digest = digest
        self.parent: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(self.digest, dtype, n_words)

    def spawn(self, n_children: int) -> Any:
        self.parent = self.parent or np.random.SeedSequence(int.from_bytes(self.digest))
        return self.parent.spawn(n_children)


@attrs.frozen(eq=False)
class Streams:
    """One independent random stream for each replicate of a block."""

    key: bytes = b""
    replicates: tuple[int, ...] = (1,)

    def __len__(self) -> int:
        return len(self.replicates)

    def child(self, *names: object) -> Streams:
        """Streams for the same replicates, independent of these and of other names'."""
        return Streams(hashlib.sha256(self.key + repr(names).encode()).digest(), self.replicates)

    def over(self, replicates: Any) -> Streams:
        """The streams of the same name for other replicates."""
        return Streams(self.key, tuple(replicates))

    def take(self, positions: Any) -> Streams:
        return self.over(self.replicates[position] for position in positions)

    def generator(self, position: int = 0) -> np.random.Generator:
        """A new generator at the start of one replicate's stream."""
        seed: Any = _HashedSeed(self._digest(position))
        return np.random.Generator(np.random.SFC64(seed))

    def generators(self) -> list[np.random.Generator]:
        return [self.generator(position) for position in range(len(self))]

    def seed(self, position: int = 0) -> int:
        """A 31-bit seed, for libraries that take an integer."""
        return int.from_bytes(self._digest(position)[-4:]) >> 1

    def _digest(self, position: int) -> bytes:
        return hashlib.sha256(b"%b%d" % (self.key, self.replicates[position])).digest()


def seed_globals(seed: int) -> None:
    """Seed the global generators of NumPy, Python and PyTorch, which users' code may draw from."""
    np.random.seed(seed)
    random.seed(seed)
    if (torch := sys.modules.get("torch")) and hasattr(torch, "default_generator"):
        torch.default_generator.manual_seed(seed)
