"""The third criterion of Boulet and Chambaz: does a learner learn the same from synthetic rows?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    Column,
    Comparison,
    Count,
    Criterion,
    CriterionResult,
    Finding,
    FloatArray,
    Learner,
    Problem,
    Schema,
    Streams,
)
from simstudy_plugins.criteria.findings import LEAST_ROWS, Panel, panel
from simstudy_plugins.learners.super_learner import LIBRARY, SuperLearner

_MOST_TEST_ROWS = 1000


@attrs.frozen
class Predictions(Criterion):
    """Does a model learn the same from synthetic rows as from genuine ones?

    `disagreement` is the root mean square difference between the two models' predictions. `ratio`
    sets it against that between models of two genuine halves, and is ideally about 1.

    Note:
        A super learner is trained on each half, and on as many synthetic rows. It predicts the
        treatment, and the outcome, at the test rows.

    Attributes:
        learners: The super learner's library. The default is that of `super_learner`.
        folds: The number of folds by which it weighs them.
        rows: The most rows in each of the three training sets.
    """

    learners: tuple[Learner, ...] = LIBRARY
    folds: Annotated[int, Between(2, 1000)] = 10
    rows: Count = 500

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        """A `ratio` and a `disagreement` for each response. There is no test."""
        findings, panels = [], []
        for response, features in _regressions(comparison.test.schema).items():
            first, second, synthetic = self._predict(comparison, features, response)
            between_halves = _root_mean_square(first - second)
            with_halves = _root_mean_square(np.array([first, second]) - synthetic)
            findings.append(Finding("ratio", with_halves / between_halves, response, genuine=1))
            findings.append(Finding("disagreement", with_halves, response, genuine=between_halves))
            if len(first) >= LEAST_ROWS:
                panels.append(_scatter(response, first, second, synthetic))
        return CriterionResult(findings, panels)

    def _predict(
        self, comparison: Comparison, features: tuple[str, ...], response: str
    ) -> FloatArray:
        """What each of the three training sets predicts at the test rows, `(3, test rows)`."""
        columns, size = _training_sets(comparison, features, response, self.rows)
        streams = Streams(comparison.streams.child(response).key, (0, 1, 2))
        batch = _filled_in(columns, comparison.test.schema, response, streams)
        inputs = tuple(name for name in batch.columns if name != response)
        is_train = np.broadcast_to(np.arange(batch.n) < size, batch.shape)
        problem = Problem(
            batch, inputs, response, streams, train=is_train.astype(float), wanted=~is_train
        )
        prediction = SuperLearner(learners=self.learners, folds=self.folds).predict(problem)
        if prediction.status.failures:
            raise ValueError(next(iter(prediction.status.failures.values())))
        predictions: FloatArray = prediction.values[0]
        return predictions[:, size:]


def _regressions(schema: Schema) -> dict[str, tuple[str, ...]]:
    """The features of each response: the treatment and the outcome, or else the last column."""
    responses = [schema.roles[role] for role in ("treatment", "outcome") if role in schema.roles]
    if not responses:
        responses = list(schema.columns)[-1:]
    regressions = {}
    for index, response in enumerate(responses):
        has_mean = len(schema.columns[response].labels) <= 2
        if has_mean:
            candidates = (*schema.covariates, *responses[:index])
            regressions[response] = tuple(name for name in candidates if name != response)
    return regressions


def _training_sets(
    comparison: Comparison, features: tuple[str, ...], response: str, most_rows: int
) -> tuple[dict[str, FloatArray], int]:
    """The two genuine halves and the synthetic rows as one block, and the size of each.

    The same test rows follow each set, so a column is `(3, size + test rows)`.
    """
    train, synthetic = comparison.train, comparison.synthetic
    train_rows = np.flatnonzero(~np.isnan(train[response][0]))
    synthetic_rows = np.flatnonzero(~np.isnan(synthetic[response][0]))
    size = min(len(train_rows) // 2, len(synthetic_rows), most_rows)
    sets = [
        (train, train_rows[:size]),
        (train, train_rows[size : 2 * size]),
        (synthetic, synthetic_rows[:size]),
    ]
    columns = {}
    for name in (*features, response):
        test = comparison.test[name][0, :_MOST_TEST_ROWS]
        columns[name] = np.array([np.append(table[name][0, rows], test) for table, rows in sets])
    return columns, size


def _filled_in(
    columns: Mapping[str, FloatArray], schema: Schema, response: str, streams: Streams
) -> Batch:
    """The block with no missing value, and an indicator for each feature that had some."""
    types, filled = {}, {}
    for name, values in columns.items():
        types[name] = schema.columns[name]
        is_missing = np.isnan(values)
        # The median of a category's codes may be no code.
        filler = np.nanmin(values) if types[name].labels else np.nanmedian(values)
        filled[name] = np.where(is_missing, filler, values)
        if is_missing.any() and name != response:
            types[f"{name} missing"] = Column("binary")
            filled[f"{name} missing"] = is_missing.astype(float)
    return Batch(Schema(types), filled, streams)


def _root_mean_square(differences: FloatArray) -> np.float64:
    """As a NumPy number, so that a ratio to 0 is infinite and not an exception."""
    return np.float64(np.sqrt(np.mean(differences**2)))


def _scatter(response: str, first: FloatArray, second: FloatArray, synthetic: FloatArray) -> Panel:
    """A prediction can betray its row, so each dot is the mean over a few neighbouring rows."""
    groups = np.array_split(np.argsort(first), len(first) // LEAST_ROWS)

    def means(predictions: FloatArray) -> FloatArray:
        return np.array([predictions[group].mean() for group in groups])

    return panel(
        f"Predicting {response}, by {LEAST_ROWS} rows",
        "scatter",
        x_label="learnt from the first genuine half",
        y_label="learnt from other rows",
        series={
            "second genuine half": (means(first), means(second)),
            "synthetic rows": (means(first), means(synthetic)),
        },
    )
