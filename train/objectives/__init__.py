"""What the model learns to predict, and its loss. Configs differ only here."""
