"""A schema among the facts of a stored fit, which JSON must hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from simstudy.interfaces import Column, Schema


def schema_to_facts(schema: Schema) -> dict[str, Any]:
    """The facts `columns`, with `[kind, labels, incomplete]` for each, and `roles`."""
    columns = {
        name: [column.kind, list(column.labels), column.incomplete]
        for name, column in schema.columns.items()
    }
    return {"columns": columns, "roles": dict(schema.roles)}


def schema_from_facts(facts: Mapping[str, Any], latent: frozenset[str]) -> Schema:
    """The stored schema. `latent` names the hidden variables that the sampler can reveal."""
    columns = {
        name: Column(kind, tuple(labels), incomplete=incomplete)
        for name, (kind, labels, incomplete) in facts["columns"].items()
    }
    roles = facts["roles"] | {"covariates": tuple(facts["roles"]["covariates"])}
    return Schema(columns, roles, latent)
