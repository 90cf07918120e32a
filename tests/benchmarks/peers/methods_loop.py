"""Usage: python methods_loop.py METHOD REPLICATES CORES

The running example at n = 500, as a statistician would loop over it. Prints the RMSE.
"""

import sys
import warnings

import numpy as np
import statsmodels.api as sm
from joblib import Parallel, delayed
from statsmodels_loop import COVARIATES, generate, true_ate


def double_ml(x, a, y, rng, boosted):
    import doubleml
    from sklearn import ensemble, linear_model

    learners = linear_model.LinearRegression(), linear_model.LogisticRegression(C=np.inf)
    if boosted:
        learners = (
            ensemble.HistGradientBoostingRegressor(),
            ensemble.HistGradientBoostingClassifier(),
        )
    np.random.seed(rng.integers(2**31))
    return doubleml.DoubleMLIRM(doubleml.DoubleMLData.from_arrays(x, y, a), *learners).fit().coef[0]


def bootstrapped_ipw(x, a, y, rng):
    def ipw(rows):
        g = sm.Logit(a[rows], x[rows]).fit(disp=0).predict()
        return np.average(y[rows], weights=a[rows] / g) - np.average(
            y[rows], weights=(1 - a[rows]) / (1 - g)
        )

    x = sm.add_constant(x)
    np.percentile([ipw(rng.integers(len(y), size=len(y))) for _ in range(200)], [2.5, 97.5])
    return ipw(slice(None))


def replicate(method, index):
    rng = np.random.default_rng([101, index])
    data = generate(500, rng)
    arguments = data[COVARIATES].to_numpy(float), data["A"].to_numpy(), data["Y"].to_numpy(), rng
    with warnings.catch_warnings(action="ignore"):
        return (
            bootstrapped_ipw(*arguments)
            if method == "resamples"
            else double_ml(*arguments, method == "boosting")
        )


if __name__ == "__main__":
    method, replicates, cores = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    estimates = Parallel(n_jobs=cores)(delayed(replicate)(method, i) for i in range(replicates))
    print(np.sqrt(np.mean((np.array(estimates) - true_ate()) ** 2)))
