"""Building a study's generators and estimators, once for each level that matters to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import attrs

from simstudy.data import Batch
from simstudy.errors import InputError, suggest
from simstudy.expressions import Expression
from simstudy.interfaces import Fitted, Generator, Sampler
from simstudy.interfaces.fitted import read_fitted, write_fitted
from simstudy.monitor import Monitor
from simstudy.plan.scenario import CommonOptions, Law, ResolvedEstimator
from simstudy.plugins.builder import Builder, TableSample, split_use
from simstudy.plugins.content import digest, environment
from simstudy.plugins.lifting import FunctionGenerator
from simstudy.results.folder import mark_ours
from simstudy.spec.load import Loaded
from simstudy.streams import Streams
from simstudy.tables import Table

T = TypeVar("T")
_PROBES = 20


class _ByReads(Generic[T]):
    """Remembers what was built by the values of the factors that building it read."""

    def __init__(self) -> None:
        self.built: dict[tuple[str, ...], dict[str, tuple[T, dict[str, Any]]]] = {}

    def get(self, level: Mapping[str, Any]) -> tuple[T, dict[str, Any]] | None:
        for names, by_values in self.built.items():
            if found := by_values.get(repr([level.get(name) for name in names])):
                return found
        return None

    def put(self, value: T, reads: dict[str, Any]) -> tuple[T, dict[str, Any]]:
        self.built.setdefault(tuple(reads), {})[repr(list(reads.values()))] = value, reads
        return value, reads


@attrs.frozen(eq=False)
class Recipe:
    """A generator whose options are valid, and which is not prepared yet."""

    label: str
    generator: Generator
    key: str
    declared: dict[str, Any]
    data_reads: dict[str, Any]


def labelled(entries: Mapping[str, Any] | list[Any]) -> dict[str, tuple[Any, str | int]]:
    """A list or mapping of plugin entries, as each label's entry and key in the file."""
    if isinstance(entries, Mapping):
        return {label: (label if x is None else x, label) for label, x in entries.items()}
    found: dict[str, tuple[Any, str | int]] = {}
    for index, entry in enumerate(entries):
        if isinstance(entry, Mapping) and len(entry) == 1 and "use" not in entry:
            ((label, inner),) = entry.items()
            entry = {"use": label, **inner} if isinstance(inner, Mapping) else inner or label
        else:
            use = entry.get("use", "") if isinstance(entry, Mapping) else entry
            label = getattr(use, "__name__", str(use))
        if label in found:
            raise InputError(f'"{label}" is listed twice; give each a label of its own', index)
        found[label] = entry, index
    return found


