"""Filling the templates. The style sheet, the script and the figures all go inside the page."""

from __future__ import annotations

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib import resources
from typing import TYPE_CHECKING

import jinja2

from simstudy.report.alerts import page_alerts, terminal_warnings
from simstudy.report.data import ReportData
from simstudy.report.findings import Claim, findings
from simstudy.report.page import design, tables
from simstudy.report.page.definitions import metric_definitions
from simstudy.report.paper import PaperTable
from simstudy.report.text_tables import main_tables
from simstudy.results.criteria import CRITERION_ALPHA
from simstudy.results.display import scenario_text
from simstudy.results.failures import MOST_GROUPS
from simstudy.results.table import DerivedTables

if TYPE_CHECKING:  # The summary in a notebook has no need of Matplotlib.
    from simstudy.report.figures import RenderedFigure


def notebook_html(data: ReportData, most: int) -> str:
    """The first `most` rows of the summary, the criteria, and any warnings."""
    template = _templates().get_template("notebook.html")
    return template.render(
        tables=main_tables(data, most).values(), warnings=terminal_warnings(data)
    )


def page_html(
    data: ReportData, figures: Sequence[RenderedFigure], paper_tables: Sequence[PaperTable]
) -> str:
    """The text of `report.html`, which shows the figures and links to the tables for a paper."""
    script = _file_text("page.js")
    study_findings = findings(data)
    template = _templates().get_template("page.html")
    return template.render(
        style=_file_text("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        manifest=data.manifest,
        criterion_alpha=CRITERION_ALPHA,
        design=design.design_phrases(data),
        alerts=page_alerts(data),
        findings=study_findings,
        details=_by_topic(study_findings.details),
        figures=_by_section(figures),
        define=partial(metric_definitions, data),
        type_one_error=tables.type_one_error(data),
        power=tables.power(data),
        performance=tables.performance(data),
        common=tables.common_performance(data),
        comparisons=tables.comparisons(data),
        convergence=tables.convergence(data),
        criteria=tables.criteria(data),
        factors=design.factors(data),
        generators=design.generators(data),
        adjustments=tables.adjustments(data),
        truths=tables.truths(data),
        estimators=design.estimators(data),
        failures=data.index.failures,
        most_failures=MOST_GROUPS,
        paper_tables=paper_tables,
        csv_files=[f"{name}.csv" for name in DerivedTables._fields if data.arrow(name).num_rows],
    )


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {
        "scenario_text": scenario_text,
        "base64": _base64,
        "block_yaml": design.block_yaml,
        "inline_yaml": design.inline_yaml,
    }
    return templates


def _file_text(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _by_topic(claims: Iterable[Claim]) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for claim in claims:
        texts[claim.topic].append(claim.text)
    return texts


def _by_section(figures: Iterable[RenderedFigure]) -> dict[str, list[RenderedFigure]]:
    """A section with no figure has an empty list."""
    by_section: dict[str, list[RenderedFigure]] = defaultdict(list)
    for figure in figures:
        by_section[figure.section].append(figure)
    return by_section
