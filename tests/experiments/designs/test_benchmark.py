import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from hqnn_jax import Condition, InputError, Tuning, run, run_benchmark
from hqnn_jax.circuits import Backend, Noise
from hqnn_jax.data import ForwardFolds, HoldoutFolds, as_dataset
from hqnn_jax.experiments import Comparison, FitKey, NoiseSweep, ShotSweep
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.storage import to_json
from tests.experiments.toys import HYBRID, RECIPE, assert_same_fits, experiment, table, without_fits

COLUMNS = """dataset model n_samples n_positives n_folds n_seeds n_parameters n_live_parameters mcc_mean
mcc_std mcc_seed_std mcc_per_kparam pr_auc_mean brier_mean ece_mean fold_mcc n_failed train_seconds wilcoxon_p
wilcoxon_min_p wilcoxon_p_holm rank_biserial corrected_p"""


def benchmark(**options):
    return run_benchmark(
        {"toy": table()}, HYBRID, **{"n_splits": 4, "n_seeds": 2, "recipe": RECIPE} | options
    )


@pytest.fixture(scope="module")
def result():
    return benchmark()


def test_rows_summarise_the_fold_scores(result):
    scores = result.record.scores("mcc")["toy"]
    assert [row["model"] for row in result.rows] == ["hybrid", "control"]
    for row, own in zip(result.rows, scores, strict=True):
        assert set(COLUMNS.split()) <= row.keys()
        assert row["fold_mcc"] == pytest.approx(own.mean(axis=1))
        assert row["mcc_std"] == pytest.approx(own.mean(axis=1).std(ddof=1))
        assert row["mcc_seed_std"] == pytest.approx(own.std(axis=1, ddof=1).mean())
        assert row["mcc_per_kparam"] == pytest.approx(1000 * own.mean() / row["n_parameters"])
        assert row["mcc_mean"] > 0.5
        assert (row["n_samples"], row["n_positives"], row["n_folds"], row["n_seeds"]) == (203, 51, 4, 2)
    # Both last RZs are inert, and so is the first on wire 0, whose ⟨X⟩ and ⟨Y⟩ are 0. 16 is midway to 19.
    assert [(row["n_parameters"], row["n_live_parameters"]) for row in result.rows] == [(19, 16), (13, 13)]
    differences = (scores[0] - scores[1]).mean(axis=1)
    t = differences.mean() / np.sqrt((1 / 4 + 1 / 3) * differences.var(ddof=1))
    assert result.rows[0]["corrected_p"] == pytest.approx(2 * stats.t.sf(abs(t), 3))
    assert result.cross_dataset is None
    assert len(result.to_frame()) == 2
    assert result.verdicts["toy"]["sentence"] in str(result)
    assert (
        json.loads(to_json(result.to_dict()))["verdicts"]["toy"]["outcome"]
        == result.verdicts["toy"]["outcome"]
    )


def test_the_record_names_the_device_and_engine(result):
    [circuit] = result.record.fits[FitKey("toy", "hybrid", 0)].circuits
    assert circuit["device"] == "hqnn.jax"
    assert circuit["engine"] in ("pauli", "statevector", "chain")


def test_one_diverging_fit_leaves_the_others_whole(result, monkeypatch):
    doomed, recipe_of = FitKey("toy", "hybrid", 2, 1), RunSetup.recipe

    def recipe(self, key, settings):
        usual = recipe_of(self, key, settings)
        return replace(usual, lr=1e38) if key == doomed else usual

    monkeypatch.setattr(RunSetup, "recipe", recipe)
    broken = benchmark()
    assert broken.record.fits[doomed].status == "diverged"
    others = {key: fit for key, fit in broken.record.fits.items() if key != doomed}
    assert_same_fits(replace(broken.record, fits=others), result.record)
    assert [row["n_failed"] for row in broken.rows] == [1, 0]
    assert broken.verdicts["toy"]["sentence"].startswith("Unknown: 1 fit failed")
    assert "diverged" in str(broken)


def test_a_sweep_rescores_the_trained_hybrid_and_changes_no_fit(result):
    swept = benchmark(noise_levels=[0.75, 0, 0.1], shot_counts=[4])
    assert_same_fits(swept.record, result.record)
    rows = swept.sweeps["toy"]["noise"]["rows"]
    assert [row["level"] for row in rows] == [0, 0.1, 0.75]
    assert rows[0]["mcc_mean"] == pytest.approx(result.rows[0]["mcc_mean"])
    fit = swept.record.fits[FitKey("toy", "hybrid", 0)]
    np.testing.assert_allclose(fit.swept_logits["noise=0.0"], fit.test_logits, atol=1e-5)
    # Depolarising with p = 3/4 erases the state, so every row gets the same logit.
    assert np.ptp(fit.swept_logits["noise=0.75"]) < 1e-5
    assert rows[2]["mcc_mean"] == 0
    assert len(np.unique(fit.swept_logits["shots=4"].round(4))) <= 5**2
    assert swept.sweeps["toy"]["noise"]["lost_at"] is None


