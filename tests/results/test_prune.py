"""`prune` deletes all that a study does not use, and nothing that it does."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import simstudy
from simstudy.results import store
from simstudy.results.folder import claimed
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.parts import write_part
from simstudy.results.pruning import prune_fits
from simstudy.results.segment import Segment
from tests.results.test_reading import content, interrupt, shared
from tests.studies import ROOT, cli, law, run, study

OTHER_LAW = law({"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": "normal(2 * A, 1)"})


def stored_rows(folder):
    return sum(pq.read_metadata(path).num_rows for path in folder.glob("store/parts/*.parquet"))


@pytest.fixture
def edited(tmp_path):
    """A folder with 130 fits, of which its study uses 20."""
    run(study(OTHER_LAW, ["ols"], replicates=70), tmp_path)
    run(study(estimators=["ols", "aipw"], replicates=30), tmp_path)
    spec = study(estimators=["ols"])
    return spec, run(spec, tmp_path).estimates


def test_it_frees_what_is_unused_and_nothing_is_fitted_again(edited, tmp_path):
    spec, before = edited
    tables = shared(tmp_path)
    size = sum(len(data) for data, _ in content(tmp_path).values())
    pruned = simstudy.prune(tmp_path)
    assert (pruned.fits, pruned.truths, stored_rows(tmp_path)) == (110, 1, 20)
    assert pruned.bytes_freed == size - sum(len(data) for data, _ in content(tmp_path).values()) > 0
    assert "110 fit(s)" in str(pruned)
    assert shared(tmp_path).keys() == tables.keys()
    assert simstudy.Results.load(tmp_path).estimates.equals(before)
    assert run(spec, tmp_path).estimates.equals(before)  # A new fit would have other seconds.
    assert "Nothing to delete" in cli("prune", tmp_path).stdout


@pytest.mark.parametrize("deletions", [0, 1])
def test_a_kill_loses_nothing(edited, tmp_path, monkeypatch, deletions):
    spec, before = edited
    done, unlink = [], Path.unlink

    def unlink_or_stop(self, missing_ok=False):
        if self.suffix == ".parquet":
            if len(done) == deletions:
                raise KeyboardInterrupt
            done.append(self)
        unlink(self, missing_ok)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", unlink_or_stop)
        simstudy.prune(tmp_path)
    assert run(spec, tmp_path).estimates.equals(before)
    simstudy.prune(tmp_path)
    assert stored_rows(tmp_path) == 20
    assert run(spec, tmp_path).estimates.equals(before)


@pytest.mark.parametrize("value", range(8))  # Checksums put the two names in either order.
def test_a_part_beside_its_smaller_copy_is_the_one_that_goes(tmp_path, value):
    folder = tmp_path / "store/parts"
    numbers = {"replicate": np.array([1]), "status": np.zeros(1), "estimate": np.full(1, value)}
    used, unused = Segment("used", "ate", numbers), Segment("unused", "ate", numbers)
    write_part(folder, 1, [used, unused], None)
    copy, *_ = write_part(folder, 1, [used], None)
    scenario = ScenarioRecord("law", 10, {}, "", {"ols": "used"}, {}, 1)
    prune_fits(tmp_path, [Manifest("", [scenario], {})])
    assert list(folder.iterdir()) == [copy]


def test_it_keeps_the_fits_of_finished_results_and_of_a_stopped_run(tmp_path, monkeypatch):
    run(study(), tmp_path)
    interrupt(study(OTHER_LAW, replicates=5000), tmp_path, monkeypatch)
    rows = stored_rows(tmp_path)
    assert simstudy.prune(tmp_path).fits == 0
    assert stored_rows(tmp_path) == rows > 20


def test_it_keeps_the_later_of_two_tries(tmp_path):
    def failing(data):
        if data.outcome[0] > 0:
            raise ValueError("no")
        return 1.0

    spec = study(estimators={"failing": failing})
    failed = (run(spec, tmp_path).estimates.status != "ok").sum()
    retried = run(spec, tmp_path, retry_failed=True).estimates
    assert simstudy.prune(tmp_path).fits == failed > 0
    assert run(spec, tmp_path).estimates.equals(retried)


def test_it_deletes_unused_generators_and_criteria(tmp_path):
    def learned(steps):
        roles = {"treatment": "A", "outcome": "Y"}
        generator = {"use": "autoregressive", "refits": 1, "data": frame, "steps": steps, **roles}
        return study(generator, ["ols"], replicates=2, criteria=["copies"])

    frame = simstudy.sample(study(), 100)
    run(learned(2), tmp_path)
    earlier = set(tmp_path.glob("generators/*"))
    run(learned(3), tmp_path)
    in_use = set(tmp_path.glob("generators/*")) - earlier
    pruned = simstudy.prune(tmp_path)
    assert (pruned.generators, pruned.criteria) == (len(earlier), 1)
    assert set(tmp_path.glob("generators/*")) == in_use != set()


def test_it_refuses_a_folder_that_is_in_use_or_not_ours(edited, tmp_path):
    with claimed(tmp_path), pytest.raises(simstudy.InputError, match="another run"):
        simstudy.prune(tmp_path)
    assert stored_rows(tmp_path) == 130
    with pytest.raises(simstudy.InputError, match="not a simstudy results folder"):
        simstudy.prune(tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()


def test_format_1_keeps_all_that_it_uses(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/1/results", tmp_path / "results")
    parts = store.Store(folder / "store/parts").parts
    pruned = simstudy.prune(folder)
    assert (pruned.fits, pruned.truths, pruned.criteria, pruned.generators) == (0, 0, 0, 0)
    assert store.Store(folder / "store/parts").parts == parts
