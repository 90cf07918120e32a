"""The pluggy hooks, which a package implements in a module of the entry-point group `simstudy`.

Mark each with `@simstudy.hookimpl`. An implementation may leave out arguments that it doesn't need.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pluggy

from simstudy.interfaces import Batch, Column, DataFigure, Estimand, Kind, LoadedFiles, Preview

hookspec = pluggy.HookspecMarker("simstudy")
hookimpl = pluggy.HookimplMarker("simstudy")

#: The hooks that only tell of a run. They give no answer, so a failure in one stops nothing.
EVENTS = ("simstudy_study_started", "simstudy_study_progressed", "simstudy_study_finished")


@attrs.frozen
class Component:
    """A plugin that a package offers, from its `simstudy_components` hook.

    Attributes:
        kind: What it is, such as `estimator` or `generator`.
        name: What a study writes after `use:`.
        target: Its class, function or `Estimand`; or the text `"module:attribute"`, so that it is
            imported only when a study uses it.
    """

    kind: Kind
    name: str
    target: object


@hookspec
def simstudy_components() -> Iterable[object]:
    """List a package's plugins, as `Component`s or decorated functions.

    Each package is asked alone, so a wrapper of this hook sees only its own package's plugins.
    """
    raise NotImplementedError


@hookspec(firstresult=True)
def simstudy_load_files(suffix: str, paths: Sequence[Path], folder: Path) -> LoadedFiles | None:
    """The plugins in a study's files of another language than Python, or None if it is not yours.

    `suffix` is in lower case, as in `.r`, and `folder` is the study's.
    """


@hookspec(firstresult=True)
def simstudy_default_estimand() -> Estimand | None:
    """The estimand of an estimator that names none, where the study asks for none."""


@hookspec
def simstudy_data_figure(laws: Sequence[Preview]) -> DataFigure | None:
    """A figure of the simulated data for the report, or None if these laws call for none."""


@hookspec
def simstudy_complete_data(batch: Batch) -> Mapping[str, Column] | None:
    """The latent columns that `sample --complete` adds to these data, with their types."""


@hookspec
def simstudy_check_data(batch: Batch) -> None:
    """For `check_generator`: raise `AssertionError` if the data contradict their latent columns."""


@hookspec
def simstudy_study_started(title: str, folder: Path) -> None:
    """A run has been validated, and is about to compute."""


@hookspec
def simstudy_study_progressed(done: int, total: int) -> None:
    """More fits are done. Both counts leave out the fits that were already stored."""


@hookspec
def simstudy_study_finished(results: Any) -> None:
    """A run has written its `Results`."""
