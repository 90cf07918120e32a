"""The estimators for a censored time. tests/reference compares them with R."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from simstudy import InputError
from simstudy.expressions import Expression
from simstudy.interfaces import Batch, Column, Request, Schema
from simstudy.plan.estimand_names import described_estimand
from simstudy.plan.estimands import known_estimands
from simstudy.plugins.registry import Registry
from simstudy.streams import Streams
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics import design_of
from simstudy_plugins.numerics.multinomial import fit_multinomial
from simstudy_plugins.survival.cox import Cox
from simstudy_plugins.survival.kaplan_meier import KaplanMeier
from simstudy_plugins.survival.log_rank import LogRank
from simstudy_plugins.survival.risk_sets import risk_sets_of
from simstudy_plugins.survival.weibull import Weibull
from simstudy_plugins.survival.weighting import RowWeights, WeightingOptions
from tests.studies import law, on_table, run, study

KNOWN = known_estimands(Registry())
OUTCOME = {"outcome": {"time": "time", "event": "event"}}
WEIGHTED = WeightingOptions(propensity_model=Glm())
SURVIVAL, RMST, RATIO = "survival_difference(6)", "rmst_difference(6)", "log_hazard_ratio"
KM = {"use": "kaplan_meier", "estimand": SURVIVAL}
EVERY = {
    "km": KM,
    "log_rank": {"use": "log_rank"},
    "cox": {"use": "cox"},
    "standardised": {"use": "cox", "estimand": RMST},
    "weibull": {"use": "weibull"},
}


def cohort(n=60, seed=0, arms=2):
    """Whole times, so that many are tied."""
    rng = np.random.default_rng(seed)
    w = rng.normal(size=n)
    a = rng.binomial(arms - 1, special.expit(0.6 * w))
    t, c = rng.exponential(8 * np.exp(0.4 * a - 0.5 * w)), rng.exponential(25, n)
    columns = {"time": np.ceil(np.minimum(t, c)), "event": 1 * (t <= c), "A": a, "W": w}
    return pd.DataFrame(columns | {"S": rng.integers(2, size=n)})


def block(*frames, arms=2):
    types = {name: Column() for name in frames[0]} | {"event": Column("binary")}
    types["A"] = Column("binary") if arms == 2 else Column("category", tuple(range(arms)))
    roles = {"treatment": "A", "outcome": "time", "event": "event", "covariates": ("W",)}
    columns = {name: np.array([x[name] for x in frames], dtype=float) for name in types}
    return Batch(Schema(types, roles), columns, Streams().over(range(len(frames))))


def fit(estimator, batch, name):
    with np.errstate(all="ignore"):
        return estimator.fit(batch, Request((described_estimand(name, KNOWN),)))[name]


def rows_of(frame, estimators, **options):
    covariates = [name for name in frame if name not in ("time", "event", "A", "site")]
    return on_table(frame, estimators, **{**OUTCOME, "covariates": covariates, **options})


def nudged(frame, step=1e-5):
    """A copy for each row with its weight w raised, and then one for each with it lowered."""
    nudges = np.concatenate([np.eye(len(frame)), -np.eye(len(frame))])
    return [frame.assign(w=frame.w * (1 + step * nudge)) for nudge in nudges]


def jackknife(values, step=1e-5):
    raised, lowered = np.split(values, 2)
    return np.linalg.norm(raised - lowered) / (2 * step)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.booleans(), st.integers(0, 2)), min_size=2, max_size=12
    ),
    st.sampled_from(["efron", "breslow"]),
    st.sampled_from([(), ("S",)]),
)
def test_risk_sets_follow_their_definition(rows, ties, strata):
    frame = pd.DataFrame(rows, columns=["time", "event", "S"]).assign(A=0)
    risk_sets = risk_sets_of(block(frame, frame), strata)
    time, event, stratum = frame.iloc[risk_sets.order[1], :3].to_numpy(dtype=float).T
    is_together = (stratum[:, None] == stratum) | (not strata)
    membership = 1.0 * (is_together & (time[:, None] <= time))
    if ties == "efron":
        is_tied = is_together & (time[:, None] == time) & (event == 1)
        earlier = np.tril(is_tied, -1).sum(axis=1) / np.maximum(is_tied.sum(axis=1), 1)
        membership -= is_tied * earlier[:, None]
    values = np.random.default_rng(0).random((2, len(frame)))
    at_risk = risk_sets.at_risk(values, ties)[1]
    assert event * at_risk == pytest.approx(event * (membership @ values[1]))
    exposure = risk_sets.while_at_risk(event * values, ties)[1]
    assert exposure == pytest.approx((event * values[1]) @ membership)


@pytest.mark.parametrize("strata", [(), ("S",)])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("name", [SURVIVAL, RMST])
def test_a_standardised_error_is_the_infinitesimal_jackknife(name, ties, strata):
    frame = cohort().assign(w=np.linspace(0.5, 2, 60))
    terms = tuple(map(Expression, ["A", "W", "A * W"]))
    cox = Cox(terms=terms, ties=ties, strata=strata, weights=Expression("w"))
    expected = jackknife(fit(cox, block(*nudged(frame)), name).value)
    assert fit(cox, block(frame), name).se == pytest.approx(expected, rel=1e-6)


@attrs.frozen(kw_only=True)
class RefittedWeighting(WeightingOptions):
    """The column w weighs both the propensity's fit and the analysis."""

    def weights(self, batch):
        chances = fit_multinomial(design_of(["W"], batch), batch.treatment, 3, batch["w"]).chances
        return RowWeights(batch["w"] / np.choose(batch.treatment.astype(int), chances))


