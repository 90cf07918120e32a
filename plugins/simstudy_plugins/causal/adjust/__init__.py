"""`adjust:`, for every generator that offers a causal law.

With g the propensity and t the conditional effect, the adjusted law has

    logit g' = intercept + selection * logit g        t' = shift + heterogeneity * t

and the two constants are solved for, so that the prevalence of treatment and the ATE are as
asked, or as they were. With a risk ratio, the same is done to the log of the conditional ratio.
Of the potential outcomes, only the treated one changes.
"""

from simstudy_plugins.causal.adjust.generator import Adjustable
from simstudy_plugins.causal.adjust.options import Adjustments

__all__ = ["Adjustable", "Adjustments"]
