"""Several fits stored as one, since a generator's refits are trained and used together."""

from __future__ import annotations

from collections.abc import Sequence

from simstudy.interfaces import Fitted


def packed(fits: Sequence[Fitted]) -> Fitted:
    """One fit, in which the k-th's array `name` is `k/name`."""
    arrays = {
        f"{position}/{name}": array
        for position, fitted in enumerate(fits)
        for name, array in fitted.arrays.items()
    }
    return Fitted(arrays, {"refits": [fitted.facts for fitted in fits]})


def unpacked(whole: Fitted) -> list[Fitted]:
    """The fits that were `packed`."""
    fits = [Fitted({}, facts) for facts in whole.facts["refits"]]
    for packed_name, array in whole.arrays.items():
        position, _, name = packed_name.partition("/")
        fits[int(position)].arrays[name] = array
    return fits
