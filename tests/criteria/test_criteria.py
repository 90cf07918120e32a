"""Each criterion's level and power, and its values against the paper's and plain versions."""

import json

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import spatial, stats
from statsmodels.stats.multitest import multipletests

import simstudy
from simstudy.interfaces import Batch, Column, Comparison, Schema, Streams
from simstudy_plugins.criteria.geometry import nearest
from simstudy_plugins.criteria.marginals import Marginals
from simstudy_plugins.criteria.nearest_neighbor import NearestNeighbor
from simstudy_plugins.criteria.realism import Copies, Energy
from tests.studies import RUNNING, cli, run, study

SCHEMA = Schema(
    {"X": Column(), "Z": Column(), "B": Column("binary"), "G": Column("category", tuple("abcd"))}
)
TESTS = [NearestNeighbor(permutations=99), Marginals(), Energy(permutations=99), Copies()]


def table(rng, n=150, shift=0.0):
    """Rows of `SCHEMA`. `shift` changes the distribution of every column but Z."""
    x, u = rng.normal(size=(2, 1, n)), rng.random((2, 1, n))
    columns = {
        "X": x[0] + 2 * shift,
        "Z": x.sum(0),
        "B": 1.0 * (u[0] < 0.3 + shift),
        "G": np.floor(4 * u[1] ** (1 + 4 * shift)),
    }
    return Batch(SCHEMA, columns)


def rejections(repeats, generate):
    """How often each test rejects at 5% the rows that `generate(rng, train)` makes."""
    rng = np.random.default_rng(0)
    rows = []
    for repeat in range(repeats):
        train = table(rng)
        comparison = Comparison(train, table(rng), generate(rng, train), Streams().child(repeat))
        findings = [x for criterion in TESTS for x in criterion.evaluate(comparison).findings]
        rows.append({f"{x.statistic} {x.column}".strip(): x.p_value <= 0.05 for x in findings})
    return pd.DataFrame(rows).mean()


def perfect(rng, train):
    return table(rng)


def shifted(rng, train):
    return table(rng, shift=0.25)


def copying(rng, train):
    fresh = table(rng).columns
    copied = np.arange(150) < 60
    return attrs.evolve(train, columns={k: np.where(copied, train[k], x) for k, x in fresh.items()})


def test_a_perfect_generator_is_rejected_no_more_than_the_nominal_rate():
    rates = rejections(500, perfect)
    assert (rates <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / 500)).all(), rates


def test_power_against_shifted_marginals_and_copied_rows():
    assert (rejections(40, shifted)[["ks X", "fisher B", "chi2 G", "energy"]] > 0.8).all()
    assert (rejections(40, copying)[["moment_1", "permutation", "copied"]] > 0.8).all()


@pytest.mark.parametrize("name", ["example", "iwpc"])
def test_marginals_match_the_papers_r_code(reference_data, reference_values, tmp_path, name):
    paper = reference_data / "paper"
    if name == "example":
        train, test = (
            pd.read_csv(paper / f"example_{part}.csv")[:1000] for part in ("train", "test")
        )
    else:
        train = pd.read_csv(paper / "iwpc.csv")[:1000]
        test = pd.read_csv(paper / "iwpc.csv")[-1000:]
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    files = [
        "--train",
        tmp_path / "train.csv",
        "--test",
        tmp_path / "test.csv",
        "--synthetic",
        paper / f"{name}_synthetic.csv",
    ]
    chosen = ["--criterion", "marginals", "--criterion", "nearest_neighbor", "--no-report"]
    done = cli(
        "assess", *files, "--treatment", "A", "--outcome", "Y", *chosen, "--out", tmp_path / "out"
    )
    assert done.returncode == 0, done.stderr
    rows = pd.read_csv(tmp_path / "out/criteria.csv")
    expected = json.loads((reference_values / "paper_criteria.json").read_text())[name]
    marginals = rows[rows.criterion == "marginals"]
    for row in marginals.itertuples():
        wanted = expected["marginals"][row.column]
        assert (row.value, row.p_value) == pytest.approx(
            (wanted.get("D", wanted.get("gap")), wanted["p"]), rel=1e-4, abs=0
        )
    assert marginals.p_adjusted.tolist() == pytest.approx(
        multipletests(marginals.p_value, method="holm")[1]
    )
    moments = rows[rows.statistic.str.startswith("moment")]
    text = expected["nearest_neighbor_text_direction"]
    assert moments.value.tolist() == pytest.approx(text["reference_moments"])
    assert moments.genuine.tolist() == pytest.approx(text["test_moments"])


