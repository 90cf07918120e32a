"""What the findings are made of."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple


class Claim(NamedTuple):
    """A sentence or two that follow from the tables, under a heading of a word or two."""

    topic: str
    text: str


class Findings(NamedTuple):
    """What a study found.

    Attributes:
        answer: The few claims that a reader should see first.
        details: The rest, with those of one topic together.
        method: How the claims were decided.
    """

    answer: list[Claim]
    details: list[Claim]
    method: str


class Section(NamedTuple):
    """The claims on one question: in `brief` for the first screen, and in `full` for later."""

    brief: list[Claim]
    full: list[Claim]

    @classmethod
    def of(cls, topic: str, brief: str = "", full: Iterable[str] = ()) -> Section:
        """With one topic, and one brief claim if there is anything to say."""
        return cls([Claim(topic, brief)] if brief else [], [Claim(topic, text) for text in full])
