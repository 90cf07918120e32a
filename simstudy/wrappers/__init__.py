"""Estimators that wrap another, for the options that every estimator has."""
