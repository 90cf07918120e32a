"""The `boosting` and `random_forest` learners, on LightGBM."""

from __future__ import annotations

import math
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Between, Count, FloatArray, Positive
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, fit_standardised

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


def grow(x: FloatArray, y: FloatArray, trees: int, **settings: str | float) -> Predictor:
    """Grow up to `trees` trees on `x`, `(n, p)`, and `y`, `(n,)`, with LightGBM's `settings`.

    The data are standardised first, since LightGBM keeps responses in single precision.
    """
    import lightgbm

    parameters = _SETTINGS | settings
    # Once a tree finds no split, nor will the next, unless it sees other rows.
    is_bagged = "bagging_freq" in settings

    def fit(x: FloatArray, y: FloatArray) -> Predictor:
        booster = lightgbm.Booster(parameters, lightgbm.Dataset(x, y, params=parameters))
        for _ in range(trees):
            found_no_split = booster.update()
            if found_no_split and not is_bagged:
                break
        return lambda new: np.asarray(booster.predict(new, num_threads=1))

    return fit_standardised(fit, x, y, is_binary=settings["objective"] == "binary")


class _Trees(RowwiseLearner):
    def load(self) -> None:
        """Import LightGBM."""
        import lightgbm  # noqa: F401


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
    """Gradient boosting with small trees. Their number and size grow with the training rows.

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

    Attributes:
        trees: The number of trees.
        min_leaf: The fewest rows in a leaf. The default is 5, or 10 for a binary response.
        feature_share: The share of the features that each split chooses among.
    """

    trees: Count = 100
    min_leaf: Count | None = None
    feature_share: Annotated[float, Between(0.001, 1)] = 0.5

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Average regression trees, even for a binary response, and keep within its range."""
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
