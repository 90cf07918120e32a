"""Keys come from content, and a plain factor level keeps the description that names its streams."""

import attrs
import numpy as np

from simstudy.plugins.content import Fingerprints


@attrs.frozen
class Weighted:
    weights: np.ndarray = attrs.field(eq=False, repr=False)


@attrs.frozen
class Quiet:
    secret: int = attrs.field(repr=False)


def key(value):
    return Fingerprints(set()).key(value)


def test_a_field_counts_even_if_it_is_not_compared():
    assert key(Weighted(np.ones(3))) == key(Weighted(np.ones(3)))
    assert key(Weighted(np.ones(3))) != key(Weighted(np.zeros(3)))


def test_a_mappings_keys_count_by_content():
    assert key({Quiet(1): 0}) == key({Quiet(1): 0})
    assert key({Quiet(1): 0}) != key({Quiet(2): 0})
    assert key({("a", Quiet(1)): 0}) != key({("a", Quiet(2)): 0})


def test_long_arrays_that_differ_in_the_middle_have_different_keys():
    assert key(np.arange(2000) == 700) != key(np.arange(2000) == 701)


def test_plain_levels_are_described_as_they_were_released():
    level = {"b": 2.0, "rho": 0.5, "on": True, "v": (1, "x", None), "m": {1.0: 2, (1, "a"): 3}}
    assert repr(Fingerprints(set()).describe(level)) == (
        "[('b', 2), ('rho', 0.5), ('on', True), ('v', [1, 'x', None]), "
        "('m', [(1.0, 2), ((1, 'a'), 3)])]"
    )
