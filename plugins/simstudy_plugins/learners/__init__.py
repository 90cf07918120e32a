"""Learners, and the nuisance fits that estimators share."""
