"""What people share holds no genuine row and no absolute path, and `replay` works all the same."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.spec.sharing import level_text, shareable, without_paths
from simstudy_plugins.criteria.findings import distribution_panel
from tests.studies import assert_same_rows, law, run, study

PLUGIN = """
import simstudy

@simstudy.estimator
def mine(data, *, weights=None):
    if data.outcome[0] > 1:
        open(f"{__file__}{data.outcome[0] > 2}/missing.txt")
    return data.outcome.mean()

@simstudy.metric
def broken(rows):
    open(__file__ + ".missing")

@simstudy.criterion
def failing(train, test, synthetic):
    open(__file__ + ".missing")
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/Jo Ann O\'Neil/my study/p.py", line 3', 'File ".../p.py", line 3'),
        ("No such file: '/home/jo/a b.csv'", "No such file: '.../a b.csv'"),
        ("cannot read /home/Jo Ann/d.csv and /srv/x/e.csv", "cannot read .../d.csv and .../e.csv"),
        ("('/home/jo/a.csv', '/home/jo/b.csv')", "('.../a.csv', '.../b.csv')"),
        (r'File "C:\Users\Jo Ann\p.py"', 'File ".../p.py"'),
        (repr(r"C:\Users\jo\d.csv"), "'.../d.csv'"),
        (r"in \\server\share\d.csv", "in .../d.csv"),
        ("PosixPath('/srv/2024/d.csv') file:///srv/d.csv", "PosixPath('.../d.csv') .../d.csv"),
    ],
)
def test_absolute_paths_are_cut_to_their_names(text, expected):
    assert without_paths(text) == without_paths(expected) == expected


@pytest.mark.parametrize(
    "text",
    ["(a + b)/c/d", "x / n / 2", "x /2/3", "data/raw/d.csv", "https://x.org/a/b", "package:a/b/c"],
)
def test_other_text_is_left_alone(text):
    assert without_paths(text) == text


def test_data_are_withheld_and_settings_are_not():
    options = {"cov": [[1, 0.5], [0.5, 1]], "x": np.ones((3, 2)), "y": [0.1] * 60, "f": len}
    assert shareable(options | {"z": pd.Series([1.5]), "k": np.int64(2)}) == {
        "cov": [[1, 0.5], [0.5, 1]],
        "x": "<ndarray of 3 x 2>",
        "y": "<list of 60 values>",
        "f": "len",
        "z": "<Series of 1>",
        "k": 2,
    }


def test_a_level_is_shown_as_itself_unless_it_is_data_or_a_path():
    levels = [
        (1, 2),
        Fraction(1, 3),
        pd.DataFrame({"x": [7.5]}),
        {"w": np.ones(2)},
        Path("/a/b.csv"),
    ]
    assert list(map(level_text, levels)) == [
        *("(1, 2)", "1/3", "<DataFrame of 1 x 1>", "{'w': '<ndarray of 2>'}", ".../b.csv")
    ]


@given(st.integers(1, 300), st.sampled_from([0, 0.3, 0.9]), st.integers(0, 10**6))
def test_a_distribution_is_exact_at_points_that_no_few_rows_have(n, share_of_zeros, seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=n) * (rng.random(n) >= share_of_zeros)
    x, y = map(np.array, distribution_panel("", "", {"test": values})["series"]["test"])
    counts = np.rint(y * n)
    assert np.array_equal(counts, [(values <= point).sum() for point in x])
    assert all((values == point).sum() == 0 or (values == point).sum() >= 5 for point in x)
    assert all(min((values <= point).sum(), (values >= point).sum()) >= 5 for point in x)
    if not share_of_zeros:
        assert len(x) == max(n // 5 - 2, 0)


def shared_text(folder):
    paths = [x for x in folder.rglob("*") if x.suffix in (".json", ".csv", ".html", ".tex", ".md")]
    texts = [x.read_text() for x in paths if x.relative_to(folder).parts[0] != "store"]
    return "\n".join([*texts, pd.read_parquet(folder / "estimates.parquet").to_csv()])


def test_a_study_of_a_real_table_shares_none_of_it(tmp_path):
    rng, home = np.random.default_rng(0), tmp_path / "private home"
    home.mkdir()
    notes = [f"Patient {i} is ill" if i % 8 == 0 else "none" for i in range(200)]
    frame = pd.DataFrame({"W": rng.normal(size=200), "note": notes, "A": rng.integers(2, size=200)})
    frame["Y"] = frame.A + rng.normal(size=200)
    frame.to_csv(home / "d.csv", index=False)
    (home / "p.py").write_text(PLUGIN)
    table = {"use": "bootstrap", "treatment": "A", "outcome": "Y", "holdout": 0.4}
    weights = {"array": np.full(3, 0.123456), "series": pd.Series([0.123456])}
    spec = study(
        table | {"data": str(home / "d.csv")},
        {"mine": {"use": "mine", "weights": "$weights"}, "all": {"use": "mine", "weights": frame}},
        plugins=[home / "p.py"],
        factors={"weights": weights},
        metrics=["bias", "broken"],
        criteria=["marginals", "nearest_neighbor", "failing"],
    )
    results = run(spec, tmp_path / "out", report=True)

    text = shared_text(tmp_path / "out")
    assert all(kept in text for kept in (".../p.py", "missing.txt", "none", "(others)"))
    for secret in (tmp_path.name, "private home", "site-packages", "Patient", "0.123456"):
        assert secret not in text
    panels = json.loads((tmp_path / "out/manifest.json").read_text())["criteria"][0]["panels"]
    for panel in (x for x in panels if x["kind"] == "step"):
        genuine = {float(f"{value:.5g}") for value in frame[panel["title"]]}
        assert all(x and genuine.isdisjoint(x) for x, _ in panel["series"].values())

    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy")
    shutil.rmtree(copy / "store")
    (copy / "manifest.json").unlink()
    tables_alone = simstudy.Results.load(copy)
    pd.testing.assert_frame_equal(tables_alone.criteria, results.criteria)
    assert "nearest_neighbor" in repr(tables_alone)

    with pytest.raises(simstudy.InputError, match="study=study"):
        simstudy.replay(tmp_path / "out")
    replayed = simstudy.replay(tmp_path / "out", study=spec).estimates
    assert str(home) in replayed.traceback[0]
    assert replayed.replicate[0] == results.index.failures[0].first["replicate"]


@pytest.mark.parametrize(
    ("moved", "is_absolute"),
    [
        ("both", False),
        ("both", True),
        ("both, without the store", False),
        ("the results", False),
        ("the results", True),
    ],
)
def test_replay_finds_a_study_that_has_moved(tmp_path, moved, is_absolute):
    home = tmp_path / "a"
    home.mkdir()
    (home / "p.py").write_text(PLUGIN)
    plugin = str(home / "p.py") if is_absolute else "p.py"
    spec = study(law(), ["mine"], replicates=3, plugins=[plugin], metrics=["bias"])
    (home / "s.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    stored = run(home / "s.yaml").estimates.query("status == 'ok'").head(1)

    if moved == "the results":
        folder = (home / "results/s").rename(tmp_path / "elsewhere")
    else:
        folder = home.rename(tmp_path / "b") / "results/s"
    if moved == "both, without the store":
        shutil.rmtree(folder / "store")
    replayed = simstudy.replay(folder, replicate=int(stored.replicate.iloc[0]))
    assert_same_rows(replayed.estimates, stored)
