"""A pluggy manager in which a listener that fails is named, and stops nothing else."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import pluggy

from simstudy.plugins import hooks


class HookManager(pluggy.PluginManager):
    """simstudy's hooks. Call one as `manager.hook.NAME(...)`, and tell listeners by `notify`.

    pluggy ends a call at the first exception, so the listeners after a broken one would miss the
    event. Each listener is therefore registered inside a guard that catches its failure.
    """

    def __init__(self) -> None:
        super().__init__("simstudy")
        self.add_hookspecs(hooks)
        self._failed_listeners: list[ModuleType] = []

    def register(self, plugin: object, name: str | None = None) -> str | None:
        """Register the hooks that a module or an object implements."""
        guarded = ModuleType(name or self.get_canonical_name(plugin))
        for attribute in dir(plugin):
            marks = self.parse_hookimpl_opts(plugin, attribute)
            if marks is None:
                continue
            hook = marks.get("specname") or attribute
            function = getattr(plugin, attribute)
            if hook in hooks.EVENTS:
                function = self._guard(function, guarded, hook)
            setattr(guarded, attribute, function)
            # A subset caller leaves a plugin out only if it has an attribute of the hook's name.
            vars(guarded).setdefault(hook, None)
        return super().register(guarded)

    def notify(self, hook: str, **arguments: object) -> None:
        """Call one of `hooks.EVENTS`, for all the plugins whose listeners have not failed."""
        self.subset_hook_caller(hook, remove_plugins=self._failed_listeners)(**arguments)

    def _guard(
        self, listener: Callable[..., Any], plugin: ModuleType, hook: str
    ) -> Callable[..., object]:
        @functools.wraps(listener)
        def guarded_listener(*arguments: object) -> None:
            with self._naming_failure(plugin, hook):
                listener(*arguments)

        @functools.wraps(listener)
        def guarded_wrapper(*arguments: object) -> Generator[None, object, object]:
            wrapper = listener(*arguments)
            with self._naming_failure(plugin, hook):
                next(wrapper)
            outcome = yield
            with self._naming_failure(plugin, hook), suppress(StopIteration):
                wrapper.send(outcome)
            return outcome

        return guarded_wrapper if inspect.isgeneratorfunction(listener) else guarded_listener

    @contextmanager
    def _naming_failure(self, plugin: ModuleType, hook: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            print(f"plugin {plugin.__name__} failed in {hook}: {error!r}", file=sys.stderr)
            self._failed_listeners.append(plugin)
