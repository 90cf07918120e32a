"""Resolving a study into a `Plan`."""

from __future__ import annotations

import gc
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from simstudy.data.cache import content_key
from simstudy.errors import InputError
from simstudy.interfaces import ReplicateTruth
from simstudy.plan.figures import data_figures
from simstudy.plan.manifest import Variants, definitions, study_manifest
from simstudy.plan.measures import criterion_tasks, settings_of, study_criteria, study_metrics
from simstudy.plan.plan import Plan
from simstudy.plan.provenance import SCORES, SETTINGS
from simstudy.plan.resolver import Levels, Resolver
from simstudy.plan.scenario import (
    Cell,
    CellEstimands,
    ResolvedEstimator,
    ResolvedGenerator,
    Scenario,
)
from simstudy.plan.table_layouts import check_layouts, stored_layouts
from simstudy.plugins.content import digest
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.spec.context import StudyContext
from simstudy.spec.grid import Point, is_excluded, points
from simstudy.spec.sharing import without_paths
from simstudy.spec.study import Precision

DEFAULT_REPLICATES = 1000
MAX_FITS = 2_000_000_000
#: A label's facts stop growing here, so that a large grid prints a short list.
_MOST_FACTS = 16
#: How many new objects set off a search for garbage while a plan is made.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Nearly all that a plan allocates is kept, so searching it again and again is wasted."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def make_plan(resolver: Resolver) -> Plan:
    """Validate every option first, and only then prepare the generators, which may be slow."""
    context, study = resolver.context, resolver.context.study
    planner = _Planner(resolver)
    metrics, metric_entries = study_metrics(context)
    study_criteria(context, study.criteria or [])
    grid, estimators = grid_of(context), []
    for label, point in grid:
        resolver.validate_generator(label, point.values)
        estimators.append([resolver.estimator(x, point.values) for x in resolver.estimator_entries])
    check_layouts(context, grid, list(metrics))
    for (label, point), at_point in zip(grid, estimators):
        planner.add(label, point, at_point)
    if sum(record.replicates * len(record.cells) for record in planner.records) > MAX_FITS:
        cause = f"the study has over {MAX_FITS:,} fits, which is the limit"
        raise InputError(cause, place=context.place.at("replicates"))
    tasks = criterion_tasks(resolver, list(planner.generators.values()))
    manifest = planner.manifest(metric_entries)
    manifest.definitions = {
        "metrics": definitions(metrics),
        "scores": definitions(planner.settings.scores),
        "criteria": definitions({task.label: task.criterion for task in tasks}),
    }
    return Plan(
        planner.settings,
        planner.scenarios,
        tasks,
        manifest,
        planner.scenario_of,
        metrics,
        study.replicates if isinstance(study.replicates, Precision) else None,
        resolver.provenance,
    )


def grid_of(context: StudyContext) -> list[tuple[str, Point]]:
    """Each generator's label at each point of the grid that is not excluded."""
    study = context.study
    with context.place.blame():
        all_points = points(study)
        grid = [
            (label, point)
            for label in study.generators
            for point in all_points
            if context.keep(label, point.shown, point.values.get("n"))
            if not is_excluded(study, {"generator": label, **point.values})
        ]
        if not grid:
            raise InputError("every scenario is excluded", "exclude")
    return grid


