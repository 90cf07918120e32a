"""The generators that resample a table."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import simstudy
from tests.studies import assert_mean, assert_near, law, measure, run, study


@pytest.fixture(scope="module")
def frame():
    rows = simstudy.sample({"generators": {"g": law()}}, 400)
    site = np.random.default_rng(0).choice(["north", "south", "east"], len(rows))
    return rows.assign(site=site, A=np.where(rows.A, "Yes", "No"))


def generator(use, frame, **options):
    return {"use": use, "data": frame, "treatment": "A", "outcome": "Y", **options}


def test_the_bootstrap_draws_rows_and_knows_no_truth(frame):
    spec = study(generator("bootstrap", frame))
    drawn = simstudy.sample(spec, 4000)
    assert len(drawn.merge(frame)) == 4000
    assert_mean(drawn.W, frame.W.mean())
    results = run(spec)
    assert np.isnan(measure(results, "bias").value)
    assert measure(results, "empirical_se").value > 0


def test_a_truth_can_be_an_estimators_value_on_the_table(frame):
    spec = study(generator("bootstrap", frame, estimands={"ate": {"estimator": "aipw"}}))
    assert set(run(spec).estimates.truth) == {simstudy.estimate(spec).estimate.item()}


def test_the_plasmodes_truth_is_that_of_its_fitted_models(frame):
    fits = [smf.ols("Y ~ W + site", frame[arm == frame.A]).fit() for arm in ("No", "Yes")]
    oracle = {"use": "ipw", "propensity_model": "oracle"}
    plasmode = generator("plasmode", frame, propensity_model="glm", outcome_model="glm")
    results = run(study(plasmode, {"ipw": "ipw", "oracle": oracle}, 400, 1000))
    truth = (fits[1].predict(frame) - fits[0].predict(frame)).mean()
    assert results.estimates.truth.to_numpy() == pytest.approx(truth, abs=1e-10)
    assert_near(measure(results, "coverage", estimator="ipw"), 0.95)
    assert_near(measure(results, "bias", estimator="oracle"), 0)


def test_a_plasmode_with_declared_models(frame):
    models = {
        "propensity": 'where(site == "north", 0.2, 0.6)',
        "outcome_mean": "2*A + W",
        "outcome_sd": 0.5,
    }
    rows = simstudy.sample(study(generator("plasmode", frame, **models)), 20_000, complete=True)
    assert_mean(rows.A[rows.site == "north"] == "Yes", 0.2)
    assert (rows.y1 - rows.y0).to_numpy() == pytest.approx(2)
    assert_mean((rows.y0 - rows.W) ** 2, 0.25)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".dta"])
def test_every_format_gives_the_same_rows_with_their_labels(frame, tmp_path, suffix):
    path, rounded = tmp_path / f"table{suffix}", frame.round(6)
    if suffix == ".dta":
        rounded.astype({"site": "category", "A": "category"}).to_stata(path, write_index=False)
    else:
        getattr(rounded, "to_" + suffix[1:].replace("xlsx", "excel"))(path, index=False)
    drawn, expected = (
        simstudy.sample(study(generator("plasmode", x)), 50) for x in (path, rounded)
    )
    pd.testing.assert_frame_equal(drawn, expected)
    assert set(drawn.site) == {"north", "south", "east"}


def test_a_plasmode_names_the_line_of_a_missing_value(frame, tmp_path):
    frame.assign(W=frame.W.mask(frame.index == 6)).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(simstudy.InputError, match=r't\.csv:8: "W" is missing'):
        run(study(generator("plasmode", tmp_path / "t.csv")))
    complete = generator("plasmode", tmp_path / "t.csv", missing="drop")
    assert simstudy.estimate(study(complete)).n.item() == 399
