"""A study's design for the page: its factors, and the options that go with each level."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import yaml

from simstudy.report.data import ReportData
from simstudy.report.page.layout import Column, PageTable
from simstudy.report.text_tables import cut_notice
from simstudy.results.display import label_text
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.spec.sharing import shareable

#: Past so many, a factor's levels are counted and not listed.
_MOST_LEVELS = 100
#: The most rows in the table of one generator's or estimator's options.
_MOST_VARIANTS = 500


class Factor(NamedTuple):
    """A factor, or the sample size.

    Attributes:
        name: Its name.
        levels: What each level stands for, by its label. Empty for a level that is its own value.
        level_count: How many levels it has, listed or not.
    """

    name: str
    levels: dict[str, str]
    level_count: int


class Declaration(NamedTuple):
    """A generator or an estimator.

    Attributes:
        label: Its label.
        plugin: The name of its plugin. Empty for fits that were made elsewhere.
        facts: What was resolved about it, at every level of the factors.
        factors: The factors that it reads.
        by_level: What differs between their levels.
        options: The options that the study gives it.
    """

    label: str
    plugin: str = ""
    facts: Sequence[str] = ()
    factors: Sequence[str] = ()
    by_level: PageTable | None = None
    options: Mapping[str, Any] = MappingProxyType({})


def design_phrases(data: ReportData) -> list[str]:
    """As in `6 estimators`, `4 scenarios, by n, models` and `2,000 replicates each`."""
    scenarios = data.manifest.scenarios
    if not data.estimators:
        return []
    varied = [name for name, levels in _levels(data.manifest).items() if len(levels) > 1]
    grid = _counted(len(scenarios), "scenario")
    if varied:
        grid += f", by {', '.join(varied)}"
    counts = [scenario.replicates for scenario in scenarios]
    replicates = _counted(max(counts), "replicate")
    if min(counts) < max(counts):
        replicates = f"{min(counts):,} to {replicates}"
    if len(scenarios) > 1:
        replicates += " each"
    return [_counted(len(data.estimators), "estimator"), grid, replicates]


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def factors(data: ReportData) -> list[Factor]:
    """The sample size and each factor, with the values that a labelled level sets."""
    listed = []
    for name, levels in _levels(data.manifest).items():
        if name == "generator":
            continue
        meanings = {
            label_text(level): _meaning(data.manifest, name, level)
            for level in levels[:_MOST_LEVELS]
        }
        listed.append(Factor(name, meanings, len(levels)))
    return listed


def _levels(manifest: Manifest) -> dict[str, list[Any]]:
    """The values that the generator, n and each factor take, where they have any."""
    scenario_keys = [scenario.keys for scenario in manifest.scenarios]
    levels = {
        name: list(dict.fromkeys(keys[name] for keys in scenario_keys if keys[name] is not None))
        for name in manifest.key_names
        if name not in manifest.bundled
    }
    return {name: values for name, values in levels.items() if values}


def _meaning(manifest: Manifest, factor: str, level: object) -> str:
    written = _labelled_levels(manifest, factor).get(str(level))
    if isinstance(written, Mapping):
        return "; ".join(f"{name}: {_value_text(value)}" for name, value in written.items())
    return "" if written is None else _value_text(written)


def _labelled_levels(manifest: Manifest, factor: str) -> dict[str, Any]:
    """A factor's levels as they were written, by label. Empty if they were written as a list."""
    written = (manifest.study.get("factors") or {}).get(factor)
    return {str(label): x for label, x in written.items()} if isinstance(written, Mapping) else {}


def generators(data: ReportData) -> list[Declaration]:
    """Each generator that the study declares."""
    return list(_declarations(data.manifest, "generators"))


def estimators(data: ReportData) -> list[Declaration]:
    """Each estimator. Of fits that were made elsewhere, only the labels are known."""
    declared = list(_declarations(data.manifest, "estimators"))
    return declared or [Declaration(label) for label in data.estimators]


def _declarations(manifest: Manifest, kind: str) -> Iterator[Declaration]:
    entries = manifest.study.get(kind) or {}
    if not isinstance(entries, Mapping):  # Plugins that are only listed are named by their labels.
        entries = {}
    setters = _setters(manifest)
    for number, (label, all_facts) in enumerate(manifest.resolved.get(kind, {}).items(), start=1):
        entry = shareable(entries.get(label) or label)
        variants = manifest.variants.get(kind, {}).get(label, [{"levels": {}, "facts": all_facts}])
        reader = _FactorReader(manifest, setters, entry, variants)
        scenarios = [x for x in manifest.scenarios if kind == "estimators" or x.generator == label]
        options = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
        yield Declaration(
            label,
            str(options.pop("use", "")),
            reader.common_facts,
            reader.factors,
            reader.table(f"{kind}-{number}", label, scenarios),
            options,
        )


