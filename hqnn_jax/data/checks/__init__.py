"""What a dataset holds, and what in it would bias a comparison."""
