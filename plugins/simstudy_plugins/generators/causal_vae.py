"""The `causal_vae` generator."""

from __future__ import annotations

from typing import Literal

import attrs

from simstudy.interfaces import Batch, Fitted, InputError, Streams
from simstudy.tables import require_complete
from simstudy_plugins.generators.genuine import split
from simstudy_plugins.generators.learned.options import Learned, Report
from simstudy_plugins.generators.published.settings import PublishedSettings

_SHARED = ("latent", "tries")
_DEFAULT_ONLY = ("width", "components", "steps")


@attrs.frozen(kw_only=True, slots=False)
class CausalVae(Learned, PublishedSettings):
    """A variational autoencoder of the covariates, then the treatment, then the outcomes.

    `preset: published` is the model of Boulet and Chambaz. The default keeps its structure, with
    proper likelihoods, sampled noise and early stopping.
    """

    preset: Literal["default", "published"] = "default"

    def __attrs_post_init__(self) -> None:
        published = [name for name in attrs.fields_dict(PublishedSettings) if name not in _SHARED]
        is_published, fields = self.preset == "published", attrs.fields_dict(CausalVae)
        for name in (*_DEFAULT_ONLY, "residual_correlation") if is_published else published:
            if getattr(self, name) != fields[name].default:
                belongs = "the default model" if is_published else '"preset: published"'
                mend = '; the default model has "residual_correlation"' * (name == "correlation")
                raise InputError(f'"{name}" is an option of {belongs}{mend}', name)

    def _split(self, train: Batch, streams: Streams) -> tuple[Batch, Batch]:
        """The rows to train on, and the rows that choose among tries, which no criterion sees."""
        if self.preset != "published" or self.tries == 1:
            return train, train
        return split(train, self.validation, streams.child("validation"))

    def rows_for_criteria(self, train: Batch, streams: Streams) -> Batch:
        return self._split(train, streams)[0]

    def train(self, table: Batch, streams: Streams, report: Report) -> Fitted:
        if self.preset == "published":
            from simstudy_plugins.generators.published import training as published

            require_complete(self.data, table, list(table.columns))
            return published.train(self, self.device, *self._split(table, streams), streams, report)
        from simstudy_plugins.generators.learned.training import train

        return train(table, "vae", self, streams, report, self.latent, self.tries)
