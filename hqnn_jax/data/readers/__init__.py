"""One reader for each file format. All give a `RawTable` of cells."""
