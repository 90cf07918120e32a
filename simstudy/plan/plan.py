"""A study resolved into scenarios, and the manifest that describes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Count, Kind, Metric, ReplicateTruth, Request
from simstudy.plan.overlap import overlap_panels
from simstudy.plan.resolver import Recipe, Resolver, labelled
from simstudy.plan.scenario import (
    Cell,
    CriterionTask,
    Law,
    Program,
    ResolvedEstimator,
    Sample,
    Settings,
)
from simstudy.plugins.builder import Builder, Surroundings, split_use
from simstudy.plugins.content import LIBRARIES, digest, environment, version
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.spec.grid import Point, is_excluded, points
from simstudy.spec.load import Loaded
from simstudy.spec.study import Precision

DEFAULT_REPLICATES = 1000
MAX_FITS = 2_000_000_000


@attrs.frozen
class Sizes:
    """The option that every criterion has: the numbers of synthetic rows to judge."""

    sizes: tuple[Count, ...] = ()


@attrs.frozen
class Plan:
    """`sample_of` gives the position in the program of each of the manifest's scenarios."""

    program: Program
    manifest: Manifest
    sample_of: list[int]
    metrics: dict[str, Metric]
    precision: Precision | None


def default_entries(surroundings: Surroundings, kind: Kind) -> list[str]:
    """The built-in plugins of a kind, and the study's own."""
    entries = surroundings.registry.entries.items()
    return [
        name for (k, name), entry in entries if k == kind and entry.origin in ("simstudy", None)
    ]


def build_all(loaded: Loaded, kind: Kind, key: str, entries: Any, shared: Any = None) -> Any:
    """The plugins listed under one of the study's keys, by label."""
    built, builder = {}, Builder(loaded.surroundings)
    with loaded.place.at(key).blame():
        for label, (entry, position) in labelled(entries).items():
            with loaded.place.at(key, position).blame(f'{kind} "{label}"'):
                use, options = split_use(entry, kind)
                built[label] = (
                    builder.with_shared(kind, use, options, shared)
                    if shared
                    else builder.plugin(kind, use, options)
                )
    return built


def settings_of(loaded: Loaded) -> Settings:
    study = loaded.study
    scores = build_all(loaded, "score", "scores", study.scores)
    return Settings(study.level, study.test, scores, study.timeout)


def levels(loaded: Loaded) -> list[tuple[str, Point]]:
    """Each generator at each point of the grid that is not excluded."""
    study = loaded.study
    with loaded.place.blame():
        grid = points(study)
        found = [
            (label, point)
            for label in study.generators
            for point in grid
            if loaded.keep(label, point.shown, point.values.get("n"))
            if not is_excluded(study, {"generator": label, **point.values})
        ]
        if not found:
            raise InputError("every scenario is excluded", "exclude")
    return found


def resolve_cell(workshop: Resolver, law: Law, method: ResolvedEstimator) -> tuple[Any, list[str]]:
    """A method's estimands on a law, and what it resolved. Raises if they do not fit."""
    label = method.label
    handling = method.handling
    schema = method.handling.schema_of(law.source.schema)
    place = workshop.loaded.place.at("estimators", workshop.estimators[label][1])
    with place.blame(f'estimator "{label}" on generator "{law.label}"'):
        estimands = method.estimator.estimands(schema, handling.estimand)
        try:
            Request(estimands, known=law.known).check(estimands)
        except InputError as error:
            raise InputError(error.cause, "estimand") from None
        facts = method.estimator.describe(attrs.evolve(schema, estimands=law.known), estimands)
    shown = attrs.asdict(handling, recurse=False)
    shown |= {"estimand": ", ".join(estimands), "data": handling.data == "full" and "full"}
    return estimands, [*(f"{name}: {value}" for name, value in shown.items() if value), *facts]


def describe_law(law: Law) -> list[str]:
    roles = law.source.schema.roles
    named = {k: v if isinstance(v, str) else ", ".join(v) for k, v in roles.items() if v}
    return [*(f"{role}: {names}" for role, names in named.items()), *law.source.describe()]


