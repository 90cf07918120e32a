import numpy as np
import pytest

from simstudy_plugins.criteria.realism import _cross_validated_auc


def aucs(rows, shift, repeats):
    rng = np.random.default_rng(rows)
    tables = rng.normal(size=(repeats, 2, rows, 2))
    return [_cross_validated_auc(first + shift, second, rng) for first, second in tables]


@pytest.mark.parametrize("rows", [5, 10, 24])
def test_an_obvious_difference_is_seen_in_small_tables(rows):
    assert np.mean(aucs(rows, shift=10, repeats=5)) > 0.85


def test_small_tables_from_one_law_are_not_told_apart():
    areas = aucs(12, shift=0, repeats=30)
    assert np.mean(areas) == pytest.approx(0.5, abs=3 * np.std(areas) / np.sqrt(30))


def test_tables_too_small_to_cross_validate_are_refused():
    with pytest.raises(ValueError, match="too few distinct rows"):
        aucs(2, shift=10, repeats=1)
