"""Drawing from the published model: encode a genuine row, and decode a draw near its code.

Training is relaxed, but these draws are hard, so Y is exactly Y[A].
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.expressions import column_value, expit, normal_quantile
from simstudy.interfaces import Array, Fitted, InputError, Schema
from simstudy_plugins.causal.law import BINARY, COUNTERFACTUALS, LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.generators.learned.options import schema_from
from simstudy_plugins.generators.published.settings import Columns
from simstudy_plugins.numerics.noise import Noise


class PublishedSampler(LawSampler):
    """Its conditional means are given the latent code too, which is a hidden variable."""

    cost = 40

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.notes = fitted, fitted.facts["notes"]
        self.arrays = {name: values.astype(float) for name, values in fitted.arrays.items()}
        self.columns = Columns(**fitted.facts["layout"])
        self._schema = schema_from(fitted.facts, COUNTERFACTUALS)
        self.support = BINARY if self.columns.binary_outcome else Support()
        self.period = self.arrays["code.mean"].shape[1]

    @property
    def schema(self) -> Schema:
        return self._schema

    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> PotentialOutcomes:
        return _PublishedOutcomes(self, noise)

    def dense(self, network: str, x: Array) -> Array:
        for layer in itertools.count():
            if f"{network}.{layer}.weight" not in self.arrays:
                break
            x = self.arrays[f"{network}.{layer}.weight"] @ (np.maximum(x, 0, out=x) if layer else x)
            x += self.arrays[f"{network}.{layer}.bias"]
        return x


class _PublishedOutcomes(PotentialOutcomes):
    def __init__(self, law: PublishedSampler, noise: Noise) -> None:
        self.law, self.noise, columns = law, noise, law.columns
        rows, mean = noise.rows(law.period).ravel(), law.arrays["code.mean"]
        scatter = noise.normal("code", len(mean)).reshape(len(mean), -1)
        self.code = mean.take(rows, 1) + law.arrays["code.sd"].take(rows, 1) * scatter
        self.inputs, count = law.dense("covariates", self.code), len(columns.continuous)
        if columns.bounded:
            self.inputs[:count] = expit(self.inputs[:count])
        for index, name in enumerate(columns.categorical):
            scores = law.dense(f"category{index}", self.inputs[count + index][None])
            below = np.exp(scores - scores.max(axis=0)).cumsum(axis=0)
            self.inputs[count + index] = (
                noise.uniform(("category", name)).ravel() * below[-1] > below[:-1]
            ).sum(axis=0)
        values = self.inputs.reshape(-1, *noise.shape)
        self.covariates = dict(zip([*columns.continuous, *columns.categorical], values))
        for name, low, span in zip(columns.continuous, columns.low, columns.span):
            self.covariates[name] = low + span * self.covariates[name]

    @cached_property
    def propensity(self) -> Array:
        untreated, treated = self.law.dense("treatment", self.inputs)
        return expit(treated - untreated).reshape(self.noise.shape)

    @cached_property
    def _means(self) -> Array:
        columns = self.law.columns
        raw = self.law.dense("outcome", np.vstack([self.inputs, self.code]))
        raw = expit(raw) if columns.bounded or columns.binary_outcome else raw
        return (columns.low[-1] + columns.span[-1] * raw).reshape(2, *self.noise.shape)

    def mean(self, arm: int) -> Array:
        return self._means[arm]

    def outcome(self, arm: Array) -> Array:
        mean = np.where(arm, self._means[1], self._means[0])
        if not self.law.columns.binary_outcome:
            return mean
        return (self.noise.uniform("outcome") >= 1 - mean).astype(float)

    def outcome_scores(self) -> tuple[Array, Array]:
        if not self.law.columns.binary_outcome:
            raise InputError("the published model's outcome has no noise of its own")
        score = normal_quantile(self.noise.uniform("outcome"))
        return score, score

    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        columns = self.law.columns
        return self.covariates | {columns.treatment: treatment, columns.outcome: outcome}

    def baseline(self, name: str) -> Any:
        return column_value(self.law.schema, name, self.covariates[name])
