"""What the four Bayesian estimators share: their options, their starts, and their rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Annotated

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Array,
    Batch,
    Between,
    Estimand,
    Estimates,
    Estimator,
    FitStatus,
    InputError,
    Request,
    Schema,
    under,
)
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.linear import RegressionDensity, is_regression
from simstudy_plugins.bayes.model import Model
from simstudy_plugins.bayes.modes import find_modes, starting_points
from simstudy_plugins.bayes.points import Gaussian
from simstudy_plugins.bayes.quantities import CAUSAL, SHARES, Quantity, Summary, ranks
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE

_SHOWN_OPTIMA = 5
#: Optima whose means and spreads agree to this share of a standard deviation are one.
_SAME = 0.02


@attrs.define
class Optima:
    """One for each start of each replicate, in that order. A failed one scores minus infinity."""

    gaussians: Gaussian
    scores: Array
    status: FitStatus
    rows: Array

    def ranked(self, starts: int) -> Array:
        """For each replicate, its distinct optima from the best down, and then -1."""
        self.scores[list(self.status.failures)] = -np.inf
        order = np.argsort(-self.scores.reshape(-1, starts).round(9), axis=1, kind="stable")
        order += np.arange(len(order))[:, None] * starts
        mean, sd = self.gaussians.mean[order], self.gaussians.sd[order]
        is_new = np.isfinite(self.scores[order])
        for k in range(1, starts):
            gap = np.abs(mean[:, :k] - mean[:, k, None]) + np.abs(sd[:, :k] - sd[:, k, None])
            is_new[:, k] &= ~(gap < _SAME * sd[:, :k]).all(axis=2).any(axis=1)
        return np.take_along_axis(
            np.where(is_new, order, -1), np.argsort(~is_new, axis=1, kind="stable"), 1
        )


@attrs.frozen
class Question:
    """For the replicates at `rows`, whose optima are `ranked`: summaries, with these quantiles."""

    density: Density
    rows: Array
    optima: Optima
    ranked: Array
    quantities: list[Quantity]
    shares: Array

    @property
    def best(self) -> Gaussian:
        return self.optima.gaussians.take(self.ranked[:, 0])


@attrs.define
class Answer:
    summaries: list[Summary]
    status: FitStatus = attrs.field(factory=FitStatus)
    diagnostics: dict[str, Array] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True, slots=False)
class Bayesian(Model, Estimator):
    """`expectations` default to every parameter. A causal `estimand` is by g-computation."""

    expectations: dict[str, Expression] = attrs.field(factory=dict)
    starts: Annotated[int, Between(1, 1000)] = 1

    def optimise(self, density: Density, modes: Optima) -> Optima:
        return modes

    @abstractmethod
    def answer(self, question: Question) -> Answer: ...

    def load(self) -> None:
        import scipy.stats  # noqa: F401

        if not is_regression(self):
            import torch  # noqa: F401

    def quantities(self, estimands: tuple[Estimand, ...]) -> list[Quantity]:
        asked = [estimand.name for estimand in estimands]
        own = self.expectations or ({} if asked else {k: Expression(k) for k in self.elements})
        found: dict[str, Expression | None] = dict(own)
        for name in (name for name in asked if name not in own):
            if name in self.elements or (name not in CAUSAL and self.dimension == 1):
                found[name] = Expression(
                    name if name in self.elements else next(iter(self.elements))
                )
            elif name in CAUSAL:
                found[name] = None
            else:
                raise InputError(f'define "{name}" under "expectations:"', "estimand")
        return [Quantity(*item) for item in found.items()]

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> tuple[str, ...]:
        return tuple(quantity.name for quantity in self.quantities(asked))

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return self.read_columns(schema, self.expectations)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        columns, quantities = self.columns(schema), self.quantities(estimands)
        if schema.roles.get("cluster") not in (*columns, None):
            raise InputError(f"the model does not allow for clusters; {CLUSTER_ADVICE}")
        if any(quantity.expression is None for quantity in quantities):
            outcome = self.likelihood.get(schema.role("outcome"))
            if outcome is None or schema.role("treatment") not in self.sources(outcome):
                raise InputError(
                    "g-computation needs an outcome's likelihood that uses the treatment",
                    "estimand",
                )
            if mediators := self.sources(outcome) & self.likelihood.keys() - {
                schema.role("treatment"),
                *schema.covariates,
            }:
                raise InputError(f'g-computation cannot hold "{min(mediators)}" fixed', "estimand")
        shapes = {k: (*filter(None, [column.width]), 1, 2) for k, column in schema.columns.items()}
        density = Density(
            self, Batch(schema, {name: np.zeros(shape) for name, shape in shapes.items()})
        )
        points, rows = starting_points(self, 1)[None], np.zeros(1, dtype=int)
        for quantity in quantities:
            with under("expectations", quantity.name), np.errstate(all="ignore"):
                quantity.values(density, points, rows)
        scales = ", ".join(f"{each.name} ({each.scale})" for each in self.parameters)
        return [f"parameters: {scales}"]

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        are_scalars = not any(batch.schema.columns[name].width for name in self.likelihood)
        kind = RegressionDensity if are_scalars and is_regression(self) else Density
        density, count, status = kind(self, batch), len(batch), FitStatus()
        density.check_data(status)
        optima = self.optimise(density, self._modes(density))
        ranked = optima.ranked(self.starts)
        for row in np.flatnonzero(ranked[:, 0] < 0).tolist():
            status.failures.setdefault(
                row, optima.status.failures.get(row * self.starts, "no optimum was found")
            )
        quantities = self.quantities(request.estimands)
        shares = np.r_[(1 - request.confidence) / 2, (1 + request.confidence) / 2, SHARES]
        rows = np.setdiff1d(np.arange(count), list(status.failures))
        if not len(rows):
            return {
                each.name: Estimates(np.full(count, np.nan), status=status) for each in quantities
            }

        def spread(values: Array, where: Array = rows) -> Array:
            whole = np.full((count, *np.shape(values)[1:]), np.nan)
            whole[where] = values
            return whole

        answer = self.answer(Question(density, rows, optima, ranked[rows], quantities, shares))
        status.include(
            FitStatus(
                *(
                    {int(rows[i]): x for i, x in each.items()}
                    for each in (answer.status.failures, answer.status.warnings)
                )
            )
        )
        found = {}
        for quantity, summary in zip(quantities, answer.summaries):
            mean, sd, quantiles = map(spread, summary)
            diagnostics = {name: spread(values) for name, values in answer.diagnostics.items()}
            own = attrs.evolve(status, failures=dict(status.failures))
            found[quantity.name] = Estimates(
                mean,
                sd,
                None,
                quantiles[:, 0],
                quantiles[:, 1],
                diagnostics=diagnostics,
                status=own,
                wald=False,
            )
            if not np.isnan(sd).all():
                found[quantity.name].rank = partial(ranks, quantiles)
        for k in range(min(self.starts, _SHOWN_OPTIMA) if self.starts > 1 else 0):
            where = rows[ranked[rows, k] >= 0]
            for quantity in quantities if len(where) else ():
                centre = optima.gaussians.mean[ranked[where, k], None]
                found[quantity.name].diagnostics |= {
                    "optima": (ranked >= 0).sum(axis=1),
                    f"optimum_{k + 1}": spread(
                        quantity.values(density, centre, where)[:, 0], where
                    ),
                }
        return found

    def _modes(self, density: Density) -> Optima:
        """Shared among the estimators that have the same model."""

        def compute() -> tuple[Gaussian, Array, FitStatus]:
            return find_modes(
                density, np.tile(starting_points(self, self.starts), (count, 1)), rows
            )

        count = len(density.batch)
        rows = np.repeat(np.arange(count), self.starts)
        key = repr(
            [
                self.priors,
                self.likelihood,
                self.definitions,
                self.log_density,
                self.parameters,
                self.starts,
            ]
        )
        gaussians, scores, status = density.batch.shared(key, compute)
        return Optima(gaussians, scores.copy(), FitStatus(dict(status.failures)), rows)
