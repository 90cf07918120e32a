"""Forward selection of the terms that the treatment and the outcome depend on.

As in MARS (Friedman, 1991), a term is a ramp, or a ramp times a term already chosen. But the
evidence for it is the sum of its chi-squareds in all the regressions, since a confounder shows in
both. The sum is blind to signs, so a term chosen by luck is as likely to bias up as down.

The constants are empirical: after changing one, run `tests/benchmarks/bench_advice.py`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.confounding.candidates import Variable
from simstudy_plugins.generators.learned.confounding.regression import Regression, ScoreTests
from simstudy_plugins.generators.learned.confounding.terms import (
    Combination,
    Ramp,
    Term,
    combination_values,
    term_matrix,
    term_values,
)
from simstudy_plugins.generators.learned.network import Float32Array

#: The most variables whose shapes are searched, and the most terms chosen. Each needs
#: `_ROWS_PER_TERM` rows. The other variables offer only their main terms.
_MOST_VARIABLES, _MOST_TERMS, _ROWS_PER_TERM = 30, 60, 25
_MOST_FACTORS = 3
#: In a wider table, each variable is screened by its products with this many of the strongest.
_MOST_PARTNERS = 300
#: The regressions are refitted, and new products offered, after this many terms.
_TERMS_PER_ROUND = 10
#: The candidates of each kind that are tested exactly in a round.
_SHORTLIST = 150
#: The best of m useless terms has a chi-squared near 2 log(m). One must beat that by this much.
_MARGIN = 1.0
#: A model takes a chosen term if its own chi-squared is above this.
_LEAST_STATISTIC = 4.0


def find_directions(
    inputs: Float32Array,
    covariates: Sequence[Variable],
    treatments: Sequence[Variable],
    arms: Sequence[FloatArray],
    outcome: FloatArray,
) -> list[list[Combination]]:
    """The directions in which to correct the model of each of `arms`, and then the outcome's.

    A model's directions are the intercept, the main terms and the chosen terms that it needs. What
    the other models alone need may still confound in sum, so each such sum is one more candidate.

    Args:
        inputs: The table's, `(inputs, n)`.
        covariates: The covariates' variables.
        treatments: The treatment's variables, which only the outcome's terms may have.
        arms: The indicators of treatment that have a model, each `(n,)`, and NaN where missing.
        outcome: `(n,)`, and NaN where it or the treatment is missing.
    """
    responses = [*arms, outcome]
    searched = _strongest(covariates, inputs, responses)
    main_terms: list[Term] = [(), *(variable.main for variable in searched)]
    treatment_terms = [variable.main for variable in treatments]
    treatment_inputs = frozenset(ramp.input for term in treatment_terms for ramp in term)
    models = [_Model(arm, list(main_terms), hidden_inputs=treatment_inputs) for arm in arms]
    models.append(_Model(outcome, main_terms + treatment_terms, hidden_inputs=frozenset()))

    search = _Search(inputs, covariates, searched, treatments, models)
    most_terms = min(_MOST_TERMS, inputs.shape[1] // _ROWS_PER_TERM)
    while len(search.chosen) < most_terms:
        if not search.choose(min(_TERMS_PER_ROUND, most_terms - len(search.chosen))):
            break
    return _directions(models, inputs)


def _strongest(
    variables: Sequence[Variable], inputs: Float32Array, responses: Sequence[FloatArray]
) -> list[Variable]:
    """As many variables as can be searched: those whose line, square or products predict most."""
    n = inputs.shape[1]
    count = min(_MOST_VARIABLES, n // _ROWS_PER_TERM)
    if len(variables) <= count:
        return list(variables)
    lines = term_matrix([variable.factors[0] for variable in variables], inputs)
    regressions = [Regression.fit(np.ones((1, n)), response) for response in responses]
    strengths = np.zeros(len(variables))
    for regression in regressions:
        for terms in (lines, lines**2):
            strengths += ScoreTests(regression, terms).statistics()

    # A factor of a product need have no effect of its own.
    partners = lines[np.argsort(-strengths, kind="stable")[:_MOST_PARTNERS]]
    products = np.sum([fit.rough_statistics(partners, lines) for fit in regressions], axis=0)
    strengths += (products.max(axis=0) - 2 * math.log(len(partners))).clip(min=0)
    return [variables[index] for index in np.sort(np.argsort(-strengths, kind="stable")[:count])]


@attrs.define(eq=False)
class _Model:
    """A response, the terms that it has so far, and the inputs that it may not depend on."""

    response: FloatArray
    terms: list[Term]
    hidden_inputs: frozenset[int]

    def may_have(self, terms: Sequence[Term]) -> FloatArray:
        """1 for each term that reads no hidden input, and 0 for the others."""
        return np.array(
            [all(ramp.input not in self.hidden_inputs for ramp in term) for term in terms], float
        )

    def fit(self, inputs: Float32Array) -> Regression:
        return Regression.fit(term_matrix(self.terms, inputs).astype(float), self.response)


class _Search:
    """The terms chosen so far, and the rounds that choose more."""

    def __init__(
        self,
        inputs: Float32Array,
        covariates: Sequence[Variable],
        searched: Sequence[Variable],
        treatments: Sequence[Variable],
        models: Sequence[_Model],
    ) -> None:
        self.chosen: list[Term] = []
        self._inputs = inputs
        self._models = models
        self._mains = [variable.main for variable in covariates]
        self._treatments = [variable.main for variable in treatments]
        self._lines = [variable.factors[0] for variable in searched]
        self._factors = [term for x in (*searched, *treatments) for term in x.factors]
        self._shapes = [term for variable in searched for term in variable.shapes]

    def choose(self, most: int) -> int:
        """Choose up to `most` more terms, and return how many there were."""
        if not self._shapes:
            return 0
        regressions = [model.fit(self._inputs) for model in self._models]
        thresholds = self._candidates(regressions)
        candidates = list(thresholds)
        values = term_matrix(candidates, self._inputs)
        tests = [ScoreTests(regression, values) for regression in regressions]
        is_allowed = np.array([model.may_have(candidates) for model in self._models])
        is_simple = np.array([_is_simple(term) for term in candidates])

        for count in range(most):
            statistics = np.array([test.statistics() for test in tests]) * is_allowed
            # Each arm beyond two adds a degree of freedom, and so about 2 to the best by luck.
            excess = statistics.sum(axis=0) - 2 * (len(tests) - 2) - list(thresholds.values())
            # A product of ramps can mimic two simple terms, and extrapolates worse than they do.
            if (excess[is_simple] > 0).any():
                excess[~is_simple] = 0
            best = int(excess.argmax())
            if excess[best] <= 0:
                return count
            self.chosen.append(candidates[best])
            least = min(_LEAST_STATISTIC, statistics[:, best].max())
            for model, test, statistic in zip(self._models, tests, statistics[:, best]):
                if statistic >= least:
                    model.terms.append(candidates[best])
                    test.include(best)
        return most

    def _candidates(self, regressions: Sequence[Regression]) -> dict[Term, float]:
        """The likeliest terms of each kind, with the evidence that one of its kind needs."""
        parents = self._factors + [term for term in self.chosen if len(term) < _MOST_FACTORS]
        kinds: list[tuple[list[Term], list[Term]]] = [
            ([()], self._mains),
            (self._treatments, self._mains),
            (self._lines, self._lines),
            ([()], self._shapes),
            (parents, self._shapes),
        ]
        thresholds: dict[Term, float] = {}
        for left, right in kinds:
            if not left:
                continue
            threshold = 2 * math.log(len(left) * len(right)) + _MARGIN
            for term in self._shortlist(left, right, regressions):
                thresholds.setdefault(term, max(threshold, 2 * _LEAST_STATISTIC))
        return thresholds

    def _shortlist(
        self, left: Sequence[Term], right: Sequence[Term], regressions: Sequence[Regression]
    ) -> list[Term]:
        """The products of a left and a right term that have the largest rough statistics."""
        left_values = term_matrix(left, self._inputs)
        right_values = term_matrix(right, self._inputs)
        statistics = np.zeros((len(left), len(right)))
        for model, regression in zip(self._models, regressions):
            rough = regression.rough_statistics(left_values, right_values)
            statistics += rough * model.may_have(left)[:, None]
        best = np.argsort(-statistics, axis=None, kind="stable")[:_SHORTLIST]
        return [tuple(sorted(left[i] + right[j])) for i, j in zip(*divmod(best, len(right)))]


def _is_simple(term: Term) -> bool:
    """Whether it is one ramp, or a product of straight lines."""
    return len(term) == 1 or all(ramp == Ramp(ramp.input) for ramp in term)


def _directions(models: Sequence[_Model], inputs: Float32Array) -> list[list[Combination]]:
    """Each model's terms, and each other model's fit if that tells it something more."""
    regressions = [model.fit(inputs) for model in models]
    fits = [dict(zip(model.terms, fit.coefficients)) for model, fit in zip(models, regressions)]
    all_directions = []
    for model, regression in zip(models, regressions):
        directions: list[Combination] = [{term: 1.0} for term in model.terms]
        for fit in fits:
            lacking = _lacking(fit, model, inputs)
            values = combination_values(lacking, inputs).astype(np.float32)
            if ScoreTests(regression, values[None]).statistics()[0] > _LEAST_STATISTIC:
                directions.append(lacking)
        all_directions.append(directions)
    return all_directions


def _lacking(fit: Combination, model: _Model, inputs: Float32Array) -> Combination:
    """The part of another model's fit that `model` lacks, with hidden factors at their means."""
    lacking: dict[Term, float] = defaultdict(float)
    for term, coefficient in fit.items():
        visible = tuple(ramp for ramp in term if ramp.input not in model.hidden_inputs)
        hidden = tuple(ramp for ramp in term if ramp.input in model.hidden_inputs)
        if visible not in model.terms:
            lacking[visible] += float(coefficient * term_values(hidden, inputs).mean())
    return dict(lacking)
