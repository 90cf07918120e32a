"""`causal_vae` with `preset: published`."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import simstudy
from simstudy_plugins.generators.published import training
from simstudy_plugins.generators.published.columns import Columns
from simstudy_plugins.generators.published.model import Model
from simstudy_plugins.generators.published.settings import PublishedSettings
from tests.studies import RUNNING, assert_mean, run, study


@pytest.fixture(scope="module")
def frame():
    return simstudy.sample({"generators": {"g": RUNNING}}, 400)


def vae(frame, **options):
    roles = {"treatment": "A", "outcome": "Y"}
    return {"use": "causal_vae", "preset": "published", "data": frame, **roles, **options}


def model_of(categorical):
    """The model of three unscaled continuous covariates, and these categorical ones."""
    columns = Columns(
        continuous=["W1", "W2", "W3"],
        categorical=categorical,
        treatment="A",
        outcome="Y",
        low=[0, 0, 0, 0],
        span=[1, 1, 1, 1],
        bounded=False,
        binary_outcome=False,
    )
    return Model(PublishedSettings(), columns)


def test_the_running_example_has_1157_parameters():
    weights = model_of({"V1": 2, "V2": 2}).initial_weights(1, torch.Generator())
    assert sum(weight.numel() for weight in weights.values()) == 1157


def plain_network(weights, name, x):
    layers = sum(key.startswith(name) and key.endswith("bias") for key in weights)
    for layer in range(layers):
        x = weights[f"{name}.{layer}.weight"] @ x + weights[f"{name}.{layer}.bias"][:, 0]
        if layer < layers - 1:
            x = np.maximum(x, 0)
    return x


def relaxed_one_hot(probabilities, u):
    below = special.expit(-30 * (u - np.cumsum(probabilities)[:-1]))
    return np.diff([0, *below, 1])


def plain_reconstruction(weights, row, z, u, share_treated):
    """mse + CE + L_Y + L_A for one row and one code z, and the two potential outcomes."""
    w, v, (a, y) = row[:3], row[3:-2].astype(int), row[-2:]
    decoded = plain_network(weights, "covariates", z)
    mse = np.mean((decoded[:3] - w) ** 2)
    entropy = 0
    covariates = list(decoded[:3])
    for j, category in enumerate(v):
        p_v = special.softmax(plain_network(weights, f"category{j}", decoded[3 + j : 4 + j]))
        entropy -= np.log(p_v[category])
        covariates.append(relaxed_one_hot(p_v, u[j]) @ np.arange(len(p_v)))

    p_a = special.softmax(plain_network(weights, "treatment", np.array(covariates)))
    arms = relaxed_one_hot(p_a, u[-1])
    outcomes = plain_network(weights, "outcome", np.r_[covariates, z])
    s2 = mse / 5
    loss_y = 10
    if (arms[1] > 0.5) == a:
        loss_y = np.log(s2) / 2 + (y - arms @ outcomes) ** 2 / (2 * s2)

    t = np.exp(-(mse + entropy) / 10)
    p = t * p_a[1] + (1 - t) * share_treated
    label = 0.9 * a + 0.05
    loss_a = -label * np.log(p) - (1 - label) * np.log(1 - p)
    return mse + entropy + loss_y + loss_a, outcomes


def plain_loss(weights, rows, normal, uniform):
    """The formula, one row and one draw at a time."""
    divergences, reconstructions, outcome_pairs = [], [], []
    for i, row in enumerate(rows.T):
        mean, raw = np.split(plain_network(weights, "encoder", row), 2)
        variance = np.exp(-np.exp(raw))
        divergences.append(0.5 * (variance + mean**2 - 1 - np.log(variance)).sum())
        for draw in range(normal.shape[1]):
            z = mean + np.sqrt(variance) * normal[:, draw, i]
            u = uniform[:, draw * rows.shape[1] + i]
            loss, outcomes = plain_reconstruction(weights, row, z, u, rows[-2].mean())
            reconstructions.append(loss)
            outcome_pairs.append(outcomes)
    correlation = np.corrcoef(np.array(outcome_pairs).T)[0, 1]
    return np.mean(divergences) + 200 * np.mean(reconstructions) + 10 * abs(correlation - 0.5)


def test_the_loss_is_the_papers_formula(frame):
    model = model_of({"V1": 2, "V2": 2, "V3": 4})
    initial = model.initial_weights(2, torch.Generator().manual_seed(0))
    weights = {name: weight.double() + 0.1 for name, weight in initial.items()}
    table = frame[:12].assign(V3=np.arange(12) % 4)[["W1", "W2", "W3", "V1", "V2", "V3", "A", "Y"]]
    rows = table.to_numpy(float).T.copy()
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(10, 8, 12))
    uniform = rng.random((4, 96))
    losses = model.loss(weights, torch.tensor(rows), torch.tensor(normal), torch.tensor(uniform))
    for index, loss in enumerate(losses.tolist()):
        one_try = {name: weight[index].numpy() for name, weight in weights.items()}
        assert loss == pytest.approx(plain_loss(one_try, rows, normal, uniform), rel=1e-10)


@given(st.integers(0, 10_000))
def test_the_ks_distance_is_scipys_with_ties(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=40).round(1)
    y = rng.normal(0.3, size=25).round(1)
    expected = stats.ks_2samp(x, y, method="asymp").statistic
    assert training.ks_distance(x, y) == pytest.approx(expected)


@pytest.mark.parametrize("covariates", [["W1", "V1", "G"], ["W1"], ["V1", "G"], []])
def test_complete_data_are_consistent_with_any_covariates(frame, covariates):
    frame = frame.assign(G=np.array(["x", "y", "z"])[np.arange(len(frame)) % 3])
    rows = simstudy.sample(study(vae(frame, covariates=covariates, epochs=2)), 5000, complete=True)
    assert set(rows) == {*covariates, "A", "Y", "y0", "y1", "propensity"}
    assert (np.where(rows.A, rows.y1, rows.y0) == rows.Y).all()
    assert set(rows.get("G", [])) <= {"x", "y", "z"}
    assert_mean(rows.A - rows.propensity, 0)


def test_constraints_move_the_generated_data(frame):
    def spread(data):
        return data["y0"].std()

    constraints = [
        {"expression": "mean(y1 - y0)", "target": 2, "weight": 5000},
        {"function": spread, "target": 1, "weight": 5000},
    ]
    options = {
        "constraints": constraints,
        "correlation": -0.5,
        "correlation_weight": 5000,
        "epochs": 40,
    }
    rows = simstudy.sample(study(vae(frame, **options)), 5000, complete=True)
    achieved = (rows.y1 - rows.y0).mean(), rows.y0.std(), rows.y0.corr(rows.y1)
    assert achieved == pytest.approx((2, 1, -0.5), abs=0.25)


def test_a_diverged_try_is_dropped_and_the_fit_is_stored_once(frame, tmp_path, monkeypatch):
    initial_weights = Model.initial_weights

    def poisoned(self, tries, generator):
        weights = initial_weights(self, tries, generator)
        weights["outcome.0.bias"][0] = torch.nan
        return weights

    monkeypatch.setattr(Model, "initial_weights", poisoned)
    spec = study(vae(frame, tries=4, epochs=2), criteria=["marginals"])
    first = run(spec, tmp_path)
    (folder,) = (tmp_path / "generators").iterdir()
    assert sorted(path.name for path in folder.iterdir()) == [
        "arrays.safetensors",
        "generator.json",
    ]
    facts = json.loads((folder / "generator.json").read_text())["facts"]
    assert (facts["diverged"], facts["scores"][0]) == (1, None)
    assert f"KS {min(facts['scores'][1:]):.3f} on 60 validation rows" in facts["notes"][1]
    monkeypatch.delattr(training, "train")
    second = run(spec | {"sample_sizes": [100, 50]}, tmp_path, workers=1)
    pd.testing.assert_frame_equal(
        second.criteria,
        pd.read_csv(tmp_path / "criteria.csv").astype({"setting": object}).fillna({"setting": ""}),
        check_dtype=False,
    )
    assert second.criteria.equals(first.criteria)


@pytest.mark.parametrize(
    ("preset", "option"),
    [
        ("default", "correlation"),
        ("default", "epochs"),
        ("published", "residual_correlation"),
        ("published", "steps"),
    ],
)
def test_an_option_of_the_other_model_is_refused(frame, preset, option):
    with pytest.raises(simstudy.InputError, match=f'no option "{option}"'):
        run(study(vae(frame, preset=preset, **{option: 1})))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU here")
def test_a_missing_gpu_is_refused(frame):
    with pytest.raises(simstudy.InputError, match="no CUDA device"):
        run(study(vae(frame, device="cuda")))


def test_the_loss_keeps_to_its_weights_device():
    model = model_of({"V1": 2, "V2": 3})
    initial = model.initial_weights(2, torch.Generator())
    weights = {name: weight.to("meta") for name, weight in initial.items()}
    rows = torch.zeros(7, 5, device="meta")
    normal = torch.zeros(10, 8, 5, device="meta")
    uniform = torch.zeros(3, 40, device="meta")
    assert model.loss(weights, rows, normal, uniform).device.type == "meta"
