"""The study of reducers before a VQC."""
