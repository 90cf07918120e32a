"""The `boosting` and `random_forest` learners, on LightGBM."""

from __future__ import annotations

import math
from typing import Annotated, Any

import attrs
import numpy as np

from simstudy.interfaces import Array, Between, Count, Positive
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, standardiser

_QUIET = {"verbosity": -1, "num_threads": 1, "deterministic": True, "force_col_wise": True}


def grow(x: Array, y: Array, trees: int, **settings: Any) -> Predictor:
    """Standardised first, since LightGBM keeps responses in single precision."""
    import lightgbm

    scaled, is_binary = standardiser(x), settings["objective"] == "binary"
    centre, sd = (0, 1) if is_binary else (y.mean(), y.std())
    settings = {**_QUIET, "feature_pre_filter": False, **settings}
    booster = lightgbm.Booster(
        settings, lightgbm.Dataset(scaled(x), (y - centre) / sd, params=settings)
    )
    for _ in range(trees):
        if booster.update() and "bagging_freq" not in settings:
            break
    return lambda other: centre + sd * np.asarray(booster.predict(scaled(other), num_threads=1))


class _Trees(RowwiseLearner):
    def load(self) -> None:
        import lightgbm  # noqa: F401


@attrs.frozen(kw_only=True)
class Boosting(_Trees):
    """Gradient boosting with small trees. Their number and size grow with the training rows."""

    trees: Count | None = None
    leaves: Annotated[int, Between(2, 100_000)] | None = None
    learning_rate: Positive = 0.1
    min_leaf: Count | None = None

    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        root = math.sqrt(len(y))
        return grow(
            x,
            y,
            self.trees or round(min(1.2 * root, 200) if is_binary else min(40 + 2.5 * root, 300)),
            objective="binary" if is_binary else "regression",
            num_leaves=self.leaves or round(np.clip(root / (7 if is_binary else 4), 3, 31)),
            learning_rate=self.learning_rate,
            min_data_in_leaf=self.min_leaf or round(np.clip(root / (1 if is_binary else 2), 2, 20)),
            max_bin=round(np.clip(4 * root, 31, 255)),
            min_data_in_bin=1,
            seed=seed,
        )


@attrs.frozen(kw_only=True)
class RandomForest(_Trees):
    """A random forest. Each tree sees 63% of the rows, and each split a share of the features."""

    trees: Count = 100
    min_leaf: Count | None = None
    feature_share: Annotated[float, Between(0.001, 1)] = 0.5

    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        min_leaf = self.min_leaf or (10 if is_binary else 5)
        predictor = grow(
            x,
            y,
            self.trees,
            objective="regression",
            boosting="rf",
            bagging_freq=1,
            bagging_fraction=0.632,
            feature_fraction_bynode=self.feature_share,
            num_leaves=int(np.clip(len(y) // min_leaf, 2, 1024)),
            min_data_in_leaf=min_leaf,
            max_bin=63 if len(y) < 2000 else 255,
            seed=seed,
        )
        return lambda other: np.clip(predictor(other), y.min(), y.max())
