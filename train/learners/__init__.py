"""The ways to learn a classifier from labelled rows."""
