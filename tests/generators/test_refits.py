"""Several simulators that share a study's replicates, and each figure's spread over them."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.interfaces import Measure, read_fitted
from simstudy.results.refits import refit_sd
from tests.advice import LAWS, table_of
from tests.studies import assert_near, assert_same_rows, measure, run, said, study

#: Simulator k has the truth `truths[k]`, and its sample mean has the bias `biases[k]`.
PLUGIN = """
import attrs
import numpy as np
import simstudy
from simstudy.interfaces import Batch, Column, Generator, LawTruth, Sampler, Schema

@attrs.define
class Shifted(Sampler):
    truth: float
    bias: float
    schema = Schema({"Y": Column()}, {"outcome": "Y"})
    is_learned = True

    def draw(self, n, streams, purpose="data"):
        noise = [rng.normal(size=n) for rng in streams.child(purpose).generators()]
        return [Batch(self.schema, {"Y": self.truth + self.bias + np.array(noise)}, streams)]

    def truths(self):
        return {"mean": LawTruth.exactly(self.truth)}

@simstudy.generator
@attrs.frozen
class several(Generator):
    truths: tuple[float, ...]
    biases: tuple[float, ...]

    def prepare(self, context):
        return Shifted(self.truths[0], self.biases[0])

    def refit(self, context):
        return list(map(Shifted, self.truths[1:], self.biases[1:]))

@simstudy.estimator(estimand="mean")
def average(data):
    return simstudy.Estimate(data.outcome.mean(), se=0.1)

@simstudy.estimator(estimand="mean")
def lowered(data):
    return data.outcome.mean() - 0.3

@simstudy.estimator(estimand="mean")
def fails_high(data):
    if data.outcome.mean() > 25:
        raise ValueError("too high")
    return data.outcome.mean() - 0.1
