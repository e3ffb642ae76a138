"""One file for each command, or each group of commands."""
