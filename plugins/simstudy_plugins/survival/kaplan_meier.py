"""The `kaplan_meier` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    BoolArray,
    Estimand,
    Estimates,
    FloatArray,
    InputError,
    Request,
    Schema,
)
from simstudy_plugins.causal.working_models import fitted_terms
from simstudy_plugins.numerics import WorkingModel, design_of
from simstudy_plugins.survival.estimands import SurvivalEstimand
from simstudy_plugins.survival.estimator import (
    CURVE_ADVICE,
    SurvivalEstimator,
    arm_indicators,
    check_curve_estimand,
    comparison,
    robust_error,
)
from simstudy_plugins.survival.risk_sets import RiskSets, risk_sets_of
from simstudy_plugins.survival.weighting import RowWeights, WeightingOptions


@attrs.frozen(eq=False, slots=False)
class Curve:
    """One arm's product-limit curve. Arrays are `(replicates, n)`, sorted by time.

    With Y_i the weight of rows i, i + 1, ..., the curve just after row i is

        S_i = the product, over the events j <= i, of Y_(j+1) / Y_j

    Tied events need no care, since their factors multiply to 1 - d / Y.

    Attributes:
        risk_sets: Those of all the arms together.
        weights: The rows' weights, which are 0 outside the arm.
    """

    risk_sets: RiskSets
    weights: FloatArray

    @cached_property
    def survival(self) -> FloatArray:
        """S."""
        return (1 - self._hazard).cumprod(axis=1)

    def is_unknown_at(self, time: float) -> BoolArray:
        """Whether the arm's follow-up ends sooner, with its curve above 0, `(replicates,)`."""
        is_followed = np.vecdot(self.weights, self.risk_sets.time >= time) > 0
        is_unknown: BoolArray = ~is_followed & (self.survival[:, -1] > 0)
        return is_unknown

    def weighted_sum(self, widths: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The sum of widths times S, `(replicates,)`, and each row's effect on it.

        With R_j the part of that sum from row j on, the effect of row i is

            w_i (sum over the events j <= i of R_j w_j / (Y_j Y_(j+1))  -  d_i R_i / Y_(i+1))

        Without weights, the effects' squares add up to Greenwood's variance.
        """
        remaining = self.risk_sets.sums_from(widths * self.survival)
        per_survivor = np.zeros(remaining.shape)
        np.divide(remaining[:, :-1], self._at_risk[:, 1:], out=per_survivor[:, :-1])
        effects = self.risk_sets.sums_to(per_survivor * self._hazard)
        effects -= self.risk_sets.event * per_survivor
        effects *= self.weights
        return remaining[:, 0], effects

    @cached_property
    def _at_risk(self) -> FloatArray:
        """Y_i. Where nobody is left it is infinite, so that what is divided by it is 0."""
        at_risk = self.risk_sets.sums_from(self.weights)
        at_risk[at_risk == 0] = np.inf
        return at_risk

    @cached_property
    def _hazard(self) -> FloatArray:
        """d_i w_i / Y_i."""
        return self.risk_sets.event * self.weights / self._at_risk


@attrs.frozen(kw_only=True)
class KaplanMeier(SurvivalEstimator):
    """The difference between the arms' Kaplan-Meier curves, at a time or in their areas up to it.

    Its estimands are `survival_difference(t)` and `rmst_difference(t)`, with Greenwood's error.
    With a `propensity_model` the curves are weighted, as by Xie and Liu (2005).

    Attributes:
        se: For weighted curves. `sandwich` allows for fitting the propensity, and is the default
            for a `glm`. `weights_known` does not, and is the default for any other model.
    """

    weighting: WeightingOptions = WeightingOptions()
    se: Literal["sandwich", "weights_known"] | None = None

    def __attrs_post_init__(self) -> None:
        if self.se == "sandwich" and not self.weighting.is_parametric:
            raise InputError('a sandwich error needs "propensity_model: glm"', "se")

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        risk_sets, weights = risk_sets_of(batch), self.weighting.weights(batch)
        curves = [Curve(risk_sets, w) for w in risk_sets.sort(_arm_weights(batch, weights))]
        by_name = {}
        for estimand in request.estimands:
            assert isinstance(estimand, SurvivalEstimand)
            by_name[estimand.name] = self._difference(batch, estimand, curves, weights)
        return by_name

    def _difference(
        self, batch: Batch, estimand: SurvivalEstimand, curves: list[Curve], weights: RowWeights
    ) -> Estimates:
        assert estimand.time is not None
        risk_sets, target = risk_sets_of(batch), comparison(batch, estimand)
        arms, status = target.arms, target.status
        status.include(weights.status)
        for arm in arms:
            cause = f"{estimand.time:g} is past the last follow-up of {target.arm_name(arm)}"
            status.fail(curves[arm].is_unknown_at(estimand.time), cause)

        widths = estimand.summary.widths(risk_sets.time, estimand.time)
        treated_value, treated_effects = curves[target.treated].weighted_sum(widths)
        control_value, control_effects = curves[0].weighted_sum(widths)
        effects = risk_sets.unsort(treated_effects - control_effects)
        if weights.through_fit and self._error_kind == "sandwich":
            effects += weights.through_fit(effects)
        se, df = robust_error(batch, effects, partial(self._working_models, batch, weights, arms))
        return Estimates(
            treated_value - control_value,
            se,
            df,
            diagnostics={**weights.diagnostics},
            status=status,
        )

    def _working_models(
        self, batch: Batch, weights: RowWeights, arms: Sequence[int]
    ) -> list[WorkingModel]:
        """Each arm's weighted mean. Allowing for the propensity is much like regressing on it."""
        models = self.weighting.models if self._error_kind == "sandwich" else None
        design = design_of(fitted_terms(models, batch.schema), batch)
        mean_row = design.cross_product(np.ones(batch.shape)) / batch.n
        return [WorkingModel(design, _arm_weights(batch, weights)[arm], mean_row) for arm in arms]

    @property
    def _error_kind(self) -> str:
        if self.weighting.propensity_model is None:
            return "greenwood"
        return self.se or ("sandwich" if self.weighting.is_parametric else "weights_known")

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        self.columns(schema)
        if not asked:
            raise InputError(f"a censored time has no default estimand; {CURVE_ADVICE}")
        for estimand in asked:
            if not isinstance(estimand, SurvivalEstimand):
                raise InputError(
                    f'it cannot estimate "{estimand.name}"; {CURVE_ADVICE}', "estimand"
                )
            check_curve_estimand(estimand, schema)
        return asked

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return (*super().columns(schema), schema.role("treatment"), *self.weighting.columns(schema))

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        facts = [*self.weighting.describe(), f"se: {self._error_kind}"]
        if "cluster" in schema.roles:
            facts.append("errors by cluster")
        return facts

    def load(self) -> None:
        self.weighting.load()


def _arm_weights(batch: Batch, weights: RowWeights) -> FloatArray:
    """The rows' weights in each arm's curve, `(arms, replicates, n)`."""
    indicators = arm_indicators(batch)
    return indicators if weights.values is None else indicators * weights.values
