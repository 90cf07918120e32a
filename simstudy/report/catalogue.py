"""The figures that a set of results calls for, by name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from simstudy.errors import InputError, suggest
from simstudy.report import performance_figures as performance
from simstudy.report import row_figures as rows
from simstudy.report.canvas import Sheet, styled
from simstudy.report.material import ReportData
from simstudy.report.performance_figures import Drawn
from simstudy.results.display import judged

_GRID = 4


def figure_makers(material: ReportData) -> dict[str, Callable[[], Drawn]]:
    """Each figure's name, and the function that draws it."""
    manifest, groups = material.manifest, performance.curves(material)
    makers: dict[str, Callable[[], Drawn]] = {}
    headline = [name for name in material.headline if material.having(name)]
    if any(len(cases) > 1 for cases in groups.values()):
        if len(groups) == 1:
            makers["metrics"] = partial(
                performance.against_n, material, [*manifest.metrics, *manifest.scores]
            )
        else:
            makers |= {
                f"{name}_by_n": partial(performance.against_n, material, [name])
                for name in headline
            }
    if (len(groups) or len(material.cases)) >= _GRID:
        makers |= {
            f"{name}_grid": partial(performance.heat_map, material, name)
            for name in headline
            if name not in ("model_se", "empirical_se")
        }
    makers |= {
        "lollipop": partial(performance.lollipop, material),
        "zip": partial(rows.zip_plot, material),
        "distribution": partial(rows.distributions, material),
        "scatter": partial(rows.scatter, material),
        "calibration": partial(rows.calibration, material),
    }
    for figure in manifest.figures:
        makers[figure["name"]] = partial(rows.stored, figure["panels"], figure["caption"])
    # Of a criterion's sizes, the last is drawn.
    for verdict in manifest.criteria:
        name = judged(verdict)
        caption = f"{verdict['criterion']} for {name}, with {verdict['size']} synthetic rows."
        makers[f"criteria_{name}_{verdict['criterion']}"] = partial(
            rows.stored, verdict["panels"], caption
        )
    return makers


def file_names(names: list[str]) -> list[str]:
    """Safe on any system, and distinct."""
    safe = [re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:60] or "figure" for name in names]
    return [name if name not in safe[:i] else f"{name}_{i}" for i, name in enumerate(safe)]


def draw(maker: Callable[[], Drawn]) -> Drawn:
    with styled(), np.errstate(all="ignore"):
        return maker()


def one_figure(material: ReportData, name: str) -> Sheet:
    found = figure_makers(material)
    makers = dict(zip(file_names(list(found)), found.values()))
    has_sizes = bool(performance.curves(material))
    for metric in (*material.manifest.metrics, *material.manifest.scores):
        makers[f"{metric}_grid"] = partial(performance.heat_map, material, metric)
        makers[metric] = (
            partial(performance.against_n, material, [metric])
            if has_sizes
            else makers[f"{metric}_grid"]
        )
    if name not in makers:
        raise InputError(f'there is no figure or metric "{name}"{suggest(name, makers)}')
    if (drawn := draw(makers[name])) is None:
        raise InputError(f'these results have nothing to show for "{name}"')
    return drawn[0]
