"""Strong classical models, ranked with a model of your own on identical folds."""
