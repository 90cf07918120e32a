"""Named random streams: a replicate's numbers depend on names alone, never on order."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Iterable
from typing import SupportsIndex

import attrs
import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray

#: The types whose `repr` is all of their content, and is the same in every process.
_PLAIN_NAMES = (str, int, float, type(None), bytes, np.bool_, numbers.Number)


@attrs.frozen(eq=False)
class Streams:
    """One independent random stream for each replicate of a block.

    A stream is fixed by its names and its replicate's number. So a replicate gets the same numbers
    in any block and on any worker, whatever else the study holds. Name each use of randomness:

        for rng in streams.child("noise").generators():
            noise = rng.normal(size=n)

    Attributes:
        key: A hash of the names so far.
        replicates: The number of each replicate of the block, counting from 1.
    """

    key: bytes = b""
    replicates: tuple[int, ...] = (1,)

    def __len__(self) -> int:
        return len(self.replicates)

    def child(self, *names: object) -> Streams:
        """Streams for the same replicates, independent of these and of other names'.

        Args:
            *names: Text, numbers, bytes or None; or tuples, lists or dictionaries of those.

        Raises:
            TypeError: For any other name, such as an array or a function. Its text may be
                abbreviated or hold an address, so that streams would collide or not repeat.
        """
        _require_plain(names)
        return Streams(hashlib.sha256(self.key + repr(names).encode()).digest(), self.replicates)

    def over(self, replicates: Iterable[int]) -> Streams:
        """The streams of the same names for other replicates, given by their numbers."""
        return Streams(self.key, tuple(replicates))

    def take(self, positions: Iterable[SupportsIndex]) -> Streams:
        """The streams of some of the block's replicates, given by their positions from 0."""
        return self.over(self.replicates[position] for position in positions)

    def generator(self, position: int = 0) -> np.random.Generator:
        """A new generator at the start of the stream of the replicate at this position."""
        seed = _HashedSeed(self._digest(position))
        # NumPy takes any seed sequence, though its stubs name only its own class.
        return np.random.Generator(np.random.SFC64(seed))  # type: ignore[arg-type]

    def generators(self) -> list[np.random.Generator]:
        """A new generator for each replicate. Each call starts the streams again."""
        return [self.generator(position) for position in range(len(self))]

    def seed(self, position: int = 0) -> int:
        """A 31-bit seed for the replicate at this position, for libraries that take an integer."""
        return int.from_bytes(self._digest(position)[-4:]) >> 1

    def _digest(self, position: int) -> bytes:
        return hashlib.sha256(b"%b%d" % (self.key, self.replicates[position])).digest()


def _require_plain(names: Iterable[object]) -> None:
    for name in names:
        if isinstance(name, _PLAIN_NAMES):
            continue
        if isinstance(name, tuple | list):
            _require_plain(name)
        elif isinstance(name, dict):
            _require_plain(name.items())
        else:
            raise TypeError(
                f"a value of type {type(name).__name__} cannot name a random stream; "
                "give text or numbers, or a tuple of them"
            )


class _HashedSeed(ISpawnableSeedSequence):
    """A seed that is already well mixed, and so ten times cheaper than `SeedSequence`."""

    def __init__(self, digest: bytes) -> None:
        self._digest = digest
        self._parent: np.random.SeedSequence | None = None

    def generate_state(
        self, n_words: int, dtype: DTypeLike = np.uint32
    ) -> NDArray[np.uint32 | np.uint64]:
        return np.frombuffer(self._digest, dtype, n_words)

    def spawn(self, n_children: int) -> list[np.random.SeedSequence]:  # type: ignore[override]
        # One parent is kept, since it counts its children so that later ones differ.
        if self._parent is None:
            self._parent = np.random.SeedSequence(int.from_bytes(self._digest))
        return self._parent.spawn(n_children)
