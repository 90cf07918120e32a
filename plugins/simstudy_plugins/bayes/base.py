"""What the Bayesian estimators share: the steps from a block of data to their estimates."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Between,
    Estimand,
    Estimates,
    Estimator,
    FitStatus,
    FloatArray,
    InputError,
    IntArray,
    Request,
    Schema,
    Streams,
    suggest,
    under,
)
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.effects import CausalEffect
from simstudy_plugins.bayes.gaussian import Gaussians, Optima
from simstudy_plugins.bayes.model import Model
from simstudy_plugins.bayes.modes import posterior_modes, starting_points
from simstudy_plugins.bayes.quantities import Quantity, quantity_of
from simstudy_plugins.bayes.summaries import RANK_PROBABILITIES, Summary, ranks
from simstudy_plugins.causal.estimands import CAUSAL_ESTIMANDS, CausalEstimand
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE

Starts = Annotated[int, Between(1, 1000)]
_REPORTED_OPTIMA = 5


@attrs.frozen(eq=False)
class PosteriorFits:
    """The replicates of a block that have an optimum.

    Attributes:
        posterior: The log posterior on the whole block.
        positions: These replicates' places in the block, `(replicates,)`.
        optima: Every search of the block.
        ranking: These replicates' rows of `optima.ranking()`, `(replicates, starts)`.
        streams: The estimator's random streams, for the whole block.
    """

    posterior: LogPosterior
    positions: IntArray
    optima: Optima
    ranking: IntArray
    streams: Streams

    @property
    def best(self) -> Gaussians:
        """The Gaussian at each replicate's best optimum."""
        return self.optima.gaussians.take(self.ranking[:, 0])


@attrs.define
class Approximation:
    """What an estimator makes of `PosteriorFits`. Replicates are numbered as they are there.

    Attributes:
        summaries: Each quantity's approximate posterior, by name.
        status: The replicates that failed or warned at this step.
        diagnostics: Numbers that become columns of the results, each `(replicates,)`.
    """

    summaries: dict[str, Summary]
    status: FitStatus = attrs.field(factory=FitStatus)
    diagnostics: dict[str, FloatArray] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Bayesian(Estimator):
    """Posterior means, standard deviations and equal-tailed credible intervals.

    A subclass says how it approximates the posterior, in `optimise` and `approximate`. An estimand
    is one of `expectations`, a parameter, or a causal one, which is found by g-computation.

    Attributes:
        model: The priors and the likelihood.
        expectations: Expressions of the parameters to estimate, by name. With neither these nor
            `estimand`, every parameter has a row.
        starts: How many points the search starts from: a central one, and then fixed draws from
            the prior. The best optimum is used, and rows carry the number found.
    """

    model: Model
    expectations: dict[str, Expression] = attrs.field(factory=dict)
    starts: Starts = 1

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """Find the optima, approximate the posterior around them, and summarise each quantity."""
        quantities = self.quantities(request.estimands)
        posterior = LogPosterior(self.model, batch)
        status = posterior.check_data()

        modes = posterior_modes(batch, self.model, self.starts)
        fits = _usable_fits(posterior, self.optimise(posterior, modes), status, request.streams)
        if not len(fits.positions):
            nothing = np.full(len(batch), np.nan)
            return {name: Estimates(nothing.copy(), status=status.copy()) for name in quantities}

        interval = [(1 - request.confidence) / 2, (1 + request.confidence) / 2]
        probabilities = np.concatenate([interval, RANK_PROBABILITIES])
        approximation = self.approximate(fits, quantities, probabilities)
        status.include(approximation.status.at(fits.positions))

        estimates = {}
        for name, quantity in quantities.items():
            diagnostics = approximation.diagnostics | _optima_diagnostics(fits, quantity)
            summary = approximation.summaries[name]
            estimates[name] = _estimates(fits, summary, diagnostics, status.copy())
        return estimates

    def optimise(self, posterior: LogPosterior, modes: Optima) -> Optima:
        """This estimator's optima, from the modes. Other estimators share `modes`: change none."""
        return modes

    @abstractmethod
    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity's approximate posterior, with its quantiles at `probabilities`."""

    def quantities(self, asked: tuple[Estimand, ...]) -> dict[str, Quantity]:
        """What is estimated, by name: `expectations`, and then the rest of `asked`."""
        model, expressions = self.model, self.expectations
        if not expressions and not asked:
            expressions = {label: Expression(label) for label in model.elements}
        quantities = {name: quantity_of(formula, model) for name, formula in expressions.items()}
        for estimand in asked:
            quantities[estimand.name] = self._quantity(estimand)
        return quantities

    def _quantity(self, estimand: Estimand) -> Quantity:
        name = estimand.name
        # The model's own "ate" wins over the known one, but `estimand: {beta: ate}` is causal.
        if isinstance(estimand, CausalEstimand) and estimand not in CAUSAL_ESTIMANDS:
            return CausalEffect(estimand)
        if name in self.expectations:
            return quantity_of(self.expectations[name], self.model)
        if name in self.model.elements:
            return quantity_of(Expression(name), self.model)
        if isinstance(estimand, CausalEstimand):
            return CausalEffect(estimand)
        hint = suggest(name, [*self.expectations, *self.model.elements])
        cause = f'the model has no "{name}"{hint} (define it under "expectations:")'
        raise InputError(cause, "estimand")

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """One for each quantity."""
        by_name = {estimand.name: estimand for estimand in asked}
        return [by_name.get(name, name) for name in self.quantities(asked)]

    def columns(self, schema: Schema) -> tuple[str, ...]:
        """Those that the model and the expectations read."""
        return self.model.columns(schema, self.expectations)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """Each parameter's representation. Raises if a quantity cannot be had from such data."""
        columns = self.columns(schema)
        if "cluster" in schema.roles and schema.role("cluster") not in columns:
            raise InputError(f"the model does not allow for clusters; {CLUSTER_ADVICE}")
        posterior = LogPosterior(self.model, _placeholder_batch(schema))
        points = starting_points(self.model, 1)[None]
        for name, quantity in self.quantities(estimands).items():
            if isinstance(quantity, CausalEffect):
                quantity.check(self.model, schema)
            with under("expectations", name), np.errstate(all="ignore"):
                quantity.at(posterior, points, np.zeros(1, dtype=int))
        scales = [f"{x.name} ({x.representation})" for x in self.model.parameters]
        return [f"parameters: {', '.join(scales)}"]

    def load(self) -> None:
        """Import PyTorch for a user's `log_density`."""
        if self.model.log_density:
            import torch  # noqa: F401


