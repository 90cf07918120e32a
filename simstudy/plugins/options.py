"""Reading a study's values into the types that a plugin's signature declares."""

from __future__ import annotations

import difflib
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias

import attrs
import numpy as np

from simstudy.data.schema import as_number
from simstudy.errors import InputError, Key, suggest, under
from simstudy.interfaces.foreign import ForeignFunction
from simstudy.interfaces.options import Between, OptionGroup

__all__ = [
    "ANY_KEYWORD",
    "LISTS",
    "MAPPINGS",
    "NOUNS",
    "REQUIRED",
    "UNIONS",
    "Between",
    "Hint",
    "Option",
    "Reader",
    "WrongValue",
    "is_attrs_class",
    "is_list",
    "options_of",
    "split_hint",
]

#: An annotation, such as `int` or `list[str] | None`. Python has no static type for these.
Hint: TypeAlias = Any

#: The default of an option that has none.
REQUIRED = inspect.Parameter.empty
#: The name under which `options_of` lists `**keywords`.
ANY_KEYWORD = "**"

LISTS = (list, tuple, Sequence)
MAPPINGS = (dict, Mapping)
UNIONS = (typing.Union, types.UnionType)
NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

#: In YAML 1.2 these are text, but people write them for true and false.
_TRUTH_WORDS = {"yes": True, "on": True, "no": False, "off": False}
#: An option with no annotation takes its type from its default. `scale=1` may well mean 1.0.
_HINT_BY_DEFAULT: dict[type, Hint] = {bool: bool, int: int | float, float: float, str: str}


class WrongValue(InputError):
    """A value of the wrong type or size. Its cause, such as "must be a list", has no subject.

    `Reader.field` puts the option's name in front.
    """


@attrs.frozen
class Option:
    """One option of a plugin.

    Attributes:
        hint: Its annotation.
        default: Its default, or `REQUIRED`. It is None if the default has to be made.
        group: The parameter and the class of the `OptionGroup` that it comes from, if any.
        factory: The function of no arguments that makes its default, if any.
    """

    hint: Hint
    default: object
    group: tuple[str, type] | None = None
    factory: Callable[[], object] | None = None

    def default_value(self) -> object:
        """Its value if the study leaves it out, or `REQUIRED`."""
        return self.factory() if self.factory else self.default


def options_of(target: Callable[..., object], skip: int = 0) -> dict[str, Option]:
    """The options of a class or a function, by name: its parameters after the first `skip`.

    An `OptionGroup` gives its own options in its place. Callers share the result, so leave it be.
    """
    if isinstance(target, ForeignFunction):
        return _foreign_options(target)
    return _cached_options(target, skip)


def _foreign_options(function: ForeignFunction) -> dict[str, Option]:
    options = {
        name: Option(parameter.hint, REQUIRED if parameter.is_required else None)
        for name, parameter in function.options().items()
    }
    if function.takes_any_option():
        options[ANY_KEYWORD] = Option(Any, None)
    return options


@lru_cache(maxsize=256)
def _cached_options(target: Callable[..., object], skip: int) -> dict[str, Option]:
    hints = _annotations(target)
    options = {}
    for name, parameter in list(inspect.signature(target).parameters.items())[skip:]:
        default = parameter.default
        hint = hints.get(name, _HINT_BY_DEFAULT.get(type(default), Any))
        if parameter.kind is parameter.VAR_KEYWORD:
            options[ANY_KEYWORD] = Option(Any, None)
        elif isinstance(hint, type) and issubclass(hint, OptionGroup):
            options |= _options_of_group(name, hint, default)
        elif default is attrs.NOTHING:  # This is how a signature shows an `attrs.Factory`.
            options[name] = Option(hint, None, factory=_factory(target, name))
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            options[name] = Option(hint, default)
    return options


def _annotations(target: Any) -> dict[str, Hint]:
    is_plain_class = isinstance(target, type) and not attrs.has(target)
    annotated = target.__init__ if is_plain_class else target
    try:
        return typing.get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError):  # They may name a type that is imported only for checking.
        return {}


def _factory(cls: Any, parameter: str) -> Callable[[], object] | None:
    """What makes the default of an attrs class's parameter, unless that needs the other fields."""
    default = next(field.default for field in attrs.fields(cls) if field.alias == parameter)
    return None if default.takes_self else default.factory


