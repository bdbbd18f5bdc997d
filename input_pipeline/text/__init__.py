"""Cleaning, cues and tokens."""
