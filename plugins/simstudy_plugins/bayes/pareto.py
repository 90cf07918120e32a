"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

from __future__ import annotations

import math

import numpy as np

from simstudy.interfaces import Array
from simstudy_plugins.bayes.points import normalised


def reliable_below(draws: int) -> float:
    return min(1 - 1 / math.log10(draws), 0.7)


def fit_tail(excess: Array) -> tuple[Array, Array]:
    """A generalised Pareto's shape and scale for sorted rows, by Zhang and Stephens (2009)."""
    size = excess.shape[1]
    count = 30 + int(math.sqrt(size))
    spacing = 1 - np.sqrt(count / (np.arange(count) + 0.5))
    quartile = np.maximum(excess[:, int(size / 4 + 0.5) - 1, None], 1e-300)
    grid = 1 / excess[:, -1:] + spacing / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None]).mean(axis=2)
    ratio = np.vecdot(normalised(size * (np.log(-grid / shapes) - shapes - 1)), grid)
    shape = np.log1p(-ratio[:, None] * excess).mean(axis=1)
    return (size * shape + 5) / (size + 10), -shape / ratio


def smooth(log_weights: Array) -> tuple[Array, Array]:
    """Normalised weights with a smoothed tail, and k-hat. Equal weights have a k-hat of 0."""
    draws = log_weights.shape[1]
    size = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    order = np.argsort(weights, axis=1)[:, -size - 1 :]
    tail = np.take_along_axis(weights, order, 1)
    shape, scale = (x[:, None] for x in fit_tail(tail[:, 1:] - tail[:, :1]))
    expected = tail[:, :1] + scale / shape * np.expm1(
        -shape * np.log1p(-(np.arange(size) + 0.5) / size)
    )
    is_flat = tail[:, :1] > 1 - 1e-6
    smoothed = np.where(is_flat | ~np.isfinite(expected), tail[:, 1:], np.minimum(expected, 1))
    np.put_along_axis(weights, order[:, 1:], smoothed, 1)
    shape = np.where(is_flat, 0, np.where(np.isnan(shape), np.inf, shape))
    return weights / weights.sum(axis=1, keepdims=True), shape[:, 0]
