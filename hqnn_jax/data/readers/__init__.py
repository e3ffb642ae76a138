"""One reader for each file format. All give a `Table` of raw cells."""
