"""What a run leaves: the record, its scores, and its folder. Loads no JAX."""
