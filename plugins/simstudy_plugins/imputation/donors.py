"""The donors of predictive mean matching (Little, 1988), for one replicate's m chains."""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray

#: A donor is one of this many nearest rows, as in R's mice.
_CANDIDATES = 5
#: Fitted values that differ by this little, beside the largest, are equal but for rounding.
_TIE = 1e-13


def nearest_donors(
    fitted: FloatArray, predictions: FloatArray, rng: np.random.Generator
) -> IntArray:
    """For each prediction, `(m, gaps)`, one of the rows whose fitted values are nearest to it.

    `fitted` is `(m, rows)`, or `(1, rows)` if the chains share it.
    """
    order = np.argsort(fitted, axis=1)
    ordered = np.take_along_axis(fitted, order, axis=1)
    rows = fitted.shape[1]
    candidates = min(_CANDIDATES, rows)
    # The nearest rows are a run, which moves up once the row after it is nearer than its first.
    midpoints = (ordered[:, : rows - candidates] + ordered[:, candidates:]) / 2
    by_chain = np.broadcast_to(midpoints, (len(predictions), rows - candidates))
    first = np.array(list(map(np.ndarray.searchsorted, by_chain, predictions)))
    ranks = first + rng.integers(candidates, size=first.shape)

    is_tied = np.diff(ordered, axis=1) <= _TIE * np.abs(ordered).max(axis=1, keepdims=True)
    if is_tied.any():
        ranks = _among_ties(ranks, is_tied, rng)
    return np.take_along_axis(order, ranks, axis=1)


def _among_ties(ranks: IntArray, is_tied: BoolArray, rng: np.random.Generator) -> IntArray:
    """Replace each rank by any that ties with it, by the Bayesian bootstrap's weights.

    With categorical predictors, whole groups of rows tie. A few of them would otherwise give every
    value, and equal chances would leave out the uncertainty about the group's distribution.
    `is_tied` says whether each rank ties with the next.
    """
    chains, rows = len(ranks), is_tied.shape[1] + 1
    is_first = np.ones((chains, rows), dtype=np.bool_)
    is_first[:, 1:] = ~is_tied
    group = np.take_along_axis(is_first.cumsum().reshape(chains, rows) - 1, ranks, axis=1)

    cumulative = np.concatenate([[0], rng.standard_exponential(chains * rows).cumsum()])
    starts = np.append(np.flatnonzero(is_first), chains * rows)
    points = rng.uniform(cumulative[starts[group]], cumulative[starts[group + 1]])
    chosen = np.minimum(np.searchsorted(cumulative, points, "right"), starts[group + 1]) - 1
    tied_ranks: IntArray = chosen % rows
    return tied_ranks
