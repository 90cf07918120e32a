"""Plugins that are functions in another language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """An option of a foreign function: the type to read it as, and whether it must be given."""

    hint: Any
    is_required: bool = False


class ForeignFunction(ABC):
    """Stands in for a decorated Python function, and is called on a whole block at once.

    Subclass it as an attrs class. Its fields make its key, so they must change whenever its
    results may.
    """

    @abstractmethod
    def calls(
        self, arguments: Sequence[tuple[Any, ...]], options: Mapping[str, Any]
    ) -> Iterator[Callable[[], Any]]:
        """A call for each replicate, which gives what a Python function of its kind would.

        An estimator's `arguments` are each `(data,)`, and a generator's `(n, rng)`. The calls are
        made in order: all of an estimator's, and a generator's until one raises.
        """

    @abstractmethod
    def options(self) -> Mapping[str, Parameter]:
        """Its options by name, which need not be one that Python allows."""

    def takes_any_option(self) -> bool:
        """Whether it also takes options of other names."""
        return False

    def load(self) -> None:
        """Do whatever is slow, such as starting an interpreter, so that no fit is timed for it."""
        return


class LoadedFiles(NamedTuple):
    """The plugins in some files, as `Component`s, and every file that was read to get them."""

    components: Sequence[object]
    files: Sequence[Path]
