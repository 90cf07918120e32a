"""Keeping the confounding that main-terms models miss, in a simulator learnt from a table.

A misspecified estimator's bias is a product: what its treatment model misses, times what its
outcome model misses. A regularised simulator shrinks both, and so makes every estimator look good.

The remedy is double selection (Belloni, Chernozhukov and Hansen, 2014). `search` finds the curves,
steps and products that the treatment or the outcome depends on. `fluctuation` then moves each
fitted model along those `terms`, with next to no penalty, until its residuals are orthogonal to
them. Where nothing is found, only the main terms move.
"""
