"""The `matching` estimator, after Abadie and Imbens (2006, 2011)."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, Count, Estimates, InputError, Learner, Schema
from simstudy_plugins.causal.contrasts import CONTRASTS
from simstudy_plugins.estimators.causal import CLUSTER_ADVICE, Target
from simstudy_plugins.estimators.modelled import Modelled
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.rowwise import standardiser


@attrs.frozen
class _Arm:
    """An arm's rows, gathered at their distinct points so that ties cost nothing."""

    rows: Array
    point: Array
    counts: Array
    tree: Any

    @classmethod
    def of(cls, x: Array, rows: Array) -> _Arm:
        from scipy.spatial import KDTree

        own = np.ascontiguousarray(x[rows])
        keys = own.view(f"V{own.strides[0]}").ravel()
        _, first, point, counts = np.unique(keys, True, True, True)
        return cls(rows, point, counts, KDTree(own[first]))

    def total(self, values: Array) -> Array:
        return np.bincount(self.point, values)

    def nearest(self, queries: Array, wanted: int) -> tuple[Array, Array]:
        """Pairs of a query and a point: its `wanted` nearest rows, and all that tie with them."""
        pairs, open_, reach = [], np.arange(len(queries)), wanted + 1
        while len(open_):
            reach = min(reach, len(self.counts))
            distances, points = self.tree.query(queries[open_], list(range(1, reach + 1)))
            last = (self.counts[points].cumsum(axis=1) < wanted).sum(axis=1).clip(max=reach - 1)
            is_near = (
                distances <= np.take_along_axis(distances, last[:, None], 1) * (1 + 1e-9) + 1e-12
            )
            is_done = ~is_near[:, -1] | (reach == len(self.counts))
            query, rank = np.nonzero(is_near & is_done[:, None])
            pairs.append((open_[query], points[query, rank]))
            open_, reach = open_[~is_done], 4 * reach
        query, point = map(np.concatenate, zip(*pairs))
        return query, point

    def moments(self, pairs: tuple[Array, Array], values: Array) -> tuple[Array, Array, Array]:
        """For each query: how many rows it is matched to, and their values' mean and variance."""
        query, point = pairs
        centre = values.mean()
        size, total, squares = (
            np.bincount(query, self.total((values - centre) ** power)[point]) for power in (0, 1, 2)
        )
        return size, centre + total / size, np.maximum(squares / size - (total / size) ** 2, 0)


@attrs.frozen(kw_only=True, slots=False)
class Matching(Modelled):
    """Nearest neighbours with replacement, with every tie kept, as in R's Matching package.

    The variance is [sum (t_i - t)^2 + sum c_i s_i^2] / N^2. Here t_i is a row's matched effect,
    c_i grows with its use as a match, and s_i^2 comes from its nearest rows in its own arm.
    """

    unsupported: ClassVar[tuple[str, ...]] = ("ato", "cluster_ate", *CONTRASTS)

    distance: Literal["covariates", "propensity"] = "covariates"
    propensity_model: Learner = Glm()
    neighbors: Count = 1
    bias_correction: bool = False
    se: Literal["heteroskedastic", "homoskedastic"] = "heteroskedastic"

    @property
    def learners(self) -> dict[str, Learner]:
        return super().learners if self.distance == "propensity" else {}

    @property
    def takes_weights(self) -> bool:
        return False

    def load(self) -> None:
        import scipy.spatial  # noqa: F401

        super().load()

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return super().columns(schema) + self.adjusts_for(schema)

    def describe(self, schema: Schema, estimands: tuple[str, ...]) -> list[str]:
        if "cluster" in schema.roles:
            raise InputError(f"matching's errors do not allow for clusters; {CLUSTER_ADVICE}")
        if self.propensity_model != Glm() and self.distance != "propensity":
            raise InputError('a propensity model needs "distance: propensity"', "propensity_model")
        facts = [f"distance: {self.distance}", f"neighbors: {self.neighbors}", f"se: {self.se}"]
        return super().describe(schema, estimands) + facts

    def estimate(self, target: Target) -> Estimates:
        batch = target.batch
        self.check_arms(target, (0, 1))
        target.status.fail(
            np.minimum(*(target.in_arm(a).sum(axis=1) for a in (0, 1))) < 2, "an arm has one row"
        )
        covariates = batch.matrix(self.adjusts_for(batch.schema))
        points = covariates
        if self.distance == "propensity":
            points = self.nuisance(target).propensity(self.propensity_model).values[0][:, None]
        found = np.full((2, len(batch)), np.nan)
        for row in sorted(set(range(len(batch))) - set(target.status.failures)):
            x = (
                standardiser(points[row].T)(points[row].T) + 0.0
                if points.shape[1]
                else np.zeros((batch.n, 1))
            )
            arms = [_Arm.of(x, np.flatnonzero(target.in_arm(arm)[row])) for arm in (0, 1)]
            found[:, row] = self._match(
                arms, covariates[row].T, target.outcome[row], target.estimand == "att"
            )
        return Estimates(found[0], found[1], status=target.status)

    def _match(
        self, arms: list[_Arm], covariates: Array, y: Array, is_att: bool
    ) -> tuple[float, float]:
        effects, spreads, reuse = [], [], np.zeros(len(y))
        for sign, own, other in [(1, arms[1], arms[0]), (-1, arms[0], arms[1])][: 2 - is_att]:
            query, point = pairs = other.nearest(own.tree.data, self.neighbors)
            size = np.bincount(query, other.counts[point])
            uses, squared = (
                np.bincount(point, (own.counts / size**power)[query], len(other.counts))[
                    other.point
                ]
                for power in (1, 2)
            )
            reuse[other.rows] = uses**2 - squared + (0 if is_att else 2 * uses)
            residual = y - _fitted(covariates, y, other.rows, uses) if self.bias_correction else y
            _, mean, variance = other.moments(pairs, residual[other.rows])
            effects.append(sign * (residual[own.rows] - mean[own.point]))
            spreads.append(variance[own.point])
        effect = np.concatenate(effects)
        deviations = ((effect - effect.mean()) ** 2).sum()
        noise = np.full(len(y), (deviations + np.concatenate(spreads).sum()) / (2 * len(effect)))
        for arm in arms[: 2 - is_att] if self.se == "heteroskedastic" else ():
            size, _, variance = arm.moments(arm.nearest(arm.tree.data, 2), y[arm.rows])
            noise[arm.rows] = (variance * size / (size - 1))[arm.point]
        return effect.mean(), np.sqrt(deviations + reuse @ noise) / len(effect)


def _fitted(covariates: Array, y: Array, rows: Array, weights: Array) -> Array:
    """A linear regression on the matches, each weighted by its use, predicted for every row."""
    x = np.column_stack([np.ones(len(y)), standardiser(covariates)(covariates)])
    root = np.sqrt(weights)
    return x @ np.linalg.lstsq(x[rows] * root[:, None], y[rows] * root, rcond=1e-9)[0]
