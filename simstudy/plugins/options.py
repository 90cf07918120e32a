"""Reading a study's values into the types that a plugin's signature declares."""

from __future__ import annotations

import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

import attrs
import numpy as np

from simstudy.data.schema import as_number
from simstudy.errors import InputError, suggest, under
from simstudy.interfaces.options import Between, OptionGroup

REQUIRED: Any = inspect.Parameter.empty
_WORDS = {"yes": True, "on": True, "no": False, "off": False}
_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@attrs.frozen
class Option:
    """An annotation and a default. `group` is the field and class of its `OptionGroup`, if any."""

    hint: Any
    default: Any
    group: tuple[str, type] | None = None


def options_of(target: Any, skip: int = 0) -> dict[str, Option]:
    """A class's or function's options. The name `**` stands for any further keyword."""
    return _options_of(target, skip)


@lru_cache(maxsize=256)
def _options_of(target: Any, skip: int) -> dict[str, Option]:
    try:
        is_plain_class = isinstance(target, type) and not attrs.has(target)
        owner = target.__init__ if is_plain_class else target
        hints = typing.get_type_hints(owner, include_extras=True)
    except (NameError, TypeError):
        hints = {}
    options = {}
    for name, parameter in list(inspect.signature(target).parameters.items())[skip:]:
        default = parameter.default
        guess: Any = {bool: bool, int: int | float, float: float, str: str}.get(type(default), Any)
        if parameter.kind is parameter.VAR_KEYWORD:
            options["**"] = Option(Any, None)
        elif isinstance(group := hints.get(name), type) and issubclass(group, OptionGroup):
            for inner, option in options_of(group).items():
                if inner not in group.omitted:
                    options[inner] = attrs.evolve(option, group=(name, group))
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            options[name] = Option(hints.get(name, guess), default)
    return options


def _grouped(values: Mapping[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
    """Keyword arguments from the options' values, with each `OptionGroup` built from its own."""
    arguments = dict(values)
    for field, group in dict.fromkeys(x.group for x in options.values() if x.group):
        names = [name for name, option in options.items() if option.group == (field, group)]
        members = {name: arguments.pop(name) for name in names if name in values}
        arguments[field] = group(**_grouped(members, options_of(group)))
    return arguments


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray)


class Reader:
    """Converts values. `special` maps a type to the function that builds it from a value."""

    def __init__(self, special: Mapping[Any, Callable[[Any], Any]] | None = None) -> None:
        self.special = dict(special or {})

    def substitute(self, value: Any) -> Any:
        return value

    def arguments(
        self, given: Mapping[str, Any], options: Mapping[str, Option], others: Sequence[str] = ()
    ) -> dict[str, Any]:
        arguments = {}
        for name, value in given.items():
            if name not in options and "**" not in options:
                near = suggest(name, [*options, *others])
                raise InputError(f'there is no option "{name}"{near}', name)
            arguments[name] = self.field(name, value, options.get(name, Option(Any, None)).hint)
        for name, option in options.items():
            if option.default is REQUIRED and name not in given:
                raise InputError(f'the option "{name}" is missing')
        return _grouped(arguments, options)

    def field(self, key: str | int, value: Any, hint: Any) -> Any:
        try:
            with under(key):
                return self.read(value, hint)
        except InputError as error:
            if error.cause.startswith("must "):
                subject = f'"{key}"' if isinstance(key, str) else f"item {key + 1}"
                error.cause = f"{subject} {error.cause}"
            raise

    def read(self, value: Any, hint: Any) -> Any:
        value = self.substitute(value)
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if origin is Annotated:
            value = self.read(value, arguments[0])
            for limits in arguments[1:]:
                if isinstance(limits, Between):
                    limits.check(value)
            return value
        if origin in (int, float) and isinstance(value, str) and as_number(value) is not None:
            value = float(value)  # A number in quotes.
        if origin in (typing.Union, types.UnionType):
            return self._union(value, arguments)
        if not self._could_be(value, hint):
            raise InputError(f"must be {noun(hint)}, not {_shown(value)}{_near(value, hint)}")
        if origin in self.special:
            return self.special[origin](value)
        if origin in (list, tuple, Sequence):
            values = value if is_list(value) else [value]
            fixed = origin is tuple and arguments and ... not in arguments
            hints = arguments if fixed else (arguments[:1] or (Any,)) * len(values)
            if len(hints) != len(values):
                raise InputError(f"must be a list of {len(hints)}, not of {len(values)}")
            items = [self.field(i, item, each) for i, (item, each) in enumerate(zip(values, hints))]
            return items if origin is list else tuple(items)
        if origin in (dict, Mapping):
            inner = arguments[1] if arguments else Any
            return {str(key): self.field(key, item, inner) for key, item in value.items()}
        if isinstance(origin, type) and attrs.has(origin) and isinstance(value, Mapping):
            return origin(**self.arguments(value, options_of(origin)))
        return self._scalar(value, origin)

    def _scalar(self, value: Any, hint: Any) -> Any:
        if hint is bool:
            return _WORDS.get(str(value).lower(), value)
        if hint in (int, float, str):
            return hint(value)
        if hint is np.ndarray:
            return np.asarray(self.read(value, Any))
        if hint is Any and isinstance(value, list | dict):
            return self.read(value, type(value))
        return value

    def _union(self, value: Any, hints: tuple[Any, ...]) -> Any:
        fitting = [hint for hint in hints if self._could_be(value, hint)]
        if not fitting:
            nouns = " or ".join(dict.fromkeys(noun(h) for h in hints if h is not type(None)))
            near = "".join(_near(value, hint) for hint in hints)
            raise InputError(f"must be {nouns}, not {_shown(value)}{near}")
        return self.read(value, type(value) if type(value) in fitting else fitting[0])

    def _could_be(self, value: Any, hint: Any) -> bool:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if origin is Annotated:
            return self._could_be(value, arguments[0])
        if origin is Literal:
            return isinstance(value, str | int) and value in arguments
        if origin is type(None) or value is None:
            return value is None and origin in (type(None), Any)
        if origin is bool:
            return isinstance(value, bool) or str(value).lower() in _WORDS
        if origin in (int, float):
            if isinstance(value, str) and as_number(value) is not None:
                return self._could_be(float(value), origin)
            return is_number and value == value and (origin is float or value % 1 == 0)
        if origin is str:
            return is_number or isinstance(value, str | os.PathLike)
        if origin in (list, tuple, Sequence):
            return is_list(value) or not isinstance(value, Mapping)
        if origin in (dict, Mapping):
            return isinstance(value, Mapping)
        if isinstance(origin, type) and attrs.has(origin) and origin not in self.special:
            return isinstance(value, Mapping | origin)
        return True


def noun(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        return noun(arguments[0])
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin in (list, tuple, Sequence):
        return "a list"
    if origin in (dict, Mapping) or (attrs.has(origin) and origin.__name__ != "Expression"):
        return "a mapping of names to values"
    return _NOUNS.get(origin, "given")


def _shown(value: Any) -> str:
    if value is None:
        return "empty"
    return f'"{value}"' if isinstance(value, str) else f"{value!r:.60}"


def _near(value: Any, hint: Any) -> str:
    near = suggest(value, typing.get_args(hint)) if typing.get_origin(hint) is Literal else ""
    return near if "did you" in near else ""
