"""Every score of one kind of task in one call, with notes where a number would mislead."""
