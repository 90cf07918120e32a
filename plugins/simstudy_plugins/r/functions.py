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
from simstudy_plugins.r.values import Encoded, encode, texts, vector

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

    def _arguments(
        self, options: Encoded, rng: np.random.Generator, *data: Encoded
    ) -> list[Encoded]:
        state = rng.bit_generator.random_raw(_STATE_WORDS // 2).view(np.int32)
        return [texts([self.name]), options, vector(state), *data]


@attrs.define(eq=False)
class REstimator(RFunction):
    """`function(data, ...)`, which returns a number, a list, or a data frame."""

    kind = "estimator"

    def __call__(self, data: Dataset, /, **options: Any) -> Estimate | dict[str, Estimate]:
        """R's answer for one data set."""
        return next(self.calls([data], options))()

    def calls(
        self, datasets: Sequence[Dataset], options: Mapping[str, Any]
    ) -> Iterator[Callable[[], Estimate | dict[str, Estimate]]]:
        """R is sent all the data sets at once, and the rest of them again if it ends."""
        encoded = encode(options)
        requests = [self._arguments(encoded, x.rng, *frames.frame_parts(x)) for x in datasets]
        process: RProcess | None = None

        def answer(position: int) -> Estimate | dict[str, Estimate]:
            nonlocal process
            if process is None or not process.unread:
                process = self.program.process()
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

    def __call__(self, n: int, rng: np.random.Generator, /, **options: Any) -> Dataset:
        """One data set."""
        roles = {name: options.pop(name) for name in _ROLES if name in options}
        outcome = roles.get("outcome")
        if isinstance(outcome, TimeToEvent):
            roles |= {"outcome": outcome.time, "event": outcome.event}
        arguments = self._arguments(encode(options), rng, encode(n))
        names, columns = self.program.process().request("generate", *arguments)
        return frames.dataset(names, columns, roles)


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
