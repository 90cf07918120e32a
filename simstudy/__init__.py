"""Simulation studies: generate, fit, compare, with Monte Carlo errors.

The names are imported on first use, so that the command line starts quickly.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simstudy.commands.assess import assess
    from simstudy.commands.inspection import check, estimate, sample, save
    from simstudy.commands.replaying import replay
    from simstudy.commands.results import Results
    from simstudy.commands.running import rebuild, run
    from simstudy.commands.solving import solve
    from simstudy.commands.summarize import summarize
    from simstudy.data import Dataset, Estimate
    from simstudy.errors import InputError
    from simstudy.plugins.decorators import criterion, estimator, generator, learner, metric, score
    from simstudy.plugins.hooks import Component, hookimpl

__all__ = [
    "Component",
    "Dataset",
    "Estimate",
    "InputError",
    "Results",
    "assess",
    "check",
    "criterion",
    "estimate",
    "estimator",
    "generator",
    "hookimpl",
    "learner",
    "metric",
    "rebuild",
    "replay",
    "run",
    "sample",
    "save",
    "score",
    "solve",
    "summarize",
]
_HOMES = {
    "commands.assess": ("assess",),
    "commands.summarize": ("summarize",),
    "commands.inspection": ("check", "estimate", "sample", "save"),
    "commands.replaying": ("replay",),
    "commands.solving": ("solve",),
    "commands.results": ("Results",),
    "commands.running": ("rebuild", "run"),
    "data": ("Dataset", "Estimate"),
    "errors": ("InputError",),
    "plugins.decorators": ("criterion", "estimator", "generator", "learner", "metric", "score"),
    "plugins.hooks": ("Component", "hookimpl"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"simstudy.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'simstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
