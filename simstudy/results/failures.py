"""Counting the fits that failed or warned, by cause."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data.columns import STATUSES
from simstudy.results.segment import Segment
from simstudy.spec.sharing import without_paths

_WARNING = "warning"
#: The index keeps only so many causes, the commonest.
MOST_GROUPS = 200
_NUMBER = re.compile(r"-?\d[\d.]*(e[-+]?\d+)?")


@attrs.define
class FailureGroup:
    """An estimator's fits that failed, or warned, with messages that differ only in numbers.

    Attributes:
        estimator: The estimator's label.
        status: `error`, `timeout`, `crashed` or `warning`.
        message: The message of the first such fit.
        traceback: Its traceback, if it has one.
        first: Its scenario's keys and its `replicate`.
        count: How many fits there are in the group.
    """

    estimator: str
    status: str
    message: str = attrs.field(converter=without_paths)
    traceback: str = attrs.field(converter=without_paths)
    first: dict[str, Any] = attrs.field()
    count: int = 0

    @property
    def is_warning(self) -> bool:
        """Whether these fits gave results all the same."""
        return self.status == _WARNING


class FailureCounter:
    """Gathers the messages of a study's fits into groups, a cell at a time."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str, str], FailureGroup] = {}

    def add_cell(
        self, scenario_keys: Mapping[str, Any], estimator: str, segments: Iterable[Segment]
    ) -> None:
        """Count one estimator's fits in one scenario. A fit counts once, whatever its estimands."""
        counted: set[tuple[tuple[str, str, str], int]] = set()
        for segment in segments:
            for replicate, status, message, traceback in _messages(segment):
                cause = (estimator, status, _NUMBER.sub("", message))
                if cause not in self._groups:
                    first = {**scenario_keys, "replicate": replicate}
                    self._groups[cause] = FailureGroup(estimator, status, message, traceback, first)
                if (cause, replicate) not in counted:
                    counted.add((cause, replicate))
                    self._groups[cause].count += 1

    def commonest(self) -> list[FailureGroup]:
        """The largest groups, from the largest down."""
        return sorted(self._groups.values(), key=lambda group: -group.count)[:MOST_GROUPS]


def _messages(segment: Segment) -> Iterator[tuple[int, str, str, str]]:
    """The replicate, status, message and traceback of each failure, and then of each warning."""
    tracebacks = segment.texts.get("traceback", {})
    for replicate, message in sorted(segment.texts.get("message", {}).items()):
        row = np.searchsorted(segment.replicate, replicate)
        yield replicate, STATUSES[segment.status[row]], message, tracebacks.get(replicate, "")
    for replicate, message in sorted(segment.texts.get("warning", {}).items()):
        yield replicate, _WARNING, message, ""
