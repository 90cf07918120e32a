"""The pieces that a study resolves into, and that travel to the workers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch, FitStatus
from simstudy.data.checks import check_blocks
from simstudy.errors import InputError, Place, suggest, under
from simstudy.expressions import Expression
from simstudy.interfaces import Criterion, Estimand, Estimator, LawTruth, Sampler, Score, Truth
from simstudy.plan.common_options import CommonOptions
from simstudy.plan.estimand_names import described_estimand
from simstudy.plugins.content import digest
from simstudy.plugins.lifting import FunctionSampler, MixedTypesError
from simstudy.plugins.origin import is_built_in
from simstudy.processes.watchdog import renew_time_limit
from simstudy.results.refits import simulator_of
from simstudy.spec.study import Test
from simstudy.streams import Streams

#: A law is refused if more than half of this many first replicates are impossible to draw.
_JUDGED_REPLICATES = 20


@attrs.frozen(eq=False, slots=False)
class ResolvedEstimator:
    """One of the study's estimators, at one level of the factors that it reads.

    Attributes:
        label: Its label in the study.
        key: Names its code and options by their content.
        plugin: The estimator itself.
        options: The options that every estimator has.
        reads: Those factors, with their levels.
    """

    label: str
    key: str
    plugin: Estimator
    options: CommonOptions = CommonOptions()
    reads: Mapping[str, Any] = attrs.field(factory=dict)

    @cached_property
    def wrapped(self) -> Estimator:
        """The plugin inside the wrappers that its options call for."""
        return self.options.wrap(self.plugin)


@attrs.frozen(eq=False, slots=False)
class ResolvedGenerator:
    """One of the study's generators, prepared, at one level of the factors that it reads.

    Attributes:
        label: Its label in the study.
        key: Names its data by their content.
        truth_key: Names its data and its declared estimands.
        streams: The root of its random streams.
        sampler: Draws its data.
        declared: The truths that the study declares. None is one that is unknown, and an
            estimator stands for its value on the generator's table.
        estimands: The estimands whose meaning, scale or null value is known, by name.
        place: Where it stands in the study.
        levels: The factors that its data depend on, with their levels.
        refits: The further simulators that it learned, each with its own sampler and `truth_key`.
    """

    label: str
    key: str
    truth_key: str
    streams: Streams
    sampler: Sampler
    declared: Mapping[str, Expression | ResolvedEstimator | None]
    estimands: Mapping[str, Estimand]
    place: Place
    levels: Mapping[str, Any]
    refits: tuple[ResolvedGenerator, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        # The cached truths are closures, which a worker makes for itself.
        return attrs.asdict(self, recurse=False)

    def with_refits(self, fit_key: str, samplers: Sequence[Sampler]) -> ResolvedGenerator:
        """This generator and further simulators. `fit_key` names their fits by their content."""
        if not samplers:
            return self
        key, truth_key = digest(self.key, fit_key), digest(self.truth_key, fit_key)
        refits = tuple(
            attrs.evolve(self, key=key, truth_key=digest(truth_key, position), sampler=sampler)
            for position, sampler in enumerate(samplers)
        )
        return attrs.evolve(self, key=key, truth_key=truth_key, refits=refits)

    @property
    def simulators(self) -> tuple[ResolvedGenerator, ...]:
        """Itself and its refits, which take turns at the replicates."""
        return self, *self.refits

    def simulator_of(self, replicate: int) -> ResolvedGenerator:
        """The simulator that draws a replicate, and knows its truths."""
        return self.simulators[simulator_of(replicate, len(self.simulators))]

    def blame(self) -> AbstractContextManager[None]:
        """Place any `InputError` raised inside at this generator."""
        return self.place.blame(f'generator "{self.label}"')

    def estimand(self, name: str) -> Estimand:
        """The estimand of this name. One that nobody has described is on the identity scale."""
        return described_estimand(name, self.estimands) or Estimand(name)

    @cached_property
    def own_truths(self) -> Mapping[str, Truth]:
        """The truths that the sampler knows by itself."""
        truths = self.sampler.truths()
        for name, truth in truths.items():
            if not isinstance(truth, Truth):
                with self.blame():
                    raise InputError(
                        f'its truth "{name}" must be a LawTruth or a ReplicateTruth, '
                        "such as LawTruth.exactly(1.5)"
                    )
        return truths

    @cached_property
    def truths(self) -> Mapping[str, Truth | ResolvedEstimator | None]:
        """Every truth that an estimand may name. A declared one overrules the sampler's."""
        truths: dict[str, Truth | ResolvedEstimator | None] = {**self.sampler.parameters()}
        truths |= self.own_truths
        for name, declared in self.declared.items():
            with self.blame(), under("estimands", name):
                if not isinstance(declared, Expression):
                    truths[name] = declared
                elif declared.names:
                    truths[name] = self.sampler.declare(declared)
                else:
                    truths[name] = LawTruth.exactly(declared.constant())
        return truths

    def truth(self, name: str) -> Truth | ResolvedEstimator | None:
        """The truth of an estimand, which may be one of a family, or None if it is unknown."""
        if name in self.truths:
            return self.truths[name]
        with self.blame():
            return self.sampler.truth_of(self.estimand(name))

    def require_truth(self, name: str) -> None:
        """Raise `InputError` if the generator knows some truths, but none of this name."""
        is_unknown = name not in self.truths and self.truth(name) is None
        if is_unknown and (self.declared or self.own_truths):
            raise InputError(
                f'the generator knows no truth called "{name}"{suggest(name, self.truths)} '
                '(declare one under its "estimands:")'
            )

    def describe(self) -> list[str]:
        """Its columns' roles, and what else it resolved."""
        roles = [
            f"{role}: {names if isinstance(names, str) else ', '.join(names)}"
            for role, names in self.sampler.schema.roles.items()
            if names
        ]
        refits = [f"{len(self.simulators)} refits"] if self.refits else []
        return [*roles, *self.sampler.describe(), *refits]

    def draw(self, n: int, streams: Streams, padded: bool = False) -> Iterator[Batch | FailedDraw]:
        """Blocks of data, each from one simulator."""
        if not self.refits:
            yield from self._own_draw(n, streams, padded)
            return
        for simulator in self.simulators:
            if turns := [r for r in streams.replicates if self.simulator_of(r) is simulator]:
                yield from simulator._own_draw(n, streams.over(turns), padded)

    def _own_draw(self, n: int, streams: Streams, padded: bool) -> Iterator[Batch | FailedDraw]:
        """Its sampler's blocks. If that raises, the block is halved until it is clear where.

        A draw that is impossible, such as one with a probability above 1, fails its replicate.
        If most are impossible, the fault is the law's, and `InputError` is raised.
        """
        outcome = self._attempt(n, streams, padded)
        if not isinstance(outcome, BaseException):
            yield from outcome
            return
        if isinstance(outcome, InputError) and self._is_fault_of_law(outcome, n, streams):
            with self.blame():
                raise outcome
        if len(streams) == 1:
            status = FitStatus()
            status.fail_with(0, outcome, "the generator failed: ")
            yield FailedDraw(streams, status)
            return
        middle = len(streams) // 2
        yield from self._own_draw(n, streams.over(streams.replicates[:middle]), padded)
        yield from self._own_draw(n, streams.over(streams.replicates[middle:]), padded)

    def _attempt(
        self, n: int, streams: Streams, padded: bool = False
    ) -> Sequence[Batch] | BaseException:
        """The sampler's blocks, or what it raised."""
        renew_time_limit()
        try:
            with np.errstate(all="ignore"):
                return checked_draw(self.sampler, n, streams, padded)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return error

    def _is_fault_of_law(self, error: InputError, n: int, streams: Streams) -> bool:
        """It judges the first replicates, so that the answer is the same in every block."""
        if isinstance(error, MixedTypesError):
            return True
        if (n, streams.key) not in self._mostly_impossible:
            count = min(_JUDGED_REPLICATES, self.sampler.replicates or _JUDGED_REPLICATES)
            attempts = (self._attempt(n, streams.over([r])) for r in range(1, count + 1))
            impossible = sum(isinstance(attempt, InputError) for attempt in attempts)
            self._mostly_impossible[n, streams.key] = impossible > count / 2
        return self._mostly_impossible[n, streams.key]

    @cached_property
    def _mostly_impossible(self) -> dict[tuple[int, bytes], bool]:
        return {}


