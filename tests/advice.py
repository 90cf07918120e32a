"""Laws on which main-terms estimators are biased, and that bias under a law or a simulator.

A law is a function of `n` and `rng`. It returns units: a frame of the covariates, `propensity`,
`mu0` and `mu1`, with the noise's `sd` unless the outcome is binary.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from simstudy.commands.sample import draw_rows

NOT_COVARIATES = ["propensity", "mu0", "mu1", "sd", "A", "Y"]


def units_of(w, logit, mu0, effect):
    covariates = pd.DataFrame({f"W{index + 1}": column for index, column in enumerate(w)})
    return covariates.assign(propensity=expit(logit), mu0=mu0, mu1=mu0 + effect, sd=1)


def ushape(n, rng):
    """A U-shaped confounder."""
    w1, w2, w3, w4, *_ = w = rng.normal(size=(6, n))
    logit = -0.7 + 0.5 * w1 + 0.3 * w3 + 0.35 * (w2**2 - 1)
    return units_of(w, logit, 0.4 * w1 + 0.3 * w3 + 0.2 * w4 + 0.2 * w2**2, 0.3)


def product(n, rng):
    """Confounding through products."""
    w1, w2, w3, w4, w5, _ = w = rng.normal(size=(6, n))
    products = w1 * w2 + w3 * w4
    logit = -0.5 + 0.4 * w1 + 0.3 * w4 + 0.4 * products
    return units_of(w, logit, 0.4 * w1 + 0.3 * w4 + 0.2 * w5 + 0.2 * products, 0.3)


def overlap(n, rng):
    """Poor overlap, a varying effect and a bent outcome. The propensity's GLM is right."""
    w1, w2, w3, *_ = w = rng.normal(size=(6, n))
    mu0 = 0.8 * np.maximum(w1, 0) + 0.3 * w2 + 0.3 * w3
    return units_of(w, -1 + 1.6 * w1 + 0.6 * w2, mu0, 0.5 + 0.4 * w1)


def cutoff(n, rng):
    """Clinical cut-offs, and a binary outcome."""
    w = [*rng.normal(size=(4, n)), *(rng.random((2, n)) < [[0.3], [0.5]]).astype(int)]
    w1, w2, w3, _, w5, w6 = w
    flags = 1 * (np.abs(w1) > 1.2) + (w2 > 0.5) * w5
    risk = -2 + 1.1 * flags + 0.4 * w3 + 0.3 * w6
    units = units_of(w, -1.4 + 1.2 * flags + 0.4 * w3, expit(risk), expit(risk - 0.4) - expit(risk))
    return units.drop(columns="sd")


def kang(n, rng):
    """Kang and Schafer (2007), with an effect of 10."""
    z1, z2, z3, z4 = rng.normal(size=(4, n))
    w = [np.exp(z1 / 2), z2 / (1 + np.exp(z1)) + 10, (z1 * z3 / 25 + 0.6) ** 3, (z2 + z4 + 20) ** 2]
    logit = -z1 + 0.5 * z2 - 0.25 * z3 - 0.1 * z4
    return units_of(w, logit, 210 + 27.4 * z1 + 13.7 * (z2 + z3 + z4), 10)


def linear(n, rng):
    """Every GLM is right, so no bias should be found."""
    w1, w2, w3, w4, *_ = w = rng.normal(size=(6, n))
    logit = -0.7 + 0.7 * w1 + 0.5 * w2 + 0.3 * w3
    return units_of(w, logit, 0.5 * w1 + 0.3 * w2 + 0.3 * w3 + 0.2 * w4, 0.3)


LAWS = {law.__name__: law for law in (ushape, product, overlap, cutoff, kang, linear)}


def table_of(law, n, seed):
    """A table of a law's covariates, `A` and `Y`."""
    rng = np.random.default_rng(seed)
    units = law(n, rng)
    treated = rng.random(n) < units.propensity
    mean = np.where(treated, units.mu1, units.mu0)
    outcome = rng.normal(mean, units.sd) if "sd" in units else 1 * (rng.random(n) < mean)
    return units.drop(columns=NOT_COVARIATES, errors="ignore").assign(A=1 * treated, Y=outcome)


def simulated_units(use, table, n, seed=1, **options):
    """Units of the simulator that a generator learns from a table."""
    roles = {"treatment": "A", "outcome": "Y", "covariates": list(table.columns[:-2])}
    if use != "plasmode":
        options["refits"] = 1
    spec = {"seed": seed, "generators": {"g": {"use": use, "data": table, **roles, **options}}}
    batch = draw_rows(
        spec, n, generator=None, seed=None, complete=False, factors=None, results=None
    )
    latent = {"propensity": "propensity", "mu0": "mean0", "mu1": "mean1"}
    return batch.frame().assign(**{key: batch.reveal(name)[0] for key, name in latent.items()})


def limit_of_glm(x, mean, weights, is_logistic):
    """The fitted values of a weighted GLM, in a sample so large that responses are their means."""
    if not is_logistic:
        return x @ np.linalg.solve(x.T * weights @ x, x.T * weights @ mean)
    predictor = np.zeros(len(x))
    for _ in range(8):
        p = expit(predictor)
        information = x.T * (weights * p * (1 - p)) @ x
        predictor += x @ np.linalg.solve(information, x.T * weights @ (mean - p))
    return expit(predictor)


def large_sample_biases(units):
    """The limits of `ols`, and of `aipw` with main-terms GLMs and `clip: 0.01`, less the ATE.

    Without the clip a few extreme weights decide the limit, and no draw is large enough to show it.
    """
    w = units.drop(columns=NOT_COVARIATES, errors="ignore").to_numpy(float)
    x = np.column_stack([np.ones(len(w)), (w - w.mean(axis=0)) / w.std(axis=0)])
    g, mu0, mu1 = (units[name].to_numpy() for name in ("propensity", "mu0", "mu1"))
    is_binary = min(mu0.min(), mu1.min()) >= 0 and max(mu0.max(), mu1.max()) <= 1
    ate = np.mean(mu1 - mu0)

    # By Frisch and Waugh, ols is E[(A - L) Y] / E[(A - L) A], where L is A's linear projection.
    line = limit_of_glm(x, g, 1, is_logistic=False)
    ols = np.mean(g * (1 - line) * mu1 - (1 - g) * line * mu0) / np.mean(g * (1 - line))

    fitted = limit_of_glm(x, g, 1, is_logistic=True).clip(0.01, 0.99)
    q0, q1 = limit_of_glm(x, mu0, 1 - g, is_binary), limit_of_glm(x, mu1, g, is_binary)
    aipw = np.mean(q1 - q0 + g / fitted * (mu1 - q1) - (1 - g) / (1 - fitted) * (mu0 - q0))
    return {"ols": ols - ate, "aipw": aipw - ate}
