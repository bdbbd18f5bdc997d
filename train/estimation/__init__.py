"""Shares, differences and regressions, from a model's answers and a random sample of labels."""
