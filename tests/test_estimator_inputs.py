"""The estimators and the encoder with the rest of scikit-learn."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.utils import estimator_checks

from hqnn_jax.data import TableEncoder
from hqnn_jax.errors import InputError
from hqnn_jax.estimators import HybridClassifierEstimator, HybridRegressorEstimator, load_estimator
from hqnn_jax.training import save_model
from tests.training.samples import Linear

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"noise": RNG.normal(size=120), "size": RNG.normal(size=120), "kind": [*"a7bc"] * 30})
Y = np.where(FRAME["size"] + (FRAME["kind"] == "a") > 0.8, "bad", "good")


def classifier():
    return HybridClassifierEstimator(Linear(), lr=0.05)


@pytest.fixture(scope="module")
def fitted():
    return classifier().fit(FRAME, Y)


def test_the_encoder_passes_scikit_learns_checks():
    assert len(estimator_checks.check_estimator(TableEncoder(), on_skip=None)) > 40
    estimator_checks.check_transformer_get_feature_names_out("TableEncoder", TableEncoder())
    estimator_checks.check_transformer_get_feature_names_out_pandas("TableEncoder", TableEncoder())
    numbered = FRAME.set_axis(range(3), axis=1)
    names = make_column_transformer((TableEncoder(), [2])).fit(numbered).get_feature_names_out()
    assert list(names) == [f"tableencoder__x2={kind}" for kind in "7abc"]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_gives_what_its_dense_form_gives(kind):
    X = np.maximum(TableEncoder().fit_transform(FRAME), 0)
    dense = classifier().fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(classifier().fit(kind(X), Y).predict_proba(kind(X)), dense)


def test_a_sparse_matrix_too_large_to_make_dense_is_refused():
    with pytest.raises(InputError, match="TruncatedSVD"):
        classifier().fit(sparse.csr_array((120, 10**7)), Y)


@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, lambda frame: frame.to_numpy().tolist()])
def test_an_object_array_gives_what_its_frame_gives(convert, fitted):
    estimator = classifier().fit(convert(FRAME), Y)
    # Alone, this row's category looks like a number.
    for rows in (FRAME, FRAME[1:2], FRAME[:3].astype(object).assign(size=[None, 0.5, np.nan])):
        np.testing.assert_array_equal(estimator.predict_proba(convert(rows)), fitted.predict_proba(rows))


def test_a_saved_model_is_a_fitted_estimator(fitted, tmp_path):
    save_model(fitted, tmp_path / "model")
    loaded = load_estimator(tmp_path / "model", custom=[Linear])
    ours, theirs = (
        permutation_importance(e, FRAME, Y, n_repeats=2, random_state=0) for e in (loaded, fitted)
    )
    np.testing.assert_array_equal(ours.importances, theirs.importances)
    assert ours.importances_mean.argmax() == 1
    assert (loaded.n_features_in_, list(loaded.feature_names_in_)) == (3, list(FRAME))
    np.testing.assert_array_equal(loaded.predict(FRAME.assign(id=1).iloc[:, ::-1]), fitted.predict(FRAME))
    np.testing.assert_array_equal(
        clone(loaded).fit(FRAME, Y).predict_proba(FRAME), fitted.predict_proba(FRAME)
    )


def test_scorers_read_a_saved_model_whose_positive_class_sorts_first(tmp_path):
    trained = classifier().fit(FRAME, Y == "bad").trained_model_
    trained = dataclasses.replace(trained, classes=("good", "bad"), threshold=0.3)
    save_model(trained, tmp_path / "model")
    loaded = load_estimator(tmp_path / "model", custom=[Linear])
    area = roc_auc_score(Y == "bad", trained.predict_proba(FRAME)[:, 1])
    assert get_scorer("roc_auc")(loaded, FRAME, Y) == pytest.approx(area) and area > 0.9
    np.testing.assert_array_equal(loaded.predict(FRAME), trained.predict(FRAME))
    above = loaded.predict_proba(FRAME)[:, 1] >= loaded.threshold_
    np.testing.assert_array_equal(loaded.predict(FRAME), loaded.classes_[above.astype(int)])


def test_a_saved_regressor_scores_as_before(tmp_path):
    regressor = HybridRegressorEstimator(Linear(), lr=0.05, as_is=True).fit(FRAME, 10 * FRAME["size"])
    save_model(regressor, tmp_path / "model")
    loaded = load_estimator(tmp_path / "model", custom=[Linear])
    assert loaded.score(FRAME, 10 * FRAME["size"]) == regressor.score(FRAME, 10 * FRAME["size"]) > 0.9
