"""Multiple imputation and the missing-indicator method."""

import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy import Estimate, InputError
from simstudy.interfaces import Batch, Column, Schema, Streams
from simstudy.testing import check_estimator
from simstudy_plugins.imputation.donors import nearest_donors
from simstudy_plugins.imputation.equations import ChainedEquations, _nelson_aalen
from simstudy_plugins.imputation.rubin import pool
from tests.studies import ROOT, assert_mean, assert_near, law, measure, on_table, run, study

MIXED = {
    "S": "categorical([0.5, 0.3, 0.2])",
    "X": "mvnormal(2, ar1=0.5)",
    "K": "poisson(3)",
    "A": "bernoulli(expit(0.5 * X[0]))",
    "Y": "normal(A + X[0] + (S == 1), 1)",
}
ALL_GAPS = dict.fromkeys(MIXED, 0.1)


def imputing(analysis, **options):
    return {"use": "multiple_imputation", "analysis": analysis, **options}


def pooled_row(estimates, errors, df=None, estimand="ate", **options):
    """The row that comes of analyses with these results."""
    answers = itertools.cycle(zip(estimates, errors))

    def analysis(data):
        return {estimand: Estimate(*next(answers), df=df)}

    table = pd.DataFrame({"W": [np.nan, 1, 2, 4, 3.5], "Y": [0.5, 1, 3, 2, 7]})
    entry = imputing(analysis, imputations=len(estimates))
    return on_table(table, {"e": entry}, **options).iloc[0]


def assert_pools_as_r(r):
    row = pooled_row(r["estimates"], r["ses"], r["complete_df"])
    ours = (row.estimate, row.se, row.upper - row.estimate, row.missing_information)
    half_width = stats.t.ppf(0.975, r["df"]) * r["se"]
    assert ours == pytest.approx((r["estimate"], r["se"], half_width, r["fmi"]), rel=1e-8)
    pooled = pool(np.array([r["estimates"]]), np.array([r["ses"]]), np.array([r["complete_df"]]))
    assert pooled.df == pytest.approx(r["df"], rel=1e-8)


@pytest.mark.parametrize("name", ["rubin_linear", "rubin_logistic"])
def test_rubins_rules_match_the_reference(name, reference_values):
    assert_pools_as_r(json.loads((reference_values / "r/values.json").read_text())["values"][name])


def test_rubins_rules_match_mice_on_our_own_data():
    assert_pools_as_r(json.loads((ROOT / "tests/reference/imputation.json").read_text()))


def test_a_ratio_is_pooled_on_the_log_scale():
    logs, errors = np.array([0.1, 0.9, 0.5]), np.array([0.3, 0.4, 0.5])
    declared = {"gain": {"truth": 2, "scale": "log"}}
    row = pooled_row(np.exp(logs), np.exp(logs) * errors, estimand="gain", estimands=declared)
    within, between = np.mean(errors**2), 4 / 3 * 0.16
    law_of_log = stats.t(2 * (1 + within / between) ** 2, 0.5, np.sqrt(within + between))
    assert np.log([row.lower, row.estimate, row.upper]) == pytest.approx(
        law_of_log.ppf([0.025, 0.5, 0.975])
    )
    assert row.p_value == pytest.approx(2 * law_of_log.cdf(0))


def imputed_values(columns, types, imputations, **options):
    """The imputations of the column Z in one table, `(imputations, gaps)`."""
    arrays = {name: np.array([values], dtype=float) for name, values in columns.items()}
    batch = Batch(Schema(types), arrays, Streams())
    (values,) = ChainedEquations(imputations, **options).impute(batch).values.values()
    return values.reshape(imputations, -1)


def test_normal_draws_follow_the_posterior_predictive_t():
    x, z = np.arange(8.0), np.array([1, 0, 3, 2, 5, 3, 8, np.nan])
    drawn = imputed_values({"X": x, "Z": z}, {"X": Column(), "Z": Column(incomplete=True)}, 5000)
    line = stats.linregress(x[:7], z[:7])
    variance = line.stderr**2 * 28 * (1 + 1 / 7 + (7 - 3) ** 2 / 28)
    predictive = stats.t(5, line.intercept + 7 * line.slope, np.sqrt(variance))
    assert stats.kstest(drawn[:, 0], predictive.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "column",
    [
        Column("binary", incomplete=True),
        Column("category", ("a", "b", "c"), incomplete=True),
        Column("integer", incomplete=True),
    ],
)
def test_draws_of_a_share_carry_the_uncertainty_of_its_estimate(column):
    """Among 600 gaps, the share varies by p (1 - p) (1 / 600 + 1 / 200), for 200 observed."""
    observed = np.repeat([0, 1, 2 if column.labels else 0], [100, 60, 40])
    drawn = imputed_values({"Z": [*observed, *[np.nan] * 600]}, {"Z": column}, 1000)
    shares = (drawn == 1).mean(axis=1)
    assert set(np.unique(drawn)) == set(observed)
    assert shares.mean() == pytest.approx(0.3, abs=0.006)
    assert shares.var() == pytest.approx(0.21 * (1 / 600 + 1 / 200), rel=0.15)


