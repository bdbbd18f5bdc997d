"""Recipes as ml_collections files, launched by name: `pm:emoji_any`.

They import by absolute name, so that a copy of one runs from anywhere.
"""
