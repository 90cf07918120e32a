"""Usage: python statsmodels_loop.py REPLICATES CORES SIZE...

Five ATE estimators. Each replicate fits one logit, two per-arm OLS and one TMLE fluctuation.
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from scipy import integrate, stats
from scipy.special import expit, logit

COVARIATES = ["W1", "W2", "W3", "V1", "V2"]


def true_ate():
    # The W3 term is the same in both arms, and W1 and W2 have the same law.
    def contrast(w):
        return 0.5 * (expit(-5 * (w - 1)) - expit(3 * (w + 0.5))) * stats.norm.pdf(w)

    return integrate.quad(contrast, -12, 12, epsabs=1e-12)[0]


def generate(n, rng):
    w1, w2, w3 = rng.standard_normal((3, n))
    v1, v2 = rng.binomial(1, 1 / 3, n), rng.binomial(1, 1 / 2, n)
    a = rng.binomial(1, np.clip(expit(0.8 * w1), 0.01, 0.99))
    mu = 0.5 * expit(-5 * a * (w1 - 1) + 3 * (1 - a) * (w2 + 0.5)) + 0.5 * expit(w3)
    return pd.DataFrame(
        {"W1": w1, "W2": w2, "W3": w3, "V1": v1, "V2": v2, "A": a, "Y": rng.normal(mu, 1 / 25)}
    )


def analyse(data):
    a, y = data["A"].to_numpy(), data["Y"].to_numpy()
    x = sm.add_constant(data[COVARIATES].to_numpy(float))
    t = a == 1

    def se(influence):
        return influence.std(ddof=1) / np.sqrt(len(y))

    ps = sm.Logit(a, x).fit(disp=0)
    g_raw = ps.predict()
    g = np.clip(g_raw, 0.01, 0.99)
    fit1, fit0 = sm.OLS(y[t], x[t]).fit(), sm.OLS(y[~t], x[~t]).fit()
    q1, q0 = fit1.predict(x), fit0.predict(x)
    h1, h0 = a / g, (1 - a) / (1 - g)

    out = {
        "dim": (
            y[t].mean() - y[~t].mean(),
            np.sqrt(y[t].var(ddof=1) / t.sum() + y[~t].var(ddof=1) / (~t).sum()),
        )
    }

    # g-computation and IPW: sandwich SEs that allow for the fitted coefficients
    def ols_term(arm, fit, q):
        return arm * (y - q) * (x @ (fit.normalized_cov_params @ x.sum(0)))

    out["gcomp"] = (q1 - q0).mean(), se(q1 - q0 + ols_term(a, fit1, q1) - ols_term(1 - a, fit0, q0))

    m1, m0 = np.average(y, weights=h1), np.average(y, weights=h0)
    u1, u0 = h1 * (y - m1) / h1.mean(), h0 * (y - m0) / h0.mean()
    slope = ((u1 * (1 - g) + u0 * g) * (g == g_raw)) @ x
    out["ipw"] = m1 - m0, se(u1 - u0 - (a - g_raw) * (x @ (ps.cov_params() @ slope)))

    aipw = q1 - q0 + h1 * (y - q1) - h0 * (y - q0)
    out["aipw"] = aipw.mean(), se(aipw)

    # TMLE: logistic fluctuation of Y rescaled to [0, 1], one clever covariate per arm
    lo, span = y.min(), np.ptp(y)
    l1, l0 = (logit(np.clip((q - lo) / span, 0.0005, 0.9995)) for q in (q1, q0))
    fluctuation = sm.GLM(
        (y - lo) / span,
        np.column_stack([h1, h0]),
        sm.families.Binomial(),
        offset=np.where(t, l1, l0),
    )
    eps = fluctuation.fit(start_params=np.zeros(2)).params
    s1, s0 = lo + span * expit(l1 + eps[0] / g), lo + span * expit(l0 + eps[1] / (1 - g))
    out["tmle"] = (s1 - s0).mean(), se(s1 - s0 + h1 * (y - s1) - h0 * (y - s0))
    return out


def replicate(n, index):
    results = analyse(generate(n, np.random.default_rng([101, n, index])))
    return [(n, name, estimate, se) for name, (estimate, se) in results.items()]


def main(replicates, cores, *sizes):
    runs = Parallel(n_jobs=cores)(
        delayed(replicate)(n, i) for n in sizes for i in range(replicates)
    )
    table = pd.DataFrame(
        [row for run in runs for row in run], columns=["n", "estimator", "estimate", "se"]
    )
    truth = true_ate()
    error = table["estimate"] - truth
    table = table.assign(
        bias=error, rmse=error**2, coverage=error.abs() <= stats.norm.ppf(0.975) * table["se"]
    )
    summary = table.groupby(["n", "estimator"], sort=False)[["bias", "rmse", "coverage"]].mean()
    summary["rmse"] **= 0.5
    print(f"true ATE {truth:.10f}")
    print(summary.reset_index().to_string(index=False, float_format="%.5f"))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*map(int, sys.argv[1:]))
