"""The interpolated quantiles, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from simstudy.expressions import quantiles

RNG = np.random.default_rng(0)
#: With the ends of pieces, the far tails and 0. At just 1/2, SciPy misses a symmetric beta's 1/2.
U = np.concatenate([RNG.random(600), special.expit(np.arange(-36, 36, 0.5) + 1e-9), [0]])
SHAPES = st.floats(-7, 18).map(np.exp)


def assert_same_quantiles(found, exact, *parameters, u=U, atol=1e-300):
    """To 12 digits, or else as at a u that differs in its 13th, where the quantile is steep."""
    step = 1e-13 * np.minimum(u, 1 - u)
    low, middle, high = (exact(*parameters, u + sign * step) for sign in (-1, 0, 1))
    with np.errstate(invalid="ignore"):
        allowed = 1e-12 * np.abs(middle) + np.abs(high - low) + atol
        assert ((np.abs(found - middle) <= allowed) | (found == middle)).all()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SHAPES, SHAPES)
def test_tiny_and_huge_shapes(a, b):
    assert_same_quantiles(quantiles.gamma(U, a), special.gammaincinv, a)
    assert_same_quantiles(quantiles.beta(U, a, b), special.betaincinv, a, b)
    assert_same_quantiles(quantiles.student_t(U, a), special.stdtrit, a, atol=1e-13)


@pytest.mark.parametrize("distinct", [2, 12, 10_000])
def test_shapes_that_vary_by_row_and_a_data_set_alone_or_padded(distinct):
    rng = np.random.default_rng(distinct)
    u = rng.random((5, 400))
    a, b = np.exp(rng.normal(size=(2, distinct)))[:, rng.integers(distinct, size=u.shape)]
    block = quantiles.beta(u, a, b)
    assert_same_quantiles(block, special.betaincinv, a, b, u=u)
    assert_same_quantiles(quantiles.gamma(u, a), special.gammaincinv, a, u=u)

    alone = [x[3:4] for x in (u, a, b)]
    np.testing.assert_array_equal(quantiles.beta(*alone), block[3:4])
    padded = [np.pad(x, ((0, 0), (0, 100)), mode="edge") for x in alone]
    np.testing.assert_array_equal(quantiles.beta(*padded)[:, :400], block[3:4])


def test_a_shape_that_is_out_of_range_gives_nan_in_its_own_rows():
    shape = np.resize([2, -1, np.nan], U.shape)
    np.testing.assert_allclose(quantiles.gamma(U, shape), special.gammaincinv(shape, U), rtol=1e-12)
