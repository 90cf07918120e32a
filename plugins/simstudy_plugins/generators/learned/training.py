"""From a table to a fitted `autoregressive` generator or default `causal_vae`.

The two differ only in where the covariates come from. A fit stores the layout, the arrays
`node{i}.{weight}` of the i-th node's network, and the facts that `LearnedSampler` reads.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from simstudy.interfaces import Batch, Fitted, Streams
from simstudy_plugins.generators.learned.autoencoder import train_autoencoder
from simstudy_plugins.generators.learned.conditionals import conditional_jobs
from simstudy_plugins.generators.learned.corrections import (
    Corrections,
    fit_corrections,
    regressed_nodes,
)
from simstudy_plugins.generators.learned.jobs import require_device, run_in_parallel
from simstudy_plugins.generators.learned.layout import Layout, Node
from simstudy_plugins.generators.learned.network import Network
from simstudy_plugins.generators.learned.options import Device, Progress, Sizes
from simstudy_plugins.generators.learned.orders import Order
from simstudy_plugins.generators.learned.stored_schema import schema_to_facts
from simstudy_plugins.generators.learned.targeting import targeted_networks

#: Covariates come from a network each, from an autoencoder, or from resampling the table's rows.
CovariateModel: TypeAlias = Literal["autoregressive", "vae", "data"]

#: More rows than this would hardly change the corrections and the targeted shifts.
_TARGETING_ROWS = 20_000
#: A note names this many of the orders that are kept.
_MOST_LISTED = 10


def train(
    table: Batch,
    streams: Streams,
    progress: Progress,
    *,
    model: CovariateModel,
    sizes: Sizes,
    device: Device,
    latent: int = 0,
    tries: int = 1,
) -> Fitted:
    """Fit a table, which is a batch of one replicate. `latent` and `tries` are the VAE's."""
    require_device(device)
    layout = Layout.of(table)
    covariates = set(table.schema.covariates)
    covariate_nodes = [node for node in layout.nodes if node.column in covariates]
    regressed = regressed_nodes(layout, table.schema)
    conditional_nodes = [node for node in layout.nodes if node not in regressed]
    if model != "autoregressive":
        conditional_nodes = [node for node in conditional_nodes if node.column not in covariates]

    jobs = conditional_jobs(layout, conditional_nodes, table, sizes, device, streams)
    if model == "vae" and covariate_nodes:
        autoencoder_job = partial(
            train_autoencoder,
            layout,
            covariate_nodes,
            table,
            sizes=sizes,
            latent=latent,
            tries=tries,
            device=device,
            seed=streams.seed(),
        )
        jobs.append(autoencoder_job)
    networks: dict[Node, Network] = {}
    for job_networks in run_in_parallel(jobs, progress):
        networks.update(job_networks)

    rows = streams.generator().permutation(table.n)[:_TARGETING_ROWS]
    sample = layout.with_node_outcome(table.rows(rows[None]))
    with np.errstate(all="ignore"):
        networks, corrections = fit_corrections(layout, networks, sample)
        networks = targeted_networks(layout, networks, corrections, sample)
    return _as_fitted(table, layout, networks, corrections, model, latent)


def _as_fitted(
    table: Batch,
    layout: Layout,
    networks: Mapping[Node, Network],
    corrections: Corrections,
    model: CovariateModel,
    latent: int,
) -> Fitted:
    arrays, layout_facts = layout.to_stored()
    for node, network in networks.items():
        index = layout.nodes.index(node)
        arrays.update({f"node{index}.{name}": weight for name, weight in network.items()})
    if model == "data":
        for index, name in enumerate(table.schema.covariates):
            arrays[f"rows{index}"] = table[name][0]

    facts = {
        "model": model,
        "layout": layout_facts,
        "corrections": corrections.to_stored(),
        "latent": latent,
        "rows": table.n,
        "notes": _notes(layout),
    }
    return Fitted(arrays, facts | schema_to_facts(table.schema))


def _notes(layout: Layout) -> list[str]:
    """The relations between columns that the draws keep, and the orders that they may break."""
    kept = []
    for name, bounds in layout.bounds.items():
        kept += [str(Order(low, name)) for low in bounds.floors]
        kept += [str(Order(name, high)) for high in bounds.ceilings]
    if len(kept) > _MOST_LISTED:
        kept[_MOST_LISTED:] = [f"and {len(kept) - _MOST_LISTED} more"]
    relations = {
        "computed from other covariates": list(layout.derived),
        "orders kept": kept,
        "orders that draws may break": [str(order) for order in layout.unkept],
    }
    return [f"{heading}: {', '.join(items)}" for heading, items in relations.items() if items]
