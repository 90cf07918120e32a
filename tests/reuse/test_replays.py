"""A stored replicate is fitted again, to notice what no key can see."""

import pytest

from tests.reuse.projects import REPLICATES, estimator_with
from tests.studies import law

#: Nothing records that a plugin lists a folder.
UNSEEN = """
import numpy as np
from simstudy.interfaces import Learner

def unseen():
    return len(os.listdir(HERE / "unseen"))

@simstudy.generator
def shifted(n, rng):
    columns = {"X": rng.normal(size=n), "Y": rng.normal(unseen(), size=n)}
    return simstudy.Dataset(columns, outcome="Y")

@simstudy.estimator(estimand="mean")
def ignores_y(data):
    return simstudy.Estimate(data["X"].mean(), extra={"a": 1})

@simstudy.estimator(estimand="mean")
def constant(data):
    return simstudy.Estimate(1.0, extra={"a": 1})

@simstudy.score
def counted(extra, hidden):
    return unseen()

class Flat:
    def fit(self, x, y):
        return self

    def predict(self, x):
        return unseen() * np.asarray(x)[:, 0]
"""


@pytest.mark.parametrize(
    ("keys", "reused", "subject"),
    [
        ({"estimators": ["mine", "constant", "mean"]}, 2, 'estimator "mine"'),
        ({"estimators": ["ignores_y", "mean"], "generator": "shifted"}, 0, 'generator "law"'),
        ({"estimators": ["constant"], "scores": ["counted"]}, 0, "scores"),
        (
            {
                "estimators": {"a": {"use": "aipw", "outcome_model": "Flat"}, "ols": "ols"},
                "generator": law(),
                "n": 100,
            },
            1,
            'estimator "a"',
        ),
    ],
)
def test_a_change_that_no_key_sees(project, keys, reused, subject):
    project.write("study/mine.py", estimator_with("unseen()", UNSEEN))
    project.write("study/unseen/1", "")
    project.study(**keys)
    project.run()
    assert project.reused() == len(keys["estimators"]) * REPLICATES

    project.write("study/unseen/2", "")
    project.assert_resumes_as_fresh()
    assert f"Reusing {reused * REPLICATES} of" in project.said
    assert f"{subject}: a replicate that was fitted again gave other numbers" in project.said
    assert project.reused() == len(keys["estimators"]) * REPLICATES


def test_a_plugin_that_no_longer_fails_is_fitted_again(project):
    project.write("study/mine.py", estimator_with("unseen()", UNSEEN))
    project.study(["mine"])
    assert set(project.run().estimates.status) == {"error"}
    project.write("study/unseen/1", "")
    project.assert_resumes_as_fresh(workers=1)


def test_a_plugin_that_is_not_deterministic_can_still_resume(project, capsys):
    project.write("study/mine.py", estimator_with("np.random.default_rng().normal()", UNSEEN))
    project.study(["mine"])
    project.run()
    assert project.reused() == REPLICATES
    assert "gives other numbers each time on the same replicate" in capsys.readouterr().err


def test_a_diagnostic_that_varies_hides_no_change(project):
    plugin = estimator_with("unseen()", UNSEEN).replace(
        "return data.outcome.mean() + unseen()",
        "return simstudy.Estimate(unseen(), diagnostics={'t': np.random.default_rng().normal()})",
    )
    project.write("study/mine.py", plugin)
    project.write("study/unseen/1", "")
    project.study(["mine"])
    project.run()
    assert project.reused() == REPLICATES
    project.write("study/unseen/2", "")
    assert project.reused() == 0


def test_a_check_costs_one_fit_however_many_sample_sizes_there_are(project):
    setup = """
    def counted():
        with open(HERE / "calls", "a") as calls:
            return calls.write("x")
    """
    project.write("study/mine.py", estimator_with("counted()", setup))
    project.study(["mine"], n=[10, 20, 30])
    project.run()
    project.write("study/calls", "")
    project.run()
    assert (project.root / "study/calls").read_text() == "x"
