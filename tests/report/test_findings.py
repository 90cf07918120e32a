"""The findings: each claim is held against the tables that it comes from."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.report.findings.evidence import proportion_z
from simstudy.report.findings.scope import Scope
from tests.studies import cli, law, measure, run, said, study

CONFOUNDED = {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "normal(W, 1)"}


def answer(results):
    return dict(claim.split(": ", 1) for claim in results.findings())


def summarized(errors, **columns):
    """Results from a frame with the columns `method`, `error` and any factors."""
    factors = [name for name in errors if name not in ("method", "error")]
    return simstudy.summarize(
        errors, estimate="error", truth=0, method="method", by=factors, **columns
    )


def selected(frame, phrase):
    """The rows of a frame that a phrase such as "where a ≤ 2, or where ..." names."""
    is_named = np.zeros(len(frame), dtype=bool)
    for clause in phrase.removeprefix("where ").split(", or where "):
        meets = np.ones(len(frame), dtype=bool)
        for condition in clause.split(" and "):
            factor, sign, levels = condition.split(" ", 2)
            column = frame[factor]
            if sign in "≤≥":
                meets &= column <= float(levels) if sign == "≤" else column >= float(levels)
            else:
                meets &= column.astype(str).isin(levels.split(" or ")) == (sign == "=")
        is_named |= meets
    return set(np.flatnonzero(is_named))


@pytest.fixture(scope="module")
def grid():
    levels = itertools.product([1, 2, 3, 4], ["w", "x", "y", "z"], [10, 20])
    scenarios = pd.DataFrame(levels, columns=["a", "b", "c"])
    return scenarios, summarized(scenarios.assign(method="m", error=0.0))._report_data


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    boxes=st.lists(
        st.tuples(*[st.sets(st.integers(0, k), min_size=1) for k in (3, 3, 1)]),
        min_size=1,
        max_size=5,
    )
)
def test_a_phrase_names_exactly_its_scenarios_or_counts_them(grid, boxes):
    scenarios, data = grid
    some = {8 * a + 2 * b + c for box in boxes for a, b, c in itertools.product(*box)}
    scope = Scope(data, data.cases)
    for describe in (scope.of, scope.briefly):
        phrase = describe([data.cases[position] for position in some])
        if phrase.startswith("where"):
            assert selected(scenarios, phrase) == some
        elif len(some) == 32:
            assert phrase == "in all 32 scenarios"
        else:
            count, _, example = phrase.partition(", such as ")
            assert count == f"in {len(some)} of 32 scenarios"
            assert not example or selected(scenarios, example) < some


def test_what_to_use_and_avoid_and_when_under_heavy_tails():
    rng = np.random.default_rng(1)
    frames = []
    for tails, spread in itertools.product(["light", "heavy"], [1, 3]):
        errors = {
            "steady": rng.normal(size=1000),
            "risky": 0.5 * rng.standard_t(1 if tails == "heavy" else 50, 1000),
        }
        for method, error in errors.items():
            columns = {"tails": tails, "spread": spread, "method": method, "error": spread * error}
            frames.append(pd.DataFrame(columns))
    results = summarized(pd.concat(frames))
    ranking = results.ranking.set_index(["estimator", "tails"]).sort_index()
    assert ranking.standing.tolist() == ["worse"] * 2 + ["best"] * 4 + ["worse"] * 2

    claims = answer(results)
    choices = claims["Use"].partition(". ")[0].split("; ")
    assert sorted(choices) == ["risky where tails = light", "steady where tails = heavy"]
    worst = re.search(
        r"risky \(up to (\S+) times the lowest RMSE\) where tails = heavy", claims["Avoid"]
    )
    assert float(worst[1]) == pytest.approx(ranking.rmse_ratio.max(), rel=0.05)

    log_rmse = np.log(ranking.rmse).groupby(ranking.spread.to_numpy()).mean()
    ratio = re.search(r"(\S+) times as high at spread = 3 as at spread = 1", claims["What matters"])
    assert float(ratio[1]) == pytest.approx(np.exp(log_rmse[3] - log_rmse[1]), rel=0.05)


def test_an_estimator_that_often_fails_is_not_recommended():
    variables = {
        "W": "normal(size=4)",
        "A": "bernoulli(expit(sum(W)))",
        "Y": "normal(A + sum(W), 1)",
    }
    estimators = {
        "gcomp": {"use": "g_computation", "estimand": "att"},
        "ebal": {"use": "entropy_balancing", "estimand": "att"},
    }
    results = run(study(law(variables), estimators, 40, 200, metrics=["mse"]))
    assert results.ranking.standing[0] == "best" != results.ranking.standing[1]
    claims = answer(results)
    assert claims["Use"].startswith("gcomp at n = 40. Its RMSE there is the lowest")
    assert "ebal" not in claims["Use"]
    failed = measure(results, "mse", estimator="ebal").failed
    assert f"ebal (fails in {failed / 200:.0%} of replicates)." in claims["Avoid"]


def test_identical_estimators_are_both_best_and_equally_powerful():
    generator = law({"A": "randomize(0.5)", "Y": "bernoulli(0.002 + 0.05 * A)"})
    spec = study(generator, ["difference_in_means", "ols"], 40, 300)
    results = run(spec | {"metrics": ["mse", "rejection_rate"]})
    assert results.ranking.standing.tolist() == ["best", "best"]
    assert answer(results)["Use"].startswith("difference_in_means or ols at n = 40.")
    assert "Avoid" not in answer(results)
    assert "No difference is shown between" in " ".join(said(results))


def test_too_few_replicates_recommend_nothing():
    errors = np.random.default_rng(2).normal(size=(2, 20))
    errors /= errors.std(axis=1, keepdims=True)
    results = summarized(
        pd.DataFrame({"method": np.repeat(["a", "b"], 20), "error": errors.ravel()})
    )
    assert answer(results) == {
        "No clear winner": "No estimator is shown to be best. "
        "More replicates may decide among a and b."
    }


def test_bias_and_coverage_are_called_only_beyond_monte_carlo_error():
    estimators = {"naive": "difference_in_means", "ols": "ols", "twin": "ols"}
    results = run(study(law(CONFOUNDED), estimators, 200, 400))
    text = " ".join(said(results))
    assert "naive is biased upwards at n = 200: 0.8" in text
    assert "No bias can be seen for ols and twin" in text
    assert "Coverage cannot be told from 0.95 for ols and twin" in text
    coverage = measure(results, "coverage", estimator="naive").value
    assert f"is too low for naive ({coverage:.3f})." in answer(results)["Intervals"]


def test_a_null_is_known_within_the_error_of_its_computed_truth():
    variables = CONFOUNDED | {
        "Y": "normal((1 + odd) * W + A * (effect + odd * (abs(W) - sqrt(2 / pi))), 1)"
    }
    factors = {"effect": [0, 0.5], "odd": [0, 1]}
    estimators = {"naive": "difference_in_means", "aipw": "g_computation"}
    results = run(study(law(variables), estimators, 30, 400, factors=factors))
    rates = results.summary.query("metric == 'rejection_rate' and estimator == 'naive'")
    sizes = rates.query("effect == 0").set_index("odd")
    assert abs(sizes.truth[1]) > 1e-10
    assert sizes.value[1] > sizes.value[0]

    claims = answer(results)
    worst = f"naive (up to {sizes.value[1]:.3f}) in both scenarios with a true null"
    assert worst in claims["Type I error"]
    assert "over the 2 scenarios with an effect" in claims["Power"]


def test_a_study_of_tests_has_size_and_power_and_no_rmse():
    def z_test(data, *, bound: float):
        return simstudy.Estimate(reject=abs(data.outcome.sum()) > bound * np.sqrt(len(data)))

    bounds = {"liberal": 1.0, "exact": 1.96, "strict": 2.8}
    estimators = {
        label: {"use": z_test, "bound": bound, "estimand": "mean"}
        for label, bound in bounds.items()
    }
    generator = law({"Y": "normal(effect, 1)"})
    results = run(study(generator, estimators, 25, 1000, factors={"effect": [0, 0.5]}))
    rate = results.summary.query("metric == 'rejection_rate'").set_index(["effect", "estimator"])
    claims = answer(results)
    assert list(claims) == ["Type I error", "Power"]
    size = claims["Type I error"]
    assert f"over 0.05 for liberal ({rate.value[0, 'liberal']:.3f}) at effect = 0." in size
    assert claims["Power"].startswith(f"It is {rate.value[0.5, 'exact']:.3f} for exact and")
    assert "The lead of exact is beyond Monte Carlo error. liberal is left out" in claims["Power"]

    unknown = run(study(law({"Y": "normal(0, 1)"}), {"z": {"use": z_test, "bound": 2}}, 25, 50))
    assert list(answer(unknown)) == ["Rejection rate"]


def test_a_label_does_not_decide_what_a_metric_means():
    metrics = {"coverage": "mean(estimate > 100)", "hits": "coverage", "rmse": "rmse"}
    results = run(study(estimators=["ols"], replicates=200, metrics=metrics))
    assert f"is {measure(results, 'hits').value:.3f} for ols" in answer(results)["Intervals"]


def test_a_score_is_put_in_order_with_its_reversals():
    def constant(data, *, value: float):
        return simstudy.Estimate(diagnostics={"loss": value + 0.01 * data.outcome.mean()})

    estimators = {"a": {"use": constant, "value": 1}, "b": {"use": constant, "value": "$level"}}
    results = run(study(law({"Y": "normal(0, 1)"}), estimators, factors={"level": [0.5, 2, 3.5]}))
    assert answer(results)["loss"] == (
        "It is 2 for b and 1 for a, on average over the 3 scenarios. "
        "But it is higher for a than for b where level = 0.5."
    )


def test_posteriors_that_are_too_narrow_are_named():
    def posterior(scale):
        likelihood = {"Y": f"normal(mu, {scale})"}
        return {"use": "laplace", "priors": prior, "likelihood": likelihood, "expectations": mean}

    prior, mean = {"mu": "normal(0, 1)"}, {"mu": "mu"}
    generator = law({"Y": "normal(mu, 1)"}, per_replicate=prior, estimands=mean)
    estimators = {"right": posterior(1), "narrow": posterior(0.3)}
    metrics = ["rmse", "calibration_shift", "calibration_spread"]
    results = run(study(generator, estimators, 10, 300, metrics=metrics))
    spread = measure(results, "calibration_spread", estimator="narrow").value
    assert results.findings()[0] == (
        f"Posteriors: They are too narrow (calibration_spread is over 1) for narrow "
        f"({spread:.3g}). No such fault is shown for right."
    )


def test_a_simulators_wrong_columns_and_copies_are_named():
    rng = np.random.default_rng(3)
    train, test, fresh = (
        pd.DataFrame(rng.normal(size=(300, 2)), columns=["age", "dose"]) for _ in "abc"
    )

    def verdict(synthetic):
        results = simstudy.assess(train, test, synthetic, criteria=["marginals", "copies"])
        return answer(results)["The simulator"]

    assert verdict(fresh).startswith("synthetic passes its checks")
    shifted = verdict(fresh.assign(dose=fresh.dose + 1))
    assert shifted.startswith("Trust synthetic only with care")
    assert shifted.endswith("It gets these columns wrong: dose.")
    assert "It copies real rows" in verdict(train)


def test_a_proportion_is_tested_as_the_binomial_would():
    for count, events in [(20, 4), (20, 6), (1000, 75), (1000, 90)]:
        exact = stats.norm.isf(stats.binom.sf(events - 1, count, 0.05))
        assert proportion_z(events / count, 0.05, count) == pytest.approx(exact, abs=0.2)


def test_the_terminal_leads_with_the_answer(tmp_path):
    spec = study(law(CONFOUNDED), ["difference_in_means", "ols"], replicates=50)
    results = run(spec, tmp_path)
    printed = " ".join(cli("report", tmp_path).stdout.split())
    assert printed.startswith(" ".join(results.findings()))
    assert printed.startswith("Use: ols at n = 100.")


def test_the_worst_figure_is_given_even_where_its_errors_leave_it_in_doubt():
    many, few = np.r_[[9.0] * 300, [0.0] * 700], np.r_[9.0, 0.0]
    errors = pd.DataFrame({"runs": ["many"] * 1000 + ["few"] * 2, "error": np.r_[many, few]})
    results = simstudy.summarize(
        errors.assign(se=1.0), estimate="error", se="se", truth=0, by=["runs"]
    )
    assert "(0.700, and perhaps 0.500 elsewhere) where runs = many" in answer(results)["Intervals"]


def test_with_no_short_rule_an_estimator_that_is_always_near_is_recommended():
    rng = np.random.default_rng(4)
    error = rng.normal(size=50)
    frames = []
    for a, b in itertools.product(range(6), range(6)):
        scales = {"erratic": rng.choice([1, 3], p=[0.6, 0.4]), "steady": 1.1}
        frames += [
            pd.DataFrame({"a": a, "b": b, "method": method, "error": scale * error})
            for method, scale in scales.items()
        ]
    results = summarized(pd.concat(frames))
    best = results.ranking.query("standing == 'best'").estimator.value_counts()
    use = answer(results)["Use"]
    assert use.startswith("steady. Over all 36 scenarios, its RMSE was never over 1.1")
    assert f"erratic is best in {best['erratic']} of 36 scenarios" in use
