"""The store against a plain dictionary, in which the last write of a replicate wins."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.data.columns import ERROR, OK, TIMEOUT
from simstudy.results.segment import Segment
from simstudy.results.store import MISSING, Store

STATUS_BY_REPLICATE = st.dictionaries(st.integers(1, 12), st.sampled_from([OK, ERROR]), min_size=1)


def segment_of(statuses, estimate):
    replicates = sorted(statuses)
    numbers = {
        "replicate": np.array(replicates),
        "status": np.array([statuses[r] for r in replicates], dtype=np.int8),
        "estimate": np.full(len(replicates), float(estimate)),
    }
    messages = {r: f"failure {estimate}" for r in replicates if statuses[r] != OK}
    return Segment("cell", "mean", numbers, {"message": messages})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(parts=st.lists(STATUS_BY_REPLICATE, min_size=1, max_size=4), count=st.integers(1, 14))
def test_the_last_part_that_holds_a_replicate_counts(parts, count):
    status, last_part = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        writer = Store(Path(folder))
        for number, statuses in enumerate(parts):
            writer.add([segment_of(statuses, estimate=number)])
            writer.flush()
            status |= statuses
            last_part |= dict.fromkeys(statuses, number)
        reader = Store(Path(folder))
        outcomes, segments = reader.outcomes("cell", count), reader.read("cell", count)

    wanted = range(1, count + 1)
    assert outcomes.tolist() == [status.get(r, MISSING) for r in wanted]
    rows = [
        (replicate, estimate, segment.texts["message"].get(replicate))
        for segment in segments
        for replicate, estimate in zip(segment.replicate, segment.numbers["estimate"])
    ]
    assert rows == [
        (r, last_part[r], None if status[r] == OK else f"failure {last_part[r]}")
        for r in wanted
        if r in status
    ]


@pytest.mark.parametrize(
    ("timeout", "outcome"), [(1, ERROR), (2, ERROR), (3, MISSING), (None, MISSING)]
)
def test_a_fit_that_timed_out_is_tried_again_only_with_more_time(tmp_path, timeout, outcome):
    store = Store(tmp_path, timeout=2)
    store.add([Segment.failure("cell", [1], TIMEOUT, {"message": "too slow"})])
    store.flush()
    assert Store(tmp_path, timeout).outcomes("cell", 1).tolist() == [outcome]
