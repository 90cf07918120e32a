"""What a plugin's docstring says of it and of its options, in Google's style or NumPy's."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable

from simstudy.plugins.lifting import FunctionCriterion, FunctionMetric, FunctionScore
from simstudy.plugins.options import options_of

#: The heading of a section, such as `Args:`, or `Parameters` over a line of hyphens.
_SECTION = re.compile(r"\n\n(?:\w+(?: \w+)?:|.+\n-{3,})\n")


def summary(plugin: object) -> str:
    """The first line of the docstring."""
    return (inspect.getdoc(plugin) or "").partition("\n")[0]


def definition(plugin: object) -> str:
    """What a built metric, score or criterion measures: its docstring, up to any section."""
    if isinstance(plugin, FunctionMetric | FunctionScore | FunctionCriterion):
        docstring = plugin.function.__doc__ if inspect.isroutine(plugin.function) else None
    else:
        docstring = type(plugin).__doc__
    opening, *_ = _SECTION.split(inspect.cleandoc(docstring or ""))
    return " ".join(opening.split())


def description(plugin: object) -> str:
    """The docstring without its explanations of options."""
    import docstring_parser

    docstring = docstring_parser.parse(inspect.getdoc(plugin) or "")
    parameters = docstring.params
    docstring.meta = [section for section in docstring.meta if section not in parameters]
    return docstring_parser.compose(docstring).strip()


def explanations(plugin: Callable[..., object]) -> dict[str, str]:
    """The explanation of each option that has one, as one line of text.

    It comes from the plugin's own docstring, or else from that of the nearest base class, or else
    from the `OptionGroup` that has the option.
    """
    explained: dict[str, str] = {}
    for docstring in _docstrings(plugin):
        explained = _parameters(docstring) | explained
    for name, option in options_of(plugin).items():
        if name not in explained and option.group is not None:
            _, group = option.group
            explained = explanations(group) | explained
    return explained


def _docstrings(plugin: Callable[..., object]) -> list[str]:
    """The docstrings that may explain a plugin's options, with the nearest first."""
    documented: list[object] = [plugin]
    if isinstance(plugin, type):
        documented = []
        for base in plugin.__mro__:
            documented.append(base)
            if "__init__" in vars(base):
                documented.append(vars(base)["__init__"])
    return [item.__doc__ for item in documented if item.__doc__]


def _parameters(docstring: str) -> dict[str, str]:
    import docstring_parser

    explained = {}
    for parameter in docstring_parser.parse(inspect.cleandoc(docstring)).params:
        if parameter.description:
            for name in parameter.arg_name.split(","):  # One entry may explain several: "a, b".
                explained[name.strip()] = " ".join(parameter.description.split())
    return explained
