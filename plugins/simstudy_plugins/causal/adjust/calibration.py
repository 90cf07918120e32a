"""Solving for the constants with which an adjusted law has the effect and prevalence asked for."""

from __future__ import annotations

import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from simstudy.expressions import Scope, expit, logit
from simstudy.interfaces import FloatArray, InputError, Streams, Value, under
from simstudy_plugins.causal.adjust.options import Adjustments
from simstudy_plugins.causal.copula import Achieved
from simstudy_plugins.causal.estimands import ATE, LOG_RISK_RATIO, RISK_RATIO, CausalEstimand
from simstudy_plugins.causal.law import LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes

#: How far the outcome's bounds may bend the conditional effects, as a fraction of their spread.
_MOST_BENDING = 0.15
#: A law with this many dimensions of noise is calibrated on an eighth of the usual points.
_MANY_DIMENSIONS = 100
#: A propensity is kept this far from 0 and 1, so that its logit is finite.
_PROPENSITY_MARGIN = 1e-12
#: A conditional mean is at least this in a ratio, so that the ratio's logarithm is finite.
_LEAST_MEAN = 1e-12
#: A root is found to this fraction of its scale, within 4**11 times that scale of the guess.
_ROOT_PRECISION = 1e-13
_BRACKET_WIDTHS = 4.0 ** np.arange(12)


@attrs.frozen
class EffectChange:
    """E[Y'(1) | W] = E[Y(0) | W] + shift + heterogeneity * t, held within the outcome's support."""

    shift: float
    heterogeneity: float
    support: Support

    def treated_mean(self, control_mean: FloatArray, unscaled_effect: FloatArray) -> FloatArray:
        """The new conditional mean under treatment, where `unscaled_effect` is t."""
        mean = control_mean + self.shift + self.heterogeneity * unscaled_effect
        return np.clip(mean, self.support.low, self.support.high)


@attrs.frozen
class RatioChange(EffectChange):
    """log r' = shift + heterogeneity * log r, where r = E[Y(1) | W] / E[Y(0) | W]."""

    def treated_mean(self, control_mean: FloatArray, unscaled_effect: FloatArray) -> FloatArray:
        """The new conditional mean under treatment, held within the outcome's support."""
        log_ratio = self.shift + self.heterogeneity * _log_ratio(control_mean, unscaled_effect)
        mean: FloatArray = np.maximum(control_mean, _LEAST_MEAN) * np.exp(log_ratio)
        return np.clip(mean, self.support.low, self.support.high)


def _log_ratio(control_mean: FloatArray, effect: FloatArray) -> FloatArray:
    treated_mean = np.maximum(control_mean + effect, _LEAST_MEAN)
    return np.log(treated_mean / np.maximum(control_mean, _LEAST_MEAN))


@attrs.frozen
class PropensityChange:
    """logit g' = intercept + selection * logit g."""

    intercept: float
    selection: float

    def propensity(self, base_logit: FloatArray) -> FloatArray:
        """g', from logit g."""
        propensity: FloatArray = expit(self.intercept + self.selection * base_logit)
        return propensity


def finite_logit(propensity: FloatArray) -> FloatArray:
    """The logit, with chances of 0 and 1 first moved just inside."""
    log_odds: FloatArray = logit(np.clip(propensity, _PROPENSITY_MARGIN, 1 - _PROPENSITY_MARGIN))
    return log_odds


def unscaled_effect(
    asked: Adjustments, units: PotentialOutcomes, base_effect: FloatArray
) -> FloatArray:
    """t, the conditional effect before it is scaled and shifted: as asked, or else the base's."""
    if asked.conditional_effect is None:
        return base_effect
    with under("effect"):
        effect: FloatArray = asked.conditional_effect.evaluate(Scope(units.baseline))
        is_finite = units.noise.is_extreme or np.isfinite(effect).all()
        if effect.ndim > 2 or not is_finite:
            raise InputError("the effect must be one finite number for every individual")
    return effect


