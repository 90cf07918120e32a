"""The population that an estimand averages over, as weights on the rows of a block."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import Batch, FitStatus, FloatArray, cached_on_batch
from simstudy_plugins.causal.arms import treated_code
from simstudy_plugins.causal.estimands import CausalEstimand, Population
from simstudy_plugins.numerics.clusters import cluster_sizes
from simstudy_plugins.numerics.influence import mean_product, mean_weights, row_mean
from simstudy_plugins.numerics.rounding import rounding_error


@cached_on_batch
def in_arm(batch: Batch, arm: int) -> FloatArray:
    """1 for the rows of an arm, by its code, and 0 for the others, `(replicates, n)`."""
    if batch.schema.arms:
        return batch.without_padding(np.equal(batch.treatment, arm).astype(np.float64))
    return batch.without_padding(batch.treatment if arm else 1 - batch.treatment)


@cached_on_batch
def row_weights(batch: Batch, by_cluster: bool) -> FloatArray | None:
    """Weights with mean 1, `(replicates, n)`, or None if every row weighs the same.

    A row weighs its copies in a resample, and `by_cluster` one over the size of its cluster.
    Padding weighs 0.
    """
    if not by_cluster:
        return mean_weights(batch)
    weights = batch.without_padding(1 / cluster_sizes(batch).astype(float))
    if batch.weights is not None:
        weights = weights * batch.weights
    return weights / row_mean(weights)


@cached_on_batch
def _arm_share(batch: Batch, arm: int, by_cluster: bool) -> FloatArray:
    rows, weights = in_arm(batch, arm), row_weights(batch, by_cluster)
    return row_mean(rows) if weights is None else mean_product(rows, weights)


def kish_size(weights: FloatArray, total: FloatArray) -> FloatArray:
    """The effective size sum(w)^2 / sum(w^2), `(replicates,)`, of weights with a known `total`."""
    size: FloatArray = total**2 / np.vecdot(weights, weights)
    return size


@cached_on_batch
def _ones(batch: Batch) -> FloatArray:
    return np.ones(batch.shape)


@cached_on_batch
def outcome_rounding(batch: Batch) -> FloatArray:
    """A bound on the rounding in a fitted mean of the outcome, `(replicates,)`."""
    return rounding_error(batch.outcome)


@attrs.frozen
class ArmMean:
    """An estimate of one arm's mean outcome in the target population.

    Attributes:
        value: The estimate, `(replicates, 1)`.
        influence: Computes its influence function, `(replicates, n)`, which resamples do not
            need. None if there is no valid formula.
        fitted: The outcome's conditional means, `(replicates, n)`, if the estimator has them.
    """

    value: FloatArray
    influence: Callable[[], FloatArray] | None
    fitted: FloatArray | None = None


@attrs.frozen(slots=False)
class Target:
    """One estimand on one block. Arrays are `(replicates, n)`.

    Attributes:
        batch: The data.
        estimand: The contrast and the population.
        repeat: Which repetition of the cross-fitting this is.
        status: Gathers the failures and warnings of the estimate.
        arm_weights: Gathers the weights of each arm that the estimator weights.
    """

    batch: Batch
    estimand: CausalEstimand
    repeat: int = 0
    status: FitStatus = attrs.field(factory=FitStatus)
    arm_weights: dict[int, FloatArray] = attrs.field(factory=dict)
    _effective_sizes: dict[int, FloatArray] = attrs.field(factory=dict)

    @property
    def outcome(self) -> FloatArray:
        """Y."""
        return self.batch.outcome

    @cached_property
    def treated(self) -> int:
        """The code of the arm that is set against the control, which is 0. Of two arms it is 1."""
        return treated_code(self.estimand, self.batch.schema)

    @property
    def arms(self) -> tuple[int, ...]:
        """The codes of the arms whose means the contrast takes, in its order."""
        return tuple(self.treated if arm else 0 for arm in self.estimand.contrast.arms)

    def arm_name(self, arm: int) -> str:
        """An arm in a message, such as `the control arm`."""
        if labels := self.batch.schema.arms:
            return f'the arm "{labels[arm]}"'
        return "the treated arm" if arm else "the control arm"

    def in_arm(self, arm: int) -> FloatArray:
        """1(A = arm)."""
        return in_arm(self.batch, arm)

    def is_arm(self, arm: int) -> bool:
        """Whether the population is this arm itself, whose mean then needs no adjusting."""
        return arm == self.treated and self.estimand.population is Population.TREATED

    @cached_property
    def row_weights(self) -> FloatArray | None:
        """The rows' weights, with mean 1, or None if all are 1. Padding has 0."""
        return row_weights(self.batch, self.estimand.population is Population.CLUSTERS)

    def weighted(self, values: FloatArray) -> FloatArray:
        """The values times `row_weights`."""
        return values if self.row_weights is None else values * self.row_weights

    @cached_property
    def treated_share(self) -> FloatArray:
        """P(A = treated), `(replicates, 1)`."""
        return self.arm_share(self.treated)

    def arm_share(self, arm: int) -> FloatArray:
        """P(A = arm), `(replicates, 1)`."""
        return _arm_share(self.batch, arm, self.estimand.population is Population.CLUSTERS)

    @cached_property
    def population(self) -> FloatArray:
        """h, with mean 1: A / P(A = 1) for the treated, and otherwise 1, times `row_weights`.

        The overlap's weights come from a fitted propensity, so they are not here.
        """
        if self.estimand.population is Population.TREATED:
            return self.weighted(self.in_arm(self.treated)) / self.treated_share
        return _ones(self.batch) if self.row_weights is None else self.row_weights

    def times_h(self, values: FloatArray) -> FloatArray:
        """The values times `population`. Where that is 1 throughout, they are returned as given."""
        if self.row_weights is None and self.estimand.population is not Population.TREATED:
            return values
        return self.population * values

    def record_weights(
        self, arm: int, weights: FloatArray, effective_size: FloatArray | None = None
    ) -> None:
        """Keep an arm's weights, for its clusters' leverages and its effective size."""
        self.arm_weights[arm] = weights
        if effective_size is None:
            self._effective_sizes.pop(arm, None)  # It would be that of earlier weights.
        else:
            self._effective_sizes[arm] = effective_size

    def weights_of(self, arm: int) -> FloatArray:
        """The weights recorded for an arm, or else its `row_weights`. They are 0 outside it."""
        if arm in self.arm_weights:
            return self.arm_weights[arm]
        return self.weighted(self.in_arm(arm))

    def effective_size(self, arm: int) -> FloatArray:
        """Kish's effective size of an arm, sum(w)^2 / sum(w^2), `(replicates,)`."""
        if arm in self._effective_sizes:
            return self._effective_sizes[arm]
        weights = self.weights_of(arm)
        return kish_size(weights, weights.sum(axis=1))

    def weighted_mean(self, weights: FloatArray, mean_weight: FloatArray | None = None) -> ArmMean:
        """The outcome's mean under weights that are taken as fixed, given their mean if known."""
        scale = 1 / (row_mean(weights) if mean_weight is None else mean_weight)
        value = scale * mean_product(weights, self.outcome)

        def influence() -> FloatArray:
            terms = self.outcome - value
            terms *= weights
            terms *= scale
            return terms

        return ArmMean(value, influence)

    def observed_mean(self, arm: int) -> ArmMean:
        """The outcome's mean among the rows of an arm."""
        return self.weighted_mean(self.weighted(self.in_arm(arm)), self.arm_share(arm))
