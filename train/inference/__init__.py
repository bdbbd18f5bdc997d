"""Runs trained models. Nothing here imports training."""