@attrs.frozen
class BasePoints:
    """Points that stand for the base law. Each array is `(scramblings, points)`.

    Attributes:
        control_mean: E[Y(0) | W].
        effect: E[Y(1) - Y(0) | W].
        unscaled_effect: t, which is that effect unless the study gives an expression for it.
        propensity: g, or NaN if the law has no formula for it.
        weights: The size of each point's cluster, or 1.
    """

    control_mean: FloatArray
    effect: FloatArray
    unscaled_effect: FloatArray
    propensity: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, base: LawSampler, asked: Adjustments) -> BasePoints:
        """65,536 points of the base law, or 8192 if it has many dimensions."""
        refinement = 1 if base.integrator.dimensions < _MANY_DIMENSIONS else 0
        has_propensity = "propensity" in base.schema.latent
        pieces = []
        for noise in base.integrator.noise(refinement):
            units = base.potential_outcomes(noise, base.fixed_values(Streams()))
            control_mean = units.mean(0)
            effect = units.mean(1) - control_mean
            fields = (
                control_mean,
                effect,
                unscaled_effect(asked, units, effect),
                units.propensity if has_propensity else math.nan,
                1.0 if units.cluster_size is None else units.cluster_size,
            )
            pieces.append([np.broadcast_to(values, noise.shape) for values in fields])
        return cls(*(np.concatenate(field) for field in zip(*pieces)))

    def mean(self, values: FloatArray) -> float:
        """Their mean under the law."""
        return float((values * self.weights).sum() / self.weights.sum())

    def sd(self, values: FloatArray) -> float:
        """Their standard deviation under the law, or 0 if they differ only by rounding."""
        mean = self.mean(values)
        sd = math.sqrt(self.mean((values - mean) ** 2))
        rounding_error = 1e-10 * (abs(mean) + 1e-3)
        return sd if sd > rounding_error else 0.0

    def se(self, values: FloatArray) -> float:
        """The standard error of `mean`, as the scramblings' spread shows it."""
        means = (values * self.weights).sum(axis=1) / self.weights.sum(axis=1)
        return float(means.std(ddof=1)) / math.sqrt(len(means))


@attrs.frozen
class Calibration:
    """An adjustment, solved for.

    Attributes:
        effect_change: How the treated outcome's mean changes, if it does.
        propensity_change: How the propensity changes, if it does.
        targets: The estimands that were asked for as numbers, each with the error of having met
            it on points.
        achieved: For each property, what was asked and what resulted.
    """

    effect_change: EffectChange | None
    propensity_change: PropensityChange | None
    targets: dict[CausalEstimand, Value]
    achieved: Achieved


#: A learned law's points are slow to compute, and serve every level of an adjustment.
_LEARNED_POINTS: WeakKeyDictionary[LawSampler, BasePoints] = WeakKeyDictionary()


def _base_points(base: LawSampler, asked: Adjustments) -> BasePoints:
    if not base.is_learned or asked.conditional_effect is not None:
        return BasePoints.of(base, asked)
    if base not in _LEARNED_POINTS:
        _LEARNED_POINTS[base] = BasePoints.of(base, asked)
    return _LEARNED_POINTS[base]


def calibrate(base: LawSampler, asked: Adjustments) -> Calibration:
    """Solve for the changes to `base`. It raises `InputError` if they cannot be made."""
    points = _base_points(base, asked)
    if asked.risk_ratio is None:
        outcome = _calibrate_difference(points, asked, base.support)
    else:
        outcome = _calibrate_ratio(points, asked, asked.risk_ratio, base.support)

    achieved = dict(outcome.achieved)
    propensity_change = None
    if asked.changes_propensity:
        propensity_change = _solve_propensity(points, asked)
    if "propensity" in base.schema.latent:
        achieved |= _achieved_propensity(points, asked, propensity_change)
    return attrs.evolve(outcome, propensity_change=propensity_change, achieved=achieved)


