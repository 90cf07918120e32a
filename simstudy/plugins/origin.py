"""Telling the built-in plugins, which need no watching, from everyone else's."""

from __future__ import annotations

from types import FunctionType

from simstudy.plugins.keys.built_in import BUILT_INS, CORE


def is_built_in(plugin: object) -> bool:
    """Whether a plugin's or a sampler's code is simstudy's, and not a user's or a package's."""
    # A plugin that was written as a function keeps it in this field.
    function = getattr(plugin, "function", None)
    if function is None:
        return _is_ours(type(plugin))
    # Any other callable, such as one that stands for a function in R, runs a user's code.
    return isinstance(function, FunctionType) and _is_ours(function)


def _is_ours(code: type | FunctionType) -> bool:
    return code.__module__.partition(".")[0] in (CORE, BUILT_INS)
