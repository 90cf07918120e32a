import numpy as np
import pytest
from scipy import stats
from simstudy_example import NormalisedAipw, contaminated, mean_absolute_error, trimmed_gap

import simstudy
from simstudy.testing import check_estimator, check_generator, check_metric
from simstudy_plugins.learners import Glm


def test_the_plugins_pass_the_checks():
    check_generator(contaminated)
    check_estimator(trimmed_gap, contaminated)
    check_estimator(NormalisedAipw)
    check_metric(mean_absolute_error)


def test_the_gap_is_yuens():
    data = contaminated(101, np.random.default_rng(0))
    found = trimmed_gap(data)
    arms = [data.outcome[data.treatment == arm] for arm in (1, 0)]
    expected = stats.ttest_ind(*arms, equal_var=False, trim=0.2).statistic
    assert found.value / found.se == pytest.approx(expected)


def test_beside_aipw_the_block_estimator_adds_no_nuisance_fit(monkeypatch):
    fitted, predict = [], Glm.predict

    def counted(self, problem):
        fitted.extend(problem.batch.streams.replicates)
        return predict(self, problem)

    monkeypatch.setattr(Glm, "predict", counted)
    variables = {"W": "normal(0, 1)", "A": "bernoulli(expit(W / 2))", "Y": "normal(A + W, 1)"}
    law = {"use": "parametric", "variables": variables, "treatment": "A", "outcome": "Y"}
    estimators = {"aipw": "aipw", "normalised": NormalisedAipw}
    study = {"generators": {"law": law}, "estimators": estimators, "sample_sizes": [500]}
    results = simstudy.run(study, replicates=400, workers=0, quiet=True)

    assert len(fitted) == 3 * 400  # The propensity, and the outcome in each arm.
    summary = results.summary.query("estimator == 'normalised'").set_index("metric")
    assert abs(summary.value["bias"]) < 4 * summary.mcse["bias"]
    assert abs(summary.value["coverage"] - 0.95) < 4 * summary.mcse["coverage"]
