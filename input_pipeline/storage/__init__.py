"""Paths, locks and whole writes, here or in a bucket."""
