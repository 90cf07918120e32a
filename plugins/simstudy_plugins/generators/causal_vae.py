"""The `causal_vae` generator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import attrs

from simstudy.interfaces import Batch, Fitted, Streams
from simstudy_plugins.generators.learned.generator import Coupled
from simstudy_plugins.generators.learned.options import LatentSize, Progress, Sizes, Tries
from simstudy_plugins.generators.learned.pooling import PoolingGenerator
from simstudy_plugins.generators.learned.sampler import LearnedSampler
from simstudy_plugins.generators.published.generator import PublishedVae


@attrs.frozen(kw_only=True, slots=False)
class CausalVae(PoolingGenerator, Coupled):
    """A variational autoencoder of the covariates, then the treatment, then the outcomes.

    `preset: published` is the model of Boulet and Chambaz, which has options of its own. This
    default keeps its structure, with proper likelihoods, sampled noise and early stopping.

    Attributes:
        latent: The dimensions of the covariates' latent code.
        tries: The autoencoders to train from different initial weights. The one with the best
            evidence bound on validation rows is kept.
    """

    presets: ClassVar[Mapping[str, type]] = {"published": PublishedVae}

    latent: LatentSize = 10
    tries: Tries = 1
    sizes: Sizes = Sizes()

    def train(self, table: Batch, streams: Streams, progress: Progress) -> Fitted:
        """Train the autoencoder and the networks after it. This is what imports PyTorch."""
        from simstudy_plugins.generators.learned import training

        return training.train(
            table,
            streams,
            progress,
            model="vae",
            sizes=self.sizes,
            device=self.device,
            latent=self.latent,
            tries=self.tries,
        )

    def sampler(self, fitted: Fitted) -> LearnedSampler:
        """The sampler of a fit."""
        return LearnedSampler(fitted)
