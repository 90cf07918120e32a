"""Criteria on the joint distribution. Each is shown beside the value that genuine rows get."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Between,
    BoolArray,
    Comparison,
    Count,
    Criterion,
    CriterionResult,
    Finding,
    FloatArray,
    IntArray,
)
from simstudy_plugins.criteria.boosted_classifier import boosted_classifier
from simstudy_plugins.criteria.differences import column_differences
from simstudy_plugins.criteria.findings import Panel, panel, permutation_p_value
from simstudy_plugins.criteria.geometry import (
    MOST_ROWS,
    nearest,
    nearest_one,
    pairwise_distances,
    points,
    row_ids,
    standardised,
)

_DISCRIMINATOR_FOLDS = 5
_DISCRIMINATOR_TREES = 100
#: The fewest rows in a leaf and in a bin. They shrink for a small table, or it could not be split.
_MIN_LEAF, _MIN_BIN = 20, 3
_LEAVES_OF_SMALL_TABLE = 8
#: The values of alpha, and of beta, at which precision and recall are computed.
_MASSES = np.linspace(0.02, 1, 50)


def _equal_parts(comparison: Comparison, most_rows: int) -> list[FloatArray]:
    """As many training, test and synthetic rows as each other, on the training rows' scale."""
    train, test, synthetic = points((comparison.train, comparison.test, comparison.synthetic))
    size = min(most_rows, len(train), len(test), len(synthetic))
    return standardised(train[:size], test[:size], synthetic[:size], by=train)


@attrs.frozen
class Energy(Criterion):
    """How far the joint distribution of all the columns is from the genuine one. Ideally 0.

    Note:
        This is the energy distance to the test rows, 2 E|X - Y| - E|X - X'| - E|Y - Y'|.

    Attributes:
        rows: The most rows that are taken from each table.
        permutations: The number of permutations in the test.
    """

    rows: Count = 1000
    permutations: Count = 499

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """The distance of the synthetic rows, and as `genuine` that of the training rows."""
        train, test, synthetic = _equal_parts(comparison, self.rows)
        signs = np.repeat([1.0, -1.0], len(test))
        permuted = comparison.rng.permuted(np.tile(signs, (self.permutations, 1)), axis=1)
        energies = _energy_distances(np.vstack([synthetic, test]), np.vstack([signs, permuted]))
        observed = energies[0]
        p_value = permutation_p_value(energies[1:] >= observed)
        genuine = _energy_distances(np.vstack([train, test]), signs[None])[0]
        return CriterionResult([Finding("energy", observed, p_value=p_value, genuine=genuine)])


def _energy_distances(rows: FloatArray, signs: FloatArray) -> FloatArray:
    """The unbiased estimate for each division of `rows`, `(2m, p)`, into two groups of m.

    `signs` is 1 for one group and -1 for the other, `(divisions, 2m)`. For the matrix D of
    distances, s'Ds is the sum within groups less the sum between them.
    """
    m = len(rows) // 2
    distances = pairwise_distances(rows)
    total = distances.sum()
    within_less_between = np.vecdot(signs @ distances, signs)
    between = (total - within_less_between) / 2
    within = (total + within_less_between) / 2
    energies: FloatArray = between / m**2 - within / (m * (m - 1))
    return energies


@attrs.frozen
class Discriminator(Criterion):
    """Can a classifier tell synthetic rows from genuine ones? Its `auc` is ideally 0.5.

    That is what guessing gets, and 1 means that it always can.

    Note:
        It is the cross-validated AUC of boosted trees, against the test rows. Trees split one
        column at a time, and would hardly see a relapse that comes after a death. So they are
        also given differences between columns.

    Attributes:
        rows: The most rows that are taken from each table.
        differences: The most pairs of numeric columns whose difference is given. They are those
            that are ordered, or follow one another closely, in the training rows.
    """

    rows: Count = 2000
    differences: Annotated[int, Between(0, 10_000)] = 15

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """The AUC for the synthetic rows, and as `genuine` that for the training rows."""
        parts = _equal_parts(comparison, self.rows)
        tables = (comparison.train, comparison.test, comparison.synthetic)
        train, test, synthetic = (
            np.hstack([part, differences[: len(part)]])
            for part, differences in zip(parts, column_differences(tables, self.differences))
        )
        auc = _cross_validated_auc(synthetic, test, comparison.rng)
        genuine = _cross_validated_auc(train, test, comparison.rng)
        return CriterionResult([Finding("auc", auc, genuine=genuine)])


