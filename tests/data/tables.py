"""One small table, written as its cells, with the values that it must read as."""

import numpy as np
import pandas as pd

NAMES = ["age", "income", "city", "label"]
AGE = [20 + 3 * (7 * k % 11) for k in range(12)]
INCOME = [1234.5, -20.25, np.nan, 98765.125, 0.1, 3000.0, 7.5, 1e-3, 45.0, -1500.75, 12.0, 999.0]
CITY = ["Köln", "New York", "Paris, TX", None] * 3
LABEL = ["no", "no", "yes"] * 4


def frame():
    return pd.DataFrame(dict(zip(NAMES, [AGE, INCOME, CITY, LABEL], strict=True)))


def text(**options):
    return frame().to_csv(index=False, lineterminator="\n", **options)


def assert_is_the_table(dataset):
    age, income, city = (values for _, values in dataset.X.items())
    np.testing.assert_array_equal(age, AGE)
    np.testing.assert_array_equal(income, INCOME)
    assert [None if pd.isna(value) else value for value in city] == CITY
    assert dataset.y.tolist() == [0, 0, 1] * 4
