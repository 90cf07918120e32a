"""What the treatment-effect estimators share.

Each gives the mean of one arm over a target population, with its influence function. The
contrast, its delta-method error, repeated cross-fitting and the checks are written here, once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import ClassVar

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Batch,
    Estimates,
    Estimator,
    FitStatus,
    InputError,
    Request,
    Schema,
    suggest,
    under,
)
from simstudy_plugins.causal.contrasts import CONTRASTS, DIFFERENCE, DIFFERENCES
from simstudy_plugins.causal.nuisance import in_arm
from simstudy_plugins.numerics.influence import cluster_sizes, standard_error

CLUSTER_ADVICE = 'add "clusters: ignore" to use it as if rows were independent'


def mean(values: Array) -> Array:
    """Over rows, as a column."""
    return values.sum(axis=1, keepdims=True) / values.shape[1]


@attrs.frozen
class ArmMean:
    """`value` is a column. `fitted` are conditional means, where the estimator has them."""

    value: Array
    influence: Callable[[], Array] | None
    fitted: Array | None = None


@attrs.frozen(slots=False)
class Target:
    """A block, and the population that an estimand averages over."""

    batch: Batch
    estimand: str
    repeat: int = 0
    status: FitStatus = attrs.field(factory=FitStatus)
    diagnostics: dict[str, Array] = attrs.field(factory=dict)

    @property
    def outcome(self) -> Array:
        return self.batch.role("outcome")

    def in_arm(self, arm: int) -> Array:
        return in_arm(self.batch, arm)

    @cached_property
    def shares(self) -> Array | None:
        if self.estimand != "cluster_ate":
            return self.batch.weights
        weights = 1 / cluster_sizes(self.batch)
        return weights / mean(weights)

    def weighted(self, values: Array) -> Array:
        """Times each row's share: its copies in a resample, or one over its cluster's size."""
        return values if self.shares is None else values * self.shares

    @cached_property
    def treated_share(self) -> Array:
        return mean(self.weighted(self.in_arm(1)))

    @cached_property
    def population(self) -> Array:
        """Weights with mean 1."""
        if self.estimand == "att":
            return self.weighted(self.in_arm(1)) / self.treated_share
        return self.weighted(self.batch.shared("ones", lambda: np.ones(self.batch.shape)))

    def weighted_mean(self, weights: Array) -> ArmMean:
        """The outcome's mean under fixed weights."""
        weights = weights / mean(weights)
        value = np.vecdot(weights, self.outcome)[:, None] / self.batch.n
        return ArmMean(value, lambda: weights * (self.outcome - value))

    def observed_mean(self, arm: int) -> ArmMean:
        return self.weighted_mean(self.weighted(self.in_arm(arm)))


