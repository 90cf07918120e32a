"""Numbers as text."""

import math

import pytest

from simstudy.results.display import rounded


@pytest.mark.parametrize(
    ("value", "mcse", "text"),
    [
        (0.123456, 0.00456, "0.1235 (0.0046)"),
        (1234.5, 99.9, "1230 (100)"),
        (-1e-5, 0.02, "0.000 (0.020)"),
        (1.2342e-9, 2.5e-11, "1.234e-09 (2.5e-11)"),
        (2.5, 0, "2.5"),
        (math.inf, 1, "inf"),
        (math.nan, 1, ""),
    ],
)
def test_values_are_rounded_to_their_monte_carlo_error(value, mcse, text):
    assert rounded(value, mcse) == text
