"""Drawing from a fitted `autoregressive` generator or default `causal_vae`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial

import attrs
import numpy as np

from simstudy.expressions import Categories, Expression, column_value
from simstudy.interfaces import (
    Batch,
    Estimand,
    Fitted,
    FloatArray,
    InputError,
    IntArray,
    LawTruth,
    Schema,
    Streams,
    Truth,
    Value,
)
from simstudy_plugins.causal.estimands import CausalEstimand
from simstudy_plugins.causal.law import BINARY, LawSampler, Support
from simstudy_plugins.causal.potential_outcomes import Arm, PotentialOutcomes, counterfactual_names
from simstudy_plugins.generators.learned.arms import arm_chances
from simstudy_plugins.generators.learned.censored.summaries import ConditionalSummary
from simstudy_plugins.generators.learned.censored.times import LEAST_AT_RISK, CensoredTimes
from simstudy_plugins.generators.learned.corrections import Corrections, corrected_mixture
from simstudy_plugins.generators.learned.distributions import Mixture, draw_category, softmax
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.network import WEIGHT_NAMES, Float32Array, forward
from simstudy_plugins.generators.learned.stored_schema import schema_from_facts
from simstudy_plugins.numerics.averages import Averager
from simstudy_plugins.numerics.noise import Noise
from simstudy_plugins.survival.estimands import SurvivalEstimand

#: A unit's `cost`: this much for its treatment and outcomes, this much for each node, and one for
#: each input.
_BASE_COST, _NODE_COST = 40, 4


class LearnedSampler(LawSampler):
    """The law of a fit that `training.train` made.

    Attributes:
        layout: The nodes, and the networks' inputs.
        networks: Each node's network. Resampled covariates have none.
        corrections: The arms' logits, and the outcome's correction or its hazards.
        arm_count: The number of arms, which is 2 where there is no treatment.
        latent_size: The dimensions of the autoencoder's code, or 0 where there is none.
        resampled: With `covariates_from: data`, the training rows' covariates, each `(rows,)`.
        treatment: The treatment's name, if there is one.
        outcome: The outcome's name, if there is one.
    """

    noise_correlation = 0.5

    def __init__(self, fitted: Fitted) -> None:
        facts, arrays = fitted.facts, fitted.arrays
        self.fitted = fitted
        self.notes = facts["notes"]
        self.size = facts["rows"]
        self.layout = Layout.from_stored(arrays, facts["layout"])
        self.networks = {
            node: {name: arrays[f"node{index}.{name}"] for name in WEIGHT_NAMES}
            for index, node in enumerate(self.layout.nodes)
            if f"node{index}.b3" in arrays
        }
        self.latent_size: int = facts["latent"]
        self.treatment: str | None = facts["roles"].get("treatment")
        self.outcome: str | None = facts["roles"].get("outcome")
        self.corrections = Corrections.from_stored(
            facts.get("corrections", {}), self.layout.value_nodes.get(self.outcome or "")
        )
        schema = schema_from_facts(facts, latent=frozenset())
        self.arm_count = len(schema.arms) or 2
        self._schema = attrs.evolve(schema, latent=self._counterfactuals())

        self.resampled: dict[str, FloatArray] | None = None
        if facts["model"] == "data":
            covariates = enumerate(self.schema.covariates)
            self.resampled = {name: arrays[f"rows{index}"] for index, name in covariates}
            self.table_rows = facts["rows"]
        self.has_copula = self.treatment is not None and self.outcome is not None
        self.cost = _BASE_COST + _NODE_COST * len(self.layout.nodes) + self.layout.width
        if self.outcome is not None:
            self.support = self._support_of(self.outcome)
        if self.corrections.times is not None:
            self.obstacle_to_adjusting = "a censored outcome that was learned"
            self.notes = [*self.notes, f"follow-up: {min(self.corrections.times.follow_up):g}"]

    def _counterfactuals(self) -> frozenset[str]:
        if self.treatment is None:
            return frozenset()
        names = counterfactual_names(self.arm_count)
        if self.outcome is None:
            return frozenset(name for name in names if name.startswith("propensity"))
        if self.corrections.times is not None:
            return frozenset(name for name in names if not name.startswith("mean"))
        return names

    def _support_of(self, name: str) -> Support:
        column = self.schema.columns[name]
        if column.is_binary:
            return BINARY
        least = self.layout.value_nodes[name].marginal.values[0]
        return Support(low=0 if least >= 0 else -math.inf, whole=column.kind == "integer")

    @property
    def schema(self) -> Schema:
        """The training table's columns and roles."""
        return self._schema

    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The units that this noise gives. Nothing is fixed for a replicate."""
        if self.corrections.times is not None:
            return _CensoredUnits(self, noise, self.corrections.times)
        return _LearnedUnits(self, noise)

    def defines(self, estimand: CausalEstimand) -> bool:
        """Means of a censored time are unknown, since they depend on times after the follow-up."""
        return self.corrections.times is None and super().defines(estimand)

    def truth_of(self, estimand: Estimand) -> Truth | None:
        """As for any law, except that a time after the table's follow-up raises `InputError`."""
        times = self.corrections.times
        if times is None or not isinstance(estimand, SurvivalEstimand):
            return super().truth_of(estimand)
        arm, transform = self._arm_of(estimand.arm), estimand.transform()
        if self.treatment is None or arm is None or transform is None or estimand.time is None:
            return None
        last = min(times.follow_up[0], times.follow_up[arm])
        if estimand.time > last:
            raise InputError(
                f'"{estimand.name}" lies past the table\'s follow-up, where nothing was learned: '
                f"fewer than {LEAST_AT_RISK} rows of an arm are at risk after {last:g}; "
                "choose a time up to that"
            )
        return LawTruth(partial(self._survival_contrast, times, transform, arm))

    def _survival_contrast(
        self,
        times: CensoredTimes,
        transform: Callable[[FloatArray], FloatArray],
        arm: int,
        tolerance: float,
    ) -> Value:
        """E[f(T(arm))] - E[f(T(0))], with the errors of both the inner and the outer integral."""
        summary = ConditionalSummary(times, transform)

        def statistic(units: PotentialOutcomes, average: Averager) -> FloatArray:
            assert isinstance(units, _CensoredUnits)
            return average(units.mean_of(summary, arm) - units.mean_of(summary, 0))

        truth = self.expectation(statistic, [self.schema.role("outcome")])
        assert isinstance(truth, LawTruth)
        contrast = truth.compute(tolerance)
        return Value(contrast.value, math.hypot(contrast.se, summary.error))

    def variables_read(self, expression: Expression) -> list[str]:
        """As for any law, but it refuses uncensored times, which are known only in part."""
        names = super().variables_read(expression)
        uncensored = {f"y{arm}" for arm in range(self.arm_count)} - self.schema.columns.keys()
        if self.corrections.times is not None and uncensored.intersection(names):
            raise InputError(
                "uncensored times are unknown after the table's follow-up; "
                'ask for "survival_difference(t)" or "rmst_difference(t)"'
            )
        return names

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        """As for any law, less the correlation of uncensored times, which is unknown."""
        achieved = dict(super().achieved())
        if self.corrections.times is not None:
            achieved.pop("marginal_correlation", None)
        return achieved

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets. Treatments and outcomes go missing only now, after the truth."""
        full = super().batch(units, streams)
        missingness_nodes = [
            node
            for node in self.layout.nodes
            if node.is_missingness and node.column in (self.treatment, self.outcome)
        ]
        if not missingness_nodes:
            return full
        inputs = self.layout.encode(full.columns, full.shape)
        columns = dict(full.columns)
        for node in missingness_nodes:
            is_missing = self.draw_node(node, inputs, units.noise) == 1
            columns[node.column] = np.where(is_missing, np.nan, full[node.column])
        return attrs.evolve(full, columns=columns, full=full)

    def draw_node(self, node: Node, inputs: Float32Array, noise: Noise) -> FloatArray:
        """A node's values, `(replicates, n)`, given its inputs, `(replicates, inputs, n)`."""
        outputs = forward(self.networks[node], inputs)
        name = (node.column, node.is_missingness)
        if node.unordered:
            return draw_category(node, outputs, noise.uniform(name))
        mixture = Mixture.of(outputs)
        # One component needs no choosing, and a truth's integral is then spared a dimension.
        uniform = noise.uniform(name) if mixture.components > 1 else np.zeros(())
        return node.marginal.value(mixture.draw(uniform, noise.normal((name, "score"))))


