"""A metric that reads a diagnostic."""

import simstudy
from simstudy.interfaces import Rows


@simstudy.metric(needs=["optima"])
def optima(rows: Rows) -> float:
    return rows["optima"].mean()
