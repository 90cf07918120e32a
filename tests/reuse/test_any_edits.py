"""After any sequence of edits, a resumed folder equals a fresh one."""

import os
import tempfile
from unittest import mock

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.plugins.isolation import in_this_process
from tests.reuse.projects import Project
from tests.studies import assert_same_rows

PLUGINS = """
import functools, os, pathlib
import simstudy
from beside import helper

HERE = pathlib.Path(__file__).parent
AT_IMPORT = float((HERE / "at_import.txt").read_text())

def shifted_by(amount):
    return lambda value: value + amount

shifted = shifted_by({closure})

@functools.cache
def opened():
    return float((HERE / "opened.txt").read_text())

@simstudy.generator
def drawn(n, rng, *, mean: float):
    y = rng.normal(mean + opened(), 1 + {generator}, size=n)
    return simstudy.Dataset(dict(Y=y), outcome="Y", truth=dict(mean=mean))

@simstudy.estimator(estimand="mean")
def first(data, *, scale: float, file: pathlib.Path):
    # Draft {comment}.
    return scale * shifted(data.outcome.mean()) + helper() + float(file.read_text()) + {estimator}

@simstudy.estimator(estimand="mean")
def second(data):
    import editable
    unseen = len(os.listdir(HERE / "unseen"))
    hidden = float(os.environ["SHIFT"]) + AT_IMPORT + opened() + unseen
    return data.outcome.mean() + editable.shift() + hidden

@simstudy.metric
def own(rows):
    return rows.estimate.mean() + {metric}, 0.0
"""
PLACES = [
    "closure", "generator", "estimator", "metric", "comment", "helper", "library", "at_import",
    "opened", "path", "unseen", "variable", "data", "generator option", "estimator option", "seed",
    "replicates",
]  # fmt: skip
EDITS = st.dictionaries(st.sampled_from(PLACES), st.integers(0, 2), min_size=1, max_size=3)


def lay_out(project, values):
    project.write("study/mine.py", PLUGINS.format_map(values))
    project.write("study/beside.py", f"def helper():\n    return {values['helper']}\n")
    project.write("library/editable.py", f"def shift():\n    return {values['library']}\n")
    for name in ("at_import", "opened", "path"):
        project.write(f"study/{name}.txt", str(values[name]))
    for file in (project.root / "study").glob("unseen/*"):
        file.unlink()
    for number in range(1 + values["unseen"]):
        project.write(f"study/unseen/{number}", "")
    rows = "".join(f"{row**0.5 + values['data']}\n" for row in range(30))
    project.write("study/rows.csv", "Y\n" + rows)
    os.environ["SHIFT"] = str(values["variable"])
    first = {"use": "first", "scale": 1 + values["estimator option"], "file": "path.txt"}
    project.study(
        {"first": first, "second": "second", "mean": "mean"},
        generators={
            "own": {"use": "drawn", "mean": values["generator option"]},
            "table": {"use": "bootstrap", "data": "rows.csv", "outcome": "Y"},
        },
        seed=values["seed"],
        replicates=3 + values["replicates"],
        metrics=["bias", "own"],
    )


@settings(max_examples=12)
@given(st.lists(EDITS, min_size=2, max_size=5))
def test_a_resumed_folder_equals_a_fresh_one(edits):
    with tempfile.TemporaryDirectory() as root, mock.patch.dict(os.environ), in_this_process(True):
        project = Project(root)
        values = dict.fromkeys(PLACES, 0)
        lay_out(project, values)
        project.run()
        for step, edit in enumerate(edits):
            values |= edit
            lay_out(project, values)
            resumed, fresh = project.run(), project.run(f"fresh{step}")
            assert set(fresh.estimates.status) == {"ok"}
            assert_same_rows(resumed.estimates, fresh.estimates)
            pd.testing.assert_frame_equal(resumed.summary, fresh.summary)
