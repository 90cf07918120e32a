"""Every plugin that a study can name. Listing them imports none of their code."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import attrs

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Kind
from simstudy.plugins.hooks import Component
from simstudy.plugins.manager import HookManager


@attrs.frozen
class Registered:
    """A component, and where it comes from.

    Attributes:
        component: The plugin's kind, name and code.
        origin: The installed package that offers it, or None for a study's own.
    """

    component: Component
    origin: str | None

    def load(self) -> Any:
        """The plugin's class, function or estimand, which is imported now if it was only named."""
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
    """The component that a `Component` or a decorated function stands for, or else None."""
    if isinstance(offer, Component):
        return offer
    # The mark must be its own: a subclass of a decorated class is not thereby a plugin.
    kind = getattr(offer, "__dict__", {}).get("simstudy_kind")
    if kind is None:
        return None
    return Component(kind, offer.__name__, offer)


class Registry:
    """The plugins of all installed packages, to which a study adds its own.

    Attributes:
        manager: Calls the plugins' hooks.
        entries: Each component, by its kind and name.
        problems: A sentence on each package that is broken, and each name that is taken twice.
    """

    def __init__(self) -> None:
        self.manager = HookManager()
        self.entries: dict[tuple[Kind, str], Registered] = {}
        self.problems: list[str] = []
        for entry_point in sorted(entry_points(group="simstudy"), key=_built_ins_first):
            if not self.manager.has_plugin(entry_point.value):
                self._install(entry_point)

    def _install(self, entry_point: EntryPoint) -> None:
        """Add one package's hooks and components, or none of them if it is broken."""
        try:
            components = self._register(entry_point)
        except (Exception, SystemExit) as error:
            self.problems.append(f'installed plugin "{entry_point.name}" is broken: {error!r}')
            self.manager.set_blocked(entry_point.value)
            return
        origin = entry_point.dist.name if entry_point.dist else entry_point.name
        for component in components:
            key = (component.kind, component.name)
            if key in self.entries:
                owner = self.entries[key].origin
                self.problems.append(f'"{component.name}" of {origin} is hidden by {owner}')
            else:
                self.entries[key] = Registered(component, origin)

    def _register(self, entry_point: EntryPoint) -> list[Component]:
        """Register a package's hooks, and ask it alone for its components, to know their origin."""
        other_packages = self.manager.get_plugins()
        self.manager.register(entry_point.load(), entry_point.value)
        list_offers = self.manager.subset_hook_caller("simstudy_components", other_packages)
        components = []
        for offer in itertools.chain.from_iterable(list_offers()):
            component = as_component(offer)
            if component is None:
                raise TypeError(f"{offer!r} is neither a Component nor decorated")
            components.append(component)
        return components

    def add_own(self, offers: Iterable[object]) -> None:
        """Add the plugins among a study's own objects. They take the place of installed ones."""
        for component in filter(None, map(as_component, offers)):
            key = (component.kind, component.name)
            earlier = self.entries.get(key)
            if earlier and earlier.component.target is component.target:
                continue
            if earlier and earlier.origin is None:
                raise InputError(f'two plugins define the {component.kind} "{component.name}"')
            self.entries[key] = Registered(component, origin=None)

    def names(self, kind: Kind) -> list[str]:
        """The names of the plugins of one kind, with the built-in ones first."""
        return [name for entry_kind, name in self.entries if entry_kind == kind]

    def find(self, kind: Kind, name: str) -> Registered:
        """The plugin of this kind and name. If there is none, an `InputError` suggests another."""
        if (kind, name) not in self.entries:
            for other_kind, other_name in self.entries:
                if other_name == name and self.entries[other_kind, name].origin is None:
                    article = "an" if other_kind == "estimator" else "a"
                    raise InputError(f'"{name}" is {article} {other_kind}, and no {kind}')
            raise self.unknown_name(kind, name, self.names(kind))
        return self.entries[kind, name]

    def unknown_name(self, noun: str, name: str, known: Iterable[str]) -> InputError:
        """The error for a name that is not `known`. It names broken packages, which may be why."""
        problems = "".join(f" ({problem})" for problem in self.problems)
        return InputError(f'no {noun} is called "{name}"{suggest(name, known)}{problems}')

    def notify(self, hook: str, **arguments: object) -> None:
        """Tell listeners of an event in a run. One that fails is named, and hears no more."""
        self.manager.notify(hook, **arguments)


def _built_ins_first(entry_point: EntryPoint) -> tuple[bool, str]:
    """The order of installing, in which no package can change what a built-in's name means."""
    return entry_point.value != "simstudy_plugins", entry_point.name
