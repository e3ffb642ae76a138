import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from hqnn_jax.kernels import favorable_labels, fidelity_kernel


def labelled_tables(n_rows):
    """The same rows, with labels that favour the IQP kernel and with labels from an RBF kernel."""
    rng = np.random.default_rng(0)
    x = scale(rng.normal(size=(n_rows, 3)))
    quantum, classical = fidelity_kernel("iqp", x, bandwidth=2), rbf_kernel(x, gamma=1)
    smooth = classical @ rng.normal(size=n_rows)
    return {
        "quantum": (x, favorable_labels(quantum, classical, regularization=1)),
        "rbf": (x, (smooth > np.median(smooth)).astype(int)),
    }
