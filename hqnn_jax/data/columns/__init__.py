"""From raw cells to typed columns."""
