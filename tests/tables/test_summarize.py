"""`summarize` and `assess`, on tables that other software saved."""

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy import InputError
from tests.studies import cli


def long_table(replicates=20):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([[50, 500], ["ols", "iv"], range(1, replicates + 1)])
    table = index.to_frame(index=False, name=["n", "method", "rep"])
    return table.assign(est=rng.normal(1, 0.3, len(table)), se=rng.uniform(0.2, 0.4, len(table)))


def rows(results, metric="bias"):
    return results.summary[results.summary.metric == metric]


def summarize_text(tmp_path, text, **options):
    (tmp_path / "r.csv").write_text(text)
    return simstudy.summarize(tmp_path / "r.csv", **{"estimate": "est", "truth": 1} | options)


def test_a_wide_table_gives_what_the_long_one_gives():
    table = long_table()
    wide = table.pivot(index=["n", "rep"], columns="method")
    wide.columns = [method if field == "est" else f"{method}_se" for field, method in wide.columns]
    expected = simstudy.summarize(table, estimate="est", se="se", method="method", by="n", truth=1)
    results = simstudy.summarize(
        wide, estimate=["ols", "iv"], se=["ols_se", "iv_se"], by="n", truth=1
    )
    pd.testing.assert_frame_equal(results.summary, expected.summary)
    bias = table.groupby(["n", "method"], sort=False).est.mean() - 1
    assert rows(results).value.tolist() == pytest.approx(bias.tolist())


def test_a_wide_table_needs_a_column_for_each_method():
    with pytest.raises(InputError, match='"se" names 1 columns, but "estimate" names 2'):
        simstudy.summarize(long_table(), estimate=["est", "n"], se="se")
    with pytest.raises(InputError, match="several estimates are several methods"):
        simstudy.summarize(long_table(), estimate=["est", "se"], method="method")


def test_the_command_takes_a_repeated_estimate_and_the_options_of_a_file(tmp_path):
    (tmp_path / "r.csv").write_bytes("α;β\n1,500;2\n2,500;-99\n3,500;4\n".encode("cp1253"))
    options = [
        "--estimate",
        "α",
        "--estimate",
        "β",
        "--truth",
        "1",
        "--encoding",
        "cp1253",
        "--decimal",
        ",",
        "--na",
        "-99",
    ]
    files = [str(tmp_path / "r.csv"), "--out", str(tmp_path / "s.csv")]
    assert cli("summarize", *files, *options).returncode == 0
    bias = pd.read_csv(tmp_path / "s.csv").query("metric == 'bias'")
    assert bias[["estimator", "value", "failed"]].to_numpy().tolist() == [
        ["α", 1.5, 0],
        ["β", 2, 1],
    ]


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("est,se\n,\n2,0.1\n,\n4,0.1\n,\n", 3),
        ("est,se\n2,0.1\nInf,0.1\n9,Inf\n4,0.1\nNA,NA\n", 3),
        ("est,se\n2,0.1\n\n4,0.1\n\n", 0),
        ("rep,est,se\n1,2,0.1\n,,\n2,4,0.1\n3,,\n,,\n", 1),
    ],
)
def test_empty_and_infinite_results_are_failures(tmp_path, text, failed):
    bias = rows(summarize_text(tmp_path, text, se="se")).iloc[0]
    assert (bias.value, bias.used, bias.failed) == (2, 2, failed)


def test_a_negative_standard_error_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"r\.csv:3: the standard error is negative"):
        summarize_text(tmp_path, "est,se\n2,0.1\n3,-0.1\n", se="se")


@pytest.mark.parametrize("name", ["rep", "k"])
def test_scenarios_are_not_pooled_when_replicates_repeat(name):
    table = long_table().rename(columns={"rep": name}).drop(index=3)
    table["line"] = range(len(table))
    with pytest.raises(InputError, match=f'twice, going by the column "{name}"; is a --by'):
        simstudy.summarize(table, estimate="est", method="method")
    pooled = simstudy.summarize(table, estimate="est", method="method", replicate="line")
    assert rows(pooled, "empirical_se").used.tolist() == [39, 40]


def test_other_columns_that_repeat_stop_nothing():
    table = long_table(200)
    iterations = np.random.default_rng(1).poisson(12, len(table))
    table = table.assign(iter=iterations, dataset="nhefs", note=[1.5, "<5", 2.5, 3.5] * 200)
    results = simstudy.summarize(table, estimate="est", method="method", by="n", truth=1)
    assert rows(results).used.tolist() == [200] * 4


def test_methods_and_scenarios_keep_their_text(tmp_path):
    lines = [f"{m},{s},{b}" for m in ("NA", "ols", "OLS") for s in ("1.1", "1.10") for b in (1, 2)]
    text = "\n".join(["m,scenario,est", *lines])
    bias = rows(summarize_text(tmp_path, text, method="m", by="scenario"))
    assert bias.estimator.tolist() == ["NA", "ols", "OLS"] * 2
    assert bias.scenario.tolist() == ["1.1"] * 3 + ["1.10"] * 3


def test_a_factor_that_does_not_apply_is_a_scenario(tmp_path):
    text = "rho,est\nNA,1\nNA,3\n0.5,2\n0.5,6\n"
    assert rows(summarize_text(tmp_path, text, by="rho")).value.tolist() == [1, 3]


def test_a_row_of_means_is_refused_but_a_method_called_mean_is_not(tmp_path):
    with pytest.raises(InputError, match=r"r\.csv:5: this row holds the sums or means"):
        summarize_text(tmp_path, "rep,est\n1,1.5\n2,2.5\n3,3.5\nMean,2.5\n")
    results = summarize_text(tmp_path, "m,est\nmean,1.5\nmean,3.5\nmean,2.5\n", method="m")
    assert rows(results).used.tolist() == [3]


def test_a_truth_may_be_a_column(tmp_path):
    results = summarize_text(tmp_path, "est,theta\n1,0\n5,2\n", truth="theta")
    assert rows(results).value.tolist() == [2]


def test_assess_takes_the_options_of_a_file(tmp_path):
    rng = np.random.default_rng(0)
    frames = [pd.DataFrame({"w": rng.normal(size=60), "y": rng.normal(size=60)}) for _ in range(3)]
    paths = [tmp_path / f"{i}.csv" for i in range(3)]
    for frame, path in zip(frames, paths):
        frame.loc[:4, "w"] = np.nan
        frame.to_csv(path, index=False, sep=";", decimal=",", na_rep="-99", encoding="utf-16")
    options = {"outcome": "y", "criteria": ["marginals"]}
    results = simstudy.assess(*paths, decimal=",", encoding="utf-16", na=[-99], **options)
    pd.testing.assert_frame_equal(results.criteria, simstudy.assess(*frames, **options).criteria)
