"""A saved generator holds no rare label, and no value that only one row has."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import simstudy
from simstudy_plugins.generators.learned.marginal import Marginal
from tests.studies import run, study

RARE = {"Astronaut": 1, "Bishop": 2, "Senator": 4}


def people(n=400):
    """Every number is far above the counts, positions and weights that a fit also holds."""
    rng = np.random.default_rng(0)
    jobs = ["clerk", "nurse", "other", "smith"] * n
    jobs = [job for job, count in RARE.items() for _ in range(count)] + ["judge"] * 5 + jobs
    income = rng.lognormal(11, 1, n).round(2)
    start = rng.integers(18_000, 18_600, n)
    grade = np.r_[7777, rng.choice([1000, 2000, 3000], n - 1)]
    columns = {
        "job": jobs[:n],
        "income": income,
        "root": 1000 + np.sqrt(income),
        "band": 1000 * (1 + np.digitize(income, [30_000, 90_000])),
        "start": start,
        "end": start + rng.poisson(5, n),
        "grade": grade,
        "pay": 20_000 - (grade - 2100) ** 2 // 10_000,
        "bonus": np.where(rng.random(n) < 0.5, 0, rng.lognormal(9, 0.5, n)),
        "assay": np.r_[4321.5, 5432.5, np.full(n - 2, np.nan)],
        "A": rng.integers(0, 2, n),
        "Y": rng.normal(5000, 100, n).round(1),
    }
    return pd.DataFrame(columns)


def generator(use="autoregressive", **options):
    covariates = list(people().columns[:-2])
    roles = {"treatment": "A", "outcome": "Y", "covariates": covariates}
    return {"use": use, "data": people(), "holdout": 0, "steps": 10, **roles, **options}


@pytest.fixture(scope="module", params=["autoregressive", "causal_vae"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    simstudy.save(study(generator(request.param)), folder)
    return folder


def stored_numbers(folder):
    numbers = []
    text = (folder / "generator.json").read_text()
    json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    arrays = load_file(folder / "arrays.safetensors").values()
    return np.concatenate([np.array(numbers, float), *(array.ravel() for array in arrays)])


def test_no_value_that_one_row_has_is_stored(folder):
    stored = stored_numbers(folder)
    assert 3000 in stored
    cells = people().select_dtypes("number").stack().dropna()
    singles = cells.drop_duplicates(keep=False).to_numpy(float)
    assert len(singles) > 1000
    is_found = np.isclose(singles[:, None], stored[stored > 999], rtol=1e-10, atol=0)
    assert singles[is_found.any(axis=1)].tolist() == []


def test_rare_labels_are_neither_stored_nor_drawn(folder):
    for path in folder.iterdir():
        assert not any(label.encode() in path.read_bytes() for label in RARE)
    rows = simstudy.sample(study({"use": "saved", "path": folder}), 5000)
    assert set(rows.job) == {"clerk", "judge", "nurse", "other", "smith"}
    assert set(rows.grade) == {1000, 2000, 3000}
    assert rows.assay.isna().all()
    assert (rows.Y.round(1) == rows.Y).all()
    assert (rows.income == rows.income.round(2)).all()
    bands = 1000 * (1 + np.digitize(rows.income, [30_000, 90_000]))
    assert (rows.band == bands).mean() > 0.98


def test_rare_labels_can_be_kept():
    assert set(RARE) <= set(simstudy.sample(study(generator(pool_below=1)), 5000).job)


def test_the_criteria_see_the_same_pool():
    spec = study(generator(holdout=0.25, refits=1), replicates=1, criteria=["marginals"])
    assert "job" in run(spec).criteria.to_string()


@given(st.integers(0, 10**6), st.integers(5, 300), st.integers(0, 3))
def test_blurring_keeps_the_rows_the_sign_and_the_precision(seed, n, decimals):
    rng = np.random.default_rng(seed)
    column = (1 + rng.lognormal(2, 1, n)).round(decimals)
    exact = Marginal.of(column, smooth=True)
    blurred = exact.blurred()
    assert not np.isin(exact.values[exact.counts == 1], blurred.values).any()
    assert blurred.counts.sum() == n
    assert blurred.masses.sum() == pytest.approx(n)
    draws = blurred.value(rng.normal(0, 2, 500))
    assert (draws > 0).all()
    assert (draws == draws.round(decimals)).all()
    if np.count_nonzero(exact.counts == 1) >= 5:
        mean = np.average(blurred.values, weights=blurred.counts)
        assert mean == pytest.approx(column.mean(), abs=0.02 * column.std())
