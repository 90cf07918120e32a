"""The third criterion of Boulet and Chambaz: does a learner learn the same from synthetic rows?"""

from __future__ import annotations

from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Array,
    Batch,
    Between,
    Column,
    Comparison,
    Count,
    Criterion,
    CriterionResult,
    Finding,
    Learner,
    Problem,
    Schema,
    Streams,
)
from simstudy_plugins.criteria.findings import panel
from simstudy_plugins.learners.super_learner import LIBRARY, SuperLearner

_PREDICTED, _SHOWN = 1000, 300


@attrs.frozen
class Predictions(Criterion):
    """A super learner is trained on two genuine halves, and on as many synthetic rows.

    It predicts the treatment, and the outcome, at the test rows. A disagreement is the root
    mean square difference between two sets of predictions. `ratio` is the synthetic rows'
    disagreement with the halves over the halves' own: about 1 for a perfect generator.
    """

    learners: tuple[Learner, ...] = LIBRARY
    folds: Annotated[int, Between(2, 1000)] = 10
    rows: Count = 500

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        schema, findings, panels = comparison.test.schema, [], []
        roles = [schema.roles[role] for role in ("treatment", "outcome") if role in schema.roles]
        for index, response in enumerate(roles or list(schema.columns)[-1:]):
            if len(schema.columns[response].labels) > 2:
                continue
            features = tuple(k for k in (*schema.covariates, *roles[:index]) if k != response)
            first, second, made = self._predict(comparison, features, response)
            genuine = np.sqrt(np.mean((first - second) ** 2))
            synthetic = np.sqrt(np.mean((np.array([first, second]) - made) ** 2))
            findings.append(Finding("ratio", synthetic / genuine, response, genuine=1))
            findings.append(Finding("disagreement", synthetic, response, genuine=genuine))
            others = {"second genuine half": second, "synthetic rows": made}
            series = {name: (first[:_SHOWN], other[:_SHOWN]) for name, other in others.items()}
            axes = "learnt from the first genuine half", "learnt from other rows"
            panels.append(panel(f"Predicting {response}", "scatter", *axes, series))
        return CriterionResult(findings, panels)

    def _predict(self, comparison: Comparison, features: tuple[str, ...], response: str) -> Array:
        """The three training sets make a block, each followed by the same test rows."""
        train, test, made = comparison.train, comparison.test, comparison.synthetic
        seen, drawn = (np.flatnonzero(~np.isnan(table[response][0])) for table in (train, made))
        size = min(len(seen) // 2, len(drawn), self.rows)
        sets = (train, seen[:size]), (train, seen[size : 2 * size]), (made, drawn[:size])
        types, columns = {}, {}
        for name in (*features, response):
            rows = np.array(
                [np.r_[x[name][0, index], test[name][0, :_PREDICTED]] for x, index in sets]
            )
            types[name], gaps = test.schema.columns[name], np.isnan(rows)
            columns[name] = np.where(
                gaps, np.nanmin(rows) if types[name].labels else np.nanmedian(rows), rows
            )
            if gaps.any() and name != response:
                types[f"{name} missing"], columns[f"{name} missing"] = Column("binary"), gaps * 1.0
        streams = Streams(comparison.streams.child(response).key, (0, 1, 2))
        batch = Batch(Schema(types), columns, streams)
        is_train = np.broadcast_to(np.arange(batch.n) < size, batch.shape)
        inputs = tuple(name for name in columns if name != response)
        problem = Problem(batch, inputs, response, streams, is_train * 1.0, wanted=~is_train)
        prediction = SuperLearner(learners=self.learners, folds=self.folds).predict(problem)
        if prediction.status.failures:
            raise ValueError(next(iter(prediction.status.failures.values())))
        return prediction.values[0][:, size:]
