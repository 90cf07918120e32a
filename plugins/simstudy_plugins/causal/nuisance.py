"""Nuisance fits, made once a block and shared by every estimator that asks for the same one.

g(W)    = P(A = 1 | W)        the propensity, or with several arms P(A = a | W) for each
q(a, W) = E[Y | A = a, W]     the outcome's mean in arm a
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, overload

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    BoolArray,
    Dataset,
    FitStatus,
    FloatArray,
    InputError,
    IntArray,
    Learner,
    OptionGroup,
    Prediction,
    Schema,
    cached_on_batch,
    under,
)
from simstudy_plugins.causal.arms import has_arms
from simstudy_plugins.causal.shared_fits import (
    Propensities,
    Regression,
    fit_propensities,
    folds_by_arm,
    predict,
    unless_failed,
)
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.oracle import Oracle

#: The defaults where any learner is flexible.
FLEXIBLE_FOLDS, FLEXIBLE_CLIP = 5, 0.01


def adjustment_set(schema: Schema, covariates: tuple[str, ...] | None) -> tuple[str, ...]:
    """An estimator's own `covariates`, checked, or else the generator's."""
    if covariates is None:
        return schema.covariates
    with under("covariates"):
        schema.require(covariates)
        if schema.role("treatment") in covariates or schema.role("outcome") in covariates:
            raise InputError("the treatment and outcome cannot be covariates")
    return covariates


@attrs.frozen(kw_only=True)
class NuisanceOptions(OptionGroup):
    """The propensity and outcome models of an estimator.

    Take them as `models: NuisanceOptions`, in a class or a function, and call `models.fit`.

    Attributes:
        propensity_model: The learner of the propensity g, such as `glm` or `boosting`. With
            several arms `glm` is multinomial, and others fit each arm against the rest, rescaled.
        outcome_model: The learner of the outcome's mean q, which is fitted in each arm.
        pooled: Fit one outcome model to all the arms, with the treatment among its terms.
        covariates: The columns to adjust for, in place of the generator's.
        folds: The number of folds for cross-fitting, stratified by arm. The default is 1, which
            is none, for `glm` and `oracle`, and 5 with any other learner.
        repeats: How often to repeat the cross-fitting with new folds, and take medians.
        clip: Keep the propensity between this and 1 minus this. The default is 0 for `glm` and
            `oracle`, and 0.01 with any other learner.
        on_separation: `warn` keeps a fit with separation or a singular design.
    """

    propensity_model: Learner = Glm()
    outcome_model: Learner = Glm()
    pooled: bool = False
    covariates: tuple[str, ...] | None = None
    folds: Annotated[int, Between(1, 1000)] | None = None
    repeats: Annotated[int, Between(1, 1000)] = 1
    clip: Annotated[float, Between(0, 0.5)] | None = None
    on_separation: Literal["fail", "warn"] = "fail"

    def __attrs_post_init__(self) -> None:
        if self.repeats > 1 and self.fold_count == 1:
            raise InputError('"repeats" repeats the cross-fitting, so it needs "folds"', "repeats")

    @overload
    def fit(self, data: Batch, repeat: int | None = None) -> NuisanceFits: ...
    @overload
    def fit(self, data: Dataset, repeat: int | None = None) -> ReplicateFits: ...
    def fit(self, data: Batch | Dataset, repeat: int | None = None) -> NuisanceFits | ReplicateFits:
        """The fits on a block, or on a function's data set. Each is made when it is first read.

        An estimator that honours `repeats` passes each `repeat` in turn, from 0.
        """
        if repeat is None and self.repeats > 1:
            raise InputError('this estimator does not repeat its cross-fitting; remove "repeats"')
        if isinstance(data, Dataset):
            return ReplicateFits(self.fit(data.batch, repeat), data.position)
        fits = NuisanceFits(self, data, repeat or 0)
        if any(column.incomplete for column in data.schema.columns.values()):
            fits.status.fail(_is_incomplete(data, self), 'values are missing; add "missing: drop"')
        return fits

    @property
    def learners(self) -> dict[str, Learner]:
        """The models that the estimator has, by their option's name."""
        both = {"propensity_model": self.propensity_model, "outcome_model": self.outcome_model}
        return {name: learner for name, learner in both.items() if name not in self.omitted}

    @property
    def is_flexible(self) -> bool:
        """Whether any model is flexible, and so is cross-fitted by default."""
        return self.propensity_model.flexible or self.outcome_model.flexible

    @property
    def is_parametric(self) -> bool:
        """Whether every model has an influence function, and takes weights."""
        return self.propensity_model.parametric and self.outcome_model.parametric

    @property
    def takes_padding(self) -> bool:
        """Whether every model is `glm` or `oracle`, which leave a block's padding out."""
        return all(type(learner) in (Glm, Oracle) for learner in self.learners.values())

    @property
    def fold_count(self) -> int:
        """`folds`, or its default."""
        return self.folds or (FLEXIBLE_FOLDS if self.is_flexible else 1)

    @property
    def clip_at(self) -> float:
        """`clip`, or its default."""
        if self.clip is not None:
            return self.clip
        return FLEXIBLE_CLIP if self.is_flexible and "clip" not in self.omitted else 0.0

    def outcome_features(self, schema: Schema) -> tuple[str, ...]:
        """The columns that the outcome model may learn from."""
        covariates = adjustment_set(schema, self.covariates)
        return (*covariates, schema.role("treatment")) if self.pooled else covariates

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The columns that the models need. Raises `InputError` if they cannot take these data."""
        treatment, outcome = schema.role("treatment"), schema.role("outcome")
        covariates = adjustment_set(schema, self.covariates)
        regressions = {
            "propensity_model": (covariates, treatment),
            "outcome_model": (self.outcome_features(schema), outcome),
        }
        names = [treatment, outcome]
        for option, learner in self.learners.items():
            with under(option):
                names += learner.columns(schema, *regressions[option])
        return tuple(names)

    def describe(self) -> list[str]:
        """What was resolved, for `run` to print."""
        facts = [f"{option}: {learner.title}" for option, learner in self.learners.items()]
        facts.append(f"folds: {self.fold_count}")
        if self.covariates is not None:
            facts.insert(0, f"covariates: {', '.join(self.covariates)}")
        if "clip" not in self.omitted:
            facts.append(f"clip: {self.clip_at:g}")
        return facts


@cached_on_batch
def _is_incomplete(batch: Batch, options: NuisanceOptions) -> BoolArray:
    return np.asarray(batch.missing(options.columns(batch.schema)).any(axis=1))


@attrs.frozen(slots=False)
class NuisanceFits:
    """The nuisance fits on a block. Arrays are `(replicates, n)`, and NaN where a fit failed.

    Attributes:
        options: The models.
        batch: The data.
        repeat: Which repetition of the cross-fitting this is.
        status: The failures and warnings of the fits that have been read. Pass it to `Estimates`.
        by_cluster: Whether each row weighs one over the size of its cluster.
    """

    options: NuisanceOptions
    batch: Batch
    repeat: int = 0
    status: FitStatus = attrs.field(factory=FitStatus)
    by_cluster: bool = False

    @property
    def propensity(self) -> FloatArray:
        """g, clipped. For a dose, its mean given the covariates."""
        if self.batch.schema.arms:
            raise InputError("there are several arms, and this estimator has a propensity for two")
        return self.propensities

    @cached_property
    def propensities(self) -> FloatArray:
        """Each of several arms' clipped chance, `(arms, replicates, n)`, or else `propensity`."""
        return self._unless_failed(self._propensities.clipped)

    @property
    def unclipped(self) -> FloatArray:
        """`propensities` as the learner gave them."""
        return self._propensities.unclipped

    @property
    def is_unmoved(self) -> BoolArray | None:
        """Which of `propensities` lay within `clip` as they were. None if there is no `clip`."""
        return self._propensities.is_unmoved

    @property
    def clipped_share(self) -> FloatArray:
        """The share of the rows with a propensity that `clip` has moved, `(replicates,)`."""
        if not self.options.clip_at:
            return np.zeros(len(self.batch))
        return self._propensities.clipped_share

    @cached_property
    def _propensities(self) -> Propensities:
        regression = self.propensity_regression
        self.fit(regression)
        return fit_propensities(self.batch, regression, self.options.clip_at)

    @cached_property
    def propensity_regression(self) -> Regression:
        """What the propensity is fitted from, by which work that rests on it can be shared."""
        learner = self.options.propensity_model
        return self._regression("propensity model", learner, self._covariates, "treatment")

    def outcome_mean(self, arm: int) -> FloatArray:
        """q in an arm, by its code, for every row."""
        return self._unless_failed(self.outcome_fit(arm).values[0])

    @cached_property
    def marginal_outcome_mean(self) -> FloatArray:
        """E[Y | W], from the covariates alone."""
        learner = self.options.outcome_model
        fit = self.fit(self._regression("outcome model", learner, self._covariates, "outcome"))
        return self._unless_failed(fit.values[0])

    @cached_property
    def propensity_fit(self) -> Prediction:
        """The learner's own answer: g before clipping, with its influence if it has one."""
        return self.fit(self.propensity_regression)

    def outcome_fit(self, arm: int) -> Prediction:
        """The learner's own answer: q in an arm, with its influence if it has one."""
        schema, learner = self.batch.schema, self.options.outcome_model
        if not has_arms(schema):
            cause = f'the treatment "{schema.role("treatment")}" must have two values'
            self.status.fail(np.ones(len(self.batch), dtype=bool), cause)
        if not self.options.pooled:
            title = f"outcome model of {_members(schema, arm)}"
            return self.fit(self._regression(title, learner, self._covariates, "outcome", arm))
        features = self.options.outcome_features(schema)
        pooled = self.fit(self._regression("pooled outcome model", learner, features, "outcome"))
        if (joint := pooled.influence) is None:
            return Prediction([pooled.values[arm]], pooled.status)

        def influence(slopes: Sequence[FloatArray | None]) -> FloatArray:
            return joint([slopes[0] if k == arm else None for k in range(len(pooled.values))])

        return Prediction([pooled.values[arm]], pooled.status, influence)

    @cached_property
    def folds(self) -> IntArray:
        """Each row's fold, from 0."""
        return folds_by_arm(self.batch, self.options.fold_count, self.repeat)

    @property
    def _covariates(self) -> tuple[str, ...]:
        return adjustment_set(self.batch.schema, self.options.covariates)

    def _regression(
        self,
        title: str,
        learner: Learner,
        features: tuple[str, ...],
        role: str,
        arm: int | None = None,
    ) -> Regression:
        options = self.options
        is_random = options.fold_count > 1 or learner.flexible
        return Regression(
            title,
            learner,
            features,
            self.batch.schema.role(role),
            arm,
            options.fold_count,
            self.repeat if is_random else 0,
            options.on_separation == "warn",
            self.by_cluster,
        )

    def fit(self, regression: Regression) -> Prediction:
        """The block's fit of a regression, whose failures and warnings join `status`."""
        prediction = predict(self.batch, regression)
        self.status.include(prediction.status, f"{regression.title}: ")
        return prediction

    def _unless_failed(self, means: FloatArray) -> FloatArray:
        return unless_failed(means, self.status, self.batch)


