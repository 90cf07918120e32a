"""The chance of treatment given the covariates W alone, where the treatment has other causes U.

    P(A = 1 | W) = E[p(W | U) P(A = 1 | W, U)] / E[p(W | U)]

Both means are over U, drawn anew with W held as it is. p is the density of those covariates that
U causes too, or 1 if there are none.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from simstudy.interfaces import FloatArray, InputError
from simstudy_plugins.generators.parametric.declaration import Declaration
from simstudy_plugins.generators.parametric.draws import (
    draw_variable,
    has_density,
    has_mean,
    log_density,
)
from simstudy_plugins.numerics.noise import OnePoint, PopulationNoise, SobolNoise

#: The points over U, for each point of the law.
INNER_POINTS = 256
#: Their scramblings' seeds are this far from those of the law's.
_INNER_SEEDS = 2**20
#: The densities must leave the typical point of the law this many effective points over U.
_LEAST_EFFECTIVE_POINTS = 3


@attrs.frozen
class HiddenCauses:
    """What is integrated out of the treatment's law.

    Attributes:
        declaration: The law.
        redrawn: U, with all that is computed on the way from it, in order. The treatment is among
            them if its chance has no formula, as with `W + normal() > 0`.
        evidence: The covariates that U causes.
    """

    declaration: Declaration
    redrawn: tuple[str, ...]
    evidence: tuple[str, ...]

    @classmethod
    def of(cls, declaration: Declaration) -> HiddenCauses:
        """Those of a law's treatment. It raises `InputError` if they cannot be integrated out."""
        covariates = declaration.chosen_covariates
        treatment = declaration.roles["treatment"]
        for name in covariates:
            if treatment in declaration.ancestors[name]:
                raise _refusal(f'the covariate "{name}" follows the treatment')

        causes = declaration.causes_besides(treatment, covariates)
        if not has_mean(declaration.variables[treatment].tree):
            causes.add(treatment)
        evidence: set[str] = set()
        while True:
            drawn = {name for name in causes if _is_drawn(declaration, name)}
            further = {
                name
                for name in covariates
                if name not in evidence and drawn & declaration.causes_besides(name, covariates)
            }
            if not further:
                break
            evidence |= further
            causes = causes.union(*(declaration.causes_besides(x, covariates) for x in further))

        _check_clusters(declaration, drawn)
        if drawn.intersection(declaration.causes_of_keeping):
            raise _refusal('"keep" shares a hidden cause with the treatment')
        if drawn and declaration.reads_other_members:
            raise _refusal("the members of a cluster depend on one another")
        for name in sorted(evidence):
            if not has_density(declaration.variables[name].tree):
                raise _refusal(
                    f'the covariate "{name}" shares a cause with the treatment, '
                    "and is not one draw with a density"
                )
        redrawn = [name for name in declaration.variables if drawn and name in causes]
        return cls(declaration, tuple(redrawn), tuple(x for x in covariates if x in evidence))

    def average(
        self,
        function: Callable[[Mapping[str, FloatArray]], FloatArray],
        values: Mapping[str, FloatArray],
        noise: PopulationNoise,
    ) -> FloatArray:
        """The mean of a function of the variables, given the covariates among `values`."""
        seeds = range(noise.seeds.start + _INNER_SEEDS, noise.seeds.stop + _INNER_SEEDS)
        inner = SobolNoise(seeds, INNER_POINTS, max(noise.dimensions_used, 1))
        total, total_weight, total_square = np.zeros((3, *noise.shape))
        # The weights are kept relative to the largest so far, so that they cannot underflow.
        log_scale = np.full(noise.shape, np.finfo(float).min)
        for position in range(INNER_POINTS):
            world = self._redraw(values, OnePoint(inner, position, noise))
            if not self.evidence:
                total += function(world)
                continue
            log_weight = sum(
                log_density(self.declaration.variables[name], world[name], world)
                for name in self.evidence
            )
            new_scale = np.fmax(log_scale, log_weight)
            rescaling, weight = np.exp(log_scale - new_scale), np.exp(log_weight - new_scale)
            log_scale = new_scale
            total = total * rescaling + weight * function(world)
            total_weight = total_weight * rescaling + weight
            total_square = total_square * rescaling**2 + weight**2

        if not self.evidence:
            mean: FloatArray = total / INNER_POINTS
            return mean
        is_too_rough = np.nanmedian(total_weight**2 / total_square) < _LEAST_EFFECTIVE_POINTS
        if is_too_rough and not noise.is_extreme:
            raise _refusal(f"the covariates all but determine {', '.join(self.redrawn)}")
        # Where no inner point could have given the covariates, the point's own U stands in.
        return np.where(total_weight > 0, total / total_weight, function(values))

    def _redraw(self, values: Mapping[str, FloatArray], noise: OnePoint) -> dict[str, FloatArray]:
        world = dict(values)
        for name in self.redrawn:
            expression = self.declaration.variables[name]
            world[name] = draw_variable("variables", name, expression, world, noise)
        return world


def _is_drawn(declaration: Declaration, name: str) -> bool:
    if name == declaration.size_name and declaration.cluster:
        return declaration.has_unequal_clusters
    if name == declaration.position_name and declaration.cluster:
        return True
    return name in declaration.variables and declaration.variables[name].tree.is_random


def _check_clusters(declaration: Declaration, drawn: set[str]) -> None:
    """Refuse where large clusters, which hold more of the units, differ in their treatment."""
    if declaration.position_name in drawn:
        raise _refusal('the treatment follows "position"; make a covariate of that')
    is_informative = declaration.size_name in drawn or drawn & declaration.causes_of_size
    if is_informative or declaration.sizes_follow_treatment:
        raise _refusal("the clusters' sizes and the treatment are related")


def _refusal(cause: str) -> InputError:
    return InputError(
        f"the chance of treatment given the covariates cannot be computed, since {cause}; "
        'if it is the true propensity, declare under "estimands:" that ato is '
        "mean(propensity * (1 - propensity) * (y1 - y0)) / mean(propensity * (1 - propensity))"
    )
