"""The second criterion of Boulet and Chambaz: is each column distributed as in the test rows?"""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
from scipy import special

from simstudy.interfaces import Array, Column, Comparison, Criterion, CriterionResult, Finding
from simstudy_plugins.criteria.findings import distribution_panel, panel, with_holm

_SHOWN_CATEGORIES = 12


def largest_gap(first: Array, second: Array) -> float:
    """The two-sample Kolmogorov-Smirnov statistic."""
    samples = np.sort(first), np.sort(second)
    one, two = (np.searchsorted(x, np.concatenate(samples), "right") / len(x) for x in samples)
    return float(np.abs(one - two).max())


@attrs.frozen
class Marginals(Criterion):
    """Kolmogorov-Smirnov for numbers, Fisher for two values, and chi-squared for categories.

    Fisher's `value` is the synthetic share of ones minus the genuine one.
    """

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        findings, panels = [], []
        for name, column in comparison.test.schema.columns.items():
            both = comparison.synthetic[name][0], comparison.test[name][0]
            gaps = [np.isnan(values) for values in both]
            if gaps[0].any() or gaps[1].any():
                findings.append(_fisher(f"{name} (missing)", *gaps))
            made, real = (values[~gap] for values, gap in zip(both, gaps))
            if not len(made) or not len(real):
                continue
            if column.is_binary or column.labels:
                findings.append((_fisher if column.is_binary else _chi_squared)(name, made, real))
                panels.append(_bars(name, column, made, real))
            else:
                gap, size = largest_gap(made, real), len(made) * len(real) / (len(made) + len(real))
                findings.append(Finding("ks", gap, name, special.kolmogorov(np.sqrt(size) * gap)))
                panels.append(
                    distribution_panel(name, "", {"test rows": real, "synthetic rows": made})
                )
        return CriterionResult(with_holm(findings), panels)


def _fisher(name: str, made: Array, real: Array) -> Finding:
    from scipy.stats import fisher_exact

    table = [[int(values.sum()), int(len(values) - values.sum())] for values in (made, real)]
    return Finding("fisher", made.mean() - real.mean(), name, fisher_exact(table).pvalue)


def _chi_squared(name: str, made: Array, real: Array) -> Finding:
    """The rarest categories are pooled until every expected count is 5 or more."""
    levels = int(max(made.max(), real.max())) + 1
    counts = np.array([np.bincount(x.astype(int), minlength=levels) for x in (made, real)])
    counts = counts[:, np.argsort(counts.sum(axis=0), kind="stable")]
    needed, totals = 5 * counts.sum() / counts.sum(axis=1).min(), counts.sum(axis=0)
    pooled = max(np.count_nonzero(totals < needed), np.count_nonzero(totals.cumsum() < needed) + 1)
    counts = np.column_stack([counts[:, :pooled].sum(axis=1), counts[:, pooled:]])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic, df = ((counts - expected) ** 2 / expected).sum(), counts.shape[1] - 1
    return Finding("chi2", statistic, name, special.chdtrc(df, statistic) if df else 1.0)


def _bars(name: str, column: Column, made: Array, real: Array) -> dict[str, Any]:
    labels = column.labels or (0, 1)
    shares = [np.bincount(x.astype(int), minlength=len(labels)) / len(x) for x in (real, made)]
    shown = np.sort(np.argsort(-shares[0])[:_SHOWN_CATEGORIES])
    names = [str(labels[code]) for code in shown]
    series = {k: (names, share[shown]) for k, share in zip(("test rows", "synthetic rows"), shares)}
    return panel(name, "bar", "", "share", series)
