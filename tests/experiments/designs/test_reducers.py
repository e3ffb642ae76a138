import json
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from hqnn_jax import data
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import FitKey, FitRecord, load_record, read_result, reducer_study
from hqnn_jax.experiments.designs import rounds
from hqnn_jax.experiments.running.setup import SplitRows
from hqnn_jax.storage import to_json
from tests.experiments.designs.samples import wide_table, with_failure
from tests.experiments.toys import without_fits

pytestmark = pytest.mark.slow

X, Y = wide_table()
SMALL = {
    "n_qubits": 2,
    "n_splits": 3,
    "n_repeats": 1,
    "n_trees": 8,
}
# Logistic regression alone compiles nothing.
CLASSICAL = SMALL | {
    "learners": ["logistic"],
    "sweep_qubits": [1, 2],
    "exploratory_qubits": [3],
    "exploratory_splits": 2,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reducers") / "record"


@pytest.fixture(scope="module")
def result(folder):
    return reducer_study((X, Y), **SMALL, sweep_qubits=[2], exploratory_qubits=[], record_path=folder)


@pytest.fixture(scope="module")
def full_design():
    """The experiment of the defaults, which is not run."""

    class Planned(Exception):
        pass

    def stop(experiment, *_, **__):
        raise Planned(experiment)

    wide = np.hstack([X, np.random.default_rng(0).standard_cauchy((len(X), 6))])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Planned) as caught:
        patch.setattr(rounds, "run", stop)
        reducer_study((wide, Y))
    return caught.value.args[0]


def invented_result(experiment, skill):
    """The result if each condition's logits were its `skill` × label + noise."""
    record, random, fits = without_fits(experiment), np.random.default_rng(0), {}
    for name, condition in experiment.conditions.items():
        for index, split in enumerate(record.datasets["data"].splits[: condition.max_splits]):
            logits = skill(name) * (Y[split.test] - 0.5) + random.normal(size=len(split.test))
            fits[FitKey("data", name, index)] = FitRecord("ok", 0, test_logits=logits, threshold=0.5)
    return read_result(replace(record, fits=fits))


def test_the_default_design_has_36_pairs_and_14_sweep_tests_per_metric(full_design):
    result = invented_result(full_design, lambda name: 4 if name.startswith("rf-proximity") else 1)
    assert [row["n_splits"] for row in result.rows if row["in_final"]] == [50] * 9
    sweep = Counter((r["n_qubits"], r["n_splits"], r["exploratory"]) for r in result.rows if r["in_sweep"])
    assert sweep == {(count, 50, False): 3 for count in (2, 3, 4, 5, 6, 8, 10)} | {(12, 10, True): 3}
    names = ["mcc", "accuracy", "f1", "precision", "recall", "roc_auc"]
    assert Counter(test["metric"] for test in result.pairs) == dict.fromkeys(names, 36)
    assert Counter(test["metric"] for test in result.sweep_tests) == dict.fromkeys(names, 14)
    for tests, size in [(result.pairs, 36), (result.sweep_tests, 14)]:
        assert all(test["wilcoxon_p_adjusted"] == min(1, size * test["wilcoxon_p"]) for test in tests)
    assert all(test["b"] == f"pca({test['n_qubits']}) + vqc" for test in result.sweep_tests)

    text = str(result)
    assert "At 8 qubits, 18 of 36 differences in MCC survive the corrected test" in text
    assert (
        "rf-proximity + mlp is better than pca + vqc, pca + mlp, pca + logistic, rf-importance + vqc" in text
    )
    assert "rf-proximity is better than pca at 2, 3, 4, 5, 6, 8 and 10 qubits." in text
    assert "rf-importance is" not in text
    assert "12 qubits are exploratory" in text
    assert {f"pairs_{name}" for name in names} <= {table.name for table in result.report_tables()}


def test_no_pair_is_tested_unless_friedmans_test_rejects(result):
    first = {key.split: fit for key, fit in result.record.fits.items() if key.condition == "pca(2) + vqc"}
    alike = read_result(replace(result.record, fits={key: first[key.split] for key in result.record.fits}))
    assert not any(gate["rejects"] for gate in alike.friedman)
    assert alike.pairs == []
    assert len(alike.sweep_tests) == 2 * 6, "the sweep's family is named in advance, and has no gate"
    assert "no pair was tested" in str(alike)


def test_outliers_do_not_squeeze_the_angles_and_the_mlp_gets_them_centred(full_design):
    dataset = full_design.datasets["data"]
    rows = SplitRows(dataset, full_design.splits.split(dataset, 0)[0], 0)
    vqc, mlp = (rows.prepared(full_design.conditions[f"pca(8) + {name}"]) for name in ("vqc", "mlp"))
    np.testing.assert_allclose(mlp.test_x, vqc.test_x - vqc.fit[0].mean(axis=0), atol=1e-12)
    assert vqc.test_x.min() >= 0 and vqc.test_x.max() <= np.pi
    quartiles = np.quantile(vqc.fit[0], [0.25, 0.75], axis=0)
    np.testing.assert_allclose(quartiles, np.tile([[np.pi / 4], [3 * np.pi / 4]], 8), atol=0.1)


def test_every_learner_learns_what_its_reducer_keeps(result):
    assert len(result.rows) == 9
    for row in result.rows:
        assert (row["mcc_mean"] > 0.7) if row["reducer"] != "pca" else (abs(row["mcc_mean"]) < 0.3), row


