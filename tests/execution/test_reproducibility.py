import numpy as np
import pytest

import simstudy
from tests.studies import RUNNING, assert_same_rows, law, run, study

FIVE = {name: name for name in ("difference_in_means", "g_computation", "ipw", "aipw", "tmle")}


@simstudy.estimator
def noisy(data):
    return simstudy.Estimate(data.rng.normal() + np.random.normal() + data.outcome.mean(), se=1)


@pytest.fixture(scope="module")
def rows():
    return run(study(RUNNING, FIVE | {"noisy": noisy}, [30, 200], 1000), workers=2).estimates


def test_workers_change_nothing(rows):
    assert (rows.status == "error").any()
    assert_same_rows(
        run(study(RUNNING, FIVE | {"noisy": noisy}, [30, 200], 1000), workers=1).estimates, rows
    )


def test_other_estimators_sizes_and_generators_change_nothing(rows):
    spec = study(RUNNING, {"noisy": noisy, "ols": "ols", "tmle": "tmle"}, [200, 50], 300)
    spec["generators"] = {"other": law(), **spec["generators"]}
    shared = (
        "generator == 'law' and n == 200 and estimator in ('noisy', 'tmle') and replicate <= 300"
    )
    assert_same_rows(run(spec).estimates.query(shared), rows.query(shared))


def test_raising_the_replicates_adds_only_the_rest(rows, tmp_path):
    spec = study(RUNNING, FIVE | {"noisy": noisy}, [30, 200], 500)
    first = run(spec, tmp_path)
    second = run(spec, tmp_path, replicates=1000).estimates
    assert_same_rows(second, rows)
    assert second[second.replicate <= 500].seconds.tolist() == first.estimates.seconds.tolist()
    assert len(run(spec, tmp_path, replicates=10).estimates) == 10 * 12


def test_editing_one_estimator_reruns_that_one(tmp_path):
    before = run(study(estimators={"a": "aipw", "b": "ipw"}), tmp_path).estimates
    edited = {"a": {"use": "aipw", "se": "influence"}, "b": {"use": "ipw", "clip": 0.4}}
    after = run(study(estimators=edited), tmp_path).estimates
    assert (before.seconds == after.seconds).groupby(before.estimator).mean().tolist() == [1, 0]
    assert (before.estimate != after.estimate)[before.estimator == "b"].all()


def test_data_depend_only_on_the_factors_that_the_generator_reads():
    generator = law({"A": "bernoulli(0.5)", "Y": "normal(0 * effect, 1)"})
    factors = {"effect": [0, 1], "clip": [0.001, 0.002]}
    spec = study(generator, {"ipw": {"use": "ipw", "clip": "$clip"}}, factors=factors)
    wide = run(spec).estimates.pivot(index="replicate", columns=list(factors), values="estimate")
    assert (wide[0, 0.001] == wide[0, 0.002]).all()
    assert (wide[0, 0.001] != wide[1, 0.001]).all()


def test_the_seed_matters():
    first, second = (run(study(seed=seed)).estimates.estimate for seed in (1, 2))
    assert not set(first) & set(second)
