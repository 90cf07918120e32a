"""The `autoregressive` generator."""

from __future__ import annotations

from typing import Literal

import attrs

from simstudy.interfaces import Batch, Fitted, Streams
from simstudy_plugins.generators.learned.options import Learned, Report


@attrs.frozen(kw_only=True, slots=False)
class Autoregressive(Learned):
    """A conditional density network for each column, given the columns before it."""

    covariates_from: Literal["model", "data"] = "model"

    def train(self, table: Batch, streams: Streams, report: Report) -> Fitted:
        from simstudy_plugins.generators.learned.training import train

        model = "data" if self.covariates_from == "data" else "autoregressive"
        return train(
            table,
            model,
            self,
            streams,
            report,
        )
