"""Learners that follow scikit-learn's interface: any class, penalised GLMs, and a network."""

from __future__ import annotations

import copy
import warnings
from typing import Annotated, Any

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Batch,
    Between,
    Count,
    InputError,
    Positive,
    Schema,
    seed_globals,
)
from simstudy_plugins.learners.glm import WithTerms
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, standardiser
from simstudy_plugins.numerics.terms import term_values


def _predictor(model: Any, is_binary: bool) -> Predictor:
    """A classifier is asked for probabilities, and never for classes."""
    if is_binary and hasattr(model, "predict_proba"):
        return lambda x: np.asarray(model.predict_proba(x))[:, -1]
    if is_binary:
        return lambda x: np.clip(np.ravel(model.predict(x)), 0, 1)
    return lambda x: np.ravel(model.predict(x))


@attrs.frozen
class External(RowwiseLearner):
    """Any class with `fit` and `predict`, written as `{use: sklearn.svm.SVR, C: 2}`."""

    model: Any
    arguments: dict[str, Any] = attrs.field(factory=dict)

    @property
    def title(self) -> str:
        return str(getattr(self.model, "__name__", type(self.model).__name__))

    def _new(self, seed: int) -> Any:
        is_class = isinstance(self.model, type)
        model = self.model(**self.arguments) if is_class else copy.deepcopy(self.model)
        if hasattr(model, "get_params"):
            settings = model.get_params()
            unseeded = [k for k, x in settings.items() if k.endswith("random_state") and x is None]
            model.set_params(**dict.fromkeys(unseeded, seed))
        return model

    def columns(self, schema: Schema, features: tuple[str, ...], response: str) -> tuple[str, ...]:
        from sklearn.base import BaseEstimator, is_classifier

        try:
            model = self._new(0)
            if hasattr(model, "_parameter_constraints"):
                model._validate_params()
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from None
        if isinstance(model, BaseEstimator) and is_classifier(model):
            if not schema.columns[response].is_binary:
                raise InputError(f'{self.title} is a classifier, but "{response}" is not binary')
            if not hasattr(model, "predict_proba"):
                raise InputError(f"{self.title} gives classes but no probabilities")
        elif not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
            raise InputError(f"{self.title} has no predict method")
        return features

    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        seed_globals(seed)
        model = self._new(seed)
        model.fit(x, y)
        return _predictor(model, is_binary)


class _Standardised(RowwiseLearner):
    def model(self, y: Array, is_binary: bool, seed: int) -> Any:
        raise NotImplementedError

    def load(self) -> None:
        import sklearn.linear_model  # noqa: F401

    def fit(self, x: Array, y: Array, is_binary: bool, seed: int) -> Predictor:
        from sklearn.exceptions import ConvergenceWarning

        scaled, model = standardiser(x), self.model(y, is_binary, seed)
        centre, sd = (0, 1) if is_binary else (y.mean(), y.std())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predictor = _predictor(model.fit(scaled(x), (y - centre) / sd), is_binary)
        return lambda other: centre + sd * predictor(scaled(other))


@attrs.frozen(kw_only=True)
class ElasticNet(WithTerms, _Standardised):
    """A GLM with glmnet's penalty on standardised terms. By default 5-fold validation sets it."""

    penalty: Positive | None = None
    l1_share: Annotated[float, Between(0, 1)] = 0.5

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> Array:
        values = term_values(self.resolved_terms(batch.schema, features), batch)
        return np.concatenate([np.empty((0, *batch.shape)), *values]).transpose(1, 0, 2)

    def model(self, y: Array, is_binary: bool, seed: int) -> Any:
        from sklearn import linear_model as linear
        from sklearn.model_selection import KFold, StratifiedKFold

        share, n = self.l1_share, len(y)
        penalties = np.array([self.penalty]) if self.penalty else np.geomspace(1, 1e-4, 13)
        if is_binary:
            solver = "lbfgs" if share == 0 else "saga"
            shared = {"solver": solver, "max_iter": 300, "tol": 1e-3, "random_state": seed}
            if self.penalty:
                return linear.LogisticRegression(C=1 / (n * self.penalty), l1_ratio=share, **shared)
            return linear.LogisticRegressionCV(
                Cs=1 / (n * penalties),
                l1_ratios=[share],
                cv=StratifiedKFold(5, shuffle=True, random_state=seed),
                scoring="neg_log_loss",
                use_legacy_attributes=False,
                **shared,
            )
        if share == 0:
            return linear.RidgeCV(alphas=n * penalties * (1 if self.penalty else 10))
        if self.penalty:
            return linear.ElasticNet(self.penalty, l1_ratio=share)
        return linear.ElasticNetCV(
            l1_ratio=share, alphas=30, cv=KFold(5, shuffle=True, random_state=seed)
        )


@attrs.frozen(kw_only=True)
class Lasso(ElasticNet):
    """`elastic_net` with the L1 penalty alone."""

    l1_share: float = attrs.field(default=1.0, init=False)


@attrs.frozen(kw_only=True)
class Ridge(ElasticNet):
    """`elastic_net` with the L2 penalty alone."""

    l1_share: float = attrs.field(default=0.0, init=False)


@attrs.frozen(kw_only=True)
class Network(_Standardised):
    """A neural network with one hidden layer."""

    width: Count = 4
    decay: Annotated[float, Between(0)] = 0.3

    def model(self, y: Array, is_binary: bool, seed: int) -> Any:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        settings = {"solver": "lbfgs", "alpha": self.decay, "max_iter": 100, "random_state": seed}
        kind = MLPClassifier if is_binary else MLPRegressor
        return kind(hidden_layer_sizes=(self.width,), activation="tanh", **settings)
