"""The papers' experiments, and their tables of results."""
