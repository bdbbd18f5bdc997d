"""The benchmark of Zhang and Abdul-Mageed (2022): a grid of runs, and its tables."""
