"""The `autoregressive` generator."""

from __future__ import annotations

from typing import Literal

import attrs

from simstudy.interfaces import Batch, Fitted, Streams
from simstudy_plugins.generators.learned.generator import Coupled
from simstudy_plugins.generators.learned.options import Progress, Sizes
from simstudy_plugins.generators.learned.pooling import PoolingGenerator
from simstudy_plugins.generators.learned.sampler import LearnedSampler


@attrs.frozen(kw_only=True, slots=False)
class Autoregressive(PoolingGenerator, Coupled):
    """A conditional density network for each column, given the columns before it.

    Attributes:
        covariates_from: `model` learns the covariates too. `data` resamples the training rows'
            covariates, and learns only the treatment and the outcome.
    """

    covariates_from: Literal["model", "data"] = "model"
    sizes: Sizes = Sizes()

    def train(self, table: Batch, streams: Streams, progress: Progress) -> Fitted:
        """Train the networks. This is what imports PyTorch."""
        from simstudy_plugins.generators.learned import training

        return training.train(
            table,
            streams,
            progress,
            model="data" if self.covariates_from == "data" else "autoregressive",
            sizes=self.sizes,
            device=self.device,
        )

    def sampler(self, fitted: Fitted) -> LearnedSampler:
        """The sampler of a fit."""
        return LearnedSampler(fitted)