def _options_of_group(
    parameter: str, group: type[OptionGroup], default: object
) -> dict[str, Option]:
    """A group's options. A default such as `NuisanceOptions(folds=5)` gives them their defaults."""
    options = {}
    for name, option in options_of(group).items():
        if isinstance(default, group):
            option = attrs.evolve(option, default=getattr(default, name, option.default))
        if name not in group.omitted:
            options[name] = attrs.evolve(option, group=(parameter, group))
    return options


def _build_groups(values: Mapping[str, object], options: Mapping[str, Option]) -> dict[str, Any]:
    """Keyword arguments from the options' values, with each `OptionGroup` built from its own."""
    arguments = dict(values)
    members: dict[tuple[str, type], dict[str, object]] = {}
    for name, option in options.items():
        if option.group is not None:
            group_values = members.setdefault(option.group, {})
            if name in values:
                group_values[name] = arguments.pop(name)
            elif option.default is not options_of(option.group[1])[name].default:
                group_values[name] = option.default
    for (parameter, group), group_values in members.items():
        arguments[parameter] = group(**_build_groups(group_values, options_of(group)))
    return arguments


def split_hint(hint: Hint) -> tuple[Hint, tuple[Hint, ...]]:
    """An annotation's outer type and its arguments: `list[int]` gives `list` and `(int,)`."""
    return typing.get_origin(hint) or hint, typing.get_args(hint)


def is_attrs_class(hint: Hint) -> typing.TypeGuard[type[attrs.AttrsInstance]]:
    """Whether this is a class whose fields a study can give as a mapping."""
    return isinstance(hint, type) and attrs.has(hint)


def is_list(value: object) -> bool:
    """Whether a value stands for a list. A study written in Python may give an array or a range."""
    return isinstance(value, list | tuple | range | np.ndarray)


