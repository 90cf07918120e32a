"""What flows between plugins: blocks of data sets, and the estimates made from them."""

from simstudy.data.arrays import AnyArray, BoolArray, FloatArray, IntArray
from simstudy.data.batch import Batch, cached_on_batch
from simstudy.data.dataset import Dataset
from simstudy.data.estimates import Estimate, Estimates
from simstudy.data.schema import Column, Schema
from simstudy.data.status import FitStatus

__all__ = [
    "AnyArray",
    "Batch",
    "BoolArray",
    "Column",
    "Dataset",
    "Estimate",
    "Estimates",
    "FitStatus",
    "FloatArray",
    "IntArray",
    "Schema",
    "cached_on_batch",
]
