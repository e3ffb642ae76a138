import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.metrics import average_precision_score, matthews_corrcoef
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler

from hqnn_jax import evaluation as ev
from hqnn_jax.data import load_dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import fraud_study, load_record, read_result
from hqnn_jax.experiments.designs import rounds
from hqnn_jax.experiments.running.setup import SplitRows
from hqnn_jax.models import count_parameters, published_shnn
from hqnn_jax.storage import to_json
from tests.experiments.designs.samples import card_table, with_failure

pytestmark = pytest.mark.slow

TABLE = card_table()
X, Y = TABLE.drop(columns="Class"), TABLE["Class"].to_numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fraud") / "record"


@pytest.fixture(scope="module")
def result(folder):
    recipe = {"max_epochs": 12, "lr": 0.1}
    hybrid = published_shnn(n_qubits=2, dense_init="fan_in")
    return fraud_study((X, Y), hybrid, n_components=2, n_splits=3, recipe=recipe, record_path=folder)


@pytest.fixture
def planned(monkeypatch):
    """The experiment that a call would run."""

    class Planned(Exception):
        pass

    def stop(experiment, *_, **__):
        raise Planned(experiment)

    def plan(*arguments, **options):
        with pytest.raises(Planned) as caught:
            fraud_study(*arguments, **options)
        return caught.value.args[0]

    monkeypatch.setattr(rounds, "run", stop)
    return plan


def fits_of(result, row):
    return result.record.fits_of("data", f"{row['model']} ({row['threshold_rule']})").values()


def test_a_table_without_a_time_column_keeps_all_its_columns(planned):
    assert planned((X.to_numpy()[:, 1:], Y)).datasets["data"].n_features == X.shape[1] - 1


def test_the_defaults_are_the_published_design(planned):
    experiment = planned((X, Y))
    hybrid, control, exhaustive, _ = experiment.conditions.values()
    recipe, dataset = hybrid.recipe, experiment.datasets["data"]
    assert (recipe.loss, recipe.lr, recipe.weight_decay) == ("cross_entropy", 0.01, 1e-5)
    assert (recipe.batch_size, recipe.max_epochs, recipe.patience, recipe.monitor) == (256, 100, 20, "mcc")
    np.testing.assert_allclose(recipe.threshold_grid, np.arange(0.05, 0.95, 0.01))
    assert control.recipe == recipe
    assert exhaustive.recipe == replace(recipe, threshold_grid=None)
    models = [condition.module_for(dataset, 8) for condition in (hybrid, control)]
    assert [count_parameters(model, n_features=8).total for model in models] == [122, 101]
    assert [model.dense_init for model in models] == ["fan_in"] * 2
    assert list(dataset.X.columns) == ["V1", "V2", "V3", "Amount"]
    assert len({id(condition.preprocess) for condition in experiment.conditions.values()}) == 1


def test_rows_and_features_are_those_of_scikit_learn_by_hand(planned):
    experiment = planned((X, Y), n_components=2)
    dataset, raw = experiment.datasets["data"], X.drop(columns="Time").to_numpy()
    rest, test = train_test_split(np.arange(len(Y)), test_size=0.2, stratify=Y, random_state=42)
    folds = StratifiedKFold(5, shuffle=True, random_state=42).split(rest, Y[rest])
    for split, parts in zip(experiment.splits.split(dataset, experiment.seed), folds, strict=True):
        fit, validation = (np.sort(rest[part]) for part in parts)
        by_hand = make_pipeline(RobustScaler(), MinMaxScaler((0, np.pi)), PCA(2)).fit(raw[fit])
        rows = SplitRows(dataset, split, 0).prepared(experiment.conditions["hybrid (grid)"])
        seen = [
            (rows.fit[0][: len(fit)], fit),
            (rows.validation[0], validation),
            (rows.test_x, np.sort(test)),
        ]
        for features, numbers in seen:
            np.testing.assert_allclose(features, by_hand.transform(raw[numbers]), atol=1e-10)
        assert np.bincount(rows.fit[1]).tolist() == [np.sum(Y[fit] == 0)] * 2


@pytest.mark.parametrize("together", [False, True])
def test_time_is_dropped_as_a_rerun_would_drop_it(planned, tmp_path, together):
    twins = pd.concat([TABLE, TABLE.assign(Time=TABLE["Time"] + 1000)]).rename(columns={"Time": "TIME"})
    twins.to_csv(tmp_path / "cards.csv", index=False)
    loaded = load_dataset(tmp_path / "cards.csv", drop="V3", keep_duplicates_together=together)
    dataset = planned(loaded).datasets["cards"]
    assert list(dataset.X.columns) == ["V1", "V2", "Amount"]
    assert load_dataset(**dataset.source).content_sha256 == dataset.content_sha256
    if together:
        np.testing.assert_array_equal(*np.split(dataset.groups, 2))