def test_perfect_prediction_gives_nearly_certain_draws():
    types = {"X": Column("binary"), "Z": Column("binary", incomplete=True)}
    x = np.repeat([0, 1, 0, 1], [50, 50, 1, 1])
    drawn = imputed_values({"X": x, "Z": [*x[:100], np.nan, np.nan]}, types, 500)
    assert drawn.mean(axis=0) == pytest.approx([0, 1], abs=0.06)


@given(st.integers(0, 1000), st.integers(1, 30))
def test_a_donor_is_one_of_the_five_nearest(seed, rows):
    rng = np.random.default_rng(seed)
    fitted, predictions = rng.normal(size=(3, rows)), rng.normal(size=(3, 20))
    distances = np.abs(predictions[:, :, None] - fitted[:, None])
    chosen = np.take_along_axis(distances, nearest_donors(fitted, predictions, rng)[..., None], 2)
    assert ((distances < chosen).sum(axis=2) < 5).all()


def test_the_cumulative_hazard_allows_for_ties():
    hazard = _nelson_aalen(np.array([2.0, 1, 2, 3, 2]), np.array([1.0, 1, 0, 1, 1]))
    assert hazard == pytest.approx([0.7, 0.2, 0.7, 1.7, 0.7])


@pytest.mark.parametrize("method", ["norm", "pmm"])
def test_a_replicate_has_the_same_row_in_any_block(method):
    entry = imputing({"use": "aipw", "folds": 2}, imputations=3, iterations=2, method=method)
    check_estimator(entry, law(MIXED, missing=ALL_GAPS))
    check_estimator(entry, law(MIXED, missing={"Y": 0.2}))


def test_it_mends_the_bias_of_complete_cases_with_gaps_of_every_type():
    by_outcome = dict.fromkeys(["S", "X", "K", "A"], "0.4 * expit(3 * (Y - 2))")
    estimators = {"imputed": imputing("ols", imputations=5, iterations=4)}
    estimators["complete"] = {"use": "ols", "missing": "drop"}
    results = run(study(law(MIXED, missing=by_outcome), estimators, 300, 120))
    assert_near(measure(results, "bias", estimator="imputed"), 0)
    assert_near(measure(results, "coverage", estimator="imputed"), 0.95)
    complete = measure(results, "bias", estimator="complete")
    assert complete.value < -4 * complete.mcse


def test_terms_make_the_model_suit_an_effect_that_varies():
    variables = {"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": "normal(2 * A * W, 1)"}
    generator = law(variables, missing={"Y": "expit(2 * W)"})
    estimators = {"main": imputing("aipw", imputations=5)}
    estimators["product"] = imputing("aipw", imputations=5, terms=["A * W"])
    results = run(study(generator, estimators, 300, 100))
    assert_near(measure(results, "bias", estimator="product"), 0)
    assert measure(results, "bias", estimator="main").value < -0.5


def test_a_covariate_of_a_censored_time():
    variables = {"X": "normal(0, 1)", "A": "bernoulli(0.5)", "C": "uniform(0, 3)"}
    variables["T"] = "exponential(rate=exp(0.5 * A + 0.4 * X))"
    generator = law(variables, outcome={"time": "T", "censoring": "C"}, covariates=["X"])
    generator |= {"missing": {"X": 0.5}, "estimands": {"b": 0.4}}
    cox = {"use": "cox", "coefficients": {"b": "X"}}
    estimators = {"right": imputing(cox, imputations=5)}
    estimators["without"] = imputing(cox, imputations=5, variables=["X", "A"])
    results = run(study(generator, estimators, 300, 100))
    assert_near(measure(results, "bias", estimator="right"), 0)
    assert_near(measure(results, "coverage", estimator="right"), 0.95)
    assert measure(results, "bias", estimator="without").value < -0.15
    with pytest.raises(InputError, match="pool estimates"):
        run(study(generator, {"test": imputing("log_rank")}))


