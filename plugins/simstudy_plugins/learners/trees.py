"""The `boosting` and `random_forest` learners."""

from __future__ import annotations

import functools
import math
from abc import abstractmethod
from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    Column,
    Count,
    FloatArray,
    IntArray,
    Positive,
    Prediction,
    Problem,
    cached_on_batch,
)
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, response_scale
from simstudy_plugins.learners.tree_start import lasso_start, mean_start
from simstudy_plugins.numerics.families import Family, inverse_link

_MOST_FOREST_LEAVES = 1024
#: Under this many rows, a forest cuts each feature into fewer bins.
_FEW_ROWS = 2000


@attrs.frozen(kw_only=True)
class _Trees(RowwiseLearner):
    """Trees that correct a simpler fit. A split on a category sets one level against the rest.

    Attributes:
        start: What the trees are added to: a cross-validated `lasso` of the features, with their
            tails cut off, or the response's `mean`, which gives the textbook method. Beside the
            lasso, a category of over 20 levels has effects shrunk by empirical Bayes.
    """

    start: Literal["lasso", "mean"] = "lasso"

    def load(self) -> None:
        """Compile the code, or read it from Numba's cache, by fitting a few rows."""
        rows = np.arange(6.0)
        self.fit(rows[:, None], rows, is_binary=False, seed=0)(rows[:, None])

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> FloatArray:
        """The features, `(replicates, p, n)`, with each category as one row of codes."""
        return _coded_features(batch, features)

    def predict(self, problem: Problem) -> Prediction:
        """Fit each replicate in turn, knowing which features are categories."""
        columns = [problem.batch.schema.columns[name] for name in problem.features]
        levels = [_level_count(column) for column in columns for _ in range(column.width or 1)]
        fit = functools.partial(self.fit_coded, levels=np.array(levels, dtype=np.intp))
        return self.predict_with(fit, problem)

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Fit to features that are all numbers."""
        return self.fit_coded(x, y, is_binary, seed, np.zeros(x.shape[1], dtype=np.intp))

    @abstractmethod
    def fit_coded(
        self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int, levels: IntArray
    ) -> Predictor:
        """As `fit`. `levels`, `(p,)`, counts those of each column of codes, and is otherwise 0."""


@cached_on_batch
def _coded_features(batch: Batch, features: tuple[str, ...]) -> FloatArray:
    columns = [batch[name].reshape(-1, *batch.shape) for name in features]
    return np.concatenate([np.empty((0, *batch.shape)), *columns]).transpose(1, 0, 2)


def _level_count(column: Column) -> int:
    """A category's number of levels. It is 0 for a number, or for two levels, which act as one."""
    return 0 if column.is_binary else len(column.labels)


@attrs.frozen
class _Complexity:
    """Boosting's defaults, which are those of the options of the same names."""

    trees: int
    leaves: int
    min_leaf: int

    @classmethod
    def for_rows(cls, n: int, is_binary: bool) -> _Complexity:
        """A binary response says less in each row, so it gets fewer and smaller trees."""
        root_n = math.sqrt(n)
        if is_binary:
            return cls(
                trees=round(min(1.2 * root_n, 200)),
                leaves=_rounded(root_n / 7, least=3, most=31),
                min_leaf=_rounded(root_n, least=2, most=20),
            )
        return cls(
            trees=round(min(40 + 2.5 * root_n, 300)),
            leaves=_rounded(root_n / 4, least=3, most=31),
            min_leaf=_rounded(root_n / 2, least=2, most=20),
        )


def _rounded(value: float, least: int, most: int) -> int:
    return round(min(max(value, least), most))


@attrs.frozen(kw_only=True)
class Boosting(_Trees):
    """Gradient boosting from a GLM, with small trees whose number and size grow with the rows.

    Attributes:
        trees: The number of trees. For n rows the default is 40 + 2.5 sqrt(n), up to 300, or for a
            binary response 1.2 sqrt(n), up to 200.
        leaves: The most leaves of a tree. The default is sqrt(n) / 4, or for a binary response
            sqrt(n) / 7, kept between 3 and 31.
        learning_rate: The factor that shrinks each tree.
        min_leaf: The fewest rows in a leaf. The default is sqrt(n) / 2, or for a binary response
            sqrt(n), kept between 2 and 20.
    """

    trees: Count | None = None
    leaves: Annotated[int, Between(2, 100_000)] | None = None
    learning_rate: Positive = 0.1
    min_leaf: Count | None = None

    def fit_coded(
        self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int, levels: IntArray
    ) -> Predictor:
        """Boost on the log loss for a binary response, and otherwise on the squared error."""
        from simstudy_plugins.numerics.compiled.bins import Bins
        from simstudy_plugins.numerics.compiled.ensembles import boost

        default = _Complexity.for_rows(len(y), is_binary)
        min_leaf = self.min_leaf or default.min_leaf
        bin_count = _rounded(4 * math.sqrt(len(y)), least=31, most=255)
        bins = Bins.fit(x, levels > 0, bin_count, min_leaf)
        if self.start == "lasso":
            start = lasso_start(x, y, is_binary, seed, levels)
        else:
            start = mean_start(y, is_binary)

        centre, sd = response_scale(y, is_binary)
        correction = boost(
            x,
            (y - centre) / sd,
            bins,
            start=(start(x) - centre) / sd,
            is_binary=is_binary,
            trees=self.trees or default.trees,
            leaves=self.leaves or default.leaves,
            min_leaf=min_leaf,
            learning_rate=self.learning_rate,
        )
        family: Family = "logistic" if is_binary else "linear"
        return lambda new: inverse_link(family, start(new) + sd * correction(new))


@attrs.frozen(kw_only=True)
class RandomForest(_Trees):
    """A random forest. Each tree sees 63% of the rows, and each split a share of the features.

    It is grown on the residuals of its `start`. A binary response always starts from the mean,
    since a sum of two fits need not be a probability.

    Attributes:
        trees: The number of trees.
        min_leaf: The fewest rows in a leaf. The default is 5, or 10 for a binary response.
        feature_share: The share of the features that each split chooses among.
    """

    trees: Count = 100
    min_leaf: Count | None = None
    feature_share: Annotated[float, Between(0.001, 1)] = 0.5

    def fit_coded(
        self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int, levels: IntArray
    ) -> Predictor:
        """Average regression trees, even for a binary response."""
        from simstudy_plugins.numerics.compiled.bins import Bins
        from simstudy_plugins.numerics.compiled.ensembles import forest

        default_min_leaf = 10 if is_binary else 5
        min_leaf = self.min_leaf or default_min_leaf
        bins = Bins.fit(x, levels > 0, 63 if len(y) < _FEW_ROWS else 255, min_leaf)
        if self.start == "lasso" and not is_binary:
            start = lasso_start(x, y, is_binary, seed, levels)
        else:
            start = mean_start(y, is_binary=False)

        _, sd = response_scale(y, is_binary)
        correction = forest(
            x,
            (y - start(x)) / sd,
            bins,
            trees=self.trees,
            leaves=_rounded(len(y) // min_leaf, least=2, most=_MOST_FOREST_LEAVES),
            min_leaf=min_leaf,
            feature_share=self.feature_share,
            seed=seed,
        )
        if is_binary:
            # Only rounding takes the sum outside.
            return lambda new: np.clip(start(new) + correction(new), 0, 1)
        return lambda new: start(new) + sd * correction(new)
