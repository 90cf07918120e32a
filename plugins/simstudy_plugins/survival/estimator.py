"""What the estimators for a censored time share: their checks, and errors from rows' effects.

A row's effect on an estimate is w d(estimate) / dw, where w is the row's weight. The sum of the
effects' squares is the variance by the infinitesimal jackknife.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Estimator,
    FitStatus,
    FloatArray,
    InputError,
    Schema,
    cached_on_batch,
    under,
)
from simstudy_plugins.causal import ATE, CausalEstimand, Target
from simstudy_plugins.causal.arms import arm_count, has_arms, treated_code
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.causal.estimator import check_clusters
from simstudy_plugins.numerics.clusters import clusters_of
from simstudy_plugins.numerics.influence import (
    StandardError,
    WorkingModel,
    cr1_error,
    standard_error,
)
from simstudy_plugins.survival.estimands import SurvivalEstimand

#: The end of a refusal by an estimator that compares curves.
CURVE_ADVICE = 'write "estimand: survival_difference(t)" or "rmst_difference(t)", with a time for t'


class SurvivalEstimator(Estimator):
    """An estimator whose outcome is the time to an event, or to censoring."""

    @property
    def takes_censoring(self) -> bool:
        """It does."""
        return True

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """The time, the event and any cluster. It refuses data that have no event."""
        if "event" not in schema.roles:
            raise InputError(
                "it needs a time to an event; a declared law takes "
                '"outcome: {time: T, censoring: C}", and a table "outcome: {time: t, event: died}"'
            )
        roles = ("outcome", "event", "cluster")
        return tuple(schema.role(role) for role in roles if role in schema.roles)


def arm_of(estimand: SurvivalEstimand | ModelRatio, schema: Schema) -> int:
    """The code of the arm that the estimand sets against the control, which is 0."""
    return treated_code(_same_arms(estimand), schema)


def require_arms(schema: Schema) -> None:
    """Refuse a treatment that is a dose."""
    if not has_arms(schema):
        raise InputError(
            f'it compares arms, and the treatment "{schema.role("treatment")}" is a dose; '
            "cox gives its hazard ratio"
        )


def check_curve_estimand(estimand: SurvivalEstimand, schema: Schema) -> None:
    """Refuse a contrast of curves that lacks its time or its arms."""
    with under("estimand"):
        if estimand.time is None:
            raise InputError(f'"{estimand.name}" needs a time, as in "{estimand.name}(36)"')
        require_arms(schema)
        arm_of(estimand, schema)


def check_strata(strata: tuple[str, ...], schema: Schema) -> None:
    """Refuse columns that cannot divide the rows into strata."""
    with under("strata"):
        schema.require(strata)
        for role in ("treatment", "outcome", "event"):
            if schema.roles.get(role) in strata:
                raise InputError(f'the {role} "{schema.role(role)}" cannot define strata')
        for name in strata:
            if schema.columns[name].width:
                raise InputError(f'"{name}" is a vector, so it cannot define strata')


@cached_on_batch
def arm_indicators(batch: Batch) -> FloatArray:
    """1(A = a) for each arm a, `(arms, replicates, n)`."""
    codes = np.arange(arm_count(batch.schema))
    indicators: FloatArray = (batch.treatment == codes[:, None, None]).astype(float)
    return indicators


def data_status(batch: Batch, arms: Sequence[int] = ()) -> FitStatus:
    """Fails the replicates that have nothing to analyse, or nobody in one of `arms`."""
    target = Target(batch, ATE)
    status = target.status
    status.fail(batch.outcome.min(axis=1) < 0, "a time is negative")
    for arm in arms:
        status.fail(target.in_arm(arm).sum(axis=1) == 0, f"{target.arm_name(arm)} is empty")
    status.fail(batch.role("event").sum(axis=1) == 0, "there are no events")
    if "cluster" in batch.schema.roles:
        status.fail(clusters_of(batch).counts < 2, "there is only one cluster")
    return status


def comparison(batch: Batch, estimand: SurvivalEstimand | ModelRatio) -> Target:
    """The two arms that an estimand compares, with a status that fails data which cannot."""
    arms = (arm_of(estimand, batch.schema), 0) if has_arms(batch.schema) else ()
    target = Target(batch, _same_arms(estimand), status=data_status(batch, arms))
    if "cluster" in batch.schema.roles:
        check_clusters(target)
    return target


def _same_arms(estimand: SurvivalEstimand | ModelRatio) -> CausalEstimand:
    return attrs.evolve(ATE, name=estimand.name, arm=estimand.arm)


def robust_error(
    batch: Batch,
    effects: FloatArray,
    working_models: Callable[[], list[WorkingModel]],
    is_plain: bool = False,
) -> StandardError:
    """An estimate's error from the rows' effects on it, `(replicates, n)`.

    Clusters' totals are corrected for their leverage in the `working_models`, or if `is_plain`
    only by G / (G - 1).
    """
    influence = batch.n * effects
    if "cluster" not in batch.schema.roles:
        return standard_error(batch, influence)
    if is_plain:
        return cr1_error(batch, influence)
    return standard_error(batch, influence, models=working_models())
