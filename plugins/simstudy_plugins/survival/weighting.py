"""The weights of a survival analysis, and their part in its error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    FitStatus,
    FloatArray,
    InputError,
    Learner,
    OptionGroup,
    Schema,
)
from simstudy_plugins.causal import ATE, NuisanceFits, Target, inverse_probability_weights
from simstudy_plugins.causal.arms import arm_count, has_arms
from simstudy_plugins.estimators.ipw import PropensityOptions


@attrs.frozen(eq=False)
class RowWeights:
    """The rows' weights in a fit.

    Attributes:
        values: `(replicates, n)`, or None if every row weighs 1.
        through_fit: For weights from a fitted propensity. From each row's effect on an estimate
            with the weights held fixed, to its effect through that fit. Both are `(replicates, n)`.
        status: The replicates whose weights could not be had.
        diagnostics: Numbers for the results, each `(replicates,)`.
    """

    values: FloatArray | None = None
    through_fit: Callable[[FloatArray], FloatArray] | None = None
    status: FitStatus = attrs.field(factory=FitStatus)
    diagnostics: dict[str, FloatArray] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class WeightingOptions(OptionGroup):
    """Inverse probability weighting, which is off until a `propensity_model` is given.

    Attributes:
        propensity_model: The learner of each row's chance of its own arm, such as `glm`. Rows then
            weigh one over that chance. By default they are not weighted.
        covariates: The propensity model's columns, in place of the generator's.
        folds: The number of folds for cross-fitting it. The default is 1, which is none, for `glm`
            and `oracle`, and 5 with any other learner.
        clip: Keep the propensity between this and 1 minus this. The default is 0 for `glm` and
            `oracle`, and 0.01 with any other learner.
        on_separation: `warn` keeps a propensity model with separation or a singular design.
    """

    propensity_model: Learner | None = None
    covariates: tuple[str, ...] | None = None
    folds: Annotated[int, Between(1, 1000)] | None = None
    clip: Annotated[float, Between(0, 0.5)] | None = None
    on_separation: Literal["fail", "warn"] | None = None

    def __attrs_post_init__(self) -> None:
        if self.propensity_model is not None:
            return
        for option, value in attrs.asdict(self).items():
            if value is not None:
                mend = 'add "propensity_model: glm", or remove it'
                raise InputError(f'"{option}" belongs to a propensity model; {mend}', option)

    @property
    def models(self) -> PropensityOptions | None:
        """The same options as `ipw` has them, so that the two share their fit."""
        if self.propensity_model is None:
            return None
        return PropensityOptions(
            propensity_model=self.propensity_model,
            covariates=self.covariates,
            folds=self.folds,
            clip=self.clip,
            on_separation=self.on_separation or "fail",
        )

    @property
    def is_parametric(self) -> bool:
        """Whether there is a propensity model whose fit an error can allow for."""
        return self.propensity_model is not None and self.propensity_model.parametric

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The columns that the model needs. Raises `InputError` if it cannot take these data."""
        if self.models is None:
            return ()
        if not has_arms(schema):
            cause = f'weighting needs arms, and "{schema.role("treatment")}" is a dose'
            raise InputError(cause, "propensity_model")
        names = self.models.columns(schema)
        if schema.role("event") in names:
            raise InputError(f'it cannot learn from "{schema.role("event")}"', "propensity_model")
        return names

    def describe(self) -> list[str]:
        """What was resolved, for `run` to print."""
        return self.models.describe() if self.models else []

    def load(self) -> None:
        """Import the learner's libraries."""
        if self.propensity_model is not None:
            self.propensity_model.load()

    def weights(self, batch: Batch) -> RowWeights:
        """The inverse probability weights of a block."""
        if self.models is None:
            return RowWeights()
        target = Target(batch, ATE)
        fits = NuisanceFits(self.models, batch, status=target.status)
        arms = range(arm_count(batch.schema))
        by_arm = [inverse_probability_weights(target, fits.propensities, arm) for arm in arms]
        values = np.sum([weights.observed for weights in by_arm], axis=0)
        values[list(target.status.failures)] = 1  # A NaN would stop the block's linear algebra.

        def through_fit(effects: FloatArray) -> FloatArray:
            total = np.zeros(batch.shape)
            for arm, weights in enumerate(by_arm):
                total += weights.fit_influence(fits, effects * target.in_arm(arm))
            return total

        return RowWeights(values, through_fit, target.status, {"clipped_share": fits.clipped_share})
