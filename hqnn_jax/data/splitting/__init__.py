"""Dividing rows into fit, validation and test rows."""
