"""Reading what earlier releases wrote. Their manifests and stored fits are never changed."""

from __future__ import annotations

import hashlib
from typing import Any

#: Version 3 only adds to 2: the ranking, and the manifest's `variants`, `definitions` and `tables`.
FORMAT_VERSION = 3

_FAILED_IN_VERSION_1 = "failed: "
_INDEX_NAMES_SINCE_VERSION_1 = {
    "rows": "rows_key",
    "metrics": "metrics_key",
    "done": "fits_done",
    "total": "fits_total",
    "troubles": "failures",
    "notes": "warnings",
    "files": "tables",
}


def migrated_manifest(fields: dict[str, Any], version: int) -> dict[str, Any]:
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
    fields["criteria"] = [_criterion_from_version_1(result) for result in fields["criteria"]]
    return fields


def _criterion_from_version_1(result: dict[str, Any]) -> dict[str, Any]:
    """Version 1 stored a criterion that raised as one finding, named "failed: <cause>"."""
    match result["findings"]:
        case [{"statistic": str(name)}] if name.startswith(_FAILED_IN_VERSION_1):
            cause = name.removeprefix(_FAILED_IN_VERSION_1) or "an exception with no message"
            return result | {"findings": [], "failure": cause}
    return result | {"failure": ""}


def migrated_index(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `DerivedIndex` of any version, under their current names."""
    return {_INDEX_NAMES_SINCE_VERSION_1.get(name, name): fields[name] for name in fields}


def version_1_rows_key(manifest_text: str, part_names: list[str]) -> str:
    """The key by which version 1 recorded that its tables show this manifest and these parts."""
    return hashlib.sha256(repr((manifest_text, part_names)).encode()).hexdigest()[:24]
