"""Maximum likelihood for generalised linear models with canonical links, a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, FitStatus
from simstudy_plugins.numerics.design import Design, inverted, quadratic, times

Family = Literal["linear", "logistic", "poisson"]

SEPARATION = "separation: the covariates predict some responses perfectly"
SINGULAR = "singular design: too few rows, or a term that does not vary among them"
_MOST_STEPS = 80
#: The root mean square change in the linear predictor that ends a fit. The step is still taken,
#: so the error left is about its square.
_CONVERGED = 1e-6
#: The same for resamples of one data set, of which only the spread is used.
_CONVERGED_RESAMPLE = 5e-3
#: Under separation, steps go on in a direction in which the information has vanished.
_VANISHED = 1e-9
#: A step under `_NEAR` needs no check of the likelihood, and none may pass `_LONGEST`.
_NEAR, _LONGEST = 0.1, 20


def inverse_link(family: Family, linear: Array) -> Array:
    """The inverse link. It overwrites `linear` with a bounded copy."""
    if family == "linear":
        return linear
    linear.clip(-100, 100, out=linear)
    if family == "poisson":
        return np.exp(linear)
    mean = np.negative(linear)
    np.exp(mean, out=mean)
    mean += 1
    return np.reciprocal(mean, out=mean)


def variance_function(family: Family, mean: Array) -> Array:
    """The variance function, which is also the derivative of the mean in the linear predictor."""
    return 1.0 if family == "linear" else mean if family == "poisson" else mean * (1 - mean)


@attrs.frozen(eq=False)
class GlmFit:
    """`inverse` is that of the information, without any dispersion."""

    design: Design
    family: Family
    coefficients: Array
    inverse: Array
    status: FitStatus

    def mean(self, design: Design | None = None) -> Array:
        return inverse_link(self.family, (design or self.design).linear(self.coefficients))


def fit_glm(
    design: Design,
    response: Array,
    family: Family,
    weights: Array | None = None,
    lenient: bool = False,
) -> GlmFit:
    """Fit each replicate. `lenient` makes warnings of separation and of a singular design."""
    status, count = FitStatus(), max(len(response), 1 if weights is None else len(weights))
    complain = status.warn if lenient else status.fail
    status.fail(np.broadcast_to(~np.asarray(design.is_finite), count), "a term is not finite")
    inverse, null, singular = design.inverse_under(weights)
    complain(singular, SINGULAR)
    if weights is None:
        total = np.full(count, float(response.shape[-1]))
        average = response.sum(axis=1) / total
        moment = design.cross_product(response - average[:, None])
    else:
        total = np.maximum(weights.sum(axis=1), 1e-300)
        average = np.vecdot(weights, response) / total
        moment = design.cross_product(weights * (response - average[:, None]))
    slopes = times(inverse, moment)
    if family == "linear":
        slopes[:, 0] += average
        return GlmFit(design, family, slopes, inverse, status)
    start = _start(family, average, total, slopes, np.vecdot(slopes, moment))
    coefficients, inverse = _Newton(design, response, family, weights, None, null).run(
        *start, complain
    )
    return GlmFit(design, family, coefficients, inverse, status)


def fluctuate(
    column: Array,
    response: Array,
    weights: Array | None,
    offset: Array,
    status: FitStatus,
    lenient: bool,
) -> Array:
    """The coefficient of one column in a logistic regression with an offset and no intercept."""
    zero = np.zeros((len(column), 1))
    newton = _Newton(Design.of_column(column), response, "logistic", weights, offset, None)
    return newton.run(zero, zero, -np.inf, status.warn if lenient else status.fail)[0]


def _start(
    family: Family, average: Array, total: Array, slopes: Array, explained: Array
) -> tuple[Array, Array, Array]:
    """The model with no slopes, a first step from it by least squares, and its likelihood."""
    average = np.clip(average, 1e-9, 1 - 1e-9 if family == "logistic" else np.inf)
    variance, flat = variance_function(family, average), np.zeros_like(slopes)
    step = slopes / variance[:, None]
    if family == "poisson":
        flat[:, 0] = np.log(average)
        return flat, step, total * average * (flat[:, 0] - 1)
    # Linear discriminant analysis, which is right for normal covariates, saves an iteration.
    share = np.minimum(explained / (total * variance), 0.5)
    step /= 1 - share[:, None]
    step[:, 0] -= np.clip((0.5 - average) * share / (variance * (1 - share)), -1, 1)
    flat[:, 0] = np.log(average / (1 - average))
    return flat, step, total * (average * flat[:, 0] + np.log1p(-average))


@attrs.define
class _Newton:
    """Each replicate leaves the block when it is done, so none affects another."""

    design: Design
    response: Array
    family: Family
    weights: Array | None
    offset: Array | None
    null: Array | None

    def run(
        self, start: Array, step: Array, best: Array, complain: Callable[[Array, str], None]
    ) -> tuple[Array, Array]:
        """The coefficients and the inverse information. `best` is the likelihood at `start`."""
        count, p = start.shape
        current, active = start + step, np.arange(count)
        found, inverses = np.empty((count, p)), np.empty((count, p, p))
        separated, lost = np.zeros((2, count), dtype=bool)
        n, best = self.response.shape[-1], np.broadcast_to(best, count)
        tolerance = _CONVERGED_RESAMPLE if self.design.is_shared(start) else _CONVERGED
        for remaining in range(_MOST_STEPS, 0, -1):
            linear = self.design.linear(current)
            if self.offset is not None:
                linear += self.offset
            mean = inverse_link(self.family, linear)
            score, information = self._derivatives(mean)
            inverse = inverted(information, self.null)
            newton = times(inverse, score)
            change = quadratic(self.design.gram, newton) / n
            decrement = np.vecdot(newton, score)
            # A long step can overshoot, as in TMLE's fluctuation: then go back half of it.
            worse = np.zeros(len(active), dtype=bool)
            if (is_far := change > _NEAR**2).any() or (best > -np.inf).any():
                likelihood = self._likelihood(linear, mean)
                worse = likelihood < best - 1e-10 * (np.abs(best) + n)
                best = np.where(worse, best, np.where(is_far, likelihood, -np.inf))
            newton *= np.minimum(1, _LONGEST / np.sqrt(change + 1e-300))[:, None]
            step = np.where(worse[:, None], step / 2, newton)
            current = current + np.where(worse[:, None], -step, step)
            settled = ~worse & (change < tolerance**2)
            apart = ~worse & ~settled & (decrement < _VANISHED * n * change)
            done = settled | apart | ~np.isfinite(change) | (remaining == 1)
            if done.any():
                leaving = active[done]
                found[leaving], inverses[leaving] = current[done], inverse[done]
                separated[leaving], lost[leaving] = apart[done], ~(settled | apart)[done]
                if done.all():
                    break
                active, current, step, best = (x[~done] for x in (active, current, step, best))
                self._keep(~done)
        complain(separated, SEPARATION)
        complain(lost, "the fit did not converge")
        return found, inverses

    def _likelihood(self, linear: Array, mean: Array) -> Array:
        terms = self.response * linear
        terms -= linear - np.log(mean) if self.family == "logistic" else mean
        return terms.sum(axis=1) if self.weights is None else np.vecdot(terms, self.weights)

    def _derivatives(self, mean: Array) -> tuple[Array, Array]:
        residual, variance = self.response - mean, variance_function(self.family, mean)
        if self.weights is not None:
            residual *= self.weights
            variance = variance * self.weights
        return self.design.cross_product(residual), self.design.weighted_gram(variance)

    def _keep(self, which: Array) -> None:
        self.design = self.design.take(which)
        for name in ("response", "weights", "offset", "null"):
            if (values := getattr(self, name)) is not None and len(values) > 1:
                setattr(self, name, values[which])
