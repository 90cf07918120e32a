"""A default covariate that determines the treatment or the outcome stops the study."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy import InputError
from tests.studies import NHEFS, study


def sound_table(n=300, seed=0, width=3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, width)).round(3)).add_prefix("W")
    table["A"] = rng.permutation(np.arange(n) % 2)
    table["Y"] = (table.A + 3 * table.W0 + rng.normal(size=n)).round(3)
    return table


def read(data, use="bootstrap", **options):
    generator = {"use": use, "data": data, "treatment": "A", "outcome": "Y", **options}
    return simstudy.sample(study(generator), 5)


LEAKS = {
    "a copy": lambda t: t.A,
    "a copy with gaps": lambda t: t.A.where(t.W1 > -1),
    "words for the arms": lambda t: t.A.map({0: "tablet", 1: "injection"}),
    "codes within the arms": lambda t: t.A + 2 * (t.W1 > 0),
    "a dose": lambda t: t.A * np.exp(t.W1),
    "a running variable": lambda t: np.where(t.A, 1, -1) * t.W1.abs() + 0.001 * t.A,
    "missing in one arm": lambda t: t.W1.abs().where(t.A == 1),
    "seen only in part of one arm": lambda t: t.W1.abs().where((t.A == 1) & (t.W2 > 0)),
    "another unit": lambda t: 32 + 1.8 * t.Y,
    "a falling transform": lambda t: np.exp(-t.Y / 3),
    "a threshold": lambda t: (t.Y > 1).astype(int),
    "bands": lambda t: pd.cut(t.Y, [-99, -1, 1, 99], labels=["low", "mid", "high"]).astype(str),
    "a sum": lambda t: t.Y + 10 * t.W1 - t.W2,
    "a sum with gaps": lambda t: (t.Y + t.W1).where(t.W2 > -1),
    "a sum in single precision": lambda t: (t.Y + 70 + t.W1).astype("float32"),
}


@pytest.mark.parametrize("leak", LEAKS)
@pytest.mark.parametrize("options", [{}, {"missing": "drop"}], ids=["all rows", "complete rows"])
def test_a_leak_is_named(leak, options):
    table = sound_table().assign(leak=LEAKS[leak])
    with pytest.raises(InputError, match=r'"leak".* list under "covariates:"'):
        read(table, **options)


@pytest.mark.parametrize("use", ["plasmode", "autoregressive", "causal_vae", "files"])
def test_every_generator_of_a_table_asks(use):
    with pytest.raises(InputError, match='"leak" determines the treatment "A"'):
        read(sound_table().assign(leak=LEAKS["a copy"]), use)


def test_listed_covariates_are_the_users_word():
    table = sound_table().assign(leak=LEAKS["a running variable"])
    assert "leak" in read(table, covariates=["leak"])


def test_a_rare_event_is_found_and_a_sum_in_a_wide_table():
    table = sound_table(2000).assign(Y=lambda t: (t.index < 5).astype(int), leak=lambda t: t.Y)
    with pytest.raises(InputError, match='"leak" determines the outcome'):
        read(table)
    wide = sound_table(200, width=400).assign(total=lambda t: t.Y + t.W7)
    with pytest.raises(InputError, match=r'"W7", "total" \(as a weighted sum\)'):
        read(wide)


def test_the_weights_that_make_up_a_weight_gain_are_named():
    with pytest.raises(InputError, match=r'"wt71", "wt82" .* the outcome "wt82_71"'):
        read(NHEFS, treatment="qsmk", outcome="wt82_71")


@given(st.integers(4, 60), st.integers(1, 80), st.integers(0, 10**6), st.booleans())
def test_small_wide_and_sparse_tables_are_not_stopped(n, width, seed, is_rare):
    rng, table = np.random.default_rng(seed), sound_table(n, seed, width)
    table["town"] = [f"t{code}" for code in rng.integers(n, size=n)]
    for column in range(width):
        table[f"flag{column}"] = rng.binomial(1, 2 / n, size=n)
    table["seldom"] = table.W0.abs().where(rng.permutation(n) < 3)
    if is_rare:
        table["Y"] = (rng.permutation(n) < 2).astype(int)
    assert len(read(table, categorical=["town"])) == 5


def test_repeated_rows_and_a_close_baseline_are_not_stopped():
    table = sound_table(30, width=40)
    assert len(read(pd.concat([table] * 10, ignore_index=True))) == 5
    assert len(read(sound_table().assign(baseline=lambda t: t.Y + 0.05 * np.sin(t.index)))) == 5


def test_a_covariate_of_the_cluster_does_not_determine_its_arm():
    table = sound_table(240).assign(site=lambda t: t.index % 8, A=lambda t: (t.site > 3) * 1)
    assert len(read(table.assign(beds=10.5 * table.site), cluster="site"))
    beds = np.array([30, 80, 50, 10, 20, 70, 40, 60])[table.site]
    assert len(read(table.assign(beds=beds).drop(columns="site")))


def test_the_flag_of_one_extreme_group_is_no_threshold():
    table = sound_table(500).assign(state=lambda t: (t.index < 10) * 1)
    assert len(read(table.assign(Y=table.Y + 30 * table.state)))
