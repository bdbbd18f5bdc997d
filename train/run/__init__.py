"""A run's folder: its checkpoints, logs and best model."""
