"""Labels from a language model on a server."""
