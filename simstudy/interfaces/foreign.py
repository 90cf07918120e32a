"""Plugins that are functions in another language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.data import Dataset


class Parameter(NamedTuple):
    """An option of a foreign function: the type to read it as, and whether it must be given."""

    hint: Any
    is_required: bool = False


class ForeignFunction(ABC):
    """Stands in for a decorated Python function, and is called with the same arguments.

    Subclass it as an attrs class. Its fields make its key, so they must change whenever its
    results may.
    """

    @abstractmethod
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Do what a Python function of its kind would."""

    @abstractmethod
    def options(self) -> Mapping[str, Parameter]:
        """Its options by name, which need not be one that Python allows."""

    def calls(
        self, datasets: Sequence[Dataset], options: Mapping[str, Any]
    ) -> Iterator[Callable[[], Any]]:
        """An estimator's call on each data set of a block. All are made, and in order.

        Override it to hand the whole block over at once.
        """
        return (partial(self, data, **options) for data in datasets)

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
