"""The causal VAE as published by Boulet and Chambaz, "Draw Me a Simulator" (Computo, 2025).

As in the paper, W are the continuous covariates, V the categorical ones, A the treatment and
Y the outcome. A tilde, as in Y~, marks a generated value.
"""