class _Planner:
    def __init__(self, workshop: Resolver) -> None:
        self.workshop, self.loaded, self.study = workshop, workshop.loaded, workshop.loaded.study
        self.settings = settings_of(self.loaded)
        test = self.study.test
        self.shared_key = workshop.fingerprints.key(
            (self.study.level, test.value, test.alternative, self.settings.scores)
        )
        self.samples: dict[tuple[str, int], tuple[int, Sample]] = {}
        self.resolved: dict[str, dict[str, dict[str, None]]] = {"generators": {}, "estimators": {}}
        self.estimands: dict[tuple[ResolvedEstimator, str], tuple[str, ...]] = {}
        self.cells: dict[tuple[Law, ResolvedEstimator], tuple[str, tuple[str, ...]]] = {}

    def metrics(self) -> tuple[dict[str, Metric], dict[str, Any]]:
        study, place = self.study, self.loaded.place
        entries = study.metrics or default_entries(self.loaded.surroundings, "metric")
        with place.at("metrics").blame():
            written = {label: entry for label, (entry, _) in labelled(entries).items()}
        targets = study.replicates.mcse if isinstance(study.replicates, Precision) else {}
        for name in targets:
            known = [
                *written,
                *self.settings.scores,
                *default_entries(self.loaded.surroundings, "metric"),
            ]
            if name not in known:
                where = place.at("replicates", "mcse", name)
                raise InputError(f'no metric is called "{name}"{suggest(name, known)}', place=where)
        metrics = build_all(self.loaded, "metric", "metrics", entries)
        extra = [name for name in targets if name not in (*written, *self.settings.scores)]
        metrics |= build_all(self.loaded, "metric", "replicates", extra)
        written |= {name: name for name in extra}
        for label in [label for label in metrics if metrics[label].paired and not study.reference]:
            if study.metrics or label in targets:
                cause = f'metric "{label}" needs "reference:", the estimator to compare with'
                raise InputError(cause, place=place.at("metrics"))
            del metrics[label], written[label]
        return metrics, written

    def scenario(
        self, recipe: Recipe, point: Point, methods: list[tuple[ResolvedEstimator, dict[str, Any]]]
    ) -> tuple[int, ScenarioRecord]:
        law = self.workshop.law(recipe, point.values.get("n"))
        n = point.values.get("n", law.source.size)
        with law.blame():
            if n is None:
                raise InputError('the study needs "sample_sizes"')
            law.source.check(n)
            reads = [*recipe.data_reads, *(name for _, names in methods for name in names)]
            if clash := law.source.schema.columns.keys() & reads:
                raise InputError(f'"{clash.pop()}" is both a column and a factor; rename one')
            count = self._replicates(law)
        if (law.truth_key, n) not in self.samples:
            self.samples[law.truth_key, n] = len(self.samples), Sample(law, n, law.streams.child(n))
            self._record("generators", law.label, describe_law(law))
        position, sample = self.samples[law.truth_key, n]
        cells = {method.label: self._cell(sample, method) for method, _ in methods}
        keys = {label: cell.key for label, cell in cells.items()}
        estimands = {label: list(cell.estimands) for label, cell in cells.items()}
        settled = not isinstance(self.study.replicates, Precision)
        shown = dict(point.shown)
        record = ScenarioRecord(law.label, n, shown, law.truth_key, keys, estimands, count, settled)
        return position, record

    def _replicates(self, law: Law) -> int:
        wanted, most = self.study.replicates, law.source.replicates
        if most and (wanted.max if isinstance(wanted, Precision) else wanted or 0) > most:
            raise InputError(f"it holds only {most} replicates")
        return wanted.min if isinstance(wanted, Precision) else wanted or most or DEFAULT_REPLICATES

    def _cell(self, sample: Sample, method: ResolvedEstimator) -> Cell:
        law = sample.law
        if (law, method) not in self.cells:
            # Across a grid, most laws have the same columns and truths.
            if (alike := (method, law.shape)) not in self.estimands:
                self.estimands[alike], facts = resolve_cell(self.workshop, law, method)
                self._record("estimators", method.label, facts)
            estimands = self.estimands[alike]
            # Rows hold the truths that differ by replicate, and no others.
            declared = (law.truths[name] for name in law.declared)
            in_rows = any(isinstance(truth, ReplicateTruth) for truth in declared)
            in_rows |= any(name in law.own_truths for name in law.declared) or not estimands
            data_key = law.truth_key if in_rows else law.key
            self.cells[law, method] = digest(data_key, method.label, method.key), estimands
        key, estimands = self.cells[law, method]
        key = digest(key, sample.n, self.shared_key)
        return sample.cells.setdefault(key, Cell(key, method, estimands))

    def _record(self, kind: str, label: str, facts: list[str]) -> None:
        known = self.resolved[kind].setdefault(label, {})
        if len(known) < 16:
            known |= dict.fromkeys(facts)

    def hearings(self, recipes: list[Recipe], criteria: Mapping[str, Any]) -> list[CriterionTask]:
        found: dict[tuple[str, str], list[Recipe]] = {}
        for recipe in recipes:
            key, source = self.workshop.base(recipe)
            if source.genuine and source.genuine.test:
                found.setdefault((recipe.label, key), []).append(recipe)
        hearings = []
        for (generator, key), alike in found.items():
            source, reads = self.workshop.base(alike[0])[1], alike[0].data_reads
            varies = sum(label == generator for label, _ in found) > 1
            fixed = [k for k in reads if varies and all(x.data_reads[k] == reads[k] for x in alike)]
            setting = ", ".join(f"{name}={reads[name]}" for name in fixed)
            for label, (shared, criterion) in criteria.items():
                for size in shared.sizes or [None]:
                    name = digest(
                        self.study.seed,
                        key,
                        self.workshop.fingerprints.key(criterion),
                        size,
                        label,
                        environment(),
                    )
                    streams = self.workshop.streams("criteria", label, size)
                    hearings.append(
                        CriterionTask(
                            name, generator, setting, label, criterion, size, source, streams
                        )
                    )
        return hearings


