"""Constants that meet targets, such as `{solve: mean(Y) == 0.2}`. All are solved together.

A solution is found on few points, and polished on many. The law is then the one with those very
numbers, so its truths owe nothing to how closely the targets were met.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simstudy.expressions import Chain, Expression
from simstudy.interfaces import FloatArray, InputError, Streams, under
from simstudy_plugins.causal.copula import Achieved
from simstudy_plugins.causal.expectations import Statistic
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.parametric import obstacles
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.options import Solved
from simstudy_plugins.generators.parametric.sampler import ParametricSampler
from simstudy_plugins.numerics.averages import Averager
from simstudy_plugins.numerics.noise import PopulationNoise
from simstudy_plugins.numerics.roots import Sides, polish, search, slopes

#: Where a search begins, in turn. The first is a possible chance, rate, spread and coefficient.
_STARTS = (0.5, -2.0, 0.01, 5.0, 100.0)
#: The most work, in numbers of noise, for one evaluation on the many points.
_MOST_WORK = 2**23
#: More points are taken until each target is known to within this fraction of itself.
_PRECISE_ENOUGH = 1e-4
#: A target is not met if it is known only to within this fraction of itself.
_LARGEST_RELATIVE_ERROR = 0.02


def solved_sampler(declaration: Declaration, unknowns: Mapping[str, Solved]) -> ParametricSampler:
    """The sampler of a law whose `unknowns` meet their targets, or else an `InputError`."""
    attempts: list[_Attempt] = []
    impossible: list[InputError] = []
    for start in _starts(unknowns):
        try:
            sampler = ParametricSampler(declaration.with_constants(dict(zip(unknowns, start))))
        except InputError as error:
            impossible.append(error)
            continue
        attempt = _System(sampler, unknowns).solve(start)
        if attempt.sides.hold:
            return _with_solution(declaration, unknowns, attempt)
        attempts.append(attempt)
    if not attempts:
        impossible[0].cause += ' (where the search for the constants began; try another "start:")'
        raise impossible[0]
    raise _no_solution(unknowns, min(attempts, key=lambda attempt: attempt.distance))


def _starts(unknowns: Mapping[str, Solved]) -> Iterator[FloatArray]:
    given = [unknown.start for unknown in unknowns.values()]
    for default in _STARTS if None in given else _STARTS[:1]:
        yield np.array([default if start is None else start for start in given])


class _Attempt(NamedTuple):
    """Where a search ended: the constants' `values`, and the equations' `sides` there."""

    values: FloatArray
    sides: Sides

    @property
    def distance(self) -> float:
        return float(np.nan_to_num(np.abs(self.sides.difference).sum(), nan=math.inf))


class _System:
    """The equations, as functions of the unknown constants."""

    def __init__(self, sampler: ParametricSampler, unknowns: Mapping[str, Solved]) -> None:
        self._sampler = sampler
        self._names = list(unknowns)
        self._statistics: list[Statistic] = []
        causes: set[str] = set()
        for name, unknown in unknowns.items():
            with under("constants", name, "solve"):
                causes |= self._add_equation(unknown.solve)
        for name in unknowns:
            if name not in causes:
                raise InputError(f'"{name}" has no part in any target', "constants", name)

    def _add_equation(self, equation: Expression) -> set[str]:
        """Add the statistics of its two sides, and return all that they depend on."""
        sampler, sides = self._sampler, _sides_of(equation)
        names = sampler.variables_read(equation)
        if sampler.varies_by_replicate(names):
            raise InputError('a target cannot depend on "per_replicate" values')
        obstacle = obstacles.to_integrating(sampler.declaration, equation.names)
        if obstacle is not None:
            raise InputError(obstacle)
        averaged = sampler.averaged_names(equation) | sampler.averaged_variables(equation, names)
        self._statistics += [sampler.statistic_of(side, averaged) for side in sides]
        return sampler.declaration.causes_of(names)

    def solve(self, start: FloatArray) -> _Attempt:
        integrator = self._sampler.integrator
        few_points = list(integrator.noise(refinement=0))

        def roughly(values: FloatArray) -> Sides:
            return self._sides_if_possible(values, few_points)

        at_start = self._sides(start, few_points)
        if at_start.miss == math.inf:
            return _Attempt(start, at_start)
        values = search(roughly, start)
        if not roughly(values).hold:
            return _Attempt(values, roughly(values))

        jacobian = slopes(roughly, values)
        attempt = _Attempt(values, roughly(values))
        for refinement in range(integrator.finest_within(_MOST_WORK) + 1):
            pieces = list(integrator.noise(refinement)) if refinement else few_points
            equations = partial(self._sides_if_possible, pieces=pieces)
            attempt = _Attempt(*polish(equations, attempt.values, jacobian))
            if not attempt.sides.hold and attempt.sides.miss < math.inf:
                # Fewer points gave too rough a slope, as they do for a rare event.
                values = search(equations, attempt.values)
                attempt = _Attempt(values, equations(values))
                jacobian = slopes(equations, values)
            if not attempt.sides.hold:
                break
            if (attempt.sides.se <= _PRECISE_ENOUGH * np.abs(attempt.sides.right)).all():
                break
        return attempt

    def _sides_if_possible(self, values: FloatArray, pieces: Sequence[PopulationNoise]) -> Sides:
        try:
            return self._sides(values, pieces)
        except InputError:
            # A search may step outside a parameter's range, and is then drawn back.
            undefined = np.full(len(values), np.nan)
            return Sides(undefined, undefined, undefined)

    def _sides(self, values: FloatArray, pieces: Sequence[PopulationNoise]) -> Sides:
        sampler = self._sampler
        declaration = sampler.declaration.with_constants(dict(zip(self._names, values.tolist())))
        fixed = {**sampler.fixed_values(Streams()), **declaration.constant_values()}
        by_piece = []
        for noise in pieces:
            units = sampler.potential_outcomes(noise, fixed)
            by_piece.append(self._differences_and_targets(units, Averager(noise)))
        difference, right = np.concatenate(by_piece, axis=1)
        se = difference.std(axis=0, ddof=1) / math.sqrt(len(difference))

        # The scramblings may all agree, and still the sides move only a point at a time.
        last_difference = by_piece[-1][0]
        magnification = len(last_difference)
        nudged, _ = self._differences_and_targets(units, Averager(noise, nudge=magnification))
        stair = np.abs(nudged - last_difference).mean(axis=0) / magnification / len(pieces)
        return Sides((difference + right).mean(axis=0), right.mean(axis=0), se + stair)

    def _differences_and_targets(self, units: PotentialOutcomes, average: Averager) -> FloatArray:
        """Each left side less its right, and each right side: `(2, scramblings, equations)`."""
        average, shape = average.weighted_by(units.weights), (units.noise.shape[0], 1)
        with under("constants"):
            sides = np.hstack([np.broadcast_to(x(units, average), shape) for x in self._statistics])
        left, right = sides[:, 0::2], sides[:, 1::2]
        return np.stack([left - right, right])


def _sides_of(equation: Expression) -> list[Expression]:
    match equation.tree:
        case Chain(children=(Chain(operators=("==",), children=sides),)):
            return [equation.with_tree(side) for side in sides]
    raise InputError('"solve" needs an equation, such as mean(Y) == 0.2')


def _with_solution(
    declaration: Declaration, unknowns: Mapping[str, Solved], solution: _Attempt
) -> ParametricSampler:
    values = dict(zip(unknowns, solution.values.tolist()))
    achieved: Achieved = {}
    for (name, unknown), left, right, se in zip(unknowns.items(), *solution.sides):
        if right and se > _LARGEST_RELATIVE_ERROR * abs(right):
            raise InputError(
                f'"{unknown.solve.text}" can be met only to within {se:.2g}; write the target as '
                "the mean of a chance, or give the constant a value",
                "constants",
                name,
            )
        achieved[name] = (None, values[name])
        achieved[unknown.solve.text] = (float(f"{right:.12g}"), float(left))
    sampler = ParametricSampler(declaration.with_constants(values))
    sampler.solved = achieved
    return sampler


def _no_solution(unknowns: Mapping[str, Solved], nearest: _Attempt) -> InputError:
    sides = nearest.sides
    worst = int(np.nan_to_num(np.abs(sides.difference) / sides.error, nan=math.inf).argmax())
    name, unknown = list(unknowns.items())[worst]
    values = ", ".join(f"{x} = {value:.4g}" for x, value in zip(unknowns, nearest.values))
    return InputError(
        f'no solution of "{unknown.solve.text}" was found: the nearest was '
        f'{sides.left[worst]:.4g}, at {values}; change the target, or give the search a "start:"',
        "constants",
        name,
    )
