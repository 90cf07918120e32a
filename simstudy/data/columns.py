"""The fixed columns of the results."""

NUMBERS = ("truth", "truth_se", "estimate", "se", "lower", "upper", "p_value")
STATUSES = ("ok", "error", "timeout", "crashed")
OK, ERROR, TIMEOUT, CRASHED = range(4)
TEXTS = ("message", "warning", "traceback")
FIT = ("replicate", "status", "seconds", *NUMBERS)
SUMMARY = ("estimator", "estimand", "metric", "value", "mcse", "used", "failed")
RANKING = ("standing", "rmse", "mcse", "rmse_ratio", "used", "failed")
RESERVED = frozenset(
    ("generator", "n", *FIT, *TEXTS, *SUMMARY, "versus", "partial", "asked", "achieved", "property")
) | {"refit_sd"}
#: The names that no factor may have, since a table has such a column beside the factors.
NOT_FACTORS = RESERVED.union(RANKING)

#: 1 or 0 for a fit whose interval decides the test, since it gave no p-value.
REJECTED_BY_INTERVAL = "rejected_by_interval"
#: 1 or 0 for a fit that makes its own decision.
REJECT = "reject"
#: The stored columns that only some fits have, and that are no diagnostics.
OPTIONAL = (REJECT, REJECTED_BY_INTERVAL, "rank")
#: What `Rows` works out from the stored columns.
COMPUTED = ("error", "is_covered", "is_rejected")

#: The estimand of a failed fit. It stands for all of its estimator's estimands.
ANY_ESTIMAND = ""
