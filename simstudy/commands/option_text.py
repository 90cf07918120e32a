"""An option's type and default, in the words of a study file."""

from __future__ import annotations

import math
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

import attrs

from simstudy.data.cache import content_key
from simstudy.expressions import Expression
from simstudy.interfaces import Between, Estimator, Function, Learner
from simstudy.plugins.options import (
    LISTS,
    MAPPINGS,
    NOUNS,
    UNIONS,
    Hint,
    is_attrs_class,
    options_of,
    split_hint,
)
from simstudy.tables import Table

_ANYTHING = "any value"
_NOUNS: dict[Hint, str] = {
    **NOUNS,
    Estimator: "an estimator",
    Expression: "an expression",
    Function: "the name of a function in a plugin file",
    Learner: "a learner",
    Path: "a path",
    Table: "a table",
}


def type_text(hint: Hint) -> str:
    """What an option takes, with its choices or limits: "a number (above 0)"."""
    outer, inner = split_hint(hint)
    if outer is Annotated:
        limits = [_limits_text(limit) for limit in inner[1:] if isinstance(limit, Between)]
        return " ".join([type_text(inner[0]), *limits])
    if outer in UNIONS:
        alternatives = [type_text(choice) for choice in inner if choice is not types.NoneType]
        return " or ".join(dict.fromkeys(alternatives))
    if outer is Literal:
        return " | ".join(value_text(choice, {}) for choice in inner)
    if outer in LISTS:
        return _list_text(outer, inner)
    if outer in MAPPINGS:
        return f"{{name: {type_text(inner[1]) if inner else _ANYTHING}, ...}}"
    if outer in _NOUNS:
        return _NOUNS[outer]
    if is_attrs_class(outer):
        return "a mapping"
    return _ANYTHING


def mapping_classes(hint: Hint) -> list[type]:
    """The classes within a type that a study writes as mappings, with their fields as the keys."""
    outer, inner = split_hint(hint)
    if outer not in _NOUNS and is_attrs_class(outer):
        return [outer]
    return [cls for argument in inner for cls in mapping_classes(argument)]


def _list_text(outer: Hint, inner: Sequence[Hint]) -> str:
    if not inner:
        return "a list"
    if outer is tuple and ... not in inner:
        return f"[{', '.join(map(type_text, inner))}]"
    return f"[{type_text(inner[0])}, ...]"


def _limits_text(limits: Between) -> str:
    words = ("above", "below") if limits.strictly else ("at least", "at most")
    ends = zip(words, (limits.low, limits.high))
    return f"({' and '.join(f'{word} {end:g}' for word, end in ends if math.isfinite(end))})"


def value_text(value: object, plugin_names: Mapping[type, str]) -> str:
    """A value as a study would write it. `plugin_names` gives the name of each plugin's class."""
    if value is None:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Expression):
        return value.text
    if isinstance(value, list | tuple):
        return f"[{', '.join(value_text(item, plugin_names) for item in value)}]"
    if isinstance(value, Mapping):
        pairs = (f"{key}: {value_text(item, plugin_names)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if attrs.has(type(value)):
        changes = _changed_options(value)
        if type(value) not in plugin_names:
            return value_text(changes, plugin_names)
        name = plugin_names[type(value)]
        return value_text({"use": name, **changes}, plugin_names) if changes else name
    return str(value)


def _changed_options(instance: object) -> dict[str, object]:
    """The options in which an attrs object differs from its class's defaults."""
    changes = {}
    for name, option in options_of(type(instance)).items():
        default = option.default_value()
        if option.group is None:
            value = getattr(instance, name, default)
        else:
            parameter, _ = option.group
            value = _changed_options(getattr(instance, parameter)).get(name, default)
        if content_key(value) != content_key(default):
            changes[name] = value
    return changes