class Reader:
    """Checks a study's values against annotations, and converts them.

    Attributes:
        special: For each type that takes more than a conversion, such as a learner or a table, the
            function that builds one from the study's value.
    """

    def __init__(self, special: Mapping[Hint, Callable[[Any], object]] | None = None) -> None:
        self.special = dict(special or {})

    def substitute(self, value: Any) -> Any:
        """What a value stands for. A subclass puts a factor's level in place of `$factor`."""
        return value

    def arguments(
        self, given: Mapping[str, Any], options: Mapping[str, Option], others: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The keyword arguments for a class or function with these `options`.

        `others` names options that the caller has read already, which a misspelling may mean too.
        """
        values = {}
        for name, value in given.items():
            option = options.get(name) or options.get(ANY_KEYWORD)
            if option is None:
                suggestion = suggest(name, [*options, *others])
                raise InputError(f'there is no option "{name}"{suggestion}', name)
            values[name] = self.field(name, value, option.hint)
        for name, option in options.items():
            if option.default is REQUIRED and name not in given:
                raise InputError(f'the option "{name}" is missing')
        return _build_groups(values, options)

    def field(self, key: Key, value: object, hint: Hint) -> Any:
        """Read the value under a name, or at a position in a list, which any error then names."""
        try:
            with under(key):
                return self.read(value, hint)
        except WrongValue as error:
            subject = f'"{key}"' if isinstance(key, str) else f"item {key + 1}"
            raise InputError(f"{subject} {error.cause}", *error.keys) from None

    def read(self, value: Any, hint: Hint) -> Any:
        """The value as the type `hint`. Raises `InputError` if it cannot be one."""
        value = self.substitute(value)
        outer, inner = split_hint(hint)
        if outer is Annotated:
            return _within_limits(self.read(value, inner[0]), inner[1:])
        if outer in UNIONS:
            return self._read_union(value, inner)
        if outer in (int, float):
            value = _unquoted_number(value)
        if not self._could_be(value, hint):
            raise self._mismatch(value, [hint])

        if outer in self.special:
            return self.special[outer](value)
        if outer in LISTS:
            return self._read_list(value, outer, inner)
        if outer in MAPPINGS:
            item_hint = inner[1] if inner else Any
            return {str(key): self.field(key, item, item_hint) for key, item in value.items()}
        if isinstance(value, Mapping) and is_attrs_class(outer):
            return outer(**self.arguments(value, options_of(outer)))
        return self._read_plain(value, outer)

    def _read_union(self, value: object, alternatives: Sequence[Hint]) -> object:
        """The value as its own type, if that is allowed, and otherwise as the first that fits."""
        fitting = [hint for hint in alternatives if self._could_be(value, hint)]
        if not fitting:
            raise self._mismatch(value, alternatives)
        if type(value) in fitting:
            return self.read(value, type(value))
        return self.read(value, fitting[0])

    def _read_list(self, value: Any, outer: Hint, inner: Sequence[Hint]) -> Sequence[object]:
        """A list or a tuple. One item may be written without its brackets."""
        values = value if is_list(value) else [value]
        if outer is tuple and inner and ... not in inner:
            hints = inner
        else:
            hints = [inner[0] if inner else Any] * len(values)
        if len(hints) != len(values):
            raise WrongValue(f"must be a list of {len(hints)}, not of {len(values)}")
        items = [self.field(index, item, hints[index]) for index, item in enumerate(values)]
        return items if outer is list else tuple(items)

    def _read_plain(self, value: object, hint: Hint) -> object:
        if hint is bool:
            return _TRUTH_WORDS.get(str(value).lower(), value)
        if hint in (int, float, str):
            return hint(value)
        if hint is np.ndarray:
            return np.asarray(self.read(value, Any))
        if hint is Any and isinstance(value, list | dict):
            return self.read(value, type(value))  # Its items may name factors.
        return value

    def _could_be(self, value: object, hint: Hint) -> bool:
        """Whether the value has the right form for the type, without a look at its items."""
        outer, inner = split_hint(hint)
        if outer is Annotated:
            return self._could_be(value, inner[0])
        if outer is Literal:
            return isinstance(value, str | int) and value in inner
        if value is None:
            return outer in (types.NoneType, Any)
        if outer is types.NoneType:
            return False
        if outer is bool:
            return isinstance(value, bool) or str(value).lower() in _TRUTH_WORDS
        if outer in (int, float):
            number = _unquoted_number(value)
            if not _is_number(number) or number != number:  # NaN alone differs from itself.
                return False
            return outer is float or bool(number % 1 == 0)
        if outer is str:
            return _is_number(value) or isinstance(value, str | os.PathLike)
        if outer in LISTS:
            return not isinstance(value, Mapping)
        if outer in MAPPINGS:
            return isinstance(value, Mapping)
        if self._is_written_as_mapping(outer):
            return isinstance(value, Mapping | outer)
        return True

    def _is_written_as_mapping(self, hint: Hint) -> bool:
        return hint not in self.special and is_attrs_class(hint)

    def _mismatch(self, value: object, alternatives: Sequence[Hint]) -> WrongValue:
        """The error for a value that fits none of these types."""
        nouns = [self._noun(hint) for hint in alternatives if hint is not types.NoneType]
        cause = f"must be {' or '.join(dict.fromkeys(nouns))}, not {_shown(value)}"
        choices = [
            choice
            for outer, inner in map(split_hint, alternatives)
            if outer is Literal
            for choice in inner
        ]
        return WrongValue(cause + _did_you_mean(value, choices))

    def _noun(self, hint: Hint) -> str:
        """A type in words, to follow "must be"."""
        outer, inner = split_hint(hint)
        if outer is Annotated:
            return self._noun(inner[0])
        if outer is Literal:
            return " or ".join(map(str, inner))
        if outer in LISTS:
            return "a list"
        if outer in MAPPINGS or self._is_written_as_mapping(outer):
            return "a mapping of names to values"
        return NOUNS.get(outer, "given")


def _within_limits(value: float, annotations: Sequence[object]) -> float:
    """The value, once it has passed each `Between` among the annotations."""
    for annotation in annotations:
        if isinstance(annotation, Between):
            try:
                annotation.check(value)
            except InputError as error:
                raise WrongValue(error.cause) from None
    return value


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _unquoted_number(value: object) -> Any:
    """A number that was written in quotes, as a number. Anything else stays as it is."""
    if isinstance(value, str) and as_number(value) is not None:
        return float(value)
    return value


def _shown(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, str):
        return f'"{value}"'
    return f"{value!r:.60}"


def _did_you_mean(value: object, choices: Sequence[object]) -> str:
    """The nearest choice, if one is near. The message has listed them all already."""
    names = {str(choice).casefold(): choice for choice in choices}
    if difflib.get_close_matches(str(value).casefold(), names, n=1):
        return suggest(value, choices)
    return ""
