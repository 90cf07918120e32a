"""The published networks and loss, for a stack of tries at once.

Tensors are `(tries, features, rows)`. Where the paper's text and code differ, this follows the
code, which made its results. With mse the mean squared error over W, s2 = mse / 5, CE the
cross-entropy of V, h the decoded propensity and t = exp(-(mse + CE) / 10):

    loss = KL + 200 (mse + CE + L_Y + L_A) + 10 |corr(Y0, Y1) - 0.5|
    L_Y  = log(s2) / 2 + (Y - Y~)^2 / (2 s2) where A~ = A, and otherwise 10
    L_A  = BCE(0.9 A + 0.05, t h + (1 - t) mean(A))
"""

from __future__ import annotations

import itertools
import math

import attrs
import torch
from torch import Tensor

from simstudy.expressions import Scope, tensor_backend
from simstudy.interfaces import InputError, under
from simstudy_plugins.generators.learned.optimiser import Weights
from simstudy_plugins.generators.published.settings import Columns, Constraint, PublishedSettings


def _dense(weights: Weights, network: str, x: Tensor) -> Tensor:
    """Layers with a ReLU between each and the next."""
    for layer in itertools.count():
        if f"{network}.{layer}.weight" not in weights:
            break
        x = torch.relu_(x) if layer else x
        x = torch.baddbmm(
            weights[f"{network}.{layer}.bias"], weights[f"{network}.{layer}.weight"], x
        )
    return x


