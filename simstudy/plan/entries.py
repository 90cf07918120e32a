"""The ways in which a study lists its plugins."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from simstudy.errors import InputError


class Entry(NamedTuple):
    """A plugin as it was written, `name` or `{use: name, ...}`, and its key or index there."""

    written: Any
    position: str | int


def split_use(written: Any, kind: str) -> tuple[Any, dict[str, Any]]:
    """`name` or `{use: name, ...}`, as the name and its options."""
    if not isinstance(written, Mapping):
        return written, {}
    if "use" not in written:
        raise InputError(f'say which {kind} this is, with "use:"')
    return written["use"], {key: value for key, value in written.items() if key != "use"}


def labelled(entries: Mapping[str, Any] | list[Any]) -> dict[str, Entry]:
    """A list or a mapping of plugins, by label. In a list, a plugin's label is its name."""
    if isinstance(entries, Mapping):
        return {label: Entry(label if x is None else x, label) for label, x in entries.items()}
    by_label: dict[str, Entry] = {}
    for index, item in enumerate(entries):
        label, written = _list_item(item)
        if label in by_label:
            raise InputError(f'"{label}" is listed twice; give each a label of its own', index)
        by_label[label] = Entry(written, index)
    return by_label


def _list_item(item: Any) -> tuple[str, Any]:
    """The label and plugin of `name`, `{use: name}`, `{name: {options}}` or `{label: name}`."""
    if isinstance(item, Mapping) and len(item) == 1 and "use" not in item:
        ((label, inner),) = item.items()
        if isinstance(inner, Mapping):
            return label, {"use": label, **inner}
        return label, inner or label
    use = item.get("use", "") if isinstance(item, Mapping) else item
    return getattr(use, "__name__", str(use)), item
