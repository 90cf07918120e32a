"""The `parametric` generator."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import PrepareContext, Sampler
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.generators.parametric.options import LawOptions, Solved
from simstudy_plugins.generators.parametric.reading import read_law
from simstudy_plugins.generators.parametric.sampler import ParametricSampler
from simstudy_plugins.generators.parametric.solving import solved_sampler


@attrs.frozen(kw_only=True, slots=False)
class Parametric(LawOptions, Adjustable):
    """Variables drawn in order from expressions.

    Its truths come from intervening on the treatment, with the same noise in every arm.
    """

    def prepare(self, context: PrepareContext) -> Sampler:
        """Evaluate or solve for the constants, and find the columns' types."""
        declaration = read_law(self)
        unknowns = {name: x for name, x in self.constants.items() if isinstance(x, Solved)}
        with np.errstate(all="ignore"):
            if unknowns:
                return solved_sampler(declaration, unknowns)
            return ParametricSampler(declaration)
