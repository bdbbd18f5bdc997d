"""Configs as ml_collections files, launched by name: `pm:emoji_any`."""
