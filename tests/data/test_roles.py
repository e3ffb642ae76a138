"""Columns that are no features are set aside by every way in, and ordinary ones are not."""

import numpy as np
import pandas as pd
import pytest

from hqnn_jax.data import TableEncoder, as_dataset, load_dataset
from hqnn_jax.data.estimator_input import estimator_dataset
from hqnn_jax.data.roles import CHOICES
from hqnn_jax.errors import InputError

N = 400
RANDOM = np.random.default_rng(0)
Y = (RANDOM.random(N) < 0.2).astype(int)
NOISE = pd.DataFrame(RANDOM.normal(size=(N, 3)).round(4), columns=list("abc"))
WHO = RANDOM.permutation(np.arange(N) % 80)
DAY = RANDOM.integers(700, size=N)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(DAY, unit="D")
BIRTHS = pd.Timestamp("1940-01-01") + pd.to_timedelta(RANDOM.integers(22_000, size=N), unit="D")

SET_ASIDE = {
    "n": (np.arange(N), "row number"),
    "backwards": (-np.arange(N), "row number"),
    "steps": (100 * np.arange(N), "row number"),
    "two files": (np.arange(N) % 250, "row number"),
    "shuffled": (RANDOM.permutation(N) + 1000, "row number"),
    "thinned": (np.sort(RANDOM.choice(3 * N, N, replace=False)), "row number"),
    "Unnamed: 0": (RANDOM.choice(10**5, N, replace=False), "row number"),
    "card": (RANDOM.choice(9 * 10**7, N, replace=False) + 10**7, "row number"),
    "reference": ([f"C-{k:x}" for k in RANDOM.permutation(N)], "row number"),
    "PatientID": (WHO, "group"),
    "customer no": (WHO * 37, "group"),
    "subject": (WHO % 15, "group"),
    "shop_id": (WHO, "group"),
    "who": ([f"P{k:03}" for k in WHO], "group"),
    "seen": (DAYS, "time"),
    "day first": (DAYS.strftime("%d.%m.%Y"), "time"),
    "month name": (DAYS.strftime("%b %d, %Y"), "time"),
    "weekday first": (DAYS.strftime("%a %d %b %Y"), "time"),
    "created_at": (1000 * (1_700_000_000 + 86_400 * DAY), "time"),
    "digits": (DAYS.strftime("%Y%m%d").astype(int), "time"),
    "serial": ((DAYS - pd.Timestamp("1899-12-30")).days, "time"),
    "timestamp": (1_700_000_000 + 86_400 * DAY, "time"),
    "copy": (Y, "label"),
    "in words": (np.where(Y, "closed", "open"), "label"),
    "with gaps": (np.where(np.arange(N) % 30, 5.0 - Y, np.nan), "label"),
    "ticked": (np.where(Y, "x", None), "label"),
}
FEATURES = {
    "x": np.sort(RANDOM.choice(np.arange(20_000, 90_000), N, replace=False)),
    "age": np.sort(RANDOM.integers(18, 80, N)),
    "level": 500 + RANDOM.choice([-1, 1], N).cumsum() + np.arange(N) // 5,
    "date_of_birth": DAYS,
    "fecha": BIRTHS.strftime("%Y-%m-%d"),
    "cancel_date": DAYS.where(RANDOM.random(N) < 0.2),
    "batch date": np.array(["2024-01-01", "2024-02-01", "2024-03-01"])[DAY % 3],
    "region_id": WHO % 50,
    "plan_id": WHO % 6,
    "code": [f"R{k}" for k in WHO % 12],
    "visits": WHO,
    "nearly the label": Y ^ (np.arange(N) < 3),
    "status": np.where(Y, "closed", RANDOM.choice(["active", "new"], N)),
}


def ways_in(table, folder):
    table.assign(y=Y).to_csv(folder / "t.csv", index=False)
    return load_dataset(folder / "t.csv"), as_dataset((table, Y)), estimator_dataset(table, Y, "binary")


@pytest.mark.parametrize("name", SET_ASIDE)
def test_a_column_that_is_no_feature_is_set_aside_and_said(name, tmp_path):
    values, role = SET_ASIDE[name]
    table = NOISE.assign(**{name: values})
    for dataset in ways_in(table, tmp_path):
        assert (dataset.set_aside, list(dataset.X)) == ({name: role}, list("abc"))
        assert (dataset.groups is not None, dataset.times is not None) == (role == "group", role == "time")
        (note,) = [note for note in dataset.notes if repr(name) in note.message]
        assert note.code in CHOICES and note.value == {"column": name}
        if role == "group":
            np.testing.assert_array_equal(dataset.groups, pd.factorize(table[name])[0])
        if role == "time":
            np.testing.assert_array_equal(dataset.times.argsort(kind="stable"), DAY.argsort(kind="stable"))
    for option in ({"feature": name}, {"as_is": True}):
        kept = load_dataset(tmp_path / "t.csv", **option)
        assert name in kept.X and kept.rows_are_independent
        assert load_dataset(**kept.source).content_sha256 == kept.content_sha256


@pytest.mark.parametrize("name", FEATURES)
def test_an_ordinary_column_stays_a_feature(name, tmp_path):
    for dataset in ways_in(NOISE.assign(**{name: FEATURES[name]}), tmp_path):
        assert name in dataset.X and dataset.rows_are_independent


