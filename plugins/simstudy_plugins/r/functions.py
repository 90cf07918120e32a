"""R's functions, called as a Python plugin's would be."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import attrs
import numpy as np

from simstudy import Component
from simstudy.interfaces import (
    Dataset,
    Estimate,
    ForeignFunction,
    InputError,
    Kind,
    LoadedFiles,
    Parameter,
)
from simstudy.tables import TimeToEvent
from simstudy_plugins.r import answers, frames
from simstudy_plugins.r.process import RProcess
from simstudy_plugins.r.program import Definition, Program
from simstudy_plugins.r.values import Encoded, encode, list_of, texts, vector

#: R's generator is given its whole state. Among 10,000 seeds for `set.seed`, two are alike in one
#: study of forty.
_STATE_WORDS = 624
_ROLES = {
    "treatment": Parameter(str),
    "outcome": Parameter(str | TimeToEvent),
    "control": Parameter(str),
    "cluster": Parameter(str),
    "covariates": Parameter(tuple[str, ...]),
}


@attrs.define(eq=False)
class RFunction(ForeignFunction):
    """A function of a study's R files. Its key is its `definition`, and not the whole program."""

    kind: ClassVar[Kind]

    definition: Definition
    program: Program = attrs.field(init=False, eq=False, repr=False)

    @property
    def name(self) -> str:
        """Its name in R."""
        return self.definition.name

    def options(self) -> Mapping[str, Parameter]:
        """Its arguments after the first. R itself supplies their defaults."""
        _, *arguments = self.definition.arguments.items()
        return {
            name: Parameter(bool if default == "logical" else Any, is_required=default == "none")
            for name, default in arguments
            if name != "..."
        }

    def takes_any_option(self) -> bool:
        """Whether it has `...`."""
        return "..." in self.definition.arguments

    def load(self) -> None:
        """Start R, and source the files."""
        self.program.process()


@attrs.define(eq=False)
class REstimator(RFunction):
    """`function(data, ...)`, which returns a number, a list, or a data frame."""

    kind = "estimator"

    def calls(
        self, arguments: Sequence[tuple[Dataset]], options: Mapping[str, Any]
    ) -> Iterator[Callable[[], Estimate | dict[str, Estimate]]]:
        """R is asked for all the fits at once, and for the rest of them again if it ends."""
        datasets = [data for (data,) in arguments]
        block = frames.of_block(datasets[0].batch, datasets[0].level)
        shared = texts([self.name]), encode(options)
        requests = [(*shared, _state(data.rng), encode(data.position + 1)) for data in datasets]
        process: RProcess | None = None

        def answer(position: int) -> Estimate | dict[str, Estimate]:
            nonlocal process
            if process is None or not process.unread:
                process = self.program.process()
                process.hold(block)
                process.send("estimate", requests[position:])
            (is_frame, is_list), names, columns = process.reply()
            asked = datasets[position].estimands
            return answers.estimates(bool(is_frame), bool(is_list), names, columns, asked)

        return (partial(answer, position) for position in range(len(datasets)))


@attrs.define(eq=False)
class RGenerator(RFunction):
    """`function(n, ...)`, which returns a data frame. The study says what its columns are for."""

    kind = "generator"

    def options(self) -> Mapping[str, Parameter]:
        """Its arguments after `n`, and the columns' roles."""
        arguments = super().options()
        for name in arguments.keys() & _ROLES.keys():
            raise InputError(f'"{name}" is an option of the study; rename {self.name}\'s argument')
        return {**arguments, **_ROLES}

    def calls(
        self, arguments: Sequence[tuple[int, np.random.Generator]], options: Mapping[str, Any]
    ) -> Iterator[Callable[[], Dataset]]:
        """R draws all the data sets in one request, which ends at the first error."""
        roles = {name: value for name, value in options.items() if name in _ROLES}
        outcome = roles.get("outcome")
        if isinstance(outcome, TimeToEvent):
            roles |= {"outcome": outcome.time, "event": outcome.event}
        its_options = {name: value for name, value in options.items() if name not in _ROLES}
        sizes = encode([n for n, _ in arguments])
        states = list_of([_state(rng) for _, rng in arguments])
        drawn = self.program.process().request(
            "generate", texts([self.name]), encode(its_options), states, sizes
        )
        return (partial(frames.dataset, names, columns, roles) for names, columns in drawn)


def _state(rng: np.random.Generator) -> Encoded:
    """The state of R's generator, from a replicate's stream."""
    return vector(rng.bit_generator.random_raw(_STATE_WORDS // 2).view(np.int32))


def load_files(paths: Sequence[Path], folder: Path) -> LoadedFiles:
    """The files' functions: a generator if the first argument is `n`, and else an estimator."""
    program = Program(folder, paths)
    components = []
    for definition in program.definitions():
        if definition.arguments:
            is_generator = next(iter(definition.arguments)) == "n"
            function = RGenerator(definition) if is_generator else REstimator(definition)
            function.program = program
            components.append(Component(function.kind, function.name, function))
    return LoadedFiles(components, program.files)
