"""A five-parameter logistic model at n = 200, on one core, with imports left out.

ADVI is slow, so it runs on 20 replicates and its time is scaled to 1000.
"""

import time

import numpy as np
import torch
from scipy import optimize
from threadpoolctl import threadpool_limits

import simstudy
from tests.benchmarks.timing import compare, in_process, warm_seconds
from tests.studies import law, study

SLOPES = [0.5, -1, 0.25, 0]
LAW = law({"X": "mvnormal(4)", "Y": f"bernoulli(expit(-0.3 + dot(X, {SLOPES})))"})
MODEL = {
    "priors": {"a": "normal(0, 5)", "b": "normal(0, 5, size=4)"},
    "likelihood": {"Y": "bernoulli(expit(a + dot(X, b)))"},
}


def negative_log_posterior(x, y):
    design = torch.tensor(np.column_stack([np.ones(len(y)), x]))
    y = torch.tensor(y, dtype=torch.float64)

    def value(theta):
        linear = theta @ design.T
        return (torch.nn.functional.softplus(linear) - y * linear).sum(-1) + (theta**2).sum(-1) / 50

    return value


def laplace(x, y):
    value = negative_log_posterior(x, y)

    def with_gradient(point):
        theta = torch.tensor(point, requires_grad=True)
        total = value(theta)
        return total.item(), torch.autograd.grad(total, theta)[0].numpy()

    mode = optimize.minimize(with_gradient, np.zeros(5), jac=True, method="L-BFGS-B").x
    precision = torch.autograd.functional.hessian(value, torch.tensor(mode)).numpy()
    return mode, np.sqrt(np.diag(np.linalg.inv(precision)))


def laplace_loop(replicates):
    for index in range(replicates):
        rng = np.random.default_rng(index)
        x = rng.normal(size=(200, 4))
        laplace(x, rng.random(200) < 1 / (1 + np.exp(0.3 - x @ SLOPES)))


def advi(x, y, steps):
    """Mean-field, with Adam, eight fresh draws a step, and a rate that decays to 0."""
    value, parameters = negative_log_posterior(x, y), torch.zeros(2, 5, dtype=torch.float64)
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


def main():
    torch.manual_seed(0)
    with threadpool_limits(1):
        ours = {
            use: in_process(study(LAW, {use: {"use": use, **MODEL}}, 200))(1000)[0]
            for use in ("laplace", "variational")
        }
        compare(
            "Laplace, 1000 replicates", ours["laplace"], scipy=warm_seconds(laplace_loop)(1000)[0]
        )
        # A power of 1 hides that the model is a regression, so its derivatives come from PyTorch.
        general = MODEL | {"likelihood": {"Y": "bernoulli(expit((a + dot(X, b))**1))"}}
        seconds = in_process(study(LAW, {"general": {"use": "laplace", **general}}, 200))(1000)[0]
        print(f"Laplace by automatic derivatives: {seconds:.2f} s", flush=True)
        frames = [simstudy.sample(study(LAW), 200, seed=seed) for seed in range(20)]
        exact = np.array([fitted(frame, draws=16384) for frame in frames])

        def error(found):
            return np.sqrt(np.mean(((np.array(found) - exact) / exact[:, 1:]) ** 2))

        print(f"variational's error, in posterior SDs: {error([fitted(x) for x in frames]):.4f}")
        for steps in (500, 2000):
            start = time.perf_counter()
            found = [
                advi(frame.iloc[:, :4].to_numpy(), frame.Y.to_numpy(), steps) for frame in frames
            ]
            scaled = (time.perf_counter() - start) * 1000 / len(frames)
            compare(
                f"variational, against {steps} steps with error {error(found):.4f}",
                ours["variational"],
                ADVI=scaled,
            )
