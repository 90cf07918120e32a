"""`adjust:`, for every generator that offers a causal law.

With g the propensity and t the conditional effect, the adjusted law has

    logit g' = intercept + selection * logit g        t' = shift + heterogeneity * t

and the two constants are solved for so that the share treated and the ATE are as asked, or
as they were. Only the treated outcome changes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

import attrs
import numpy as np

from simstudy.expressions import Expression, Scope, expit, logit, normal_cdf
from simstudy.interfaces import (
    Array,
    Batch,
    Between,
    Generator,
    InputError,
    LawTruth,
    Sampler,
    Schema,
    Share,
    Streams,
    Truth,
    Value,
    under,
)
from simstudy_plugins.causal.estimands import ATE, CausalEstimand
from simstudy_plugins.causal.law import LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.numerics.noise import Noise

Multiplier = Annotated[float, Between(0, 1000)]
#: How far the outcome's bounds may bend the conditional effects, as a share of their spread.
_TOLERANCE = 0.15
_INHERITED = (
    "support", "period", "cost", "noise_correlation", "has_copula", "notes", "genuine", "size",
    "fitted",
)  # fmt: skip


@attrs.frozen
class Adjustments:
    effect: Expression | None = None
    heterogeneity: Multiplier | None = None
    selection: Multiplier | None = None
    prevalence: Share | None = None
    hidden_confounding: Annotated[float, Between(-1, 1)] | None = None

    @property
    def changes_outcome(self) -> bool:
        return self.effect is not None or self.heterogeneity not in (None, 1)

    @property
    def changes_propensity(self) -> bool:
        return self.prevalence is not None or self.selection not in (None, 1)


@attrs.frozen(kw_only=True, slots=False)
class Adjustable(Generator):
    adjust: Adjustments | None = None

    def base(self) -> Generator:
        return self if self.adjust is None else attrs.evolve(self, adjust=None)

    def adapt(self, source: Sampler) -> Sampler:
        if self.adjust is None:
            return source
        assert isinstance(source, LawSampler)
        with under("adjust"), np.errstate(all="ignore"):
            return AdjustedSampler(source, self.adjust)


def _logit(propensity: Array) -> Array:
    return logit(np.clip(propensity, 1e-12, 1 - 1e-12))


def _solve(increasing: Callable[[float], float], target: float, guess: float, step: float) -> float:
    """Where the function meets the target, or NaN if it never does."""
    from scipy.optimize import brentq

    if abs(increasing(guess) - target) <= 1e-13 * max(abs(target), step):
        return guess
    for width in step * 4.0 ** np.arange(12):
        if increasing(guess - width) < target < increasing(guess + width):
            return float(
                brentq(
                    lambda x: increasing(x) - target,
                    guess - width,
                    guess + width,
                    xtol=1e-13 * step,
                )
            )
    return math.nan


class _Reference:
    """The base law's population, on which the constants are solved for."""

    def __init__(self, source: LawSampler, effect: Expression | None) -> None:
        pieces = []
        for noise in source.integrator.noise(1 if source.integrator.dimensions < 100 else 0):
            units = source.potential_outcomes(noise, source.fixed_values(Streams()))
            control = units.mean(0)
            own = units.mean(1) - control
            arrays = [control, own, _target(units, effect, own), units.cluster_size]
            arrays.append(units.propensity if "propensity" in source.schema.latent else math.nan)
            pieces.append([np.broadcast_to(1.0 if x is None else x, noise.shape) for x in arrays])
        self.control, self.effect, self.target, self.weight, self.propensity = (
            np.concatenate(parts) for parts in zip(*pieces)
        )

    def mean(self, values: Array) -> float:
        return float((values * self.weight).sum() / self.weight.sum())

    def sd(self, values: Array) -> float:
        spread = math.sqrt(self.mean((values - self.mean(values)) ** 2))
        return spread if spread > 1e-10 * (abs(self.mean(values)) + 1e-3) else 0.0

    def se(self, values: Array) -> float:
        means = (values * self.weight).sum(axis=1) / self.weight.sum(axis=1)
        se = float(means.std(ddof=1)) / math.sqrt(len(means))
        return se if se > 1e-13 * (abs(means[0]) + 1e-3) else 0.0


def _target(units: PotentialOutcomes, effect: Expression | None, own: Array) -> Array:
    """The conditional effect before it is scaled and shifted."""
    if effect is None or not effect.names:
        return own
    with under("effect"):
        value = effect.evaluate(Scope(units.baseline))
        if value.ndim > 2 or not np.isfinite(value).all():
            raise InputError("the effect must be one finite number for every individual")
    return value


