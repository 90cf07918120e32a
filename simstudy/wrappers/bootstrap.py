"""The bootstrap of any estimator. One replicate's resamples are fitted as a block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.data import Batch, Estimates, FloatArray, IntArray, Schema
from simstudy.data.padding import unpadded
from simstudy.data.resample import cluster_weights, count_copies, resample_clusters
from simstudy.interfaces import Estimand, EstimatorWrapper, Request
from simstudy.streams import Streams
from simstudy.wrappers.linear_form import resampled_linear_forms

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
        estimator = self.estimator
        describe = estimator.describe if estimator.is_smooth else estimator.describe_linear_form
        return [f"resamples: {self.resamples}", *describe(schema, estimands)]

    @property
    def takes_padding(self) -> bool:
        return self.estimator.takes_padding

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        fit = self.estimator.fit(batch, request)
        resampled = {name: np.full((len(batch), self.resamples), np.nan) for name in fit}
        for position in range(len(batch)):
            if all(position in estimates.status.failures for estimates in fit.values()):
                continue
            for refit in self._refits(batch.take([position]), request):
                if refit.estimand in resampled:
                    resampled[refit.estimand][position, refit.numbers] = refit.values
        fit = {name: _with_error(fit[name], resampled[name]) for name in fit}
        if "cluster" in batch.schema.roles:
            return {name: _for_clusters(estimates, batch) for name, estimates in fit.items()}
        return {name: _with_percentiles(fit[name], request.confidence) for name in fit}

    def _refits(self, data: Batch, request: Request) -> Iterator[_Refit]:
        """Those of one data set. A resample's later refit replaces its earlier one."""
        replicate = data.streams.replicates[0]
        streams = data.streams.child("resamples", replicate).over(range(self.resamples))
        request = attrs.evolve(request, streams=request.streams.child("resamples", replicate))
        if not self.estimator.is_smooth:
            blocks = _in_blocks(streams, data.n)
            by_estimand = resampled_linear_forms(self.estimator, data, request, blocks)
            for name, values in by_estimand.items():
                yield _Refit(name, list(streams.replicates), values, [])
        elif "cluster" in data.schema.roles:
            yield from self._refits_by_cluster(data, streams, request)
        else:
            yield from self._refits_by_row(data, streams, request)

    def _refits_by_row(self, data: Batch, streams: Streams, request: Request) -> Iterator[_Refit]:
        """As weights if it takes them. A cross-fit that then fails or warns is done as rows."""
        rng, n = streams.over(data.streams.replicates).generator(), data.n
        for part in _in_blocks(streams, n):
            rows = rng.integers(n, size=(len(part), n))
            if not self.estimator.takes_weights:
                yield from self._refit(_as_rows(data, rows, part), request)
                continue
            weighted = attrs.evolve(data, streams=part, weights=count_copies(rows))
            refits = list(self._refit(weighted, request))
            yield from refits
            doubtful = sorted({number for refit in refits for number in refit.doubtful})
            if doubtful and self.estimator.is_cross_fitted:
                rows = rows[np.searchsorted(part.replicates, doubtful)]
                yield from self._refit(_as_rows(data, rows, part.over(doubtful)), request)

    def _refits_by_cluster(
        self, data: Batch, streams: Streams, request: Request
    ) -> Iterator[_Refit]:
        """As weights, which is quickest, and as rows wherever that fails or warns.

        Under weights, a term that is constant in the clusters drawn makes a fit singular. In rows,
        it is only redundant.
        """
        estimator = self.estimator
        if estimator.takes_weights and estimator.takes_padding:
            doubtful: set[int] = set()
            for part in _in_blocks(streams, data.n):
                block = attrs.evolve(data, streams=part, weights=cluster_weights(data, part))
                for refit in self._refit(block, request):
                    doubtful.update(refit.doubtful)
                    yield refit
            streams = streams.over(sorted(doubtful))
        for part in _in_blocks(streams, data.n):
            for block in self._as_taken(resample_clusters(data, None, part)):
                yield from self._refit(block, request)

    def _as_taken(self, resamples: Batch) -> Iterator[Batch]:
        """Resamples of clusters, in the blocks that the estimator takes."""
        if self.estimator.takes_weights:
            # Weights tell it that its errors are not wanted, and belong to one data set.
            for position in range(len(resamples)):
                resample = resamples.take([position])
                yield attrs.evolve(resample, weights=np.ones(resample.shape))
        elif self.estimator.takes_padding:
            yield resamples
        else:
            yield from (part for _, part in unpadded(resamples))

    def _refit(self, block: Batch, request: Request) -> Iterator[_Refit]:
        numbers = list(block.streams.replicates)
        request = attrs.evolve(request, streams=request.streams.over(numbers))
        for name, estimates in self.estimator.fit(block, request).items():
            values, status = np.array(estimates.value, dtype=float), estimates.status
            values[list(status.failures)] = np.nan
            doubtful = [numbers[position] for position in (*status.failures, *status.warnings)]
            yield _Refit(name, numbers, values, doubtful)


class _Refit(NamedTuple):
    """Some resamples' numbers, their estimates or NaN, and the numbers that failed or warned."""

    estimand: str
    numbers: list[int]
    values: FloatArray
    doubtful: list[int]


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


def _in_blocks(streams: Streams, n: int) -> Iterator[Streams]:
    """The streams of as many resamples at a time as fit in a block."""
    step = max(1, _BLOCK_ROWS // n)
    for start in range(0, len(streams), step):
        yield streams.over(streams.replicates[start : start + step])


def _as_rows(data: Batch, rows: IntArray, streams: Streams) -> Batch:
    """Resamples of one data set, from the rows that each drew, `(resamples, n)`."""
    if data.origins is None:
        data = attrs.evolve(data, origins=np.arange(data.n)[None])
    return data.rows(rows, streams)
