"""The pluggy hooks, under the entry-point group `simstudy`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pluggy

from simstudy.interfaces import Batch, Column, DataFigure, Estimand, Kind, Preview

hookspec = pluggy.HookspecMarker("simstudy")
hookimpl = pluggy.HookimplMarker("simstudy")


@attrs.frozen
class Component:
    """A plugin by name. `target` is its class, or `"module:attribute"` to import on need."""

    kind: Kind
    name: str
    target: Any


@hookspec
def simstudy_components() -> Iterable[Any]:
    """List a package's plugins, as `Component`s or decorated functions."""
    raise NotImplementedError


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