class _Planner:
    """Gathers the scenarios, their cells and the manifest's records, a point at a time."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver, self.context, self.study = resolver, resolver.context, resolver.context.study
        self.settings = settings_of(self.context)
        self.scenarios: list[Scenario] = []
        self.records: list[ScenarioRecord] = []
        self.scenario_of: list[int] = []
        #: Each generator, with a label and levels that resolve to it.
        self.generators: dict[ResolvedGenerator, tuple[str, Mapping[str, Any]]] = {}
        test = self.study.test
        self._settings_key = digest(
            resolver.provenance.key(SETTINGS, (self.study.level, test.value, test.alternative)),
            resolver.provenance.key(SCORES, self.settings.scores),
        )
        self._positions: dict[tuple[str, int], int] = {}
        self._facts: dict[str, dict[str, dict[str, None]]] = {"generators": {}, "estimators": {}}
        self._variants = Variants()
        self._kinds: dict[Hashable, int] = {}
        self._kind_of: dict[ResolvedGenerator, int] = {}
        self._estimands: dict[tuple[ResolvedEstimator, int], CellEstimands] = {}
        self._null_values: dict[str, dict[str, float]] = {}

    def add(self, label: str, point: Point, estimators: Sequence[ResolvedEstimator]) -> None:
        """Add one generator at one point of the grid."""
        generator = self.resolver.with_refits(label, point.values)
        self.generators.setdefault(generator, (label, point.values))
        n = point.values.get("n", generator.sampler.size)
        with generator.blame():
            if n is None:
                raise InputError('the study needs "sample_sizes"')
            generator.sampler.check(n)
            factors = [*generator.levels, *(name for each in estimators for name in each.reads)]
            if clash := generator.sampler.schema.columns.keys() & factors:
                raise InputError(f'"{clash.pop()}" is both a column and a factor; rename one')
            replicates = self._replicates(generator)
        keys = {**point.shown, "n": n}
        position = self._scenario(generator, n, keys)
        cells = {x.label: self._cell(self.scenarios[position], x, keys) for x in estimators}
        self.scenario_of.append(position)
        self.records.append(
            ScenarioRecord(
                label,
                n,
                dict(point.shown),
                generator.truth_key,
                {name: cell.key for name, cell in cells.items()},
                {k: [] if x.estimands.is_open else x.estimands.names for k, x in cells.items()},
                replicates,
                settled=not isinstance(self.study.replicates, Precision),
                refit_laws=[refit.truth_key for refit in generator.refits],
                is_learned=self.resolver.base_sampler(label, point.values)[1].is_learned,
            )
        )

    def _replicates(self, generator: ResolvedGenerator) -> int:
        """The number of replicates to start with."""
        asked, available = self.study.replicates, generator.sampler.replicates
        if asked is None:
            return available or DEFAULT_REPLICATES
        first, most = (asked.min, asked.max) if isinstance(asked, Precision) else (asked, asked)
        if available and most > available:
            raise InputError(f"it holds only {available} replicates")
        return first

    def _scenario(self, generator: ResolvedGenerator, n: int, keys: Levels) -> int:
        """The position of this scenario, which is added if it is new."""
        if (generator.truth_key, n) not in self._positions:
            self._positions[generator.truth_key, n] = len(self.scenarios)
            self.scenarios.append(Scenario(generator, n, generator.streams.child(n)))
            facts = generator.describe()
            self._record("generators", generator.label, facts)
            self._variants.add("generators", generator.label, facts, generator.levels, keys)
        return self._positions[generator.truth_key, n]

    def _cell(self, scenario: Scenario, estimator: ResolvedEstimator, keys: Levels) -> Cell:
        generator = scenario.generator
        estimands = self._match(estimator, generator, keys)
        # Rows hold the truths that differ by replicate. The rest can change with no refit.
        truths_are_in_rows = estimands.is_open or any(
            isinstance(generator.truths[name], ReplicateTruth) or name in generator.own_truths
            for name in generator.declared
        )
        data_key = generator.truth_key if truths_are_in_rows else generator.key
        key = digest(data_key, estimator.label, estimator.key, scenario.n, self._settings_key)
        known = self.resolver.known_estimands
        for estimand in estimands.scored:
            usual = known[estimand.name].null_value if estimand.name in known else 0
            if estimand.null_value != usual:
                by_name = self._null_values.setdefault(generator.truth_key, {})
                by_name[estimand.name] = estimand.null_value
        return scenario.cells.setdefault(key, Cell(key, estimator, estimands))

    def _match(
        self, estimator: ResolvedEstimator, generator: ResolvedGenerator, keys: Levels
    ) -> CellEstimands:
        """Validate an estimator once for each kind of generator: across a grid, most are alike."""
        if generator not in self._kind_of:
            known = self.resolver.known_estimands
            declared = [x for name, x in generator.estimands.items() if x is not known.get(name)]
            has_truths = bool(generator.declared or generator.own_truths)
            kind = content_key((generator.sampler.schema, declared)), has_truths, *generator.truths
            self._kind_of[generator] = self._kinds.setdefault(kind, len(self._kinds))
            if declared:
                self._null_values[generator.truth_key] = {x.name: x.null_value for x in declared}
        pair = estimator, self._kind_of[generator]
        if pair not in self._estimands:
            self._estimands[pair], facts = self.resolver.match(estimator, generator)
            self._record("estimators", estimator.label, facts)
            self._variants.add("estimators", estimator.label, facts, estimator.reads, keys)
        return self._estimands[pair]

    def _record(self, kind: str, label: str, facts: list[str]) -> None:
        recorded = self._facts[kind].setdefault(label, {})
        if len(recorded) < _MOST_FACTS:
            recorded |= dict.fromkeys(facts)

    def manifest(self, metric_entries: dict[str, Any]) -> Manifest:
        """The description of all that has been added."""
        return attrs.evolve(
            study_manifest(self.resolver, self.records, metric_entries),
            scores=list(self.settings.scores),
            tables=stored_layouts(self.context, self.records, list(metric_entries)),
            declared_null_values=self._null_values,
            figures=data_figures(self.resolver, self.scenarios),
            achieved={
                generator.truth_key: {name: list(pair) for name, pair in achieved.items()}
                for generator in self.generators
                if (achieved := generator.sampler.achieved())
            },
            variants=self._variants.for_manifest(),
            resolved={
                kind: {label: list(map(without_paths, facts)) for label, facts in by_label.items()}
                for kind, by_label in self._facts.items()
            },
        )
