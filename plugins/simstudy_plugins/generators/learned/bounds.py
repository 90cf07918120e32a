"""Keeping a column's orders and ties with the columns that are drawn before it.

A column that follows another closely, as a discharge follows an admission, is learnt as its
difference from that anchor. A tie is then a heap at 0, and an order is the difference's sign. Any
other order is a bound, to which a draw is moved, and at which the likelihood is censored.

A treatment or an outcome gets only what leaves its conditional mean exact, and so its truths.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from simstudy.interfaces import Batch, BoolArray, FloatArray
from simstudy_plugins.generators.learned.encoding import FEW_VALUES
from simstudy_plugins.generators.learned.marginal import Marginal, decimals_of, rounded
from simstudy_plugins.generators.learned.orders import Order, find_tie_conditions, is_spread_out

Columns: TypeAlias = Mapping[str, FloatArray]

#: The probability of what an order forbids. It is never drawn, but its logit and inverse exist.
_NEVER = 1e-12
#: A bound within this fraction of a step of the column's grid is on it, but for rounding.
_GRID_TOLERANCE = 1e-6
#: An anchor may be missing in this fraction of the rows that have the column.
_MOST_MISSING_ANCHORS = 0.3
#: Rounding to this many decimals undoes the error in a sum such as 0.1 + 0.2.
_ARITHMETIC_DECIMALS = 9


@attrs.frozen
class Bounds:
    """What the earlier columns say of one column. The fields are the keys of the stored format.

    Attributes:
        floors: The columns that it is never below, each with the least step by which it is above.
        ceilings: Those that it is never above, likewise.
        anchor: The column from which its node is the difference, if there is one.
        ties: It equals the anchor wherever other columns have all the values of one of these.
        decimals: Its precision.
        levels: Its values in order, if they are few. A bound is moved inwards to one of them.
    """

    floors: dict[str, float] = attrs.field(factory=dict)
    ceilings: dict[str, float] = attrs.field(factory=dict)
    anchor: str | None = None
    ties: list[dict[str, float]] = attrs.field(factory=list)
    decimals: int | None = None
    levels: list[float] = attrs.field(factory=list)

    def node_values(self, column: FloatArray, columns: Columns) -> FloatArray:
        """What the column's node learns: the column, or its difference from the anchor."""
        if self.anchor is None:
            return column
        return rounded(column - columns[self.anchor], self.decimals)

    def is_tied(self, columns: Columns) -> BoolArray:
        """The rows in which a condition makes the column equal its anchor."""
        is_tied = np.zeros((), dtype=bool)
        for condition in self.ties:
            is_tied = is_tied | np.all([columns[x] == value for x, value in condition.items()], 0)
        return is_tied

    def censoring(self, column: FloatArray, columns: Columns) -> tuple[BoolArray, BoolArray]:
        """The rows at their floor, and those at their ceiling. The node may have gone beyond."""
        floor, ceiling = self._limits(columns, with_steps=True)
        is_direct = self.anchor is None
        return (column <= floor) & is_direct, (column >= ceiling) & is_direct

    def covariate(
        self, drawn: FloatArray, columns: Columns, complete: Columns, marginal: Marginal
    ) -> FloatArray:
        """A covariate, from its node's draws. Its orders come first, and then its own range.

        `complete` are the earlier `columns` with the values that were drawn for their gaps, so
        that a missing anchor still gives a place to start from.
        """
        column = drawn
        if self.anchor is not None:
            column = rounded(complete[self.anchor] + drawn, self.decimals)
        column = column.clip(*self._limits(columns, with_steps=True)).clip(*marginal.ends)
        if self.anchor is not None:
            column = np.where(self.is_tied(columns) | (drawn == 0), complete[self.anchor], column)
        return column.clip(*self._limits(columns, with_steps=False))

    def response(self, drawn: FloatArray, columns: Columns) -> FloatArray:
        """An outcome, from its node's draws."""
        if self.anchor is not None:
            return rounded(columns[self.anchor] + drawn, self.decimals)
        return drawn.clip(*self._limits(columns, with_steps=True))

    def response_mean(self, node_mean: FloatArray, columns: Columns) -> FloatArray:
        """The conditional mean of a treatment or an outcome, from that of its node."""
        if self.anchor is not None:
            return columns[self.anchor] + node_mean
        floor, ceiling = self._limits(columns, with_steps=True)
        return node_mean.clip(floor - _NEVER, ceiling + _NEVER)

    def _limits(self, columns: Columns, with_steps: bool) -> tuple[FloatArray, FloatArray]:
        """The least and greatest values that each row may have. A missing bound is none."""
        floor, ceiling = np.full((), -math.inf), np.full((), math.inf)
        for name, step in self.floors.items():
            floor = np.fmax(floor, self._stepped(columns[name], step if with_steps else 0))
        for name, step in self.ceilings.items():
            ceiling = np.fmin(ceiling, self._stepped(columns[name], -step if with_steps else 0))
        levels = np.array(self.levels)
        if self.floors:
            floor = _raised_to_grid(floor, levels, self.decimals)
        if self.ceilings:
            ceiling = 0 - _raised_to_grid(-ceiling, -levels[::-1], self.decimals)
        return floor, ceiling

    def _stepped(self, bound: FloatArray, step: float) -> FloatArray:
        if not step:
            return bound
        return (bound + step).round(_ARITHMETIC_DECIMALS)


