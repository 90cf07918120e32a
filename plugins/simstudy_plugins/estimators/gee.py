"""The `gee` estimator."""

from __future__ import annotations

from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Batch, Estimand, FitStatus, FloatArray, Schema, cached_on_batch
from simstudy_plugins.estimators.coefficient_estimator import GlmEstimator, require_clusters
from simstudy_plugins.numerics import Coefficient, Family, Inference, StandardError, design_of
from simstudy_plugins.numerics.clusters import clusters_of
from simstudy_plugins.numerics.coefficients import Coefficients
from simstudy_plugins.numerics.exchangeable import ExchangeableFit, fit_exchangeable
from simstudy_plugins.numerics.terms import Term


@attrs.frozen(kw_only=True)
class Gee(GlmEstimator):
    """Generalised estimating equations, with an exchangeable correlation within clusters.

    It is `geeglm(corstr = "exchangeable")` in R's geepack. A linear one gives the treatment's
    coefficient as `ate` by default, and otherwise its estimands are those of `regression`. Rows
    carry `working_correlation` and `dispersion`.

    Attributes:
        se: `cr2` corrects the sandwich for few clusters (Kauermann and Carroll, 2001), on
            Satterthwaite's degrees of freedom. `robust` is the plain one, with a normal interval.
    """

    defaults_to_ate = True

    se: Literal["cr2", "robust"] = "cr2"

    def fit_model(self, batch: Batch, terms: tuple[Term, ...], response: str) -> Coefficients:
        fit = _fit(batch, terms, response, self.resolved_family(batch.schema))
        kind: Literal["cr2", "hc0"] = "cr2" if self.se == "cr2" else "hc0"
        sandwich = Inference(batch, fit.whitened, fit.whitened_residuals, kind)
        return _MarginalEffects(batch, fit.marginal, batch[response], fit, sandwich)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        cluster = require_clusters(schema)
        formula = super().describe(schema, estimands)
        return [*formula, f"exchangeable within {cluster}", f"se: {self.se}"]

    @property
    def takes_padding(self) -> bool:
        return True


@cached_on_batch
def _fit(batch: Batch, terms: tuple[Term, ...], response: str, family: Family) -> ExchangeableFit:
    return fit_exchangeable(design_of(terms, batch), batch[response], family, clusters_of(batch))


@attrs.frozen(slots=False)
class _MarginalEffects(Coefficients):
    model: ExchangeableFit
    sandwich: Inference

    def error(self, coefficient: Coefficient, status: FitStatus) -> StandardError:
        if self.sandwich.kind == "cr2":
            return self.sandwich.error(coefficient, status)
        totals = clusters_of(self.batch).totals(self.sandwich.influence(coefficient))
        return StandardError(np.linalg.norm(totals, axis=1) / self.batch.n)

    @property
    def diagnostics(self) -> dict[str, FloatArray]:
        return {"working_correlation": self.model.correlation, "dispersion": self.model.dispersion}
