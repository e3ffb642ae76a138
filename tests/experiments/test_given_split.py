"""Test rows that the user names: a test file, a split column or a scikit-learn splitter."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as selection
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import hqnn_jax as hq
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset, load_dataset
from hqnn_jax.evaluation import matthews_corrcoef, roc_auc
from hqnn_jax.experiments import Comparison, load_experiment, read_result
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.experiments.running.schedule import split_dataset, split_datasets
from hqnn_jax.records.scores import predictions
from hqnn_jax.verdicts.verdict import Question, Rule
from tests.experiments.toys import assert_same_fits, table, watch_training

RIVALS = {
    "logistic": hq.Condition(LogisticRegression(), oversample=False),
    "tree": hq.Condition(DecisionTreeClassifier(max_depth=2, max_features=1), oversample=False),
}


def frame(seed=0, n_rows=200):
    X, y = table(seed, n_rows=n_rows)
    rows = pd.DataFrame(X.round(3), columns=list("abcd"))
    return rows.assign(job=np.where(X[:, 3] > 0, "vet", "cook"), label=np.where(y, "ill", "well"))


def two_files(folder, test=None, training=None, **options):
    (frame() if training is None else training).to_csv(folder / "train.csv", index=False)
    (frame(1) if test is None else test).to_csv(folder / "test.csv", index=False)
    return load_dataset(folder / "train.csv", test_file=folder / "test.csv", **options)


def with_column(folder, values, **options):
    frame().assign(part=values).to_csv(folder / "all.csv", index=False)
    return load_dataset(folder / "all.csv", split_column="part", **options)


def compared(data, **options):
    return hq.Experiment({"toy": data}, RIVALS, **{"n_seeds": 3, "analysis": Comparison()} | options)


def splits_of(data, **options):
    return split_datasets(compared(data, **options))["toy"].splits


def test_a_test_file_is_read_by_the_choices_of_the_training_file(tmp_path):
    frame().to_csv(tmp_path / "train.csv", index=False, sep=";", decimal=",")
    test = frame(1, 8).assign(label=["ILL."] * 6 + ["well", None], job="7", extra=1)
    test[test.columns[::-1]].to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")
    data = load_dataset(tmp_path / "train.csv", test_file=tmp_path / "test.csv", decimal=",")
    assert (data.classes, data.y[200:].tolist()) == (("well", "ill"), [1] * 6 + [0])
    np.testing.assert_array_equal(data.X["a"][200:], test["a"][:7])
    assert data.X["job"][200:].tolist() == ["7"] * 7
    assert "In the test file: 1 of 8 rows have no label" in " ".join(note.message for note in data.notes)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda rows: rows.assign(label="sick"), "holds 'sick', and the training file has only"),
        (lambda rows: rows.drop(columns="label"), "label"),
        (lambda rows: rows.drop(columns="b"), "'b'"),
        (lambda rows: rows.assign(a="high"), "'a' must hold numbers"),
    ],
)
def test_a_test_file_that_does_not_match_is_named(tmp_path, change, named):
    with pytest.raises(hq.InputError, match=rf"In the test file 'test\.csv'.*{named}"):
        two_files(tmp_path, change(frame(1)))


def test_nothing_is_learnt_from_the_test_file(tmp_path):
    first = hq.run(compared(two_files(tmp_path)))
    other = frame(1)
    other.loc[1:, ["a", "b", "job"]] = 1e4, np.nan, "aaa"
    second = hq.run(compared(two_files(tmp_path, other.assign(label=["well"] * 2 + ["ill"] * 198))))
    for key, fit in first.fits.items():
        np.testing.assert_array_equal(fit.validation_logits, second.fits[key].validation_logits)
        assert (fit.threshold, fit.test_logits[0]) == (
            second.fits[key].threshold,
            second.fits[key].test_logits[0],
        )
    for use in (lambda data: hq.baseline(data), hq.search, lambda data: compared(data, splits=hq.Folds(5))):
        with pytest.raises(hq.InputError, match="names its own test rows"):
            use(two_files(tmp_path))


def test_a_split_column_names_parts_or_folds(tmp_path):
    parts = np.repeat(["Train", "val", "test"], [120, 40, 40])
    [split] = splits_of(data := with_column(tmp_path, parts))
    assert [rows.tolist() for rows in split] == [[*range(120)], [*range(120, 160)], [*range(160, 200)]]
    assert (data.target, list(data.X)) == ("label", [*"abcd", "job"])
    folds = np.repeat([-1, 3, 1, 2], 50)
    ours = splits_of(with_column(tmp_path, folds))
    for split, (training, test) in zip(ours, selection.PredefinedSplit(folds).split(), strict=True):
        assert (sorted([*split.fit, *split.validation]), [*split.test]) == ([*training], [*test])
    for values in ([0, 1], ["train", "tset"], ["train", "val"], ["test", None]):
        with pytest.raises(hq.InputError, match="The split column 'part'"):
            with_column(tmp_path, values * 100)
    for options, named in [
        ({"n_seeds": 1}, "--seeds 10"),
        ({"analysis": Comparison(test="wilcoxon")}, "Wilcoxon"),
        ({"splits": hq.Folds(repeats=2)}, "every repeat would be the same"),
    ]:
        with pytest.raises(hq.InputError, match=named):
            splits_of(data, **options)


@pytest.mark.parametrize(
    "splitter",
    [
        selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=3),
        selection.GroupKFold(3),
        selection.TimeSeriesSplit(2, gap=4),
        selection.PredefinedSplit(np.repeat([-1, 0], [150, 53])),
    ],
)
def test_a_splitter_of_scikit_learn_gives_its_own_test_rows_and_reruns(splitter, tmp_path):
    groups = np.arange(203) // 8 if isinstance(splitter, selection.GroupKFold) else None
    data = as_dataset(table(), groups=groups)
    record = hq.run(compared(data, splits=splitter, n_seeds=2), tmp_path)
    theirs = splitter.split(data.X, data.y, groups)
    for split, (training, test) in zip(record.datasets["toy"].splits, theirs, strict=True):
        assert (sorted([*split.fit, *split.validation]), [*split.test]) == ([*training], [*test])
        assert groups is None or not {*groups[split.fit]} & {*groups[split.validation]}
        assert (split.fit.max() < split.validation.min()) == isinstance(splitter, selection.TimeSeriesSplit)
    assert_same_fits(record, hq.rerun_benchmark(tmp_path, {"toy": data}).record)


def test_a_shuffling_splitter_takes_the_seed_and_grows(tmp_path, monkeypatch):
    data, trained = as_dataset(table(), groups=np.arange(203) // 8), watch_training(monkeypatch)
    for count in (2, 3):
        hq.run(compared(data, splits=selection.StratifiedShuffleSplit(count), n_seeds=1), tmp_path)
    assert len(trained) == 6
    with pytest.raises(hq.InputError, match="LeaveOneOut cannot split"):
        splits_of(table(), splits=selection.LeaveOneOut())


def test_training_rows_that_are_test_rows_too_are_left_out_and_counted(tmp_path):
    data = two_files(tmp_path, pd.concat([frame(1), frame()[:50]]))
    ((fit, validation, test),) = splits_of(data)
    assert sorted([*fit, *validation]) == list(range(50, 200)) and len(test) == 250
    assert "50 training rows are left out" in str(data.notes)
    with pytest.raises(hq.InputError, match="All training rows of 'toy' are test rows too"):
        splits_of(two_files(tmp_path, frame()))


def test_a_given_split_that_parts_an_id_is_refused_until_the_id_is_dropped(tmp_path):
    training, test = (frame(seed).assign(patient_id=np.arange(200) // 4) for seed in (0, 1))
    with pytest.raises(hq.InputError, match=r"both training and test rows.*--drop patient_id"):
        splits_of(two_files(tmp_path, test, training, target="label"))
    assert splits_of(two_files(tmp_path, test, training, target="label", drop="patient_id"))


class EveryThird:
    def split(self, dataset, seed):
        return [hq.data.Split(*(np.arange(start, dataset.n_samples, 3) for start in range(3)))]


def test_a_splitter_of_the_users_own_is_held_to_groups_and_times():
    for options in ({"groups": np.arange(203) // 8}, {"times": np.arange(203)}):
        with pytest.raises(hq.InputError, match="makes scores too high"):
            split_dataset(as_dataset(table(), **options), EveryThird(), 0, oversampled=False)


def test_inner_folds_keep_copies_together_and_go_forward():
    (X, y), rows = table(), np.arange(406) % 203
    copied = split_dataset(as_dataset((X[rows], y[rows])), hq.Folds(3), 0, oversampled=False, inner_folds=3)
    for split in copied.inner_splits[0]:
        assert sum(len(set(rows[part])) for part in split) == len(set(rows[np.concatenate(split)]))
    dated = as_dataset((X, y), times=-np.arange(203))
    inner = split_dataset(dated, hq.Folds(2), 0, oversampled=False, inner_folds=2).inner_splits[1]
    assert all(split.test.max() < split.fit.min() for split in inner)


def test_recorded_splits_replace_the_splitters():
    recorded = splits_of(table(), splits=hq.Folds(3))
    dated = replace(as_dataset(table(), times=np.arange(203)), recorded_splits=(recorded, [[]] * 3))
    assert compared(dated, splits=hq.Folds(3)).splits == hq.Folds(3)
    assert splits_of(dated, splits=hq.Folds(3)) is recorded


@pytest.mark.parametrize("metric", ["mcc", "roc_auc"])
def test_the_bootstrap_agrees_with_drawing_rows_and_seeds_by_hand(tmp_path, metric):
    record = hq.run(compared(two_files(tmp_path), n_seeds=8))
    y, random = record.datasets["toy"].y[200:], np.random.default_rng(0)
    score = roc_auc if metric == "roc_auc" else matthews_corrcoef
    outputs = [
        [
            fit.test_logits if metric == "roc_auc" else predictions("binary", fit.test_logits, fit.threshold)
            for fit in record.fits_of("toy", name).values()
        ]
        for name in RIVALS
    ]

    def lead(rows, seeds):
        return np.mean(
            [score(y[rows], outputs[0][s][rows]) - score(y[rows], outputs[1][s][rows]) for s in seeds]
        )

    drawn = [lead(random.integers(200, size=200), random.integers(8, size=8)) for _ in range(200)]
    estimate = judge(record, [Question("toy", *RIVALS)], Rule(metric=metric))[0].lead
    assert estimate.mean == pytest.approx(lead(np.arange(200), range(8)))
    assert estimate.standard_error == pytest.approx(np.std(drawn), rel=0.2)


def test_copies_of_a_test_row_add_no_evidence_if_they_are_one_group(tmp_path):
    def row_variance(copies):
        test = pd.concat([frame(1).assign(who=np.arange(200) + 500)] * copies)
        data = two_files(tmp_path, test, frame().assign(who=np.arange(200)), target="label", group="who")
        steady = {
            "logistic": RIVALS["logistic"],
            "damped": replace(RIVALS["logistic"], learner=LogisticRegression(C=1e-3)),
        }
        hq.run(hq.Experiment({"toy": data}, steady, n_seeds=2), tmp_path / str(copies))
        return judge(hq.load_record(tmp_path / str(copies)), [Question("toy", *steady)], Rule())[
            0
        ].lead.between

    assert row_variance(4) == pytest.approx(row_variance(1))
    assert row_variance(1) > 0


@pytest.mark.slow
def test_a_test_file_gives_a_verdict_from_toml_and_from_the_command_line(tmp_path, capsys):
    two_files(tmp_path)
    (tmp_path / "e.toml").write_text(
        'n_seeds = 4\ndatasets.toy = { source = "train.csv", test_file = "test.csv" }\n'
        'conditions.a.learner = "LogisticRegression"\nconditions.b.learner = "DummyClassifier"\n'
    )
    result = read_result(hq.run(load_experiment(tmp_path / "e.toml"), tmp_path / "toml"))
    assert (result.verdicts["toy"]["outcome"], result.verdicts["toy"]["test"]) == ("better", "bootstrap")
    assert "one test set of 200 rows × 4 seeds" in result.to_text()
    (tmp_path / "moved").mkdir()
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    training, test = (str(tmp_path / "moved" / name) for name in ("train.csv", "test.csv"))
    assert_same_fits(result.record, hq.rerun_benchmark(tmp_path / "toml", {"toy": training}).record)
    tiny = ["--qubits=2", "--layers=1", "--epochs=3", "--seeds=3", "--json", f"--out={tmp_path / 'out'}"]
    assert main(["compare", training, "--test-file", test, *tiny]) == 0
    assert json.loads(capsys.readouterr().out)["verdicts"]["train"]["test"] == "bootstrap"
    assert (tmp_path / "out" / "report.html").exists()
