import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from hqnn_jax.data import TableEncoder, as_dataset
from hqnn_jax.errors import InputError
from tests.data.tables import frame


def test_equals_scikit_learns_imputer_scaler_and_one_hot_encoder_on_unseen_rows():
    random = np.random.default_rng(0)
    numbers = np.where(random.random((80, 3)) < 0.2, np.nan, random.lognormal(size=(80, 3)))
    words = np.column_stack([random.choice(list("abcd"), 80), random.choice(["no", "yes"], 80)])
    words[70, 0] = "z"
    table = pd.concat([pd.DataFrame(numbers), pd.DataFrame(words, columns=["p", "q"])], axis=1)
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(numbers[:60])
    one_hot = OneHotEncoder(drop="if_binary", handle_unknown="ignore", sparse_output=False).fit(words[:60])
    with pytest.warns(UserWarning, match="unknown categories"):
        expected = np.hstack([scaled.transform(numbers[60:]), one_hot.transform(words[60:])])
    for X in (table, as_dataset((table, np.arange(80) % 2)).X):
        np.testing.assert_allclose(TableEncoder().fit(X[:60]).transform(X[60:]), expected, atol=1e-12)


def test_rows_outside_the_fit_change_nothing_learnt():
    changed = frame()
    changed.loc[8:, ["age", "city"]] = [1e6, "Aachen"]
    first, second = (as_dataset((table.iloc[:, :3], table.label)).X[:8] for table in (frame(), changed))
    assert TableEncoder().fit(first).to_state() == TableEncoder().fit(second).to_state()


@pytest.mark.parametrize("level", [0.1, 1e9 + 0.1])
def test_a_nearly_constant_column_is_only_centred(level):
    X = level + np.spacing(level) * np.random.default_rng(0).integers(2, size=(1000, 1))
    assert np.ptp(X) > 0
    encoder = TableEncoder().fit(X)
    assert encoder.transform([[level + 2]]) == pytest.approx(2, abs=1e-5)


def test_small_units_are_still_scaled_and_an_empty_column_is_zero():
    encoded = TableEncoder().fit_transform([[1e-12, np.nan], [3e-12, np.nan]])
    np.testing.assert_allclose(encoded, [[-1, 0], [1, 0]])


def test_the_rarest_and_unseen_categories_share_the_last_column():
    encoder = TableEncoder(max_categories=3).fit(pd.DataFrame({"x": ["b"] * 3 + [None] * 2 + ["a", "c"]}))
    assert encoder.get_feature_names_out().tolist() == ["x=(missing)", "x=b", "x=(other)"]
    encoded = encoder.transform(pd.DataFrame({"x": ["?", " B", "a", "new"]}))
    assert encoded.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_a_saved_state_takes_columns_by_name_in_any_order_and_case():
    table = frame().assign(grade=pd.Categorical([1, 2, 3] * 4))
    encoder = TableEncoder().fit(table)
    restored = TableEncoder.from_state(json.loads(json.dumps(encoder.to_state(), allow_nan=False)))
    shuffled = table.assign(grade=[1.0, 2.0, 3.0] * 4, extra=0).iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(restored.transform(shuffled), clone(encoder).fit_transform(table))
    assert restored.categorical_ == ["city", "label", "grade"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (frame().drop(columns="age"), "Unknown column 'age'"),
        (frame().assign(age="old"), "'age' held numbers"),
        (np.zeros((2, 3)), "3 features.*expecting 4"),
    ],
)
def test_other_columns_than_at_the_fit_are_refused(X, message):
    with pytest.raises(InputError, match=message):
        TableEncoder().fit(frame()).transform(X)


def test_an_unknown_category_is_not_taken_for_a_known_one():
    for known in (["female"], ["female", "male"], ["AA", "Aa", "x"]):
        encoder = TableEncoder().fit(pd.DataFrame({"x": pd.Categorical(known * 3)}))
        rows = encoder.transform(pd.DataFrame({"x": [*known, "aa", None]})).tolist()
        assert not any(row in rows[: len(known)] for row in rows[len(known) :])


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(
    ("early", "late"),
    [(np.nan, 250.0), (None, "high"), (pd.Categorical([None] * 3), "high"), ([7, np.nan, 7], 250.0)],
)
def test_a_column_without_variety_in_the_fit_rows_changes_nothing_later(early, late, scale):
    table = pd.DataFrame({"a": [1.0, 2.0, 4.0], "assay": early})
    encoder = TableEncoder(scale=scale).fit(table)
    np.testing.assert_array_equal(encoder.transform(table.assign(assay=late)), encoder.transform(table))
