"""Replicates of unequal length, fitted as one padded block."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.data import Batch, Column, Estimates, Schema
from simstudy.data.padding import padded_together, unpadded
from simstudy.fit.fitter import Fitter
from simstudy.interfaces import Estimator
from simstudy.results.segment import merge_alike
from simstudy.streams import Streams
from simstudy.testing import _plan
from simstudy_plugins.estimators.mean import Mean
from tests.studies import law, run, study

VARIABLES = {
    "U": "normal(0, 0.5)",
    "W": "normal(3, 1)",
    "A": "bernoulli(expit(0.5 * (W - 3)))",
    "Y": "normal(A + W + U, 1)",
    "B": "bernoulli(expit(A + U - 0.5))",
    "C": "poisson(exp(0.3 * A + U))",
}
OPTIONS = {"hidden": ["U"], "covariates": ["W"], "estimands": {"b": 0}}
CLUSTERS = {"id": "site", "size": "poisson(5)", "variables": ["U"]}
GAPS = {"W": "0.15", "Y": "0.1"}
LAWS = {
    "clusters": (law(VARIABLES, cluster=CLUSTERS, **OPTIONS), 8),
    "clusters with gaps": (law(VARIABLES, cluster=CLUSTERS, missing=GAPS, **OPTIONS), 8),
    "gaps": (law(VARIABLES, missing=GAPS, **OPTIONS), 30),
}


def slope(use, **options):
    return {"use": use, "coefficients": {"b": "A"}, **options}


OF_ARMS = [
    "difference_in_means",
    "ols",
    "g_computation",
    "ipw",
    "aipw",
    "tmle",
    "entropy_balancing",
]
ANYWHERE = [
    {"use": "mean", "estimand": "b"},
    {"use": "mean", "estimand": "b", "resamples": 5},
    {"use": "mean", "estimand": "b", "data": "full", "clusters": "ignore"},
    slope("regression"),
    slope("regression", terms=["A", "W", "2 * W"]),
    slope("regression", response="B"),
    slope("regression", response="C", family="poisson"),
    *(slope("regression", se=se, clusters="ignore") for se in ("hc1", "hc3")),
    {"use": "regression", "estimand": "sample_ate"},
    *({"use": use, "estimand": ["ate", "att", "mean_treated"]} for use in OF_ARMS),
    *({"use": use, "clusters": "ignore"} for use in ("difference_in_means", "ols", "tmle")),
    {"use": "regression", "coefficients": {"b": "intercept"}, "missing": ["indicator", "drop"]},
    "overlap_weights",
    "partially_linear",
    {"use": "ipw", "normalize": False, "clip": 0.4},
    {"use": "aipw", "se": "sandwich", "pooled": True},
    {"use": "aipw", "folds": 2, "outcome_model": "oracle"},
    {"use": "tmle", "fluctuation": "weight"},
    {"use": "g_computation", "resamples": 5},
]
IN_CLUSTERS = [
    {"use": "mean", "estimand": "b", "se": "cluster"},
    slope("regression", se="cluster"),
    *({"use": use, "estimand": "cluster_ate"} for use in ("difference_in_means", "aipw")),
    {"use": "mixed_model", "resamples": 4},
    "mixed_model",
    {"use": "mixed_model", "terms": ["A", "W", "2 * W"]},
    "gee",
    slope("gee", response="B", se="robust"),
    slope("gee", response="C", family="poisson"),
]


def scenario_and_fitter(name):
    generator, n = LAWS[name]
    entries = ANYWHERE + IN_CLUSTERS if "cluster" in generator else ANYWHERE
    entries = [{"use": entry} if isinstance(entry, str) else entry for entry in entries]
    estimators = {f"e{i}": {"missing": "drop", **entry} for i, entry in enumerate(entries)}
    plan = _plan(generator, n, estimators=estimators)
    return plan.scenarios[0], Fitter(plan.settings, plan.scenarios[0].generator)


@pytest.mark.parametrize("name", LAWS)
def test_a_padded_block_gives_what_its_replicates_give_alone(name):
    scenario, fitter = scenario_and_fitter(name)

    def rows(cell, batches):
        segments = [segment for batch in batches for segment in fitter.rows(cell, batch)]
        # A block that raised would be fitted one by one, and agree for that reason alone.
        assert min(map(len, segments)) == len(batches[0])
        return {segment.estimand: segment for segment in merge_alike(segments)}

    @settings(max_examples=2, phases=[Phase.generate])
    @given(st.sets(st.integers(1, 10_000), min_size=6, max_size=9).map(sorted))
    def check(replicates):
        block = list(scenario.draw(replicates, padded=True))
        singles = [batch for replicate in replicates for batch in scenario.draw([replicate])]
        assert len(block) == 1
        for position, single in enumerate(singles):
            for column, values in block[0].take([position]).columns.items():
                np.testing.assert_array_equal(values, single[column])
        for cell in scenario.cells.values():
            assert cell.estimator.wrapped.takes_padding
            together, alone = rows(cell, block), rows(cell, singles)
            assert together.keys() == alone.keys()
            for estimand, segment in together.items():
                label = f"{cell.estimator.plugin}, {estimand}"
                assert not segment.status.all(), (label, segment.texts)
                assert segment.texts == alone[estimand].texts, label
                for column in segment.numbers.keys() - {"seconds"}:
                    ours, expected = segment.numbers[column], alone[estimand].numbers[column]
                    np.testing.assert_allclose(ours, expected, 1e-8, 1e-10, err_msg=label)

    check()


EVERY_KIND_OF_DRAW = {
    "U": "normal(shift, 0.5)",
    "X": "normal(0, 1, size=2)",
    "G": "gamma(2, rate=exp(U))",
    "K": "poisson(exp(X[0]), size=2)",
    "M": "cluster_mean(X[1]) + cumsum(G) + lag(X[0], U) + position + cluster_size",
    "S": "randomize([1, 2, 1], strata=X[0] > 0, block=4)",
    "A": "randomize(0.5)",
    "Y": "normal(A + M + U + S, 1)",
}
RAGGED = law(
    EVERY_KIND_OF_DRAW, cluster=CLUSTERS, per_replicate={"shift": "normal()"}, covariates=["M"]
)
SITES = pd.DataFrame({"site": np.repeat(range(5), [1, 4, 2, 7, 3]), "Y": np.arange(17.0)})


@pytest.mark.parametrize(
    "generator",
    [
        RAGGED,
        RAGGED | {"missing": {"Y": "expit(lag(Y, 0) - 20)", "X": "0.2"}, "keep": "G > 0.5"},
        law(VARIABLES, cluster=CLUSTERS | {"size": 4}, keep="W > 2.5", **OPTIONS),
        law(VARIABLES, cluster=CLUSTERS | {"size": "1 + 500 * bernoulli(0.02)"}, **OPTIONS),
        law(VARIABLES, cluster=CLUSTERS, adjust={"effect": 3}, **OPTIONS),
        {"use": "bootstrap", "data": SITES, "cluster": "site", "outcome": "Y"},
    ],
)
def test_a_padded_block_holds_the_data_of_the_same_seed(generator):
    scenario = _plan(generator, 6, estimators={"m": {"use": "mean", "estimand": "mean"}}).scenarios[
        0
    ]
    blocks = list(scenario.draw(range(1, 21), padded=True))
    assert len(blocks) <= 2
    assert sum(map(len, blocks)) == 20
    for block in blocks:
        for position, number in enumerate(block.streams.replicates):
            (single,) = scenario.draw([number])
            rows = np.minimum(np.arange(block.n), single.n - 1)
            assert block.sizes[position] == single.n
            for name in single.columns:
                np.testing.assert_array_equal(
                    block[name][..., position, :], single[name][..., 0, rows]
                )
            for name in single.schema.latent:
                np.testing.assert_array_equal(
                    block.reveal(name)[..., position, :], single.reveal(name)[..., 0, rows]
                )


def block_of(length, replicate):
    values = np.arange(length, dtype=float)[None] + 100 * replicate
    schema = Schema({"X": Column(), "V": Column(width=2)}, latent=frozenset({"H"}))
    columns = {"X": values, "V": np.stack([values, -values])}
    truths = {"b": np.array([float(replicate)])}
    return Batch(schema, columns, Streams().over([replicate]), lambda _: 2 * values, truths=truths)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8))
def test_padding_loses_nothing_and_is_never_most_of_the_memory(lengths):
    singles = {number: block_of(length, number) for number, length in enumerate(lengths, 1)}
    blocks = padded_together(list(singles.values()))
    assert sum(len(block) * block.n for block in blocks) <= 4 * sum(lengths)
    for part in [part for block in blocks for _, part in unpadded(block)]:
        assert part.lengths is None
        for position, number in enumerate(part.streams.replicates):
            single = singles.pop(number)
            assert (part["V"][:, position] == single["V"][:, 0]).all()
            assert (part.reveal("H")[position] == single.reveal("H")[0]).all()
            assert part.truths["b"][position] == number
    assert not singles


def test_users_estimators_never_see_padding():
    @simstudy.estimator(estimand="b")
    def function(data):
        return len(data)

    @attrs.frozen
    class Whole(Estimator):
        def fit(self, batch, request):
            return {"b": Estimates(np.full(len(batch), float(batch.n)))}

    @attrs.frozen(kw_only=True)
    class Subclass(Mean):
        fit = Whole.fit

    count = {"use": "mean", "of": "1 / cluster_rows", "estimand": "b"}
    generator = law(VARIABLES | {"cluster_rows": "cluster_size"}, cluster=CLUSTERS, **OPTIONS)
    estimators = {"count": count, "function": function, "whole": Whole, "subclass": Subclass}
    generator["cluster"] = CLUSTERS | {"size": "1 + poisson(4)"}
    rows = run(study(generator, estimators, 8, 60)).estimates
    wide = rows.pivot(index="replicate", columns="estimator", values="estimate")
    lengths = 8 / wide.pop("count")
    assert lengths.round().nunique() > 5
    for name in wide:
        pd.testing.assert_series_equal(wide[name], lengths, check_names=False)
