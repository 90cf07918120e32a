"""The first criterion of Boulet and Chambaz: does the generator stay too near its training rows?"""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import (
    BoolArray,
    Comparison,
    Count,
    Criterion,
    CriterionResult,
    Finding,
    FloatArray,
    IntArray,
)
from simstudy_plugins.criteria.findings import distribution_panel, permutation_p_value, with_holm
from simstudy_plugins.criteria.geometry import MOST_ROWS, nearest, nearest_one, points, standardised

#: The genuine rows kept for each synthetic one. A permutation seldom puts them all in one group.
_NEIGHBORS = 16
#: A permutation whose statistic is this near to the observed one ties with it.
_TIE = 1e-12


@attrs.frozen
class NearestNeighbor(Criterion):
    """Do synthetic rows stay nearer to the training rows than to genuine rows never seen?

    Each `value` is a mean distance to the nearest neighbour, or its square or cube, for the
    training rows. Ideally it equals `genuine`, that for the unseen rows. Lower suggests copying.

    Note:
        Welch's test compares the first three moments of the distance from each genuine row to its
        nearest synthetic one. (The paper's one-sample test takes the training moments as known,
        and rejects a perfect generator one time in six.) A permutation of the train and test
        labels tests the distance from each synthetic row to its nearest genuine one.

    Attributes:
        permutations: The number of permutations of the labels.
    """

    permutations: Count = 499

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """Each `value` is that of the training rows, and `genuine` that of the test rows."""
        tables = points((comparison.train, comparison.test, comparison.synthetic))
        train, test, synthetic = (table[:MOST_ROWS] for table in tables)
        from_train, from_test = _distances_to_synthetic(train, test, synthetic)
        findings = [_moment_test(from_train, from_test, power) for power in (1, 2, 3)]
        findings.append(self._permutation_test(train, test, synthetic, comparison.rng))
        samples = {"training rows": from_train, "test rows": from_test}
        figure = distribution_panel("Nearest synthetic row", "distance", samples)
        return CriterionResult(with_holm(findings), [figure])

    def _permutation_test(
        self, train: FloatArray, test: FloatArray, synthetic: FloatArray, rng: np.random.Generator
    ) -> Finding:
        """Are the synthetic rows nearer to the training rows than to as many test rows?"""
        size = min(len(train), len(test))
        genuine = np.vstack([train[:size], test[:size]])
        is_train = np.arange(2 * size) < size
        synthetic, genuine = standardised(synthetic, genuine, by=genuine)
        distances, neighbors = nearest(synthetic, genuine, _NEIGHBORS)

        to_train, to_test = _mean_distances(distances, neighbors, is_train)
        differences = np.empty(self.permutations)
        for index in range(self.permutations):
            to_first, to_second = _mean_distances(distances, neighbors, rng.permutation(is_train))
            differences[index] = to_second - to_first
        p_value = permutation_p_value(differences >= to_test - to_train - _TIE)
        return Finding("permutation", to_train, p_value=p_value, genuine=to_test)


def _distances_to_synthetic(
    train: FloatArray, test: FloatArray, synthetic: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """From each training row, and each test row, to the nearest synthetic one, on their scale."""
    train, test, synthetic = standardised(train, test, synthetic, by=synthetic)
    from_train, _ = nearest_one(train, synthetic)
    from_test, _ = nearest_one(test, synthetic)
    return from_train, from_test


def _moment_test(from_train: FloatArray, from_test: FloatArray, power: int) -> Finding:
    from scipy.stats import ttest_ind

    train, test = from_train**power, from_test**power
    p_value = ttest_ind(train, test, equal_var=False).pvalue
    return Finding(f"moment_{power}", train.mean(), p_value=p_value, genuine=test.mean())


def _mean_distances(
    distances: FloatArray, neighbors: IntArray, is_train: BoolArray
) -> tuple[float, float]:
    """The mean distance from a synthetic row to its nearest training row, and nearest test row.

    `distances` and `neighbors` are `(synthetic rows, neighbours)`, and `is_train` labels the
    genuine rows. Where all of a row's neighbours have one label, the last stands in for the other.
    """
    labels = is_train[neighbors]
    nearest_is_train = labels[:, 0]
    first_of_other_label = (labels != nearest_is_train[:, None]).argmax(axis=1)
    first_of_other_label[first_of_other_label == 0] = -1
    to_nearest = distances[:, 0]
    to_other_label = distances[np.arange(len(distances)), first_of_other_label]
    to_train = np.where(nearest_is_train, to_nearest, to_other_label)
    to_test = np.where(nearest_is_train, to_other_label, to_nearest)
    return to_train.mean(), to_test.mean()