def _cross_validated_auc(first: FloatArray, second: FloatArray, rng: np.random.Generator) -> float:
    """The mean over folds of the AUC for telling two tables apart, each `(m, p)`."""
    from sklearn.metrics import roc_auc_score

    x = np.vstack([first, second])
    y = np.repeat([1.0, 0.0], len(first))
    folds = _folds_of_distinct_rows(x, y, rng)
    areas = []
    for fold in range(_DISCRIMINATOR_FOLDS):
        is_held_out = folds == fold
        x_train, y_train = x[~is_held_out], y[~is_held_out]
        if len(np.unique(y[is_held_out])) < 2 or len(np.unique(y_train)) < 2:
            continue
        min_leaf = min(max(len(y_train) // _LEAVES_OF_SMALL_TABLE, 1), _MIN_LEAF)
        predictor = boosted_classifier(
            x_train,
            y_train,
            _DISCRIMINATOR_TREES,
            min_data_in_leaf=min_leaf,
            min_data_in_bin=min(min_leaf, _MIN_BIN),
        )
        areas.append(roc_auc_score(y[is_held_out], predictor(x[is_held_out])))
    if not areas:
        raise ValueError("the tables have too few distinct rows to cross-validate a discriminator")
    return float(np.mean(areas))


def _folds_of_distinct_rows(x: FloatArray, y: FloatArray, rng: np.random.Generator) -> IntArray:
    """Folds stratified by y. Identical rows share one, so that remembering them gains nothing."""
    (ids,) = row_ids(x)
    mean_label = np.bincount(ids, y) / np.bincount(ids)
    order = np.lexsort((rng.random(len(mean_label)), mean_label))
    ranks = np.argsort(order)
    return ranks[ids] % _DISCRIMINATOR_FOLDS


@attrs.frozen
class PrecisionRecall(Criterion):
    """Are synthetic rows typical, varied and new? Ideally each score is what genuine rows get.

    `alpha_precision` says how typical they are, `beta_recall` how much of the genuine variety they
    cover, and `authenticity` what share are not near copies.

    Note:
        These are Alaa et al.'s (2022), on standardised rows. The training rows are the reference,
        and the test rows give the genuine values. Precision and recall are curves, each scored as
        1 less twice its mean distance from the diagonal.

    Attributes:
        rows: The most rows that are taken from each table.
    """

    rows: Count = 2000

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """The three scores, with the two curves as a figure."""
        train, test, synthetic = _equal_parts(comparison, self.rows)
        # A training row's nearest neighbour among them is itself, so this takes the second.
        spacing = nearest(train, train, 2)[0][:, 1]
        precision, precision_panel = _scored_curve(
            "alpha_precision",
            "alpha",
            synthetic=_precision(train, synthetic),
            test=_precision(train, test),
        )
        recall, recall_panel = _scored_curve(
            "beta_recall",
            "beta",
            synthetic=_recall(train, synthetic, spacing),
            test=_recall(train, test, spacing),
        )
        authenticity = Finding(
            "authenticity",
            _authenticity(train, synthetic, spacing),
            genuine=_authenticity(train, test, spacing),
        )
        return CriterionResult([precision, recall, authenticity], [precision_panel, recall_panel])


def _is_typical(rows: FloatArray, of: FloatArray) -> BoolArray:
    """Whether each row is in the ball about the mean of `of` with each mass, `(masses, n)`."""
    centre = of.mean(axis=0)
    radii = np.quantile(np.linalg.norm(of - centre, axis=1), _MASSES)
    is_inside: BoolArray = np.linalg.norm(rows - centre, axis=1) <= radii[:, None]
    return is_inside


def _precision(train: FloatArray, rows: FloatArray) -> FloatArray:
    """At each alpha, the share of `rows` among the most typical alpha of the training rows."""
    curve: FloatArray = _is_typical(rows, of=train).mean(axis=1)
    return curve


def _recall(train: FloatArray, rows: FloatArray, spacing: FloatArray) -> FloatArray:
    """At each beta, the share of training rows covered by the most typical beta of `rows`.

    A training row is covered if its nearest of `rows` is one of those, and is within its
    `spacing`: the distance to the next training row, `(n,)`.
    """
    distances, neighbors = nearest_one(train, rows)
    is_covered = _is_typical(rows[neighbors], of=rows) & (distances <= spacing)
    curve: FloatArray = is_covered.mean(axis=1)
    return curve


def _authenticity(train: FloatArray, rows: FloatArray, spacing: FloatArray) -> float:
    """The share of `rows` that lie beyond the spacing of their nearest training row."""
    distances, neighbors = nearest_one(rows, train)
    return float(np.mean(distances > spacing[neighbors]))


def _scored_curve(
    statistic: str, x_label: str, synthetic: FloatArray, test: FloatArray
) -> tuple[Finding, Panel]:
    def score(curve: FloatArray) -> float:
        return float(1 - 2 * np.abs(curve - _MASSES).mean())

    series = {"test rows": (_MASSES, test), "synthetic rows": (_MASSES, synthetic)}
    finding = Finding(statistic, score(synthetic), genuine=score(test))
    return finding, panel(statistic, "step", x_label, "share", series)


@attrs.frozen
class Copies(Criterion):
    """Does the generator copy its training rows?

    `copied` is the share of synthetic rows that equal one, ideally no more than for genuine rows.
    `nearer_to_training` is the share that lie nearer to them than to unseen rows, ideally 0.5.
    """

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """`copied`, with Fisher's test against the test rows, and `nearer_to_training`."""
        train, test, synthetic = points((comparison.train, comparison.test, comparison.synthetic))
        return CriterionResult(
            [_copied(train, test, synthetic), _nearer_to_training(train, test, synthetic)]
        )


def _copied(train: FloatArray, test: FloatArray, synthetic: FloatArray) -> Finding:
    """In a discrete table, genuine rows repeat too, so the test rows set the standard."""
    from scipy.stats import fisher_exact

    train_ids, synthetic_ids, test_ids = row_ids(train, synthetic, test)
    synthetic_copies = np.isin(synthetic_ids, train_ids)
    test_copies = np.isin(test_ids, train_ids)
    counts = [[is_copy.sum(), (~is_copy).sum()] for is_copy in (synthetic_copies, test_copies)]
    p_value = fisher_exact(counts, alternative="greater").pvalue
    return Finding("copied", synthetic_copies.mean(), p_value=p_value, genuine=test_copies.mean())


def _nearer_to_training(train: FloatArray, test: FloatArray, synthetic: FloatArray) -> Finding:
    """Against as many test rows as training rows. A tie counts a half."""
    size = min(len(train), len(test), MOST_ROWS)
    synthetic, train, test = standardised(
        synthetic[:MOST_ROWS], train[:size], test[:size], by=train
    )
    to_train, _ = nearest_one(synthetic, train)
    to_test, _ = nearest_one(synthetic, test)
    is_tie = np.isclose(to_train, to_test, rtol=1e-9, atol=1e-12)
    is_nearer = np.where(is_tie, 0.5, to_train < to_test)
    return Finding("nearer_to_training", is_nearer.mean(), genuine=0.5)
