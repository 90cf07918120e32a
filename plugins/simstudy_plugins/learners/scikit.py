"""Learners that follow scikit-learn's interface: any class, penalised GLMs, and a network.

scikit-learn is slow to import, so each function imports what it needs. It has no type stubs, and a
user's class may be anything, so a model is `Any`.
"""

from __future__ import annotations

import copy
import functools
import warnings
from abc import abstractmethod
from typing import Annotated, Any

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    Count,
    FloatArray,
    InputError,
    Positive,
    Schema,
    seed_globals,
)
from simstudy_plugins.learners.glm import WithTerms
from simstudy_plugins.learners.rowwise import Predictor, RowwiseLearner, fit_standardised
from simstudy_plugins.numerics.terms import term_values

_VALIDATION_FOLDS = 5
#: The penalties that validation chooses among, for a binary response.
_PENALTIES = np.geomspace(1, 1e-4, 13)
#: Linear ridge regression tries those times this.
_RIDGE_FACTOR = 10
#: The number of penalties on the path of a linear elastic net.
_PATH_LENGTH = 30


def _predictor(model: Any, is_binary: bool) -> Predictor:
    """A fitted model's conditional means. A classifier gives probabilities, and never classes."""
    if not is_binary:
        return lambda new: np.ravel(model.predict(new))
    if hasattr(model, "predict_proba"):
        return lambda new: np.asarray(model.predict_proba(new))[:, -1]
    return lambda new: np.clip(np.ravel(model.predict(new)), 0, 1)


@attrs.frozen
class External(RowwiseLearner):
    """Any class with `fit` and `predict`, written as `{use: sklearn.svm.SVR, C: 2}`.

    Attributes:
        model: The class that `use` names. From Python, an unfitted instance will do as well.
        arguments: The other options, which go to the class. A `random_state` that they leave unset
            comes from the replicate's stream.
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
            if not schema.columns[response].is_binary:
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
            model = self.model(**self.arguments)
        else:
            model = copy.deepcopy(self.model)
        if hasattr(model, "get_params"):
            # A pipeline names those of its steps as in `forest__random_state`.
            unseeded = [
                name
                for name, value in model.get_params().items()
                if name.endswith("random_state") and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, seed))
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


class _Standardised(RowwiseLearner):
    """A scikit-learn model that is fitted to standardised features and response."""

    @abstractmethod
    def _new_model(self, n: int, is_binary: bool, seed: int) -> Any:
        """An unfitted model for n training rows."""

    def load(self) -> None:
        """Import scikit-learn."""
        import sklearn.linear_model  # noqa: F401

    def fit(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        """Fit on the standardised scale, and predict on the response's own."""
        fit = functools.partial(self._fit_model, is_binary=is_binary, seed=seed)
        return fit_standardised(fit, x, y, is_binary)

    def _fit_model(self, x: FloatArray, y: FloatArray, is_binary: bool, seed: int) -> Predictor:
        from sklearn.exceptions import ConvergenceWarning

        model = self._new_model(len(y), is_binary, seed)
        # The limits on iterations are ours, and the user has no option that would mend this.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(x, y)
        return _predictor(model, is_binary)


@attrs.frozen(kw_only=True)
class ElasticNet(WithTerms, _Standardised):
    """A GLM with glmnet's penalty on standardised terms. By default 5-fold validation sets it.

    To the mean loss it adds penalty * (l1_share * |b|_1 + (1 - l1_share) * |b|_2^2 / 2).

    Attributes:
        penalty: The penalty's weight, for a response that is binary or is standardised too. By
            default it is chosen by cross-validation.
        l1_share: The L1 part of the penalty, from 0 for ridge regression to 1 for the lasso.
    """

    penalty: Positive | None = None
    l1_share: Annotated[float, Between(0, 1)] = 0.5

    def matrix(self, batch: Batch, features: tuple[str, ...]) -> FloatArray:
        """The values of the terms, `(replicates, p, n)`."""
        values = term_values(self.resolved_terms(batch.schema, features), batch)
        no_terms = np.empty((0, *batch.shape))
        return np.concatenate([no_terms, *values]).transpose(1, 0, 2)

    def _new_model(self, n: int, is_binary: bool, seed: int) -> Any:
        if is_binary:
            return self._logistic_model(n, seed)
        if self.l1_share == 0:
            return self._ridge_model(n)
        return self._linear_model(seed)

    def _logistic_model(self, n: int, seed: int) -> Any:
        from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
        from sklearn.model_selection import StratifiedKFold

        solver = "lbfgs" if self.l1_share == 0 else "saga"
        settings = {"solver": solver, "max_iter": 300, "tol": 1e-3, "random_state": seed}
        # scikit-learn's C multiplies the total loss, where our penalty is set against the mean.
        if self.penalty is not None:
            return LogisticRegression(C=1 / (n * self.penalty), l1_ratio=self.l1_share, **settings)
        return LogisticRegressionCV(
            Cs=1 / (n * _PENALTIES),
            l1_ratios=[self.l1_share],
            cv=StratifiedKFold(_VALIDATION_FOLDS, shuffle=True, random_state=seed),
            scoring="neg_log_loss",
            use_legacy_attributes=False,
            **settings,
        )

    def _ridge_model(self, n: int) -> Any:
        """Validated by leaving one row out, which has a closed form."""
        from sklearn.linear_model import RidgeCV

        if self.penalty is not None:
            return RidgeCV(alphas=[n * self.penalty])
        return RidgeCV(alphas=n * _PENALTIES * _RIDGE_FACTOR)

    def _linear_model(self, seed: int) -> Any:
        from sklearn import linear_model
        from sklearn.model_selection import KFold

        if self.penalty is not None:
            return linear_model.ElasticNet(self.penalty, l1_ratio=self.l1_share)
        folds = KFold(_VALIDATION_FOLDS, shuffle=True, random_state=seed)
        return linear_model.ElasticNetCV(l1_ratio=self.l1_share, alphas=_PATH_LENGTH, cv=folds)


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
    """A neural network with one hidden layer.

    Attributes:
        width: The number of hidden units, each a hyperbolic tangent.
        decay: The L2 penalty on the weights, which scikit-learn calls `alpha`.
    """

    width: Count = 4
    decay: Annotated[float, Between(0)] = 0.3

    def _new_model(self, n: int, is_binary: bool, seed: int) -> Any:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        network = MLPClassifier if is_binary else MLPRegressor
        return network(
            hidden_layer_sizes=(self.width,),
            activation="tanh",
            solver="lbfgs",
            alpha=self.decay,
            max_iter=100,
            random_state=seed,
        )
