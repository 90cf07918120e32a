"""The terms that the search may choose from."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import numpy as np

from simstudy_plugins.generators.learned.confounding.terms import Ramp, Term
from simstudy_plugins.generators.learned.encoding import ColumnEncoder

#: The normal scores at which a hinge may bend.
_HINGE_KNOTS = np.arange(-2, 2.1, 0.5).tolist()
#: For each width of a ramp, the scores at which it may start. The narrowest stand for steps.
_RAMP_STARTS = {
    0.25: np.arange(-2, 1.8, 0.25).tolist(),
    1.0: np.arange(-2, 1.1, 0.5).tolist(),
    2.0: np.arange(-2, 0.1, 0.5).tolist(),
}


@attrs.frozen
class Variable:
    """A number or an indicator among the inputs, and the terms that are made of it alone.

    Attributes:
        main: The term that a main-terms model has.
        factors: What it brings to a plain product: its normal score, or its two indicators.
        shapes: Its factors, and for a number its value, hinges and steps too.
    """

    main: Term
    factors: list[Term]
    shapes: list[Term]

    @classmethod
    def indicator(cls, position: int) -> Variable:
        """That of an indicator. It is centred, so its two values lie either side of 0."""
        main = (Ramp(position),)
        factors: list[Term] = [main, (Ramp(position, low=0),), (Ramp(position, high=0),)]
        return cls(main, factors, factors)

    @classmethod
    def number(cls, score: int, value: int) -> Variable:
        """That of a number, whose normal score and standardised value are at these positions."""
        ramps = [Ramp(score), Ramp(value)]
        ramps += [Ramp(score, knot, math.inf) for knot in _HINGE_KNOTS]
        ramps += [Ramp(score, -math.inf, knot) for knot in _HINGE_KNOTS]
        for width, starts in _RAMP_STARTS.items():
            ramps += [Ramp(score, start, start + width) for start in starts]
        return cls((Ramp(value),), [(Ramp(score),)], [(ramp,) for ramp in ramps])


def variables_of(
    encoders: Mapping[str, ColumnEncoder], treatment: str | None
) -> tuple[list[Variable], list[Variable]]:
    """The covariates' variables and the treatment's, of columns in the order of their inputs."""
    covariates: list[Variable] = []
    treatments: list[Variable] = []
    start = 0
    for name, encoder in encoders.items():
        variables = treatments if name == treatment else covariates
        positions = list(range(start, start + encoder.width))
        start += encoder.width
        if encoder.incomplete:
            variables.append(Variable.indicator(positions.pop()))
        if encoder.is_graded:
            variables.append(Variable.number(score=positions[-2], value=positions[-1]))
        else:
            variables += [Variable.indicator(position) for position in positions]
    return covariates, treatments