def test_a_quantity_in_another_unit_is_no_feature_even_when_rounded():
    inches = NOISE["a"].to_numpy() + 60
    table = NOISE[["b"]].assign(cm=(2.54 * inches).round(2), close=inches + 0.05 * NOISE["c"])
    assert as_dataset((table, inches.round(3))).set_aside == {"cm": "label"}


def test_the_index_of_pandas_is_no_feature_even_when_sampled(tmp_path):
    NOISE.assign(y=Y).set_axis(np.arange(N) * 50).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv")
    dataset = load_dataset(tmp_path / "t.csv")
    assert list(dataset.X) == list(dataset.choices.features) == list("abc")


def test_an_id_without_a_name_is_known_by_its_similar_rows():
    visits = RANDOM.normal(size=(80, 3))[WHO] + 0.2 * NOISE.to_numpy()
    dataset = as_dataset((np.c_[visits, WHO], Y))
    np.testing.assert_array_equal(dataset.groups, pd.factorize(WHO)[0])
    assert as_dataset((pd.DataFrame(visits).assign(lot_number=37 * WHO), Y)).groups is not None
    smooth = np.c_[WHO[:, None] + NOISE.to_numpy(), WHO]
    assert as_dataset((smooth, Y)).n_features == 4


def test_rows_without_an_id_are_not_one_group():
    groups = as_dataset((NOISE.assign(patient_id=np.where(WHO < 20, np.nan, WHO)), Y)).groups
    assert len(set(groups)) == 60 + 100


def test_ids_inside_each_other_give_the_outer_groups_and_crossed_ones_are_refused():
    assert len(set(as_dataset((NOISE.assign(user_id=WHO, firm_id=WHO // 2), Y)).groups)) == 40
    with pytest.raises(InputError, match="--group"):
        as_dataset((NOISE.assign(user_id=WHO, film_id=DAY % 50), Y))


def test_a_repeated_id_with_dates_is_refused_until_one_is_named(tmp_path):
    table, path = NOISE.assign(patient_id=WHO, visit=DAYS, y=Y), tmp_path / "t.csv"
    table.to_csv(path, index=False)
    with pytest.raises(InputError, match=r"--group patient_id .* --time visit "):
        load_dataset(path)
    with pytest.raises(InputError, match="leave 'visit' out of X"):
        estimator_dataset(table.iloc[:, :-1], Y, "binary")
    for dataset in (load_dataset(path, group="patient_id"), as_dataset(path, groups=WHO)):
        assert list(dataset.X) == list("abc") and dataset.times is None and len(set(dataset.groups)) == 80
    by_time = load_dataset(path, time="visit")
    assert list(by_time.X) == list("abc") and by_time.groups is None
    assert as_dataset((NOISE.assign(order_id=np.arange(N), visit=DAYS), Y)).times is not None


def test_dates_that_cannot_be_ordered_are_refused():
    with pytest.raises(InputError, match=r"missing in 4 of 400 rows.*--drop seen"):
        as_dataset((NOISE.assign(seen=DAYS.where(np.arange(N) >= 4)), Y))


def test_groups_of_one_row_each_are_refused():
    for data in ((NOISE, Y), as_dataset((NOISE, Y))):
        with pytest.raises(InputError, match="group of its own"):
            as_dataset(data, groups=np.arange(N))


def test_a_recoded_target_is_found_in_every_task():
    grade, price = DAY % 5, RANDOM.lognormal(size=N)
    assert as_dataset((NOISE.assign(letter=np.array(list("ECDAB"))[grade]), grade)).set_aside == {
        "letter": "label"
    }
    assert as_dataset((NOISE.assign(again=grade), grade), positive=[0, 1]).set_aside == {"again": "label"}
    table = NOISE.assign(log=-np.log(price), guess=price + 0.01 * NOISE.a)
    assert as_dataset((table, price)).set_aside == {"log": "label"}


def test_a_table_of_bookkeeping_alone_is_refused():
    with pytest.raises(InputError, match="no features"):
        as_dataset((pd.DataFrame({"id": np.arange(N), "again": Y}), Y))


def test_a_test_file_may_number_its_rows_anew(tmp_path):
    for name, rows in {"train": slice(300), "test": slice(300, None)}.items():
        part = NOISE.assign(y=Y)[rows]
        part.reset_index(drop=True).rename_axis("id").to_csv(tmp_path / f"{name}.csv")
    dataset = load_dataset(tmp_path / "train.csv", test_file=tmp_path / "test.csv")
    assert dataset.set_aside == {"id": "row number"} and dataset.rows_are_independent


def test_an_estimators_encoder_skips_what_was_set_aside():
    table = NOISE.assign(id=np.arange(N))[["a", "id", "b", "c"]]
    expected = TableEncoder().fit_transform(NOISE)
    for X in (table, table.to_numpy()):
        encoder = TableEncoder(drop=estimator_dataset(X, Y, "binary").set_aside).fit(X)
        np.testing.assert_array_equal(TableEncoder.from_state(encoder.to_state()).transform(X), expected)
        assert len(encoder.get_feature_names_out()) == 3
