"""Correcting models that are known only by their fitted values in a table's rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import Batch, FloatArray
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.generators.learned.confounding.candidates import variables_of
from simstudy_plugins.generators.learned.confounding.fluctuation import fit_correction, linked_mean
from simstudy_plugins.generators.learned.confounding.search import find_directions
from simstudy_plugins.generators.learned.encoding import ColumnEncoder
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Float32Array
from simstudy_plugins.numerics import Family, inverse_link

#: Terms are chosen on at most this many rows, and fitted on all.
_SEARCH_ROWS = 20_000
#: A fitted probability is kept this far from 0 and 1, so that its logit is finite.
_EDGE = 1e-6


class RowCorrector:
    """The terms that a complete table needs, and the corrections of fitted values along them."""

    def __init__(self, table: Batch) -> None:
        schema = table.schema
        self._table = table
        self._treatment = schema.role("treatment")
        self._encoders = {
            name: ColumnEncoder(
                Marginal.of(table[name][0]),
                unordered=len(schema.columns[name].labels) > 2,
                incomplete=False,
            )
            for name in (*schema.covariates, self._treatment)
        }
        self._inputs = self._encode(table)
        modelled_arms = range(arm_count(schema)) if schema.arms else [1]
        self._arms = [(table.treatment[0] == arm).astype(float) for arm in modelled_arms]
        self._outcome = table.outcome[0].astype(float)

        rows = table.streams.child("search").generator().permutation(table.n)[:_SEARCH_ROWS]
        covariates, treatments = variables_of(self._encoders, self._treatment)
        *self._arm_directions, self._outcome_directions = find_directions(
            self._inputs[:, rows],
            covariates,
            treatments,
            [indicator[rows] for indicator in self._arms],
            self._outcome[rows],
        )

    def propensity(self, fitted: FloatArray) -> FloatArray:
        """The corrected chance of treatment, `(n,)`, or of each of several arms, `(arms, n)`."""
        logits = _logit(np.atleast_2d(fitted))
        for logit, indicator, directions in zip(logits, self._arms, self._arm_directions):
            mean = linked_mean("logistic", logit)
            logit += fit_correction(directions, self._inputs, indicator, mean).at(self._inputs)
        chances = inverse_link("logistic", logits)
        corrected: FloatArray = chances[0] if fitted.ndim == 1 else chances / chances.sum(axis=0)
        return corrected

    def outcome_means(self, fitted: Sequence[FloatArray]) -> list[FloatArray]:
        """By arm, each row's corrected conditional mean, `(n,)`."""
        table = self._table
        family: Family = "linear"
        predictors = np.array(fitted)
        if table.schema.columns[table.schema.role("outcome")].is_binary:
            family = "logistic"
            predictors = _logit(predictors)
        # The solver's tolerance, and the spacing of a correction's limits, are for a unit scale.
        unit = float(self._outcome.std() or 1) if family == "linear" else 1.0
        observed = predictors[table.treatment[0].astype(int), np.arange(table.n)]
        correction = fit_correction(
            self._outcome_directions,
            self._inputs,
            self._outcome / unit,
            linked_mean(family, observed / unit),
        )
        means = []
        for arm, predictor in enumerate(predictors):
            shift = correction.at(self._encode(table.setting({self._treatment: arm})))
            means.append(inverse_link(family, predictor + unit * shift))
        return means

    def _encode(self, table: Batch) -> Float32Array:
        """The inputs, `(inputs, n)`."""
        blocks = []
        for name, encoder in self._encoders.items():
            block = np.empty((1, encoder.width, table.n), dtype=np.float32)
            encoder.write(table[name], block)
            blocks.append(block[0])
        return np.concatenate(blocks)


def _logit(probability: FloatArray) -> FloatArray:
    inside = probability.clip(_EDGE, 1 - _EDGE)
    logit: FloatArray = np.log(inside / (1 - inside))
    return logit
