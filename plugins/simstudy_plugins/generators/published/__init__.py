"""The causal VAE as published by Boulet and Chambaz, "Draw Me a Simulator" (Computo, 2025)."""