class AdjustedSampler(LawSampler):
    def __init__(self, base: LawSampler, asked: Adjustments) -> None:
        self.base, self.asked = base, asked
        for name in _INHERITED:
            setattr(self, name, getattr(base, name))
        self.has_hidden_confounding = bool(asked.hidden_confounding)
        self._check()
        self.selection = 1.0 if asked.selection is None else asked.selection
        self.heterogeneity = 1.0 if asked.heterogeneity is None else asked.heterogeneity
        self.shift = self.intercept = 0.0
        self._exact: Value | None = None
        self._achieved: dict[str, tuple[float | str | None, float]] = {}
        reference = _Reference(base, asked.effect)
        self._calibrate_outcome(reference)
        if "propensity" in base.schema.latent:
            self._calibrate_propensity(reference)
        if asked.hidden_confounding is not None:
            self._measure_confounding(asked.hidden_confounding)

    def _check(self) -> None:
        schema, asked = self.base.schema, self.asked
        redraws = asked.changes_propensity or self.has_hidden_confounding
        if "mean0" not in schema.latent or (redraws and "propensity" not in schema.latent):
            raise InputError(
                '"adjust" needs a binary treatment and an outcome that are each drawn from '
                "a distribution with a known mean, with no mediator between them"
            )
        if self.base.varies_by_replicate([schema.role("outcome"), schema.role("treatment")]):
            raise InputError('"adjust" needs a law that does not depend on "per_replicate" values')
        if redraws and "cluster" in schema.roles:
            raise InputError('with clusters, "adjust" can change only the effect')

    def treated_mean(self, control: Array, target: Array, shift: float) -> Array:
        mean = control + shift + self.heterogeneity * target
        return np.clip(mean, self.support.low, self.support.high)

    def _calibrate_outcome(self, at: _Reference) -> None:
        asked, is_number = self.asked, bool(self.asked.effect and not self.asked.effect.names)
        with under("effect"):
            ate = asked.effect.constant() if asked.effect and is_number else at.mean(at.target)
        effect = at.effect
        if asked.changes_outcome:
            guess = ate - self.heterogeneity * at.mean(at.target)
            step = abs(ate) + at.sd(at.target) + at.sd(at.control) + 1e-6
            self.shift = _solve(
                lambda x: at.mean(self.treated_mean(at.control, at.target, x) - at.control),
                *(ate, guess, step),
            )
            if math.isnan(self.shift):
                low, high = (x - at.mean(at.control) for x in (self.support.low, self.support.high))
                cause = f"this outcome's effect must lie between {low:.3g} and {high:.3g}"
                raise InputError(f"an effect of {ate:g} cannot be met: {cause}", "effect")
            effect = self.treated_mean(at.control, at.target, self.shift) - at.control
            wanted = guess + self.heterogeneity * at.target
            is_shaped = asked.heterogeneity is not None or not is_number
            if is_shaped and at.sd(effect - wanted) > _TOLERANCE * (at.sd(wanted) or abs(ate)):
                raise InputError(
                    "these conditional effects would take the outcome out of its range"
                )
            self._exact = Value(ate, at.se(effect)) if is_number else None
        text = None if asked.effect is None else ate if is_number else asked.effect.text
        self._achieved["effect"] = text, at.mean(effect)
        self._ratio("heterogeneity", asked.heterogeneity, at.sd(effect), at.sd(at.target))

    def _calibrate_propensity(self, at: _Reference) -> None:
        asked, logits, propensity = self.asked, _logit(at.propensity), at.propensity
        if asked.changes_propensity:
            share = asked.prevalence or at.mean(propensity)
            self.intercept = _solve(
                lambda x: at.mean(expit(x + self.selection * logits)), share, 0.0, 1.0
            )
            if math.isnan(self.intercept):
                raise InputError(f"a prevalence of {share:g} cannot be met", "prevalence")
            propensity = expit(self.intercept + self.selection * logits)
        self._achieved["prevalence"] = asked.prevalence, at.mean(propensity)
        self._ratio("selection", asked.selection, at.sd(_logit(propensity)), at.sd(logits))

    def _ratio(self, name: str, asked: float | None, spread: float, before: float) -> None:
        if asked not in (None, 0, 1) and not before:
            raise InputError(f"this law has no {name} to multiply by {asked:g}", name)
        self._achieved[name] = asked, spread / before if before else 1.0 if asked is None else asked

    def _measure_confounding(self, asked: float) -> None:
        most = math.sqrt((1 + self.noise_correlation) / 2)
        if abs(asked) > most or not most:
            cause = f"with this residual_correlation, hidden_confounding is at most {most:.3g}"
            raise InputError(cause, "hidden_confounding")
        with under("hidden_confounding"):
            units = self.potential_outcomes(
                next(self.integrator.noise(0)), self.fixed_values(Streams())
            )
            scores = units.treatment_score.ravel(), units.outcome_scores()[0].ravel()
        self._achieved["hidden_confounding"] = asked, float(np.corrcoef(*scores)[0, 1])

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        return {**self._achieved, **super().achieved()}

    def causal_truth(self, estimand: CausalEstimand) -> Truth | None:
        truth, exact = super().causal_truth(estimand), self._exact
        if estimand != ATE or exact is None or not isinstance(truth, LawTruth):
            return truth
        return LawTruth(
            lambda tolerance: exact if exact.se <= tolerance else truth.compute(tolerance)
        )

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> _AdjustedOutcomes:
        return _AdjustedOutcomes(self, self.base.potential_outcomes(noise, fixed))

    @property
    def schema(self) -> Schema:
        return self.base.schema

    @property
    def is_ragged(self) -> bool:
        return self.base.is_ragged

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        return self.base.batch(units, streams)

    def check(self, n: int) -> None:
        self.base.check(n)

    def fixed_values(self, streams: Streams) -> Mapping[str, Array]:
        return self.base.fixed_values(streams)

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        return self.base.varies_by_replicate(names)

    def hidden_names(self) -> Sequence[str]:
        return self.base.hidden_names()


