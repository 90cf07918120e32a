"""Building a study's generators and estimators, once for each level that matters to them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from simstudy.data import Batch
from simstudy.data.cache import content_key
from simstudy.data.checks import check_schema
from simstudy.errors import InputError, suggest, under
from simstudy.expressions import Expression
from simstudy.interfaces import Estimand, Fitted, Generator, Sampler
from simstudy.interfaces.fitted import read_fitted
from simstudy.monitor import Monitor
from simstudy.plan.builder import Builder, TableSample
from simstudy.plan.common_options import CommonOptions, Declaration, GeneratorOptions
from simstudy.plan.draws import draw_table, learn_columns, refusing_exit
from simstudy.plan.entries import labelled, split_use
from simstudy.plan.estimand_names import described_estimand
from simstudy.plan.estimands import (
    cell_estimands,
    declared_by_arm,
    declared_estimand,
    known_estimands,
)
from simstudy.plan.provenance import Provenance, Subject
from simstudy.plan.published import publish, withdraw
from simstudy.plan.scenario import (
    CellEstimands,
    ResolvedEstimator,
    ResolvedGenerator,
    is_users_class,
)
from simstudy.plugins.content import digest
from simstudy.plugins.isolation import Isolation
from simstudy.plugins.lifting import FunctionGenerator, FunctionSampler
from simstudy.results.folder import GENERATORS, mark_ours
from simstudy.results.pruning import fitted_checksum
from simstudy.spec.context import StudyContext
from simstudy.streams import Streams
from simstudy.tables import Table

T = TypeVar("T")
Levels = Mapping[str, Any]


class _ByLevels(Generic[T]):
    """Remembers what was built, by the content of the factors' levels that building it read."""

    def __init__(self) -> None:
        self._built: dict[tuple[str, ...], dict[Hashable, T]] = {}

    def get(self, levels: Levels) -> T | None:
        for names, by_content in self._built.items():
            if built := by_content.get(content_key([levels.get(name) for name in names])):
                return built
        return None

    def put(self, built: T, reads: Levels) -> T:
        self._built.setdefault(tuple(reads), {})[content_key(list(reads.values()))] = built
        return built


@attrs.define(eq=False)
class _Validated:
    """A generator whose options have been read. Preparing it may be slow, and so comes later."""

    label: str
    plugin: Generator
    key: str
    levels: dict[str, Any]
    #: The generators whose samples are its tables.
    sources: list[_Validated]
    declared: dict[str, Expression | ResolvedEstimator | None] = attrs.field(factory=dict)
    #: The estimands that the study gives a scale or a null value.
    estimands: dict[str, Estimand] = attrs.field(factory=dict)
    #: By sample size for a function, whose columns and truths may depend on it, or else by None.
    prepared: dict[int | None, ResolvedGenerator] = attrs.field(factory=dict)


class _Base(NamedTuple):
    """A generator that has been prepared, before its adjustments, and the checksums of its fit."""

    sampler: Sampler
    checksums: list[str]