def make_plan(workshop: Resolver) -> Plan:
    """Validate every option first, and only then prepare generators, which may be slow."""
    loaded, planner = workshop.loaded, _Planner(workshop)
    study, surroundings = loaded.study, loaded.surroundings
    metrics, written = planner.metrics()
    criteria = build_all(loaded, "criterion", "criteria", study.criteria or [], Sizes)
    grid = [
        (
            workshop.recipe(label, point.values),
            point,
            [workshop.method(name, point.values) for name in workshop.estimators],
        )
        for label, point in levels(loaded)
    ]
    sample_of, scenarios = map(list, zip(*(planner.scenario(*each) for each in grid)))
    if sum(each.replicates * len(each.cells) for each in scenarios) > MAX_FITS:
        cause = f"the study has over {MAX_FITS:,} fits, which is the limit"
        raise InputError(cause, place=loaded.place.at("replicates"))
    recipes = list(dict.fromkeys(recipe for recipe, _, _ in grid))
    samples = [sample for _, sample in planner.samples.values()]
    if study.criteria is None and any(
        s.law.source.genuine and s.law.source.genuine.test for s in samples
    ):
        entries = default_entries(surroundings, "criterion")
        criteria = build_all(loaded, "criterion", "criteria", entries, Sizes)
    registry = surroundings.registry
    uses = {label: split_use(entry, "metric")[0] for label, entry in written.items()}
    installed = {name for (k, name), x in registry.entries.items() if k == "metric" and x.origin}
    manifest = Manifest(
        loaded.title,
        scenarios,
        written,
        study.level,
        study.alpha,
        study.reference,
        aims=[study.aims] if isinstance(study.aims, str) and study.aims else list(study.aims),
        scores=list(planner.settings.scores),
        own_metrics=[label for label, use in uses.items() if use not in installed],
        timeout=study.timeout,
        null=study.test.value,
        figures=[{"name": "overlap", "caption": "Overlap.", "panels": overlap_panels(samples)}],
        default_estimand="ate",
        achieved={
            sample.law.truth_key: {name: list(pair) for name, pair in achieved.items()}
            for sample in samples
            if (achieved := sample.law.source.achieved())
        },
        resolved={
            kind: {label: list(facts) for label, facts in by_label.items()}
            for kind, by_label in planner.resolved.items()
        },
        study=dict(loaded.written),
        study_folder=str(surroundings.folder),
        versions={name: version(name) for name in ("simstudy", *LIBRARIES)},
        data={file.path: table.digest for file, table in surroundings.tables.items()},
    )
    program = Program(planner.settings, samples, planner.hearings(recipes, criteria))
    precision = study.replicates if isinstance(study.replicates, Precision) else None
    return Plan(program, manifest, sample_of, metrics, precision)
