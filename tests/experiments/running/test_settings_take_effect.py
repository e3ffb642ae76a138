"""A setting takes effect or is refused."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from imblearn.pipeline import make_pipeline as resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hqnn_jax as hq
from hqnn_jax import Condition, Folds, Tuning, training
from hqnn_jax.circuits import Backend
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import load_experiment
from hqnn_jax.experiments.running.checks import check_condition
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import OldRules
from hqnn_jax.records.record import FitKey
from hqnn_jax.records.scores import predictions, probabilities
from hqnn_jax.training import SPSA, Recipe
from tests.experiments.toys import HYBRID, NETWORK, experiment, table, without_fits
from tests.training.samples import rare_classes

X, Y = table()
DATA = {
    "binary": as_dataset((X, Y)),
    "multiclass": as_dataset((X, np.arange(len(Y)) % 3), task="multiclass"),
    "regression": as_dataset((X, X[:, 0] + Y), task="regression"),
}
READY_MADE = Recipe(optimizer=optax.adam(0.01))
LOGISTIC = LogisticRegression()


def unused(conditions, data=DATA["binary"], **options):
    record = without_fits(experiment({"toy": data}, conditions=conditions, **options))
    return [f.message for f in record.datasets["toy"].findings if f.code == "UNUSED_SETTING"]


def check(conditions, *tasks):
    planned = experiment({task: DATA[task] for task in tasks}, conditions=conditions)
    setup = RunSetup(planned, split_datasets(planned))
    for task, name in itertools.product(tasks, conditions):
        check_condition(setup, task, name)


def only_fit(learner, data=DATA["binary"], oversample=False, **recipe):
    condition = Condition(learner, recipe=recipe, oversample=oversample, max_splits=1)
    [fit] = hq.run(experiment({"toy": data}, conditions={"m": condition})).fits.values()
    assert fit.status == "ok", fit.traceback
    return fit


def logits(*given, **recipe):
    return only_fit(*given, **recipe).test_logits


@pytest.mark.parametrize("task", DATA)
def test_a_recipe_may_be_shared_with_a_learner_that_uses_it(task):
    shared = Recipe(lr=0.05, max_epochs=7, smooth_threshold=False)
    conditions = {"a": Condition(NETWORK, recipe=shared), "b": Condition(LOGISTIC, recipe=shared)}
    check(conditions | {"d": Condition(NETWORK, recipe=READY_MADE)}, task)
    with pytest.raises(hq.InputError, match="In 'b': lr has no effect"):
        check(conditions | {"a": Condition(NETWORK, recipe=replace(shared, lr=0.5))}, task)


def test_a_setting_may_serve_only_one_of_the_datasets():
    conditions = {"m": Condition(LOGISTIC, recipe={"threshold_grid": [0.5]}, oversample=True)}
    check(conditions, "regression", "binary")
    with pytest.raises(hq.InputError, match=r"oversample has no effect.*threshold_grid has no effect"):
        check(conditions, "regression")


@pytest.mark.parametrize(
    ("learner", "task", "settings", "words"),
    [
        (NETWORK, "binary", {"lr": 0.1, "optimizer": optax.sgd(1.0)}, "lr has no effect"),
        (NETWORK, "binary", {"focal_gamma": 1}, "focal_gamma has no effect"),
        (
            NETWORK,
            "binary",
            {"loss": "focal", "class_weight": [1, 2], "focal_alpha": 0.5},
            "class_weight replaces it",
        ),
        (NETWORK, "binary", {"class_weight": "balanced", "oversample": True}, "after SMOTE"),
        (NETWORK, "regression", {"loss": "focal"}, "trains on the squared error"),
        (LogisticRegressionCV(), "binary", {"oversample": True}, "own cross-validation"),
        (NETWORK, "multiclass", {"loss": "focal", "focal_alpha": 0.5}, "for two classes"),
        (NETWORK, "regression", {"class_weight": "balanced"}, "no classes"),
        (LOGISTIC, "multiclass", {"threshold_grid": [0.5]}, "threshold_grid has no effect"),
        (LOGISTIC, "binary", {"lr": 0.1, "patience": None}, "lr has no effect.*patience has no effect"),
        (LogisticRegression(class_weight="balanced"), "binary", {"class_weight": [1, 2]}, "multiply"),
        (HYBRID.clone(backend=Backend(diff_method="adjoint")), "binary", {"optimizer": "spsa"}, "SPSA"),
    ],
)
def test_an_unused_setting_is_refused(learner, task, settings, words):
    recipe = dict(settings)
    with pytest.raises(hq.InputError, match=f"In 'm': .*{words}"):
        check({"m": Condition(learner, oversample=recipe.pop("oversample", False), recipe=recipe)}, task)


def test_tuning_names_what_it_leaves_out():
    fewer, skipped = unused({"net": NETWORK, "logistic": LOGISTIC}, tuning=Tuning(5, {"lr": [0.1, 0.2]}))
    assert "n_trials is 5, but every model gets 2" in fewer
    assert "'logistic'" in skipped and "untuned" in skipped and "'net'" not in skipped


def test_a_rate_that_cannot_vary_is_refused():
    conditions = {"a": NETWORK, "b": Condition(NETWORK, recipe=READY_MADE)}
    with pytest.raises(hq.InputError, match="optimizer of 'b'"):
        experiment(conditions=conditions, tuning=Tuning(2, {"lr": [0.1, 0.2]}))
    with pytest.raises(hq.InputError, match="lr cannot vary"):
        hq.search(X, Y, recipe=READY_MADE, lr=[0.1, 0.2])
    assert unused(conditions, tuning=Tuning(1, {"a": {"lr": [0.1]}, "b": {"patience": [2]}})) == []


@pytest.mark.parametrize(
    ("task", "weights"), [("binary", "balanced"), ("binary", {0: 3.0}), ("multiclass", {1: 3.0})]
)
def test_class_weights_equal_those_of_scikit_learn(task, weights):
    expected = logits(LogisticRegression(class_weight=weights), DATA[task])
    assert not np.allclose(expected, logits(LOGISTIC, DATA[task]), atol=0.1)
    piped = make_pipeline(FunctionTransformer(), make_pipeline(LOGISTIC))
    for learner in (LOGISTIC, piped, GridSearchCV(piped, {}, cv=2)):
        np.testing.assert_allclose(logits(learner, DATA[task], class_weight=weights), expected, atol=1e-6)


@pytest.mark.parametrize("learner", [LOGISTIC, NETWORK])
def test_a_weight_for_no_class_is_refused(learner):
    with pytest.raises(hq.InputError, match="weight for class 2, but only 2 classes"):
        logits(learner, class_weight={1: 1.0, 2: 5.0})


def test_a_failed_fit_keeps_its_traceback(tmp_path):
    learner = resampling_pipeline(RandomUnderSampler(), LOGISTIC)
    failing = Condition(learner, recipe=Recipe(class_weight=[1, 2]), max_splits=1)
    hq.run(experiment(conditions={"m": failing}), tmp_path)
    [fit] = hq.load_record(tmp_path).fits.values()
    assert "resamples" in fit.reason and "in fit_estimator" in fit.traceback


@pytest.mark.parametrize("train", [training.train_model, training.fit])
def test_one_fit_refuses_an_unused_setting(train):
    with pytest.raises(hq.InputError, match="lr has no effect"):
        train(NETWORK, replace(READY_MADE, lr=0.5), jax.random.key(0), (X, Y), (X, Y))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (LOGISTIC, {"oversample": True}),
        (LOGISTIC, {"recipe": {"class_weight": "balanced"}}),
        (LogisticRegression(class_weight="balanced"), {}),
        (GridSearchCV(LOGISTIC, {"class_weight": ["balanced"]}, cv=2), {}),
        (resampling_pipeline(RandomUnderSampler(), LOGISTIC), {}),
        (RandomForestClassifier(20, min_samples_leaf=20), {"oversample": True}),
    ],
)
def test_probabilities_return_to_the_real_shares_and_no_label_changes(learner, options, n_classes):
    x, y, true = rare_classes(4000, n_classes)
    options = options | {"recipe": options.get("recipe", {}) | {"smooth_threshold": False}}
    condition = Condition(learner, max_splits=1, **options)
    conditions = {"m": condition, "raw": replace(condition, old_rules=OldRules(False, False, None))}
    record = hq.run(experiment({"t": (x, y)}, conditions=conditions, splits=Folds(2)), n_jobs=1)
    fits, task = [record.fits[FitKey("t", name, 0)] for name in conditions], record.datasets["t"].task
    shares = [probabilities(fit.test_logits).reshape(2000, -1)[:, -1].mean() for fit in fits]
    assert shares[0] == pytest.approx(true[:, -1].mean(), abs=0.025) and shares[1] > 2 * true[:, -1].mean()
    if n_classes == 2:
        np.testing.assert_array_equal(*(rankdata(fit.test_logits.round(9)) for fit in fits))
    np.testing.assert_array_equal(*(predictions(task, fit.test_logits, fit.label_rule) for fit in fits))
    assert np.less(*record.scores("brier")["t"][:, 0, 0])


def test_lightgbms_weight_of_the_positives_is_tuned_and_undone():
    lightgbm = pytest.importorskip("lightgbm")
    x, y, _ = rare_classes(2000)
    tuning = Tuning(2, {"m": {"scale_pos_weight": [5, 30]}}, inner_folds=2)
    conditions = {"m": lightgbm.LGBMClassifier(n_estimators=20, num_leaves=4)}
    record = hq.run(
        experiment({"t": (x, y)}, conditions=conditions, splits=Folds(2), tuning=tuning), n_jobs=1
    )
    assert np.ptp(record.trial_scores("t", "m", 0)) > 0
    shares = [probabilities(fit.test_logits).mean() for fit in record.fits_of("t", "m").values()]
    assert np.mean(shares) == pytest.approx(y.mean(), abs=0.025)


def test_a_search_keeps_groups_whole_in_its_own_folds():
    # Each group has one label, which only a neighbour from the same group can tell.
    rng, groups, scores = np.random.default_rng(0), np.arange(400) % 100, []
    x, y = rng.normal(size=(100, 3))[groups] + 0.01 * rng.normal(size=(400, 3)), groups % 2

    def accuracy(estimator, X, y):
        scores.append(estimator.score(X, y))
        return scores[-1]

    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=3, scoring=accuracy)
    only_fit(search, as_dataset((x, y), groups=groups))
    assert len(scores) == 3 and np.mean(scores) < 0.7


def test_each_fit_is_sized_by_its_own_rows_and_its_record_says_how():
    tuning = Tuning(1, {"lr": [0.02]}, inner_folds=2)
    conditions = {"m": Condition(NETWORK, oversample=True, max_splits=1)}
    record = hq.run(experiment({"t": table(n_rows=600)}, conditions=conditions, tuning=tuning))
    for key, fit in record.fits.items():
        y = record.datasets["t"].y[record.datasets["t"].split_of(key).fit]
        n_rows = 2 * np.bincount(y).max()
        n_steps = np.ceil(n_rows / 128)
        assert (fit.sizes["n_rows"], fit.sizes["weight_decay"]) == (n_rows, 1.5 / len(y))
        patience, most = np.ceil(200 / n_steps), np.ceil(2000 / n_steps)
        assert (fit.sizes["patience"], fit.sizes["max_epochs"]) == (patience, most)
        assert fit.epochs == min(fit.best_epoch + 1 + patience, most)
    assert len({fit.sizes["patience"] for fit in record.fits.values()}) == 2


@pytest.mark.slow
def test_the_inner_folds_of_a_large_table_keep_small_batches():
    tuning, conditions = Tuning(1, {"lr": [0.02]}, inner_folds=2), {"m": Condition(NETWORK, max_splits=1)}
    record = hq.run(experiment({"t": table(n_rows=56_000)}, conditions=conditions, tuning=tuning))
    assert [fit.sizes["batch_size"] > 128 for fit in record.fits.values()] == [False, False, True]
    assert min(record.fit_score(key, "mcc") for key in record.fits) > 0.65


def test_a_control_in_a_file_keeps_the_rest_of_its_recipe(tmp_path):
    (tmp_path / "e.toml").write_text("""
        recipe = { max_epochs = 7 }
        datasets.cancer = "breast-cancer"
        conditions.hybrid = { learner = "SerialHybrid", recipe = { lr = 0.3, optimizer = {} } }
        conditions.control = { matched_to = "hybrid", recipe = { patience = 2 } }
    """)
    recipe = load_experiment(tmp_path / "e.toml").conditions["control"].recipe
    assert recipe == Recipe(max_epochs=7, lr=0.3, optimizer=SPSA(), patience=2)


def test_text_is_no_switch():
    with pytest.raises(hq.InputError, match="True or False"):
        Condition(NETWORK, oversample="false")
