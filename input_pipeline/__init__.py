"""From users' files to packed, masked batches."""