class _LearnedUnits(PotentialOutcomes):
    """Units whose covariates are drawn at once, and the rest when it is asked for."""

    def __init__(self, sampler: LearnedSampler, noise: Noise) -> None:
        self.noise = noise
        self._sampler = sampler
        self._layout = sampler.layout
        self._outcome_mixtures: dict[int, Mixture] = {}
        self._covariates: dict[str, FloatArray] = {}
        if sampler.resampled is not None:
            rows = noise.rows(sampler.table_rows)
            self._covariates = {name: x.take(rows) for name, x in sampler.resampled.items()}
        self._inputs = self._layout.encode(self._covariates, noise.shape)
        if sampler.resampled is None:
            self._draw_covariates()

    def _draw_covariates(self) -> None:
        """Draw the covariates in order, encoding each for the nodes after it."""
        sampler, layout, covariates = self._sampler, self._layout, self._covariates
        conditions = self._draw_code() if sampler.latent_size else self._inputs
        is_missing = {}
        complete: dict[str, FloatArray] = {}
        for node in layout.nodes:
            name = node.column
            if name in (sampler.treatment, sampler.outcome):
                continue
            values = sampler.draw_node(node, conditions, self.noise)
            if node.is_missingness:
                is_missing[name] = values == 1
                continue
            if name in layout.bounds:
                marginal = layout.encoders[name].marginal
                values = layout.bounds[name].covariate(values, covariates, complete, marginal)
            drawn = values
            if name in is_missing:
                values = np.where(is_missing[name], np.nan, values)
            for rule in layout.rules[name]:
                values = rule.enforce(values, covariates)
            covariates[name] = values
            if name in layout.anchors:
                complete[name] = np.where(np.isnan(values), drawn, values)
            layout.write(name, values, self._inputs)
        for name, derivation in layout.derived.items():
            covariates[name] = derivation.compute(covariates)

    def _draw_code(self) -> Float32Array:
        """The autoencoder's code, from its prior: `(replicates, latent, n)`."""
        code = self.noise.normal("code", self._sampler.latent_size)
        return code.transpose(1, 0, 2).astype(np.float32, order="C")

    @property
    def _outcome_node(self) -> Node:
        return self._layout.value_nodes[self._sampler.schema.role("outcome")]

    def _inputs_in(self, arm: Arm) -> Float32Array:
        """The inputs, with the treatment set to this arm until the next call."""
        if self._sampler.treatment is not None:
            treatment = np.broadcast_to(arm, self.noise.shape)
            self._layout.write(self._sampler.treatment, treatment, self._inputs)
        return self._inputs

    def _outcome_mixture(self, arm: Arm) -> Mixture:
        """The distribution of the outcome's score. That of a whole arm is kept for reuse."""
        if isinstance(arm, int) and arm in self._outcome_mixtures:
            return self._outcome_mixtures[arm]
        network = self._sampler.networks[self._outcome_node]
        mixture = corrected_mixture(
            network, self._sampler.corrections.outcome, self._inputs_in(arm)
        )
        if isinstance(arm, int):
            self._outcome_mixtures[arm] = mixture
        return mixture

    @cached_property
    def propensity(self) -> FloatArray:
        """P(A = 1 | W), which is 0 for a table with no treatment."""
        if self._sampler.treatment is None:
            return np.zeros(())
        node = self._layout.value_nodes[self._sampler.treatment]
        if node not in self._sampler.networks:
            probability: FloatArray = self._chances[1]
        else:
            outputs = forward(self._sampler.networks[node], self._inputs)
            probability = Mixture.of(outputs).mean(node.marginal)
        return self._layout.response_mean(node, probability, self._covariates)

    @cached_property
    def _chances(self) -> FloatArray:
        """P(A = a | W), `(arms, replicates, n)`, from the logits or else an unordered node."""
        sampler = self._sampler
        if sampler.corrections.logits:
            return arm_chances(sampler.corrections.logits, self._inputs)
        node = self._layout.value_nodes[sampler.schema.role("treatment")]
        return softmax(forward(sampler.networks[node], self._inputs)[node.classes])

    def chance_of_arm(self, arm: int) -> FloatArray:
        """P(A = arm | W)."""
        if not self._sampler.schema.arms:
            return super().chance_of_arm(arm)
        chance: FloatArray = self._chances[arm]
        return chance

    @cached_property
    def treatment(self) -> FloatArray:
        """The code of each unit's arm."""
        if not self._sampler.schema.arms:
            return super().treatment
        is_past = self.noise.uniform("treatment") >= self._chances[:-1].cumsum(axis=0)
        codes: FloatArray = is_past.sum(axis=0, dtype=float)
        return codes

    def observed_mean(self) -> FloatArray:
        """E[Y | A, W]."""
        arms = range(self._sampler.arm_count)
        return np.select([self.treatment == arm for arm in arms], [self.mean(arm) for arm in arms])

    def mean(self, arm: int) -> FloatArray:
        """E[Y(arm) | W]."""
        node = self._outcome_node
        node_mean = self._outcome_mixture(arm).mean(node.marginal)
        return self._layout.response_mean(node, node_mean, self._covariates)

    def _score(self, arm: Arm) -> FloatArray:
        """Z0, or Za = rho Z0 + sqrt(1 - rho^2) Ea: the Gaussian copula of Y(0) and Y(a)."""
        normals = self.noise.normal("outcome", self._sampler.arm_count)
        independent = np.take_along_axis(normals, self._codes(arm)[None], axis=0)[0]
        rho = self._sampler.noise_correlation
        coupled: FloatArray = rho * normals[0] + math.sqrt(1 - rho**2) * independent
        return np.where(arm, coupled, normals[0])

    def _codes(self, arm: Arm) -> IntArray:
        return np.broadcast_to(arm, self.noise.shape).astype(np.intp)

    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The scores of the control and of the first other arm."""
        return self._score(0), self._score(1)

    def outcome(self, arm: Arm) -> FloatArray:
        """Y(arm): the conditional quantile at Phi(Z_arm). NaN for a table with no outcome."""
        if self._sampler.outcome is None:
            return np.full((), np.nan)
        score = self._outcome_mixture(arm).quantile(self._score(arm))
        node = self._outcome_node
        return self._layout.response(node, node.marginal.value(score), self._covariates)

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """The covariates, with this treatment and outcome where the table has them."""
        variables = dict(self._covariates)
        if self._sampler.treatment is not None:
            variables[self._sampler.treatment] = treatment
        if self._sampler.outcome is not None:
            variables[self._sampler.outcome] = outcome
        return variables

    def baseline(self, name: str) -> FloatArray | Categories:
        """A covariate, as an expression sees it."""
        return column_value(self._sampler.schema, name, self._covariates[name])


class _CensoredUnits(_LearnedUnits):
    """Units whose potential outcomes are event times, of which a table shows only a part."""

    def __init__(self, sampler: LearnedSampler, noise: Noise, times: CensoredTimes) -> None:
        super().__init__(sampler, noise)
        self._times = times

    def mean(self, arm: int) -> FloatArray:
        """There is none to give."""
        raise AssertionError("a time that is learnt only up to the follow-up has no known mean")

    def mean_of(self, summary: ConditionalSummary, arm: int) -> FloatArray:
        """E[f(T(arm)) | W]."""
        return summary.given(self._codes(arm), self._inputs_in(arm))

    def outcome(self, arm: Arm) -> FloatArray:
        """T(arm), which is infinite where it comes after the table's last time."""
        return self._times.event_time(self._score(arm), self._codes(arm), self._inputs_in(arm))

    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """The covariates, this treatment, min(T, C) and whether T <= C."""
        censoring = self._times.censoring_time(
            self.noise.uniform("censoring"), self._codes(treatment), self._inputs_in(treatment)
        )
        variables = super().variables(treatment, np.minimum(outcome, censoring))
        event = (outcome <= censoring).astype(float)
        return {**variables, self._sampler.schema.role("event"): event}
