"""Metrics, calibration and baselines, on NumPy arrays. Nothing here imports JAX."""
