import gc
import time

import attrs
import numpy as np

import simstudy
from simstudy.execution.jobs import JobResult
from simstudy.interfaces import Estimates, Estimator
from tests.studies import law, run, study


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


def test_stored_rows_are_freed_without_the_garbage_collector(tmp_path):
    """The command collects seldom, so rows that lay in a cycle would pile up through a run."""
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(item, JobResult) for item in gc.get_objects())
        simstudy.run(study(law(), ["difference_in_means"], 20, 50), tmp_path, workers=1, quiet=True)
        assert sum(isinstance(item, JobResult) for item in gc.get_objects()) == before
    finally:
        gc.enable()