@pytest.mark.parametrize(
    ("estimator", "name"), [(KaplanMeier, SURVIVAL), (KaplanMeier, RMST), (Cox, RATIO), (Cox, RMST)]
)
def test_a_weighted_error_allows_for_a_multinomial_propensity(estimator, name):
    frame, name = cohort(arms=3).assign(w=1.0), f"{name}[2]"
    refitted = estimator(weighting=RefittedWeighting(propensity_model=Glm()))
    expected = jackknife(fit(refitted, block(*nudged(frame), arms=3), name).value)
    ours = fit(estimator(weighting=WEIGHTED), block(frame, arms=3), name)
    assert ours.se == pytest.approx(expected, rel=1e-5)


def test_without_censoring_the_curves_are_proportions_and_means():
    frame = cohort().assign(event=1)
    for name, values in {SURVIVAL: frame.time > 6, "rmst_difference(900)": frame.time}.items():
        by_arm, ours = values.groupby(frame.A), fit(KaplanMeier(), block(frame), name)
        assert not ours.status.failures
        assert ours.value == pytest.approx(by_arm.mean().diff()[1])
        assert ours.se**2 == pytest.approx((by_arm.var(ddof=0) / by_arm.size()).sum())


SPOILT = {
    "there are no events": lambda x: x.assign(event=0),
    "the treated arm is empty": lambda x: x.assign(A=0),
    "a time is negative": lambda x: x.assign(time=x.time - 2),
    "monotone likelihood": lambda x: x.assign(event=x.event * (1 - x.A)),
    "monotone likelihood: a coefficient": lambda x: x.assign(W=-x.time),
    "6 is past the last follow-up": lambda x: x.assign(
        time=np.minimum(x.time, 5), event=x.event * (x.time < 5)
    ),
    "a term is not finite": lambda x: x.assign(W=np.inf),
    "determine": lambda x: x.assign(W=x.A),
    "above 0": lambda x: x.assign(time=x.time - 1),
}
OF_ANY = ["there are no events", "the treated arm is empty", "a time is negative"]
OF_MODELS = [*OF_ANY, "monotone likelihood", "a term is not finite", "determine"]
OF_COX = [*OF_MODELS, "monotone likelihood: a coefficient"]
TOO_LATE = "6 is past the last follow-up"


@pytest.mark.parametrize(
    ("estimator", "name", "causes"),
    [
        (KaplanMeier(), RMST, [*OF_ANY, TOO_LATE]),
        (KaplanMeier(weighting=WEIGHTED), SURVIVAL, [*OF_ANY, TOO_LATE, "a term is not finite"]),
        (LogRank(strata=("S",)), RATIO, OF_ANY),
        (Cox(), RATIO, OF_COX),
        (Cox(strata=("S",), se="robust"), "hazard_ratio", OF_COX),
        (Cox(), RMST, [*OF_COX, TOO_LATE]),
        (Cox(weighting=WEIGHTED), RATIO, [*OF_ANY, "monotone likelihood"]),
        (Weibull(), RATIO, [*OF_MODELS, "above 0"]),
    ],
)
def test_a_replicate_fails_alone_and_is_the_same_in_any_block(estimator, name, causes):
    untied = cohort(seed=2).assign(time=lambda x: x.time + np.linspace(0, 0.9, 60))
    frames = [untied, *(SPOILT[cause](cohort()) for cause in causes), cohort(seed=1)]
    together = fit(estimator, block(*frames), name)
    assert sorted(together.status.failures) == list(range(1, len(causes) + 1))
    for position, cause in enumerate(causes, start=1):
        assert cause in together.status.failures[position]
    for position in (0, -1):
        alone = fit(estimator, block(frames[position]), name)
        for field in ("p_value",) if isinstance(estimator, LogRank) else ("value", "se"):
            expected = getattr(alone, field)[0]
            assert getattr(together, field)[position] == pytest.approx(expected, rel=1e-10)


