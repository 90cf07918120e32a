"""What a plugin implements, and what it is given.

With `simstudy` itself, `simstudy.expressions` and `simstudy.tables`, this is the public surface:
all that the built-in plugins import. A plugin class is a frozen attrs class whose fields are its
options. `help()` on any name here says what it is, with its shapes.
"""

from simstudy.cores import core_count
from simstudy.data import (
    AnyArray,
    Batch,
    BoolArray,
    Column,
    Dataset,
    Estimate,
    Estimates,
    FitStatus,
    FloatArray,
    IntArray,
    Schema,
    cached_on_batch,
)
from simstudy.data.columns import ANY_ESTIMAND
from simstudy.data.gather import gather
from simstudy.data.padding import MOST_PADDING, kept_rows, padded_positions
from simstudy.data.resample import resample_clusters
from simstudy.data.schema import find_label
from simstudy.data.status import warning_text
from simstudy.errors import InputError, suggest, under
from simstudy.interfaces.criterion import (
    Comparison,
    Criterion,
    CriterionResult,
    Finding,
    Simulation,
    SimulatorCriterion,
)
from simstudy.interfaces.estimand import Estimand
from simstudy.interfaces.estimator import Estimator, EstimatorWrapper, Request
from simstudy.interfaces.figure import DataFigure, Preview
from simstudy.interfaces.fitted import Fitted, read_fitted
from simstudy.interfaces.foreign import ForeignFunction, LoadedFiles, Parameter
from simstudy.interfaces.generator import (
    Generator,
    Genuine,
    LawTruth,
    PrepareContext,
    ReplicateTruth,
    Sampler,
    Truth,
    Value,
)
from simstudy.interfaces.learner import Learner, Prediction, Problem
from simstudy.interfaces.metric import Hidden, Measure, Metric, Rows, Score, mean_of, proportion_of
from simstudy.interfaces.options import Between, Count, Function, Kind, OptionGroup, Positive, Share
from simstudy.random_state import seed_globals
from simstudy.streams import Streams

__all__ = [
    "ANY_ESTIMAND",
    "MOST_PADDING",
    "AnyArray",
    "Batch",
    "Between",
    "BoolArray",
    "Column",
    "Comparison",
    "Count",
    "Criterion",
    "CriterionResult",
    "DataFigure",
    "Dataset",
    "Estimand",
    "Estimate",
    "Estimates",
    "Estimator",
    "EstimatorWrapper",
    "Finding",
    "FitStatus",
    "Fitted",
    "FloatArray",
    "ForeignFunction",
    "Function",
    "Generator",
    "Genuine",
    "Hidden",
    "InputError",
    "IntArray",
    "Kind",
    "LawTruth",
    "Learner",
    "LoadedFiles",
    "Measure",
    "Metric",
    "OptionGroup",
    "Parameter",
    "Positive",
    "Prediction",
    "PrepareContext",
    "Preview",
    "Problem",
    "ReplicateTruth",
    "Request",
    "Rows",
    "Sampler",
    "Schema",
    "Score",
    "Share",
    "Simulation",
    "SimulatorCriterion",
    "Streams",
    "Truth",
    "Value",
    "cached_on_batch",
    "core_count",
    "find_label",
    "gather",
    "kept_rows",
    "mean_of",
    "padded_positions",
    "proportion_of",
    "read_fitted",
    "resample_clusters",
    "seed_globals",
    "suggest",
    "under",
    "warning_text",
]
