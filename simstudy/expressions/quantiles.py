"""The gamma, beta and t quantiles, interpolated where many rows share their parameters.

SciPy finds each quantile by iteration, which takes a hundred times as long as a normal draw. On a
scale where it is unbounded, a quantile is a smooth function of logit(u). So polynomials on short
pieces of that axis give it to about 13 digits, from some 250 of SciPy's values. SciPy still gives
the far tails, the parameters that few rows have, and any piece where a polynomial is less accurate.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import attrs
import numpy as np

from simstudy.data import FloatArray, IntArray
from simstudy.expressions.functions import expit, logit, special

#: The pieces run from logit(u) = -6 to 6.
_PIECES = 24
_WIDTH = 0.5
_NODES = 11
#: A polynomial is used if its last two Chebyshev coefficients add up to less than this, or than
#: this fraction of its slope. Its error is under a hundredth of theirs.
_TOLERANCE = 2e-11
#: A data set's first few sets of parameters are interpolated, if this many of its rows have them.
_MOST_SETS = 8
_LEAST_ROWS = 24
#: The unbounded scale of t is linear up to about this value, and logarithmic beyond it.
_T_BEND = 4


@attrs.frozen
class Quantile:
    """A quantile function, called as `(u, *parameters)`. All broadcast to `(..., n)`.

    A data set's values do not depend on the others in its block, or on its padding.

    Attributes:
        exact: SciPy's, of `(*parameters, u)`.
        unbounded: The same on an unbounded scale, of `(*parameters, u, 1 - u)`.
        restore: From that scale back to the distribution's own.
    """

    exact: Callable[..., FloatArray]
    unbounded: Callable[..., FloatArray]
    restore: Callable[[FloatArray], FloatArray]

    @np.errstate(all="ignore")
    def __call__(self, u: FloatArray, *parameters: FloatArray) -> FloatArray:
        shape = np.broadcast_shapes(np.shape(u), *map(np.shape, parameters))
        n = shape[-1] if shape else 1
        # Where each data set has parameters of its own, it bears the whole cost of their nodes.
        is_by_data_set = any(np.ndim(x) > 1 and np.shape(x)[-1] == 1 for x in parameters)
        least_rows = _PIECES * _NODES if is_by_data_set else _LEAST_ROWS
        u, *by_row = (np.broadcast_to(x, shape).reshape(-1, n) for x in (u, *parameters))
        sets, set_of_row = _shared_sets(u, by_row, least_rows)
        if len(sets) == 0:
            return self.exact(*by_row, u).reshape(shape)

        values = self.restore(_interpolate(self._polynomials(sets), set_of_row, logit(u)))
        remaining = np.unravel_index(np.flatnonzero(np.isnan(values)), values.shape)
        values[remaining] = self.exact(*(x[remaining] for x in by_row), u[remaining])
        return values.reshape(shape)

    def _polynomials(self, sets: FloatArray) -> FloatArray:
        """For `(sets, parameters)`, the coefficient of each power, `(powers, sets, pieces)`.

        A polynomial's argument runs from -1 to 1 over its piece. One that is inaccurate is NaN.
        """
        nodes, to_series, to_powers = _chebyshev()
        logits = _WIDTH * ((nodes[:, None, None] + 1) / 2 + np.arange(_PIECES) - _PIECES / 2)
        values = self.unbounded(*sets.T[..., None], expit(logits), expit(-logits))

        # The middle value is taken out, so that rounding errors scale with what is left.
        middle = values[_NODES // 2]
        series = _product(to_series, values - middle)
        powers = _product(to_powers, series)
        powers[0] += middle
        is_accurate = np.abs(series[-2:]).sum(axis=0) < _TOLERANCE * np.maximum(series[1], 1)
        return np.where(is_accurate, powers, np.nan)


@cache
def _chebyshev() -> tuple[FloatArray, FloatArray, FloatArray]:
    """The nodes, the matrix from values at them to Chebyshev's series, and that on to powers."""
    angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    to_series = np.cos(np.outer(np.arange(_NODES), angles)) * 2 / _NODES
    to_series[0] /= 2
    to_powers = np.eye(_NODES)
    for k in range(2, _NODES):  # T_k = 2 x T_(k-1) - T_(k-2)
        to_powers[:, k] = 2 * np.roll(to_powers[:, k - 1], 1) - to_powers[:, k - 2]
    return np.cos(angles), to_series, to_powers


