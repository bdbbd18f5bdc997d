"""The standing comparison with SetFit and others, from a few labels or none."""
