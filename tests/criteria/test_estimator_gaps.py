"""`estimator_gaps`, and what its failure does to the findings."""

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.interfaces import InputError
from simstudy.tables import Roles, Table
from simstudy_plugins.criteria.estimator_gaps import gap_findings
from simstudy_plugins.criteria.simple_and_rich import RICH, SIMPLE, simple_and_rich
from tests.advice import LAWS, table_of
from tests.studies import run, said, study

ROLES = {"treatment": "A", "outcome": "Y"}
GLMS = {"propensity_model": "glm", "outcome_model": "glm"}
PAIRS = {model: {"use": "glm", "interactions": True} for model in GLMS}


def plasmode(law, n=1500, **options):
    return {"use": "plasmode", "data": table_of(LAWS[law], n, seed=1), **ROLES, **options}


def own_estimates(frame, **roles):
    (table,), _ = Roles(**ROLES | roles).load([Table.of_frame(frame)])
    return simple_and_rich(table)


@pytest.mark.parametrize("law", ["ushape", "product"])
def test_it_rejects_a_glm_plasmode_and_withdraws_no_bias(law):
    results = run(study(plasmode(law, **GLMS), ["ols"], replicates=50))
    gaps = results.criteria.set_index("column")
    assert set(gaps.criterion) == {"estimator_gaps"}
    assert set(gaps.index) == {"ate: (simple) - (rich)", "ate: ols - (rich)"}
    assert (gaps.p_adjusted < 0.05).all()
    # The law's bias of ols is 0.138, and one table's gap has an SD of about 0.025.
    assert gaps.genuine.to_numpy() == pytest.approx(0.138, abs=0.07)
    assert gaps.value.to_numpy() == pytest.approx(0, abs=0.01)

    sentences = said(results)
    assert "Bias cannot be ruled out for ols, since law fails estimator_gaps." in sentences
    assert not any(sentence.startswith("No ") for sentence in sentences)
    assert results.findings()[0].startswith("The simulator: Do not rely on the advice from law.")
    assert "Its figures may hide a bias" in str(results)


@pytest.mark.parametrize(("law", "options"), [("linear", GLMS), ("product", PAIRS)])
def test_a_simulator_that_has_the_tables_gaps_passes_before_any_adjustment(law, options):
    generator = plasmode(law, **options, adjust={"hidden_confounding": 0.3})
    oracle = {"use": "ipw", "propensity_model": "oracle"}
    results = run(study(generator, {"aipw": "aipw", "oracle": oracle}, replicates=2))
    assert results.criteria.column.tolist() == ["ate: (simple) - (rich)", "ate: aipw - (rich)"]
    assert (results.criteria.p_adjusted > 0.05).all()


def test_it_follows_the_estimators_and_is_otherwise_kept(tmp_path):
    generator = plasmode("linear", 200, **GLMS)
    run(study(generator, ["ols"], replicates=2), tmp_path)
    run(study(generator, ["ols"], replicates=3), tmp_path)
    assert len(list((tmp_path / "store/criteria").iterdir())) == 1
    att = {name: {"use": name, "estimand": "att"} for name in ("ipw", "aipw")}
    results = run(study(generator, att, replicates=3), tmp_path)
    assert results.criteria.column.tolist() == ["ate: (simple) - (rich)", "att: aipw - ipw"]


def test_it_needs_a_learned_generator_with_a_treatment_and_an_outcome():
    table = table_of(LAWS["linear"], 100, seed=1)
    declared = plasmode("linear", 100, outcome_mean="A + W1")
    assert run(study(declared, ["ols"], replicates=2)).criteria.empty
    untreated = {"use": "bootstrap", "data": table, "outcome": "Y", "holdout": 0.5}
    assert run(study(untreated, ["mean"], criteria=["estimator_gaps"])).criteria.empty
    with pytest.raises(InputError, match="needs a generator"):
        simstudy.assess(table, table, table, **ROLES, criteria=["estimator_gaps"])


def test_the_adjusted_p_value_holds_its_level_for_correlated_heavy_tailed_gaps():
    rng, trials = np.random.default_rng(0), 2000
    gaps = rng.standard_t(2, (trials, 3, 41)) + rng.normal(size=(trials, 1, 41))
    rejected = [min(x.p_adjusted for x in gap_findings("abc", gap)) < 0.05 for gap in gaps]
    assert np.mean(rejected) == pytest.approx(2 / 41, abs=3 * np.sqrt(0.05 * 0.95 / trials))


def test_the_simple_estimate_is_least_squares_and_the_rich_one_takes_out_the_bias():
    frame = table_of(LAWS["product"], 20_000, seed=2)
    estimates = own_estimates(frame)["ate"]
    design = frame.drop(columns="Y").assign(intercept=1)
    coefficients = np.linalg.lstsq(design.to_numpy(float), frame.Y)[0]
    assert estimates[SIMPLE] == pytest.approx(coefficients[list(design).index("A")])
    assert estimates[RICH] == pytest.approx(0.3, abs=3 * 0.016)


def test_its_own_estimators_take_gaps_categories_arms_and_wide_tables():
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame(rng.normal(size=(n, 60))).add_prefix("W")
    arm = rng.integers(3, size=n)
    frame = frame.assign(site=rng.choice(list("xyz"), n), A=np.array(list("abc"))[arm])
    frame["Y"] = arm + frame.W0 + rng.normal(size=n)
    frame.loc[:100, "W1"] = frame.loc[90:150, "Y"] = np.nan
    estimates = own_estimates(frame, control="a")
    for estimand, effect in [("ate[b]", 1), ("ate[c]", 2)]:
        assert list(estimates[estimand].values()) == pytest.approx([effect] * 2, abs=3 * 0.05)
