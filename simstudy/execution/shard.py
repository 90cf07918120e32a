"""Which part of a study's work falls to one task of a job array."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.data import BoolArray
from simstudy.errors import InputError


@attrs.frozen
class Shard:
    """One of `count` equal parts of a study, with its `number` from 1.

    Its part depends on the study alone, and never on what is stored, so shards that know nothing
    of each other still cover all the work, and none of it twice.
    """

    number: int
    count: int

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    @classmethod
    def read(cls, given: str | Sequence[int]) -> Shard:
        """The shard that is written "3/10" or (3, 10)."""
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match:
            raise InputError(f'the shard "{text}" is not I/N; write 3/10 for the third of ten')
        number, count = map(int, match.groups())
        if not 1 <= number <= count:
            raise InputError(f"there is no shard {text}: in I/N, I runs from 1 to N")
        return cls(number, count)

    def has_turn(self, position: int) -> bool:
        """Whether it takes the job at this position from 0, of jobs that are dealt out in turn."""
        return position % self.count == self.number - 1

    def replicates(self, rounds: Sequence[int], scenario: int) -> BoolArray:
        """Which replicates are its own, of shape (rounds[-1],): a run of those of each round.

        Args:
            rounds: The number of replicates at the end of each round.
            scenario: The scenario's position. It decides who takes the remainder, so that every
                shard has work even where there are fewer replicates than shards.
        """
        is_own = np.zeros(rounds[-1], dtype=np.bool_)
        offset = scenario % self.count
        for first, last in itertools.pairwise([0, *rounds]):
            start = first + ((self.number - 1) * (last - first) + offset) // self.count
            stop = first + (self.number * (last - first) + offset) // self.count
            is_own[start:stop] = True
        return is_own


#: The part of a run that is no shard.
WHOLE = Shard(1, 1)