class _AdjustedOutcomes(PotentialOutcomes):
    def __init__(self, law: AdjustedSampler, base: PotentialOutcomes) -> None:
        self.law, self.base = law, base
        self.noise, self.cluster_size = base.noise, base.cluster_size

    @cached_property
    def propensity(self) -> Array:
        law, propensity = self.law, self.base.propensity
        if not law.asked.changes_propensity:
            return propensity
        return expit(law.intercept + law.selection * _logit(propensity))

    @cached_property
    def treatment_score(self) -> Array:
        """Standard normal, and correlated as asked with the noise of each potential outcome."""
        own = self.noise.normal("adjusted treatment")
        if not (correlation := self.law.asked.hidden_confounding):
            return own
        slope = correlation / (1 + self.law.noise_correlation)
        rest = math.sqrt(max(1 - 2 * slope * correlation, 0))
        return slope * sum(self.base.outcome_scores()) + rest * own

    @cached_property
    def treatment(self) -> Array:
        if not self.law.asked.changes_propensity and self.law.asked.hidden_confounding is None:
            return self.base.treatment
        return (normal_cdf(self.treatment_score) > 1 - self.propensity).astype(float)

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        control, treated, law = self.base.mean(0), self.base.mean(1), self.law
        target = _target(self.base, law.asked.effect, treated - control)
        return control, treated, law.treated_mean(control, target, law.shift)

    def mean(self, arm: int) -> Array:
        return self._means[2 * arm] if self.law.asked.changes_outcome else self.base.mean(arm)

    def outcome(self, arm: Array) -> Array:
        outcome = self.base.outcome(arm)
        if not self.law.asked.changes_outcome:
            return outcome
        moved = _moved(outcome, *self._means[1:], self.law.support)
        if self.law.support.whole:
            moved = np.floor(moved + self.noise.uniform("rounding"))
        return np.where(arm, moved, outcome)

    def outcome_scores(self) -> tuple[Array, Array]:
        return self.base.outcome_scores()

    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        return self.base.variables(treatment, outcome)

    def baseline(self, name: str) -> Any:
        return self.base.baseline(name)


def _moved(outcome: Array, mean: Array, wanted: Array, support: Support) -> Array:
    """An outcome with the mean `wanted`: shifted, or scaled about a bound so as to stay inside."""
    if support.low == -math.inf:
        return outcome + (wanted - mean)
    bound = np.where((wanted > mean) & (support.high < math.inf), support.high, support.low)
    scaled = bound + (outcome - bound) * ((wanted - bound) / (mean - bound))
    return np.where(mean == bound, wanted, scaled)
