"""Cox's partial likelihood, maximised for every replicate of a block at once.

With r = exp(x'b) each row's relative risk, w its weight and d its event, an event j has

    Y_j  = the sum of w r over its risk set
    m_j  = the sum of w r x over its risk set, over Y_j
    dH_j = w_j / Y_j, the jump in the baseline hazard, where tied events share their mean weight

A row expects e = w r H events, where H is the sum of dH while it is at risk. Then

    score       = sum (w d - e) x
    information = sum e x x'  -  sum over the events of w m m'

so nothing of size n p^2 is ever formed.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FitStatus, FloatArray
from simstudy_plugins.numerics import Design, inverse_link
from simstudy_plugins.numerics.matrices import generalised_inverse, inverted, quadratic, times
from simstudy_plugins.numerics.newton import Evaluation, Iterate, maximise
from simstudy_plugins.survival.hazard_regression import MONOTONE
from simstudy_plugins.survival.risk_sets import RiskSets, TieMethod

#: A Newton step this short leaves an error of about its square. The fit is then evaluated again.
_CONVERGED = 1e-5
#: The fraction of a contrast's squared length that may lie where there is no information.
_UNIDENTIFIED = 1e-10


@attrs.frozen(eq=False, slots=False)
class PartialLikelihood:
    """That of a block. Its arrays are sorted as the risk sets are.

    Attributes:
        risk_sets: The times, the events and the strata.
        design: X. Its intercept has no part in the likelihood, and keeps a coefficient of 0.
        weights: w, `(replicates, n)`, or None if every row weighs 1.
        ties: How tied events share their risk set.
        null: The projection on the directions that have no information, if there are any.
    """

    risk_sets: RiskSets
    design: Design
    weights: FloatArray | None
    ties: TieMethod
    null: FloatArray | None = None

    @property
    def gram(self) -> FloatArray:
        """X'X, by which a step's length is measured."""
        return self.design.gram

    @cached_property
    def event_weights(self) -> FloatArray:
        """w d, with the mean for tied events, `(replicates, n)`."""
        if self.weights is None:
            return self.risk_sets.event
        return self.risk_sets.tie_means(self.weights * self.risk_sets.event)

    @cached_property
    def observed(self) -> FloatArray:
        """The sum of w d x, `(replicates, p)`."""
        return self.design.cross_product(self.weighted(self.risk_sets.event))

    def weighted(self, values: FloatArray) -> FloatArray:
        """The values times w."""
        return values if self.weights is None else values * self.weights

    def at(self, coefficients: FloatArray) -> Evaluation:
        """The score, the information and the logarithm at coefficients, `(replicates, p)`."""
        return Hazards.at(self, coefficients).evaluation()

    def take(self, which: BoolArray) -> PartialLikelihood:
        """That of some of the replicates."""
        return PartialLikelihood(
            self.risk_sets.take(which),
            self.design.take(which),
            None if self.weights is None else self.weights[which],
            self.ties,
            None if self.null is None else self.null[which],
        )


@attrs.frozen(eq=False)
class Hazards:
    """The model at some coefficients. Arrays are sorted, and `(replicates, n)` unless said.

    Attributes:
        likelihood: The data.
        linear: x'b.
        risk: r.
        at_risk: The sums of w r x over each risk set, `(replicates, p, n)`. The first is Y.
        jumps: dH, which is 0 for a censored row.
        exposure: H.
    """

    likelihood: PartialLikelihood
    linear: FloatArray
    risk: FloatArray
    at_risk: FloatArray
    jumps: FloatArray
    exposure: FloatArray

    @classmethod
    def at(cls, likelihood: PartialLikelihood, coefficients: FloatArray) -> Hazards:
        """Those at coefficients, `(replicates, p)`."""
        risk_sets, design, ties = likelihood.risk_sets, likelihood.design, likelihood.ties
        linear = design.linear_predictor(coefficients)
        risk = inverse_link("poisson", linear)
        at_risk = risk_sets.at_risk(design.matrix.swapaxes(0, 1) * likelihood.weighted(risk), ties)
        jumps = likelihood.event_weights / at_risk[0]
        exposure = risk_sets.while_at_risk(jumps, ties)
        return cls(likelihood, linear, risk, at_risk.swapaxes(0, 1), jumps, exposure)

    @property
    def total_risk(self) -> FloatArray:
        """Y."""
        return self.at_risk[:, 0]

    def evaluation(self) -> Evaluation:
        """The score and the information, with a function for the log-likelihood."""
        likelihood = self.likelihood
        information = likelihood.design.weighted_gram(
            likelihood.weighted(self.risk * self.exposure)
        )
        score = likelihood.observed - information[:, 0]
        information -= (self.at_risk * (self.jumps / self.total_risk)[:, None]) @ self.at_risk.mT
        # The intercept's own information is 0. The number of events keeps the matrix regular.
        information[:, 0, 0] = likelihood.observed[:, 0]
        return Evaluation(score, information, self._log_likelihood)

    def _log_likelihood(self) -> FloatArray:
        likelihood = self.likelihood
        value: FloatArray = np.vecdot(likelihood.weighted(likelihood.risk_sets.event), self.linear)
        value -= np.vecdot(likelihood.event_weights, np.log(self.total_risk))
        return value

    def martingale_integral(self, integrand: FloatArray) -> FloatArray:
        """For each row, a function of time at its event, less its integral against r dH."""
        risk_sets = self.likelihood.risk_sets
        expected = self.risk * risk_sets.while_at_risk(integrand * self.jumps, self.likelihood.ties)
        return risk_sets.event * risk_sets.tie_means(integrand) - expected


@attrs.frozen(eq=False)
class CoxFit:
    """Cox's model, fitted to each replicate of a block.

    Attributes:
        design: X, in the data's order.
        coefficients: Those of its columns, `(replicates, p)`.
        inverse_information: `(replicates, p, p)`.
        hazards: The model at those coefficients.
        status: The replicates that failed, and why. Their numbers mean nothing.
    """

    design: Design
    coefficients: FloatArray
    inverse_information: FloatArray
    hazards: Hazards
    status: FitStatus

    def effects(self, gradient: FloatArray, jump_slopes: FloatArray | float = 0.0) -> FloatArray:
        """Each row's effect on a function of the fit, `(replicates, n)`, in the data's order.

        For one coefficient, these are the weighted score residuals times the inverse information.

        Args:
            gradient: The function's derivative in the coefficients, `(replicates, p)`.
            jump_slopes: Its derivative in each jump of the baseline hazard, sorted.
        """
        hazards, likelihood = self.hazards, self.hazards.likelihood
        through_jumps = times(hazards.at_risk, jump_slopes * hazards.jumps / hazards.total_risk)
        direction = times(self.inverse_information, gradient - through_jumps)
        residuals = likelihood.risk_sets.event - hazards.risk * hazards.exposure
        along_direction = (direction[:, None] @ hazards.at_risk)[:, 0]
        effects = likelihood.design.linear_predictor(direction) * residuals
        effects += hazards.martingale_integral((jump_slopes - along_direction) / hazards.total_risk)
        return likelihood.risk_sets.unsort(likelihood.weighted(effects))

    def is_unidentified(self, contrast: FloatArray) -> BoolArray:
        """Whether the risk sets say nothing of a contrast, `(replicates, p)`, of the terms."""
        null = self.hazards.likelihood.null
        if null is None:
            return np.zeros(len(contrast), dtype=bool)
        squared_length: FloatArray = np.vecdot(contrast, contrast)
        return quadratic(null, contrast) > _UNIDENTIFIED * squared_length


def fit_cox(
    risk_sets: RiskSets, design: Design, weights: FloatArray | None, ties: TieMethod
) -> CoxFit:
    """Fit every replicate at once. The design and the weights are in the data's order."""
    matrix = risk_sets.sort(design.matrix.swapaxes(0, 1)).swapaxes(0, 1)
    sorted_weights = None if weights is None else risk_sets.sort(weights)
    likelihood = PartialLikelihood(
        risk_sets, attrs.evolve(design, matrix=matrix), sorted_weights, ties
    )
    score, information, value = likelihood.at(np.zeros(design.centre.shape))
    # A term that varies within no risk set, as one that is constant in strata, has no information.
    inverse, null, _ = generalised_inverse(information, design.null)
    if null is not None:
        likelihood = attrs.evolve(likelihood, null=null)
    step = times(inverse, score)
    solution = maximise(likelihood, Iterate(step, step, to_beat=value()), _CONVERGED)

    status = FitStatus()
    status.fail(~solution.is_converged, MONOTONE)
    coefficients = np.where(solution.is_converged[:, None], solution.coefficients, 0)
    hazards = Hazards.at(likelihood, coefficients)
    inverse = inverted(hazards.evaluation().information, null)
    return CoxFit(design, coefficients, inverse, hazards, status)
