import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

import simstudy
from simstudy_plugins.generators.published import training
from simstudy_plugins.generators.published.model import Model
from simstudy_plugins.generators.published.settings import Columns, PublishedSettings
from tests.studies import RUNNING, assert_mean, run, study


@pytest.fixture(scope="module")
def frame():
    return simstudy.sample({"generators": {"g": RUNNING}}, 400)


def vae(frame, **options):
    roles = {"treatment": "A", "outcome": "Y"}
    return {"use": "causal_vae", "preset": "published", "data": frame, **roles, **options}


def model_of(categories):
    columns = Columns(["W1", "W2", "W3"], categories, "A", "Y", [0] * 4, [1] * 4, False, False)
    return Model(PublishedSettings(), columns)


def test_the_running_example_has_1157_parameters():
    weights = model_of({"V1": 2, "V2": 2}).initial(1, torch.Generator())
    assert sum(each.numel() for each in weights.values()) == 1157


def plain_loss(weights, rows, normal, uniform):
    """The formula, one row and one draw at a time."""

    def network(name, x):
        layers = sum(key.startswith(name) and key.endswith("bias") for key in weights)
        for i in range(layers):
            x = weights[f"{name}.{i}.weight"] @ x + weights[f"{name}.{i}.bias"][:, 0]
            x = np.maximum(x, 0) if i < layers - 1 else x
        return x

    def relaxed(probabilities, u):
        below = special.expit(-30 * (u - np.cumsum(probabilities)[:-1]))
        return np.diff([0, *below, 1])

    divergences, terms, pairs = [], [], []
    for i, row in enumerate(rows.T):
        w, v, (a, y) = row[:3], row[3:-2].astype(int), row[-2:]
        mean, raw = np.split(network("encoder", row), 2)
        variance = np.exp(-np.exp(raw))
        divergences.append(0.5 * (variance + mean**2 - 1 - np.log(variance)).sum())
        for draw in range(normal.shape[1]):
            z = mean + np.sqrt(variance) * normal[:, draw, i]
            u = uniform[:, draw * rows.shape[1] + i]
            decoded = network("covariates", z)
            laws = [
                special.softmax(network(f"category{j}", decoded[3 + j : 4 + j]))
                for j in range(len(v))
            ]
            mse = np.mean((decoded[:3] - w) ** 2)
            entropy = -sum(np.log(law[code]) for law, code in zip(laws, v))
            wv = np.r_[
                decoded[:3], [relaxed(law, x) @ np.arange(len(law)) for law, x in zip(laws, u)]
            ]
            law = special.softmax(network("treatment", wv))
            soft, outcomes = relaxed(law, u[-1]), network("outcome", np.r_[wv, z])
            s2, t = mse / 5, np.exp(-(mse + entropy) / 10)
            loss_y = (
                np.log(s2) / 2 + (y - soft @ outcomes) ** 2 / (2 * s2)
                if (soft[1] > 0.5) == a
                else 10
            )
            p, label = t * law[1] + (1 - t) * rows[-2].mean(), 0.9 * a + 0.05
            terms.append(mse + entropy + loss_y - label * np.log(p) - (1 - label) * np.log(1 - p))
            pairs.append(outcomes)
    return (
        np.mean(divergences)
        + 200 * np.mean(terms)
        + 10 * abs(np.corrcoef(np.array(pairs).T)[0, 1] - 0.5)
    )


def test_the_loss_is_the_papers_formula(frame):
    model, generator = model_of({"V1": 2, "V2": 2, "V3": 4}), torch.Generator().manual_seed(0)
    weights = {k: x.double() + 0.1 for k, x in model.initial(2, generator).items()}
    table = frame[:12].assign(V3=np.arange(12) % 4)[["W1", "W2", "W3", "V1", "V2", "V3", "A", "Y"]]
    rows, rng = table.to_numpy(float).T.copy(), np.random.default_rng(0)
    noise = rng.normal(size=(10, 8, 12)), rng.random((4, 96))
    losses = model.loss(weights, *map(torch.tensor, (rows, *noise)))
    for index, loss in enumerate(losses.tolist()):
        own = {name: values[index].numpy() for name, values in weights.items()}
        assert loss == pytest.approx(plain_loss(own, rows, *noise), rel=1e-10)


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
    found = (rows.y1 - rows.y0).mean(), rows.y0.std(), rows.y0.corr(rows.y1)
    assert found == pytest.approx((2, 1, -0.5), abs=0.25)


def test_a_diverged_try_is_dropped_and_the_fit_is_stored_once(frame, tmp_path, monkeypatch):
    initial = Model.initial

    def poisoned(self, tries, generator):
        weights = initial(self, tries, generator)
        weights["outcome.0.bias"][0] = torch.nan
        return weights

    monkeypatch.setattr(Model, "initial", poisoned)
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


def test_options_of_the_other_model_and_a_missing_gpu_are_refused(frame):
    with pytest.raises(simstudy.InputError, match="preset: published"):
        run(study(vae(frame, preset="default", correlation=0.2)))
    if not torch.cuda.is_available():
        with pytest.raises(simstudy.InputError, match="no CUDA device"):
            run(study(vae(frame, device="cuda")))


def test_the_loss_keeps_to_its_weights_device():
    model = model_of({"V1": 2, "V2": 3})
    weights = {name: x.to("meta") for name, x in model.initial(2, torch.Generator()).items()}
    inputs = (torch.zeros(shape, device="meta") for shape in ((7, 5), (10, 8, 5), (3, 40)))
    assert model.loss(weights, *inputs).device.type == "meta"