def _product(matrix: FloatArray, values: FloatArray) -> FloatArray:
    """The matrix times the first of three axes. With `@`, rounding would depend on their size."""
    product = np.zeros((len(matrix), *values.shape[1:]))
    for column, value in zip(matrix.T, values):
        product += column[:, None, None] * value
    return product


def _shared_sets(
    u: FloatArray, parameters: list[FloatArray], least_rows: int
) -> tuple[FloatArray, IntArray]:
    """The sets of parameters that many rows of a data set share, and each row's set or -1.

    The arguments and the second result are `(data sets, n)`, and the first `(sets, parameters)`.
    """
    data_sets = np.arange(len(u))
    is_counted = u != u[:, -1:]  # Padding repeats the last row.
    is_left = np.ones(u.shape, dtype=bool)
    rank = np.zeros(u.shape, dtype=np.int8)  # Where a row's set comes among its data set's.
    candidates: list[FloatArray] = []
    is_shared = []
    while len(candidates) < _MOST_SETS and is_left.any():
        first = is_left.argmax(axis=1)
        candidate = [x[data_sets, first] for x in parameters]
        has_it = is_left.copy()
        for x, value in zip(parameters, candidate):
            has_it &= x == value[:, None]
        is_left ^= has_it
        rank += is_left
        candidates.append(np.column_stack(candidate))
        is_shared.append((has_it & is_counted).sum(axis=1) >= least_rows)

    shared = np.nonzero(is_shared)
    sets, positions = np.unique(np.array(candidates)[shared], axis=0, return_inverse=True)
    set_by_rank = np.full((len(candidates) + 1, len(u)), -1)
    set_by_rank[shared] = positions.ravel()
    return sets, set_by_rank.take(rank * np.intp(len(u)) + data_sets[:, None])


def _interpolate(polynomials: FloatArray, set_of_row: IntArray, logits: FloatArray) -> FloatArray:
    """Each row's polynomial at its logit, or NaN if it has none. The last two have one shape."""
    # NaN stands beyond the pieces at either end, and before the first set.
    table = np.pad(polynomials, ((0, 0), (1, 0), (1, 1)), constant_values=np.nan)
    table = table.reshape(len(table), -1)
    piece = np.floor(np.clip(logits / _WIDTH, -_PIECES / 2 - 1, _PIECES / 2))
    x = 2 * (logits / _WIDTH - piece) - 1
    position = piece.astype(np.intp) + (_PIECES // 2 + 1) + (set_of_row + 1) * (_PIECES + 2)

    values: FloatArray = table[-1].take(position, mode="clip")
    for coefficients in table[-2::-1]:
        values *= x
        values += coefficients.take(position, mode="clip")
    return values


def _from_nearer_tail(
    lower: str, upper: str, parameters: tuple[FloatArray, ...], u: FloatArray, rest: FloatArray
) -> FloatArray:
    """By SciPy's function of u or of `rest`, 1 - u, whichever is smaller and so has more digits."""
    *by_node, u, rest = np.broadcast_arrays(*parameters, u, rest)
    values, is_lower = np.empty(u.shape), u < rest
    values[is_lower] = special(lower)(*(x[is_lower] for x in by_node), u[is_lower])
    values[~is_lower] = special(upper)(*(x[~is_lower] for x in by_node), rest[~is_lower])
    return values


def _log_gamma(shape: FloatArray, u: FloatArray, rest: FloatArray) -> FloatArray:
    return np.log(_from_nearer_tail("gammaincinv", "gammainccinv", (shape,), u, rest))


def _logit_beta(a: FloatArray, b: FloatArray, u: FloatArray, rest: FloatArray) -> FloatArray:
    x = _from_nearer_tail("betaincinv", "betainccinv", (a, b), u, rest)
    one_less_x = _from_nearer_tail("betaincinv", "betainccinv", (b, a), rest, u)
    return np.log(x / one_less_x)


def _arcsinh_t(df: FloatArray, u: FloatArray, rest: FloatArray) -> FloatArray:
    t = special("stdtrit")(df, np.minimum(u, rest)) * np.sign(rest - u)
    values: FloatArray = np.arcsinh(t / _T_BEND)
    return values


#: Of `(u, shape)`, `(u, a, b)` and `(u, df)`.
gamma = Quantile(special("gammaincinv"), _log_gamma, np.exp)
beta = Quantile(special("betaincinv"), _logit_beta, special("expit"))
student_t = Quantile(special("stdtrit"), _arcsinh_t, lambda x: _T_BEND * np.sinh(x))
