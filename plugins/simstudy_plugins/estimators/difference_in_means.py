"""The `difference_in_means` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Estimand, Estimates, FloatArray, InputError, Schema
from simstudy_plugins.causal import ArmMean, CausalEstimator, Population, Target
from simstudy_plugins.causal.estimator import total_influence
from simstudy_plugins.estimators.ols import Ols
from simstudy_plugins.numerics import StandardError
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE, cr1_error


@attrs.frozen(kw_only=True)
class DifferenceInMeans(CausalEstimator):
    """The arms' observed means, with no adjustment.

    Attributes:
        se: `welch` gives each arm its own variance (Welch, 1947), and `pooled` is Student's t
            for the two arms compared. With clusters the default is `cr2`, as for `ols`, and
            `cluster` is CR1.
    """

    populations = frozenset(Population)
    takes_several_arms = True

    se: Literal["welch", "pooled", "cr2", "cluster"] = "welch"

    def estimate(self, target: Target) -> Estimates:
        """With clusters, a contrast of unweighted means is least squares on the treatment."""
        is_cr2 = "cluster" in target.batch.schema.roles and self.se != "cluster"
        is_weighted = (
            target.batch.weights is not None or target.estimand.population is Population.CLUSTERS
        )
        if is_cr2 and not is_weighted and len(target.arms) == 2:
            self.check_arms(target, target.arms)
            return Ols(covariates=()).estimate(target)
        return super().estimate(target)

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        return target.observed_mean(arm)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
        if self.se == "cluster":
            return cr1_error(target.batch, total_influence(influences))
        if "cluster" in target.batch.schema.roles:
            return super().error(target, influences)
        # Each array is (arms, replicates).
        sizes = np.array([target.in_arm(arm).sum(axis=1) for arm in influences])
        target.status.fail((sizes < 2).any(axis=0), "an arm has one row, so it has no variance")
        squares = np.array([np.vecdot(x, x) for x in influences.values()]) / target.batch.n**2
        if self.se == "pooled":
            df = (sizes - 1).sum(axis=0)
            pooled_variance = (squares * sizes**2).sum(axis=0) / df
            return StandardError(np.sqrt(pooled_variance * (1 / sizes).sum(axis=0)), df)
        variances = squares * sizes / (sizes - 1)  # Of each arm's mean: s^2 / size.
        variance = variances.sum(axis=0)
        satterthwaite_df = variance**2 / (variances**2 / (sizes - 1)).sum(axis=0)
        return StandardError(np.sqrt(variance), satterthwaite_df)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        facts = super().describe(schema, estimands)
        if "cluster" not in schema.roles:
            if self.se in ("cr2", "cluster"):
                raise InputError(f'"se: {self.se}" needs data in clusters', "se")
            return [*facts, f"se: {self.se}"]
        if self.se == "pooled":
            raise InputError(f"a pooled error does not allow for clusters; {CLUSTER_ADVICE}", "se")
        return [*facts, "se: cluster" if self.se == "cluster" else "se: cr2"]

    @property
    def takes_padding(self) -> bool:
        return True
