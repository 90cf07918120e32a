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
#: Signs of an expression that YAML misreads: x[, )[, ][, ([, ] before an operator, or a backtick.
_BRACKETS_OR_BACKTICKS = re.compile(r"[\w\])]\[|\(\[|\] *[-+*/]|`")
_MERGE_KEY = "<<"
_DOS_END_OF_FILE = "\x1a"
#: It leaves every scalar as text. PyYAML has the quicker one only if it was built with libyaml.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

#: The keys and positions that lead from the top of the file to a value.
Keys = tuple[Key, ...]


def read_yaml(path: Path) -> tuple[Any, Place]:
    """A file's dictionaries, lists and scalars, and the `Place` that knows each value's line."""
    file = str(path)
    text = _read_text(path)
    try:
        _check_depth(text, file)
        root = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None
    converter = _Converter(file)
    content = None if root is None else converter.convert(root, keys=())
    return content, Place(file, converter.lines)


def _read_text(path: Path) -> str:
    file = str(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a study file may have at most {MAX_BYTES:,} bytes", place=file)
        text = decode(path.read_bytes(), file)
    except OSError as error:
        raise InputError(f"cannot read the study: {error.strerror}", place=file) from None
    return text.replace("\N{NO-BREAK SPACE}", " ").rstrip(_DOS_END_OF_FILE)


def _check_depth(text: str, file: str) -> None:
    """Refuse deep nesting before the tree is built, which would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH and event.start_mark:
            place = f"{file}:{event.start_mark.line + 1}"
            raise InputError(f"a study may be nested at most {MAX_DEPTH} deep", place=place)


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> InputError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return InputError(str(error).partition("\n")[0], place=file)
    lines = text.splitlines()
    index = error.problem_mark.line
    mend = _likely_mend(lines[index]) if index < len(lines) else ""
    return InputError(f"this is not valid YAML: {error.problem}{mend}", place=f"{file}:{index + 1}")


def _likely_mend(line: str) -> str:
    """The end of the message about a line that is not YAML, if it has one of the usual slips."""
    if line.startswith("```"):
        return "; remove the Markdown fence"
    if "\t" in line:
        return "; indent with spaces, not tabs"
    if _BRACKETS_OR_BACKTICKS.search(line):
        return '; put quotes around an expression with brackets or backticks: "[1, 2][g]"'
    if line.count(": ") > 1 and "{" not in line:
        return '; put quotes around text that holds ": "'
    return ""


def _scalar(node: yaml.ScalarNode) -> str | float | None:
    text: str = node.value
    if node.style:  # It is in quotes, or is a block of text.
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _REAL.fullmatch(text):
        return float(text)
    return text


def _is_cut_at_comma(node: yaml.Node) -> bool:
    """Whether this is the start of an expression: in `[normal(0, 1)]`, YAML sees `normal(0`."""
    if not isinstance(node, yaml.ScalarNode) or node.style:
        return False
    text: str = node.value
    return text.count("(") > text.count(")")


def _rejoined(start: yaml.Node, rest: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode(start.tag, f"{start.value}, {rest.value}", start.start_mark)


class _Converter:
    """Turns one file's nodes into plain values, and records in `lines` where each stands."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Keys, int] = {}
        self._values_so_far = 0

    def convert(self, node: yaml.Node, keys: Keys) -> object:
        self._check(node, keys)
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            return self._list(node, keys)
        return self._mapping(node.value, keys)

    def _check(self, node: yaml.Node, keys: Keys) -> None:
        # Through aliases, a small file can stand for a huge or an endless study.
        self._values_so_far += 1
        if self._values_so_far > MAX_VALUES or len(keys) > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values, nested {MAX_DEPTH} deep"
            raise self._error(node, f"a study may hold at most {limit}, with aliases expanded")
        if node.tag.startswith(("!", "tag:yaml.org,2002:python")):
            raise self._error(node, f"the tag {node.tag} has no meaning in a study")

    def _list(self, node: yaml.SequenceNode, keys: Keys) -> list[object]:
        items: list[yaml.Node] = []
        for item in node.value:
            if node.flow_style and items and _is_cut_at_comma(items[-1]):
                items[-1] = _rejoined(items[-1], item)
            else:
                items.append(item)
        return [self.convert(item, (*keys, index)) for index, item in enumerate(items)]

    def _mapping(
        self, pairs: Sequence[tuple[yaml.Node, yaml.Node]], keys: Keys
    ) -> dict[str, object]:
        nodes: dict[str, yaml.Node] = {}
        inherited: dict[str, object] = {}
        previous = None
        for key, value in pairs:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a name")
            name = key.value
            if previous is not None and _is_cut_at_comma(nodes[previous]) and value.value == "":
                # In `{W: normal(0, 1)}`, YAML sees `1)` as a key with no value.
                nodes[previous] = _rejoined(nodes[previous], key)
            elif name == _MERGE_KEY:
                inherited = self._merged(key, value, keys) | inherited
            elif name in nodes:
                first_line = self.lines[*keys, name]
                raise self._error(key, f'"{name}" is given twice; see also line {first_line}')
            else:
                nodes[name] = value
                self.lines[*keys, name] = key.start_mark.line + 1
                previous = name
        return inherited | {name: self.convert(node, (*keys, name)) for name, node in nodes.items()}

    def _merged(self, key: yaml.Node, value: yaml.Node, keys: Keys) -> dict[str, object]:
        """What `<<` brings in: one mapping, or a list of them in which the earlier ones win."""
        content = self.convert(value, (*keys, _MERGE_KEY))
        mappings = content if isinstance(content, list) else [content]
        merged: dict[str, object] = {}
        for mapping in mappings:
            if not isinstance(mapping, dict):
                raise self._error(key, '"<<" takes a mapping')
            merged = mapping | merged
        return merged

    def _error(self, node: yaml.Node, cause: str) -> InputError:
        return InputError(cause, place=f"{self.file}:{node.start_mark.line + 1}")