def test_a_term_that_is_constant_in_strata_fails_only_its_own_coefficient():
    cox = {"use": "cox", "strata": "S"}
    with_stratum = cox | {"terms": ["A", "W", "S"]}
    estimators = {"plain": cox, "more": with_stratum, "own": with_stratum | {"estimand": "S"}}
    estimators |= {
        f"{label} curves": estimators[label] | {"estimand": RMST} for label in ("plain", "more")
    }
    rows = rows_of(cohort(), estimators)
    for plain, more in [("plain", "more"), ("plain curves", "more curves")]:
        assert list(rows.loc[more, ["estimate", "se"]]) == pytest.approx(
            list(rows.loc[plain, ["estimate", "se"]])
        )
    assert "within the risk sets" in rows.message["own"]


def test_a_first_step_that_overshoots_is_no_monotone_likelihood():
    """The one treated row has the second event, so that exp(2b) = (n - 1) (n - 2)."""
    n = 5000
    frame = pd.DataFrame({"time": np.arange(1, n + 1), "event": 1, "A": np.arange(n) == 1, "W": 0})
    ours = fit(Cox(), block(frame), RATIO)
    assert not ours.status.failures
    assert ours.value == pytest.approx(np.log((n - 1) * (n - 2)) / 2)


@pytest.mark.parametrize("power", [0.02, 30])
def test_a_weibull_hazard_ratio_does_not_depend_on_the_clock(power):
    frame = cohort()
    plain, warped = (
        fit(Weibull(), block(x), RATIO) for x in (frame, frame.assign(time=1e6 * frame.time**power))
    )
    assert [*warped.value, *warped.se] == pytest.approx([*plain.value, *plain.se])
    assert power * warped.diagnostics["shape"] == pytest.approx(plain.diagnostics["shape"])


@pytest.mark.parametrize("use", ["cox", "weibull"])
def test_a_ratio_is_tested_on_the_log_scale_and_spans_the_arms(use):
    estimators = {"log": {"use": use}, "ratio": {"use": use, "estimand": "hazard_ratio"}}
    rows, ends = rows_of(cohort(), estimators), ["estimate", "lower", "upper"]
    assert list(rows.loc["ratio", ends]) == pytest.approx(np.exp(list(rows.loc["log", ends])))
    assert rows.p_value["ratio"] == pytest.approx(rows.p_value["log"])
    estimators["terms"] = {"use": use, "terms": ["A", "W", "S"]}
    for arms in ({0: -1, 1: 1}, {0: "placebo", 1: "drug"}):
        recoded = rows_of(cohort().assign(A=lambda x, arms=arms: x.A.map(arms)), estimators)
        assert list(recoded.estimate[["log", "terms"]]) == pytest.approx([rows.estimate["log"]] * 2)


def test_several_arms_have_a_row_each_and_one_test():
    frame = cohort(150, arms=3).assign(A=lambda x: x.A.map({0: "none", 1: "low", 2: "high"}))
    rows = rows_of(frame, EVERY, control="none")
    assert (rows.status == "ok").all()
    assert set(rows.estimand["cox"]) == {f"{RATIO}[low]", f"{RATIO}[high]"}
    assert rows.estimand["log_rank"] == "equal_survival"
    pair = rows_of(frame[frame.A != "high"], {"km": KM}, treated="low")
    low = rows.set_index("estimand").loc[f"{SURVIVAL}[low]"]
    assert [low.estimate, low.se] == pytest.approx([*pair.estimate, *pair.se])


def test_a_one_sided_log_rank_test_halves_the_p_value():
    sides = ("two_sided", "less", "greater")
    frame = cohort().assign(time=lambda x: x.time * (1 + x.A))
    p = rows_of(frame, {x: {"use": "log_rank", "alternative": x} for x in sides}).p_value
    assert [p["less"], p["greater"]] == pytest.approx([p.two_sided / 2, 1 - p.two_sided / 2])


