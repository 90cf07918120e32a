"""What the language knows of a distribution, and how a draw's arguments are checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import attrs
import numpy as np

from simstudy.data import FloatArray
from simstudy.errors import ImpossibleDrawError, InputError, suggest
from simstudy.expressions.backend import ArrayOrTensor, Backend

Support = Literal["real", "positive", "unit", "interval", "binary", "count"]

#: Up to this many values are quicker to check one by one than by their least and greatest.
_FEW_VALUES = 4096


class Limit(NamedTuple):
    """The values that a distribution's parameter may take. `REAL` allows any finite number.

    Attributes:
        description: Those values in words, to follow "must be".
        holds: Whether each element of an array is one of them.
        is_interval: Whether every number between two of them is one too.
    """

    description: str
    holds: Callable[[ArrayOrTensor], ArrayOrTensor]
    is_interval: bool = True


REAL = Limit("a finite number", np.isfinite)
POSITIVE = Limit("above 0", lambda x: (x > 0) & (x < np.inf))
NONNEGATIVE = Limit("0 or more", lambda x: (x >= 0) & (x < np.inf))
PROBABILITY = Limit("between 0 and 1", lambda x: (x >= 0) & (x <= 1))
CORRELATION = Limit("between -1 and 1", lambda x: np.abs(x) <= 1)
COUNT = Limit("a whole number, 0 or more", lambda x: (x >= 0) & (x % 1 == 0), is_interval=False)


@attrs.frozen
class Distribution:
    """A distribution that an expression can draw from, such as `DISTRIBUTIONS["gamma"]`.

    Its functions take the parameters by keyword, as `complete` gives them. Parameters are arrays
    that broadcast against the noise, or against x. Only `log_density` takes tensors too.

    Attributes:
        limits: Each parameter, in order, with the values that it may take.
        transform: `f(noise, **parameters)`, a draw in the shape of the noise. Potential outcomes
            are transforms of the same noise. None for an improper prior.
        mean: `f(**parameters)`, the expectation, if there is one.
        log_density: `f(xp, x, **parameters)`, the log density or log probability at each x, where
            `xp` is a `Backend`. None if it cannot be a prior or a likelihood.
        survival: `f(t, **parameters)`, the chance of a draw above a positive t. Only the usual
            distributions of times have one.
        support: The values that a draw can take. `unit` is from 0 to 1, and `interval` from the
            parameter `low` to `high`.
        noise: What `transform` takes: standard normal values, or uniform ones from 0 to 1.
        sample: `f(rng, shape, **parameters)`, a quicker way to draw where no noise is shared.
        defaults: The values of the parameters that may be left out.
        positional: How many parameters may be given without their keywords. None means all.
        either: Parameters of which exactly one must be given, such as a rate and a scale.
    """

    limits: Mapping[str, Limit]
    transform: Callable[..., FloatArray] | None
    mean: Callable[..., FloatArray] | None = None
    log_density: Callable[..., ArrayOrTensor] | None = None
    survival: Callable[..., FloatArray] | None = None
    support: Support = "real"
    noise: Literal["normal", "uniform"] = "uniform"
    sample: Callable[..., FloatArray] | None = None
    defaults: Mapping[str, float | None] = attrs.field(factory=dict)
    positional: int | None = None
    either: tuple[str, ...] = ()

    def bind(self, name: str, count: int, keywords: list[str]) -> tuple[str, ...]:
        """The parameter that each argument sets, for `count` unnamed ones and then `keywords`.

        A call that does not fit raises `InputError`, which calls the distribution `name`.
        """
        parameters = list(self.limits)
        self._check_unnamed(name, count)
        given = parameters[:count] + keywords
        for keyword in keywords:
            if keyword not in parameters and keyword != "size":
                suggestion = suggest(keyword, parameters)
                raise InputError(f'{name}() has no parameter "{keyword}"{suggestion}')
            if given.count(keyword) > 1:
                raise InputError(f'{name}() is given "{keyword}" twice')
        for parameter in parameters:
            is_required = parameter not in self.defaults and parameter not in self.either
            if is_required and parameter not in given:
                raise InputError(f'{name}() needs "{parameter}"')
        if self.either and sum(parameter in given for parameter in self.either) != 1:
            raise InputError(f"{name}() needs exactly one of {'= and '.join(self.either)}=")
        if "cov" in parameters:
            _check_covariance_keywords(name, given)
        return tuple(given)

    def _check_unnamed(self, name: str, count: int) -> None:
        parameters = list(self.limits)
        most = len(parameters) if self.positional is None else self.positional
        if count <= most:
            return
        cause = f"{name}() has more arguments than parameters in order"
        keyword_only = self.either or parameters[most:]
        if not keyword_only:
            raise InputError(f"{cause}, which are {', '.join(parameters)}")
        raise InputError(f"{cause}; name the last, as {'= or '.join(keyword_only)}=")

    def complete(
        self, given: Mapping[str, ArrayOrTensor], backend: Backend
    ) -> dict[str, ArrayOrTensor]:
        """A draw's arguments as parameters, with the defaults and with no size.

        A rate becomes a scale, and so does a Weibull's `hazard`, in S(t) = exp(-hazard t**shape).
        """
        parameters: dict[str, ArrayOrTensor] = {
            parameter: None if default is None else backend.number(default)
            for parameter, default in self.defaults.items()
        }
        parameters.update(given)
        parameters.pop("size", None)
        if "rate" in parameters:
            parameters["scale"] = 1 / parameters.pop("rate")
        if "hazard" in parameters:
            parameters["scale"] = parameters.pop("hazard") ** (-1 / parameters["shape"])
        return parameters

    def check(self, name: str, given: Mapping[str, FloatArray]) -> None:
        """Raise `InputError` if any element of a draw's arguments is outside its limit."""
        for parameter, values in given.items():
            limit = COUNT if parameter == "size" else self.limits[parameter]
            if limit.holds(_values_to_check(limit, values)).all():
                continue
            invalid = np.asarray(values)[~limit.holds(values)].flat[0]
            raise ImpossibleDrawError(
                f'"{parameter}" of {name}() must be {limit.description}, but it is {invalid:g}'
            )
        if self.support == "interval" and np.any(given.get("low", 0) > given.get("high", 1)):
            raise ImpossibleDrawError(f'"low" of {name}() is above "high"')


def _values_to_check(limit: Limit, values: FloatArray) -> FloatArray:
    """An interval holds all the values if it holds their least and greatest."""
    if not limit.is_interval or np.size(values) <= _FEW_VALUES:
        return values
    return np.array([values.min(), values.max()])


def _check_covariance_keywords(name: str, given: list[str]) -> None:
    if "cov" not in given:
        if "size" not in given:
            raise InputError(f'{name}() needs "size" or "cov"')
    elif not {"sd", "ar1", "exchangeable"}.isdisjoint(given):
        raise InputError(f"{name}() takes cov= in the place of sd=, ar1= and exchangeable=")
