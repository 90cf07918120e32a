"""Every study in `studies/` runs, and the chapter's claims hold in numbers."""

import shutil
import subprocess

import numpy as np
import pytest

from simstudy.report.paper import paper_tables
from simstudy.spec.yaml_file import read_yaml
from tests.latex import compile_article
from tests.studies import ROOT, assert_near, measure, run

STUDIES = sorted(path.stem for path in ROOT.glob("studies/*.yaml"))


def shortened(name, folder, replicates, **changes):
    """With few tries and refits, since the benchmarks time the full ones."""
    spec = read_yaml(ROOT / f"studies/{name}.yaml")[0]
    shutil.copytree(ROOT / "studies/plugins", folder / "plugins")
    for entry in spec["generators"].values():
        entry.update({"tries": 2} if "tries" in entry else {})
        entry.update({"refits": 1} if entry["use"] in ("autoregressive", "causal_vae") else {})
    return run(spec | changes, replicates=replicates)


def has_r_package(name):
    check = ["Rscript", "-e", f"quit(status = system.file(package = '{name}') == '')"]
    return shutil.which("Rscript") and subprocess.run(check).returncode == 0


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", STUDIES)
def test_it_runs(name, tmp_path, request):
    if name == "iwpc":
        (tmp_path / "data").symlink_to(request.getfixturevalue("reference_data") / "paper")
    if name == "lme4_random_slopes" and not has_r_package("lme4"):
        pytest.skip("it needs Rscript on the PATH, with lme4")
    results = shortened(name, tmp_path, 3)
    assert (
        results.estimates.groupby("estimator").status.agg(lambda x: (x == "ok").mean()) > 0.6
    ).all()
    empty = {"typical_set": ['metric "coverage"'], "doubleml": ['score "pehe"']}.get(name, [])
    assert [text.partition(" is empty for ")[0] for text in results.index.warnings] == empty
    assert "failure" not in results.criteria
    tables = paper_tables(results._report_data)
    assert tables
    compile_article([table.latex for table in tables], tmp_path)


def test_a_mode_falls_short_of_the_typical_set(tmp_path):
    results = shortened("typical_set", tmp_path, 60)
    for d in (1, 64):
        assert_near(measure(results, "bias", estimator="modal", d=d), -d / 2)
        assert_near(measure(results, "bias", estimator="laplace", d=d), 0)


def test_the_divergences_miss_the_spread_in_opposite_ways(tmp_path):
    results = shortened("two_divergences", tmp_path, 30, factors={"correlation": [0.95]})
    assert measure(results, "spread_error", estimator="reverse_kl", estimand="slope").value < -0.5
    assert measure(results, "spread_error", estimator="forward_kl", estimand="total").value > 2


def test_quadrature_is_calibrated_where_there_are_two_modes(tmp_path):
    results = shortened("many_optima", tmp_path, 200, sample_sizes=[20])
    assert_near(measure(results, "coverage", estimator="exact"), 0.95)
    assert measure(results, "optima", estimator="reverse_kl").value > 1.5
    assert measure(results, "coverage", estimator="reverse_kl").value < 0.7


def test_imputing_predictions_misleads_as_van_buuren_found(tmp_path):
    results = shortened("van_buuren_imputation", tmp_path, 500)
    assert_near(measure(results, "bias", estimator="predictions"), 0.343)
    assert_near(measure(results, "coverage", estimator="predictions"), 0.36)
    assert_near(measure(results, "coverage", estimator="proper"), 0.95)


def test_a_risk_model_is_overfitted_as_pavlou_found(tmp_path):
    results = shortened("risk_model", tmp_path, 100)
    for metric, published in {"slope": 0.837, "slope_is_near_1": 0.43, "auc": 0.836}.items():
        assert_near(measure(results, metric), published)


def test_the_false_discovery_rate_is_benjamini_and_hochbergs(tmp_path):
    results = shortened("multiple_testing", tmp_path, 500, factors={"nulls": [0.75]})
    assert_near(measure(results, "fdr", estimator="benjamini_hochberg"), 0.05 * 0.75)


def test_five_looks_have_their_published_sizes(tmp_path):
    results = shortened("five_looks", tmp_path, 2000, factors={"effect": [0]})
    for estimator, size in {"unadjusted": 0.142, "pocock": 0.05, "obrien_fleming": 0.05}.items():
        assert_near(measure(results, "rejection_rate", estimator=estimator), size)


def test_a_learned_simulator_gives_the_true_laws_verdict(tmp_path):
    summary = shortened("verdict", tmp_path, 1000, criteria=[]).summary.query("metric == 'rmse'")
    rmse = summary.pivot(index="estimator", columns="generator", values="value")
    for law, best in [("square", "ols_squares"), ("products", "ols_products")]:
        under = rmse.filter(regex=f"^{law}")
        assert (under.loc["ols"] > 2 * under.loc[best]).all()
        assert under.div(rmse[law], axis=0).to_numpy() == pytest.approx(1, abs=0.15)


def test_a_stepped_wedge_has_hussey_and_hughes_variance(tmp_path):
    results = shortened("stepped_wedge", tmp_path, 600, sample_sizes=[24])
    # The variance by generalised least squares on the means of 24 sites in 5 periods.
    treated = np.arange(5) >= np.repeat([1, 2, 3, 4], 6)[:, None]
    precision = np.linalg.inv(np.eye(5) / 10 + 0.3**2)
    contrasts = treated - treated.mean(axis=0)
    se = np.trace(contrasts @ precision @ contrasts.T) ** -0.5
    steady = {"estimator": "mixed_model", "period_sd": 0}
    assert_near(measure(results, "empirical_se", **steady), se)
    assert measure(results, "model_se", **steady).value == pytest.approx(se, rel=0.01)
    assert_near(measure(results, "coverage", **steady), 0.95)
    assert measure(results, "coverage", estimator="mixed_model", period_sd=0.3).value < 0.91
    assert_near(measure(results, "coverage", estimator="gee", period_sd=0.3), 0.95)
    assert measure(results, "bias", estimator="without_periods", period_sd=0).value > 0.15
