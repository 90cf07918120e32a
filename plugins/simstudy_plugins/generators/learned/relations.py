"""Covariates that determine one another. A network would only approximate these rules."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.interfaces import Array, Batch
from simstudy_plugins.generators.learned.marginal import decimals_of

#: A rule is believed only if chance would give it with a log-probability under this.
_EVIDENCE = -10.0
_SEARCHED_ROWS = 2000
_MOST_LEVELS = 300

Rule = dict[str, Any]


def _codes(values: Array) -> tuple[Array, Array]:
    """Distinct values, with NaN as one of them, and each row's position among them."""
    return np.unique(values, return_inverse=True)


def _plain(values: Array) -> list[float | None]:
    return [None if math.isnan(x) else x for x in values.tolist()]


def _constant_given(source: Array, target: Array) -> tuple[Array, Array, Array]:
    """For each code of `source`: a code of `target`, whether it is the only one, and the
    log-probability of that by chance."""
    counts, example = np.bincount(source), np.zeros(source.max() + 1, dtype=np.intp)
    example[source] = target
    is_constant = np.bincount(source, example[source] != target) == 0
    return (
        example,
        is_constant,
        (counts - 1) * np.log(np.bincount(target)[example].clip(1) / len(target)),
    )


def derived_columns(table: Batch, names: Sequence[str]) -> dict[str, Rule]:
    """The covariates that are functions of others, in an order in which they can be computed."""
    types, rules = table.schema.columns, {}
    coded = {name: _codes(table[name][0]) for name in names}
    free = sorted(names, key=lambda name: -len(coded[name][0]))
    for target in free[::-1]:
        others = [name for name in free if name != target]
        ordered = [k for k in others if not types[k].incomplete and not types[k].labels]
        found = (
            _lookup(
                coded[name],
                coded[target],
                name,
                name in ordered and not types[target].labels and not types[target].incomplete,
            )
            for name in others
        )
        rule = next(filter(None, found), None) if len(coded[target][0]) > 1 else None
        if rule:
            rules[target] = rule
            free.remove(target)
    numeric = [k for k in names if k in free and not types[k].labels and not types[k].incomplete]
    for logs in (False, True):
        usable = [k for k in numeric if k not in rules and (not logs or table[k].min() > 0)]
        rules |= _identities(table, usable, logs)
    return dict(reversed(rules.items()))


def _lookup(
    source: tuple[Array, Array], target: tuple[Array, Array], name: str, is_ordered: bool
) -> Rule | None:
    """One column as a function of another: a table of its few values, or a monotone curve."""
    if len(source[0]) < len(target[0]):
        return None
    for rows in (slice(_SEARCHED_ROWS // 10), slice(None)):
        example, is_constant, chance = _constant_given(source[1][rows], target[1][rows])
        if not is_constant.all():
            return None
    steps = np.diff(example)
    is_monotone = is_ordered and ((steps >= 0).all() or (steps <= 0).all()) and len(steps) > 10
    if not is_monotone and (chance.sum() > 3 * _EVIDENCE or len(source[0]) > _MOST_LEVELS):
        return None
    is_smooth = bool(is_monotone and len(target[0]) > len(source[0]) / 2)
    rule = {"source": name, "keys": _plain(source[0]), "values": _plain(target[0][example])}
    return rule | {"smooth": is_smooth, "decimals": decimals_of(target[0]) if is_smooth else None}


def _identities(table: Batch, names: list[str], logs: bool) -> dict[str, Rule]:
    """Columns that are linear in earlier ones, or in their logarithms, up to their rounding."""
    rules: dict[str, Rule] = {}
    if len(names) < 2 or table.n < len(names) + 20:
        return rules
    raw = table.matrix(names)[0].T
    values = np.log(raw) if logs else raw
    centre, sd = values.mean(axis=0), values.std(axis=0) + 1e-300
    standard = (values - centre) / sd
    gram, kept = standard.T @ standard / table.n, [0]
    for index in range(1, len(names)):
        slopes = np.linalg.lstsq(gram[np.ix_(kept, kept)], gram[kept, index], rcond=1e-12)[0]
        if gram[index, index] and gram[index, index] - slopes @ gram[kept, index] < 1e-3:
            inputs = [k for k, slope in zip(kept, slopes) if abs(slope) > 1e-3]
            slopes = np.linalg.lstsq(standard[:, inputs], standard[:, index], rcond=None)[0]
            slopes = slopes * sd[index] / sd[inputs]
            rule = {
                "slopes": {names[k]: slope for k, slope in zip(inputs, slopes.tolist())},
                "intercept": float(centre[index] - slopes @ centre[inputs]),
                "logs": logs,
                "decimals": (decimals := decimals_of(raw[:, index])),
            }
            error = derive(rule, {names[k]: raw[:, k] for k in inputs}) - raw[:, index]
            allowed = 1e-5 * raw[:, index].std() + (
                0 if decimals is None else 1.001 * 10.0**-decimals
            )
            if np.abs(error).max() <= allowed:
                rules[names[index]] = rule
                continue
        kept.append(index)
    return rules


def derive(rule: Rule, columns: Mapping[str, Array]) -> Array:
    if "slopes" in rule:
        scale = np.log if rule["logs"] else np.asarray
        total = rule["intercept"] + sum(x * scale(columns[k]) for k, x in rule["slopes"].items())
        found = np.exp(total) if rule["logs"] else total
    else:
        keys, values = (np.array(rule[part], dtype=float) for part in ("keys", "values"))
        source = columns[rule["source"]]
        if not rule["smooth"]:
            return values[np.searchsorted(keys, source).clip(max=len(keys) - 1)]
        found = np.interp(source, keys, values)
    return found if rule["decimals"] is None else found.round(rule["decimals"]) + 0.0


def forcing_rules(columns: Mapping[str, Array]) -> dict[str, list[list[Any]]]:
    """For each column: `[source, key, value]` where an earlier column's key settles its value.

    An example is that non-smokers smoke 0 cigarettes. None stands for a missing value.
    """
    coded, rules = {name: _codes(values) for name, values in columns.items()}, {}
    evidence = _EVIDENCE - math.log(len(columns) + 1)
    sources: list[str] = []
    for name, (levels, codes) in coded.items():
        found = []
        for source in sources if len(levels) > 1 else ():
            keys, by = coded[source]
            example, is_constant, chance = _constant_given(by, codes)
            certain = is_constant & (chance < evidence)
            pairs = zip(_plain(keys[certain]), _plain(levels[example[certain]]))
            found += [[source, key, value] for key, value in pairs]
        rules[name] = found
        sources += [name] * bool(np.bincount(codes).max() > 10)
    return rules


def forced(
    rules: Sequence[Sequence[Any]], columns: Mapping[str, Array]
) -> list[tuple[Array, float]]:
    """Where each rule applies, and the value that it sets."""
    return [
        (
            np.isnan(columns[source]) if key is None else columns[source] == key,
            math.nan if x is None else x,
        )
        for source, key, x in rules
    ]
