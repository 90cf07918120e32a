"""Criteria that judge synthetic rows against genuine ones."""
