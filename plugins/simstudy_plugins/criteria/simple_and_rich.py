"""Two least-squares estimates of a treatment's effect, whose gap is what main terms miss."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtri

from simstudy.interfaces import Batch, FloatArray

#: The brackets keep these apart from the labels of a study's estimators.
SIMPLE, RICH = "(simple)", "(rich)"

#: The quantiles at which a covariate's linear spline bends.
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
#: The rich model adds a term for at most every `_ROWS_PER_TERM` rows, up to `_MOST_TERMS`.
_ROWS_PER_TERM, _MOST_TERMS = 10, 200
#: A direction of the terms with under this fraction of the largest variance is a repeated term.
_COLLINEAR = 1e-10


def simple_and_rich(table: Batch) -> dict[str, dict[str, float]]:
    """The treatment's coefficient given main terms, and given splines and products too.

    They are by estimand, such as `ate` or `ate[high]`, and then by `RICH` and `SIMPLE`. A censored
    outcome is taken as whether the event was seen. Rows with no treatment or outcome are left out.
    """
    schema = table.schema
    treatment = table.terms(schema.role("treatment"))[:, 0]
    outcome = table.role("event" if "event" in schema.roles else "outcome")[0]
    responses = np.vstack([treatment, outcome])
    is_known = ~np.isnan(responses).any(axis=0)
    responses = responses[:, is_known]
    main_terms = _filled(table.matrix(schema.covariates)[0][:, is_known])

    rich = _coefficients(np.vstack([main_terms, *_further_terms(main_terms, responses)]), responses)
    simple = _coefficients(main_terms, responses)
    estimand = "risk" if "event" in schema.roles else "ate"
    estimands = [f"{estimand}[{arm}]" for arm in schema.arms[1:]] or [estimand]
    return {name: {RICH: a, SIMPLE: b} for name, a, b in zip(estimands, rich, simple)}


def _filled(terms: FloatArray) -> FloatArray:
    """The terms, `(p, n)`, with their means in their gaps, and a flag for each that had any."""
    is_missing = np.isnan(terms)
    means = np.nansum(terms, axis=1) / np.maximum((~is_missing).sum(axis=1), 1)
    filled = np.where(is_missing, means[:, None], terms)
    return _standardised(np.vstack([filled, is_missing[is_missing.any(axis=1)]]))


def _standardised(terms: FloatArray) -> FloatArray:
    """Those of the terms that vary, with mean 0 and variance 1."""
    terms = terms[np.ptp(terms, axis=1) > 0]
    centred: FloatArray = terms - terms.mean(axis=1, keepdims=True)
    centred /= terms.std(axis=1, keepdims=True)
    return centred


def _further_terms(main_terms: FloatArray, responses: FloatArray) -> list[FloatArray]:
    """Splines, and products of pairs of normal scores, each `(n,)`.

    Where the rows cannot bear them all, those of the covariates that matter most come first.
    """
    most = min(main_terms.shape[1] // _ROWS_PER_TERM, _MOST_TERMS)
    relevance = np.abs(main_terms @ _standardised(responses).T).sum(axis=1)
    terms: list[FloatArray] = []
    earlier_scores: list[FloatArray] = []
    for x in main_terms[np.argsort(-relevance)]:
        if len(terms) >= most:
            break
        values, positions, counts = np.unique(x, return_inverse=True, return_counts=True)
        at_or_below = np.cumsum(counts) / len(x)
        score = ndtri(at_or_below - counts / len(x) / 2)[positions]
        knots = np.unique(values[np.searchsorted(at_or_below, _KNOTS)])
        terms += [np.maximum(x - knot, 0) for knot in knots if values[0] < knot < values[-1]]
        terms += [score * other for other in earlier_scores]
        earlier_scores.append(score)
    return terms[:most]


def _coefficients(terms: FloatArray, responses: FloatArray) -> list[float]:
    """By Frisch and Waugh: the last response's residuals are regressed on those of the others."""
    x = _standardised(terms)
    centred = responses - responses.mean(axis=1, keepdims=True)
    slopes = np.linalg.pinv(x @ x.T, rcond=_COLLINEAR, hermitian=True) @ (x @ centred.T)
    residuals = centred - slopes.T @ x
    treatment, outcome = residuals[:-1], residuals[-1]
    information = treatment @ treatment.T
    if np.linalg.eigvalsh(information)[0] <= _COLLINEAR * np.sum(centred[:-1] ** 2):
        return [math.nan] * len(treatment)
    coefficients: list[float] = np.linalg.solve(information, treatment @ outcome).tolist()
    return coefficients
