"""A generator, two estimators and a metric, published to every study on the machine."""

from typing import Annotated

import attrs
import numpy as np

import simstudy
from simstudy.interfaces import Batch, Between, Estimates, Estimator, Request, Rows
from simstudy_plugins.causal import NuisanceOptions
from simstudy_plugins.numerics import row_mean, standard_error


@simstudy.generator
def contaminated(
    n: int, rng: np.random.Generator, *, effect: float = 1.0, outliers: float = 0.1
) -> simstudy.Dataset:
    """A randomised trial in which a share of the outcomes have ten times the noise."""
    a = rng.integers(2, size=n)
    noise = rng.normal(size=n) * np.where(rng.random(n) < outliers, 10, 1)
    columns = {"A": a, "Y": effect * a + noise}
    return simstudy.Dataset(columns, treatment="A", outcome="Y", truth={"ate": effect})


@simstudy.estimator(estimand="ate")
def trimmed_gap(
    data: simstudy.Dataset, *, trim: Annotated[float, Between(0, 0.45)] = 0.2
) -> simstudy.Estimate:
    """The difference of trimmed means, with Yuen's standard error."""
    means, variances = [], []
    for arm in (1, 0):
        y = np.sort(data.outcome[data.treatment == arm])
        kept = y[int(trim * len(y)) : len(y) - int(trim * len(y))]
        winsorised = y.clip(kept[0], kept[-1])
        means.append(kept.mean())
        variances.append(len(y) * winsorised.var() / (len(kept) * (len(kept) - 1)))
    return simstudy.Estimate(means[0] - means[1], se=np.sqrt(sum(variances)))


@simstudy.estimator(estimand="ate")
@attrs.frozen
class NormalisedAipw(Estimator):
    """AIPW whose weights average 1 in each arm. It fits a whole block, on the fits of `aipw`."""

    models: NuisanceOptions

    def fit(self, batch: Batch, request: Request) -> dict[str, Estimates]:
        fits = self.models.fit(batch)
        a, y = batch.treatment, batch.outcome  # Each array is (replicates, n).
        g = fits.propensity
        q0, q1 = fits.outcome_mean(0), fits.outcome_mean(1)

        w1, w0 = a / g, (1 - a) / (1 - g)
        score = q1 - q0 + w1 / row_mean(w1) * (y - q1) - w0 / row_mean(w0) * (y - q0)
        ate = row_mean(score)
        se, df = standard_error(batch, influence=score - ate)
        return {"ate": Estimates(ate[:, 0], se, df, status=fits.status)}


@simstudy.metric(needs=["estimate", "truth"], least=2)
def mean_absolute_error(rows: Rows) -> tuple[float, float]:
    """The mean size of the error."""
    sizes = np.abs(rows.error)
    return sizes.mean(), sizes.std(ddof=1) / np.sqrt(len(sizes))


@simstudy.hookimpl
def simstudy_components() -> list[object]:
    normalised_aipw = simstudy.Component("estimator", "normalised_aipw", NormalisedAipw)
    return [contaminated, trimmed_gap, normalised_aipw, mean_absolute_error]
