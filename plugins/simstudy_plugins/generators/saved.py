"""The `saved` generator."""

from __future__ import annotations

from pathlib import Path

import attrs

from simstudy.interfaces import PrepareContext, Sampler, read_fitted, under
from simstudy_plugins.generators.learned.generator import Coupled
from simstudy_plugins.generators.learned.sampler import LearnedSampler
from simstudy_plugins.generators.published.sampler import PublishedSampler


@attrs.frozen(kw_only=True, slots=False)
class Saved(Coupled):
    """A learned generator that `simstudy save` wrote. It needs no data.

    Attributes:
        path: The folder that holds `generator.json` and `arrays.safetensors`.
    """

    path: Path

    def prepare(self, context: PrepareContext) -> Sampler:
        """Read the fit."""
        with under("path"):
            sampler = load_sampler(self.path)
        sampler.is_learned = True
        return sampler


def load_sampler(folder: Path) -> Sampler:
    """The sampler of the fit in a folder, whichever learned generator made it."""
    fitted = read_fitted(folder)
    if fitted.facts["model"] == "published":
        return PublishedSampler(fitted)
    return LearnedSampler(fitted)
