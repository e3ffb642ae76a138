"""paper.tex: the main table of a result, and a paragraph on its methods."""
