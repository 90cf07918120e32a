"""LightGBM's classifier, with which the discriminator tells two tables apart."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.learners.rowwise import Predictor, standardiser

#: Quiet, repeatable, and on one thread, since the run already has a worker on each core.
_SETTINGS: dict[str, str | float] = {
    "objective": "binary",
    "verbosity": -1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
}


def boosted_classifier(x: FloatArray, y: FloatArray, trees: int, **settings: float) -> Predictor:
    """P(y = 1 | x) by up to `trees` trees on `x`, `(n, p)`, with LightGBM's `settings`."""
    lightgbm = _lightgbm()
    parameters = _SETTINGS | settings
    standardise = standardiser(x)
    booster = lightgbm.Booster(parameters, lightgbm.Dataset(standardise(x), y, params=parameters))
    for _ in range(trees):
        found_no_split = booster.update()
        if found_no_split:
            break
    return lambda new: np.asarray(booster.predict(standardise(new), num_threads=1))


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        mend = "on macOS, run `brew install libomp`; on Linux, install libgomp"
        raise ImportError(f"LightGBM needs the OpenMP library: {mend} ({error})") from None
    module: ModuleType = lightgbm
    return module