def test_missing_rows_fail_or_are_dropped():
    frame = cohort()
    frame.loc[:2, "time"] = frame.loc[3:4, "event"] = np.nan
    dropping = {label: entry | {"missing": "drop"} for label, entry in EVERY.items()}
    expected = rows_of(frame.dropna(), EVERY).p_value
    assert list(rows_of(frame, dropping).p_value) == pytest.approx(list(expected))
    assert rows_of(frame, EVERY).message.str.contains("missing").all()


def test_resamples_give_about_the_same_errors():
    estimators = {label: entry for label, entry in EVERY.items() if label != "log_rank"}
    estimators["weighted"] = KM | {"propensity_model": "glm"}
    for model in ("cox", "weibull"):  # Neither holds for whole times, so they need a sandwich.
        estimators[model] = {"use": model, "se": "robust"}
    resampled = {label: entry | {"resamples": 300} for label, entry in estimators.items()}
    frame = cohort(400)
    # 300 resamples give an error to about 4%.
    assert list(rows_of(frame, resampled).se) == pytest.approx(
        list(rows_of(frame, estimators).se), 0.16
    )


def test_clusters_of_copies_add_no_information():
    frame = cohort(300).assign(site=range(300))
    estimators = {"km": KM, "cox": {"use": "cox", "ties": "breslow", "se": "robust"}}
    estimators["weibull"] = {"use": "weibull", "se": "robust"}
    single = rows_of(frame, estimators)
    copied = rows_of(pd.concat([frame] * 3, ignore_index=True), estimators, cluster="site")
    assert list(copied.estimate) == pytest.approx(list(single.estimate))
    assert (copied.se / single.se).between(1, 1.02).all()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"use": "kaplan_meier"}, r"no default estimand; write .*survival_difference\(t\)"),
        (KM | {"estimand": "ate"}, r'cannot estimate "ate"; write .*survival_difference\(t\)'),
        (KM | {"estimand": "survival_difference"}, r'needs a time, as in "survival_difference\(36'),
        (KM | {"estimand": f"{SURVIVAL}[2]"}, "does not have several"),
        (KM | {"clip": 0.1}, 'add "propensity_model: glm"'),
        (KM | {"se": "sandwich"}, 'needs "propensity_model: glm"'),
        (KM | {"propensity_model": {"use": "glm", "terms": ["event"]}}, '"event"'),
        ({"use": "cox", "estimand": "ate"}, 'does not estimate "ate"; write'),
        ({"use": "cox", "estimand": "rate_ratio"}, "does not estimate"),
        ({"use": "cox", "estimand": "rmst_difference"}, "needs a time"),
        ({"use": "cox", "estimand": "beta"}, "say which term estimates"),
        ({"use": "cox", "terms": ["W"]}, 'needs "A" among the terms'),
        ({"use": "cox", "terms": ["W"], "estimand": RMST}, 'needs "A" among the terms'),
        ({"use": "cox", "terms": ["A", "A * W"]}, 'several terms hold "A"'),
        ({"use": "cox", "terms": ["A", "log(time)"]}, 'cannot use "time"'),
        ({"use": "cox", "coefficients": {RATIO: "W"}}, 'is an effect of "A"'),
        ({"use": "cox", "coefficients": {"b": "intercept"}}, "there is no term"),
        ({"use": "cox", "strata": "A"}, "cannot define strata"),
        ({"use": "cox", "se": "cluster"}, "needs data in clusters"),
        ({"use": "cox", "se": "classical", "estimand": RMST}, "only a robust error"),
        ({"use": "cox", "weights": "S", "propensity_model": "glm"}, "not both"),
        ({"use": "weibull", "estimand": SURVIVAL}, "use kaplan_meier or cox"),
        ({"use": "weibull", "form": "aft"}, "a ratio of times is not"),
        ({"use": "log_rank", "estimand": SURVIVAL}, "whole curves are equal"),
    ],
)
def test_what_it_cannot_do_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        rows_of(cohort(), {"e": entry})


@pytest.mark.parametrize("label", EVERY)
def test_an_outcome_with_no_event_is_refused(label):
    with pytest.raises(InputError, match="it needs a time to an event"):
        run(study(law(), {label: EVERY[label]}))


def test_the_log_rank_test_refuses_clusters():
    with pytest.raises(InputError, match="does not allow for clusters"):
        rows_of(cohort().assign(site=np.arange(60) // 5), {"test": "log_rank"}, cluster="site")
