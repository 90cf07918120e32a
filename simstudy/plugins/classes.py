"""Importing a model's class by its dotted name."""

from __future__ import annotations

import importlib
import inspect
import re

from simstudy.errors import InputError, suggest

_SAFE = re.compile(r"(sklearn|lightgbm)(\.(?!tests?\b|conftest\b|externals\b)[A-Za-z]\w*)+")


def import_class(path: str, is_trusted: bool) -> type:
    """A class with `fit`. An untrusted study gets only the estimators of sklearn and lightgbm."""
    refusal = InputError(
        f'without "plugins:", a class must be an estimator of sklearn or lightgbm, not {path}'
    )
    if not is_trusted and not _SAFE.fullmatch(path):
        raise refusal
    module_name, _, name = path.rpartition(".")
    try:
        module = importlib.import_module(module_name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"cannot import {module_name}: {error}") from None
    if not hasattr(module, name):
        raise InputError(f'{module_name} has no "{name}"{suggest(name, dir(module))}')
    from sklearn.base import BaseEstimator

    model = getattr(module, name)
    if not is_trusted and not (inspect.isclass(model) and issubclass(model, BaseEstimator)):
        raise refusal
    if not inspect.isclass(model) or not hasattr(model, "fit"):
        raise InputError(f"{path} is not a class with a fit method")
    return model
