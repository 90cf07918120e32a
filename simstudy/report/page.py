"""`report.html`, and the figures and tables beside it."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import attrs
import jinja2
import numpy as np
import yaml

from simstudy.report import typeset
from simstudy.report.findings import alerts, findings
from simstudy.report.material import Case, ReportData, TextTable
from simstudy.results.display import label_text, rounded, scenario_text
from simstudy.results.index import REPORT
from simstudy.tables.atomic import write_whole

_PAGE_ROWS, _FILE_ROWS = 600, 5000


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("simstudy.report", ".")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def notebook_html(material: ReportData, most: int) -> str:
    return (
        _templates()
        .get_template("tables.html")
        .render(tables=material.tables(most), notes=material.notes())
    )


def write_report(material: ReportData) -> None:
    from simstudy.report.catalogue import draw, figure_makers, file_names

    files: dict[str, bytes | str] = {}
    makers, figures = figure_makers(material), []
    for name, maker in zip(file_names(list(makers)), makers.values()):
        if drawn := draw(maker):
            files[f"figures/{name}.pdf"] = drawn[0].export("pdf")
            image = base64.b64encode(drawn[0].export("svg")).decode()
            figures.append(
                {
                    "name": name,
                    "image": image,
                    "caption": drawn[1],
                    "about_data": name.startswith("criteria_")
                    or any(name == x["name"] for x in material.manifest.figures),
                }
            )
    for table, _ in material.tables(_FILE_ROWS):
        name = (
            "criteria"
            if "criterion" in table[0][: table[2]] and "statistic" in table[0]
            else "summary"
        )
        note = material.gaps()[0] if material.state.partial else ""
        files[f"tables/{name}.tex"] = f"% {note}\n" * bool(note) + typeset.latex(*table)
        files[f"tables/{name}.md"] = f"{note}\n\n" * bool(note) + typeset.markdown(*table)
    files[REPORT] = (
        _templates().get_template("page.html").render(_content(material), figures=figures)
    )
    material.state.save_report(material.folder, files)
    for name, content in files.items():
        write_whole(material.folder / name, content)


def _content(material: ReportData) -> dict[str, Any]:
    manifest = material.manifest
    study = json.loads(manifest.text())["study"]
    counts = sorted({each.replicates for each in manifest.scenarios})
    keys = [each.keys for each in manifest.scenarios]
    levels = {
        name: list(dict.fromkeys(label_text(x[name]) for x in keys))
        for name in (keys[0] if keys else ())
    }

    def declared(kind: str) -> list[tuple[str, list[str], str]]:
        entries = study.get(kind) if isinstance(study.get(kind), dict) else {}
        return [
            (
                label,
                facts,
                _as_yaml(entries.get(label) or label),
            )
            for label, facts in manifest.resolved.get(kind, {}).items()
        ]

    *_, criteria = material.tables(1) if manifest.criteria else [None]
    return {
        "manifest": manifest,
        "alerts": alerts(material),
        "findings": findings(material),
        "replicates": " to ".join(f"{x:,}" for x in dict.fromkeys(counts[:1] + counts[-1:])),
        "levels": {name: shown for name, shown in levels.items() if shown not in ([""], ["None"])},
        "generators": declared("generators"),
        "estimators": declared("estimators") or [(label, [], "") for label in material.estimators],
        "criteria": criteria,
        "truths": _truths(material),
        "adjustments": _plain(material.table("adjustments", _PAGE_ROWS), 2),
        "summary": material.summary_table("summary", _PAGE_ROWS),
        "common": material.summary_table("summary_common", _PAGE_ROWS),
        "comparisons": _measured(material.table("comparisons", _PAGE_ROWS), "value", "difference"),
        "convergence": _measured(material.table("convergence", _PAGE_ROWS), "rate", "rate"),
        "troubles": [
            attrs.asdict(x) | {"first": scenario_text(x.first)} for x in material.state.failures
        ],
    }


class _Dumper(yaml.SafeDumper):
    """Mappings a key to a line, and lists on one."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def _as_yaml(entry: Any) -> str:
    text = yaml.dump(entry, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return text.removesuffix("...\n")


def _plain(rows: Sequence[dict[str, Any]], numbers: int) -> TextTable:
    """Without the leading columns that never vary."""
    header = list(rows[0]) if rows else []
    header = [
        k
        for k in header
        if k not in ("generator", "n", "estimand", "partial") or len({x[k] for x in rows}) > 1
    ]
    body = [
        [
            f"{row[k]:.5g}" if isinstance(row[k], float) else "" if row[k] is None else str(row[k])
            for k in header
        ]
        for row in rows
    ]
    return header, body, len(header) - numbers


def _measured(rows: Sequence[dict[str, Any]], column: str, title: str) -> TextTable:
    dropped = (column, "mcse", "used", "sizes")
    return _plain(
        [
            {k: v for k, v in x.items() if k not in dropped}
            | {title: rounded(x[column], x["mcse"])}
            for x in rows
        ],
        1,
    )


def _truths(material: ReportData) -> tuple[TextTable, str]:
    cases = {}
    for case in material.cases:
        setting = scenario_text({k: v for k, v in case.scenario.keys.items() if k != "n"})
        cases[case.estimand, setting, case.scenario.law] = case
    rows = [
        [estimand, setting, _truth(material, case)]
        for (estimand, setting, _), case in list(cases.items())[:_PAGE_ROWS]
    ]
    caption = "Brackets hold the standard error of a truth that is computed."
    if len(cases) > len(rows):
        caption += f" These are the first {len(rows)}; estimates.parquet has them all."
    return (["estimand", "law", "truth"], rows, 2), caption


def _truth(material: ReportData, case: Case) -> str:
    if known := material.manifest.truths.get(case.scenario.law, {}).get(case.estimand):
        return rounded(*known) if known[1] else f"{known[0]:.10g}"
    is_given = any(np.isfinite(rows.truth).any() for rows in material.fits(case, 20).values())
    return "given with each replicate" if is_given else "not known"
