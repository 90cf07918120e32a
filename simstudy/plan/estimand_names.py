"""What an estimand's name stands for: `ate`, `ate[high]` or `survival_difference(36)`."""

from __future__ import annotations

import re
from collections.abc import Mapping

import attrs

from simstudy.data.schema import as_number
from simstudy.interfaces import Estimand

_WITH_ARM = re.compile(r"([^\[]+)\[(.+)\]", re.DOTALL)
_WITH_ARGUMENT = re.compile(r"(\w+)\((.+)\)")


def described_estimand(name: str, described: Mapping[str, Estimand]) -> Estimand | None:
    """The estimand of this name, which may add an argument or an arm to one in `described`."""
    if name in described:
        return described[name]
    estimand = None
    if match := _WITH_ARM.fullmatch(name):
        general = described_estimand(match[1], described)
        estimand = general and general.of_arm(match[2])
    elif (match := _WITH_ARGUMENT.fullmatch(name)) and match[1] in described:
        argument = as_number(match[2])
        estimand = None if argument is None else described[match[1]].at(argument)
    return estimand and attrs.evolve(estimand, name=name)


def takes_arm(name: str, described: Mapping[str, Estimand]) -> bool:
    """Whether an arm after this name would change its meaning, as it does that of `ate`."""
    estimand = described_estimand(name, described)
    if estimand is None or _WITH_ARM.fullmatch(name):
        return False
    return estimand.of_arm("any") not in (None, estimand)
