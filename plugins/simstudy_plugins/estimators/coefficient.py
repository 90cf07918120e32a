"""One coefficient of a fitted regression, with a classical, robust or cluster-robust error."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, Batch, FitStatus, InputError, Schema
from simstudy_plugins.estimators.causal import CLUSTER_ADVICE
from simstudy_plugins.numerics.design import quadratic, times
from simstudy_plugins.numerics.glm import GlmFit, variance_function
from simstudy_plugins.numerics.influence import standard_error

Errors = Literal["classical", "robust", "hc0", "hc1", "hc2", "hc3", "cluster"]


def resolved_errors(asked: Errors | None, default: Errors, schema: Schema) -> Errors:
    """With clusters, any robust error is the cluster-robust one."""
    if "cluster" not in schema.roles:
        if asked == "cluster":
            raise InputError('"se: cluster" needs data in clusters', "se")
        return asked or default
    if asked == "classical":
        raise InputError(f"a classical error does not allow for clusters; {CLUSTER_ADVICE}", "se")
    return "cluster"


@attrs.frozen(slots=False)
class Inference:
    """`robust` is HC3 for a linear model and HC0 otherwise. `cluster` is Stata's CR1."""

    batch: Batch
    fit: GlmFit
    response: Array
    errors: Errors
    status: FitStatus

    @cached_property
    def _mean(self) -> Array:
        return self.fit.mean()

    @cached_property
    def residual_df(self) -> Array:
        df = np.broadcast_to(self.batch.n - self.fit.design.rank, len(self.batch)).astype(float)
        self.status.fail(df < 1, "singular design: there are no more rows than terms")
        return df

    @cached_property
    def _residuals(self) -> Array:
        """With the small-sample correction that the kind of error calls for."""
        fit, errors, n = self.fit, self.errors, self.batch.n
        residuals, is_linear = self.response - self._mean, fit.family == "linear"
        if errors == "hc1" or (errors == "cluster" and is_linear):
            return residuals * np.sqrt((n - (errors == "cluster")) / self.residual_df)[:, None]
        if errors in ("hc2", "hc3") or (errors == "robust" and is_linear):
            left = 1 - fit.design.leverage(fit.inverse) * variance_function(fit.family, self._mean)
            # A row with a term to itself is fitted exactly, and says nothing of the others.
            return np.where(
                left > 1e-9, residuals / (np.sqrt(left) if errors == "hc2" else left), 0
            )
        return residuals

    def coefficient(self, index: int, name: str, status: FitStatus) -> tuple[Array, Array]:
        """The coefficient of a row of the design (0 is the intercept), and its contrast."""
        contrast, aliased = self.fit.design.coefficient(index)
        cause = f"singular design: the other terms determine {name}"
        status.fail(np.broadcast_to(aliased, len(self.batch)), cause)
        return np.vecdot(contrast, self.fit.coefficients), contrast

    def influence(self, contrast: Array) -> Array:
        direction = self.batch.n * times(self.fit.inverse, contrast)
        return self.fit.design.linear(direction) * self._residuals

    def error(self, contrast: Array, influence: Array | None = None) -> tuple[Array, Array | None]:
        """The standard error and its degrees of freedom. A linear model gets t intervals."""
        is_linear, df = self.fit.family == "linear", self.residual_df
        if self.errors == "classical":
            dispersion = np.vecdot(self._residuals, self._residuals) / df if is_linear else 1
            return np.sqrt(
                dispersion * quadratic(self.fit.inverse, contrast)
            ), df if is_linear else None
        se, few = standard_error(
            self.batch, self.influence(contrast) if influence is None else influence
        )
        return se, df if few is None and is_linear else few
