"""The plots. Each reads a result or a record, and returns a figure that pyplot does not know of."""
