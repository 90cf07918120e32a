"""Simulation studies: generate, fit, compare, with Monte Carlo errors.

    results = simstudy.run("study.yaml")
    results.summary                         # Each metric, with its Monte Carlo error.

A study is a YAML file, or a dictionary with the same keys.

To run one: `check`, `run` and `solve`. To look at one: `sample`, `estimate` and `save`.
For a results folder: `Results.load`, `rebuild`, `replay` and `prune`.
For work made elsewhere: `summarize` and `assess`.
To make a function a plugin: `estimator`, `generator`, `learner`, `metric`, `score` and `criterion`.
`simstudy.interfaces` has the classes of plugins, and `simstudy.testing` has checks for them.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simstudy.commands.assess import assess
    from simstudy.commands.check import check
    from simstudy.commands.estimate import estimate
    from simstudy.commands.prune import prune
    from simstudy.commands.replay import replay
    from simstudy.commands.report import rebuild
    from simstudy.commands.results import Results
    from simstudy.commands.run import run
    from simstudy.commands.sample import sample
    from simstudy.commands.save import save
    from simstudy.commands.solve import solve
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
    "prune",
    "rebuild",
    "replay",
    "run",
    "sample",
    "save",
    "score",
    "solve",
    "summarize",
]
#: Each name is imported from its module on first use, so that the command line starts quickly.
_NAMES_BY_MODULE = {
    "commands.assess": ("assess",),
    "commands.summarize": ("summarize",),
    "commands.check": ("check",),
    "commands.estimate": ("estimate",),
    "commands.prune": ("prune",),
    "commands.replay": ("replay",),
    "commands.report": ("rebuild",),
    "commands.results": ("Results",),
    "commands.run": ("run",),
    "commands.sample": ("sample",),
    "commands.save": ("save",),
    "commands.solve": ("solve",),
    "data": ("Dataset", "Estimate"),
    "errors": ("InputError",),
    "plugins.decorators": ("criterion", "estimator", "generator", "learner", "metric", "score"),
    "plugins.hooks": ("Component", "hookimpl"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"simstudy.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'simstudy' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