"""
TRUTHS = [0, 10, 20, 30]


@pytest.fixture
def several(tmp_path):
    (tmp_path / "several.py").write_text(PLUGIN)

    def spec(biases, estimators=("average",), **keys):
        generator = {"use": "several", "truths": TRUTHS, "biases": biases}
        plugins = [str(tmp_path / "several.py")]
        return study(generator, list(estimators), plugins=plugins, **{"replicates": 200, **keys})

    return spec


def test_each_row_has_its_own_simulators_truth_and_the_spread_is_net_of_noise(several):
    biases = [0.4, 0.5, 0.6, 0.5]
    results = run(several(biases))
    rows = results.estimates
    assert rows.truth.tolist() == TRUTHS * 50
    assert list(results.summary.columns[-2:]) == ["truth", "refit_sd"]

    errors = (rows.estimate - rows.truth).groupby(rows.truth)
    bias = measure(results, "bias")
    assert bias.truth == 15
    assert bias.refit_sd == pytest.approx(math.sqrt(errors.mean().var() - errors.var().mean() / 50))
    # Each simulator's bias is known to 0.1 / sqrt(50), and so their SD to about 0.008.
    assert bias.refit_sd == pytest.approx(np.std(biases, ddof=1), abs=0.03)
    # The differences in bias are no part of the estimator's own spread, which is 0.1.
    assert measure(results, "empirical_se").value == pytest.approx(math.sqrt(errors.var().mean()))
    assert_near(measure(results, "relative_se_error"), 0)
    assert_near(measure(results, "bias_eliminated_coverage"), 0.95)

    sentences = said(results)
    assert any(sentence.startswith("average is biased") for sentence in sentences)
    assert any("lower bound" in sentence for sentence in sentences)


def test_a_bias_that_only_one_simulator_shows_is_neither_called_nor_denied(several):
    results = run(several([0, 0, 0, 0.4]))
    bias = measure(results, "bias")
    assert bias.value > 5 * bias.mcse
    on_bias = [x for x in said(results) if "bias" in x.lower() and "average" in x]
    assert on_bias == [
        "Bias cannot be ruled out for average: it depends on which simulator is learned."
    ]


def test_the_lowest_error_is_called_only_beyond_the_spread_and_failures_have_one(several):
    results = run(several([-0.1, 0.5, -0.1, 0], ["average", "fails_high"]))
    mse = results.comparisons.query("metric == 'mse'").iloc[0]
    assert abs(mse.value) < 2 * mse.refit_sd
    assert "worse" not in set(results.ranking.standing)
    failure_rate = measure(results, "failure_rate", estimator="fails_high")
    assert failure_rate.refit_sd == pytest.approx(np.std([0, 0, 0, 1], ddof=1), abs=1e-3)


def test_a_lead_under_one_simulator_alone_leaves_the_ranking_unclear(several):
    results = run(several([1, 0, 0, 0], ["average", "lowered"], replicates=2000))
    mse = results.comparisons.query("metric == 'mse'").iloc[0]
    assert mse.value > 5 * mse.mcse
    assert results.ranking.rmse_ratio[0] > 1.1
    assert results.ranking.standing.tolist() == ["unclear", "unclear"]


def test_a_replicates_simulator_depends_on_its_number_alone(several, tmp_path):
    spec = several([0, 1, 2, 3], replicates=23)
    whole = run(spec)
    run(spec, tmp_path / "grown", replicates=6)
    run(spec, tmp_path / "grown", shard="2/3")
    grown = run(spec, tmp_path / "grown")
    assert_same_rows(whole.estimates, grown.estimates)
    replayed = simstudy.replay(tmp_path / "grown", replicate=7, study=spec).estimates
    assert replayed.truth.tolist() == [20]
    assert replayed.estimate.tolist() == [whole.estimates.estimate[6]]

    simstudy.prune(tmp_path / "grown")
    precise = run(spec | {"replicates": {"mcse": {"model_se": 1}, "min": 23}}, tmp_path / "grown")
    assert_same_rows(whole.estimates, precise.estimates)


def test_a_study_without_refits_has_no_such_column():
    assert "refit_sd" not in run(study()).summary


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0.5, 2), st.floats(0, 2))
def test_the_spread_estimates_the_sd_of_a_random_effect(sd, mcse):
    values = np.random.default_rng(0).normal(0, math.hypot(sd, mcse), size=4000)
    variance_se = (sd**2 + mcse**2) * math.sqrt(2 / len(values))
    spread = refit_sd(Measure(value, mcse) for value in values)
    assert spread**2 == pytest.approx(sd**2, abs=4 * variance_se)
    assert math.isnan(refit_sd([Measure(1, mcse), Measure(math.nan, math.nan)]))


def test_a_learned_generator_has_five_and_samples_and_saves_the_first(tmp_path):
    table = table_of(LAWS["linear"], 120, seed=1)[["W1", "A", "Y"]]
    learned = {"use": "autoregressive", "data": table, "treatment": "A", "outcome": "Y", "steps": 5}
    keys = {"estimators": ["ols"], "replicates": 20, "criteria": []}
    five, one = study(learned, **keys), study(learned | {"refits": 1}, **keys)

    results = run(five, tmp_path / "five", report=True)
    truths = results.estimates.truth.tolist()
    assert len(set(truths)) == 5
    assert truths == truths[:5] * 4
    assert "lower bound" in str(results)
    assert "SD over the refits" in (tmp_path / "five/report.html").read_text()
    assert pd.read_csv(tmp_path / "five/summary.csv").columns[-1] == "refit_sd"

    alone = run(one, tmp_path / "one")
    assert "refit_sd" not in alone.summary
    assert alone.estimates.estimate[::5].tolist() == pytest.approx(results.estimates.estimate[::5])
    simstudy.save(five, tmp_path / "saved", results=tmp_path / "five")
    (first,) = (tmp_path / "one/generators").iterdir()
    assert read_fitted(tmp_path / "saved").facts == read_fitted(first).facts
    pd.testing.assert_frame_equal(
        simstudy.sample(five, 10, results=tmp_path / "five"),
        simstudy.sample(one, 10, results=tmp_path / "one"),
    )
