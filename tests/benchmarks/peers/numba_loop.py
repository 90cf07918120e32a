"""The running example as a Numba loop, written for this one law and these five estimators.

Usage: python numba_loop.py REPLICATES SEED SIZE...   prints each estimator's performance
       python numba_loop.py < TABLE                   prints the estimates and errors of one table

A table is doubles, column by column: W1, W2, W3, V1, V2, A, Y.
"""

import sys
from math import exp

import numpy as np
from numba import njit

jit = njit(cache=True, fastmath=True, error_model="numpy")

P = 6
NAMES = ["naive", "g_computation", "ipw", "aipw", "tmle"]
NAIVE, G_COMPUTATION, IPW, AIPW, TMLE = range(5)
TRUE_ATE = 0.0798781195
CLIP, BOUND = 0.01, 0.0005


@jit
def expit(v):
    return 1 / (1 + exp(-v))


@jit
def clip(v, margin):
    return min(max(v, margin), 1 - margin)


@jit
def dot(first, second):
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@jit
def standard_error(influence, ddof):
    n = len(influence)
    return np.sqrt((dot(influence, influence) / n - (influence.sum() / n) ** 2) / (n - ddof))


@jit
def predict(x, b, out):
    for i in range(len(out)):
        continuous = b[1] * x[1, i] + b[2] * x[2, i] + b[3] * x[3, i]
        out[i] = b[0] + continuous + b[4] * x[4, i] + b[5] * x[5, i]


@jit
def cholesky(x, v, lower, work):
    """Put the factor of X'VX in `lower`."""
    for j in range(P):
        for i in range(len(v)):
            work[i] = v[i] * x[j, i]
        for k in range(j + 1):
            rest = dot(work, x[k])
            for m in range(k):
                rest -= lower[j, m] * lower[k, m]
            lower[j, k] = np.sqrt(rest) if j == k else rest / lower[k, k]


@jit
def solve(x, lower, v, b):
    """b = (LL')^-1 X'v."""
    for j in range(P):
        b[j] = (dot(x[j], v) - dot(lower[j, :j], b[:j])) / lower[j, j]
    for j in range(P - 1, -1, -1):
        for m in range(j + 1, P):
            b[j] -= lower[m, j] * b[m]
        b[j] /= lower[j, j]


@jit
def generate(rng, x, a, y):
    for i in range(len(y)):
        x[0, i] = 1
        for j in range(1, 4):
            x[j, i] = rng.standard_normal()
        x[4, i] = rng.random() < 1 / 3
        x[5, i] = rng.random() < 0.5
        a[i] = rng.random()
        y[i] = rng.standard_normal() / 25
    for i in range(len(y)):
        a[i] = a[i] < clip(expit(0.8 * x[1, i]), CLIP)
    for i in range(len(y)):
        linear = -5 * a[i] * (x[1, i] - 1) + 3 * (1 - a[i]) * (x[2, i] + 0.5)
        y[i] += 0.5 * expit(linear) + 0.5 * expit(x[3, i])


@jit
def fit_propensity(x, a, g, lower):
    """Put a logistic regression's means in `g`, and its information's factor in `lower`."""
    n = len(a)
    residual, variance, work = np.empty(n), np.empty(n), np.empty(n)
    b, step = np.zeros(P), np.ones(P)
    for _ in range(50):
        predict(x, b, work)
        for i in range(n):
            g[i] = expit(work[i])
        if dot(step, step) < 1e-12:
            break
        for i in range(n):
            residual[i] = a[i] - g[i]
            variance[i] = g[i] * (1 - g[i])
        cholesky(x, variance, lower, work)
        solve(x, lower, residual, step)
        b += step


@jit
def targeted(y, q, potential, weight, q_star):
    """Put TMLE's fluctuation of q in `q_star`."""
    n, low = len(y), y.min()
    span, odds_against, epsilon = y.max() - low, np.empty(n), 0.0
    for i in range(n):
        odds_against[i] = 1 / clip((q[i] - low) / span, BOUND) - 1
    for _ in range(50):
        score = information = 0.0
        for i in range(n):
            mean = 1 / (1 + odds_against[i] * exp(-epsilon * weight[i]))
            score += weight[i] * ((y[i] - low) / span - mean)
            information += weight[i] ** 2 * mean * (1 - mean)
        epsilon += min(max(score / information, -0.2), 0.2)
        if abs(score / information) < 1e-6:
            break
    for i in range(n):
        q_star[i] = low + span / (1 + odds_against[i] * exp(-epsilon * potential[i]))


