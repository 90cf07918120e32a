"""Criteria on the joint distribution. Each is shown beside the value that genuine rows get."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Array, Comparison, Count, Criterion, CriterionResult, Finding
from simstudy_plugins.criteria.findings import panel
from simstudy_plugins.criteria.geometry import (
    MOST_ROWS,
    nearest,
    points,
    row_ids,
    scaled,
    squared_distances,
)
from simstudy_plugins.learners.trees import grow

_FOLDS = 5


def _equal_parts(comparison: Comparison, most: int) -> list[Array]:
    """As many training, test and synthetic rows as each other, on the training rows' scale."""
    tables = points((comparison.train, comparison.test, comparison.synthetic))
    size = min(most, *map(len, tables))
    return scaled(tables[0], *(table[:size] for table in tables))


@attrs.frozen
class Energy(Criterion):
    """The energy distance to the test rows, 2 E|X - Y| - E|X - X'| - E|Y - Y'|: ideally 0."""

    rows: Count = 1000
    permutations: Count = 499

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        train, test, synthetic = _equal_parts(comparison, self.rows)
        signs = np.repeat([1.0, -1.0], len(test))
        shuffled = comparison.rng.permuted(np.tile(signs, (self.permutations, 1)), axis=1)
        value, *others = _energy(np.vstack([synthetic, test]), np.vstack([signs, shuffled]))
        p_value = (1 + np.count_nonzero(others >= value)) / (1 + self.permutations)
        genuine = _energy(np.vstack([train, test]), signs[None])[0]
        return CriterionResult([Finding("energy", value, p_value=p_value, genuine=genuine)])


def _energy(rows: Array, signs: Array) -> Array:
    """The unbiased estimate, for each division of the rows into equal groups."""
    distances, size = np.sqrt(squared_distances(rows, rows)), len(rows) // 2
    total, contrast = distances.sum(), np.vecdot(signs @ distances, signs)
    return (total - contrast) / (2 * size**2) - (total + contrast) / (2 * size * (size - 1))


@attrs.frozen
class Discriminator(Criterion):
    """The cross-validated AUC of boosted trees that tell synthetic from test rows: ideally 0.5."""

    rows: Count = 2000

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        train, test, synthetic = _equal_parts(comparison, self.rows)
        value, genuine = (_auc(each, test, comparison.rng) for each in (synthetic, train))
        return CriterionResult([Finding("auc", value, genuine=genuine)])


def _auc(first: Array, second: Array, rng: np.random.Generator) -> float:
    """Identical rows share a fold, so that remembering them gains nothing."""
    from scipy.stats import rankdata

    x, y = np.vstack([first, second]), np.repeat([1.0, 0.0], len(first))
    ids = row_ids(x)[0]
    share = np.bincount(ids, y) / np.bincount(ids)
    folds = (np.argsort(np.lexsort((rng.random(len(share)), share))) % _FOLDS)[ids]
    areas = []
    for held in (folds == fold for fold in range(_FOLDS)):
        if 0 < (ones := y[held].sum()) < held.sum():
            scores = grow(x[~held], y[~held], 100, objective="binary")(x[held])
            wins = rankdata(scores) @ y[held] - ones * (ones + 1) / 2
            areas.append(wins / (ones * (held.sum() - ones)))
    return float(np.mean(areas))


@attrs.frozen
class PrecisionRecall(Criterion):
    """Alaa et al.'s (2022) alpha-precision, beta-recall and authenticity, on standardised rows.

    The training rows are the reference, and the test rows give the genuine values.
    """

    rows: Count = 2000

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        train, test, synthetic = _equal_parts(comparison, self.rows)
        shares = np.linspace(0.02, 1, 50)
        made, real = (_curves(train, each, shares) for each in (synthetic, test))
        findings, panels = [], []
        for name, ours, theirs in zip(("alpha_precision", "beta_recall"), made, real):
            value, genuine = (1 - 2 * np.abs(curve - shares).mean() for curve in (ours, theirs))
            findings.append(Finding(name, value, genuine=genuine))
            series = {"test rows": (shares, theirs), "synthetic rows": (shares, ours)}
            panels.append(panel(name, "step", name.partition("_")[0], "share", series))
        return CriterionResult(
            [*findings, Finding("authenticity", made[2], genuine=real[2])], panels
        )


def _curves(real: Array, made: Array, shares: Array) -> tuple[Array, Array, float]:
    def from_centre(rows: Array, of: Array) -> Array:
        return np.linalg.norm(rows - of.mean(axis=0), axis=1)

    def inside(rows: Array, of: Array) -> Array:
        return from_centre(rows, of) <= np.quantile(from_centre(of, of), shares)[:, None]

    spacing = nearest(real, real, 2)[0][:, 1]
    reach, cover = (each[:, 0] for each in nearest(real, made))
    gap, source = (each[:, 0] for each in nearest(made, real))
    recall = (inside(made[cover], made) & (reach <= spacing)).mean(axis=1)
    return inside(made, real).mean(axis=1), recall, float((gap > spacing[source]).mean())


@attrs.frozen
class Copies(Criterion):
    """The share of rows that equal a training row, and the share nearer to the training rows."""

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        from scipy.stats import fisher_exact

        train, test, synthetic = points((comparison.train, comparison.test, comparison.synthetic))
        seen, *others = row_ids(train, synthetic, test)
        made, real = (np.isin(ids, seen) for ids in others)
        counts = [[each.sum(), (~each).sum()] for each in (made, real)]
        p_value = fisher_exact(counts, alternative="greater").pvalue
        size = min(len(train), len(test), MOST_ROWS)
        queries, *genuine = scaled(train, synthetic[:MOST_ROWS], train[:size], test[:size])
        to_train, to_test = (nearest(queries, each)[0] for each in genuine)
        nearer = np.where(np.isclose(to_train, to_test, 1e-9, 1e-12), 0.5, to_train < to_test)
        copied = Finding("copied", made.mean(), p_value=p_value, genuine=real.mean())
        return CriterionResult([copied, Finding("nearer_to_training", nearer.mean(), genuine=0.5)])
