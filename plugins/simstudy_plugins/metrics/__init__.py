"""Metrics, which summarise a scenario's fits, and scores, which judge one fit."""
