"""Finding, opening and saving model folders."""
