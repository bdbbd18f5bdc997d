"""Augmented training rows: by a masked language model, by EDA, or by back-translation."""