def _setters(manifest: Manifest) -> dict[str, str]:
    """The factor that sets each name: itself, or the one whose levels bundle it."""
    setters: dict[str, str] = {}
    for factor in manifest.study.get("factors") or {}:
        for written in _labelled_levels(manifest, factor).values():
            if isinstance(written, Mapping):
                setters |= dict.fromkeys(written, factor)
        setters[factor] = factor
    return {"n": "n", **setters}


class _FactorReader:
    """How one generator or estimator depends on the factors.

    Args:
        manifest: The study's manifest.
        setters: The factor that sets each name.
        entry: The plugin's entry in the study.
        variants: What it resolved at each level, as in `Manifest.variants`.
    """

    def __init__(
        self,
        manifest: Manifest,
        setters: Mapping[str, str],
        entry: object,
        variants: Sequence[Mapping[str, Any]],
    ) -> None:
        self._manifest = manifest
        self._setters = setters
        #: The name that gives each option its value. In an expression, a name stands for itself.
        self._options = {
            path: value[1:]
            for path, value in _leaves(entry)
            if isinstance(value, str) and value.startswith("$") and value[1:] in setters
        }
        read = dict.fromkeys(name for x in variants for name in x["levels"] if name in setters)
        for name in read:
            is_labelled = bool(_labelled_levels(manifest, setters[name]))
            if is_labelled and name not in self._options.values():
                self._options[name] = name
        self.factors = self._factors_that_set([*read, *self._options.values()])
        self.common_facts = [
            fact for fact in variants[0]["facts"] if all(fact in x["facts"] for x in variants)
        ]
        self._unusual_variants = [x for x in variants if len(x["facts"]) > len(self.common_facts)]

    def table(self, name: str, label: str, scenarios: Iterable[ScenarioRecord]) -> PageTable | None:
        """A row for each combination of the levels that matter. None if they change no option."""
        factors = self.factors
        if not self._unusual_variants:
            factors = self._factors_that_set(self._options.values())
        if not factors:
            return None
        by_levels = {tuple(label_text(x.keys[name]) for name in factors): x for x in scenarios}
        body = [
            [*levels, "; ".join(self._phrases(scenario.keys))]
            for levels, scenario in list(by_levels.items())[:_MOST_VARIANTS]
        ]
        columns = [*(Column(factor, "label") for factor in factors), Column("options", "text")]
        selection = cut_notice(len(body), len(by_levels), "manifest.json")
        return PageTable(name, f"Options of {label}", columns, body, selection=selection)

    def _factors_that_set(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self._setters[name] for name in names))

    def _phrases(self, keys: Mapping[str, Any]) -> list[str]:
        """The options that the factors fill in, and whatever else is resolved only here."""
        phrases = [
            f"{path}: {_value_text(self._value(name, keys))}"
            for path, name in self._options.items()
        ]
        for variant in self._unusual_variants:
            if variant["levels"].items() <= keys.items():
                phrases += [fact for fact in variant["facts"] if fact not in self.common_facts]
                break
        return list(dict.fromkeys(phrases))

    def _value(self, name: str, keys: Mapping[str, Any]) -> object:
        """What a name stands for in the scenario with these keys."""
        factor = self._setters[name]
        level = keys[factor]
        written = _labelled_levels(self._manifest, factor).get(str(level), level)
        return written.get(name, level) if isinstance(written, Mapping) else written


def _leaves(entry: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each plain value in an entry, with the keys that lead to it, as in `adjust.ate`."""
    if isinstance(entry, Mapping):
        for key, value in entry.items():
            yield from _leaves(value, f"{path}.{key}" if path else str(key))
    elif isinstance(entry, list):
        for position, value in enumerate(entry):
            yield from _leaves(value, f"{path}[{position}]")
    else:
        yield path or "use", entry


def _value_text(value: object) -> str:
    """A list has commas and no brackets, as in the phrases that say what was resolved."""
    if isinstance(value, list):
        return ", ".join(map(inline_yaml, value)) or "none"
    return inline_yaml(value)


def inline_yaml(value: object) -> str:
    """A value as YAML on one line. Text is left as it is."""
    if isinstance(value, str):
        return value
    text = yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True)
    return " ".join(text.removesuffix("...\n").split())  # That mark follows a bare scalar.


class _Dumper(yaml.SafeDumper):
    """Writes mappings a key to a line, and lists on one line."""

    def represent_sequence(
        self, tag: str, sequence: Iterable[Any], flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)


def block_yaml(options: Mapping[str, Any]) -> str:
    """Options as YAML, with a key to a line."""
    return yaml.dump(options, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=90)
