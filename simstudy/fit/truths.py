"""Computing a truth that is one number for the whole law."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.errors import InputError, under
from simstudy.fit.fitter import Fitter
from simstudy.interfaces import LawTruth
from simstudy.interfaces.generator import checked_value
from simstudy.plan.estimands import answers_by_arm, cell_estimands
from simstudy.plan.scenario import Cell, ResolvedEstimator, ResolvedGenerator, Settings


def law_truth(generator: ResolvedGenerator, estimand: str, tolerance: float) -> list[float]:
    """The truth and its standard error, which is brought under `tolerance` where it can be."""
    truth = generator.truth(estimand)
    with generator.blame(), under("estimands", estimand), np.errstate(all="ignore"):
        if isinstance(truth, ResolvedEstimator):
            return [_estimated_truth(generator, truth, estimand), 0.0]
        assert isinstance(truth, LawTruth)
        return [float(number) for number in checked_value(truth.compute(tolerance))]


def _estimated_truth(
    generator: ResolvedGenerator, estimator: ResolvedEstimator, name: str
) -> float:
    """An estimator's value on the rows that the generator draws on, without any held out."""
    if generator.sampler.genuine is None:
        raise InputError("{estimator: ...} needs a generator that has a table of data")
    asked = {name: answers_by_arm(estimator.options.asked, generator).get(name, name)}
    estimator = attrs.evolve(
        estimator, options=attrs.evolve(estimator.options, estimand=asked, resamples=0)
    )
    cell = Cell("", estimator, cell_estimands(estimator, generator, generator.estimand(name)))
    estimator.wrapped.describe(generator.sampler.schema, cell.estimands.asked)
    fitter = Fitter(Settings(), generator, is_simulated=False)
    for segment in fitter.rows(cell, generator.sampler.genuine.train):
        if segment.status.any():
            cause = next(iter(segment.texts["message"].values()))
            raise InputError(f'"{estimator.label}" fails on the table: {cause}')
        if segment.estimand == name:
            return float(segment.numbers["estimate"][0])
    raise InputError(f'"{estimator.label}" does not estimate "{name}"')
