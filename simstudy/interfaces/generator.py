"""Generators: options, which are prepared once into a sampler of data sets and truths."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import attrs

from simstudy.data import Batch, FloatArray, Schema
from simstudy.data.checks import listed_blocks
from simstudy.data.padding import padded_together
from simstudy.errors import InputError
from simstudy.expressions import Expression
from simstudy.interfaces.estimand import Estimand
from simstudy.interfaces.fitted import Fitted
from simstudy.streams import Streams


class Value(NamedTuple):
    """A truth, with the standard error of its computation: numbers, or `(replicates,)` each."""

    value: float | FloatArray
    se: float | FloatArray = 0.0


def checked_value(computed: object) -> Value:
    """What a truth's `compute` gave. An array is refused: one of two would pass for a `Value`."""
    if not isinstance(computed, tuple):
        raise InputError("a truth's function must return Value(value) or Value(value, se)")
    return Value(*computed)


@attrs.frozen
class LawTruth:
    """One true value for the whole law. `LawTruth.exactly(1.5)` is one that is known.

    Attributes:
        compute: From a standard error to stay under, which may be infinite, to a `Value`.
    """

    compute: Callable[[float], Value]

    @classmethod
    def exactly(cls, value: float, se: float = 0.0) -> LawTruth:
        """A truth that needs no computing."""
        return cls(lambda _: Value(value, se))


@attrs.frozen
class ReplicateTruth:
    """A true value that differs by replicate.

    Attributes:
        compute: From a block to a `Value` of shape `(replicates,)`, such as
            `lambda batch: Value((batch.reveal("y1") - batch.reveal("y0")).mean(axis=1))`. It may
            also read back what the sampler put in `Batch.truths`.
    """

    compute: Callable[[Batch], Value]


Truth = LawTruth | ReplicateTruth


@attrs.frozen
class Genuine:
    """A generator's real table, as blocks of one data set.

    Attributes:
        table: All of its rows.
        train: The rows that the generator draws on.
        test: The rows held out for the criteria, if any.
    """

    table: Batch
    train: Batch
    test: Batch | None = None


class Sampler(ABC):
    """A prepared generator, which draws data sets and knows their truths.

    Write `schema` and `draw`, and `truths` if it knows any. It is pickled to the workers.

    Attributes:
        genuine: The real table behind it, if there is one.
        fitted: All that `simstudy save` must write for it to work without that table.
        size: The sample size to use when the study gives none.
        replicates: How many replicates there are, if they are limited.
        is_learned: Whether its law was learned from a real table, so that its advice is in doubt.
    """

    genuine: Genuine | None = None
    fitted: Fitted | None = None
    size: int | None = None
    replicates: int | None = None
    is_learned: bool = False

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The columns of every data set, with their types and roles."""

    @abstractmethod
    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        """A data set of size n for each stream, as a list: `[batch]`, or one for each length.

        Take replicate i's random numbers from `streams.child(purpose).generators()[i]` alone, and
        give the batch `streams` itself. Another `purpose` then gives fresh rows, as scores need.
        """

    def draw_padded(self, n: int, streams: Streams) -> Sequence[Batch]:
        """The data sets of `draw`, with those of unequal length padded into one block."""
        return padded_together(listed_blocks(self.draw(n, streams)))

    def check(self, n: int) -> None:
        """Raise `InputError` if this sample size cannot be drawn."""
        return

    def truths(self) -> Mapping[str, Truth]:
        """The truths that it knows, by estimand. If it knows any, other names are errors.

        Each is a `LawTruth` or a `ReplicateTruth`, as in `{"ate": LawTruth.exactly(1.5)}`.
        """
        return {}

    def truth_of(self, estimand: Estimand) -> Truth | None:
        """A truth that `truths` cannot list, as that of `survival_difference(t)` for any t."""
        return None

    def parameters(self) -> Mapping[str, Truth]:
        """Further values that an estimand may name, such as the law's constants."""
        return {}

    def declare(self, expression: Expression) -> Truth:
        """The truth that an expression under `estimands` stands for."""
        raise InputError("this generator takes only numbers and {estimator: ...} as truths")

    def describe(self) -> list[str]:
        """What was resolved, beyond the roles, for `run` to print."""
        return []

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        """For each adjustable property of the law: what was asked, and what resulted."""
        return {}


class PrepareContext(Protocol):
    """What the engine lends a generator while it is prepared."""

    def streams(self, *names: object) -> Streams:
        """Random numbers that depend on the study's seed and these names alone."""

    def fit(self, options: object, train: Callable[[Callable[[float], None]], Fitted]) -> Fitted:
        """The result of `train`, stored under the content of `options` and reused from there.

        `train` is given a function to call with the share that it has done.
        """


class Generator(ABC):
    """A way to simulate data. Subclass it as a frozen attrs class, whose fields are its options.

    With nothing slow to prepare, subclass `Sampler` too, and let `prepare` return `self`.
    """

    @abstractmethod
    def prepare(self, context: PrepareContext) -> Sampler:
        """Do whatever is slow and independent of the sample size. It runs once, before workers."""

    def refit(self, context: PrepareContext) -> Sequence[Sampler]:
        """Further simulators, learned as `prepare`'s was but with other random numbers.

        A study shares its replicates among them all, and reports each figure's spread.
        """
        return ()

    def base(self) -> Generator:
        """These options without those that `adapt` applies. Only the base is prepared."""
        return self

    def adapt(self, sampler: Sampler, /) -> Sampler:
        """Change the base's sampler cheaply, as `adjust` does."""
        return sampler