def is_users_class(sampler: Sampler) -> bool:
    """Whether a sampler's schema and blocks are made by code that is not simstudy's."""
    return not isinstance(sampler, FunctionSampler) and not is_built_in(sampler)


def checked_draw(sampler: Sampler, n: int, streams: Streams, padded: bool) -> Sequence[Batch]:
    """A sampler's blocks. Raises `InputError` if a user's are not as their schema declares."""
    blocks = sampler.draw_padded(n, streams) if padded else sampler.draw(n, streams)
    if is_users_class(sampler):
        check_blocks(blocks)
    return blocks


@attrs.frozen
class FailedDraw:
    """One replicate on which the generator raised, with the cause at position 0 of `status`."""

    streams: Streams
    status: FitStatus


@attrs.frozen
class CellEstimands:
    """What an estimator is asked for on a generator, and what its answers are scored against.

    Attributes:
        asked: The estimands of its `Request`.
        scored_as: For each of their names, the estimands whose rows that answer fills. They are
            the same, unless the study wrote `estimand: {beta: ate}`.
        is_open: Whether only a fit can tell its estimands, so that `asked` is just the default.
    """

    asked: tuple[Estimand, ...]
    scored_as: Mapping[str, tuple[Estimand, ...]]
    is_open: bool = False

    @property
    def scored(self) -> list[Estimand]:
        """The estimands of its rows."""
        return [estimand for estimands in self.scored_as.values() for estimand in estimands]

    @property
    def names(self) -> list[str]:
        """The names of those. A fit that fails outright holds the first one's truth."""
        return [estimand.name for estimand in self.scored]


