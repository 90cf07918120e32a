"""The results as HTML: the report's page, and the summary in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import yaml

from simstudy.report import text_tables
from simstudy.report.alerts import page_alerts, terminal_warnings
from simstudy.report.data import ReportData
from simstudy.report.findings import findings
from simstudy.results.display import label_text, scenario_text
from simstudy.results.manifest import Manifest
from simstudy.spec.sharing import shareable

_MOST_ROWS = 600


class PageFigure(NamedTuple):
    """A figure on the page. One that is `about_data` goes with the data-generating mechanisms."""

    name: str
    svg_base64: str
    caption: str
    about_data: bool


class _Declaration(NamedTuple):
    """A generator or estimator: what was resolved about it, and its entry in the study as YAML."""

    label: str
    facts: list[str]
    yaml: str


def notebook_html(data: ReportData, most: int) -> str:
    """The first `most` rows of the summary, the criteria, and any warnings."""
    template = _templates().get_template("tables.html")
    tables = text_tables.main_tables(data, most).values()
    return template.render(tables=tables, warnings=terminal_warnings(data))


def page_html(data: ReportData, figures: Sequence[PageFigure]) -> str:
    """The text of `report.html`."""
    manifest = data.manifest
    study = manifest.study
    estimators = _declarations(manifest, study, "estimators")
    if not estimators:  # The fits were made elsewhere.
        estimators = [_Declaration(label, [], "") for label in data.estimators]
    template = _templates().get_template("page.html")
    return template.render(
        manifest=manifest,
        replicates=_replicates_text(manifest),
        alerts=page_alerts(data),
        findings=findings(data),
        has_refits=data.manifest.has_refits,
        factor_values=_factor_values(data),
        generators=_declarations(manifest, study, "generators"),
        estimators=estimators,
        adjustments=text_tables.adjustments_table(data, _MOST_ROWS),
        criteria=text_tables.criteria_table(data),
        truths=text_tables.truths_table(data, _MOST_ROWS),
        summary=text_tables.summary_table(data, "summary", _MOST_ROWS),
        common=text_tables.summary_table(data, "summary_common", _MOST_ROWS),
        comparisons=text_tables.comparisons_table(data, _MOST_ROWS),
        convergence=text_tables.convergence_table(data, _MOST_ROWS),
        figures=figures,
        failures=data.index.failures,
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("simstudy.report", ".")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters["scenario_text"] = scenario_text
    return templates


def _replicates_text(manifest: Manifest) -> str:
    """`1,000`, or `200 to 1,000` if the scenarios differ."""
    counts = [scenario.replicates for scenario in manifest.scenarios]
    fewest, most = min(counts, default=0), max(counts, default=0)
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _factor_values(data: ReportData) -> dict[str, list[str]]:
    """The values that the generator, n and each factor take, where they have any."""
    scenario_keys = [scenario.keys for scenario in data.manifest.scenarios]
    factor_values = {}
    for name in data.key_names:
        values = [keys[name] for keys in scenario_keys]
        if any(value not in (None, "") for value in values):
            factor_values[name] = list(dict.fromkeys(map(label_text, values)))
    return factor_values


def _declarations(manifest: Manifest, study: dict[str, Any], section: str) -> list[_Declaration]:
    entries = study.get(section)
    if not isinstance(entries, dict):  # Plugins that are only listed are shown by their labels.
        entries = {}
    return [
        _Declaration(label, facts, _as_yaml(shareable(entries.get(label) or label)))
        for label, facts in manifest.resolved.get(section, {}).items()
    ]


class _Dumper(yaml.SafeDumper):
    """Writes mappings a key to a line, and lists on one line."""

    def represent_sequence(
        self, tag: str, sequence: Iterable[Any], flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)


def _as_yaml(entry: object) -> str:
    text = yaml.dump(entry, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return text.removesuffix("...\n")  # YAML's end-of-document mark follows a bare scalar.