@attrs.frozen
class Model:
    settings: PublishedSettings
    columns: Columns

    def initial(self, tries: int, generator: torch.Generator) -> dict[str, Tensor]:
        """Glorot's uniform weights, and zero biases."""
        settings, latent = self.settings, self.settings.latent
        width = len(self.columns.continuous) + len(self.columns.categorical)
        sizes = {
            "encoder": (width + 2, *settings.encoder, 2 * latent),
            "covariates": (latent, *settings.covariate_decoder, width),
            "treatment": (width, *settings.treatment_decoder, 2),
            "outcome": (width + latent, *settings.outcome_decoder, 2),
            **{
                f"category{i}": (1, count)
                for i, count in enumerate(self.columns.categorical.values())
            },
        }
        weights = {}
        for network, units in sizes.items():
            for layer, (inputs, outputs) in enumerate(itertools.pairwise(units)):
                # The encoder's last layer is two in the paper: the mean's and the variance's.
                is_double = network == "encoder" and layer == len(units) - 2
                limit = math.sqrt(6 / (inputs + outputs / (1 + is_double)))
                uniform = torch.rand(tries, outputs, inputs, generator=generator)
                weights[f"{network}.{layer}.weight"] = (2 * uniform - 1) * limit
                weights[f"{network}.{layer}.bias"] = torch.zeros(tries, outputs, 1)
        return weights

    def encode(self, weights: Weights, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of each row's latent code."""
        tries = len(weights["encoder.0.bias"])
        mean, raw = _dense(weights, "encoder", rows.expand(tries, -1, -1)).chunk(2, 1)
        return mean, -raw.exp()

    def loss(self, weights: Weights, rows: Tensor, normal: Tensor, uniform: Tensor) -> Tensor:
        """Each try's loss. The noise is `(latent, draws, n)` and `(categories + 1, draws * n)`."""
        settings, columns = self.settings, self.columns
        mean, log_variance = self.encode(weights, rows)
        divergence = 0.5 * (log_variance.exp() + mean**2 - 1 - log_variance).sum(1).mean(1)
        code = torch.addcmul(
            mean[:, :, None], (log_variance / 2).exp()[:, :, None], normal
        ).flatten(2)
        observed = rows.repeat(1, normal.shape[1])
        covariates, mse, entropy = self._covariates(weights, code, observed, uniform)
        a, y = observed[-2], observed[-1]

        untreated, treated = _dense(weights, "treatment", covariates).unbind(1)
        propensity = torch.sigmoid(treated - untreated)
        margin = uniform[-1] - 1 + propensity
        relaxed = torch.sigmoid(settings.relaxation * margin)
        outcomes = _dense(weights, "outcome", torch.cat([covariates, code], 1))
        y0, y1 = (
            outcomes.sigmoid() if columns.bounded or columns.binary_outcome else outcomes
        ).unbind(1)
        generated = torch.lerp(y0, y1, relaxed)

        # With no continuous covariate there is no mse to stand for the outcome's variance.
        variance = (mse if columns.continuous else mse + 1) / settings.variance_divisor
        fit = 0.5 * (variance.log() + (y - generated) ** 2 / variance)
        outcome_loss = torch.where((margin > 0) == (a == 1), fit, settings.mismatch_cost)
        trust = torch.exp((mse + entropy) / -settings.trust_divisor)
        blend = torch.lerp(a.mean(), propensity, trust).clamp(1e-7, 1 - 1e-7)
        label = a + settings.label_smoothing * (0.5 - a)
        treatment_loss = -torch.lerp(torch.log1p(-blend), blend.log(), label)
        total = (
            settings.kl_weight * divergence
            + settings.continuous_weight * mse.mean(1)
            + settings.categorical_weight * entropy.mean(1)
            + settings.outcome_weight * outcome_loss.mean(1)
            + settings.treatment_weight * treatment_loss.mean(1)
        )
        if settings.correlation is not None:
            first, second = y0 - y0.mean(1, True), y1 - y1.mean(1, True)
            correlation = (first * second).sum(1) / (first.norm(dim=1) * second.norm(dim=1))
            total = total + settings.correlation_weight * (correlation - settings.correlation).abs()
        if settings.constraints:
            data = self._in_users_units(covariates, y0, y1, generated)
            data |= {columns.treatment: relaxed, "propensity": propensity}
            for index, constraint in enumerate(settings.constraints):
                with under("constraints", index):
                    total = (
                        total
                        + constraint.weight
                        * (_statistic(constraint, data) - constraint.target).abs()
                    )
        return total

    def _covariates(
        self, weights: Weights, code: Tensor, observed: Tensor, uniform: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """W and the relaxed V, the mean squared error of W, and the cross-entropy of V."""
        count = len(self.columns.continuous)
        sizes = [count, *[1] * len(self.columns.categorical)]
        continuous, *scores = torch.split(_dense(weights, "covariates", code), sizes, 1)
        pieces = [continuous.sigmoid() if self.columns.bounded else continuous]
        mse = ((pieces[0] - observed[:count]) ** 2).sum(1) / max(count, 1)
        entropy = torch.zeros_like(mse)
        for index, score in enumerate(scores):
            weight, bias = (weights[f"category{index}.0.{part}"] for part in ("weight", "bias"))
            truth = observed[count + index]
            if weight.shape[1] == 2:  # A softmax over two is a sigmoid, which is much quicker.
                gap = torch.addcmul(bias[:, :1] - bias[:, 1:], weight[:, :1] - weight[:, 1:], score)
                below = gap.sigmoid()
                entropy = entropy + torch.nn.functional.softplus(gap[:, 0] * (2 * truth - 1))
            else:
                logs = torch.addcmul(bias, weight, score).log_softmax(1)
                below = logs[:, :-1].exp().cumsum(1)
                entropy = entropy - logs.gather(1, truth.long().expand_as(score))[:, 0]
            pieces.append(
                torch.sigmoid(self.settings.relaxation * (uniform[index] - below)).sum(1, True)
            )
        return torch.cat(pieces, 1), mse, entropy

    def _in_users_units(self, covariates: Tensor, *outcomes: Tensor) -> dict[str, Tensor]:
        columns = self.columns
        data = dict(zip([*columns.continuous, *columns.categorical], covariates.unbind(1)))
        data |= {
            k: low + span * data[k]
            for k, low, span in zip(columns.continuous, columns.low, columns.span)
        }
        names = "y0", "y1", columns.outcome
        return data | {k: columns.low[-1] + columns.span[-1] * x for k, x in zip(names, outcomes)}


def _statistic(constraint: Constraint, data: dict[str, Tensor]) -> Tensor:
    like = data["y0"]
    if constraint.expression:
        constraint.expression.reads(data)
        backend = tensor_backend(like.dtype, str(like.device))
        scope = Scope(data.__getitem__, 2, backend, average=lambda x: x.mean(-1, True))
        value = constraint.expression.evaluate(scope)
    else:
        assert constraint.function is not None
        each = (
            constraint.function.call({k: x[i] for k, x in data.items()}) for i in range(len(like))
        )
        value = torch.stack([torch.as_tensor(x) for x in each])
    if value.numel() != len(like) or not value.requires_grad:
        raise InputError("a constraint is one differentiable number, such as mean(y1 - y0)")
    return torch.reshape(value, (-1,))