@jit
def analyse(x, a, y, value, error):
    n = len(y)
    g, in_arm, potential, weight = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    q, work, arm_y = np.empty(n), np.empty(n), np.empty(n)
    influence, slope = np.zeros((5, n)), np.zeros(n)
    b, lower_g, lower_q = np.zeros(P), np.zeros((P, P)), np.zeros((P, P))
    fit_propensity(x, a, g, lower_g)
    welch_variance = 0.0
    for arm in range(2):
        sign = 2 * arm - 1
        for i in range(n):
            in_arm[i] = 1 - arm + sign * a[i]
            potential[i] = 1 / (1 - arm + sign * clip(g[i], CLIP))
        for i in range(n):
            arm_y[i] = in_arm[i] * y[i]
            weight[i] = in_arm[i] * potential[i]

        size = in_arm.sum()
        mean = arm_y.sum() / size
        value[NAIVE] += sign * mean
        welch_variance += (dot(arm_y, y) / size - mean**2) / (size - 1)

        cholesky(x, in_arm, lower_q, work)
        solve(x, lower_q, arm_y, b)
        predict(x, b, q)
        solve(x, lower_q, x[0], b)
        predict(x, b, work)
        value[G_COMPUTATION] += sign * q.sum() / n
        for i in range(n):
            influence[G_COMPUTATION, i] += sign * (q[i] + in_arm[i] * (y[i] - q[i]) * work[i])

        mean_weight = weight.sum() / n
        mean = dot(weight, y) / n / mean_weight
        value[IPW] += sign * mean
        for i in range(n):
            term = weight[i] * (y[i] - mean) / mean_weight
            influence[IPW, i] += sign * term
            slope[i] += term * (1 - 1 / potential[i]) * ((g[i] > CLIP) & (g[i] < 1 - CLIP))

        for i in range(n):
            influence[AIPW, i] += sign * (q[i] + weight[i] * (y[i] - q[i]))

        targeted(y, q, potential, weight, work)
        value[TMLE] += sign * work.sum() / n
        for i in range(n):
            influence[TMLE, i] += sign * (work[i] + weight[i] * (y[i] - work[i]))

    solve(x, lower_g, slope, b)
    predict(x, b, work)
    for i in range(n):
        influence[IPW, i] -= (a[i] - g[i]) * work[i]
    value[AIPW] = influence[AIPW].sum() / n
    error[NAIVE] = np.sqrt(welch_variance)
    for estimator in range(1, 5):
        error[estimator] = standard_error(influence[estimator], int(estimator == TMLE))


@jit
def study(rng, n, replicates):
    x, a, y = np.empty((P, n)), np.empty(n), np.empty(n)
    values, errors = np.zeros((replicates, 5)), np.zeros((replicates, 5))
    for replicate in range(replicates):
        generate(rng, x, a, y)
        analyse(x, a, y, values[replicate], errors[replicate])
    return values, errors


def print_performance(replicates, seed, *sizes):
    for n in sizes:
        values, errors = study(np.random.Generator(np.random.SFC64([seed, n])), n, replicates)
        misses = values - TRUE_ATE
        bias, rmse = misses.mean(axis=0), np.sqrt((misses**2).mean(axis=0))
        coverage = (abs(misses) <= 1.959964 * errors).mean(axis=0)
        for row in zip(NAMES, bias, rmse, coverage):
            print(n, *row)


def print_estimates():
    *covariates, a, y = np.frombuffer(sys.stdin.buffer.read()).reshape(7, -1).copy()
    value, error = np.zeros(5), np.zeros(5)
    analyse(np.array([np.ones(len(y)), *covariates]), a, y, value, error)
    for row in zip(NAMES, value, error):
        print(*row)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_performance(*map(int, sys.argv[1:]))
    else:
        print_estimates()
