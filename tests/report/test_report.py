"""The report: its page, figures, tables and sentences."""

import re

import pandas as pd
import pytest

import simstudy
from tests.studies import run, study

HOSTILE = ["<script>window.hacked=1</script>", "=1+1", r"$\bad{$ 50% a_b|c"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def failing(data):
        raise ValueError("<img src=x onerror='window.hacked=1'>")

    estimators = dict(zip(HOSTILE, ["aipw", "ipw", "difference_in_means"])) | {"failing": failing}
    spec = study(
        estimators=estimators,
        n=[100, 300],
        replicates=200,
        title=HOSTILE[0],
        aims=HOSTILE[0],
        criteria=["marginals", "copies"],
    )
    spec["generators"]["@boot"] = {
        "use": "bootstrap",
        "data": {"generator": "law", "n": 400},
        "holdout": 0.5,
    }
    return run(spec, tmp_path_factory.mktemp("results"), report=True)


def test_the_alerts_name_failed_fits_and_failed_criteria(results):
    markup = (results.folder / "report.html").read_text()
    (alerts,) = re.findall('<ul class="alerts">.*?</ul>', markup, flags=re.DOTALL)
    assert "failing failed 800 times" in alerts
    assert "@boot fails copies" in alerts


def test_labels_stay_text_in_tables(results):
    folder = results.folder
    assert "'=1+1" in set(pd.read_csv(folder / "summary.csv").estimator)
    assert set(HOSTILE) < set(results.summary.estimator)
    assert (
        r"\$\textbackslash{}bad\{\$ 50\% a\_b\textbar{}c"
        in (folder / "tables/summary.tex").read_text()
    )
    assert "<script>" not in (folder / "tables/summary.md").read_text()


def test_a_report_never_outlives_its_tables(tmp_path):
    run(study(), tmp_path, report=True)
    (tmp_path / "figures/mine.pdf").write_text("")
    run(study(), tmp_path, replicates=30)
    assert [path.name for path in (*tmp_path.glob("*.html"), *tmp_path.glob("figures/*"))] == [
        "mine.pdf"
    ]
    simstudy.rebuild(tmp_path)
    assert "30 replicates" in (tmp_path / "report.html").read_text()


def test_summarize_and_assess_write_reports(results, tmp_path):
    rows = results.estimates.query("generator == 'law' and status == 'ok'")
    simstudy.summarize(
        rows,
        estimate="estimate",
        se="se",
        truth="truth",
        method="estimator",
        by=["n"],
        out=tmp_path / "a",
    )
    tables = [simstudy.sample(study(), 100, seed=seed) for seed in range(3)]
    simstudy.assess(*tables, criteria=["marginals"], out=tmp_path / "b")
    assert "is biased" in (tmp_path / "a/report.html").read_text()
    assert [path.name for path in tmp_path.glob("b/figures/*")] == [
        "criteria_synthetic_marginals.pdf"
    ]
