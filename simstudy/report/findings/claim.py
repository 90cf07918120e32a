"""What the findings are made of."""

from __future__ import annotations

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