def _calibrate_difference(points: BasePoints, asked: Adjustments, support: Support) -> Calibration:
    """The outcome's part of the calibration, where the effect is a difference."""
    asked_ate = None
    if asked.effect is not None and asked.conditional_effect is None:
        with under("effect"):
            asked_ate = asked.effect.constant()

    effect_change = None
    effect = points.effect
    if asked.changes_outcome:
        effect_change = _solve_effect(points, asked, asked_ate, support)
        effect = _effect_after(effect_change, points)
    asked_effect = asked.conditional_effect.text if asked.conditional_effect else asked_ate
    heterogeneity = _spread_ratio(
        "heterogeneity", asked.heterogeneity, points.sd(effect), points.sd(points.unscaled_effect)
    )
    achieved: Achieved = {
        "effect": (asked_effect, points.mean(effect)),
        "heterogeneity": (asked.heterogeneity, heterogeneity),
    }
    targets = {} if asked_ate is None else {ATE: Value(asked_ate, points.se(effect))}
    return Calibration(effect_change, None, targets, achieved)


def _calibrate_ratio(
    points: BasePoints, asked: Adjustments, ratio: float, support: Support
) -> Calibration:
    """The outcome's part of the calibration, where the effect is a ratio."""
    change = _solve_ratio(points, asked, ratio, support)
    effect = _effect_after(change, points)
    base_log_ratio = _log_ratio(points.control_mean, points.effect)
    log_ratio = _log_ratio(points.control_mean, effect)
    heterogeneity = _spread_ratio(
        "heterogeneity", asked.heterogeneity, points.sd(log_ratio), points.sd(base_log_ratio)
    )
    if asked.heterogeneity is not None:
        unbounded = change.shift + change.heterogeneity * base_log_ratio
        _check_bending(points, log_ratio, unbounded, size=abs(math.log(ratio)))

    control_mean = points.mean(points.control_mean)
    achieved: Achieved = {
        "effect": (None, points.mean(effect)),
        "risk_ratio": (ratio, 1 + points.mean(effect) / control_mean),
        "heterogeneity": (asked.heterogeneity, heterogeneity),
    }
    se = points.se(effect - (ratio - 1) * points.control_mean) / control_mean
    targets = {RISK_RATIO: Value(ratio, se), LOG_RISK_RATIO: Value(math.log(ratio), se / ratio)}
    return Calibration(change, None, targets, achieved)


def _solve_ratio(
    points: BasePoints, asked: Adjustments, ratio: float, support: Support
) -> RatioChange:
    """The change under which the ratio of the arms' means is `ratio`."""
    control_mean = points.mean(points.control_mean)
    if asked.effect is not None:
        raise InputError('give "effect" or "risk_ratio", not both', "risk_ratio")
    if support.low < 0 or not control_mean > 0:
        raise InputError(
            "a risk ratio needs an outcome that is binary or never negative, with a mean above 0 "
            'under the control; use "effect"',
            "risk_ratio",
        )
    heterogeneity = 1.0 if asked.heterogeneity is None else asked.heterogeneity

    def ratio_at(shift: float) -> float:
        effect = _effect_after(RatioChange(shift, heterogeneity, support), points)
        return 1 + points.mean(effect) / control_mean

    least, most = support.low / control_mean, support.high / control_mean
    shift = None
    if least < ratio < most:
        shift = _solve(ratio_at, ratio, guess=math.log(ratio), scale=1.0)
    if shift is None:
        raise InputError(
            f"a risk ratio of {ratio:g} cannot be met: this outcome's must lie between "
            f"{least:.3g} and {most:.3g}",
            "risk_ratio",
        )
    return RatioChange(shift, heterogeneity, support)


def _effect_after(change: EffectChange, points: BasePoints) -> FloatArray:
    return change.treated_mean(points.control_mean, points.unscaled_effect) - points.control_mean