def test_each_row_holds_the_scores_of_its_stored_predictions(result):
    truth = Y[result.record.datasets["data"].splits[0].test]
    places = [(row["threshold_rule"], row["model"]) for row in result.rows]
    assert places == [(rule, model) for rule in ("grid", "exhaustive") for model in ("hybrid", "control")]
    for row in result.rows:
        fits = fits_of(result, row)
        scores = [matthews_corrcoef(truth, expit(f.test_logits.astype(float)) >= f.threshold) for f in fits]
        assert row["fold_mcc"] == pytest.approx(scores)
        assert (row["mcc_mean"], row["mcc_std"]) == pytest.approx((np.mean(scores), np.std(scores, ddof=1)))
        areas = [average_precision_score(truth, fit.test_logits) for fit in fits]
        assert row["pr_auc_mean"] == pytest.approx(np.mean(areas))
        assert row["epochs"] == 3 * 12
        assert row["mcc_mean"] > 0.5 and row["mcc_interval"][0] < row["mcc_mean"] < row["mcc_interval"][1]


def test_grid_thresholds_are_the_best_on_the_validation_rows(result):
    """The stored logits are calibrated, so the grid's threshold shows in the labels that it gives."""
    grid, splits = np.arange(5, 95) / 100, result.record.datasets["data"].splits
    for fit, split in zip(fits_of(result, result.rows[0]), splits, strict=True):
        labels = expit(fit.validation_logits.astype(float)) >= fit.threshold
        assert ev.matthews_corrcoef(Y[split.validation], labels) == pytest.approx(
            fit.validation_scores.max(), abs=1e-6
        )
    assert set(result.rows[0]["fit_threshold"]) <= set(grid)
    assert not set(result.rows[2]["fit_threshold"]) <= set(grid)


def test_a_difference_has_an_interval_and_no_verdict(result):
    for difference, hybrid, control in zip(
        result.differences, result.rows[::2], result.rows[1::2], strict=True
    ):
        assert difference["mean_difference"] == pytest.approx(hybrid["mcc_mean"] - control["mcc_mean"])
        assert difference["interval"][0] <= difference["mean_difference"] <= difference["interval"][1]
    assert "no verdict" in str(result)
    assert "Kobilarov" not in str(result), "the published score belongs to the published table"


def test_the_interval_is_paired(result):
    """A control that repeats the hybrid's predictions differs by 0 on every resample, which is no spread."""
    fits = result.record.fits
    copied = {key: fits[key._replace(condition=key.condition.replace("control", "hybrid"))] for key in fits}
    same = read_result(replace(result.record, fits=copied))
    assert [difference["mean_difference"] for difference in same.differences] == [0, 0]
    assert np.isnan([difference["interval"] for difference in same.differences]).all()
    assert np.ptp(same.rows[0]["mcc_interval"]) > 0.1


def test_thresholds_at_the_end_of_the_grid_are_pointed_out(result):
    fits = {
        key: replace(fit, uncalibrated_threshold=0.94 if key.split else 0.5)
        if "grid" in key.condition
        else fit
        for key, fit in result.record.fits.items()
    }
    assert "4 of 6 grid thresholds sit at the grid's upper end" in str(
        read_result(replace(result.record, fits=fits))
    )


def test_a_failed_fit_leaves_its_rule_without_an_interval(result):
    broken = read_result(with_failure(result.record, "control (grid)"))
    grid, exhaustive = broken.differences
    assert np.isnan([grid["mean_difference"], *grid["interval"], *broken.rows[1]["mcc_interval"]]).all()
    assert np.isfinite(exhaustive["interval"]).all()
    assert "[grid] 1 of the fits of control failed" in str(broken)


def test_the_record_alone_gives_the_same_result(result, folder):
    again = read_result(load_record(folder))
    assert json.loads(to_json(again.to_dict())) == json.loads(to_json(result.to_dict()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold_rules": ["grids"]}, "did you mean 'grid'"),
        ({"threshold_rules": []}, "at least one threshold rule"),
        ({"alpha": 5}, "alpha must lie"),
        ({"hybrid": "shnn"}, "Linen module"),
        ({"recipe": {"rate": 0.1}}, "setting of a recipe"),
        ({"recipe": {"threshold_grid": [0.5]}, "threshold_rules": "exhaustive"}, "needs the threshold rule"),
        ({"n_components": 8}, "at most 4 components"),
        ({"data": (X, np.arange(len(Y)) % 3)}, "needs two classes"),
    ],
)
def test_mistakes_are_refused_before_training(options, message):
    with pytest.raises(InputError, match=message):
        fraud_study(**{"data": (X, Y)} | options)
