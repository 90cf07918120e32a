"""Evaluating an expression that holds random draws: its value, or its mean."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.expressions import (
    DISTRIBUTIONS,
    NUMPY,
    Call,
    Chain,
    Draw,
    Expression,
    Node,
    Scope,
    Vector,
    whole_number,
)
from simstudy.interfaces import Array, InputError
from simstudy_plugins.numerics.noise import Noise


def _parameters(node: Draw, given: dict[str, Array]) -> tuple[dict[str, Any], int | None]:
    """A draw's checked parameters, and its width if it is a vector."""
    distribution = DISTRIBUTIONS[node.distribution]
    if distribution.transform is None:
        raise InputError(f"{node.distribution}() is a prior, and cannot be drawn from")
    distribution.check(node.distribution, given)
    widths = {len(x) for x in given.values() if x.ndim == 3 and node.distribution != "categorical"}
    widths |= {whole_number(given["size"])} if "size" in given else set()
    if len(widths) > 1:
        raise InputError(f"{node.distribution}() is given vectors of lengths {sorted(widths)}")
    return distribution.complete(given, NUMPY), widths.pop() if widths else None


def drawn(
    name: str, expression: Expression, values: Mapping[str, Array], noise: Noise, shared: bool
) -> Array:
    """The variable's value. If it is `shared`, another call gives it the same noise."""

    def draw(node: Draw, given: dict[str, Array]) -> Array:
        distribution, site = DISTRIBUTIONS[node.distribution], (name, node)
        parameters, width = _parameters(node, given)
        if not noise.is_population:
            if node.distribution == "randomize":
                return _allocation(noise, site, **parameters)
            if distribution.sample and not shared:
                return _sampled(distribution.sample, noise, width, parameters)
        assert distribution.transform is not None
        return distribution.transform(getattr(noise, distribution.noise)(site, width), **parameters)

    return expression.evaluate(Scope(values.__getitem__, draw=draw))


def _sampled(sample: Any, noise: Noise, width: int | None, parameters: dict[str, Array]) -> Array:
    count, n = noise.shape
    result = np.empty((count, n) if width is None else (width, count, n))
    size = result[..., 0, :].shape
    for row, generator in enumerate(noise.generators):
        own = {k: x[..., row % x.shape[-2], :] if x.ndim else x for k, x in parameters.items()}
        result[..., row, :] = sample(generator, size, **own)
    return result


def _allocation(
    noise: Noise, site: Any, p: Array, strata: Array | None, block: Array | None
) -> Array:
    """Treat a share `p` of each block of each stratum. A fraction of a unit is left to chance."""
    if p.ndim and (p != p[..., :1]).any() and strata is None:
        raise InputError("randomize() needs one share for everyone in a stratum")
    shape, position = noise.shape, np.arange(noise.shape[1])
    stratum = np.broadcast_to(0.0 if strata is None else strata, shape)

    def starts(is_new: Array) -> Array:
        return np.maximum.accumulate(np.where(is_new, position, 0), axis=1)

    by_stratum = np.argsort(stratum, axis=1, kind="stable")
    sorted_strata = np.take_along_axis(stratum, by_stratum, 1)
    is_new = np.diff(sorted_strata, axis=1, prepend=np.nan) != 0
    if block is not None:
        is_new |= (position - starts(is_new)) % whole_number(block) == 0
    first = starts(is_new)
    shuffled = np.argsort(first + noise.uniform(site), axis=1)
    unit = np.take_along_axis(by_stratum, shuffled, 1)
    share = np.take_along_axis(np.broadcast_to(p, shape), unit, 1)
    # Systematic sampling in random order: each unit's chance is exactly its share.
    reached = (position - first) * share + np.take_along_axis(
        noise.uniform((site, "start")), first, 1
    )
    treated = np.empty(shape)
    np.put_along_axis(treated, unit, np.floor(reached + share) - np.floor(reached), 1)
    return treated


@lru_cache(maxsize=4096)
def has_mean(node: Node) -> bool:
    """Whether putting each draw's mean in its place gives the expression's mean."""
    random = [child.is_random for child in node.children]
    if isinstance(node, Draw):
        return DISTRIBUTIONS[node.distribution].mean is not None and not any(random)
    if not any(random):
        return True
    if isinstance(node, Chain):
        is_linear = all(
            operator in "+-"
            or (operator == "*" and not (any(random[: index + 1]) and random[index + 1]))
            or (operator == "/" and not random[index + 1])
            or not any(random[: index + 2])
            for index, operator in enumerate(node.operators)
        )
    elif isinstance(node, Call):
        is_linear = node.function in ("negative", "sum") or (
            node.function == "where" and not random[0]
        )
    else:
        is_linear = isinstance(node, Vector) or not random[1]
    return is_linear and all(map(has_mean, node.children))


def mean(expression: Expression, values: Mapping[str, Array]) -> Array:
    def average(node: Draw, given: dict[str, Array]) -> Array:
        parameters, width = _parameters(node, given)
        value = DISTRIBUTIONS[node.distribution].mean(**parameters)  # type: ignore[misc]
        return value if width is None else value * np.ones((width, 1, 1))

    return expression.evaluate(Scope(values.__getitem__, draw=average))
