"""A newcomer's mistakes in a block generator or a learner get a message that gives the mend."""

import attrs
import numpy as np
import pytest

import simstudy
from simstudy.interfaces import (
    Batch,
    Column,
    Generator,
    LawTruth,
    Learner,
    Prediction,
    ReplicateTruth,
    Sampler,
    Schema,
    Streams,
)
from simstudy.testing import check_generator
from simstudy_plugins.learners import RowwiseLearner
from tests.studies import ROOT
from tests.test_docs import BLOCK


@simstudy.generator
@attrs.frozen
class Sites(Generator, Sampler):
    mistake: str = ""

    def prepare(self, context):
        return self

    @property
    def schema(self):
        site = Column("category", () if self.mistake == "no labels" else ("a", "b", "c"))
        covariates = "covariate" if self.mistake == "role" else "covariates"
        roles = {"treatment": "A", "outcome": "Y", covariates: ("S",)}
        return Schema({"S": site, "A": Column("binary"), "Y": Column()}, roles, frozenset({"u"}))

    def draw(self, n, streams, purpose="data"):
        rngs = streams.child(purpose).generators()
        s, a, y = np.stack([rng.random((3, n)) for rng in rngs], axis=1)
        codes = (3 * s).astype(int)
        sites = {"from 1": codes + 1.0, "text": codes.astype(str), "transposed": codes.T}
        columns = {"S": sites.get(self.mistake, 1.0 * codes), "A": np.rint(a), "Y": y + s}
        latent = {"dictionary": {"u": s}, "absent": {}.__getitem__}.get(self.mistake, lambda _: s)
        batch = Batch(self.schema, columns, streams, latent)
        return batch if self.mistake == "no list" else [batch]

    def truths(self):
        truths = {"number": 0.0, "array": ReplicateTruth(lambda batch: np.zeros(len(batch)))}
        return {"ate": truths.get(self.mistake, LawTruth.exactly(0))}


@simstudy.learner
@attrs.frozen
class Rowwise(RowwiseLearner):
    mistake: str

    def fit(self, x, y, is_binary, seed):
        return {"self": self, "column": lambda new: new[:, :1], "range": lambda new: 2 * new[:, 0]}[
            self.mistake
        ]


@simstudy.learner
@attrs.frozen
class Whole(Learner):
    mistake: str
    parametric = True

    def predict(self, problem):
        means = np.full(problem.batch.shape, 0.5)
        return {"list": [means], "array": Prediction(means), "influence": Prediction([means])}[
            self.mistake
        ]


@pytest.fixture
def rows(tmp_path):
    def run(estimators, mistake="", **keys):
        law = {"use": Sites, "mistake": mistake}
        study = {"sample_sizes": [60], "replicates": 2, "generators": {"law": law}, **keys}
        study["estimators"] = estimators
        return simstudy.run(
            study, out=tmp_path / "out", workers=0, quiet=True, report=False
        ).estimates

    return run


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        ("no labels", "needs its labels"),
        ("role", 'did you mean "covariates"'),
        ("from 1", "holds 3, .* from 0 to 2"),
        ("text", "position among the labels"),
        ("transposed", r"must be \(replicates, n\)"),
        ("dictionary", "latent=lambda"),
        ("no list", "list of blocks"),
        ("number", "LawTruth.exactly"),
    ],
)
def test_a_generator_that_is_not_as_declared_is_refused(rows, mistake, mend):
    with pytest.raises(simstudy.InputError, match=mend):
        rows(["ols"], mistake)
    with pytest.raises(simstudy.InputError, match=mend):
        check_generator({"use": Sites, "mistake": mistake})


def test_an_array_of_two_truths_is_not_read_as_a_value_and_its_error(rows):
    with pytest.raises(simstudy.InputError, match=r"must return Value\("):
        rows(["ols"], "array")


def test_a_block_outside_a_list_is_refused_before_it_is_padded():
    with pytest.raises(simstudy.InputError, match="list of blocks"):
        Sites("no list").draw_padded(10, Streams())


def test_the_check_asks_for_every_latent_value():
    check_generator(Sites)
    with pytest.raises(AssertionError, match='latent "u"'):
        check_generator({"use": Sites, "mistake": "absent"})


@pytest.mark.parametrize(
    ("learner", "mistake", "column", "mend"),
    [
        (Rowwise, "self", "message", "must return a function"),
        (Rowwise, "column", "message", "the predictions for"),
        (Rowwise, "range", "warning", "outside [0, 1]"),
        (Whole, "list", "message", "must return a Prediction"),
        (Whole, "array", "message", "must return a Prediction"),
        (Whole, "influence", "message", "needs an influence"),
    ],
)
def test_a_learner_is_told_what_to_return(rows, learner, mistake, column, mend):
    estimator = {"use": "aipw", "propensity_model": {"use": learner, "mistake": mistake}}
    assert all(mend in text for text in rows({"aipw": estimator})[column])


@pytest.mark.parametrize("pooled", [False, True])
def test_the_manuals_parametric_learner_has_the_error_of_glm(rows, tmp_path, pooled):
    blocks = BLOCK.findall((ROOT / "docs/plugins.md").read_text())
    (code,) = [code for _, words, code in blocks if words == "title=least_squares.py"]
    plugin = tmp_path / "least_squares.py"
    plugin.write_text(code)
    estimators = {
        model: {"use": "g_computation", "outcome_model": model, "pooled": pooled}
        for model in ("glm", "LeastSquares")
    }
    table = rows(estimators, plugins=[str(plugin)]).set_index("estimator")[["estimate", "se"]]
    np.testing.assert_allclose(table.loc["LeastSquares"], table.loc["glm"], equal_nan=False)
