import json

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import spatial, stats
from statsmodels.stats.multitest import multipletests

import simstudy
from simstudy.data import Batch, Column, Schema
from simstudy.interfaces import Comparison
from simstudy.streams import Streams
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
    x, u = rng.normal(size=(2, 1, n)), rng.random((2, 1, n))
    columns = {
        "X": x[0] + 2 * shift,
        "Z": x.sum(0),
        "B": 1.0 * (u[0] < 0.3 + shift),
        "G": np.floor(4 * u[1] ** (1 + 4 * shift)),
    }
    return Batch(SCHEMA, columns)


def rejections(repeats, spoil):
    rng, rows = np.random.default_rng(0), []
    for repeat in range(repeats):
        train = table(rng)
        comparison = Comparison(train, table(rng), spoil(rng, train), Streams().child(repeat))
        findings = [x for criterion in TESTS for x in criterion.evaluate(comparison).findings]
        rows.append({f"{x.statistic} {x.column}".strip(): x.p_value <= 0.05 for x in findings})
    return pd.DataFrame(rows).mean()


def perfect(rng, train):
    return table(rng)


def shifted(rng, train):
    return table(rng, shift=0.25)


def copying(rng, train):
    fresh, copied = table(rng).columns, np.arange(150) < 60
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
    found = run(spec | {"criteria": sized}).criteria.set_index(["statistic", "size"])
    assert set(found.generator) == {"boot"}
    assert found.p_adjusted["permutation", 100] < 0.01
    assert found.p_adjusted["moment_1", 1000] < 1e-10
    assert found.loc[("copied", 1000), ["value", "genuine"]].tolist() == [1, 0]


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
    assert (
        abs(good.value["auc", ""] - 0.5)
        < 4 * np.sqrt(1 / (6 * 600))
        < 0.3
        < bad.value["auc", ""] - 0.5
    )
    assert bad.p_value["energy", ""] < 0.05 < good.p_value["energy", ""]
    for statistic in ("alpha_precision", "beta_recall", "authenticity"):
        assert good.value[statistic, ""] == pytest.approx(good.genuine[statistic, ""], abs=0.12)
    assert bad.value["beta_recall", ""] < good.value["beta_recall", ""] - 0.1


def test_energy_and_neighbours_against_plain_versions():
    rng = np.random.default_rng(1)
    queries, references = rng.normal(size=(2, 40, 15))
    assert nearest(queries, references, 3)[0] == pytest.approx(
        np.sort(spatial.distance.cdist(queries, references))[:, :3]
    )
    tables = [Batch(Schema({"X": Column()}), {"X": rng.normal(size=(1, 30))}) for _ in range(3)]
    y, x = (each["X"].T / stats.tstd(tables[0]["X"][0]) for each in tables[1:])
    expected = (
        2 * spatial.distance.cdist(x, y).mean()
        - spatial.distance.pdist(x).mean()
        - spatial.distance.pdist(y).mean()
    )
    assert Energy().evaluate(Comparison(*tables, Streams())).findings[0].value == pytest.approx(
        expected, abs=1e-7
    )
