"""The `difference_in_means` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Estimand, FloatArray, InputError, Schema
from simstudy_plugins.causal import ArmMean, CausalEstimator, Population, Target
from simstudy_plugins.numerics import StandardError
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE


@attrs.frozen(kw_only=True)
class DifferenceInMeans(CausalEstimator):
    """The arms' observed means, with no adjustment.

    Attributes:
        se: `welch` gives each arm its own variance (Welch, 1947), and `pooled` is Student's t.
    """

    populations = frozenset(Population)

    se: Literal["welch", "pooled"] = "welch"

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        return target.observed_mean(arm)

    def error(self, target: Target, influences: Mapping[int, FloatArray]) -> StandardError:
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
            return [*facts, f"se: {self.se}"]
        if self.se == "pooled":
            raise InputError(f"a pooled error does not allow for clusters; {CLUSTER_ADVICE}", "se")
        return facts
