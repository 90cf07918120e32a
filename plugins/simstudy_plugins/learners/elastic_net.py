"""The `lasso`, `ridge` and `elastic_net` learners, which are those of R's glmnet."""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Batch, Between, FloatArray, IntArray, Positive
from simstudy_plugins.learners.glm import WithTerms
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner
from simstudy_plugins.numerics.families import Family, inverse_link
from simstudy_plugins.numerics.folds import deal
from simstudy_plugins.numerics.terms import term_values


@attrs.frozen(kw_only=True)
class ElasticNet(WithTerms, RowwiseLearner):
    """A linear or logistic regression with glmnet's penalty on its standardised terms.

    It minimises deviance / 2n + penalty * (l1_share * |b|_1 + (1 - l1_share) * |b|_2^2 / 2s). As in
    glmnet, s is the response's standard deviation, or 1 if the response is binary.

    Attributes:
        penalty: glmnet's `lambda`. The default is the one with the least cross-validated deviance,
            which is cv.glmnet's `lambda.min`.
        l1_share: glmnet's `alpha`, from 0 for ridge regression to 1 for the lasso.
        folds: The number of folds that choose the penalty, stratified by a binary response.
        path_length: The most penalties that they choose among, which is glmnet's `nlambda`.
    """

    penalty: Positive | None = None
    l1_share: Annotated[float, Between(0, 1)] = 0.5
    folds: Annotated[int, Between(2, 1000)] = 5
    path_length: Annotated[int, Between(5, 1000)] = 100

    def load(self) -> None:
        """Compile the solver, or read it from Numba's cache, by fitting a few rows."""
        rows = np.arange(6.0)
        for l1_share in (0.0, 1.0):
            ElasticNet(l1_share=l1_share).coefficients(rows[:, None], rows, is_binary=False, seed=0)

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> FloatArray:
        """The values of the terms, `(replicates, p, n)`."""
        values = term_values(self.resolved_terms(batch.schema, features), batch)
        no_terms = np.empty((0, *batch.shape))
        return np.concatenate([no_terms, *values]).transpose(1, 0, 2)

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Predict from the penalised coefficients."""
        coefficients = self.coefficients(x, y, is_binary, seed)
        family: Family = "logistic" if is_binary else "linear"
        return lambda new: inverse_link(family, coefficients[0] + new @ coefficients[1:])

    def coefficients(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> FloatArray:
        """The intercept and then the slopes, in the data's own units, `(p + 1,)`."""
        from simstudy_plugins.numerics.compiled.penalised import fit_at

        # Numba would compile the solver again for each other type or layout.
        x = np.ascontiguousarray(x, dtype=np.float64)
        y = np.ascontiguousarray(y, dtype=np.float64)
        penalty = self.penalty
        if penalty is None:
            strata = y if is_binary else np.zeros(len(y))
            folds = deal(strata, self.folds, np.random.default_rng(seed))
            penalties, deviances = self.cross_validate(x, y, is_binary, folds)
            penalty = penalties[deviances.argmin()]
        return fit_at(x, y, is_binary, float(self.l1_share), float(penalty))

    def cross_validate(
        self, x: FloatArray, y: FloatArray, is_binary: bool, folds: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The path's penalties, and the mean held-out deviance at each, as from cv.glmnet.

        `folds` is each row's fold, `(n,)`. One that leaves a constant response to learn from cannot
        tell the penalties apart, and adds nothing.
        """
        from simstudy_plugins.numerics.compiled.paths import held_out_deviances
        from simstudy_plugins.numerics.compiled.penalised import fit_path

        alpha = float(self.l1_share)
        penalties, _ = fit_path(x, y, is_binary, alpha, self.path_length)
        deviances = np.zeros(len(penalties))
        for fold in range(folds.max() + 1):
            is_held_out = folds == fold
            is_train = ~is_held_out
            y_train = y[is_train]
            if y_train.min() == y_train.max():
                continue
            path, coefficients = fit_path(x[is_train], y_train, is_binary, alpha, self.path_length)
            linear = coefficients[:, :1] + coefficients[:, 1:] @ x[is_held_out].T
            deviances += held_out_deviances(linear, path, y[is_held_out], is_binary, penalties)
        return penalties, deviances / len(y)


@attrs.frozen(kw_only=True)
class Lasso(ElasticNet):
    """`elastic_net` with the L1 penalty alone."""

    l1_share: float = attrs.field(default=1.0, init=False)


@attrs.frozen(kw_only=True)
class Ridge(ElasticNet):
    """`elastic_net` with the L2 penalty alone."""

    l1_share: float = attrs.field(default=0.0, init=False)
