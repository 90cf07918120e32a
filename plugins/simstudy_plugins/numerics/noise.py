"""Standard noise, by name. A law is a function of it, so one code both draws and integrates."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import Array


class Noise:
    """Arrays of `shape`, with `width` in front if given. A name always gives the same one."""

    def __init__(self, generators: list[np.random.Generator], n: int) -> None:
        self.generators, self.shape = generators, (len(generators), n)
        self._given: dict[Hashable, Array] = {}

    @property
    def is_population(self) -> bool:
        """Whether the columns stand for the whole law, and not for samples from it."""
        return not self.generators

    def normal(self, name: Hashable, width: int | None = None) -> Array:
        return self._named(name, "standard_normal", width)

    def uniform(self, name: Hashable, width: int | None = None) -> Array:
        return self._named(name, "random", width)

    def rows(self, count: int) -> Array:
        """Positions in a table of `count` rows."""
        return (self.uniform("rows") * count).astype(np.intp)

    def _named(self, name: Hashable, kind: str, width: int | None) -> Array:
        if name not in self._given:
            values = self._fresh(kind, width or 1)
            self._given[name] = values if width else values[0]
        return self._given[name]

    def _fresh(self, kind: str, width: int) -> Array:
        values = np.empty((self.shape[0], width, self.shape[1]))
        fill = getattr(np.random.Generator, kind)
        for generator, row in zip(self.generators, values):
            fill(generator, out=row)
        return values.transpose(1, 0, 2)


class SobolNoise(Noise):
    """Each row is an independent scrambling of Sobol's points, so their spread is the error.

    With no `dimensions`, it is a small trial that counts in `used` how many a law takes.
    """

    def __init__(self, scramblings: range, points: int, dimensions: int | None) -> None:
        super().__init__([], points)
        self.shape = len(scramblings), points
        self.scramblings, self.dimensions, self.used = scramblings, dimensions, 0

    def rows(self, count: int) -> Array:
        """Every row equally often, where the number of points allows."""
        return np.broadcast_to(np.arange(self.shape[1]) * count // self.shape[1], self.shape)

    def _fresh(self, kind: str, width: int) -> Array:
        start, self.used = self.used, self.used + width
        if self.dimensions is None:
            return _trial(kind, start, width, *self.shape)
        is_small = math.prod(self.shape) * self.dimensions <= 2**21
        if "points" not in self._given:
            make = _cached_points if is_small else _Points
            self._given["points"] = make(self.scramblings, self.shape[1], self.dimensions)
        return self._given["points"].take(kind, start, self.used)


@lru_cache(maxsize=64)
def _trial(kind: str, start: int, width: int, rows: int, points: int) -> Array:
    return getattr(np.random.default_rng(start), kind)((width, rows, points))


class _Points:
    def __init__(self, scramblings: range, points: int, dimensions: int) -> None:
        from scipy.stats import qmc

        self.uniform = np.empty((dimensions, len(scramblings), points))
        self.normal: dict[tuple[int, int], Array] = {}
        spread = min(dimensions, qmc.Sobol.MAXDIM)
        for row, seed in enumerate(scramblings):
            rng = np.random.default_rng(seed)
            sobol = qmc.Sobol(spread, rng=rng).random_base2(math.ceil(math.log2(points)))
            self.uniform[:spread, row] = sobol[:points].T + 2.0**-31  # Never exactly 0.
            self.uniform[spread:, row] = rng.random((dimensions - spread, points))

    def take(self, kind: str, start: int, stop: int) -> Array:
        if kind == "random":
            return self.uniform[start:stop]
        if (start, stop) not in self.normal:
            self.normal[start, stop] = normal_quantile(self.uniform[start:stop])
        return self.normal[start, stop]


_cached_points: Any = lru_cache(maxsize=6)(_Points)