class Resolver:
    """Fitted generators are kept in the results `folder`, or in memory if there is none."""

    def __init__(self, loaded: Loaded, folder: Path | None, monitor: Monitor) -> None:
        self.loaded, self.folder, self.monitor = loaded, folder, monitor
        self.fingerprints = loaded.surroundings.fingerprints
        with loaded.place.at("estimators").blame():
            self.estimators = labelled(loaded.study.estimators)
        self._recipes = {label: _ByReads[Recipe]() for label in loaded.study.generators}
        self._methods = {label: _ByReads[ResolvedEstimator]() for label in self.estimators}
        self._building: list[str] = []
        self._preparing = ""
        self._bases: dict[str, Sampler] = {}
        self._laws: dict[Recipe, Law] = {}

    def streams(self, *names: object) -> Streams:
        return Streams().child(self.loaded.study.seed, *names)

    def fit(self, recipe: object, train: Callable[[Callable[[float], None]], Fitted]) -> Fitted:
        key = digest(self.loaded.study.seed, self.fingerprints.key(recipe), environment())
        folder = self.folder and self.folder / "generators" / key
        if folder and folder.exists():
            try:
                return read_fitted(folder)
            except InputError as error:
                self.monitor.warn(f"{error}; fitting it again")
        with self.monitor.bar(f"fitting {self._preparing}") as report:
            fitted = train(report)
        if folder and self.folder:
            mark_ours(self.folder)
            write_fitted(folder, fitted)
        return fitted

    def method(
        self, label: str, level: Mapping[str, Any]
    ) -> tuple[ResolvedEstimator, dict[str, Any]]:
        if found := self._methods[label].get(level):
            return found
        entry, position = self.estimators[label]
        builder = Builder(self.loaded.surroundings, level)
        with self.loaded.place.at("estimators", position).blame(f'estimator "{label}"'):
            use, options = split_use(builder.substitute(entry), "estimator")
            handling, estimator = builder.with_shared("estimator", use, options, CommonOptions)
            if handling.resamples == 1:
                raise InputError('"resamples" must be at least 2', "resamples")
            key = self.fingerprints.key((estimator, handling))
        method = ResolvedEstimator(label, key, estimator, handling)
        return self._methods[label].put(method, builder.reads)

    def recipe(self, label: str, level: Mapping[str, Any]) -> Recipe:
        if found := self._recipes[label].get(level):
            return found[0]
        if label in self._building:
            raise InputError(f'generator "{label}" takes its data from itself')
        builder = Builder(self.loaded.surroundings, level, self._sampled_table)
        self._building.append(label)
        with self.loaded.place.at("generators", label).blame(f'generator "{label}"'):
            use, options = split_use(self.loaded.study.generators[label], "generator")
            estimands = options.pop("estimands", None) or {}
            generator = builder.plugin("generator", use, options, shared=["estimands"])
            data_reads = dict(sorted(builder.reads.items()))
            builder.special[_Declared] = lambda value: self._declared(value, builder)
            declared = builder.field("estimands", estimands, dict[str, _Declared | None])
        self._building.pop()
        recipe = Recipe(label, generator, self.fingerprints.key(generator), declared, data_reads)
        return self._recipes[label].put(recipe, builder.reads)[0]

    def _declared(self, value: Any, builder: Builder) -> Expression | ResolvedEstimator:
        if not isinstance(value, Mapping):
            expression: Expression = builder.read(value, Expression)
            return expression
        name = builder.read(value, _EstimatorValue).estimator
        if name in self.estimators:
            method, reads = self.method(name, builder.level)
            builder.reads.update(reads)
            return method
        estimator = builder.plugin("estimator", name, {})
        return ResolvedEstimator(name, self.fingerprints.key(estimator), estimator, CommonOptions())

    def _sampled_table(self, wanted: TableSample, builder: Builder) -> Table:
        labels = self.loaded.study.generators
        if wanted.generator not in labels:
            near = suggest(wanted.generator, labels)
            raise InputError(f'no generator is labelled "{wanted.generator}"{near}', "generator")
        recipe = self.recipe(wanted.generator, {**builder.level, "n": wanted.n})
        builder.reads.update({k: v for k, v in recipe.data_reads.items() if k != "n"})

        def draw(purpose: str) -> Batch:
            law = self.law(recipe, wanted.n)
            with law.blame():
                return law.source.draw(wanted.n, law.streams.child("table", purpose, wanted.n))[0]

        name = digest(self.loaded.study.seed, recipe.label, self._level_name(recipe), wanted.n)
        return Table.of_draw(f'the sample of "{recipe.label}"', name + recipe.key, draw)

    def _level_name(self, recipe: Recipe) -> Any:
        return self.fingerprints.describe({k: v for k, v in recipe.data_reads.items() if k != "n"})

    def base(self, recipe: Recipe) -> tuple[str, Sampler]:
        """The generator before its adjustments, with its key."""
        base = recipe.generator.base()
        key = recipe.key if base is recipe.generator else self.fingerprints.key(base)
        if key not in self._bases:
            self._preparing = recipe.label
            self._bases[key] = base.prepare(self)
        return key, self._bases[key]

    def law(self, recipe: Recipe, n: int | None) -> Law:
        if recipe not in self._laws:
            label, name = recipe.label, self._level_name(recipe)
            place = self.loaded.place.at("generators", label)
            with place.blame(f'generator "{label}"'):
                source = recipe.generator.adapt(self.base(recipe)[1])
                streams = self.streams("data", label, name)
                if isinstance(recipe.generator, FunctionGenerator):
                    _probe(source, n, streams.child(n))
            key = digest(self.loaded.study.seed, label, name, recipe.key, environment())
            named = {k: getattr(v, "key", v) for k, v in recipe.declared.items()}
            truth_key = digest(key, self.fingerprints.key(named)) if named else key
            self._laws[recipe] = Law(
                label, key, truth_key, streams, source, recipe.declared, place, recipe.data_reads
            )
        return self._laws[recipe]


class _Declared:
    """A value under `estimands`: an expression, or `{estimator: label}`."""


@attrs.frozen
class _EstimatorValue:
    estimator: str


def _probe(source: Sampler, n: int | None, streams: Streams) -> None:
    """Draw once from a function, to learn its columns and truths."""
    if n is None:
        raise InputError('the study needs "sample_sizes"')
    for replicate in range(1, _PROBES + 1):
        try:
            source.draw(n, streams.over([replicate]))
            return
        except InputError:
            raise
        except Exception as error:
            failure = error
    raise InputError(
        f"it fails on each of its first {_PROBES} replicates: {failure!r}"
    ) from failure
