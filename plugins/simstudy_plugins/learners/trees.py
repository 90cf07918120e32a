"""The `boosting` and `random_forest` learners, on LightGBM."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.interfaces import Between, Count, FloatArray, Positive
from simstudy_plugins.learners.elastic_net import Lasso
from simstudy_plugins.learners.rowwise import (
    Predictor,
    RowwiseLearner,
    response_scale,
    standardiser,
)
from simstudy_plugins.numerics.families import Family, inverse_link

#: Quiet, repeatable, and on one thread, since the run already has a worker on each core.
_SETTINGS: dict[str, str | float] = {
    "verbosity": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
}
#: The share of the rows that a bootstrap sample holds, 1 - 1/e.
_IN_BAG = 0.632
_MOST_FOREST_LEAVES = 1024
#: Under this many rows, a forest cuts each feature into fewer bins.
_FEW_ROWS = 2000
#: The trees go on from this fit, so a coarse choice of penalty will do.
_START = Lasso(path_length=20)
#: Tukey's fences lie this many interquartile ranges beyond the quartiles.
_FENCE = 1.5
#: With fewer rows than this for each feature, a second term for each makes the lasso slow.
_ROWS_TO_ENTER_TWICE = 10


def grow(
    x: FloatArray,
    y: FloatArray,
    trees: int,
    start: Predictor | None = None,
    **settings: str | float,
) -> Predictor:
    """Grow up to `trees` trees on `x`, `(n, p)`, and `y`, `(n,)`, with LightGBM's `settings`.

    They are added to `start`, which for a binary response gives logits. The default is the mean.
    The data are standardised first, since LightGBM keeps responses in single precision.
    """
    lightgbm = _lightgbm()
    parameters = _SETTINGS | settings
    # Once a tree finds no split, nor will the next, unless it sees other rows.
    is_bagged = "bagging_freq" in settings
    is_binary = settings["objective"] == "binary"
    family: Family = "logistic" if is_binary else "linear"
    standardise = standardiser(x)
    centre, sd = response_scale(y, is_binary)

    offset = None if start is None else (start(x) - centre) / sd
    data = lightgbm.Dataset(standardise(x), (y - centre) / sd, init_score=offset, params=parameters)
    booster = lightgbm.Booster(parameters, data)
    for _ in range(trees):
        found_no_split = booster.update()
        if found_no_split and not is_bagged:
            break

    def predict(new: FloatArray) -> FloatArray:
        if start is None:
            mean: FloatArray = np.asarray(booster.predict(standardise(new), num_threads=1))
            return centre + sd * mean
        correction = np.asarray(booster.predict(standardise(new), raw_score=True, num_threads=1))
        return inverse_link(family, start(new) + sd * correction)

    return predict


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        mend = "on macOS, run `brew install libomp`; on Linux, install libgomp"
        raise ImportError(f"LightGBM needs the OpenMP library: {mend} ({error})") from None
    module: ModuleType = lightgbm
    return module


def _lasso_start(x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
    """The linear predictor of a cross-validated lasso, on the features without their tails.

    Trees follow a steep linear trend only slowly, and a GLM at once. The penalty keeps it sound
    with many features, or with separation. Trees cannot undo a wild extrapolation, so each feature
    is held within Tukey's fences, and, given rows enough, enters again held within its outer
    deciles: then the lasso can let its effect level off.
    """
    least, low, lower, upper, high, most = np.quantile(x, [0, 0.1, 0.25, 0.75, 0.9, 1], axis=0)
    # The fences of a rare indicator would make it constant.
    reach = np.where(upper > lower, _FENCE * (upper - lower), np.inf)
    fences = np.maximum(lower - reach, least), np.minimum(upper + reach, most)
    has_tails = (low < high) & ((least < low) | (high < most))
    enters_twice = has_tails & (len(x) >= _ROWS_TO_ENTER_TWICE * np.count_nonzero(has_tails))

    def terms(rows: FloatArray) -> FloatArray:
        return np.hstack([rows.clip(*fences), rows.clip(low, high)[:, enters_twice]])

    coefficients = _START.coefficients(terms(x), y, is_binary, seed)
    return lambda new: coefficients[0] + terms(new) @ coefficients[1:]


@attrs.frozen(kw_only=True)
class _Trees(RowwiseLearner):
    """Trees that correct a simpler fit.

    Attributes:
        start: What the trees are added to: a cross-validated `lasso` of the features, with their
            tails cut off, or the response's `mean`, which gives the textbook method.
    """

    start: Literal["lasso", "mean"] = "lasso"

    def load(self) -> None:
        """Import LightGBM, and the lasso's solver if it is needed."""
        _lightgbm()
        if self.start == "lasso":
            _START.load()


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

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Boost on the log loss for a binary response, and otherwise on the squared error."""
        default = _Complexity.for_rows(len(y), is_binary)
        return grow(
            x,
            y,
            self.trees or default.trees,
            start=_lasso_start(x, y, is_binary, seed) if self.start == "lasso" else None,
            objective="binary" if is_binary else "regression",
            num_leaves=self.leaves or default.leaves,
            learning_rate=self.learning_rate,
            min_data_in_leaf=self.min_leaf or default.min_leaf,
            max_bin=_rounded(4 * math.sqrt(len(y)), least=31, most=255),
            min_data_in_bin=1,
            seed=seed,
        )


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

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Average regression trees, even for a binary response."""
        if is_binary or self.start == "mean":
            return self._forest(x, y, is_binary, seed)
        start = _lasso_start(x, y, is_binary, seed)
        forest = self._forest(x, y - start(x), is_binary, seed)
        return lambda new: start(new) + forest(new)

    def _forest(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """A forest whose predictions keep within the range of `y`."""
        default_min_leaf = 10 if is_binary else 5
        min_leaf = self.min_leaf or default_min_leaf
        predictor = grow(
            x,
            y,
            self.trees,
            objective="regression",
            boosting="rf",
            bagging_freq=1,
            bagging_fraction=_IN_BAG,
            feature_fraction_bynode=self.feature_share,
            num_leaves=_rounded(len(y) // min_leaf, least=2, most=_MOST_FOREST_LEAVES),
            min_data_in_leaf=min_leaf,
            max_bin=63 if len(y) < _FEW_ROWS else 255,
            seed=seed,
        )
        return lambda new: np.clip(predictor(new), y.min(), y.max())