def _members(schema: Schema, arm: int) -> str:
    """Those in an arm, for a message."""
    if schema.arms:
        return f'the arm "{schema.arms[arm]}"'
    return "the treated" if arm else "the controls"


@attrs.frozen
class ReplicateFits:
    """The nuisance fits on one data set. Arrays are `(n,)`. Reading a fit that failed raises."""

    _fits: NuisanceFits
    _position: int

    @property
    def propensity(self) -> FloatArray:
        """g, clipped."""
        return self._own(self._fits.propensity)

    @property
    def propensities(self) -> FloatArray:
        """Each of several arms' clipped chance, `(arms, n)`, or else `propensity`."""
        return self._own(self._fits.propensities)

    def outcome_mean(self, arm: int) -> FloatArray:
        """q in an arm, by its code, for every row."""
        return self._own(self._fits.outcome_mean(arm))

    @property
    def marginal_outcome_mean(self) -> FloatArray:
        """E[Y | W], from the covariates alone."""
        return self._own(self._fits.marginal_outcome_mean)

    @property
    def folds(self) -> IntArray:
        """Each row's fold, from 0."""
        return np.array(self._fits.folds[self._position])

    def _own(self, values: FloatArray) -> FloatArray:
        status = self._fits.status
        if failure := status.failures.get(self._position):
            raise ValueError(failure)
        if warning := status.warnings.get(self._position):
            warnings.warn(warning, stacklevel=3)
        return np.array(values[..., self._position, :])
