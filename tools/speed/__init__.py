"""The speed benchmark: pragmax against Hugging Face with PyTorch."""
