"""The published networks and loss, for a stack of tries at once.

Tensors are `(tries, features, rows)`. Where the paper's text and code differ, this follows the
code, which made its results. With mse the mean squared error over W, s2 = mse / 5, CE the
cross-entropy of V, h the decoded propensity and t = exp(-(mse + CE) / 10):

    loss = KL + 200 (mse + CE + L_Y + L_A) + 10 |corr(Y0, Y1) - 0.5|
    L_Y  = log(s2) / 2 + (Y - Y~)^2 / (2 s2) where A~ = A, and otherwise 10
    L_A  = BCE(0.9 A + 0.05, t h + (1 - t) mean(A))

A draw of V or A is relaxed, with a steep sigmoid for each step, so that it has a gradient.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import attrs
import torch
from torch import Tensor
from torch.nn.functional import softplus

from simstudy.interfaces import under
from simstudy_plugins.generators.learned.optimiser import Weights
from simstudy_plugins.generators.published.columns import Columns
from simstudy_plugins.generators.published.constraints import penalty
from simstudy_plugins.generators.published.settings import PublishedSettings

#: A probability stays this far from 0 and 1 in a cross-entropy, which keeps it finite.
_PROBABILITY_MARGIN = 1e-7


class _Covariates(NamedTuple):
    """W~ and the relaxed V~, `(tries, covariates, rows)`, and their losses, `(tries, rows)`."""

    values: Tensor
    mse: Tensor
    cross_entropy: Tensor


class _Treatment(NamedTuple):
    """h, the hard A~ and the relaxed A~, each `(tries, rows)`."""

    propensity: Tensor
    is_treated: Tensor
    relaxed: Tensor


class _Outcomes(NamedTuple):
    """Y0~, Y1~, and Y~ under the relaxed treatment, each `(tries, rows)`."""

    y0: Tensor
    y1: Tensor
    factual: Tensor


@attrs.frozen
class Model:
    """The architecture and the loss. Weights are named `{network}.{layer}.weight` and `.bias`."""

    settings: PublishedSettings
    columns: Columns

    def initial_weights(self, tries: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Glorot's uniform weights, `(tries, outputs, inputs)`, and zero biases."""
        weights = {}
        for network, units in self._layer_sizes().items():
            for layer, (inputs, outputs) in enumerate(itertools.pairwise(units)):
                # The encoder's last layer is two in the paper: the mean's and the variance's.
                is_two_layers = network == "encoder" and layer == len(units) - 2
                fan_out = outputs // 2 if is_two_layers else outputs
                limit = math.sqrt(6 / (inputs + fan_out))
                uniform = torch.rand(tries, outputs, inputs, generator=generator)
                weights[f"{network}.{layer}.weight"] = (2 * uniform - 1) * limit
                weights[f"{network}.{layer}.bias"] = torch.zeros(tries, outputs, 1)
        return weights

    def _layer_sizes(self) -> dict[str, tuple[int, ...]]:
        """The units of each network, from its inputs to its outputs."""
        settings = self.settings
        covariates = len(self.columns.covariates)
        sizes = {
            "encoder": (covariates + 2, *settings.encoder, 2 * settings.latent),
            "covariates": (settings.latent, *settings.covariate_decoder, covariates),
            "treatment": (covariates, *settings.treatment_decoder, 2),
            "outcome": (covariates + settings.latent, *settings.outcome_decoder, 2),
        }
        # The decoder gives one number for each of V, and a layer turns that into its logits.
        for index, categories in enumerate(self.columns.categorical.values()):
            sizes[f"category{index}"] = (1, categories)
        return sizes

    def encode(self, weights: Weights, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of each code, `(tries, latent, n)`, for `(columns, n)`."""
        tries = len(weights["encoder.0.bias"])
        outputs = _dense(weights, "encoder", rows.expand(tries, -1, -1))
        mean, log_log_precision = outputs.chunk(2, 1)
        return mean, -log_log_precision.exp()

    def loss(self, weights: Weights, rows: Tensor, normal: Tensor, uniform: Tensor) -> Tensor:
        """Each try's loss, `(tries,)`.

        Args:
            weights: As from `initial_weights`.
            rows: A minibatch of W, V, A and Y, `(columns, n)`.
            normal: The codes' noise, `(latent, draws, n)`.
            uniform: The noise of each of V, and then of A: `(len(V) + 1, draws * n)`.
        """
        settings = self.settings
        mean, log_variance = self.encode(weights, rows)
        kl = 0.5 * (log_variance.exp() + mean**2 - 1 - log_variance).sum(1).mean(1)
        sd = (log_variance / 2).exp()
        code = torch.addcmul(mean[:, :, None], sd[:, :, None], normal).flatten(2)
        observed = rows.repeat(1, normal.shape[1])
        a, y = observed[-2], observed[-1]

        covariates = self._decode_covariates(weights, code, observed, uniform)
        treatment = self._decode_treatment(weights, covariates, uniform[-1])
        outcomes = self._decode_outcomes(weights, code, covariates, treatment)
        outcome_loss = self._outcome_loss(a, y, covariates, treatment, outcomes)
        treatment_loss = self._treatment_loss(a, covariates, treatment)
        loss = (
            settings.kl_weight * kl
            + settings.continuous_weight * covariates.mse.mean(1)
            + settings.categorical_weight * covariates.cross_entropy.mean(1)
            + settings.outcome_weight * outcome_loss.mean(1)
            + settings.treatment_weight * treatment_loss.mean(1)
        )

        if settings.correlation is not None:
            correlation = _correlation(outcomes.y0, outcomes.y1)
            loss = loss + settings.correlation_weight * (correlation - settings.correlation).abs()
        if settings.constraints:
            generated = self._in_table_units(covariates, treatment, outcomes)
            for index, constraint in enumerate(settings.constraints):
                with under("constraints", index):
                    loss = loss + penalty(constraint, generated)
        return loss

    def _decode_covariates(
        self, weights: Weights, code: Tensor, observed: Tensor, uniform: Tensor
    ) -> _Covariates:
        w_count = len(self.columns.continuous)
        sizes = [w_count] + [1 for _ in self.columns.categorical]
        w, *scores = torch.split(_dense(weights, "covariates", code), sizes, 1)
        if self.columns.bounded:
            w = w.sigmoid()
        mse = ((w - observed[:w_count]) ** 2).sum(1) / max(w_count, 1)

        values = [w]
        cross_entropy = torch.zeros_like(mse)
        for index, score in enumerate(scores):
            weight = weights[f"category{index}.0.weight"]
            bias = weights[f"category{index}.0.bias"]
            cumulative, loss = _categorical(weight, bias, score, observed[w_count + index])
            cross_entropy = cross_entropy + loss
            # A category's position is the number of cumulative probabilities under its noise.
            steps = torch.sigmoid(self.settings.relaxation * (uniform[index] - cumulative))
            values.append(steps.sum(1, keepdim=True))
        return _Covariates(torch.cat(values, 1), mse, cross_entropy)

    def _decode_treatment(
        self, weights: Weights, covariates: _Covariates, uniform: Tensor
    ) -> _Treatment:
        control_logit, treated_logit = _dense(weights, "treatment", covariates.values).unbind(1)
        propensity = torch.sigmoid(treated_logit - control_logit)
        margin = uniform - 1 + propensity
        return _Treatment(propensity, margin > 0, torch.sigmoid(self.settings.relaxation * margin))

    def _decode_outcomes(
        self, weights: Weights, code: Tensor, covariates: _Covariates, treatment: _Treatment
    ) -> _Outcomes:
        outcomes = _dense(weights, "outcome", torch.cat([covariates.values, code], 1))
        if self.columns.has_sigmoid_outcome:
            outcomes = outcomes.sigmoid()
        y0, y1 = outcomes.unbind(1)
        return _Outcomes(y0, y1, torch.lerp(y0, y1, treatment.relaxed))

    def _outcome_loss(
        self,
        a: Tensor,
        y: Tensor,
        covariates: _Covariates,
        treatment: _Treatment,
        outcomes: _Outcomes,
    ) -> Tensor:
        """L_Y, `(tries, rows)`."""
        # With no continuous covariate there is no mse to stand for the outcome's variance.
        mse = covariates.mse if self.columns.continuous else torch.ones_like(covariates.mse)
        s2 = mse / self.settings.variance_divisor
        normal_loss = 0.5 * (s2.log() + (y - outcomes.factual) ** 2 / s2)
        is_own_arm = treatment.is_treated == (a == 1)
        return torch.where(is_own_arm, normal_loss, self.settings.mismatch_cost)

    def _treatment_loss(self, a: Tensor, covariates: _Covariates, treatment: _Treatment) -> Tensor:
        """L_A, `(tries, rows)`. The propensity is trusted as far as its covariates are right."""
        settings = self.settings
        trust = torch.exp((covariates.mse + covariates.cross_entropy) / -settings.trust_divisor)
        probability = torch.lerp(a.mean(), treatment.propensity, trust)
        probability = probability.clamp(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
        label = a + settings.label_smoothing * (0.5 - a)
        return -torch.lerp(torch.log1p(-probability), probability.log(), label)

    def _in_table_units(
        self, covariates: _Covariates, treatment: _Treatment, outcomes: _Outcomes
    ) -> dict[str, Tensor]:
        """What a constraint may read, each `(tries, rows)`."""
        columns = self.columns
        generated = dict(zip(columns.covariates, covariates.values.unbind(1)))
        for name in columns.continuous:
            low, span = columns.scales[name]
            generated[name] = low + span * generated[name]
        low, span = columns.scales[columns.outcome]
        return generated | {
            "y0": low + span * outcomes.y0,
            "y1": low + span * outcomes.y1,
            columns.outcome: low + span * outcomes.factual,
            columns.treatment: treatment.relaxed,
            "propensity": treatment.propensity,
        }


def _dense(weights: Weights, network: str, x: Tensor) -> Tensor:
    """A network's layers, with a ReLU between each and the next."""
    layer = 0
    while f"{network}.{layer}.weight" in weights:
        if layer > 0:
            x = torch.relu_(x)
        prefix = f"{network}.{layer}"
        x = torch.baddbmm(weights[f"{prefix}.bias"], weights[f"{prefix}.weight"], x)
        layer += 1
    return x


def _categorical(
    weight: Tensor, bias: Tensor, score: Tensor, observed: Tensor
) -> tuple[Tensor, Tensor]:
    """A softmax of `bias + weight * score`, for a score of `(tries, 1, rows)`.

    Returns:
        The cumulative probabilities but the last, `(tries, categories - 1, rows)`, and the
        cross-entropy of the observed categories, `(tries, rows)`.
    """
    if weight.shape[1] == 2:  # A softmax over two is a sigmoid, which is much quicker.
        first_logit = torch.addcmul(bias[:, :1] - bias[:, 1:], weight[:, :1] - weight[:, 1:], score)
        return first_logit.sigmoid(), softplus(first_logit[:, 0] * (2 * observed - 1))
    log_probabilities = torch.addcmul(bias, weight, score).log_softmax(1)
    cumulative = log_probabilities[:, :-1].exp().cumsum(1)
    return cumulative, -log_probabilities.gather(1, observed.long().expand_as(score))[:, 0]


def _correlation(x: Tensor, y: Tensor) -> Tensor:
    """Pearson's correlation for each try, from `(tries, rows)`."""
    x = x - x.mean(1, keepdim=True)
    y = y - y.mean(1, keepdim=True)
    correlation: Tensor = (x * y).sum(1) / (x.norm(dim=1) * y.norm(dim=1))
    return correlation
