"""A JSON Schema of the study file, so that editors can complete and check it."""

from __future__ import annotations

import math
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import Between, Function, Kind, Learner
from simstudy.plan.builder import TableSample
from simstudy.plan.common_options import CommonOptions, CriterionOptions
from simstudy.plugins.catalogue import described, is_plain
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import REQUIRED, Option, options_of
from simstudy.plugins.registry import Registry
from simstudy.spec.study import Study
from simstudy.tables import Table
from simstudy.tables.table import TableFile

Json = dict[str, Any]

_FACTOR = {"type": "string", "pattern": r"^\$"}
_TYPES: dict[Any, Any] = {
    bool: "boolean", int: "integer", float: "number", str: ["string", "number"], type(None): "null",
    Path: "string", Function: "string", Expression: ["string", "number", "array"],
}  # fmt: skip
_SHARED: dict[str, Mapping[str, Option]] = {
    "estimator": options_of(CommonOptions),
    "criterion": options_of(CriterionOptions),
    "generator": {"estimands": Option(dict[str, Any], None)},
}


def _of(hint: Any) -> Json:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is Annotated:
        found = _of(arguments[0])
        for limits in (x for x in arguments[1:] if isinstance(x, Between)):
            names = (
                ("exclusiveMinimum", "exclusiveMaximum")
                if limits.strictly
                else ("minimum", "maximum")
            )
            found |= {k: x for k, x in zip(names, (limits.low, limits.high)) if math.isfinite(x)}
        return found
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_of(each) for each in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in (list, tuple, Sequence):
        item = _of(arguments[0]) if arguments else {}
        return {"anyOf": [{"type": "array", "items": {"anyOf": [item, _FACTOR]}}, item]}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _of(arguments[1]) if arguments else {}}
    if origin is Learner:
        return {"$ref": "#/definitions/learner"}
    if origin is Table:
        return {"anyOf": [{"type": "string"}, _of(TableFile), _of(TableSample)]}
    if origin in _TYPES:
        return {"type": _TYPES[origin]}
    return _object(options_of(origin)) if isinstance(origin, type) and attrs.has(origin) else {}


def _object(options: Mapping[str, Option]) -> Json:
    return {
        "type": "object",
        "properties": {
            name: {"anyOf": [_of(x.hint), _FACTOR]}
            | ({"default": x.default} if is_plain(x.default) else {})
            for name, x in options.items()
            if name != "**"
        },
        "required": [name for name, x in options.items() if x.default is REQUIRED],
        "additionalProperties": "**" in options,
    }


def _entry(registry: Registry, kind: Kind) -> Json:
    """Any name is allowed, since a study's own plugins are not installed."""
    plugins, cases = list(described(registry, kind)), []
    for name, _, options in plugins:
        then = _object({**_SHARED.get(kind, {}), **options})
        then["properties"]["use"] = {}
        cases.append(
            {"if": {"properties": {"use": {"const": name}}, "required": ["use"]}, "then": then}
        )
    names = {
        "anyOf": [
            *({"const": name, "description": text} for name, text, _ in plugins),
            {"type": "string"},
        ]
    }
    return {
        "anyOf": [
            names,
            {"type": "null"},
            {"type": "object", "properties": {"use": names}, "allOf": cases},
        ]
    }


def study_schema() -> Json:
    registry, schema = Registry(), _object(options_of(Study))
    kinds: dict[str, Kind] = {"criteria": "criterion"}
    kinds |= {f"{kind}s": kind for kind in KINDS if kind not in ("criterion", "learner")}
    for key, kind in kinds.items():
        entry = {"$ref": f"#/definitions/{kind}"}
        schema["properties"][key] = {
            "type": ["object", "array"],
            "additionalProperties": entry,
            "items": entry,
        }
    definitions = {kind: _entry(registry, kind) for kind in KINDS}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "simstudy study"}
    return header | schema | {"definitions": definitions}