def test_lost_at_is_the_first_level_that_is_no_longer_better():
    hybrid = Condition(HYBRID, recipe=RECIPE, sweeps=[NoiseSweep([0, 0.001, 0.75])])
    weak = experiment(conditions={"hybrid": hybrid, "control": DummyClassifier()}, analysis=Comparison())
    sweep = weak.analysis.read(run(weak)).sweeps["toy"]["noise"]
    assert (sweep["better_noiseless"], sweep["lost_at"]) == (True, 0.75)
    assert sweep["rows"][0]["wilcoxon_p_greater"] == 1 / 2**4


def test_levels_go_by_number_and_not_by_spelling():
    sweeps = [NoiseSweep([0.75, 1e-5]), ShotSweep([10, 100])]
    conditions = {"hybrid": Condition(HYBRID, recipe=RECIPE, sweeps=sweeps), "control": DummyClassifier()}
    found = Comparison().read(run(experiment(conditions=conditions))).sweeps["toy"]
    assert [row["level"] for row in found["noise"]["rows"]] == [1e-5, 0.75]
    assert [row["level"] for row in found["shots"]["rows"]] == [100, 10]


def test_a_sweep_keeps_the_models_own_readout_error():
    noisy = HYBRID.clone(backend=Backend(noise=Noise(0.0, readout_error=(0.1, 0.2))))
    [(variant, level)] = NoiseSweep([0.05]).variants(noisy).values()
    assert (variant.backend.noise.readout_error, level) == ((0.1, 0.2), 0.05)


def test_several_datasets_and_models():
    datasets = {f"table {seed}": table(seed, signal=1.5) for seed in range(6)}
    conditions = {"logistic": LogisticRegression(), "guess": DummyClassifier(), "bayes": GaussianNB()}
    several = experiment(datasets, conditions=conditions, analysis=Comparison())
    result = several.analysis.read(run(several))
    means = np.array([row["mcc_mean"] for row in result.rows]).reshape(6, 3)
    across = result.cross_dataset
    assert across["wilcoxon_p"] == pytest.approx(stats.wilcoxon(means[:, 0], means[:, 1]).pvalue)
    assert (across["n_datasets"], across["n_pairs"], across["rank_biserial"]) == (6, 6, 1)
    assert across["friedman"]["statistic"] == pytest.approx(stats.friedmanchisquare(*means.T).statistic)
    assert across["friedman"]["average_ranks"]["guess"] == 3
    assert [entry["model"] for entry in across["friedman"]["against_control"]] == ["logistic", "bayes"]
    assert {row["wilcoxon_p_holm"] for row in result.rows if row["model"] == "guess"} == {6 * 2 / 2**4}
    first = min(result.verdicts.values(), key=lambda verdict: verdict["corrected_p"])
    assert first["p_value"] == pytest.approx(12 * first["corrected_p"])
    assert "Friedman" in str(result)


@pytest.mark.slow
def test_further_controls_are_trained_and_judged():
    result = benchmark(controls=("matched", "separable", "frozen"), n_seeds=1)
    sizes = {row["model"]: row["n_parameters"] for row in result.rows}
    assert sizes == {"hybrid": 19, "control": 13, "separable": 19, "frozen": 13}
    assert list(result.verdicts["toy"]["further_controls"]) == ["separable", "frozen"]
    assert result.verdicts["toy"]["n_comparisons"] == 3


@pytest.mark.parametrize("rule", ["groups", "times"])
def test_inner_folds_follow_the_rule_of_the_outer_ones(rule):
    marks = np.random.default_rng(0).permutation(800) // 4
    dataset = as_dataset(table(n_rows=800), **{rule: marks})
    splitter = {"splits": ForwardFolds(3)} if rule == "times" else {}
    data = without_fits(experiment({"toy": dataset}, tuning=Tuning(1, {"lr": [0.1]}), **splitter)).datasets[
        "toy"
    ]
    for split in [*data.splits, *(fold for folds in data.inner_splits for fold in folds)]:
        fit, validation, test = (set(marks[rows]) for rows in split)
        assert not (fit & validation or fit & test or validation & test)
        assert rule == "groups" or max(fit) < min(validation) <= max(validation) < min(test)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "wilcoxon", "n_repeats": 2}, "repeated folds"),
        ({"test": "t"}, "Unknown test"),
        ({"alpha": 5}, "alpha"),
        ({"controls": ["mached"]}, "did you mean 'matched'"),
        ({"controls": []}, "at least one control"),
        ({"noise_levels": [2]}, "1"),
        ({"splits": ForwardFolds(3)}, "set them on the splitter"),
        ({"splits": HoldoutFolds(), "n_splits": 10}, "share their test rows"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        benchmark(**options)
