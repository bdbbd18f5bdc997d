"""The one training loop, and beside it inference, evaluation, model files and workflows."""
