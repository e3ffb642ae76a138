"""What training will cost, said before it starts."""
