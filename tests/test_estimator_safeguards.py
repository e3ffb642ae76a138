import numpy as np
import pandas as pd
import pytest

from hqnn_jax.errors import InputError
from hqnn_jax.estimators import HybridClassifierEstimator
from hqnn_jax.models import MLP


def test_fit_warns_as_a_file_would_with_remedies_for_a_frame():
    y = np.tile(["no", "no", "yes", "Yes"], 10)
    X = pd.DataFrame({"id": np.arange(40), "city": np.tile(["Bonn", "bonn", "Rome", "Rome", "Oslo"], 8)})
    with pytest.warns(UserWarning, match="Column|column|labels") as caught:
        estimator = HybridClassifierEstimator(MLP((2,)), max_epochs=1).fit(X, y)
    assert estimator.findings_.codes == ("SPELLINGS_MERGED", "DOUBTFUL_LABELS", "ID_COLUMN")
    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    assert len(messages) == 2
    assert not any("--" in message for message in messages)


def test_masked_cells_are_gaps():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    X[::3, 0] = -999
    estimator = HybridClassifierEstimator(MLP((2,)), max_epochs=1).fit(np.ma.masked_equal(X, -999), y)
    assert abs(estimator.trained_model_.preprocess[0].columns_[0]["centre"]) < 1


def test_circuit_settings_beside_a_model_are_not_ignored_in_silence():
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    with pytest.raises(InputError, match="no effect: n_qubits"):
        HybridClassifierEstimator(MLP((2,)), n_qubits=3, max_epochs=1).fit(X, y)
