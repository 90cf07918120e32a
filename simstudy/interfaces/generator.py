"""Generators: options, prepared once into a source of data sets and truths."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import attrs

from simstudy.data import Batch, Schema
from simstudy.errors import InputError
from simstudy.expressions import Expression
from simstudy.interfaces.fitted import Fitted
from simstudy.streams import Streams


class Value(NamedTuple):
    """A truth, with the standard error of its computation."""

    value: Any
    se: Any = 0.0


@attrs.frozen
class LawTruth:
    """One value for the whole law. `compute` is asked for a standard error to stay under."""

    compute: Callable[[float], Value]

    @classmethod
    def exactly(cls, value: float, se: float = 0.0) -> LawTruth:
        return cls(lambda _: Value(value, se))


@attrs.frozen
class ReplicateTruth:
    """A value for each replicate of a block."""

    compute: Callable[[Batch], Value]


Truth = LawTruth | ReplicateTruth


@attrs.frozen
class Genuine:
    """A generator's real table: all of it, the rows it draws on, and the rows held out."""

    table: Batch
    train: Batch
    test: Batch | None = None


class Sampler(ABC):
    """A prepared generator. It is pickled to the workers."""

    genuine: Genuine | None = None
    #: All that `simstudy save` must write for the source to work without its data.
    fitted: Fitted | None = None
    #: The sample size to use when the study gives none, and the most replicates there are.
    size: int | None = None
    replicates: int | None = None

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        """One data set for each stream, in as many blocks as their lengths need.

        Another `purpose` gives other rows under the same per-replicate values.
        """

    def check(self, n: int) -> None:
        """Raise `InputError` if this sample size cannot be drawn."""
        return

    def truths(self) -> Mapping[str, Truth]:
        """The estimands that this law knows. If it knows any, other names are errors."""
        return {}

    def parameters(self) -> Mapping[str, Truth]:
        """Further values that an estimand may name."""
        return {}

    def declare(self, expression: Expression) -> Truth:
        """The truth that an expression under `estimands` stands for."""
        raise InputError("this generator takes only numbers and {estimator: ...} as truths")

    def describe(self) -> list[str]:
        """What was resolved, beyond the roles."""
        return []

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        """For each adjustable property of the law: what was asked, and what resulted."""
        return {}


class PrepareContext(Protocol):
    """What the engine lends a generator while it is prepared."""

    def streams(self, *names: object) -> Streams:
        """Random numbers that depend on the study's seed and these names alone."""

    def fit(self, recipe: object, train: Callable[[Callable[[float], None]], Fitted]) -> Fitted:
        """The stored result of `train` for these options. `train` reports its share done."""


class Generator(ABC):
    @abstractmethod
    def prepare(self, context: PrepareContext) -> Sampler:
        """Do whatever is slow and independent of the sample size."""

    def base(self) -> Generator:
        """These options without those that `adapt` applies. Only the base is prepared."""
        return self

    def adapt(self, source: Sampler) -> Sampler:
        """Change a prepared source cheaply, as `adjust` does."""
        return source
