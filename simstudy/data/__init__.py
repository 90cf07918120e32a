"""What flows between plugins: blocks of data sets, and the estimates made from them."""

from simstudy.data.batch import Batch
from simstudy.data.dataset import Dataset
from simstudy.data.estimates import Estimate, Estimates, Notes
from simstudy.data.schema import Array, Column, Schema

__all__ = ["Array", "Batch", "Column", "Dataset", "Estimate", "Estimates", "Notes", "Schema"]