def _usable_fits(
    posterior: LogPosterior, optima: Optima, status: FitStatus, streams: Streams
) -> PosteriorFits:
    """Fail each replicate that has no optimum, by its first start's cause, and keep the rest."""
    ranking = optima.ranking()
    for position in np.flatnonzero(ranking[:, 0] < 0).tolist():
        cause = optima.status.failures.get(position * optima.starts, "no optimum was found")
        status.failures.setdefault(position, cause)
    positions = np.setdiff1d(np.arange(len(ranking)), list(status.failures))
    return PosteriorFits(posterior, positions, optima, ranking[positions], streams)


def _optima_diagnostics(fits: PosteriorFits, quantity: Quantity) -> dict[str, FloatArray]:
    """With several starts: the number of distinct optima, and the quantity at the best few."""
    if fits.optima.starts == 1:
        return {}
    counts = (fits.ranking >= 0).sum(axis=1)
    diagnostics = {"optima": counts.astype(float)}
    for k in range(min(counts.max(), _REPORTED_OPTIMA)):
        has_optimum = counts > k
        centres = fits.optima.gaussians.mean[fits.ranking[has_optimum, k], None]
        values = quantity.at(fits.posterior, centres, fits.positions[has_optimum])[:, 0]
        diagnostics[f"optimum_{k + 1}"] = np.full(len(counts), np.nan)
        diagnostics[f"optimum_{k + 1}"][has_optimum] = values
    return diagnostics


def _estimates(
    fits: PosteriorFits, summary: Summary, diagnostics: Mapping[str, FloatArray], status: FitStatus
) -> Estimates:
    """For the whole block. The interval's ends are the summary's first two quantiles."""

    def for_block(values: FloatArray) -> FloatArray:
        padded = np.full((len(fits.posterior.batch), *values.shape[1:]), np.nan)
        padded[fits.positions] = values
        return padded

    quantiles = for_block(summary.quantiles)
    is_point_mass = np.isnan(summary.sd).all()
    return Estimates(
        for_block(summary.mean),
        se=for_block(summary.sd),
        lower=quantiles[:, 0],
        upper=quantiles[:, 1],
        diagnostics={name: for_block(values) for name, values in diagnostics.items()},
        status=status,
        wald=False,
        rank=None if is_point_mass else partial(ranks, quantiles[:, 2:]),
    )


def _placeholder_batch(schema: Schema) -> Batch:
    """One replicate of zeros, with two rows so that a value for each row shows as such."""
    columns = {
        name: np.zeros((column.width, 1, 2) if column.width else (1, 2))
        for name, column in schema.columns.items()
    }
    return Batch(schema, columns)
