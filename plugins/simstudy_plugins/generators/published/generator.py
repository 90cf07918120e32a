"""The generator that `{use: causal_vae, preset: published}` names."""

from __future__ import annotations

import attrs

from simstudy.interfaces import Batch, Fitted, InputError, Share, Streams
from simstudy_plugins.generators.genuine import split
from simstudy_plugins.generators.learned.generator import LearnedGenerator
from simstudy_plugins.generators.learned.options import Progress, Refits, Tries
from simstudy_plugins.generators.published.sampler import PublishedSampler
from simstudy_plugins.generators.published.settings import PublishedSettings


@attrs.frozen(kw_only=True, slots=False)
class PublishedVae(LearnedGenerator):
    """The causal variational autoencoder of Boulet and Chambaz (2025), with their loss.

    Attributes:
        refits: How many simulators to learn. The paper has one.
        tries: The models to train from different initial weights. The one kept has the least
            worst-column Kolmogorov-Smirnov distance to the validation rows.
        validation: With several tries, the fraction of the training rows that is set aside to
            choose among them. Neither training nor the criteria see those rows.
    """

    settings: PublishedSettings = PublishedSettings()
    refits: Refits = 1
    tries: Tries = 1
    validation: Share = 0.2

    def train(self, table: Batch, streams: Streams, progress: Progress) -> Fitted:
        """Train the tries, and keep the best. This is what imports PyTorch."""
        from simstudy_plugins.generators.published import training

        mend = 'leave out "preset: published"'
        if table.schema.arms:
            raise InputError(
                f'the published model takes two arms; {mend}, or choose two with "keep:"',
                "treatment",
            )
        if "event" in table.schema.roles:
            raise InputError(f"the published model cannot learn a censored time; {mend}", "outcome")
        self.require_complete(self.data, table)
        training_rows, validation_rows = self._split(table, streams)
        return training.train(
            training_rows,
            validation_rows,
            streams,
            progress,
            settings=self.settings,
            tries=self.tries,
            device=self.device,
        )

    def sampler(self, fitted: Fitted) -> PublishedSampler:
        """The sampler of a fit."""
        return PublishedSampler(fitted)

    def rows_for_criteria(self, table: Batch, streams: Streams) -> Batch:
        """The rows that were trained on, without the validation rows."""
        training_rows, _ = self._split(table, streams)
        return training_rows

    def _split(self, table: Batch, streams: Streams) -> tuple[Batch, Batch | None]:
        """The rows to train on, and the validation rows, which a single try does not need."""
        if self.tries == 1:
            return table, None
        return split(table, self.validation, streams.child("validation"))