def test_scores_are_scikit_learns_with_the_named_class_positive():
    dataset = data.as_dataset((X, np.where(Y, "benign", "malware")), positive="malware")
    result = reducer_study(dataset, **CLASSICAL)
    scorers = {"mcc": metrics.matthews_corrcoef, "accuracy": metrics.accuracy_score, "f1": metrics.f1_score}
    scorers |= {"precision": metrics.precision_score, "recall": metrics.recall_score}
    for row in result.rows[1], result.rows[-1]:
        expected = defaultdict(list)
        for key, fit in result.record.fits_of("data", row["model"]).items():
            malware = Y[result.record.datasets["data"].split_of(key).test] == 0
            for name, scorer in scorers.items():
                expected[name].append(scorer(malware, expit(fit.test_logits) >= fit.threshold))
            expected["roc_auc"].append(metrics.roc_auc_score(malware, fit.test_logits))
        for name, scores in expected.items():
            assert row[f"fold_{name}"] == pytest.approx(scores)
            assert row[f"{name}_mean"] == pytest.approx(np.mean(scores))


def test_nothing_is_fitted_on_a_held_out_row_and_each_split_grows_one_forest(monkeypatch):
    seen = defaultdict(list)
    on_table = [RandomForestClassifier, data.PCAReducer]
    on_table += [data.ForestImportanceReducer, data.ForestProximityReducer]
    for kind in [data.TableEncoder, *on_table, QuantileTransformer, data.AngleScaler]:

        def fit(self, rows, *others, kind=kind, real=kind.fit, **options):
            seen[kind].append(np.array(rows))
            return real(self, rows, *others, **options)

        monkeypatch.setattr(kind, "fit", fit)
    splits = reducer_study((X, Y), **CLASSICAL, n_jobs=2).record.datasets["data"].splits

    def splits_seen(kind, scale):
        fit_rows = [scale(X[split.fit]) for split in splits]
        return [
            next((i for i, x in enumerate(fit_rows) if x.shape == rows.shape and np.allclose(x, rows)), None)
            for rows in seen[kind]
        ]

    assert set(splits_seen(data.TableEncoder, np.asarray)) == {0, 1, 2}
    for kind in on_table:
        assert set(splits_seen(kind, StandardScaler().fit_transform)) == {0, 1, 2}, kind
    assert len(seen[RandomForestClassifier]) == 3
    # 3 reducers × (2 counts on 3 splits + 1 count on 2 splits)
    for kind in QuantileTransformer, data.AngleScaler:
        assert [len(rows) for rows in seen[kind]] == [len(splits[0].fit)] * 24


def test_changing_held_out_rows_changes_no_other_prediction():
    """Whatever saw a validation or test row while it was fitted would move the other rows' logits."""
    before = reducer_study((X, Y), **CLASSICAL).record
    split, changed = before.datasets["data"].splits[0], X.copy()
    changed[np.r_[split.validation[::2], split.test[::2]]] += 100
    after = reducer_study((changed, Y), **CLASSICAL).record
    for key in (key for key in before.fits if key.split == 0):
        for part in "validation_logits", "test_logits":
            old, new = (getattr(record.fits[key], part) for record in (before, after))
            np.testing.assert_array_equal(old[1::2], new[1::2])
            assert not np.array_equal(old[::2], new[::2])


def test_own_reducers_and_learners_join_the_comparison():
    own = {
        "reducers": {"svd": TruncatedSVD(), "forest": "rf-importance"},
        "learners": {"knn": KNeighborsClassifier()},
        "sweep_qubits": [3, 1, 3],
        "exploratory_qubits": [2, 3],
    }
    result = reducer_study((X, Y), **SMALL, **own)
    tests = [(test["a"], test["b"]) for test in result.sweep_tests if test["metric"] == "mcc"]
    assert tests == [(f"forest({count}) + knn", f"svd({count}) + knn") for count in (1, 3)]
    assert [row["n_splits"] for row in result.rows] == [3] * 6
    assert {fit.n_features for key, fit in result.record.fits.items() if "(3)" in key.condition} == {3}


def test_a_condition_with_a_failed_fit_wins_and_loses_nothing(result):
    broken = read_result(with_failure(result.record, "pca(2) + vqc"))
    tests = [test for test in broken.pairs + broken.sweep_tests if "pca(2) + vqc" in (test["a"], test["b"])]
    assert tests and all(test["better"] is None and np.isnan(test["wilcoxon_p"]) for test in tests)
    assert "1 of the fits of pca(2) + vqc failed" in str(broken)


def test_the_record_alone_gives_the_same_result(result, folder):
    again = read_result(load_record(folder))
    assert json.loads(to_json(again.to_dict())) == json.loads(to_json(result.to_dict()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reducers": ["pca", "rf_importance"]}, "did you mean 'rf-importance'"),
        ({"reducers": {"mine": StandardScaler()}}, "with n_components"),
        ({"reducers": "rf-importance"}, "nothing to compare"),
        ({"learners": []}, "at least one learner"),
        ({"learners": {"mine": "svm"}}, "Unknown learner"),
        ({"sweep_qubits": [2, 0]}, "qubit count must be a whole number"),
        ({"exploratory_qubits": [12]}, r"has 7 features, too few to reduce to 12 qubits.*--exploratory"),
        ({"exploratory_splits": 0}, "exploratory_splits"),
        ({"splits": data.Folds(3)}, "set them on the splitter"),
        ({"splits": data.HoldoutFolds(), "n_splits": 10, "n_repeats": 5}, "share their test rows"),
        ({"exploratory_qubits": []}, "needs exploratory qubits"),
        ({"reducers": ["pca"], "learners": ["vqc", "mlp"]}, "needs the reducer"),
        ({"vqc": None}, "must be a VQC"),
    ],
)
def test_mistakes_are_refused_before_training(options, message):
    with pytest.raises(InputError, match=message):
        reducer_study((X, Y), **CLASSICAL | options)
