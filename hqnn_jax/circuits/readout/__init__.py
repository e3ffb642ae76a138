"""What a circuit measures, and how noise and shots change the result."""
