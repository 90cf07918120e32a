"""Estimands and estimators for a time to an event, which may be censored."""
