"""From a table to a fitted `autoregressive` generator or default `causal_vae`."""

from __future__ import annotations

from functools import partial

import numpy as np

from simstudy.interfaces import Array, Batch, Fitted, Streams
from simstudy_plugins.generators.learned.conditionals import Networks, conditional_jobs
from simstudy_plugins.generators.learned.heads import Mixture, forward
from simstudy_plugins.generators.learned.layout import Layout
from simstudy_plugins.generators.learned.optimiser import check_device, side_by_side
from simstudy_plugins.generators.learned.options import Report, Sizes, schema_facts
from simstudy_plugins.generators.learned.variational import train_covariates

_TARGETED_ROWS = 20_000
_LEAST_PROPENSITY = 0.025


def train(
    table: Batch,
    model: str,
    sizes: Sizes,
    streams: Streams,
    report: Report,
    latent: int = 0,
    tries: int = 1,
) -> Fitted:
    """`model` says where covariates come from: `autoregressive`, `vae` or `data`."""
    check_device(sizes.device)
    layout, covariates = Layout.of(table), table.schema.covariates
    own = [i for i, node in enumerate(layout.nodes) if node.column in covariates]
    positions = [i for i in range(len(layout.nodes)) if model == "autoregressive" or i not in own]
    jobs = conditional_jobs(layout, positions, table, sizes, streams)
    if model == "vae" and own:
        jobs.append(
            partial(train_covariates, layout, own, table, sizes, latent, tries, streams.seed())
        )
    networks = {i: each for found in side_by_side(jobs, report) for i, each in found.items()}
    with np.errstate(all="ignore"):
        _target(
            layout,
            networks,
            table.rows(streams.generator().permutation(table.n)[None, :_TARGETED_ROWS]),
        )
    arrays, facts = layout.stored()
    arrays |= {
        f"node{i}.{name}": x for i, weights in networks.items() for name, x in weights.items()
    }
    if model == "data":
        arrays |= {f"rows{i}": table[name][0] for i, name in enumerate(covariates)}
    notes = [f"computed from other covariates: {', '.join(layout.derived)}"] * bool(layout.derived)
    facts = {"model": model, "layout": facts, "latent": latent, "rows": table.n, "notes": notes}
    return Fitted(arrays, facts | schema_facts(table.schema))


def _target(layout: Layout, networks: Networks, table: Batch) -> None:
    """Undo the shrinkage of the share treated and of the effect, which early stopping leaves.

    The treatment's score is shifted until its residuals average 0. The outcome's is shifted in
    each arm until its inverse-weighted residuals do, so that the ATE is a doubly robust
    estimate of the table's, as in TMLE.
    """
    roles = table.schema.roles
    if "treatment" not in roles:
        return
    found = {node.column: i for i, node in enumerate(layout.nodes) if not node.is_gap}
    inputs, treatment = layout.encode(table.columns, table.shape), table.role("treatment")

    def shift(name: str, weights: Array) -> tuple[float, Array]:
        from scipy.optimize import brentq

        mixture = Mixture.of(forward(networks[found[name]], inputs))
        marginal = layout.nodes[found[name]].marginal
        weights = np.where(np.isnan(table[name]), 0, weights)

        def means(by: float) -> Array:
            return Mixture(mixture.weights, mixture.locations + by, mixture.sds).mean(marginal)

        def residual(by: float) -> float:
            return float(np.nansum(weights * (table[name] - means(by))))

        by = brentq(residual, -3, 3, xtol=1e-7) if residual(-3) > 0 > residual(3) else 0.0
        return by, means(by)

    def add(name: str, part: str, column: int, amount: float) -> None:
        values = networks[found[name]][part] = networks[found[name]][part].copy()
        values[len(values) // 3 : 2 * len(values) // 3, column] += amount

    by, propensity = shift(roles["treatment"], 1.0)
    add(roles["treatment"], "b3", 0, by)
    if "outcome" in roles:
        chances = np.maximum([1 - propensity, propensity], _LEAST_PROPENSITY)
        control, treated = (
            shift(roles["outcome"], (treatment == arm) / chances[arm])[0] for arm in (0, 1)
        )
        # The treatment's input is centred, so it is minus the share treated in the control arm.
        add(roles["outcome"], "skip", -1, treated - control)
        add(roles["outcome"], "b3", 0, control - (treated - control) * inputs[0, -1].min())
