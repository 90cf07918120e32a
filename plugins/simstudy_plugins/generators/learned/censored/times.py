"""The event time's law and the censoring time's, given the treatment and the covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import normal_cdf
from simstudy.interfaces import Batch, BoolArray, FloatArray, IntArray
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.generators.learned.censored.hazard import Exposures, Hazard, HazardRegression
from simstudy_plugins.generators.learned.censored.scale import TimeScale
from simstudy_plugins.generators.learned.confounding.candidates import Variable
from simstudy_plugins.generators.learned.confounding.search import find_directions
from simstudy_plugins.generators.learned.confounding.terms import Combination
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.network import Float32Array

#: An arm's follow-up lasts while this many of its rows are still at risk.
LEAST_AT_RISK = 5


@attrs.frozen(eq=False)
class CensoredTimes:
    """The two fitted laws. Inputs are `(replicates, inputs, n)`, and hold the arm too.

    Attributes:
        scale: What the hazards are measured on.
        event: The event's hazard.
        censoring: The hazard of being censored.
        follow_up: By arm, the last time of which the table tells.
    """

    scale: TimeScale
    event: Hazard
    censoring: Hazard
    follow_up: list[float]

    def event_time(self, score: FloatArray, arm: IntArray, inputs: Float32Array) -> FloatArray:
        """T's quantile at Phi(score). It is infinite where it is after the table's last time."""
        s = self.event.reaches(-np.log(normal_cdf(-score)), self.scale.cuts, arm, inputs)
        return np.where(np.isinf(s), np.inf, self.scale.time(s))

    def censoring_time(
        self, uniform: FloatArray, arm: IntArray, inputs: Float32Array
    ) -> FloatArray:
        """C's quantile at `uniform`. It is the table's last time at the latest."""
        s = self.censoring.reaches(-np.log1p(-uniform), self.scale.cuts, arm, inputs)
        return self.scale.time(s)

    def to_stored(self) -> dict[str, Any]:
        """Its facts in a stored fit. The layout holds the scale's marginal."""
        return {
            "event": self.event.to_stored(),
            "censoring": self.censoring.to_stored(),
            "follow_up": self.follow_up,
        }

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any], marginal: Marginal) -> CensoredTimes:
        """The inverse of `to_stored`, given the observed times' marginal."""
        event, censoring = (Hazard.from_stored(facts[name]) for name in ("event", "censoring"))
        return cls(TimeScale(marginal), event, censoring, facts["follow_up"])


class CensoredRows:
    """A table's follow-up, ready for the search of terms and then for the fit.

    Args:
        table: A batch of one replicate. Rows whose treatment is missing are left out.
        marginal: That of its observed times.
        inputs: Its inputs, `(inputs, n)`.
        covariates: The covariates' variables.
        treatments: The treatment's variables, if there is one.
    """

    def __init__(
        self,
        table: Batch,
        marginal: Marginal,
        inputs: Float32Array,
        covariates: Sequence[Variable],
        treatments: Sequence[Variable],
    ) -> None:
        in_arm: BoolArray = np.ones(table.shape, dtype=bool)
        if "treatment" in table.schema.roles:
            in_arm = table.treatment == np.arange(arm_count(table.schema))[:, None]
        self._is_used: BoolArray = in_arm.sum(axis=0) > 0
        self._in_arm = in_arm[:, self._is_used]
        self._inputs = inputs[:, self._is_used]
        self._covariates = covariates
        self._treatments = treatments
        self._scale = TimeScale(marginal)
        self._times = table.outcome[0, self._is_used]

        # An event at a time comes before a censoring at that time, as in Kaplan and Meier's curve.
        cuts = self._scale.cuts
        lower, upper = self._scale.intervals(self._times)
        is_event = table.role("event")[0, self._is_used] == 1
        self._events = Exposures.of(cuts, np.where(is_event, lower, upper), upper)
        self._censorings = Exposures.of(cuts, lower, np.where(is_event, lower, upper))

    def working_outcome(self) -> FloatArray:
        """What stands for the event's log hazard in the search, `(n,)`. NaN in rows left out."""
        outcome = np.full(len(self._is_used), np.nan)
        outcome[self._is_used] = self._working_response(self._events)
        return outcome

    def fit(self, event_directions: Sequence[Combination]) -> CensoredTimes:
        """Both laws. Censoring biases through the event's terms, so it has those and its own."""
        (searched,) = find_directions(
            self._inputs,
            self._covariates,
            self._treatments,
            arms=[],
            outcome=self._working_response(self._censorings),
        )
        further = [direction for direction in searched if direction not in event_directions]
        event = self._hazard(self._events, event_directions)
        censoring = self._hazard(self._censorings, [*event_directions, *further])
        return CensoredTimes(self._scale, event, censoring, self._follow_up())

    def _working_response(self, exposures: Exposures) -> FloatArray:
        variables = (*self._covariates, *self._treatments)
        main_terms: list[Combination] = [{(): 1.0}, *({x.main: 1.0} for x in variables)]
        regression = HazardRegression(exposures, self._in_arm, main_terms, self._inputs)
        return regression.working_response()

    def _hazard(self, exposures: Exposures, directions: Sequence[Combination]) -> Hazard:
        regression = HazardRegression(exposures, self._in_arm, directions, self._inputs)
        regression.add_trends()
        return regression.hazard()

    def _follow_up(self) -> list[float]:
        """By arm, in the marginal's own values, so that it tells no more of anyone than they do."""
        marginal = self._scale.marginal
        times = marginal.values[marginal.positions(self._times)]
        return [
            float(np.sort(times[rows])[-LEAST_AT_RISK:][0]) if rows.any() else 0.0
            for rows in self._in_arm
        ]