def _raised_to_grid(bound: FloatArray, levels: FloatArray, decimals: int | None) -> FloatArray:
    """The least value that a column can take at or above each bound, or else its greatest."""
    if len(levels):
        raised: FloatArray = levels[np.searchsorted(levels, bound).clip(max=len(levels) - 1)]
        return np.where(np.isfinite(bound), raised, bound)
    if decimals is None:
        return bound
    steps_per_unit = 10.0**decimals
    on_grid: FloatArray = np.ceil(bound * steps_per_unit - _GRID_TOLERANCE) / steps_per_unit + 0.0
    return np.maximum(on_grid, bound)


def covariate_bounds(
    columns: Columns, orders: Sequence[Order], ties: Sequence[frozenset[str]]
) -> dict[str, Bounds]:
    """The bounds of the covariates that have any. They are each `(n,)`, in the order of drawing."""
    bounds = {}
    earlier: dict[str, FloatArray] = {}
    for name, column in columns.items():
        ordered = _ordered_bounds(name, column, earlier, orders)
        tied = [other for other in earlier if {name, other} in ties]
        anchor = _anchor(column, earlier, [*ordered.floors, *ordered.ceilings], tied)
        if anchor is not None:
            bounds[name] = _anchored(ordered, anchor, column, earlier)
        elif ordered.floors or ordered.ceilings:
            bounds[name] = ordered
        earlier[name] = column
    return bounds


def response_bounds(
    table: Batch, covariates: Columns, orders: Sequence[Order]
) -> dict[str, Bounds]:
    """The bounds that the covariates can set on the treatment and the outcome, with exact means.

    Bounds on a binary column either settle it or leave it alone. An outcome that is never below a
    positive covariate is that plus a difference. The mean of any other bounded draw is not known.
    """
    schema = table.schema
    bounds = {}
    for role in ("treatment", "outcome"):
        if role not in schema.roles or (role == "outcome" and "event" in schema.roles):
            continue
        name = schema.role(role)
        column = table[name][0]
        ordered = _ordered_bounds(name, column, covariates, orders)
        if schema.columns[name].is_binary and (ordered.floors or ordered.ceilings):
            bounds[name] = ordered
        elif role == "outcome":
            floors = [x for x in ordered.floors if _can_carry(covariates[x], ordered.decimals)]
            anchor = _anchor(column, covariates, floors, tied=[])
            if anchor is not None:
                bounds[name] = Bounds({anchor: 0}, anchor=anchor, decimals=ordered.decimals)
    return bounds


def _can_carry(covariate: FloatArray, decimals: int | None) -> bool:
    """Whether a covariate plus a difference is always there, not negative, and on the grid."""
    return bool((covariate >= 0).all() and (rounded(covariate, decimals) == covariate).all())


def _ordered_bounds(
    name: str, column: FloatArray, earlier: Columns, orders: Sequence[Order]
) -> Bounds:
    """A column's floors and ceilings among the earlier columns, with no anchor."""
    lows = [low for low, high in orders if high == name and low in earlier]
    highs = [high for low, high in orders if low == name and high in earlier]
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    decimals = decimals_of(values) if len(values) else None

    def least_step(differences: FloatArray) -> float:
        if (
            decimals is not None
            and not (rounded(differences, decimals + 1) < 10.0**-decimals).any()
        ):
            return 10.0**-decimals
        return 0.0

    return Bounds(
        floors={low: least_step(column - earlier[low]) for low in lows},
        ceilings={high: least_step(earlier[high] - column) for high in highs},
        decimals=decimals,
        levels=values[counts > 1].tolist() if len(values) <= FEW_VALUES else [],
    )


def _anchor(
    column: FloatArray, earlier: Columns, ordered: Sequence[str], tied: Sequence[str]
) -> str | None:
    """The column that this one is tied to, or follows more closely than it does its own mean."""
    if not (ordered or tied) or not is_spread_out(column):
        return None
    is_seen = ~np.isnan(column)
    spreads = {}
    for name in (*tied, *ordered):
        differences = (column - earlier[name])[is_seen]
        is_mostly_there = np.isnan(differences).mean() <= _MOST_MISSING_ANCHORS
        if not is_mostly_there or len(np.unique(earlier[name])) <= FEW_VALUES:
            continue
        differences = differences[~np.isnan(differences)]
        if name in tied or differences.std() < column[is_seen].std():
            spreads[name] = (name not in tied, differences.std())
    return min(spreads, key=spreads.__getitem__, default=None)


def _anchored(bounds: Bounds, anchor: str, column: FloatArray, earlier: Columns) -> Bounds:
    """The bounds with this anchor, and the conditions under which the column equals it."""
    is_seen = ~np.isnan(column + earlier[anchor])
    few_valued = {
        name: other[is_seen]
        for name, other in earlier.items()
        if len(np.unique(other)) <= FEW_VALUES
    }
    ties = find_tie_conditions((column == earlier[anchor])[is_seen], few_valued)
    return attrs.evolve(bounds, anchor=anchor, ties=ties)