def test_run_judges_the_bootstrap_and_catches_it():
    spec = study(RUNNING, {"d": "difference_in_means"}, replicates=2)
    rows = {"data": {"generator": "law", "n": 1000}, "test_data": {"generator": "law", "n": 1000}}
    spec["generators"]["boot"] = {"use": "bootstrap", **rows}
    sized = {"nearest_neighbor": {"use": "nearest_neighbor", "sizes": [100, 1000]}, "copies": None}
    criteria = run(spec | {"criteria": sized}).criteria.set_index(["statistic", "size"])
    assert set(criteria.generator) == {"boot"}
    assert criteria.p_adjusted["permutation", 100] < 0.01
    assert criteria.p_adjusted["moment_1", 1000] < 1e-10
    assert criteria.loc[("copied", 1000), ["value", "genuine"]].tolist() == [1, 0]


def test_the_joint_criteria_see_broken_dependence_and_pass_genuine_rows():
    train, test, fresh = (simstudy.sample(study(RUNNING), 600, seed=seed) for seed in range(3))
    broken = fresh.assign(Y=fresh.Y.to_numpy()[::-1])
    names = ["marginals", "predictions", "energy", "discriminator", "precision_recall"]
    good, bad = (
        simstudy.assess(
            train, test, x, treatment="A", outcome="Y", criteria=names
        ).criteria.set_index(["statistic", "column"])
        for x in (fresh, broken)
    )
    assert bad.p_value["ks"].equals(good.p_value["ks"])
    assert good.value["ratio", "Y"] < 3 < 6 < bad.value["ratio", "Y"]
    auc_se = np.sqrt(1 / (6 * 600))
    assert abs(good.value["auc", ""] - 0.5) < 4 * auc_se
    assert bad.value["auc", ""] > 0.8
    assert bad.p_value["energy", ""] < 0.05 < good.p_value["energy", ""]
    for statistic in ("alpha_precision", "beta_recall", "authenticity"):
        assert good.value[statistic, ""] == pytest.approx(good.genuine[statistic, ""], abs=0.12)
    assert bad.value["beta_recall", ""] < good.value["beta_recall", ""] - 0.1


@pytest.mark.parametrize("width", [3, 15, 200])
@given(seed=st.integers(0, 1000), count=st.integers(1, 50))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_neighbours_match_a_full_search_and_a_copy_is_at_exactly_zero(width, seed, count):
    queries, references = np.random.default_rng(seed).normal(3, 1, size=(2, 40, width))
    queries[:10] = references[-10:]
    all_pairs = spatial.distance.cdist(queries, references)
    distances, positions = nearest(queries, references, count)
    assert distances == pytest.approx(np.sort(all_pairs)[:, :count])
    assert (positions == np.argsort(all_pairs)[:, :count]).all()
    assert (distances[:10, 0] == 0).all()


def test_marginals_against_plain_versions():
    rng = np.random.default_rng(2)
    test, synthetic = table(rng, 120), table(rng, 200, shift=0.1)
    findings = Marginals().evaluate(Comparison(test, test, synthetic, Streams())).findings
    by_column = {finding.column: finding for finding in findings}

    x, y = synthetic["X"][0], test["X"][0]
    distance = max(abs(np.mean(x <= at) - np.mean(y <= at)) for at in [*x, *y])
    k = np.arange(1, 100)
    series = 2 * np.sum((-1.0) ** (k - 1) * np.exp(-2 * k**2 * distance**2 * 200 * 120 / 320))
    assert (by_column["X"].value, by_column["X"].p_value) == pytest.approx((distance, series))

    counts = [np.bincount(rows["G"][0].astype(int)) for rows in (synthetic, test)]
    pearson = stats.chi2_contingency(counts)
    assert (by_column["G"].value, by_column["G"].p_value) == pytest.approx(pearson[:2])

    holm = multipletests([finding.p_value for finding in findings], method="holm")[1]
    assert [finding.p_adjusted for finding in findings] == pytest.approx(holm)


def test_the_energy_distance_against_a_plain_version():
    rng = np.random.default_rng(1)
    tables = [Batch(Schema({"X": Column()}), {"X": rng.normal(size=(1, 30))}) for _ in range(3)]
    y, x = (sample["X"].T / stats.tstd(tables[0]["X"][0]) for sample in tables[1:])
    expected = (
        2 * spatial.distance.cdist(x, y).mean()
        - spatial.distance.pdist(x).mean()
        - spatial.distance.pdist(y).mean()
    )
    assert Energy().evaluate(Comparison(*tables, Streams())).findings[0].value == pytest.approx(
        expected, abs=1e-7
    )
