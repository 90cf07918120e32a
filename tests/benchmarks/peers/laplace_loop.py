"""Laplace's approximation by `scipy.optimize`, with PyTorch's derivatives, a data set at a time.

Each case of `posteriors.py` draws a data set, and gives minus its log posterior and its dimension.
"""

import numpy as np
import torch
from scipy import optimize
from torch.nn.functional import softplus


def logistic(rng):
    x = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
    return logistic_of(x, rng.logistic(size=200) < x @ [-0.3, 0.5, -1, 0.25, 0]), 5


def logistic_of(x, y):
    x, y = torch.tensor(x), torch.tensor(y, dtype=torch.float64)

    def value(theta):
        linear = theta @ x.T
        return (softplus(linear) - y * linear).sum(-1) + (theta**2).sum(-1) / 50

    return value


def hierarchical(rng):
    group = rng.integers(20, size=500)
    y, group = torch.tensor(rng.normal(1 + rng.normal(0, 0.5, 20)[group])), torch.tensor(group)

    def value(theta):
        a, log_t, z, log_s = theta[0], theta[1], theta[2:-1], theta[-1]
        t, s = log_t.exp(), log_s.exp()
        prior = a**2 / 50 + t**2 / 2 + z @ z / 2 + s**2 / 8 - log_t - log_s
        residuals = y - (a + t * z)[group]
        return prior + residuals @ residuals / (2 * s**2) + 500 * log_s

    return value, 23


def dose_response(rng):
    dose = rng.uniform(0, 10, 100)
    y = torch.tensor(1 + 3 * dose / (2 + dose) + 0.5 * rng.standard_t(4, 100))
    dose = torch.tensor(dose)

    def value(theta):
        e0, emax, log_ed50, log_s = theta
        s = log_s.exp()
        prior = (e0**2 + emax**2) / 50 + log_ed50**2 / 2 + s**2 / 8 - log_s
        residuals = (y - e0 - emax * dose / (log_ed50.exp() + dose)) / s
        return prior + 2.5 * torch.log1p(residuals**2 / 4).sum() + 100 * log_s

    return value, 4


def laplace(value, dimension):
    def with_gradient(point):
        theta = torch.tensor(point, requires_grad=True)
        total = value(theta)
        return total.item(), torch.autograd.grad(total, theta)[0].numpy()

    mode = optimize.minimize(with_gradient, np.zeros(dimension), jac=True, method="L-BFGS-B").x
    precision = torch.autograd.functional.hessian(value, torch.tensor(mode)).numpy()
    return mode, np.sqrt(np.diag(np.linalg.inv(precision)))


def loop(case, replicates):
    return [laplace(*case(np.random.default_rng(index))) for index in range(replicates)]
