"""The second criterion of Boulet and Chambaz: is each column distributed as in the test rows?"""

from __future__ import annotations

import attrs
import numpy as np
from scipy import special

from simstudy.interfaces import (
    BoolArray,
    Column,
    Comparison,
    Criterion,
    CriterionResult,
    Finding,
    FloatArray,
    IntArray,
)
from simstudy_plugins.criteria.findings import (
    LEAST_ROWS,
    Panel,
    distribution_panel,
    panel,
    with_holm,
)

#: The usual condition for the chi-squared approximation.
_LEAST_EXPECTED_COUNT = 5
_SHOWN_CATEGORIES = 12


@attrs.frozen
class Marginals(Criterion):
    """Does each column, taken alone, have the distribution that it has in genuine rows?

    For numbers, `ks` is the largest gap between the two cumulative distributions. For two values,
    `fisher` is the synthetic share of ones less the genuine one. Ideally both are 0. For
    categories, `chi2` is the chi-squared statistic, and lower is better.

    Note:
        Where a column has missing values, their share is tested too, and the column's own test
        leaves them out.
    """

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """Test each column of the synthetic rows against the test rows."""
        findings, panels = [], []
        for name, column in comparison.test.schema.columns.items():
            synthetic, test = comparison.synthetic[name][0], comparison.test[name][0]
            if np.isnan(synthetic).any() or np.isnan(test).any():
                findings.append(_fisher(f"{name} (missing)", np.isnan(synthetic), np.isnan(test)))
                synthetic, test = synthetic[~np.isnan(synthetic)], test[~np.isnan(test)]
            if len(synthetic) and len(test):
                findings.append(_test(name, column, synthetic, test))
                train = comparison.train[name][0]
                panels.append(_panel(name, column, synthetic, test, train[~np.isnan(train)]))
        return CriterionResult(with_holm(findings), panels)


def _test(name: str, column: Column, synthetic: FloatArray, test: FloatArray) -> Finding:
    if column.is_binary:
        return _fisher(name, synthetic == 1, test == 1)
    if column.labels:
        return _chi_squared(name, synthetic.astype(int), test.astype(int))
    return _kolmogorov_smirnov(name, synthetic, test)


def _kolmogorov_smirnov(name: str, synthetic: FloatArray, test: FloatArray) -> Finding:
    """D, with the p-value of sqrt(mn / (m + n)) D in Kolmogorov's distribution, as in the paper."""
    from scipy.stats import ks_2samp

    distance = float(ks_2samp(synthetic, test, method="asymp").statistic)
    m, n = len(synthetic), len(test)
    # SciPy's own p-value has a correction for small samples, which R's `ks.test` has not.
    p_value = special.kolmogorov(np.sqrt(m * n / (m + n)) * distance)
    return Finding("ks", distance, name, p_value)


def _fisher(name: str, synthetic: BoolArray, test: BoolArray) -> Finding:
    from scipy.stats import fisher_exact

    counts = [[is_one.sum(), (~is_one).sum()] for is_one in (synthetic, test)]
    return Finding("fisher", synthetic.mean() - test.mean(), name, fisher_exact(counts).pvalue)


def _chi_squared(name: str, synthetic: IntArray, test: IntArray) -> Finding:
    """Pearson's test that the two tables have the same probabilities for the categories."""
    categories = int(max(synthetic.max(), test.max())) + 1
    counts = np.array([np.bincount(codes, minlength=categories) for codes in (synthetic, test)])
    observed = _pool_rare_categories(counts)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    statistic = ((observed - expected) ** 2 / expected).sum()
    df = observed.shape[1] - 1
    p_value = special.chdtrc(df, statistic) if df else 1.0
    return Finding("chi2", statistic, name, p_value)


def _pool_rare_categories(counts: IntArray) -> IntArray:
    """Merge the rarest columns of `(2, categories)`, until every expected count is 5 or more."""
    counts = counts[:, np.argsort(counts.sum(axis=0), kind="stable")]
    totals = counts.sum(axis=0)
    least_total = _LEAST_EXPECTED_COUNT * counts.sum() / counts.sum(axis=1).min()
    too_rare = np.count_nonzero(totals < least_total)
    enough_together = np.count_nonzero(totals.cumsum() < least_total) + 1
    pooled = max(too_rare, enough_together)
    return np.column_stack([counts[:, :pooled].sum(axis=1), counts[:, pooled:]])


def _panel(
    name: str, column: Column, synthetic: FloatArray, test: FloatArray, train: FloatArray
) -> Panel:
    """A number's distribution functions, or bars for the commonest categories and for the rest."""
    samples = {"test rows": test, "synthetic rows": synthetic}
    if not column.is_binary and not column.labels:
        return distribution_panel(name, "", samples)
    labels = column.labels or (0, 1)
    proportions = {
        table: np.bincount(codes.astype(int), minlength=len(labels)) / len(codes)
        for table, codes in samples.items()
    }
    genuine_counts = np.bincount(np.append(train, test).astype(int), minlength=len(labels))
    by_frequency = np.argsort(-proportions["test rows"], kind="stable")
    may_be_named = by_frequency[genuine_counts[by_frequency] >= LEAST_ROWS]
    shown = np.sort(may_be_named[:_SHOWN_CATEGORIES])
    shown_labels = [str(labels[code]) for code in shown]
    heights = {table: shares[shown] for table, shares in proportions.items()}
    if len(shown) < len(labels):
        shown_labels.append("(others)")
        for table, shares in proportions.items():
            heights[table] = np.append(heights[table], np.delete(shares, shown).sum())
    series = {table: (shown_labels, its_heights) for table, its_heights in heights.items()}
    return panel(name, "bar", "", "share", series)
