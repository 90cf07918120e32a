"""The `log_rank` test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
import numpy as np

from simstudy.expressions import normal_cdf, special
from simstudy.interfaces import (
    Batch,
    Estimand,
    Estimates,
    FloatArray,
    InputError,
    Request,
    Schema,
)
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.causal.estimands import ModelRatio
from simstudy_plugins.numerics.influence import CLUSTER_ADVICE
from simstudy_plugins.survival.estimator import (
    SurvivalEstimator,
    arm_indicators,
    check_strata,
    data_status,
    require_arms,
)
from simstudy_plugins.survival.risk_sets import RiskSets, risk_sets_of

_ROW = "equal_survival"
#: A variance of a number of events under this is rounding error.
_NO_VARIANCE = 1e-9


@attrs.frozen(kw_only=True)
class LogRank(SurvivalEstimator):
    """The log-rank test that all the arms have the same survival curve. It gives no estimate.

    With U the observed less the expected events of each arm but the control, and V their
    hypergeometric variance, U' V^-1 U is chi-squared on one degree of freedom fewer than the arms.

    Attributes:
        strata: Columns within whose values the arms are compared.
        alternative: With two arms, `less` or `greater` tests that the treated arm's hazard is so.
            The study's own `test` has no say in it.
    """

    strata: tuple[str, ...] = ()
    alternative: Literal["two_sided", "less", "greater"] = "two_sided"

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        status = data_status(batch, range(arm_count(batch.schema)))
        risk_sets = risk_sets_of(batch, self.strata)
        excess, variance = _excess_events(risk_sets, risk_sets.sort(arm_indicators(batch)))

        # An arm that has left before the first event takes a degree of freedom with it.
        variances, axes = np.linalg.eigh(np.nan_to_num(variance))
        varies = variances > _NO_VARIANCE
        components = np.vecdot(axes.mT, excess[:, None])
        chi_squared = np.sum(components**2 / variances, axis=1, where=varies)
        df = varies.sum(axis=1)
        status.fail(df == 0, "no event tells the arms apart, so the test has no variance")
        if self.alternative == "two_sided":
            p_value = special("chdtrc")(df, chi_squared)
        else:
            z = np.sign(excess[:, 0]) * np.sqrt(chi_squared)
            p_value = normal_cdf(z if self.alternative == "less" else -z)
        return {
            estimand.name: Estimates(
                p_value=p_value, diagnostics={"chi_squared": chi_squared}, status=status.copy()
            )
            for estimand in request.estimands
        }

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """Its row is `equal_survival`. With two arms, it may share a hazard ratio's instead."""
        self.columns(schema)
        for estimand in asked:
            is_ratio = isinstance(estimand, ModelRatio) and estimand.of_hazards and not schema.arms
            if not is_ratio and estimand.name != _ROW:
                cause = f'it tests that whole curves are equal, and not "{estimand.name}"'
                raise InputError(f'{cause}; remove "estimand"', "estimand")
        return asked or [_ROW]

    @property
    def needs_truth(self) -> bool:
        return False

    def columns(self, schema: Schema) -> tuple[str, ...]:
        check_strata(self.strata, schema)
        return (*super().columns(schema), schema.role("treatment"), *self.strata)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        require_arms(schema)
        if schema.arms and self.alternative != "two_sided":
            raise InputError("a test of several arms has no direction", "alternative")
        if "cluster" in schema.roles:
            raise InputError(f"the test does not allow for clusters; use cox, or {CLUSTER_ADVICE}")
        facts = [f"alternative: {self.alternative}"]
        if self.strata:
            facts.append(f"strata: {', '.join(self.strata)}")
        return facts


def _excess_events(risk_sets: RiskSets, in_arm: FloatArray) -> tuple[FloatArray, FloatArray]:
    """U, `(replicates, k - 1)`, and V, from the k arms' sorted indicators, `(k, replicates, n)`.

    At each event, with Y at risk, d tied, and p the share of those at risk in each arm,

        U gains 1(arm) - p        V gains (diag(p) - p p') (Y - d) / (Y - 1)
    """
    at_risk = risk_sets.at_risk(in_arm, "breslow")
    total = at_risk.sum(axis=0)
    shares = (at_risk[1:] / total).swapaxes(0, 1)
    excess = np.vecdot(in_arm[1:].swapaxes(0, 1) - shares, risk_sets.event[:, None])
    correction = risk_sets.event * (total - risk_sets.tie_sizes()) / np.maximum(total - 1, 1)
    corrected = shares * correction[:, None]
    diagonal = corrected.sum(axis=2)[:, :, None] * np.eye(len(in_arm) - 1)
    return excess, diagonal - corrected @ shares.mT
