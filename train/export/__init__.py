"""Hands a model to other libraries."""
