"""The bootstrap of any estimator. One replicate's resamples are fitted as a block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from simstudy.data import Batch, Estimates, FloatArray, Schema
from simstudy.data.resample import resample_clusters
from simstudy.errors import InputError
from simstudy.interfaces import Estimand, EstimatorWrapper, Request

_BLOCK_ROWS = 100_000


@attrs.frozen
class Bootstrap(EstimatorWrapper):
    """The estimator's own estimates, with the standard error and percentile interval of resamples.

    Clusters are often too few for percentiles to cover, so they get a t interval instead.

    Attributes:
        resamples: How many are drawn from each data set. Clusters are resampled whole.
    """

    resamples: int

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if not self.estimator.is_smooth:
            cause = "the bootstrap gives it wrong errors at any sample size; use its own errors"
            raise InputError(cause, "resamples")
        return [f"resamples: {self.resamples}", *self.estimator.describe(schema, estimands)]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        fit = self.estimator.fit(batch, request)
        resampled = {name: np.full((len(batch), self.resamples), np.nan) for name in fit}
        for position in range(len(batch)):
            if all(position in estimates.status.failures for estimates in fit.values()):
                continue
            for name, numbers, values in self._refits(batch.take([position]), request):
                if name in resampled:
                    resampled[name][position, numbers] = values
        fit = {name: _with_error(fit[name], resampled[name]) for name in fit}
        if "cluster" in batch.schema.roles:
            return {name: _for_clusters(estimates, batch) for name, estimates in fit.items()}
        return {name: _with_percentiles(fit[name], request.confidence) for name in fit}

    def _refits(self, data: Batch, request: Request) -> Iterator[tuple[str, list[int], FloatArray]]:
        """For one data set: an estimand, some resamples' numbers, and their estimates or NaN."""
        streams = request.streams.child("resamples", data.streams.replicates[0])
        for block in _resamples(data, self.resamples, self.estimator.takes_weights):
            numbers = list(block.streams.replicates)
            own_request = attrs.evolve(request, streams=streams.over(numbers))
            for name, estimates in self.estimator.fit(block, own_request).items():
                values = np.array(estimates.value, dtype=float)
                values[list(estimates.status.failures)] = np.nan
                yield name, numbers, values


def _with_error(estimates: Estimates, resampled: FloatArray) -> Estimates:
    """The estimates, with the standard deviation of `resampled`, `(replicates, resamples)`."""
    resampled[~np.isfinite(resampled)] = np.nan
    failed = np.isnan(resampled).sum(axis=1)
    succeeded = resampled.shape[1] - failed
    is_hopeless = (failed > succeeded) | (succeeded < 2)
    status = estimates.status.copy()
    status.fail(
        estimates.lacks_value, '"resamples" needs an estimate, and there is none; remove it'
    )
    status.fail(is_hopeless, "over half of the resamples failed")
    resampled[is_hopeless] = 0
    return attrs.evolve(
        estimates,
        se=np.nanstd(resampled, axis=1, ddof=1),
        lower=None,
        upper=None,
        p_value=None,
        diagnostics=estimates.diagnostics | {"failed_resamples": failed.astype(float)},
        status=status,
        wald=True,
        seconds=None,
        resampled=resampled,
    )


def _with_percentiles(estimates: Estimates, confidence: float) -> Estimates:
    assert estimates.resampled is not None
    tails = [(1 - confidence) / 2, (1 + confidence) / 2]
    # Weibull's plotting position makes the k-th of B values the k / (B + 1) quantile.
    quantile = np.nanquantile if np.isnan(estimates.resampled).any() else np.quantile
    lower, upper = quantile(estimates.resampled, tails, axis=1, method="weibull")
    return attrs.evolve(estimates, df=None, lower=lower, upper=upper)


def _for_clusters(estimates: Estimates, batch: Batch) -> Estimates:
    """The error times sqrt(G / (G - 1)), on the estimator's own degrees of freedom or else G - 1.

    G is the clusters' effective number, sum(size)^2 / sum(size^2), since a few large ones can
    carry most of the variance.
    """
    assert estimates.se is not None
    own_ids = (ids[:length] for ids, length in zip(batch.role("cluster"), batch.sizes))
    sizes = [np.unique(ids, return_counts=True)[1] for ids in own_ids]
    count = np.array([size.sum() ** 2 / (size @ size) for size in sizes])
    estimates.status.fail(count == 1, "there is only one cluster")
    df = count - 1
    if estimates.df is not None:
        # An estimator that takes no account of clusters may claim any number.
        is_by_cluster = estimates.df < np.array([len(size) for size in sizes])
        df = np.where(is_by_cluster, estimates.df, df)
    return attrs.evolve(
        estimates, se=estimates.se * np.sqrt(count / (count - 1)), df=df.clip(min=1)
    )


def _resamples(data: Batch, count: int, as_weights: bool) -> Iterator[Batch]:
    """Blocks of resamples of one data set, whose streams are numbered from 0."""
    streams = data.streams.child("resamples", data.streams.replicates[0])
    if "cluster" in data.schema.roles:
        for number in range(count):
            resample = resample_clusters(data, None, streams.over([number]))
            # Weights tell the estimator that its errors are not wanted.
            yield (
                attrs.evolve(resample, weights=np.ones(resample.shape)) if as_weights else resample
            )
        return
    rng, n = streams.generator(), data.n
    if data.origins is None:
        data = attrs.evolve(data, origins=np.arange(n)[None])
    step = max(1, _BLOCK_ROWS // n)
    for start in range(0, count, step):
        block = streams.over(range(start, min(start + step, count)))
        rows = rng.integers(n, size=(len(block), n))
        if as_weights:
            rows += np.arange(len(block))[:, None] * n
            copies = np.bincount(rows.ravel(), minlength=rows.size).reshape(rows.shape)
            yield attrs.evolve(data, streams=block, weights=copies.astype(float))
        else:
            yield data.rows(rows, block)
