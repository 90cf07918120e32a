"""What `simstudy plugins` prints: the list of what is installed, or one plugin explained."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping

from simstudy.commands.installed import (
    COMMON_OPTIONS,
    ExplainedOption,
    InstalledPlugin,
    explained_options,
    is_plain,
    load_plugin,
    load_plugins,
    plural,
)
from simstudy.commands.option_text import mapping_classes, type_text, value_text
from simstudy.errors import InputError
from simstudy.interfaces import Estimand
from simstudy.plugins import docstrings
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import ANY_KEYWORD, REQUIRED, options_of
from simstudy.plugins.registry import Registry

_WIDTH = 96


def listing(registry: Registry) -> str:
    """Every plugin by kind, with its summary and its options' names, and then any problems."""
    lines = []
    for kind in KINDS:
        lines.append(plural(kind))
        for plugin in load_plugins(registry, kind):
            label = _label(plugin.name, plugin.origin)
            lines.append(f"  {label}: {docstrings.summary(plugin.target)}")
            lines += _wrapped(_brief_options(plugin.options), indent=6)
            for name, preset in plugin.presets.items():
                lines += _wrapped(f"With preset={name}: {_brief_options(preset.options)}", indent=6)
    lines += _estimand_listing(registry)

    lines += ["", "* required. `simstudy plugins NAME` explains a plugin and its options."]
    for kind, common in COMMON_OPTIONS.items():
        lines.append(f"Every {kind} also takes {', '.join(options_of(common))}.")
    return "\n".join([*lines, *registry.problems])


def explanation(registry: Registry, name: str) -> str:
    """Each plugin of this name in full. If there is none, an `InputError` suggests another."""
    kinds = [kind for kind, known in registry.entries if known == name]
    if not kinds:
        names = dict.fromkeys(known for _, known in registry.entries)
        raise registry.unknown_name("plugin", name, names)
    sections = []
    for kind in kinds:
        entry = registry.find(kind, name)
        heading = f"{kind} {_label(name, entry.origin)}"
        if kind == "estimand":
            paragraphs = [_estimand_text(entry.load())]
        else:
            paragraphs = _plugin_paragraphs(load_plugin(registry, kind, name), registry)
        sections.append("\n\n".join([f"{heading}\n{'=' * len(heading)}", *paragraphs]))
    return "\n\n\n".join(sections)


def _label(name: str, origin: str | None) -> str:
    """A plugin's name, with its package unless it is built in."""
    return name if origin in ("simstudy", None) else f"{name} ({origin})"


def _brief_options(options: Mapping[str, ExplainedOption]) -> str:
    words = []
    for name, option in options.items():
        if option.default is REQUIRED:
            words.append(f"{name}*")
        elif is_plain(option.default):
            words.append(f"{name}={value_text(option.default, {})}")
        else:
            words.append(name)
    return ", ".join(words)


def _estimand_listing(registry: Registry) -> list[str]:
    lines = [plural("estimand")]
    for name in registry.names("estimand"):
        entry = registry.find("estimand", name)
        try:
            lines.append(f"  {_label(name, entry.origin)}: {_estimand_text(entry.load())}")
        except InputError as error:
            registry.problems.append(str(error))
    return lines


def _estimand_text(estimand: object) -> str:
    if not isinstance(estimand, Estimand):
        raise InputError(f"{estimand!r} is offered as an estimand, but is not an Estimand")
    return f"On the {estimand.scale} scale, with a null value of {estimand.null_value:g}."


def _plugin_paragraphs(plugin: InstalledPlugin, registry: Registry) -> list[str]:
    plugin_names = _names_of_classes(registry)
    paragraphs = [
        docstrings.description(plugin.target),
        _options_text("Options", plugin.options, plugin_names) or "It has no options of its own.",
    ]
    for name, preset in plugin.presets.items():
        paragraphs += [
            f"With preset: {name}\n{docstrings.description(preset.target)}",
            _options_text(f"Options with preset: {name}", preset.options, plugin_names),
        ]
    common_heading = f"Options of every {plugin.kind}"
    paragraphs.append(_options_text(common_heading, plugin.common_options, plugin_names))
    return [paragraph for paragraph in paragraphs if paragraph]


def _names_of_classes(registry: Registry) -> dict[type, str]:
    """The names of the plugins that can be another's option, and so a default."""
    plugins = [*load_plugins(registry, "learner"), *load_plugins(registry, "estimator")]
    return {plugin.target: plugin.name for plugin in plugins if isinstance(plugin.target, type)}


def _options_text(
    heading: str, options: Mapping[str, ExplainedOption], plugin_names: Mapping[type, str]
) -> str:
    """A heading, and each option's type, default and explanation. With no options, nothing."""
    if not options:
        return ""
    return "\n".join([heading, *_option_lines(options, plugin_names, indent=2)])


def _option_lines(
    options: Mapping[str, ExplainedOption],
    plugin_names: Mapping[type, str],
    indent: int,
    within: tuple[type, ...] = (),
) -> list[str]:
    """The keys of a mapping are indented under it, unless it lies `within` one of its class."""
    lines = []
    for name, option in options.items():
        if name == ANY_KEYWORD:
            lines += _wrapped("It takes options of any other name too.", indent)
            continue
        signature = f"{name}: {type_text(option.hint)}; {_default_text(option, plugin_names)}"
        lines += _wrapped(signature, indent, hang=2)
        lines += _wrapped(option.explanation, indent + 4)
        for cls in mapping_classes(option.hint):
            if cls not in within:
                keys = explained_options(cls)
                lines += _option_lines(keys, plugin_names, indent + 4, (*within, cls))
    return lines


def _default_text(option: ExplainedOption, plugin_names: Mapping[type, str]) -> str:
    if option.default is REQUIRED:
        return "required"
    if option.default is None:
        return "optional"
    return f"default: {value_text(option.default, plugin_names)}"


def _wrapped(text: str, indent: int, hang: int = 0) -> list[str]:
    """The text's lines. Those after the first are indented further, by `hang`."""
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_on_hyphens=False,
    )
