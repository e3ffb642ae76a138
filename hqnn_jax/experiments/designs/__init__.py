"""Ready-made experiments. Each builds an experiment for the runner and reads its record."""
