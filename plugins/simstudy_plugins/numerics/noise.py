"""Standard noise, by name.

A law is written once, as a function of its noise. Given random noise it draws data sets, and
given Sobol's points it is integrated. Since a name always gives the same noise, both potential
outcomes can share it.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from simstudy.expressions import normal_quantile
from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.sobol import scrambled_sobol

Kind = Literal["normal", "uniform"]

#: Sobol points of up to this many numbers are kept, since every small truth uses the same ones.
_MOST_CACHED_NUMBERS = 2**21


class TooUnequalError(Exception):
    """The lengths that were drawn for some replicates differ too much for one padded block."""


class Noise:
    """Random noise for a block of data sets, with a generator for each replicate.

    Each new name takes the generators' next numbers, so the order of the first requests matters.

    Attributes:
        generators: One for each replicate.
        shape: `(replicates, n)`.
        lengths: For a padded block, each replicate's own number of rows. It draws only those, and
            its last is repeated.
        by_name: The noise that has been asked for so far.
    """

    #: Whether the columns stand for the whole law, and not for samples from it.
    is_population = False
    #: Whether it reaches far beyond any sample, to where a law need not be defined.
    is_extreme = False

    def __init__(
        self, generators: list[np.random.Generator], n: int, lengths: IntArray | None = None
    ) -> None:
        self.generators = generators
        self.lengths = lengths
        self.shape = (len(generators), n)
        self.by_name: dict[Hashable, FloatArray] = {}

    def normal(self, name: Hashable, width: int | None = None) -> FloatArray:
        """Standard normal noise of `shape`, or of `(width, *shape)` for a vector."""
        return self.standard("normal", name, width)

    def uniform(self, name: Hashable, width: int | None = None) -> FloatArray:
        """Uniform noise on [0, 1) of `shape`, or of `(width, *shape)` for a vector."""
        return self.standard("uniform", name, width)

    def standard(self, kind: Kind, name: Hashable, width: int | None = None) -> FloatArray:
        """Noise of either kind: new the first time that `name` is asked for, and then the same."""
        if name not in self.by_name:
            values = self._new(kind, width or 1)
            self.by_name[name] = values if width else values[0]
        return self.by_name[name]

    def rows(self, count: int) -> IntArray:
        """Positions in a table of `count` rows, drawn with replacement, of `shape`."""
        return (self.uniform("rows") * count).astype(np.intp)

    def _new(self, kind: Kind, width: int) -> FloatArray:
        """Noise that is independent of all before it, `(width, *shape)`."""
        replicates, n = self.shape
        values = np.empty((replicates, width, n))
        if self.lengths is None:
            for generator, replicate in zip(self.generators, values):
                _fill(replicate, kind, generator)
            return values.transpose(1, 0, 2)
        for generator, replicate, length in zip(self.generators, values, self.lengths.tolist()):
            for element in replicate:
                _fill(element[:length], kind, generator)
        return self.padded(values.transpose(1, 0, 2))

    @cached_property
    def is_padding(self) -> BoolArray:
        """Which rows lie beyond their replicate's length, of `shape`."""
        if self.lengths is None:
            return np.zeros(self.shape, dtype=bool)
        return np.arange(self.shape[1]) >= self.lengths[:, None]

    def padded(self, values: FloatArray) -> FloatArray:
        """The values, `(..., *shape)`, with each replicate's last repeated in any padding."""
        if self.lengths is None:
            return values
        last = values[..., np.arange(self.shape[0]), self.lengths - 1]
        return np.where(self.is_padding, last[..., None], values)


def _fill(values: FloatArray, kind: Kind, generator: np.random.Generator) -> None:
    if kind == "normal":
        generator.standard_normal(out=values)
    else:
        generator.random(out=values)


