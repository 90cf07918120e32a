"""Building a plugin from `use:` and its options, at one level of the study's factors."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import numbers
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar

import attrs

from simstudy.errors import InputError, suggest, under
from simstudy.expressions import Expression
from simstudy.expressions.expression import free_names
from simstudy.interfaces import Count, Function, Kind, Learner
from simstudy.plugins.content import Fingerprints
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import Reader, is_list, options_of
from simstudy.plugins.registry import Registry
from simstudy.tables import Table
from simstudy.tables.table import TableFile

T = TypeVar("T")
_REFERENCE = re.compile(r"\$([^\W\d]\w*)")
_TRUSTED = re.compile(r"(sklearn|lightgbm)(\.(?!tests?\b|conftest\b|externals\b)[A-Za-z]\w*)+")


@attrs.frozen
class TableSample:
    generator: str
    n: Count


@attrs.define
class Surroundings:
    """What all the plugins of a study share. Only a `trusted` study may run code of its own."""

    registry: Registry
    folder: Path = attrs.field(factory=Path.cwd)
    modules: Sequence[ModuleType] = ()
    trusted: bool = False
    paths: set[Path] = attrs.field(factory=set)
    tables: dict[TableFile, Table] = attrs.field(factory=dict)
    fingerprints: Fingerprints = attrs.field(factory=lambda: Fingerprints({"simstudy"}))

    def locate(self, text: str) -> Path:
        """A path relative to the study file, or `package:name/file` in an installed package."""
        if not text.startswith("package:"):
            return self.folder / Path(text.replace("\\", "/")).expanduser()
        package, _, inner = text.removeprefix("package:").partition("/")
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        if spec is None or not spec.submodule_search_locations:
            raise InputError(f'the package "{package}" is not installed: pip install {package}')
        return Path(next(iter(spec.submodule_search_locations))) / inner


def split_use(entry: Any, kind: str) -> tuple[Any, dict[str, Any]]:
    """`name` or `{use: name, ...}` as the name and its options."""
    if not isinstance(entry, Mapping):
        return entry, {}
    if "use" not in entry:
        raise InputError(f'say which {kind} this is, with "use:"')
    return entry["use"], {key: value for key, value in entry.items() if key != "use"}


class Builder(Reader):
    """Fills in factors, and records in `reads` the ones that it met."""

    def __init__(
        self,
        surroundings: Surroundings,
        level: Mapping[str, Any] | None = None,
        sample: Callable[[TableSample, Builder], Table] | None = None,
    ) -> None:
        super().__init__(
            {
                Expression: self._expression,
                Function: lambda name: Function(self._own(name, "function")),
                Learner: self._learner,
                Path: self._path,
                Table: self._table,
            }
        )
        self.surroundings, self.level, self.sample = surroundings, level or {}, sample
        self.reads: dict[str, Any] = {}

    def substitute(self, value: Any) -> Any:
        match = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
        if match is None:
            return value
        if match[1] not in self.level:
            raise InputError(f'there is no factor "{match[1]}"{suggest(match[1], self.level)}')
        return self.reads.setdefault(match[1], self.level[match[1]])

    def with_shared(
        self, kind: Kind, use: Any, options: Mapping[str, Any], shared: type[T]
    ) -> tuple[T, Any]:
        """The options that every plugin of this kind has, and the plugin built from the rest."""
        with under("use"):
            target = self._target(kind, self.substitute(use))
        own = options_of(target, 0 if isinstance(target, type) else KINDS[kind][2])
        names = [name for name in options_of(shared) if name not in own]
        common = self.read({k: v for k, v in options.items() if k in names}, shared)
        rest = {name: value for name, value in options.items() if name not in names}
        return common, self.plugin(kind, use, rest, names)

    def plugin(
        self, kind: Kind, use: Any, options: Mapping[str, Any], shared: Sequence[str] = ()
    ) -> Any:
        """`shared` names the options that the caller has taken, for the sake of suggestions."""
        interface, lifted, skip = KINDS[kind]
        with under("use"):
            target = self._target(kind, self.substitute(use))
        if isinstance(target, type) and issubclass(target, interface):
            if presets := getattr(target, "presets", None):
                options = dict(options)
                names: Any = Literal["default", *presets]
                target = presets.get(
                    self.field("preset", options.pop("preset", "default"), names), target
                )
            return target(**self.arguments(options, options_of(target), shared))
        if lifted is None or isinstance(target, type) or not callable(target):
            raise InputError(f"{target!r} cannot serve as a {kind}")
        known = options_of(target, skip)
        paths = {k: x.default for k, x in known.items() if isinstance(x.default, Path)}
        return lifted(target, self.arguments(paths | dict(options), known, shared))

    def _target(self, kind: Kind, use: Any) -> Any:
        if not isinstance(use, str):
            if not callable(use):
                raise InputError(f"must name a {kind}, not {use!r}")
            return use
        entry = self.surroundings.registry.find(kind, use)
        target = entry.load()
        if entry.origin is not None:
            self.surroundings.fingerprints.packages.add(target.__module__.partition(".")[0])
        return target

    def _expression(self, value: Any) -> Expression:
        if isinstance(value, Mapping):
            raise InputError("must be an expression, not a mapping")
        text = self._text(value)
        bound = {name: self.level[name] for name in free_names(text) if name in self.level}
        self.reads.update(bound)
        return Expression(text, bound)

    def _text(self, value: Any) -> str:
        value = self.substitute(value)
        if is_list(value):
            return f"[{', '.join(map(self._text, value))}]"
        return repr(float(value)) if isinstance(value, numbers.Real) else str(value)

    def _path(self, value: Any) -> Path:
        path = self.surroundings.locate(str(value)).absolute()
        if not path.exists():
            raise InputError(f"there is no file {path}")
        self.surroundings.paths.add(path)
        return path

    def _table(self, value: Any) -> Table:
        if hasattr(value, "dtypes"):
            return Table.of_frame(value)
        if isinstance(value, Mapping) and "generator" in value and self.sample:
            return self.sample(self.read(value, TableSample), self)
        given = {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value
        file, tables = self.read(given, TableFile), self.surroundings.tables
        if file not in tables:
            tables[file] = file.read(self.surroundings.locate(file.path))
        return tables[file]

    def _own(self, name: Any, noun: str) -> Any:
        if not isinstance(name, str):
            return name
        spaces = [vars(module) for module in self.surroundings.modules]
        for space in spaces:
            if callable(space.get(name)):
                return space[name]
        known = [key for space in spaces for key, item in space.items() if callable(item)]
        raise InputError(f'no file under "plugins" has a {noun} "{name}"{suggest(name, known)}')

    def _learner(self, value: Any) -> Any:
        use, options = split_use(value, "learner")
        use, around = self.substitute(use), self.surroundings
        if isinstance(use, Learner):
            return use
        if isinstance(use, str) and ("learner", use) not in around.registry.entries:
            if "." in use:
                use = self._imported_class(use)
            elif any(use in vars(module) for module in around.modules):
                use = self._own(use, "class")
        if use == "external":
            raise InputError("name the class itself, as in {use: sklearn.svm.SVR}")
        if not hasattr(use, "fit") or (isinstance(use, type) and issubclass(use, Learner)):
            return self.plugin("learner", use, options)
        known = options_of(use) if isinstance(use, type) else {}
        untyped = {name: attrs.evolve(option, hint=Any) for name, option in known.items()}
        return self._target("learner", "external")(use, self.arguments(options, untyped))

    def _imported_class(self, path: str) -> type:
        trusted = self.surroundings.trusted
        refusal = InputError(
            f'without "plugins:", a class must be an estimator of sklearn or lightgbm, not {path}'
        )
        if not trusted and not _TRUSTED.fullmatch(path):
            raise refusal
        module_name, _, name = path.rpartition(".")
        try:
            module = importlib.import_module(module_name)
        except (ImportError, ValueError, TypeError) as error:
            raise InputError(f"cannot import {module_name}: {error}") from None
        if not hasattr(module, name):
            raise InputError(f'{module_name} has no "{name}"{suggest(name, dir(module))}')
        from sklearn.base import BaseEstimator

        found = getattr(module, name)
        if not trusted and not (inspect.isclass(found) and issubclass(found, BaseEstimator)):
            raise refusal
        if not inspect.isclass(found) or not hasattr(found, "fit"):
            raise InputError(f"{path} is not a class with a fit method")
        return found
