"""What a record shows."""
