"""Scores, which judge one fit's `extra` output against what it could not see."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

import simstudy
from simstudy.expressions import logit
from simstudy.interfaces import BoolArray, Count, FloatArray, Hidden
from simstudy_plugins.numerics import Design, fit_glm


def _entry(extra: object, name: str) -> object:
    """`extra[name]`, or None. An `extra` that is no mapping is taken for the entry itself."""
    return extra.get(name) if isinstance(extra, Mapping) else extra


def _per_row(values: object, rows: int, description: str) -> FloatArray:
    """A user's values as `(rows,)`, or as `(1,)` where one serves every row."""
    array = np.ravel(np.asarray(values, dtype=float))
    if len(array) not in (1, rows):
        raise ValueError(f"there are {len(array)} {description} for {rows} rows")
    return array


@simstudy.score
def pehe(extra: object, hidden: Hidden) -> float | None:
    """The root mean squared error of the effects estimated for single rows. Lower is better.

    Note:
        This is the precision in estimating heterogeneous effects, of `extra["effects"]`. A row's
        truth is E(Y | A = 1, W) - E(Y | A = 0, W), so the generator must know those means.
    """
    effects = _entry(extra, "effects")
    if effects is None or callable(effects) or "mean0" not in hidden:
        return None
    true_effects = hidden["mean1"] - hidden["mean0"]
    errors = _per_row(effects, len(true_effects), "effects") - true_effects
    return float(np.sqrt(np.mean(errors**2)))


@simstudy.score
def prediction_error(extra: object, hidden: Hidden, *, test_size: Count = 1000) -> float | None:
    """The mean squared error of predictions for fresh rows. Lower is better.

    Note:
        The predictions are `extra["predict"](data)`.

    Args:
        test_size: The number of rows in that sample, which is the same for every estimator.
    """
    test = _predicted(extra, hidden, test_size)
    return None if test is None else float(np.mean((test.predictions - test.outcome) ** 2))


@simstudy.score
def auc(extra: object, hidden: Hidden, *, test_size: Count = 10_000) -> float | None:
    """How often a fresh row with the event is given a higher risk than one without. Ideally 1.

    Note:
        This is the area under the ROC curve of `extra["predict"](data)`. Chance gives 0.5.

    Args:
        test_size: The number of fresh rows, which are the same for every estimator.
    """
    from sklearn.metrics import roc_auc_score

    test = _predicted(extra, hidden, test_size)
    return None if test is None else float(roc_auc_score(_binary(test.outcome), test.predictions))


@simstudy.score
def calibration_slope(extra: object, hidden: Hidden, *, test_size: Count = 10_000) -> float | None:
    """Whether predicted risks hold for fresh rows. Ideally 1; under it, they are too extreme.

    Note:
        It is the logistic slope of a fresh binary outcome on the logit of
        `extra["predict"](data)` (Cox, 1958).

    Args:
        test_size: The number of fresh rows, which are the same for every estimator.
    """
    test = _predicted(extra, hidden, test_size)
    if test is None:
        return None
    if not ((test.predictions > 0) & (test.predictions < 1)).all():
        raise ValueError("the predictions must be risks, strictly between 0 and 1")
    design = Design.of_terms([logit(test.predictions)[None, None]], (1, len(test.outcome)))
    fit = fit_glm(design, _binary(test.outcome)[None], "logistic")
    contrast, is_constant = design.coefficient(1)
    if fit.status.failures or is_constant[0]:
        raise ValueError(fit.status.failures.get(0, "the predictions do not vary"))
    return float(contrast[0] @ fit.coefficients[0])


@simstudy.score
def false_discovery_proportion(extra: object, hidden: Hidden, *, effects: str) -> float | None:
    """The share of those selected that have no effect, or 0 if none is. Lower is better.

    Its mean is the false discovery rate.

    Note:
        The selection is `extra["selected"]`.

    Args:
        effects: The generator's vector of constants, or its hidden variable, that is 0 for each
            candidate with no effect.
    """
    selection = _selection(extra, hidden, effects)
    if selection is None:
        return None
    is_false = ~selection.has_effect[selection.is_selected]
    return float(is_false.mean()) if len(is_false) else 0.0


@simstudy.score
def true_positive_rate(extra: object, hidden: Hidden, *, effects: str) -> float | None:
    """The share of the candidates with an effect that are selected. Ideally 1.

    Note:
        The selection is `extra["selected"]`. It is empty if no candidate has an effect.

    Args:
        effects: The generator's vector of constants, or its hidden variable, that is 0 for each
            candidate with no effect.
    """
    selection = _selection(extra, hidden, effects)
    if selection is None or not selection.has_effect.any():
        return None
    return float(selection.is_selected[selection.has_effect].mean())


class _TestSample(NamedTuple):
    """Fresh outcomes and their predictions, each `(rows,)`."""

    outcome: FloatArray
    predictions: FloatArray


def _predicted(extra: object, hidden: Hidden, rows: int) -> _TestSample | None:
    predict = _entry(extra, "predict")
    if not callable(predict):
        return None
    test = hidden.fresh(rows)
    predictions = _per_row(predict(test), len(test), "predictions")
    return _TestSample(
        np.asarray(test.outcome, dtype=float), np.broadcast_to(predictions, len(test))
    )


def _binary(outcome: FloatArray) -> FloatArray:
    if set(np.unique(outcome)) != {0, 1}:
        raise ValueError("it needs a fresh outcome that is 0 in some rows, and 1 in the rest")
    return outcome


class _Selection(NamedTuple):
    """Each is `(candidates,)`."""

    is_selected: BoolArray
    has_effect: BoolArray


def _selection(extra: object, hidden: Hidden, effects: str) -> _Selection | None:
    """The candidates are a vector's elements, or else the rows."""
    if not isinstance(extra, Mapping) or "selected" not in extra:
        return None
    values = hidden[effects]
    has_effect = (values != 0).any(axis=0) if values.ndim == 2 else values != 0
    is_selected = np.asarray(extra["selected"])
    if is_selected.dtype != np.bool_ or is_selected.shape != np.shape(has_effect):
        raise ValueError(f'"selected" must be true or false for each of {np.size(has_effect)}')
    return _Selection(is_selected, np.asarray(has_effect))
