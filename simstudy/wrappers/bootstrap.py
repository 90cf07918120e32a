"""The bootstrap of any estimator. One replicate's resamples are fitted as a block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from simstudy.data import Array, Batch, Estimates
from simstudy.data.resample import resample_clusters
from simstudy.interfaces import Estimator, Request

_BLOCK_ROWS = 100_000


def bootstrap(
    estimator: Estimator, batch: Batch, request: Request, found: Mapping[str, Estimates], count: int
) -> None:
    """Replace the standard errors and intervals in `found` by those of `count` resamples."""
    values = {name: np.full((len(batch), count), np.nan) for name in found}
    for position in range(len(batch)):
        if all(position in estimates.status.failures for estimates in found.values()):
            continue
        streams = request.streams.child("resamples", batch.streams.replicates[position])
        for block in _resamples(batch.take([position]), count, estimator.takes_weights):
            numbers = np.array(block.streams.replicates)
            asked = attrs.evolve(request, streams=streams.over(block.streams.replicates))
            for name, estimates in estimator.fit(block, asked).items():
                if name in values:
                    values[name][position, numbers] = estimates.value
                    values[name][position, numbers[list(estimates.status.failures)]] = np.nan
    for name, estimates in found.items():
        _summarise(estimates, values[name], request.confidence)


def _summarise(estimates: Estimates, values: Array, level: float) -> None:
    values[~np.isfinite(values)] = np.nan
    failed = np.isnan(values).sum(axis=1)
    hopeless = (failed > values.shape[1] / 2) | (values.shape[1] - failed < 2)
    estimates.status.fail(hopeless, "over half of the resamples failed")
    values[hopeless] = 0
    ends = [(1 - level) / 2, (1 + level) / 2]
    # Weibull's plotting position makes the k-th of B values the k / (B + 1) quantile.
    quantile = np.nanquantile if failed.any() else np.quantile
    estimates.lower, estimates.upper = quantile(values, ends, axis=1, method="weibull")
    estimates.se = np.nanstd(values, axis=1, ddof=1)
    estimates.df = estimates.p_value = estimates.seconds = None
    estimates.wald = True
    estimates.diagnostics["failed_resamples"] = failed.astype(float)


def _resamples(one: Batch, count: int, as_weights: bool) -> Iterator[Batch]:
    streams = one.streams.child("resamples", one.streams.replicates[0])
    if one.schema.roles.get("cluster"):
        for number in range(count):
            yield resample_clusters(one, None, streams.over([number]))
        return
    rng, n = streams.generator(), one.n
    if one.origins is None:
        one = attrs.evolve(one, origins=np.arange(n)[None])
    step = max(1, _BLOCK_ROWS // n)
    for start in range(0, count, step):
        block = streams.over(range(start, min(start + step, count)))
        index = rng.integers(n, size=(len(block), n))
        if as_weights:
            index += np.arange(len(block))[:, None] * n
            copies = np.bincount(index.ravel(), minlength=index.size).reshape(index.shape)
            yield attrs.evolve(one, streams=block, weights=copies.astype(float))
        else:
            yield one.rows(index, block)
