"""Reading the manifests that earlier releases wrote. Their files are never changed."""

from __future__ import annotations

from typing import Any

FORMAT_VERSION = 2


def migrated(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """The fields of a manifest of that format version, as the current version has them."""
    if version < 2:
        fields = _from_version_1(fields)
    return fields


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not store what it took for granted about estimands and figures."""
    fields = dict(fields)
    caption = "Overlap: the true propensity in each arm."
    fields["figures"] = [{"name": "overlap", "caption": caption, "panels": fields.pop("overlap")}]
    fields["default_estimand"] = "ate"
    fields["null_values"] = {"risk_ratio": 1.0, "odds_ratio": 1.0}
    return fields
