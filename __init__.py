"""Teach a language model social meaning from the hashtags and emoji that people already write."""

from .errors import InputError

__all__ = ["InputError", "__version__"]
__version__ = "0.1.0"
