import numpy as np
import pytest

from simstudy.interfaces import Batch, Column, Comparison, Schema, Streams
from simstudy_plugins.criteria.realism import Discriminator, _cross_validated_auc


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


def test_a_broken_order_is_seen_through_the_differences():
    rng = np.random.default_rng(0)
    schema = Schema({"admitted": Column(), "discharged": Column(incomplete=True)})

    def table(least_stay):
        admitted = rng.integers(0, 3000, (1, 300)) * 1.0
        discharged = admitted + rng.integers(least_stay, least_stay + 10, admitted.shape)
        discharged[:, :20] = np.nan
        return Batch(schema, {"admitted": admitted, "discharged": discharged})

    comparison = Comparison(table(0), table(0), table(-5), Streams())
    (plain,) = Discriminator(differences=0).evaluate(comparison).findings
    (with_differences,) = Discriminator().evaluate(comparison).findings
    # Half of each table lies where the other has no rows, so the best AUC is about 7 / 8.
    assert plain.value < 0.6 < 0.8 < with_differences.value
    assert with_differences.genuine < 0.6
