import numpy as np
import pytest
import yaml

import simstudy
from tests.studies import assert_near, measure, run, study

PLUGINS = """
from pathlib import Path

import numpy as np
import simstudy
from shrinkage import FACTOR


@simstudy.generator
def shifted(n: int, rng: np.random.Generator, *, effect: float = 1.0) -> simstudy.Dataset:
    a = rng.integers(2, size=n + rng.integers(3))
    columns = {"A": a, "Y": effect * a + rng.normal(size=len(a))}
    return simstudy.Dataset(columns, treatment="A", outcome="Y", truth={"ate": effect})


@simstudy.estimator(estimand="ate")
def gap(data, *, scale: float = 1.0):
    y, a = data.outcome, data.treatment
    value = scale * FACTOR * (y[a == 1].mean() - y[a == 0].mean())
    return simstudy.Estimate(value, se=2 / len(data) ** 0.5, diagnostics={"rows": len(data)})


@simstudy.estimator
def stored(data, *, file: Path):
    return float(file.read_text())


@simstudy.metric(needs=["estimate", "truth"])
def absolute_error(rows):
    return np.abs(rows.error).mean()
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGINS)
    (tmp_path / "shrinkage.py").write_text("FACTOR = 1\n")
    (tmp_path / "number.txt").write_text("4")
    estimators = {
        "gap": "gap",
        "d": "difference_in_means",
        "stored": {"use": "stored", "file": "number.txt"},
    }
    spec = study({"use": "shifted", "effect": 2}, estimators, replicates=400, plugins=["mine.py"])
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return tmp_path / "study.yaml"


def test_a_generator_an_estimator_and_a_metric_from_a_file(path):
    results = run(path, workers=2)
    wide = results.estimates.pivot(index="replicate", columns="estimator", values="estimate")
    assert wide.gap.to_numpy() == pytest.approx(wide.d.to_numpy())
    assert set(results.estimates.rows.dropna()) == {100, 101, 102}
    assert_near(measure(results, "coverage", estimator="gap"), 0.95)
    own = measure(results, "absolute_error", estimator="gap")
    assert_near(own, 0.2 * np.sqrt(2 / np.pi))
    assert own.mcse == pytest.approx(0.2 * np.sqrt((1 - 2 / np.pi) / 400), rel=0.25)


@pytest.mark.parametrize(
    ("file", "old", "new", "rerun"),
    [
        ("mine.py", "se=2 /", "se=3 /", {"gap"}),
        ("mine.py", "np.abs(rows.error).mean()", "np.abs(rows.error).max()", set()),
        ("mine.py", "rng.integers(3)", "rng.integers(4)", {"gap", "d", "stored"}),
        ("shrinkage.py", "1", "2", {"gap"}),
        ("number.txt", "4", "5", {"stored"}),
    ],
)
def test_an_edit_reruns_what_depends_on_it(path, file, old, new, rerun):
    before = run(path, replicates=30)
    edited = path.with_name(file)
    edited.write_text(edited.read_text().replace(old, new))
    after = run(path, replicates=30)
    changed = before.estimates.seconds != after.estimates.seconds
    assert set(after.estimates.estimator[changed]) == rerun
    assert not before.summary.equals(after.summary)


def test_a_functions_options_are_validated(path):
    path.write_text(path.read_text().replace("effect: 2", "efect: 2"))
    with pytest.raises(simstudy.InputError, match=r'study\.yaml:8: .*did you mean "effect"'):
        run(path)


def test_a_plugin_file_that_fails_is_placed(path):
    path.with_name("mine.py").write_text("import simstudy\n\n1 / 0\n")
    with pytest.raises(simstudy.InputError, match=r"mine\.py:3: ZeroDivisionError"):
        run(path)


def test_a_generator_that_raises_gives_rows_and_is_not_redrawn():
    @simstudy.generator
    def fragile(n, rng):
        if rng.random() < 0.3:
            raise ArithmeticError("unlucky")
        return simstudy.Dataset({"Y": rng.normal(size=n)}, outcome="Y")

    rows = run(study(fragile, {"m": lambda data: data.outcome.mean()}, replicates=50)).estimates
    assert rows.replicate.tolist() == list(range(1, 51))
    assert set(rows.message) == {"", "the generator failed: ArithmeticError: unlucky"}


def test_a_data_set_can_be_used_on_its_own():
    columns = {
        "site": ["b", "a", "c"],
        "X": np.eye(3)[:, :2],
        "A": ["Yes", "No", "No"],
        "Y": [1.5, 2, 3],
    }
    data = simstudy.Dataset(columns, treatment="A", outcome="Y")
    assert data.treatment.tolist() == [1, 0, 0]
    assert data["A"].tolist() == columns["A"]
    assert data.covariates.tolist() == [[1, 0, 1, 0], [0, 0, 0, 1], [0, 1, 0, 0]]
    assert list(data.frame) == ["site", "X[0]", "X[1]", "A", "Y"]
    with pytest.raises(ValueError, match="read-only"):
        data.outcome[0] = 0
