"""The pieces that a study resolves into, and that travel to the workers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import attrs

from simstudy.data import Schema
from simstudy.errors import Place, under
from simstudy.expressions import Expression
from simstudy.interfaces import (
    Between,
    Criterion,
    Estimator,
    LawTruth,
    Request,
    Sampler,
    Score,
    Truth,
)
from simstudy.spec.study import Test
from simstudy.streams import Streams


@attrs.frozen
class CommonOptions:
    """The options that every estimator has, which the engine applies."""

    estimand: tuple[str, ...] = ()
    resamples: Annotated[int, Between(0, 100_000)] = 0
    missing: Literal["drop"] | None = None
    data: Literal["observed", "full"] = "observed"
    clusters: Literal["ignore"] | None = None

    def schema_of(self, schema: Schema) -> Schema:
        """The schema as the estimator sees it."""
        if self.clusters is None:
            return schema
        return attrs.evolve(schema, roles={k: v for k, v in schema.roles.items() if k != "cluster"})


@attrs.frozen(eq=False)
class ResolvedEstimator:
    """One of the study's estimators, at one level of the factors that it reads."""

    label: str
    key: str
    estimator: Estimator
    handling: CommonOptions


@attrs.frozen(eq=False, slots=False)
class Law:
    """One of the study's generators, at one level of the factors that it reads.

    `key` names its data, and `truth_key` its data and its declared estimands.
    """

    label: str
    key: str
    truth_key: str
    streams: Streams
    source: Sampler
    declared: Mapping[str, Expression | ResolvedEstimator | None]
    place: Place
    levels: Mapping[str, Any]

    def blame(self) -> Any:
        return self.place.blame(f'generator "{self.label}"')

    @cached_property
    def own_truths(self) -> Mapping[str, Truth]:
        return self.source.truths()

    @cached_property
    def truths(self) -> Mapping[str, Truth | ResolvedEstimator | None]:
        """None is a truth that is declared unknown, and a method stands for its estimate."""
        truths: dict[str, Truth | ResolvedEstimator | None] = {**self.source.parameters()}
        truths |= self.own_truths
        for name, declared in self.declared.items():
            with self.blame(), under("estimands", name):
                if not isinstance(declared, Expression):
                    truths[name] = declared
                elif declared.names:
                    truths[name] = self.source.declare(declared)
                else:
                    truths[name] = LawTruth.exactly(declared.constant())
        return truths

    @cached_property
    def known(self) -> tuple[str, ...] | None:
        return tuple(self.truths) if self.declared or self.own_truths else None

    @cached_property
    def shape(self) -> str:
        """All that an estimator's validation looks at."""
        return repr((self.source.schema, self.known))

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)


@attrs.frozen(eq=False)
class Cell:
    """One method on one law at one sample size: the unit that results are keyed by."""

    key: str
    method: ResolvedEstimator
    estimands: tuple[str, ...]


@attrs.frozen(eq=False)
class Sample:
    """One law at one sample size, with the cells that share its data."""

    law: Law
    n: int
    streams: Streams
    cells: dict[str, Cell] = attrs.field(factory=dict)

    def law_truths(self, found: Iterable[str] = ()) -> list[str]:
        """The estimands in use, or `found` in rows, whose truth is one number for the law."""
        asked = (name for cell in self.cells.values() for name in cell.estimands or ["ate"])
        names = dict.fromkeys([*self.law.declared, *asked, *found])
        return [
            name
            for name in names
            if isinstance(self.law.truths.get(name), LawTruth | ResolvedEstimator)
        ]


@attrs.frozen(eq=False)
class CriterionTask:
    """One criterion on one generator. `size` is the number of synthetic rows."""

    key: str
    generator: str
    setting: str
    label: str
    criterion: Criterion
    size: int | None
    source: Sampler
    streams: Streams


@attrs.frozen
class Settings:
    level: float = 0.95
    test: Test = Test()
    scores: Mapping[str, Score] = attrs.field(factory=dict)
    timeout: float | None = None

    def request(self, cell: Cell, streams: Streams, known: tuple[str, ...] | None) -> Request:
        named = streams.child("estimator", cell.method.label)
        return Request(cell.estimands, self.level, named, known)


@attrs.frozen(eq=False)
class Program:
    """All that a worker needs."""

    settings: Settings
    samples: list[Sample]
    hearings: list[CriterionTask]
