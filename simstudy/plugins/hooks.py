"""The pluggy hooks, under the entry-point group `simstudy`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import attrs
import pluggy

Kind = Literal["generator", "estimator", "learner", "metric", "score", "criterion"]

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


@hookspec
def simstudy_study_started(title: str, folder: Path) -> None:
    """A run has been validated, and is about to compute."""


@hookspec
def simstudy_study_progressed(done: int, total: int) -> None:
    """More fits are done. Both counts leave out the fits that were already stored."""


@hookspec
def simstudy_study_finished(results: Any) -> None:
    """A run has written its `Results`."""
