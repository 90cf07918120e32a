"""G-computation by iterated conditional expectations (Bang and Robins, 2005)."""

import attrs

import simstudy
from simstudy.interfaces import Batch, Estimates, Estimator, FitStatus, FloatArray, Request
from simstudy_plugins.numerics import design_of, fit_glm


@simstudy.estimator(estimand="always_less_never")
@attrs.frozen
class IteratedExpectations(Estimator):
    """The risk if always treated less that if never, by a logistic model at each time.

    Attributes:
        history: The covariates and the treatments, in the order of time.
        treatments: Those of them that are set.
    """

    history: tuple[str, ...]
    treatments: tuple[str, ...]

    def fit(self, batch: Batch, request: Request) -> dict[str, Estimates]:
        """The difference, with no error of its own: ask for `resamples`."""
        status = FitStatus()
        difference = self._risk(batch, 1, status) - self._risk(batch, 0, status)
        return {"always_less_never": Estimates(difference, status=status)}

    def _risk(self, batch: Batch, value: int, status: FitStatus) -> FloatArray:
        """From the last time back: regress on the history, and predict with the treatments set."""
        regime = batch.setting(dict.fromkeys(self.treatments, value))
        expected = batch.outcome
        for treatment in reversed(self.treatments):
            terms = self.history[: self.history.index(treatment) + 1]
            model = fit_glm(design_of(terms, batch), expected, "logistic", lenient=True)
            status.include(model.status)
            under_regime, _ = model.design.at([regime[name][None] for name in terms])
            expected = model.mean(under_regime)
        risk: FloatArray = expected.mean(axis=1)
        return risk
