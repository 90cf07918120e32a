"""Estimators that work on whole blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

import attrs

from simstudy.data import Batch, Estimates, Schema
from simstudy.errors import InputError, suggest
from simstudy.streams import Streams


@attrs.frozen
class Request:
    """What to estimate, at what confidence level, and with which random numbers.

    `known` lists the estimands that the generator knows, where others are errors.
    """

    estimands: tuple[str, ...]
    confidence: float = 0.95
    streams: Streams = attrs.field(factory=Streams)
    known: tuple[str, ...] | None = None

    def check(self, estimands: Iterable[str]) -> None:
        for name in estimands:
            if self.known is not None and name not in self.known:
                raise InputError(
                    f'the generator knows no truth called "{name}"{suggest(name, self.known)} '
                    '(declare one under its "causal.estimands:")'
                )


class Estimator(ABC):
    @abstractmethod
    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """Estimates by estimand. A replicate that fails is noted, and spares the others."""

    def estimands(self, schema: Schema, asked: tuple[str, ...]) -> tuple[str, ...]:
        """The estimands that it will give, if they are known. `asked` is from the study."""
        return asked or ("ate",)

    def columns(self, schema: Schema) -> tuple[str, ...] | None:
        """The columns that must be complete, or None if it deals with missing values itself."""
        return None

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        """What it resolved for these data. Raise `InputError` if it cannot take them."""
        return []

    def load(self) -> None:
        """Import slow libraries. A worker calls this first, so that no fit is timed for it."""
        return

    @property
    def takes_weights(self) -> bool:
        """Whether resamples may come as `Batch.weights`. Only their values are then read."""
        return False