@attrs.frozen(kw_only=True, slots=False)
class CausalEstimator(Estimator):
    default_estimand: ClassVar[str] = "ate"
    unsupported: ClassVar[tuple[str, ...]] = ("ato",)
    takes_doses: ClassVar[bool] = False

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        """An estimator gives this, or else its own `estimate`."""
        raise NotImplementedError

    def error(self, target: Target, parts: Mapping[int, Array]) -> tuple[Array, Array | None]:
        """The standard error and degrees of freedom, from each arm's part of the influence."""
        return standard_error(
            target.batch, sum(list(parts.values())[1:], next(iter(parts.values())))
        )

    @property
    def repeat_count(self) -> int:
        return 1

    @property
    def takes_weights(self) -> bool:
        return True

    def estimands(self, schema: Schema, asked: tuple[str, ...]) -> tuple[str, ...]:
        return asked or (self.default_estimand,)

    def columns(self, schema: Schema) -> tuple[str, ...]:
        cluster = filter(None, [schema.roles.get("cluster")])
        return (schema.role("treatment"), schema.role("outcome"), *cluster)

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        self.columns(schema)
        treatment, outcome = (
            schema.columns[schema.role(role)] for role in ("treatment", "outcome")
        )
        if len(outcome.labels) > 2 or len(treatment.labels) > 2:
            raise InputError("the treatment and outcome must each be numbers, or two categories")
        if treatment.kind == "real" and not self.takes_doses:
            raise InputError(f'the treatment "{schema.role("treatment")}" must have two values')
        known = [name for name in (*DIFFERENCES, *CONTRASTS) if name not in self.unsupported]
        with under("estimand"):
            for name in estimands:
                is_declared = name in (schema.estimands or ()) and name not in self.unsupported
                if name not in known and not is_declared:
                    raise InputError(f'it cannot estimate "{name}"{suggest(name, known)}')
                if name == "cluster_ate" and "cluster" not in schema.roles:
                    raise InputError('"cluster_ate" needs data in clusters')
        return ["errors by cluster"] * ("cluster" in schema.roles)

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        found = {}
        for estimand in request.estimands:
            repeats = [self.estimate(Target(batch, estimand, i)) for i in range(self.repeat_count)]
            found[estimand] = repeats[0] if len(repeats) == 1 else _median(repeats)
        return found

    def estimate(self, target: Target) -> Estimates:
        batch, contrast = target.batch, CONTRASTS.get(target.estimand, DIFFERENCE)
        self.check_arms(target, contrast.arms)
        arms = {arm: self.arm_mean(target, arm) for arm in contrast.arms}
        means = [each.value for each in arms.values()]
        value, se, df = contrast.value(*means)[:, 0], None, None
        if "ratio" in target.estimand:
            cause = f"an arm's mean is out of range for the {target.estimand.replace('_', ' ')}"
            target.status.fail(
                ~np.isfinite(np.log(value) if target.estimand[0] != "l" else value), cause
            )
        influences = {arm: each.influence for arm, each in arms.items() if each.influence}
        if batch.weights is None and len(influences) == len(arms):
            slopes = dict(zip(arms, contrast.gradient(*means)))
            se, df = self.error(
                target, {arm: slopes[arm] * each() for arm, each in influences.items()}
            )
        fitted = [each.fitted for each in arms.values() if each.fitted is not None]
        extra = (lambda i: {"effects": fitted[0][i] - fitted[1][i]}) if len(fitted) == 2 else None
        return Estimates(
            value, se, df, diagnostics=target.diagnostics, extra=extra, status=target.status
        )

    def check_arms(self, target: Target, arms: tuple[int, ...]) -> None:
        batch, name = target.batch, target.batch.schema.role("treatment")
        if not batch.schema.columns[name].is_binary:
            is_constant = np.broadcast_to(np.ptp(batch[name], axis=1) == 0, len(batch))
            target.status.fail(is_constant, "an arm is empty: everyone has the same treatment")
            if not self.takes_doses:
                target.status.fail(~is_constant, f'the treatment "{name}" has more than two values')
            return
        for arm in arms:
            is_empty = (
                target.treated_share[:, 0] == 0 if arm else target.treated_share[:, 0] > 1 - 1e-12
            )
            target.status.fail(is_empty, f"the {'treated' if arm else 'control'} arm is empty")


def _median(repeats: list[Estimates]) -> Estimates:
    """Repeated cross-fitting, combined by medians as in Chernozhukov et al. (2018)."""
    first, values = repeats[0], np.array([each.value for each in repeats])
    value, se = np.median(values, axis=0), None
    if first.se is not None:
        variances = np.array([each.se for each in repeats]) ** 2 + (values - value) ** 2
        se = np.sqrt(np.median(variances, axis=0))
    for each in repeats[1:]:
        first.status.include(each.status)
    diagnostics = {
        k: np.mean([x.diagnostics[k] for x in repeats], axis=0) for k in first.diagnostics
    }
    return attrs.evolve(first, value=value, se=se, diagnostics=diagnostics)