def test_two_analyses_share_their_imputations_and_a_function_agrees_with_a_built_in():
    def by_hand(data):
        assert not np.isnan(data.outcome).any()
        return Estimate(data.outcome.mean(), se=stats.sem(data.outcome), df=len(data) - 1)

    estimators = {"own": imputing(by_hand, estimand="mean"), "built_in": imputing("mean")}
    rows = run(study(law(missing={"Y": 0.3}), estimators, 40, 3)).estimates
    own, built_in = (rows[rows.estimator == x][["estimate", "se", "lower"]] for x in estimators)
    np.testing.assert_allclose(own, built_in)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="there is no Rscript on the PATH")
def test_an_analysis_in_r(tmp_path):
    (tmp_path / "m.R").write_text(
        "fit <- function(data) list(estimate = mean(data$Y), se = sd(data$Y) / sqrt(40), df = 39)"
    )
    estimators = {"r": imputing("fit", estimand="mean"), "built_in": imputing("mean")}
    spec = study(law(missing={"Y": 0.3}), estimators, 40, 2, plugins=[str(tmp_path / "m.R")])
    rows = run(spec).estimates
    np.testing.assert_allclose(rows.upper[rows.estimator == "r"], rows.upper[rows.estimator != "r"])


def test_each_replicate_fails_alone_with_its_cause():
    def picky(data):
        if data["W"][0] > 1:
            raise ValueError("too large")
        return Estimate(data.outcome.mean(), se=1)

    estimators = {"picky": imputing(picky, imputations=3), "mean": imputing("mean", imputations=3)}
    rows = run(study(law(missing={"Y": 0.5}), estimators, 10, 40)).estimates
    assert len(rows) == 80 and 20 < (rows.status == "ok").sum() < 80
    messages = set(rows.message[rows.status != "ok"])
    assert "on an imputed data set: ValueError: too large" in messages
    assert 'imputing "Y": there are no more observed values than terms' in messages


def test_resamples_go_around_the_imputation():
    estimators = {"rubin": imputing("mean", imputations=10)}
    estimators["bootstrap"] = imputing("mean", imputations=10, resamples=30)
    rows = run(study(law(missing={"Y": 0.4}), estimators, 60, 25)).estimates
    rubin, bootstrap = (rows.se[rows.estimator == x].to_numpy() for x in estimators)
    assert_mean(bootstrap - rubin, 0)


def test_what_it_cannot_do():
    clustered = law(missing={"Y": 0.2}, cluster={"id": "site", "size": 3, "variables": ["W"]})
    with pytest.raises(InputError, match="do not allow for clusters"):
        run(study(clustered, {"e": imputing("ols")}))
    rows = run(study(clustered, {"e": imputing("ols", clusters="ignore")}, 20, 2)).estimates
    assert (rows.status == "ok").all()
    with pytest.raises(InputError, match='no column "V"'):
        run(study(estimators={"e": imputing("ols", variables=["V"])}))
    a_test = imputing(lambda data: Estimate(p_value=0.5), imputations=2)
    rows = run(study(law(missing={"Y": 0.2}), {"e": a_test}, 20, 2)).estimates
    assert rows.message.str.contains("pool estimates").all()


def test_the_indicator_method_is_a_regression_on_filled_columns_and_flags():
    table = simstudy.sample(study(law(MIXED, missing={"S": 0.2, "K": 0.2, "Y": 0.1})), 200)
    table = table.drop(columns=["X[0]", "X[1]"]).assign(S=lambda x: x.S.astype(float))
    by_hand = table.assign(S_gap=table.S.isna() + 0, K_gap=table.K.isna() + 0)
    by_hand = by_hand.fillna({"S": 2, "K": -7}).dropna()
    expected = on_table(by_hand, {"e": "ols"}, categorical=["S"]).iloc[0]
    both = ["indicator", "drop"]
    estimators = {
        "default": {"use": "ols", "missing": both},
        "terms": {"use": "ols", "missing": both, "terms": ["S", "S_missing", "K", "K_missing"]},
        "outcome": {"use": "ols", "missing": "indicator"},
    }
    rows = on_table(table, estimators, categorical=["S"])
    for label in ("default", "terms"):
        assert (rows.estimate[label], rows.se[label]) == pytest.approx(
            (expected.estimate, expected.se)
        )
    assert "Y has missing values" in rows.message["outcome"]


def test_the_indicator_method_never_passes_filled_values_for_real_ones():
    generator = law(missing={"W": 0.2}, estimands={"b": 0})
    with pytest.raises(InputError, match="add W_missing to its terms"):
        run(study(generator, {"e": {"use": "ols", "terms": ["W"], "missing": "indicator"}}))
    of_covariate = {"use": "regression", "response": "W", "estimand": "b", "missing": "indicator"}
    rows = run(study(generator, {"e": of_covariate}, replicates=2)).estimates
    assert rows.message.str.contains("W has missing values").all()