class PopulationNoise(Noise):
    """Noise whose columns are points that stand for the whole law.

    Attributes:
        shape: `(scramblings, points)`.
        seeds: That of each scrambling.
        dimensions_used: How many numbers of noise a point has been given so far.
    """

    is_population = True
    #: How many laws its rows serve, each with a run of scramblings of its own.
    laws = 1

    def __init__(self, scramblings: int, points: int) -> None:
        super().__init__([], points)
        self.shape = (scramblings, points)
        self.seeds = range(scramblings)
        self.dimensions_used = 0

    def rows(self, count: int) -> IntArray:
        """Every row of a table equally often, where the number of points allows."""
        points = self.shape[1]
        return np.broadcast_to(np.arange(points) * count // points, self.shape)

    def repeated(self, laws: int) -> PopulationNoise:
        """The same scramblings over again for each of several laws, which are then one block."""
        return _RepeatedNoise(self, laws)

    def _next_dimensions(self, width: int) -> range:
        first = self.dimensions_used
        self.dimensions_used += width
        return range(first, self.dimensions_used)


class TrialNoise(PopulationNoise):
    """A few points, always the same, that show a law's values and how much noise it takes."""

    def _new(self, kind: Kind, width: int) -> FloatArray:
        return _trial_points(kind, self._next_dimensions(width), self.shape)


@lru_cache(maxsize=64)
def _trial_points(kind: Kind, dimensions: range, shape: tuple[int, int]) -> FloatArray:
    values = np.empty((len(dimensions), *shape))
    _fill(values, kind, np.random.default_rng(dimensions.start))
    return values


class SobolNoise(PopulationNoise):
    """Sobol's points in `dimensions` dimensions, scrambled anew in each row by one of `seeds`.

    The rows are independent, so the spread of a statistic over them measures its error.
    """

    def __init__(self, seeds: range, points: int, dimensions: int) -> None:
        super().__init__(len(seeds), points)
        self.seeds = seeds
        self._dimensions = dimensions

    @cached_property
    def _points(self) -> _SobolPoints:
        is_small = math.prod(self.shape) * self._dimensions <= _MOST_CACHED_NUMBERS
        make_points = _cached_sobol_points if is_small else _SobolPoints
        return make_points(self.seeds, self.shape[1], self._dimensions)

    def _new(self, kind: Kind, width: int) -> FloatArray:
        dimensions = self._next_dimensions(width)
        if kind == "normal":
            return self._points.normal(dimensions)
        return self._points.uniform(dimensions)


class _RepeatedNoise(PopulationNoise):
    def __init__(self, inner: PopulationNoise, laws: int) -> None:
        scramblings, points = inner.shape
        super().__init__(laws * scramblings, points)
        self.laws = laws
        self.seeds = inner.seeds
        self._inner = inner

    def standard(self, kind: Kind, name: Hashable, width: int | None = None) -> FloatArray:
        """The inner noise of this name, once for each law."""
        if name not in self.by_name:
            self.by_name[name] = np.tile(self._inner.standard(kind, name, width), (self.laws, 1))
        return self.by_name[name]


class OnePoint(PopulationNoise):
    """One point of each scrambling of some inner noise, the same for all of `outer`'s points.

    A loop over `position` then integrates over the inner noise, at every outer point.
    """

    def __init__(self, inner: SobolNoise, position: int, outer: Noise) -> None:
        super().__init__(*outer.shape)
        self.is_extreme = outer.is_extreme
        self._inner = inner
        self._position = position

    def standard(self, kind: Kind, name: Hashable, width: int | None = None) -> FloatArray:
        """The inner noise of this name, at its one position."""
        point = self._inner.standard(kind, name, width)[..., self._position, None]
        return np.broadcast_to(point, (*point.shape[:-2], *self.shape))


class _SobolPoints:
    """Scrambled points in the unit cube, `(dimensions, seeds, points)`, and their normal scores."""

    def __init__(self, seeds: range, points: int, dimensions: int) -> None:
        self._uniform = np.empty((dimensions, len(seeds), points))
        self._normal: dict[range, FloatArray] = {}
        for row, seed in enumerate(seeds):
            self._uniform[:, row] = scrambled_sobol(dimensions, points, seed)

    def uniform(self, dimensions: range) -> FloatArray:
        return self._uniform[dimensions.start : dimensions.stop]

    def normal(self, dimensions: range) -> FloatArray:
        if dimensions not in self._normal:
            self._normal[dimensions] = normal_quantile(self.uniform(dimensions))
        return self._normal[dimensions]


_cached_sobol_points = lru_cache(maxsize=6)(_SobolPoints)
