"""What is installed, for people and for editors."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterator

from simstudy.errors import InputError
from simstudy.interfaces import Kind
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import REQUIRED, Option, options_of
from simstudy.plugins.registry import Registry


def described(registry: Registry, kind: Kind) -> Iterator[tuple[str, str, dict[str, Option]]]:
    """Each plugin's name, summary and options. One that cannot be loaded joins the problems."""
    for name in registry.names(kind):
        try:
            target = registry.find(kind, name).load()
            options = options_of(target, 0 if isinstance(target, type) else KINDS[kind][2])
        except (InputError, TypeError, ValueError) as error:
            registry.problems.append(str(error))
        else:
            yield name, (inspect.getdoc(target) or "").partition("\n")[0], options


def is_plain(default: object) -> bool:
    return isinstance(default, str | int | float)


def listing() -> str:
    registry, lines = Registry(), []
    for kind in KINDS:
        lines.append("criteria" if kind == "criterion" else f"{kind}s")
        for name, summary, options in described(registry, kind):
            origin = registry.find(kind, name).origin
            lines.append(f"  {name}{'' if origin == 'simstudy' else f' ({origin})'}: {summary}")
            shown = [
                f"{key}={x.default}" if is_plain(x.default) else key + "*" * (x.default is REQUIRED)
                for key, x in options.items()
            ]
            indent = " " * 6
            lines += textwrap.wrap(
                ", ".join(shown), 96, initial_indent=indent, subsequent_indent=indent
            )
    lines.append(
        "\n* required. Every estimator also takes estimand, resamples, missing, data and clusters."
    )
    return "\n".join([*lines, *registry.problems])
