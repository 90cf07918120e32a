"""Drawing from the published model: take a training row's code, and decode a draw near it.

Training is relaxed, but these draws are hard, so Y is exactly Y[A].
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from simstudy.expressions import Categories, column_value, expit, normal_quantile
from simstudy.interfaces import Fitted, FloatArray, InputError, Schema
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes
from simstudy_plugins.generators.learned.stored_schema import schema_from_facts
from simstudy_plugins.generators.published.columns import Columns
from simstudy_plugins.numerics.noise import Noise


class PublishedSampler(LawSampler):
    """The law of a published fit. Its conditional means are given the hidden latent code too.

    Attributes:
        columns: The table's columns, as the model has them.
        arrays: The networks' weights, and the `code.mean` and `code.sd` of the training rows,
            which are `(latent, rows)`.
    """

    cost = 40

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.notes = fitted.facts["notes"]
        self.columns = Columns(**fitted.facts["layout"])
        self.arrays: dict[str, FloatArray] = {
            name: values.astype(float) for name, values in fitted.arrays.items()
        }
        self._schema = schema_from_facts(fitted.facts, COUNTERFACTUALS)
        self.table_rows = self.arrays["code.mean"].shape[1]
        if self.columns.binary_outcome:
            self.support = BINARY

    @property
    def schema(self) -> Schema:
        """The training table's columns and roles. Whole numbers are decoded as real ones."""
        return self._schema

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The units that this noise gives. Nothing is fixed for a replicate."""
        return _PublishedUnits(self, noise)

    def dense(self, network: str, x: FloatArray) -> FloatArray:
        """A network's layers with ReLUs between, from `(inputs, units)` to `(outputs, units)`."""
        layer = 0
        while f"{network}.{layer}.weight" in self.arrays:
            if layer > 0:
                np.maximum(x, 0, out=x)
            x = self.arrays[f"{network}.{layer}.weight"] @ x
            x += self.arrays[f"{network}.{layer}.bias"]
            layer += 1
        return x


class _PublishedUnits(PotentialOutcomes):
    """The networks take all replicates' units as one axis, of `replicates * n`."""

    def __init__(self, sampler: PublishedSampler, noise: Noise) -> None:
        self.noise = noise
        self._sampler = sampler
        self._columns = sampler.columns
        self._code = self._draw_code()
        self._decoded = self._decode_covariates()
        self._covariates = self._covariates_in_table_units()

    def _draw_code(self) -> FloatArray:
        """A draw from the encoder's distribution for a random training row: `(latent, units)`."""
        mean = self._sampler.arrays["code.mean"]
        sd = self._sampler.arrays["code.sd"]
        rows = self.noise.rows(self._sampler.table_rows).ravel()
        normal = self.noise.normal("code", len(mean)).reshape(len(mean), -1)
        return mean.take(rows, axis=1) + sd.take(rows, axis=1) * normal

    def _decode_covariates(self) -> FloatArray:
        """W~ on the model's scale, and then V~: `(covariates, units)`."""
        decoded = self._sampler.dense("covariates", self._code)
        w_count = len(self._columns.continuous)
        if self._columns.bounded:
            decoded[:w_count] = expit(decoded[:w_count])
        for index, name in enumerate(self._columns.categorical):
            logits = self._sampler.dense(f"category{index}", decoded[w_count + index][None])
            cumulative = np.exp(logits - logits.max(axis=0)).cumsum(axis=0)
            uniform = self.noise.uniform(("category", name)).ravel()
            decoded[w_count + index] = (uniform * cumulative[-1] > cumulative[:-1]).sum(axis=0)
        return decoded

    def _covariates_in_table_units(self) -> dict[str, FloatArray]:
        by_replicate = self._decoded.reshape(-1, *self.noise.shape)
        covariates = dict(zip(self._columns.covariates, by_replicate))
        for name in self._columns.continuous:
            low, span = self._columns.scales[name]
            covariates[name] = low + span * covariates[name]
        return covariates

    @cached_property
    def propensity(self) -> FloatArray:
        """P(A = 1 | W, V)."""
        control_logit, treated_logit = self._sampler.dense("treatment", self._decoded)
        return expit(treated_logit - control_logit).reshape(self.noise.shape)

    @cached_property
    def _means(self) -> tuple[FloatArray, FloatArray]:
        decoded = self._sampler.dense("outcome", np.vstack([self._decoded, self._code]))
        if self._columns.has_sigmoid_outcome:
            decoded = expit(decoded)
        low, span = self._columns.scales[self._columns.outcome]
        control, treated = (low + span * decoded).reshape(2, *self.noise.shape)
        return control, treated

    def mean(self, arm: int) -> FloatArray:
        """E[Y(arm) | W, V, code]."""
        return self._means[arm]

    def outcome(self, arm: Arm) -> FloatArray:
        """Y(arm). It is its mean, unless it is binary and so drawn with that probability."""
        mean = np.where(arm, self.mean(1), self.mean(0))
        if not self._columns.binary_outcome:
            return mean
        return (self.noise.uniform("outcome") >= 1 - mean).astype(float)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The noise of a binary outcome, which both arms share."""
        if not self._columns.binary_outcome:
            raise InputError("the published model's outcome has no noise of its own")
        score = normal_quantile(self.noise.uniform("outcome"))
        return score, score

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """The covariates, with this treatment and outcome."""
        columns = self._columns
        return self._covariates | {columns.treatment: treatment, columns.outcome: outcome}

    def baseline(self, name: str) -> FloatArray | Categories:
        """A covariate, as an expression sees it."""
        return column_value(self._sampler.schema, name, self._covariates[name])
