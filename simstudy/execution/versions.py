"""The software that a worker on another machine must share with the run."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable, Mapping

from simstudy.errors import InputError
from simstudy.plugins.keys.built_in import BUILT_INS, CORE
from simstudy.plugins.keys.hashes import digest
from simstudy.plugins.keys.libraries import source_digest, version

_ALWAYS_USED = ("numpy", "scipy")
_SOURCE_DIGITS = 8


def versions_here(libraries: Iterable[str]) -> dict[str, str]:
    """The versions of Python, simstudy, NumPy, SciPy, and those of these libraries that pip has."""
    source = digest(source_digest(CORE), source_digest(BUILT_INS))[:_SOURCE_DIGITS]
    versions = {name: version(name) for name in [*_ALWAYS_USED, *libraries]}
    return {
        **{name: number for name, number in versions.items() if number},
        # Pickled code runs on any Python with the same first two numbers, and on no other.
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "simstudy": f"with source {source}",
    }


def require_versions(wanted: Mapping[str, str]) -> None:
    """On a worker: raise `InputError` unless it has what `versions_here` gave for the run."""
    here = versions_here(wanted)
    differences = []
    for name, number in wanted.items():
        if name not in here:
            differences.append(f"no {name}, where the run has {number}")
        elif here[name] != number:
            differences.append(f"{name} {here[name]}, where the run has {number}")
    if differences:
        raise InputError(
            f"the worker on {platform.node()} has {'; '.join(differences)}. "
            "Install the same versions everywhere, since results are keyed by them"
        )
