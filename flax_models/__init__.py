"""Flax NNX encoders and heads, and their names in PyTorch."""
