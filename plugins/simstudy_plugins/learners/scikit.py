"""The learner of any class that follows scikit-learn's interface.

scikit-learn is slow to import, so each function imports what it needs. It has no type stubs, and a
user's class may be anything, so a model is `Any`.
"""

from __future__ import annotations

import copy
import inspect
from typing import Any

import attrs
import numpy as np

from simstudy.interfaces import (
    FloatArray,
    InputError,
    Schema,
    seed_globals,
)
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner


def _predictor(model: Any, is_binary: bool) -> Predictor:
    """A fitted model's conditional means. A classifier gives probabilities, and never classes."""
    if not is_binary:
        return lambda new: np.ravel(model.predict(new))
    if hasattr(model, "predict_proba"):
        return lambda new: np.asarray(model.predict_proba(new))[:, -1]
    return lambda new: np.clip(np.ravel(model.predict(new)), 0, 1)


def _is_scikit_learns(model_class: type) -> bool:
    """Its own models take one core by default, and some of them warn if `n_jobs` is set at all."""
    return model_class.__module__.partition(".")[0] == "sklearn"


@attrs.frozen
class External(RowwiseLearner):
    """Any class with `fit` and `predict`, written as `{use: sklearn.svm.SVR, C: 2}`.

    Attributes:
        model: The class that `use` names. From Python, an unfitted instance will do as well.
        arguments: The other options, which go to the class. A `random_state` that they leave unset
            comes from the replicate's stream. An unset `n_jobs` is 1,
            since the run already has a worker on each.
    """

    model: Any
    arguments: dict[str, Any] = attrs.field(factory=dict)

    @property
    def title(self) -> str:
        """The name of the model's class."""
        model_class = self.model if isinstance(self.model, type) else type(self.model)
        return model_class.__name__

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        """The features. Raise `InputError` if the model cannot give the response's mean."""
        from sklearn.base import BaseEstimator, is_classifier

        model = self._validated_model()
        if isinstance(model, BaseEstimator) and is_classifier(model):
            if schema.columns[response].kind not in ("binary", "category"):
                raise InputError(f'{self.title} is a classifier, but "{response}" is not binary')
            if not hasattr(model, "predict_proba"):
                raise InputError(f"{self.title} gives classes but no probabilities")
        elif not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
            raise InputError(f"{self.title} has no predict method")
        return features

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Fit a new copy of the model, on the features as they stand."""
        seed_globals(seed)
        model = self._new_model(seed)
        model.fit(x, y)
        return _predictor(model, is_binary)

    def _new_model(self, seed: int) -> Any:
        if isinstance(self.model, type):
            has_jobs = "n_jobs" in inspect.signature(self.model).parameters
            is_threaded = has_jobs and not _is_scikit_learns(self.model)
            one_thread = {"n_jobs": 1} if is_threaded else {}
            model = self.model(**(one_thread | self.arguments))
        else:
            model = copy.deepcopy(self.model)
        if hasattr(model, "get_params"):
            # A pipeline names those of its steps as in `forest__random_state`.
            parameters = model.get_params()
            for name, value in parameters.items():
                step, _, own_name = name.rpartition("__")
                if own_name == "random_state" and value is None:
                    model.set_params(**{name: seed})
                owner = parameters[step] if step else model
                if own_name == "n_jobs" and value is None and not _is_scikit_learns(type(owner)):
                    model.set_params(**{name: 1})
        return model

    def _validated_model(self) -> Any:
        """A new model whose arguments are checked, which scikit-learn would leave until `fit`."""
        try:
            model = self._new_model(seed=0)
            if hasattr(model, "_parameter_constraints"):
                model._validate_params()
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        return model