class Resolver:
    """Turns a study's entries into generators and estimators. It is their `PrepareContext`.

    Attributes:
        context: The study.
        folder: The results folder that keeps fitted generators, or None to keep none.
        monitor: Shows the progress of a fit.
        provenance: Gives the plugins their keys.
        isolation: Makes the draws that planning needs from a user's generator.
        estimator_entries: The study's estimators as they were written, by label.
        known_estimands: The estimands that installed packages offer, by name.
        default_estimand: The estimand of an estimator that names none.
        checksums: Those of the fitted generators in use, in the order of their first use.
    """

    def __init__(self, context: StudyContext, folder: Path | None, monitor: Monitor) -> None:
        self.context, self.folder, self.monitor = context, folder, monitor
        with context.place.at("estimators").blame():
            self.estimator_entries = labelled(context.study.estimators)
        self.known_estimands = known_estimands(context.registry)
        self.default_estimand: Estimand = context.registry.manager.hook.simstudy_default_estimand()
        self.provenance = Provenance(context.fingerprints, context.study.seed, folder)
        self.isolation = Isolation(context.sources, self.provenance.reach, context.study.timeout)
        self._generators = {label: _ByLevels[_Validated]() for label in context.study.generators}
        self._estimators = {k: _ByLevels[ResolvedEstimator]() for k in self.estimator_entries}
        self.checksums: list[str] = []
        self._bases: dict[str, _Base] = {}
        self._base_refits: dict[str, tuple[str, Sequence[Sampler]]] = {}
        self._with_refits: dict[ResolvedGenerator, ResolvedGenerator] = {}
        self._being_validated: list[str] = []
        self._being_prepared = ""
        self._its_sources: list[str] = []

    def streams(self, *names: object) -> Streams:
        """Random numbers that depend on the study's seed and these names alone."""
        return Streams().child(self.context.study.seed, *names)

    def fit(self, options: object, train: Callable[[Callable[[float], None]], Fitted]) -> Fitted:
        """The result of `train`, stored under the content of `options` and reused from there."""
        key = self.provenance.key(Subject("generator", self._being_prepared), options)
        name = GENERATORS / digest(key, self._its_sources)
        fitted = self._stored_fit(self.folder / name) if self.folder else None
        if fitted is None:
            with self.monitor.bar(f"fitting {self._being_prepared}") as report:
                fitted = train(report)
            if self.folder:
                mark_ours(self.folder)
                self.provenance.save()
                fitted = publish(self.folder / name, fitted)
        self.checksums.append(fitted_checksum(fitted))
        return fitted

    def _stored_fit(self, folder: Path) -> Fitted | None:
        if not folder.exists():
            return None
        try:
            return read_fitted(folder)
        except InputError as error:
            self.monitor.warn(f"{error}; fitting it again")
            withdraw(folder)
            return None

    def estimator(self, label: str, levels: Levels) -> ResolvedEstimator:
        """One of the study's estimators, at these levels of the factors."""
        if resolved := self._estimators[label].get(levels):
            return resolved
        entry, builder = self.estimator_entries[label], Builder(self.context, levels)
        with self.context.place.at("estimators", entry.position).blame(f'estimator "{label}"'):
            options, plugin = builder.with_common("estimator", entry.written, CommonOptions)
            key = self.provenance.key(Subject("estimator", label), (plugin, options))
        resolved = ResolvedEstimator(label, key, plugin, options, builder.reads)
        return self._estimators[label].put(resolved, builder.reads)

    def validate_generator(self, label: str, levels: Levels) -> None:
        """Raise `InputError` if a generator's options are wrong, without preparing it."""
        self._validated(label, levels)

    def generator(self, label: str, levels: Levels) -> ResolvedGenerator:
        """One of the study's generators, prepared, at these levels of the factors and of `n`."""
        return self._prepared(self._validated(label, levels), levels.get("n"))

    def base_sampler(self, label: str, levels: Levels) -> tuple[str, Sampler]:
        """A generator's key and sampler before its adjustments, which share one fit."""
        return self._base(self._validated(label, levels))

    def with_refits(self, label: str, levels: Levels) -> ResolvedGenerator:
        """`generator`, with the further simulators that share a study's replicates."""
        first = self.generator(label, levels)
        if first not in self._with_refits:
            fit_key, bases = self.base_refits(label, levels)
            plugin = self._validated(label, levels).plugin
            with first.blame(), self.provenance.recording():
                samplers = [plugin.adapt(base) for base in bases]
            self._with_refits[first] = first.with_refits(fit_key, samplers)
        return self._with_refits[first]

    def base_refits(self, label: str, levels: Levels) -> tuple[str, Sequence[Sampler]]:
        """A key of all a generator's fits, and the samplers after the first, before adjustments."""
        generator = self._validated(label, levels)
        key, _ = self._base(generator)
        if key not in self._base_refits:
            self._its_sources = self._source_keys(generator)
            self._being_prepared = label
            first = len(self.checksums)
            place = self.context.place.at("generators", label)
            with place.blame(f'generator "{label}"'), self.provenance.recording(), refusing_exit():
                samplers = generator.plugin.base().refit(self)
            self._base_refits[key] = digest(key, self.checksums[first:]), samplers
        return self._base_refits[key]

    def match(
        self, estimator: ResolvedEstimator, generator: ResolvedGenerator
    ) -> tuple[CellEstimands, list[str]]:
        """An estimator's estimands on a generator, and what it resolved. Raises if they clash."""
        place = self.context.place.at(
            "estimators", self.estimator_entries[estimator.label].position
        )
        with place.blame(f'estimator "{estimator.label}" on generator "{generator.label}"'):
            estimands = cell_estimands(estimator, generator, self.default_estimand)
            facts = estimator.wrapped.describe(generator.sampler.schema, estimands.asked)
        null_value = self.context.study.test.value
        for estimand in estimands.scored:
            if estimand.scale == "log" and null_value is not None and null_value <= 0:
                cause = (
                    f'"{estimand.name}" is a ratio, so it cannot be tested against {null_value:g}'
                )
                raise InputError(cause, place=self.context.place.at("test", "value"))
        if estimands.is_open:
            return estimands, facts
        return estimands, [f"estimand: {', '.join(estimands.names)}", *facts]

    def _validated(self, label: str, levels: Levels) -> _Validated:
        if validated := self._generators[label].get(levels):
            return validated
        if label in self._being_validated:
            raise InputError(f'generator "{label}" takes its data from itself')
        sources: list[_Validated] = []
        builder = Builder(self.context, levels, partial(self._sampled_table, sources))
        self._being_validated.append(label)
        with self.context.place.at("generators", label).blame(f'generator "{label}"'):
            use, options = split_use(self.context.study.generators[label], "generator")
            common = {"estimands": options.pop("estimands", None)}
            plugin = builder.plugin("generator", use, options, common=list(common))
            # The factors that only the truths read, which come next, leave the data as they are.
            data_levels = dict(sorted(builder.reads.items()))
            key = self._generator_key(label, plugin)
            validated = _Validated(label, plugin, key, data_levels, sources)
            for name, entry in (builder.read(common, GeneratorOptions).estimands or {}).items():
                with under("estimands", name):
                    self._declare(validated, name, entry, builder)
        self._being_validated.pop()
        return self._generators[label].put(validated, builder.reads)

    def _generator_key(self, label: str, plugin: Generator) -> str:
        """An adjusted generator's key holds its base's, which alone may have been fitted."""
        subject, base = Subject("generator", label), plugin.base()
        key = self.provenance.key(subject, plugin)
        return key if base is plugin else digest(key, self.provenance.key(subject, base))

    def _declare(
        self,
        generator: _Validated,
        name: str,
        entry: Declaration | Expression | None,
        builder: Builder,
    ) -> None:
        """Record one entry of a generator's `estimands`."""
        if not isinstance(entry, Declaration):
            generator.declared[name] = entry
            return
        if entry.scale is not None or entry.null_value is not None:
            known = described_estimand(name, self.known_estimands)
            generator.estimands[name] = declared_estimand(name, entry, known)
        if entry.truth is not None:
            generator.declared[name] = entry.truth
        elif entry.estimator in self.estimator_entries:
            estimator = generator.declared[name] = self.estimator(entry.estimator, builder.levels)
            builder.reads.update(estimator.reads)
        elif entry.estimator is not None:
            plugin = builder.plugin("estimator", entry.estimator, {})
            key = self.provenance.key(Subject("truth", name), plugin)
            generator.declared[name] = ResolvedEstimator(entry.estimator, key, plugin)

    def _sampled_table(
        self, sources: list[_Validated], sample: TableSample, builder: Builder
    ) -> Table:
        labels = self.context.study.generators
        if sample.generator not in labels:
            near = suggest(sample.generator, labels)
            raise InputError(f'no generator is labelled "{sample.generator}"{near}', "generator")
        validated = self._validated(sample.generator, {**builder.levels, "n": sample.n})
        builder.reads.update({k: v for k, v in validated.levels.items() if k != "n"})
        sources.append(validated)

        def draw(purpose: str) -> Batch:
            generator = self._prepared(validated, sample.n)
            streams = generator.streams.child("table", purpose, sample.n)
            with generator.blame():
                return draw_table(
                    generator.sampler, sample.n, streams, self.isolation, self.provenance
                )

        name = digest(
            self.context.study.seed, validated.label, self._stream_name(validated), sample.n
        )
        return Table.of_draw(f'the sample of "{validated.label}"', name + validated.key, draw)

    def _stream_name(self, generator: _Validated) -> object:
        """The levels that name a generator's random streams, to which a scenario adds its n."""
        levels = {name: level for name, level in generator.levels.items() if name != "n"}
        return self.context.fingerprints.describe(levels)

    def _base(self, generator: _Validated) -> tuple[str, Sampler]:
        base = generator.plugin.base()
        key = generator.key
        if base is not generator.plugin:
            key = self._generator_key(generator.label, base)
        sources = self._source_keys(generator)
        if key not in self._bases:
            self._being_prepared = generator.label
            self._its_sources = sources
            first = len(self.checksums)
            with self.provenance.recording(), refusing_exit():
                self._bases[key] = _Base(base.prepare(self), self.checksums[first:])
        # The same options may give another fit, whose results must not be mixed with this one's.
        return digest(key, sources, self._bases[key].checksums), self._bases[key].sampler

    def _source_keys(self, generator: _Validated) -> list[str]:
        """The keys of the generators that its tables are drawn from, which hold their fits."""
        return [self._fit_key(source) for source in generator.sources]

    def _fit_key(self, generator: _Validated) -> str:
        """A key of the fits that a generator's data depend on. It is prepared, to know them."""
        if isinstance(generator.plugin, FunctionGenerator):
            return digest(self._source_keys(generator))
        label = generator.label
        with self.context.place.at("generators", label).blame(f'generator "{label}"'):
            return self._base(generator)[0]

    def _prepared(self, generator: _Validated, n: int | None) -> ResolvedGenerator:
        is_function = isinstance(generator.plugin, FunctionGenerator)
        size = n if is_function else None
        if size in generator.prepared:
            return generator.prepared[size]
        label, stream_name = generator.label, self._stream_name(generator)
        place = self.context.place.at("generators", label)
        streams = self.streams("data", label, stream_name)
        fit_key = self._fit_key(generator)
        with place.blame(f'generator "{label}"'), self.provenance.recording():
            if is_function:
                sampler = generator.plugin.prepare(self)
                assert isinstance(sampler, FunctionSampler)
                learn_columns(sampler, n, streams.child(n), self.isolation)
            else:
                sampler = generator.plugin.adapt(self._base(generator)[1])
            if is_users_class(sampler):
                check_schema(sampler.schema)
        key = truth_key = digest(label, stream_name, generator.key, fit_key)
        estimands = self.known_estimands
        if generator.estimands:
            # Intervals and p-values depend on these, so the fits' key must too.
            tests = [(x.name, x.scale, x.null_value) for x in generator.estimands.values()]
            key = truth_key = digest(key, tests)
            estimands = estimands | generator.estimands
            for name in generator.estimands.keys() - {*sampler.truths(), *sampler.parameters()}:
                if sampler.truth_of(estimands[name]) is None:
                    generator.declared.setdefault(name, None)
        if generator.declared:
            truths = {
                name: truth.key if isinstance(truth, ResolvedEstimator) else truth
                for name, truth in sorted(generator.declared.items())
            }
            truth_key = digest(key, self.provenance.key(Subject("truths of", label), truths))
        generator.prepared[size] = ResolvedGenerator(
            label,
            key,
            truth_key,
            streams,
            sampler,
            declared_by_arm(generator.declared, sampler.schema, estimands),
            estimands,
            place,
            generator.levels,
        )
        return generator.prepared[size]