@attrs.frozen(eq=False)
class Cell:
    """One estimator in one scenario: the unit by whose `key` results are stored."""

    key: str
    estimator: ResolvedEstimator
    estimands: CellEstimands


@attrs.frozen(eq=False)
class Scenario:
    """One generator at one sample size, with the cells that share its data, by key.

    Points of the grid that differ only in what the estimators read share one scenario.
    """

    generator: ResolvedGenerator
    n: int
    streams: Streams
    cells: dict[str, Cell] = attrs.field(factory=dict)

    def draw(self, replicates: Iterable[int], padded: bool = False) -> Iterator[Batch | FailedDraw]:
        """The data of these replicates, which count from 1. `padded` joins unequal lengths."""
        return self.generator.draw(self.n, self.streams.over(replicates), padded)

    def law_truths(self, stored: Iterable[str] = ()) -> list[str]:
        """The estimands in use, or among `stored` rows, whose truth is one number for the law."""
        asked = (name for cell in self.cells.values() for name in cell.estimands.names)
        return [
            name
            for name in dict.fromkeys([*self.generator.declared, *asked, *stored])
            if isinstance(self.generator.truth(name), LawTruth | ResolvedEstimator)
        ]


@attrs.frozen(eq=False)
class Advice:
    """What a generator's advice comes from.

    Attributes:
        generator: The generator, which names the estimands.
        samplers: Its simulators, before any adjustment.
        cells: The study's estimators.
    """

    generator: ResolvedGenerator
    samplers: tuple[Sampler, ...]
    cells: tuple[Cell, ...]


@attrs.frozen(eq=False)
class CriterionTask:
    """One criterion on one generator, before any adjustment.

    Attributes:
        key: Names the result by its content.
        generator: The generator's label.
        setting: Its factors' levels as text, where they give it several fits.
        label: The criterion's label.
        criterion: The criterion itself.
        size: The number of synthetic rows, or None for the default.
        sampler: Draws those rows, and holds the genuine ones.
        streams: The random numbers of the draw and of the criterion.
        advice: What a `SimulatorCriterion` needs besides.
    """

    key: str
    generator: str
    setting: str
    label: str
    criterion: Criterion
    size: int | None
    sampler: Sampler
    streams: Streams
    advice: Advice | None = None


@attrs.frozen
class Settings:
    """What holds for every fit: the intervals' level, the test, the scores and the time limit."""

    confidence: float = 0.95
    test: Test = Test()
    scores: Mapping[str, Score] = attrs.field(factory=dict)
    timeout: float | None = None
