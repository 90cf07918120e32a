"""Laplace beside a SciPy loop, and mean-field beside NumPyro's NUTS and beside ADVI."""

from functools import partial

import numpy as np
import torch

import simstudy
from tests.benchmarks.peers import laplace_loop
from tests.benchmarks.posteriors import CASES, IS_QUICK, milliseconds, numpyro, ours
from tests.studies import study

N, LAW, MODEL = CASES["logistic"]


def compare(title, timed, peer_name, peer):
    each, rows = timed
    failures = (rows.status != "ok").sum()
    print(
        f"{title}: simstudy {each:.3f} ms with {failures} failures, {peer_name} {peer:.2f} ms: "
        f"{peer / each:.1f} times",
        flush=True,
    )


def laplace():
    """The loop has no k-hat, so ours is first timed with the fewest draws for it."""
    for case, replicates in {
        "logistic": 10_000,
        "hierarchical": 2000,
        "dose_response": 10_000,
    }.items():
        loop = partial(laplace_loop.loop, getattr(laplace_loop, case))
        peer, _ = milliseconds(loop, replicates // (40 if IS_QUICK else 10))
        timed = ours(case, replicates, use="laplace", importance_draws=16)
        compare(f"Laplace, {case}", timed, "SciPy", peer)
        compare("  with k-hat", ours(case, 300 if IS_QUICK else 2000, use="laplace"), "SciPy", peer)


def mean_field():
    for case in ("hierarchical", "eight_schools"):
        peer, _ = numpyro(case, 8 if IS_QUICK else 40)
        timed = ours(case, 200 if IS_QUICK else 2000, use="variational")
        compare(f"Mean-field, {case}", timed, "NumPyro", peer)


def advi(x, y, steps):
    """Mean-field, with Adam, eight fresh draws a step, and a rate that decays to 0."""
    value = laplace_loop.logistic_of(np.column_stack([np.ones(len(y)), x]), y)
    parameters = torch.zeros(2, 5, dtype=torch.float64)
    parameters[1] = -1
    optimiser = torch.optim.Adam([parameters.requires_grad_()], lr=0.05)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / steps)
        optimiser.zero_grad()
        mean, log_sd = parameters
        (
            value(mean + log_sd.exp() * torch.randn(8, 5, dtype=torch.float64)).mean()
            - log_sd.sum()
        ).backward()
        optimiser.step()
    return parameters[0].detach().numpy(), parameters[1].detach().exp().numpy()


def fitted(frame, **options):
    likelihood = {
        "Y": f"bernoulli(expit(a + dot([{', '.join(f'`{k}`' for k in frame.columns[:4])}], b)))"
    }
    entry = {"use": "variational", **MODEL, "likelihood": likelihood, **options}
    rows = simstudy.estimate(
        {"generators": {"g": {"use": "bootstrap", "data": frame}}, "estimators": {"v": entry}}
    )
    return rows[["estimate", "se"]].to_numpy().T


def against_advi():
    """Errors are in posterior standard deviations, from our own fit on 16384 draws."""
    torch.manual_seed(0)
    frames = [simstudy.sample(study(LAW), N, seed=seed) for seed in range(20)]
    exact = np.array([fitted(frame, draws=16384) for frame in frames])

    def error(fits):
        return np.sqrt(np.mean(((np.array(fits) - exact) / exact[:, 1:]) ** 2))

    def advi_loop(steps, count):
        return [advi(x.iloc[:, :4].to_numpy(), x.Y.to_numpy(), steps) for x in frames[:count]]

    timed = ours("logistic", 1000, use="variational")
    title = f"Mean-field, logistic, error {error([fitted(frame) for frame in frames]):.4f}"
    for steps in (500, 2000):
        peer, fits = milliseconds(partial(advi_loop, steps), len(frames))
        compare(title, timed, f"{steps} steps of ADVI, error {error(fits):.4f},", peer)


def main():
    laplace()
    mean_field()
    if not IS_QUICK:
        against_advi()
