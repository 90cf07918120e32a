"""The first criterion of Boulet and Chambaz: does the generator stay too near its training rows?"""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Array, Comparison, Count, Criterion, CriterionResult, Finding
from simstudy_plugins.criteria.findings import distribution_panel, with_holm
from simstudy_plugins.criteria.geometry import MOST_ROWS, nearest, points, scaled

_NEIGHBORS = 16


@attrs.frozen
class NearestNeighbor(Criterion):
    """Are the training rows nearer to the synthetic ones than the test rows are?

    Welch's test compares the first three moments of the distance from each genuine row to its
    nearest synthetic one. (The paper's one-sample test takes the training moments as known, and
    rejects a perfect generator one time in six.) A permutation of the train and test labels
    tests the distance from each synthetic row to its nearest genuine one.
    """

    permutations: Count = 499

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        from scipy.stats import ttest_ind

        tables = comparison.train, comparison.test, comparison.synthetic
        train, test, synthetic = (each[:MOST_ROWS] for each in points(tables))
        *genuine, reference = scaled(synthetic, train, test, synthetic)
        seen, unseen = (nearest(each, reference)[0][:, 0] for each in genuine)
        findings = [
            Finding(
                f"moment_{power}",
                (seen**power).mean(),
                p_value=ttest_ind(seen**power, unseen**power, equal_var=False).pvalue,
                genuine=(unseen**power).mean(),
            )
            for power in (1, 2, 3)
        ]
        findings.append(self._permutation(train, test, synthetic, comparison.rng))
        samples = {"training rows": seen, "test rows": unseen}
        figure = distribution_panel("Nearest synthetic row", "distance", samples)
        return CriterionResult(with_holm(findings), [figure])

    def _permutation(
        self, train: Array, test: Array, synthetic: Array, rng: np.random.Generator
    ) -> Finding:
        size = min(len(train), len(test))
        pooled = np.vstack([train[:size], test[:size]])
        queries, references = scaled(pooled, synthetic, pooled)
        distances, index = nearest(queries, references, _NEIGHBORS)
        rows = np.arange(len(synthetic))

        def mean_distances(is_train: Array) -> tuple[float, float]:
            """To each group. The last of the neighbours stands in if all are of one group."""
            labels = is_train[index]
            other = (labels != labels[:, :1]).argmax(axis=1)
            near, far = distances[:, 0], distances[rows, np.where(other > 0, other, -1)]
            return np.where(labels[:, 0], near, far).mean(), np.where(
                labels[:, 0], far, near
            ).mean()

        labels = np.arange(2 * size) < size
        seen, unseen = mean_distances(labels)
        shuffled = np.array(
            [mean_distances(rng.permutation(labels)) for _ in range(self.permutations)]
        )
        as_extreme = np.count_nonzero(shuffled[:, 1] - shuffled[:, 0] >= unseen - seen - 1e-12)
        p_value = (1 + as_extreme) / (1 + self.permutations)
        return Finding("permutation", seen, p_value=p_value, genuine=unseen)
