"""A study file, validated."""

from simstudy.spec.load import load_study
from simstudy.spec.study import Study

__all__ = ["Study", "load_study"]
