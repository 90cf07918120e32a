"""What the report knows of the built-in metrics: their ranges, and their ideal values."""

from __future__ import annotations

from simstudy.report.data import ReportData

_IDEALLY_ZERO = (
    "bias",
    "relative_bias",
    "median_bias",
    "relative_se_error",
    "relative_precision",
    "mean_error",
    "spread_error",
    "calibration_shift",
)
_IDEALLY_ONE = ("relative_mse", "calibration_spread")
_COVERAGES = ("coverage", "bias_eliminated_coverage")
PROPORTIONS = (*_COVERAGES, "rejection_rate", "failure_rate")
POSITIVE = (
    "mse",
    "rmse",
    "empirical_se",
    "model_se",
    "interval_width",
    "absolute_mean_error",
    "seconds",
)


def built_in_name(data: ReportData, metric: str) -> str:
    """The built-in metric that has this label, or nothing if the report knows none."""
    names = (*_IDEALLY_ZERO, *_IDEALLY_ONE, *PROPORTIONS, *POSITIVE)
    return next((name for name in names if data.built_in(name) == metric), "")


def ideal_value(data: ReportData, metric: str) -> float | None:
    """The value that a perfect estimator has, for the metrics where there is one."""
    built_in = built_in_name(data, metric)
    if built_in in _IDEALLY_ZERO:
        return 0.0
    if built_in in _IDEALLY_ONE:
        return 1.0
    if built_in in _COVERAGES:
        return data.manifest.level
    return None
