"""Building a plugin from `use:` and its options, at one level of the study's factors."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs

from simstudy.errors import InputError, suggest, under
from simstudy.expressions import Expression
from simstudy.expressions.expression import free_names
from simstudy.interfaces import Count, Estimator, ForeignFunction, Function, Kind, Learner
from simstudy.plan.common_options import CommonOptions
from simstudy.plan.entries import split_use
from simstudy.plugins.classes import import_class
from simstudy.plugins.lifting import KINDS
from simstudy.plugins.options import Reader, WrongValue, is_list, options_of
from simstudy.spec.context import StudyContext
from simstudy.tables.table import Table, TableFile

T = TypeVar("T")
_FACTOR = re.compile(r"\$([^\W\d]\w*)")


@attrs.frozen
class TableSample:
    """A table that is one sample of another generator.

    Attributes:
        generator: That generator's label.
        n: The size of the sample.
    """

    generator: str
    n: Count


class Builder(Reader):
    """Reads options into plugins, expressions, files and tables, with the factors filled in.

    Attributes:
        context: The study.
        levels: The value of each factor, and of `n`.
        draw_table: Makes a table that is a generator's sample.
        reads: The factors that the options have used so far, with their values.
    """

    def __init__(
        self,
        context: StudyContext,
        levels: Mapping[str, Any] | None = None,
        draw_table: Callable[[TableSample, Builder], Table] | None = None,
    ) -> None:
        super().__init__(
            {
                Estimator: self._estimator,
                Expression: self._expression,
                Function: lambda name: Function(self._from_plugin_files(name, "function")),
                Learner: self._learner,
                Path: self._path,
                Table: self._table,
            }
        )
        self.context = context
        self.levels = levels or {}
        self.draw_table = draw_table
        self.reads: dict[str, Any] = {}

    def substitute(self, value: Any) -> Any:
        """The level of the factor, if the value is `$name`."""
        match = _FACTOR.fullmatch(value) if isinstance(value, str) else None
        if match is None:
            return value
        if match[1] not in self.levels:
            raise InputError(f'there is no factor "{match[1]}"{suggest(match[1], self.levels)}')
        return self.reads.setdefault(match[1], self.levels[match[1]])

    def with_common(self, kind: Kind, entry: Any, common: type[T]) -> tuple[T, Any]:
        """The options that every plugin of this kind has, and the plugin built from the rest.

        A plugin's own option wins over a common one of the same name.
        """
        use, options = split_use(self.substitute(entry), kind)
        target = self._target(kind, use)
        own = options_of(target, 0 if isinstance(target, type) else KINDS[kind][2])
        names = [name for name in options_of(common) if name not in own]
        common_options = self.read({k: v for k, v in options.items() if k in names}, common)
        rest = {name: value for name, value in options.items() if name not in names}
        return common_options, self.plugin(kind, use, rest, names)

    def plugin(
        self, kind: Kind, use: Any, options: Mapping[str, Any], common: Sequence[str] = ()
    ) -> Any:
        """A plugin. `common` names the options that the caller has taken, for suggestions."""
        interface, lifted, argument_count = KINDS[kind]
        target = self._target(kind, use)
        if isinstance(target, type) and issubclass(target, interface):
            target, options = self._preset(target, options)
            return target(**self.arguments(options, options_of(target), common))
        is_function = callable(target) or isinstance(target, ForeignFunction)
        if lifted is None or isinstance(target, type) or not is_function:
            raise InputError(f"{target!r} cannot serve as a {kind}")
        known = options_of(target, argument_count)
        # A default that is a path is located and tracked, as one in the study would be.
        paths = {name: x.default for name, x in known.items() if isinstance(x.default, Path)}
        return lifted(target, self.arguments(paths | dict(options), known, common))

    def _preset(self, target: type, options: Mapping[str, Any]) -> tuple[type, Mapping[str, Any]]:
        """The class that `preset:` chooses among a class's `presets`, and the other options."""
        presets: Mapping[str, type] = getattr(target, "presets", {})
        if not presets:
            return target, options
        rest = dict(options)
        choices: Any = Literal["default", *presets]
        chosen = self.field("preset", rest.pop("preset", "default"), choices)
        classes = {"default": target, **presets}
        for name in rest.keys() - options_of(classes[chosen]).keys():
            for preset, other in classes.items():
                if name in options_of(other):
                    raise InputError(
                        f'there is no option "{name}" without "preset: {preset}"', name
                    )
        return classes[chosen], rest

    def _target(self, kind: Kind, use: Any) -> Any:
        """The class or function that `use:` stands for."""
        with under("use"):
            use = self.substitute(use)
            if not isinstance(use, str):
                if not callable(use) and not isinstance(use, ForeignFunction):
                    raise WrongValue(f"must name a {kind}, not {use!r}")
                return use
            entry = self.context.registry.find(kind, use)
            target = entry.load()
        if entry.origin is not None:
            self.context.fingerprints.packages.add(target.__module__.partition(".")[0])
        return target

    def _estimator(self, value: Any) -> Estimator:
        if isinstance(value, Estimator):
            return value
        options, estimator = self.with_common("estimator", value, CommonOptions)
        if options.estimand:
            raise InputError(
                'give "estimand" to the outer estimator, which passes it on', "estimand"
            )
        return options.wrap(estimator)

    def _expression(self, value: Any) -> Expression:
        if isinstance(value, Mapping):
            raise WrongValue("must be an expression, not a mapping")
        text = self._text(value)
        bound = {name: self.levels[name] for name in free_names(text) if name in self.levels}
        self.reads.update(bound)
        return Expression(text, bound)

    def _text(self, value: Any) -> str:
        value = self.substitute(value)
        if is_list(value):
            return f"[{', '.join(map(self._text, value))}]"
        return repr(float(value)) if isinstance(value, numbers.Real) else str(value)

    def _path(self, value: Any) -> Path:
        path = self.context.locate(str(value)).absolute()
        if not path.exists():
            raise InputError(f"there is no file {path}")
        self.context.paths.add(path)
        return path

    def _table(self, value: Any) -> Table:
        if hasattr(value, "dtypes"):  # A data frame, told without importing pandas.
            return Table.of_frame(value)
        if isinstance(value, Mapping) and "generator" in value and self.draw_table:
            return self.draw_table(self.read(value, TableSample), self)
        if isinstance(value, str | os.PathLike):
            value = {"path": os.fspath(value)}
        file, tables = self.read(value, TableFile), self.context.tables
        if file not in tables:
            tables[file] = file.read(self.context.locate(file.path))
        return tables[file]

    def _from_plugin_files(self, name: Any, noun: str) -> Any:
        if not isinstance(name, str):
            return name
        namespaces = [vars(module) for module in self.context.modules]
        for namespace in namespaces:
            if callable(namespace.get(name)):
                return namespace[name]
        known = [key for each in namespaces for key, item in each.items() if callable(item)]
        raise InputError(f'no file under "plugins" has a {noun} "{name}"{suggest(name, known)}')

    def _learner(self, value: Any) -> Any:
        """A registered learner, or else any model with `fit`, as the learner `external`."""
        use, options = split_use(value, "learner")
        use = self.substitute(use)
        if isinstance(use, Learner):
            return use
        if use == "external":
            raise InputError("name the class itself, as in {use: sklearn.svm.SVR}")
        if isinstance(use, str) and use not in self.context.registry.names("learner"):
            if "." in use:
                use = import_class(use, self.context.trusted)
            elif any(use in vars(module) for module in self.context.modules):
                use = self._from_plugin_files(use, "class")
        is_learner = isinstance(use, type) and issubclass(use, Learner)
        if is_learner or not hasattr(use, "fit"):
            return self.plugin("learner", use, options)
        known = options_of(use) if isinstance(use, type) else {}
        untyped = {name: attrs.evolve(option, hint=Any) for name, option in known.items()}
        return self._target("learner", "external")(use, self.arguments(options, untyped))
