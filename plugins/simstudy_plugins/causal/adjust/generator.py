"""The base class that gives a generator the option `adjust`."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Generator, Sampler, under
from simstudy_plugins.causal.adjust.options import Adjustments
from simstudy_plugins.causal.adjust.sampler import AdjustedSampler
from simstudy_plugins.causal.law import LawSampler


@attrs.frozen(kw_only=True, slots=False)
class Adjustable(Generator):
    """A generator whose `prepare` gives a `LawSampler`, which can be changed with no refit.

    Attributes:
        adjust: Changes to the law: its `effect` or `risk_ratio`, `heterogeneity`, `selection`,
            `prevalence` and `hidden_confounding`.
    """

    adjust: Adjustments | None = None

    def base(self) -> Generator:
        """These options without `adjust`, so that all its values share one prepared sampler."""
        if self.adjust is None:
            return self
        return attrs.evolve(self, adjust=None)

    def adapt(self, source: Sampler) -> Sampler:
        """The prepared sampler, adjusted as asked."""
        if self.adjust is None:
            return source
        assert isinstance(source, LawSampler)
        with under("adjust"), np.errstate(all="ignore"):
            return AdjustedSampler(source, self.adjust)
