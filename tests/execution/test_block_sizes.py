import time

import attrs
import numpy as np

from simstudy.interfaces import Estimates, Estimator
from tests.studies import run, study


@attrs.frozen
class SlowToBegin(Estimator):
    """It takes over half of the usual time of a block, whatever the block's size."""

    @property
    def block_seconds(self):
        return 10

    def fit(self, batch, request):
        time.sleep(0.26)
        return {"ate": Estimates(np.full(len(batch), float(len(batch))))}


def test_an_estimator_that_is_slow_to_begin_can_ask_for_long_blocks():
    rows = run(study(estimators={"slow": {"use": SlowToBegin}}, replicates=12)).estimates
    assert (rows.status == "ok").all()
    assert rows.estimate.max() > 1
