"""What `adjust:` may ask for."""

from __future__ import annotations

from typing import Annotated

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import Between, Share

Multiplier = Annotated[float, Between(0, 1000)]


@attrs.frozen
class Adjustments:
    """Changes to a causal law. What is not asked for stays as it was.

    Attributes:
        effect: A number, which is then the ATE; or an expression of the covariates, which is then
            the conditional effect.
        risk_ratio: E[Y(1)] / E[Y(0)], in place of `effect`, for an outcome that is binary or
            never negative. Everyone's mean under treatment is multiplied by one number.
        heterogeneity: Multiplies the spread of the conditional effects, or with `risk_ratio` that
            of the log conditional ratios: 1 is no change, and 0 leaves none.
        selection: Multiplies the spread of the propensity's logit: 0 is a randomised trial.
        prevalence: The fraction who are treated.
        hidden_confounding: The correlation of the treatment's noise with each potential
            outcome's. The propensity stays that given the covariates.
    """

    effect: Expression | None = None
    heterogeneity: Multiplier | None = None
    selection: Multiplier | None = None
    prevalence: Share | None = None
    hidden_confounding: Annotated[float, Between(-1, 1)] | None = None
    risk_ratio: Multiplier | None = None

    @property
    def changes_outcome(self) -> bool:
        """Whether the treated outcome differs from the base law's."""
        if self.effect is not None or self.risk_ratio is not None:
            return True
        return self.heterogeneity not in (None, 1)

    @property
    def changes_propensity(self) -> bool:
        """Whether the propensity differs from the base law's."""
        return self.prevalence is not None or self.selection not in (None, 1)

    @property
    def conditional_effect(self) -> Expression | None:
        """`effect`, if it is an expression of the covariates and not a number."""
        if self.effect is not None and self.effect.names:
            return self.effect
        return None
