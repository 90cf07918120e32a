"""A JSON Schema of the study file, so that editors can complete, explain and check it."""

from __future__ import annotations

import math
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from simstudy.commands.installed import (
    ExplainedOption,
    InstalledPlugin,
    explained_options,
    is_plain,
    load_plugins,
    plural,
)
from simstudy.expressions import Expression
from simstudy.interfaces import Between, Estimator, Function, Kind, Learner
from simstudy.plan.builder import TableSample
from simstudy.plugins import docstrings
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import (
    ANY_KEYWORD,
    LISTS,
    MAPPINGS,
    REQUIRED,
    UNIONS,
    Hint,
    is_attrs_class,
    split_hint,
)
from simstudy.plugins.registry import Registry
from simstudy.spec.study import Study
from simstudy.tables import Table
from simstudy.tables.table import TableFile

Json = dict[str, Any]

#: Any value may be `$name`, a factor's level.
_FACTOR: Json = {"type": "string", "pattern": r"^\$"}
_JSON_TYPES: dict[Hint, str | list[str]] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: ["string", "number"],
    types.NoneType: "null",
    Path: "string",
    Function: "string",
    Expression: ["string", "number", "array"],
}
#: The kinds of plugin that can be another plugin's option.
_KIND_OF_INTERFACE: dict[Hint, Kind] = {Learner: "learner", Estimator: "estimator"}


def study_schema(registry: Registry | None = None) -> Json:
    """The schema of a study, with the options of every installed plugin."""
    registry = registry or Registry()
    study = _mapping_schema(explained_options(Study))
    for kind in KINDS:
        if plural(kind) in study["properties"]:
            study["properties"][plural(kind)] = {
                "description": study["properties"][plural(kind)]["description"],
                "type": ["object", "array"],
                "additionalProperties": _reference(kind),
                "items": _reference(kind),
            }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "simstudy study",
        **study,
        "definitions": {kind: _entry_schema(load_plugins(registry, kind)) for kind in KINDS},
    }


def _reference(kind: Kind) -> Json:
    return {"$ref": f"#/definitions/{kind}"}


def _entry_schema(plugins: list[InstalledPlugin]) -> Json:
    """The entry for any plugin of one kind: `name`, `{use: name, ...}` or only a label."""
    installed = [
        {"const": plugin.name, "description": docstrings.summary(plugin.target)}
        for plugin in plugins
    ]
    # Any other name is allowed too, since a study's own plugins are not installed.
    name = {"anyOf": [*installed, {"type": "string"}]}
    with_options: Json = {"type": "object", "properties": {"use": name}}
    if plugins:
        with_options["allOf"] = [
            {"if": _has("use", {"const": plugin.name}), "then": _plugin_schema(plugin)}
            for plugin in plugins
        ]
    return {"anyOf": [name, {"type": "null"}, with_options]}


def _has(key: str, schema: Json) -> Json:
    """The condition that a mapping has this key, with a value that fits `schema`."""
    return {"properties": {key: schema}, "required": [key]}


def _plugin_schema(plugin: InstalledPlugin) -> Json:
    """A plugin's options, which are those of the preset that the study names, if any."""
    schema = _options_schema({**plugin.options, **plugin.common_options})
    if not plugin.presets:
        return schema
    for name, preset in plugin.presets.items():
        options = {"preset": plugin.options["preset"], **preset.options, **preset.common_options}
        condition = _has("preset", {"const": name})
        schema = {"if": condition, "then": _options_schema(options), "else": schema}
    # If a factor chooses the preset, its options are not known here.
    return {"if": _has("preset", _FACTOR), "then": {}, "else": schema}


def _options_schema(options: Mapping[str, ExplainedOption]) -> Json:
    schema = _mapping_schema(options)
    schema["properties"]["use"] = {}
    return schema


def _mapping_schema(options: Mapping[str, ExplainedOption]) -> Json:
    named = {name: option for name, option in options.items() if name != ANY_KEYWORD}
    return {
        "type": "object",
        "properties": {name: _option_schema(option) for name, option in named.items()},
        "required": [name for name, option in named.items() if option.default is REQUIRED],
        "additionalProperties": ANY_KEYWORD in options,
    }


def _option_schema(option: ExplainedOption) -> Json:
    schema: Json = {"anyOf": [_type_schema(option.hint), _FACTOR]}
    if is_plain(option.default):
        schema["default"] = option.default
    if option.explanation:
        schema["description"] = option.explanation
    return schema


def _type_schema(hint: Hint) -> Json:
    outer, inner = split_hint(hint)
    if outer is Annotated:
        schema = _type_schema(inner[0])
        for annotation in inner[1:]:
            if isinstance(annotation, Between):
                schema |= _limits_schema(annotation)
        return schema
    if outer in UNIONS:
        return {"anyOf": [_type_schema(alternative) for alternative in inner]}
    if outer is Literal:
        return {"enum": list(inner)}
    if outer in LISTS:
        item = _type_schema(inner[0]) if inner else {}
        # One item may be written without its brackets.
        return {"anyOf": [{"type": "array", "items": {"anyOf": [item, _FACTOR]}}, item]}
    if outer in MAPPINGS:
        return {"type": "object", "additionalProperties": _type_schema(inner[1]) if inner else {}}
    if outer in _KIND_OF_INTERFACE:
        return _reference(_KIND_OF_INTERFACE[outer])
    if outer is Table:
        return {"anyOf": [{"type": "string"}, _type_schema(TableFile), _type_schema(TableSample)]}
    if outer in _JSON_TYPES:
        return {"type": _JSON_TYPES[outer]}
    if is_attrs_class(outer):
        return _mapping_schema(explained_options(outer))
    return {}


def _limits_schema(limits: Between) -> Json:
    if limits.strictly:
        ends = {"exclusiveMinimum": limits.low, "exclusiveMaximum": limits.high}
    else:
        ends = {"minimum": limits.low, "maximum": limits.high}
    return {keyword: end for keyword, end in ends.items() if math.isfinite(end)}
