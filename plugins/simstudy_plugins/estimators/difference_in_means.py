"""The `difference_in_means` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, InputError, Schema
from simstudy_plugins.estimators.causal import CLUSTER_ADVICE, ArmMean, CausalEstimator, Target


@attrs.frozen(kw_only=True, slots=False)
class DifferenceInMeans(CausalEstimator):
    """The arms' observed means, with Welch's t interval or Student's."""

    unsupported: ClassVar[tuple[str, ...]] = ()

    se: Literal["welch", "pooled"] = "welch"

    def arm_mean(self, target: Target, arm: int) -> ArmMean:
        return target.observed_mean(arm)

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if self.se == "pooled" and "cluster" in schema.roles:
            raise InputError(f"a pooled error does not allow for clusters; {CLUSTER_ADVICE}", "se")
        return super().describe(schema, estimands) or [f"se: {self.se}"]

    def error(self, target: Target, parts: Mapping[int, Array]) -> tuple[Array, Array | None]:
        if "cluster" in target.batch.schema.roles:
            return super().error(target, parts)
        sizes = np.array([target.in_arm(arm).sum(axis=1) for arm in parts])
        target.status.fail((sizes < 2).any(axis=0), "an arm has one row, so it has no variance")
        squares = np.array([np.vecdot(part, part) for part in parts.values()]) / target.batch.n**2
        if self.se == "pooled":
            df = (sizes - 1).sum(axis=0)
            return np.sqrt((squares * sizes**2).sum(axis=0) / df * (1 / sizes).sum(axis=0)), df
        variances = squares * sizes / (sizes - 1)
        total = variances.sum(axis=0)
        return np.sqrt(total), total**2 / (variances**2 / (sizes - 1)).sum(axis=0)
