"""The options of estimators that fit a propensity model, an outcome model, or both."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, Between, InputError, Learner, Prediction, Schema, under
from simstudy_plugins.causal.nuisance import (
    FLEXIBLE_CLIP,
    FLEXIBLE_FOLDS,
    Nuisance,
    outcome_features,
)
from simstudy_plugins.estimators.causal import CausalEstimator, Target
from simstudy_plugins.learners.glm import Glm


@attrs.frozen(kw_only=True, slots=False)
class Adjusting(CausalEstimator):
    """`covariates` takes the place of the generator's."""

    covariates: tuple[str, ...] | None = None

    def adjusts_for(self, schema: Schema) -> tuple[str, ...]:
        if self.covariates is None:
            return schema.covariates
        with under("covariates"):
            schema.require(self.covariates)
            if {schema.role("treatment"), schema.role("outcome")} & {*self.covariates}:
                raise InputError("the treatment and outcome cannot be covariates")
        return self.covariates


@attrs.frozen(kw_only=True, slots=False)
class Modelled(Adjusting):
    folds: Annotated[int, Between(1, 1000)] | None = None
    repeats: Annotated[int, Between(1, 1000)] = 1
    on_separation: Literal["fail", "warn"] = "fail"

    @property
    def learners(self) -> dict[str, Learner]:
        names = (name for name in ("propensity_model", "outcome_model") if hasattr(self, name))
        return {name: getattr(self, name) for name in names}

    @property
    def is_flexible(self) -> bool:
        return any(learner.flexible for learner in self.learners.values())

    @property
    def is_parametric(self) -> bool:
        return all(learner.parametric for learner in self.learners.values())

    @property
    def fold_count(self) -> int:
        return self.folds or (FLEXIBLE_FOLDS if self.is_flexible else 1)

    @property
    def repeat_count(self) -> int:
        return self.repeats

    @property
    def takes_weights(self) -> bool:
        return self.is_parametric and self.fold_count == 1

    def load(self) -> None:
        for learner in self.learners.values():
            learner.load()

    def nuisance(self, target: Target) -> Nuisance:
        return Nuisance(
            target.batch,
            self.adjusts_for(target.batch.schema),
            self.fold_count,
            target.repeat,
            getattr(self, "pooled", False),
            self.on_separation == "warn",
            target.status,
            target.shares,
            "by cluster" * (target.estimand == "cluster_ate"),
        )

    def columns(self, schema: Schema) -> tuple[str, ...]:
        names, covariates = super().columns(schema), self.adjusts_for(schema)
        for key, learner in self.learners.items():
            is_outcome = key == "outcome_model"
            features = outcome_features(
                schema, covariates, is_outcome and getattr(self, "pooled", False)
            )
            with under(key):
                names += learner.columns(
                    schema, features, schema.role("outcome" if is_outcome else "treatment")
                )
        return names

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if self.repeats > 1 and self.fold_count == 1:
            raise InputError('"repeats" repeats the cross-fitting, so it needs "folds"', "repeats")
        if "cluster_ate" in estimands and not self.is_parametric:
            raise InputError(
                '"cluster_ate" needs weighted fits, so its models must be glm', "estimand"
            )
        models = [f"{key}: {learner.title}" for key, learner in self.learners.items()]
        own = [f"covariates: {', '.join(self.covariates)}"] if self.covariates is not None else []
        return [*own, *models, f"folds: {self.fold_count}", *super().describe(schema, estimands)]


@attrs.frozen(kw_only=True, slots=False)
class WithOutcomeModel(Modelled):
    outcome_model: Learner = Glm()
    pooled: bool = False

    def outcome_mean(self, target: Target, arm: int) -> Prediction:
        return self.nuisance(target).outcome_mean(self.outcome_model, arm)


@attrs.frozen
class Weights:
    """For one arm. `everyone` is the weight that each row would have if it were in that arm.

    `through_fit` takes terms that are proportional to the weights, and gives each row's effect
    on their sum through the fitted propensity.
    """

    everyone: Array
    own: Array
    through_fit: Callable[[Array], Array] | None


@attrs.frozen(kw_only=True, slots=False)
class WithPropensityModel(Modelled):
    propensity_model: Learner = Glm()
    clip: Annotated[float, Between(0, 0.5)] | None = None

    @property
    def clip_at(self) -> float:
        return FLEXIBLE_CLIP * self.is_flexible if self.clip is None else self.clip

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        return [*super().describe(schema, estimands), f"clip: {self.clip_at:g}"]

    def weights(self, target: Target, arm: int) -> Weights:
        """The weights that carry an arm over to the target population."""
        fit, clip = self.nuisance(target).propensity(self.propensity_model), self.clip_at
        key = "weights", id(fit), clip, target.estimand
        by_arm, diagnostics = target.batch.shared(key, lambda: _weights(target, fit, clip))
        target.diagnostics.update(diagnostics)
        cause = 'a propensity is 0 or 1, so a weight is infinite; set "clip"'
        target.status.fail(~np.isfinite(by_arm[arm].own.sum(axis=1)), cause)
        return by_arm[arm]


def _weights(
    target: Target, fit: Prediction, clip: float
) -> tuple[list[Weights], dict[str, Array]]:
    raw = fit.values[0]
    g = np.clip(raw, clip, 1 - clip) if clip else raw
    is_free = g == raw
    is_bounded = clip or 0 < raw.min() <= raw.max() < 1
    # For each arm: the weight, and the derivative of its logarithm in g.
    if target.estimand == "att":
        odds, share = g / (1 - g), target.treated_share
        forms = [(odds / share, lambda: 1 / (g * (1 - g))), (1 / share + 0 * g, lambda: 0 * g)]
    elif target.estimand == "ato":
        forms = [(g, lambda: 1 / g), (1 - g, lambda: -1 / (1 - g))]
    else:
        control, treated = 1 / (1 - g), 1 / g
        forms = [(control, lambda: control), (treated, lambda: -treated)]

    def for_arm(arm: int, weight: Array, slope: Callable[[], Array]) -> Weights:
        def through_fit(terms: Array) -> Array:
            assert fit.influence is not None
            slopes = terms * slope() * is_free if clip else terms * slope()
            return fit.influence([slopes if clip else np.where(terms == 0, 0, slopes)])

        own = weight * target.in_arm(arm) if is_bounded else np.where(target.in_arm(arm), weight, 0)
        return Weights(weight, target.weighted(own), through_fit if fit.influence else None)

    by_arm = [for_arm(arm, *form) for arm, form in enumerate(forms)]
    if target.batch.weights is not None:  # Resamples report no diagnostics.
        return by_arm, {}
    return by_arm, {
        "clipped_share": 1 - np.count_nonzero(is_free, axis=1) / g.shape[1],
        "effective_size": sum(x.own.sum(axis=1) ** 2 / np.vecdot(x.own, x.own) for x in by_arm),
    }
