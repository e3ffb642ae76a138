"""Strong classical models, ranked with a model of your own on identical folds."""

from hqnn_jax.experiments.designs.baselines.analysis import BaselineTable
from hqnn_jax.experiments.designs.baselines.classifiers import CentroidClassifier, KernelRidgeClassifier

LOADABLE = (BaselineTable, CentroidClassifier, KernelRidgeClassifier)
