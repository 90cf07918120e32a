"""YAML to plain values, with each value's line.

Scalars follow YAML 1.2, so `1e4` is a number and `no` is text, and keys are always text.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from simstudy.errors import InputError, Key, Place
from simstudy.tables.text import decode

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 200_000

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{3})*")
_REAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> tuple[Any, Place]:
    name = str(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a study file may have at most {MAX_BYTES:,} bytes", place=name)
        text = decode(path.read_bytes(), name).replace("\u00a0", " ").rstrip("\x1a")
    except OSError as error:
        raise InputError(f"cannot read the study: {error.strerror}", place=name) from None
    try:
        _check_depth(text, name)
        root = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        raise _explained(error, text, name) from None
    converter = _Converter(name)
    return (None if root is None else converter.convert(root, ())), Place(name, converter.lines)


def _check_depth(text: str, name: str) -> None:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and event.start_mark:
            place = f"{name}:{event.start_mark.line + 1}"
            raise InputError(f"a study may be nested at most {MAX_DEPTH} deep", place=place)


def _explained(error: yaml.YAMLError, text: str, name: str) -> InputError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return InputError(str(error).partition("\n")[0], place=name)
    line = [*text.splitlines(), "", ""][mark.line]
    mend = ""
    if line.startswith("```"):
        mend = "; remove the Markdown fence"
    elif "\t" in line:
        mend = "; indent with spaces, not tabs"
    elif re.search(r"[\w\])]\[|\(\[|\] *[-+*/]|`", line):
        mend = '; put quotes around an expression with brackets or backticks: "[1, 2][g]"'
    elif line.count(": ") > 1 and "{" not in line:
        mend = '; put quotes around text that holds ": "'
    problem = getattr(error, "problem", "")
    return InputError(f"this is not valid YAML: {problem}{mend}", place=f"{name}:{mark.line + 1}")


def _scalar(node: yaml.Node) -> Any:
    text = node.value
    if getattr(node, "style", None):
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _REAL.fullmatch(text) else text


def _is_open(node: yaml.Node) -> bool:
    """Whether `{}` or `[]` cut this expression at one of its commas."""
    plain = isinstance(node, yaml.ScalarNode) and not node.style
    return plain and node.value.count("(") > node.value.count(")")


def _joined(first: yaml.Node, second: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(first.tag, f"{first.value}, {second.value}", first.start_mark)


class _Converter:
    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        self.lines: dict[tuple[Key, ...], int] = {}

    def convert(self, node: yaml.Node, path: tuple[Key, ...], depth: int = 0) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values, nested {MAX_DEPTH} deep"
            raise self._error(node, f"a study may hold at most {limit}, with aliases expanded")
        if node.tag.startswith(("!", "tag:yaml.org,2002:python")):
            raise self._error(node, f"the tag {node.tag} has no meaning in a study")
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node.value, path, depth + 1)
        items: list[yaml.Node] = []
        for item in node.value:
            if items and _is_open(items[-1]) and getattr(node, "flow_style", False):
                item = _joined(items.pop(), item)
            items.append(item)
        return [self.convert(item, (*path, index), depth + 1) for index, item in enumerate(items)]

    def _mapping(self, pairs: Sequence[Any], path: tuple[Key, ...], depth: int) -> dict[str, Any]:
        nodes: dict[str, yaml.Node] = {}
        merged: dict[str, Any] = {}
        last = None
        for key, value in pairs:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a name")
            if last is not None and _is_open(nodes[last]) and value.value == "":
                nodes[last] = _joined(nodes[last], key)
            elif key.value == "<<":
                bases = self.convert(value, (*path, "<<"), depth)
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self._error(key, '"<<" takes a mapping')
                    merged = base | merged
            elif key.value in nodes:
                first = self.lines[*path, key.value]
                raise self._error(key, f'"{key.value}" is given twice; see also line {first}')
            else:
                last = key.value
                nodes[key.value], self.lines[*path, key.value] = value, key.start_mark.line + 1
        return merged | {
            key: self.convert(node, (*path, key), depth) for key, node in nodes.items()
        }

    def _error(self, node: yaml.Node, cause: str) -> InputError:
        return InputError(cause, place=f"{self.name}:{node.start_mark.line + 1}")