def _solve_effect(
    points: BasePoints, asked: Adjustments, asked_ate: float | None, support: Support
) -> EffectChange:
    """The change whose ATE is `asked_ate`, or else the mean of the unscaled effect."""
    t = points.unscaled_effect
    ate = points.mean(t) if asked_ate is None else asked_ate
    heterogeneity = 1.0 if asked.heterogeneity is None else asked.heterogeneity

    def ate_at(shift: float) -> float:
        return points.mean(_effect_after(EffectChange(shift, heterogeneity, support), points))

    # This would be the answer, were it not for the outcome's bounds.
    unbounded_shift = ate - heterogeneity * points.mean(t)
    scale = abs(ate) + points.sd(t) + points.sd(points.control_mean) + 1e-6
    shift = _solve(ate_at, ate, guess=unbounded_shift, scale=scale)
    if shift is None:
        control_mean = points.mean(points.control_mean)
        raise InputError(
            f"an effect of {ate:g} cannot be met: this outcome's effect must lie between "
            f"{support.low - control_mean:.3g} and {support.high - control_mean:.3g}",
            "effect",
        )
    change = EffectChange(shift, heterogeneity, support)

    # A number alone asks only for the ATE, and so any bending will do.
    asks_for_shape = asked.heterogeneity is not None or asked_ate is None
    if asks_for_shape:
        unbounded_effect = unbounded_shift + heterogeneity * t
        _check_bending(points, _effect_after(change, points), unbounded_effect, size=abs(ate))
    return change


def _check_bending(
    points: BasePoints, effect: FloatArray, unbounded_effect: FloatArray, size: float
) -> None:
    """Refuse effects that the bounds move by much of their spread, or with none, of their size."""
    bending = points.sd(effect - unbounded_effect)
    if bending > _MOST_BENDING * (points.sd(unbounded_effect) or size):
        raise InputError("these conditional effects would take the outcome out of its range")


def _solve_propensity(points: BasePoints, asked: Adjustments) -> PropensityChange:
    """The change whose prevalence is as asked, or else as it was."""
    prevalence = points.mean(points.propensity) if asked.prevalence is None else asked.prevalence
    selection = 1.0 if asked.selection is None else asked.selection
    base_logit = finite_logit(points.propensity)

    def prevalence_at(intercept: float) -> float:
        return points.mean(PropensityChange(intercept, selection).propensity(base_logit))

    intercept = _solve(prevalence_at, prevalence, guess=0.0, scale=1.0)
    if intercept is None:
        raise InputError(f"a prevalence of {prevalence:g} cannot be met", "prevalence")
    return PropensityChange(intercept, selection)


def _achieved_propensity(
    points: BasePoints, asked: Adjustments, change: PropensityChange | None
) -> Achieved:
    base_logit = finite_logit(points.propensity)
    propensity = points.propensity if change is None else change.propensity(base_logit)
    selection = _spread_ratio(
        "selection", asked.selection, points.sd(finite_logit(propensity)), points.sd(base_logit)
    )
    return {
        "prevalence": (asked.prevalence, points.mean(propensity)),
        "selection": (asked.selection, selection),
    }


def _spread_ratio(option: str, asked: float | None, sd_after: float, sd_before: float) -> float:
    """What the multiplier `option` achieved. Where there was no spread, only 0 and 1 make sense."""
    if sd_before:
        return sd_after / sd_before
    if asked is None:
        return 1.0
    if asked not in (0, 1):
        raise InputError(f"this law has no {option} to multiply by {asked:g}", option)
    return asked


def _solve(
    increasing: Callable[[float], float], target: float, guess: float, scale: float
) -> float | None:
    """Where an increasing function meets the target, or None if it never does."""
    from scipy.optimize import brentq

    if abs(increasing(guess) - target) <= _ROOT_PRECISION * max(abs(target), scale):
        return guess
    for width in scale * _BRACKET_WIDTHS:
        low, high = guess - width, guess + width
        if increasing(low) < target < increasing(high):
            root = brentq(lambda x: increasing(x) - target, low, high, xtol=_ROOT_PRECISION * scale)
            return float(root)
    return None
