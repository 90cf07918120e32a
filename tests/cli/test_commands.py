import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.studies import ROOT, cli

RUNNING, NHEFS = ROOT / "studies/running_example.yaml", ROOT / "studies/nhefs_plasmode.yaml"


def test_run_prints_what_it_resolved_and_writes_the_folder(tmp_path):
    done = cli("run", NHEFS, "--out", tmp_path, "--replicates", 20, "--no-report")
    assert done.returncode == 0, done.stderr
    assert all(
        text in done.stdout for text in ("covariates: sex", "folds: 1", "clip: 0", "coverage")
    )
    assert list(pd.read_parquet(tmp_path / "estimates.parquet"))[:15] == [
        *("generator", "n", "replicate", "estimator", "estimand", "truth", "truth_se", "estimate"),
        *("se", "lower", "upper", "p_value", "status", "message", "seconds"),
    ]
    header = (tmp_path / "summary.csv").read_text().splitlines()[0]
    assert header == "generator,n,estimator,estimand,metric,value,mcse,used,failed,truth"
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["format_version"] == 3
    assert len(next(iter(manifest["data"].values()))) == 64


def test_check_gives_the_truth_and_a_forecast():
    done = cli("check", RUNNING)
    assert done.returncode == 0, done.stderr
    assert "truth of ate under law: 0.07987" in done.stdout
    assert "would take about 0:00:" in done.stdout


def test_sample_and_estimate(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        out = tmp_path / f"{name}.csv"
        assert (
            cli("sample", NHEFS, "-n", 30, "--seed", seed, "--complete", "--out", out).returncode
            == 0
        )
    a, b, c = (pd.read_csv(tmp_path / f"{name}.csv") for name in "abc")
    assert a.equals(b)
    assert not a.equals(c)
    assert list(a)[-3:] == ["y0", "y1", "propensity"]
    assert cli("estimate", NHEFS, "--out", tmp_path / "e.csv").returncode == 0
    rows = pd.read_csv(tmp_path / "e.csv").set_index("estimator")
    assert rows.estimate["naive"] == pytest.approx(2.5405814549558876)
    assert rows.status["oracle_aipw"] == "error"


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    (tmp_path / "s.yaml").write_text(RUNNING.read_text().replace("1/3", "3"))
    for arguments in (
        ["run", tmp_path / "s.yaml"],
        ["check", tmp_path / "no.yaml"],
        ["report", tmp_path],
    ):
        done = cli(*arguments)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_plugins_lists_options():
    assert "propensity_model" in cli("plugins").stdout


def test_help_imports_nothing_heavy():
    code = "import sys, simstudy.cli.commands; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
