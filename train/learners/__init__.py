"""The ways to learn a classifier from labelled rows. `workflows/recipe.py` chooses among them."""
