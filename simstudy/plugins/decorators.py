"""The decorators that make a function, or a plugin class, known to simstudy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

#: The latest plugin of each name defined in this process, for studies given as dictionaries.
DEFINED: dict[tuple[str, str], Any] = {}


def _mark(function: Any, kind: str, **settings: Any) -> Any:
    def decorate(target: Any) -> Any:
        target.simstudy_kind, target.simstudy_settings = kind, settings
        DEFINED[kind, target.__name__] = target
        return target

    return decorate if function is None else decorate(function)


def generator(function: F) -> F:
    """`f(n, rng, *, options) -> Dataset`."""
    _mark(function, "generator")
    return function


@overload
def estimator(function: F) -> F: ...
@overload
def estimator(*, estimand: str | None = None) -> Callable[[F], F]: ...
def estimator(function: Any = None, *, estimand: str | None = None) -> Any:
    """`f(data, *, options) -> Estimate`, or a dictionary of them by estimand."""
    return _mark(function, "estimator", estimand=estimand)


@overload
def metric(function: F) -> F: ...
@overload
def metric(
    *, needs: Sequence[str] = ..., paired: bool = ..., proportion: bool = ..., least: int = ...
) -> Callable[[F], F]: ...
def metric(
    function: Any = None,
    *,
    needs: Sequence[str] = ("estimate",),
    paired: bool = False,
    proportion: bool = False,
    least: int = 1,
) -> Any:
    """`f(rows, *, options) -> (value, mcse)`. A lone value gets a bootstrap error.

    It sees the rows that have the columns in `needs`, if there are at least `least`.
    """
    settings = {"needs": tuple(needs), "paired": paired, "proportion": proportion, "least": least}
    return _mark(function, "metric", **settings)


def score(function: F) -> F:
    """`f(extra, hidden, *, options) -> float`, for one fit."""
    _mark(function, "score")
    return function


def criterion(function: F) -> F:
    """`f(train, test, synthetic, *, options) -> float`, or a dictionary of statistics."""
    _mark(function, "criterion")
    return function


def learner(cls: F) -> F:
    """A subclass of `simstudy.interfaces.Learner`."""
    _mark(cls, "learner")
    return cls
