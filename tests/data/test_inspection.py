import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_curve

from hqnn_jax.data import as_dataset, inspect_dataset
from hqnn_jax.data.inspection import single_column_scores

N = 400
RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(N) < 0.1).astype(int)
HONEST = pd.DataFrame(
    {
        "signal": Y + RANDOM.normal(size=N),
        "age": np.sort(RANDOM.integers(18, 80, N)),
        "income": RANDOM.integers(20_000, 90_000, N),
        "job": RANDOM.choice(list("abcde"), N),
        "number of visits": RANDOM.integers(40, size=N),
        "time since diagnosis": RANDOM.integers(30, size=N),
    }
)

PLANTED = {
    "reversed and blurred": (RANDOM.normal(size=N) - 9 * Y, "LABEL_LEAK"),
    "in words": (np.where(Y, "closed", RANDOM.choice(["active", "new"], N)), "LABEL_LEAK"),
    "middle code": (np.where(Y, 2, RANDOM.choice([1, 3], N)), "LABEL_LEAK"),
    "only for positives": (np.where(Y, RANDOM.normal(size=N), np.nan), "LABEL_LEAK"),
    "constant": (np.where(RANDOM.random(N) < 0.5, 7, np.nan), "CONSTANT_COLUMNS"),
    "one word": ("same", "CONSTANT_COLUMNS"),
    "empty": (np.nan, "CONSTANT_COLUMNS"),
}


def test_honest_columns_raise_no_warning():
    assert not inspect_dataset(as_dataset((HONEST, Y)))


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_column_is_named(name):
    values, code = PLANTED[name]
    (finding,) = inspect_dataset(as_dataset((HONEST.assign(**{name: values}), Y)))
    assert (finding.code, finding.severity) == (code, "warning" if code == "LABEL_LEAK" else "info")
    assert repr(name) in finding.message
    assert ("--drop" in finding.remedy) == (code == "LABEL_LEAK")


@pytest.mark.parametrize("y", [np.arange(N) % 4, np.linspace(0, 3, N)], ids=["multiclass", "regression"])
def test_a_copy_of_the_target_is_found_in_other_tasks(y):
    y = np.random.default_rng(1).permutation(y)
    report = inspect_dataset(as_dataset((HONEST.assign(copy=np.exp(-y)), y), feature="copy"))
    assert [(finding.code, finding.value["column"]) for finding in report] == [("LABEL_LEAK", "copy")]


def test_the_score_of_a_column_is_its_best_balanced_accuracy():
    false, true, _ = roc_curve(Y, HONEST.signal)
    assert single_column_scores(as_dataset((HONEST, Y)))["signal"] == pytest.approx(
        (1 + true - false).max() / 2
    )


def test_copies_make_no_column_look_like_a_leak():
    rows = np.arange(N).repeat(4)
    assert inspect_dataset(as_dataset((HONEST.iloc[rows], Y[rows]))).codes == ("COPIES",)
