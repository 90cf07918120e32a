"""A fitted regression's coefficients, with classical, robust or cluster-robust errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import Batch, FitStatus, FloatArray, InputError, Schema
from simstudy_plugins.numerics.clusters import clusters_of
from simstudy_plugins.numerics.cr2 import Cr2
from simstudy_plugins.numerics.glm import GlmFit, variance_function
from simstudy_plugins.numerics.influence import (
    CLUSTER_ADVICE,
    StandardError,
    cr1_error,
    standard_error,
)
from simstudy_plugins.numerics.rounding import predictor_rounding

ErrorKind = Literal["classical", "robust", "hc0", "hc1", "hc2", "hc3", "cluster", "cr2"]

#: A row whose leverage is this near to 1 has a term to itself, and says nothing of the others.
_FULL_LEVERAGE = 1e-9


def error_kind(asked: ErrorKind | None, default: ErrorKind, schema: Schema) -> ErrorKind:
    """The kind of error to use on these data. With clusters, any but `cluster` is `cr2`."""
    if "cluster" not in schema.roles:
        if asked in ("cluster", "cr2"):
            raise InputError(f'"se: {asked}" needs data in clusters', "se")
        return asked or default
    if asked == "classical":
        raise InputError(f"a classical error does not allow for clusters; {CLUSTER_ADVICE}", "se")
    return "cluster" if asked == "cluster" else "cr2"


class Coefficient(NamedTuple):
    """A term's coefficient, `(replicates,)`, which is `contrast` times the fit's own ones."""

    value: FloatArray
    contrast: FloatArray


@attrs.frozen(slots=False)
class Coefficients(ABC):
    """A fitted model's coefficients, in their terms' own units. A subclass gives their errors.

    Attributes:
        batch: The data.
        fit: The fitted model of the mean.
        response: Its response, `(replicates, n)`.
    """

    batch: Batch
    fit: GlmFit
    response: FloatArray

    def coefficient(self, index: int, name: str, status: FitStatus) -> Coefficient:
        """That of a row of the design, where 0 is the intercept. It fails where it is aliased."""
        contrast, is_aliased = self.fit.design.coefficient(index)
        cause = f"singular design: the other terms determine {name}"
        status.fail(np.broadcast_to(is_aliased & self.fit.design.is_finite, len(self.batch)), cause)
        return Coefficient(np.vecdot(contrast, self.fit.coefficients), contrast)

    @abstractmethod
    def error(self, coefficient: Coefficient, status: FitStatus) -> StandardError:
        """The coefficient's error. A replicate that has none fails in `status`."""

    @property
    def diagnostics(self) -> dict[str, FloatArray]:
        """The model's other parameters, each `(replicates,)`."""
        return {}

    def rounding_error(self, coefficient: Coefficient) -> FloatArray:
        """A bound on what rounding can do to the coefficient, in its units, `(replicates,)`."""
        design = self.fit.design
        direction = design.inverse_times(design.inverse, coefficient.contrast)
        per_unit = np.sqrt(design.sizes * np.vecdot(direction, coefficient.contrast))
        bound: FloatArray = per_unit * self._predictor_rounding
        return bound

    @cached_property
    def _predictor_rounding(self) -> FloatArray:
        return predictor_rounding(self.fit.family, self.response)


@attrs.frozen(slots=False)
class Inference(Coefficients):
    """The errors of a GLM's coefficients.

    With X the design, e the residuals and B the inverse information, the classical variance is
    the dispersion times B, and a robust one is B X' diag(e^2) X B with e adjusted for its kind.

    Attributes:
        kind: `robust` is HC3 for a linear model and HC0 otherwise. `cluster` is Stata's CR1,
            and `cr2` that of Bell and McCaffrey (2002), with Satterthwaite's degrees of freedom.
    """

    kind: ErrorKind

    def influence(self, coefficient: Coefficient) -> FloatArray:
        """Each row's influence on the coefficient, n c' B x e, `(replicates, n)`."""
        if self.kind == "cr2":
            return self.batch.n * self._cr2.weights(coefficient.contrast) * self._residuals
        direction = self.batch.n * self._direction(coefficient)
        return self.fit.design.linear_predictor(direction) * self._residuals

    def error(
        self, coefficient: Coefficient, status: FitStatus, influence: FloatArray | None = None
    ) -> StandardError:
        """The coefficient's error, or that of an estimate with another `influence`.

        Without clusters, a linear model has its residual degrees of freedom.
        """
        status.fail(self._residual_df < 1, "singular design: there are no more rows than terms")
        is_linear = self.fit.family == "linear"
        df = self._residual_df if is_linear else None
        if self.kind == "classical":
            variance = np.vecdot(self._direction(coefficient), coefficient.contrast)
            if is_linear:
                variance = (
                    variance * np.vecdot(self._residuals, self._residuals) / self._residual_df
                )
            return StandardError(np.sqrt(variance), df)
        if influence is None:
            influence = self.influence(coefficient)
        if self.kind == "cluster":
            return cr1_error(self.batch, influence)
        if self.kind == "cr2":
            clusters = clusters_of(self.batch)
            status.fail(clusters.counts < 2, "there is only one cluster")
            se = np.linalg.norm(clusters.totals(influence), axis=1) / self.batch.n
            return StandardError(se, self._cr2.df(coefficient.contrast))
        return StandardError(standard_error(self.batch, influence).se, df)

    def _direction(self, coefficient: Coefficient) -> FloatArray:
        """B c, `(replicates, p)`."""
        return self.fit.design.inverse_times(self.fit.inverse_information, coefficient.contrast)

    @cached_property
    def _cr2(self) -> Cr2:
        return Cr2.of(self.batch, self.fit)

    @cached_property
    def _residual_df(self) -> FloatArray:
        residual_df = self.batch.sizes - self.fit.design.rank
        return np.broadcast_to(residual_df, len(self.batch)).astype(float)

    @cached_property
    def _residuals(self) -> FloatArray:
        """With the small-sample correction of this kind of error. CR2 corrects the design."""
        fit, n, mean = self.fit, self.batch.sizes, self.fit.mean()
        residuals = self.batch.without_padding(self.response - mean)
        is_linear = fit.family == "linear"
        kind = "hc3" if self.kind == "robust" and is_linear else self.kind
        if kind == "hc1":
            return residuals * np.sqrt(n / self._residual_df)[:, None]
        if kind == "cluster" and is_linear:
            return residuals * np.sqrt((n - 1) / self._residual_df)[:, None]
        if kind in ("hc2", "hc3"):
            leverage = fit.design.leverage(fit.inverse_information) * variance_function(
                fit.family, mean
            )
            unexplained = np.where(leverage < 1 - _FULL_LEVERAGE, 1 - leverage, np.inf)
            return residuals / (np.sqrt(unexplained) if kind == "hc2" else unexplained)
        return residuals
