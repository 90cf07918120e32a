"""Every plugin that a study can name. Listing them imports none of their code."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Any

import attrs
import pluggy

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Kind
from simstudy.plugins import hooks
from simstudy.plugins.hooks import Component


@attrs.frozen
class Registered:
    """`origin` is the installed package that offers the component, or None for a study's own."""

    component: Component
    origin: str | None

    def load(self) -> Any:
        target = self.component.target
        if not isinstance(target, str):
            return target
        module, _, attribute = target.partition(":")
        try:
            return getattr(importlib.import_module(module), attribute)
        except Exception as error:
            name = self.component.name
            raise InputError(f'plugin "{name}" of {self.origin} is broken: {error!r}') from error


def as_component(offer: Any) -> Component | None:
    """The component that a `Component` or a decorated function stands for."""
    if isinstance(offer, Component):
        return offer
    kind = getattr(offer, "__dict__", {}).get("simstudy_kind")
    return Component(kind, offer.__name__, offer) if kind else None


class Registry:
    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("simstudy")
        self.manager.add_hookspecs(hooks)
        self.entries: dict[tuple[Kind, str], Registered] = {}
        self.problems: list[str] = []
        # The built-ins come first, so that no package can change what their names mean.
        for point in sorted(
            entry_points(group="simstudy"), key=lambda p: (p.value != "simstudy_plugins", p.name)
        ):
            try:
                self._install(point.load(), point.dist.name if point.dist else point.name)
            except (Exception, SystemExit) as error:
                self.problems.append(f'installed plugin "{point.name}" is broken: {error!r}')

    def _install(self, plugin: Any, origin: str) -> None:
        if self.manager.is_registered(plugin):
            return
        self.manager.register(plugin)
        for hook in self.manager.hook.simstudy_components.get_hookimpls():
            if hook.plugin is plugin:
                offers: Any = hook.function()
                for offer in offers:
                    if (component := as_component(offer)) is None:
                        raise TypeError(f"{offer!r} is neither a Component nor decorated")
                    entry = Registered(component, origin)
                    first = self.entries.setdefault((component.kind, component.name), entry)
                    if first is not entry:
                        name = component.name
                        self.problems.append(f'"{name}" of {origin} is hidden by {first.origin}')

    def add_own(self, offers: Iterable[Any]) -> None:
        """Register a study's own plugins, which take the place of installed ones."""
        for component in filter(None, map(as_component, offers)):
            known = self.entries.get((component.kind, component.name))
            if known and known.component.target is component.target:
                continue
            if known and known.origin is None:
                raise InputError(f'two plugins define the {component.kind} "{component.name}"')
            self.entries[component.kind, component.name] = Registered(component, None)

    def names(self, kind: Kind) -> list[str]:
        return [name for each, name in self.entries if each == kind]

    def find(self, kind: Kind, name: str) -> Registered:
        if (kind, name) not in self.entries:
            broken = "".join(f" ({problem})" for problem in self.problems)
            raise InputError(
                f'no {kind} is called "{name}"{suggest(name, self.names(kind))}{broken}'
            )
        return self.entries[kind, name]

    def notify(self, hook: str, **arguments: Any) -> None:
        """Call a lifecycle hook. A listener that fails is named and dropped."""
        for listener in getattr(self.manager.hook, hook).get_hookimpls():
            try:
                listener.function(*(arguments[name] for name in listener.argnames))
            except Exception as error:
                print(f"plugin {listener.plugin_name} failed in {hook}: {error!r}", file=sys.stderr)
                self.manager.unregister(listener.plugin)
