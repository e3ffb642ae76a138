"""The exact engines, and the algebra that they share."""
