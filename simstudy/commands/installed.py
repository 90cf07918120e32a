"""The installed plugins with their options, for the catalogue and for the JSON Schema."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

import attrs

from simstudy.errors import InputError
from simstudy.interfaces import Kind
from simstudy.plan.common_options import CommonOptions, CriterionOptions, GeneratorOptions
from simstudy.plugins import docstrings
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import Hint, options_of
from simstudy.plugins.registry import Registry

#: The class of the options that every plugin of a kind takes.
COMMON_OPTIONS: dict[Kind, type] = {
    "generator": GeneratorOptions,
    "estimator": CommonOptions,
    "criterion": CriterionOptions,
}
DEFAULT_PRESET = "default"
_PRESET_EXPLANATION = "Which form of it to use. Each preset has options of its own."


@attrs.frozen
class ExplainedOption:
    """An option as a reader needs it.

    Attributes:
        hint: Its annotation.
        default: Its value if the study leaves it out, or `REQUIRED`.
        explanation: What its docstring says of it, or nothing.
    """

    hint: Hint
    default: object
    explanation: str


def explained_options(plugin: Callable[..., object], skip: int = 0) -> dict[str, ExplainedOption]:
    """The options of a class or a function, which are its parameters after the first `skip`."""
    explanations = docstrings.explanations(plugin)
    return {
        name: ExplainedOption(option.hint, option.default_value(), explanations.get(name, ""))
        for name, option in options_of(plugin, skip).items()
    }


@attrs.frozen
class InstalledPlugin:
    """A plugin that has been imported, or one of its presets.

    Attributes:
        kind: What it is, such as an estimator.
        name: What a study writes after `use:`.
        origin: The package that offers it.
        target: Its class or function.
        options: Its own options, with `preset` if it has presets.
        presets: Its other forms, by the name that `preset` takes.
    """

    kind: Kind
    name: str
    origin: str | None
    target: Callable[..., object]
    options: Mapping[str, ExplainedOption]
    presets: Mapping[str, InstalledPlugin] = attrs.field(factory=dict)

    @property
    def common_options(self) -> dict[str, ExplainedOption]:
        """The options that all of its kind take, but for any whose name it has taken itself."""
        if self.kind not in COMMON_OPTIONS:
            return {}
        common = explained_options(COMMON_OPTIONS[self.kind])
        return {name: option for name, option in common.items() if name not in self.options}


def load_plugin(registry: Registry, kind: Kind, name: str) -> InstalledPlugin:
    """Import one plugin. Raises `InputError` if it is broken."""
    entry = registry.find(kind, name)
    target = entry.load()
    skip = 0 if isinstance(target, type) else KINDS[kind].argument_count
    try:
        options = explained_options(target, skip)
    except (TypeError, ValueError) as error:  # It has no signature.
        raise InputError(f'plugin "{name}" of {entry.origin} is broken: {error!r}') from error

    presets = {
        preset: InstalledPlugin(kind, name, entry.origin, cls, explained_options(cls))
        for preset, cls in getattr(target, "presets", {}).items()
    }
    if presets:
        choices: Hint = Literal[DEFAULT_PRESET, *presets]
        explanation = docstrings.explanations(target).get("preset", _PRESET_EXPLANATION)
        options["preset"] = ExplainedOption(choices, DEFAULT_PRESET, explanation)
    return InstalledPlugin(kind, name, entry.origin, target, options, presets)


def load_plugins(registry: Registry, kind: Kind) -> list[InstalledPlugin]:
    """Import every plugin of a kind. One that is broken joins the registry's problems."""
    plugins = []
    for name in registry.names(kind):
        try:
            plugins.append(load_plugin(registry, kind, name))
        except InputError as error:
            registry.problems.append(str(error))
    return plugins


def plural(kind: Kind) -> str:
    """The word for several plugins of a kind, which is also their key in a study."""
    return "criteria" if kind == "criterion" else f"{kind}s"


def is_plain(value: object) -> bool:
    """Whether a value is text, a number, or true or false."""
    return isinstance(value, str | int | float)
