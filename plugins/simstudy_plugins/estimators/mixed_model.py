"""The `mixed_model` estimator."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Batch, Estimand, FitStatus, FloatArray, Schema, cached_on_batch
from simstudy_plugins.estimators.coefficient_estimator import CoefficientEstimator, require_clusters
from simstudy_plugins.numerics import Coefficient, Family, StandardError, design_of
from simstudy_plugins.numerics.clusters import clusters_of
from simstudy_plugins.numerics.coefficients import Coefficients
from simstudy_plugins.numerics.random_intercept import RandomInterceptFit, fit_random_intercept
from simstudy_plugins.numerics.terms import Term


@attrs.frozen(kw_only=True)
class MixedModel(CoefficientEstimator):
    """A linear model with a random intercept for each cluster, by REML, on Satterthwaite's df.

        Y = X b + u[cluster] + e

    It is `lmer(Y ~ terms + (1 | cluster))` in R's lmerTest. By default it gives the treatment's
    coefficient as `ate`. Rows carry `cluster_variance`, which may be 0, and `residual_variance`.
    """

    defaults_to_ate = True

    def fit_model(self, batch: Batch, terms: tuple[Term, ...], response: str) -> Coefficients:
        fit = _fit(batch, terms, response)
        return _FixedEffects(batch, fit.fixed, batch[response], fit)

    def resolved_family(self, schema: Schema) -> Family:
        return "linear"

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        cluster = require_clusters(schema)
        (formula,) = super().describe(schema, estimands)
        return [f"{formula} + (1 | {cluster})", "REML", "df: Satterthwaite"]

    @property
    def takes_padding(self) -> bool:
        return True


@cached_on_batch
def _fit(batch: Batch, terms: tuple[Term, ...], response: str) -> RandomInterceptFit:
    return fit_random_intercept(design_of(terms, batch), batch[response], clusters_of(batch))


@attrs.frozen(slots=False)
class _FixedEffects(Coefficients):
    model: RandomInterceptFit

    def error(self, coefficient: Coefficient, status: FitStatus) -> StandardError:
        return self.model.error(coefficient.contrast)

    @property
    def diagnostics(self) -> dict[str, FloatArray]:
        return {
            "cluster_variance": self.model.cluster_variance,
            "residual_variance": self.model.residual_variance,
        }
