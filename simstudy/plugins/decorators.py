"""The decorators that make a function, or a plugin class, known to simstudy.

A study uses it by its name. Its further parameters are its options, which are checked against
their annotations, and explained under `Args:` in its docstring.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

Plugin = TypeVar("Plugin", bound=Callable[..., Any])

#: The latest plugin of each kind and name in this process, for studies given as dictionaries.
DEFINED: dict[tuple[str, str], Callable[..., Any]] = {}


def _marker(kind: str, **settings: object) -> Callable[[Plugin], Plugin]:
    """A decorator that marks a plugin with its kind and settings, and leaves it as it is."""

    def mark(plugin: Plugin) -> Plugin:
        marked: Any = plugin  # A callable's type has no room for new attributes.
        marked.simstudy_kind = kind
        marked.simstudy_settings = settings
        DEFINED[kind, plugin.__name__] = plugin
        return plugin

    return mark


def generator(function: Plugin) -> Plugin:
    """Make `f(n, rng, *, options) -> Dataset` a generator, which draws one data set of n rows.

    All its randomness must come from `rng`, a `numpy.random.Generator`.
    """
    return _marker("generator")(function)


@overload
def estimator(function: Plugin) -> Plugin: ...
@overload
def estimator(*, estimand: str | None = None) -> Callable[[Plugin], Plugin]: ...
def estimator(function: Callable[..., Any] | None = None, *, estimand: str | None = None) -> Any:
    """Make `f(data, *, options) -> Estimate` an estimator, which analyses one `Dataset`.

    It may also return a number, or a dictionary of estimates by estimand.

    Args:
        estimand: What it estimates, where the study does not say.
    """
    mark = _marker("estimator", estimand=estimand)
    return mark if function is None else mark(function)


@overload
def metric(function: Plugin) -> Plugin: ...
@overload
def metric(
    *, needs: Sequence[str] = ..., paired: bool = ..., proportion: bool = ..., least: int = ...
) -> Callable[[Plugin], Plugin]: ...
def metric(
    function: Callable[..., Any] | None = None,
    *,
    needs: Sequence[str] = ("estimate",),
    paired: bool = False,
    proportion: bool = False,
    least: int = 1,
) -> Any:
    """Make `f(rows, *, options) -> (value, mcse)` a metric, of one estimator in one scenario.

    `rows` is a `simstudy.interfaces.Rows`, with a row for each replicate. If the function returns
    a lone value, its Monte Carlo error comes from a bootstrap of the rows.

    Args:
        needs: The columns that it reads. It sees only the rows that have them all.
        paired: Whether it compares with the study's `reference` estimator, replicate by replicate.
        proportion: Whether its value is a proportion of the replicates.
        least: The fewest rows from which it can be computed.
    """
    mark = _marker("metric", needs=tuple(needs), paired=paired, proportion=proportion, least=least)
    return mark if function is None else mark(function)


def score(function: Plugin) -> Plugin:
    """Make `f(extra, hidden, *, options) -> float` a score, which is a number for each fit.

    `extra` is what the estimator gave as `Estimate.extra`. `hidden` is a
    `simstudy.interfaces.Hidden`: what the generator knows and the estimator does not.
    """
    return _marker("score")(function)


def criterion(function: Plugin) -> Plugin:
    """Make `f(train, test, synthetic, *, options) -> float` a criterion of a generator's realism.

    Each argument is a `Dataset`: the genuine rows that the generator learned from, those held out,
    and its own. The function may also return a dictionary of statistics by name.
    """
    return _marker("criterion")(function)


def learner(cls: Plugin) -> Plugin:
    """Make a subclass of `simstudy.interfaces.Learner` known by the name of the class."""
    return _marker("learner")(cls)
