import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import hqnn_jax as hq
from hqnn_jax.cli import main
from hqnn_jax.data import as_dataset
from hqnn_jax.experiments import Comparison, FitKey, FitRecord, read_result, suite_study
from hqnn_jax.experiments.designs import suite
from hqnn_jax.experiments.designs.rounds import carry_out
from hqnn_jax.experiments.spec.experiment import tuning_trials
from hqnn_jax.reporting import plot_differences
from tests.experiments.designs.learners import NoisyColumn, table

TABLES = {f"t{seed}": as_dataset(table(seed)) for seed in range(8)}
LEARNERS = {"hybrid": NoisyColumn(0), "control": NoisyColumn(1), "reuploading": NoisyColumn(3)}


@pytest.fixture(scope="module")
def result():
    pairs = {"hybrid": "control", "reuploading": "control"}
    analysis = Comparison(pairs=pairs, context=True, share_alpha=False, passes=5)
    whole = hq.Experiment(TABLES, LEARNERS, splits=hq.Folds(4, repeats=5), analysis=analysis)
    return carry_out(whole, None, 1, None, max_fits=64)


@pytest.mark.parametrize("model", ["hybrid", "reuploading"])
def test_an_answer_is_that_of_decide_on_the_table_alone(result, model):
    options = {"control": LEARNERS["control"], "context": {}, "splits": hq.Folds(4), "max_fits": 64}
    alone = hq.decide({"t3": TABLES["t3"]}, LEARNERS[model], **options).answers["t3"]
    by_name = dict.fromkeys(["sentence", "chosen"])
    assert result.answers[model]["t3"] | by_name == alone | by_name


def test_the_tests_across_tables_are_scipys(result):
    leads = [
        [answer["mean_difference"] for answer in answers.values()] for answers in result.answers.values()
    ]
    p_values = multipletests([stats.wilcoxon(each).pvalue for each in leads], method="holm")[1]
    for row, each, p_value in zip(result.leads, leads, p_values, strict=True):
        assert row["p_value"] == pytest.approx(p_value)
        assert row["interval"] == pytest.approx(list(stats.ttest_1samp(each, 0).confidence_interval()))
    assert [row["outcome"] for row in result.leads] == ["better", "worse"]
    means = np.reshape([row["mcc_mean"] for row in result.rows], (8, 3))
    ranks = stats.rankdata(-means, axis=1).mean(axis=0)
    assert list(result.ranks["average_ranks"].values()) == pytest.approx(ranks)


def test_the_counts_are_of_the_answers(result):
    for model, answers in result.answers.items():
        words = [answer["answer"] for answer in answers.values()]
        assert [result.counts[model][word] for word in ("yes", "no")] == [
            words.count("yes"),
            words.count("no"),
        ]
    assert result.counts["hybrid"]["yes"] > 0 and result.counts["reuploading"]["worse"] > 0
    options = {"control": LEARNERS["control"], "context": {}, "splits": hq.Folds(4), "max_fits": 64}
    shared = hq.decide(TABLES, LEARNERS["hybrid"], **options).answers.values()
    assert result.counts["hybrid"]["yes_at_shared_alpha"] == sum(each["answer"] == "yes" for each in shared)


def test_a_table_with_a_failed_fit_is_left_out_of_the_tests_across_tables(result):
    fits = {**result.record.fits, FitKey("t0", "hybrid", 0): FitRecord("error", 0, "it broke")}
    broken = read_result(replace(result.record, fits=fits))
    assert [row["n_tables"] for row in broken.leads] == [7, 8] and broken.ranks["n_tables"] == 7
    assert broken.answers["hybrid"]["t0"]["answer"] == "unknown" and "it broke" in str(broken)


def test_the_forest_plot_has_a_panel_for_each_model(result):
    panels = plot_differences(result).axes
    assert [axes.get_title() for axes in panels] == ["hybrid over control", "reuploading over control"]
    assert [text.get_text() for text in panels[0].get_yticklabels()] == [*TABLES, "all tables"]
    assert list(panels[1].lines[0].get_xdata()) == result.answers["reuploading"]["t0"]["interval"]


def test_every_side_has_twelve_distinct_trials(monkeypatch):
    monkeypatch.setattr(suite, "carry_out", lambda experiment, *_: experiment)
    models = ["hybrid", "kernel", "features", "reuploading"]
    experiment = suite_study(["ecoli"], models=models, controls=["catboost"])
    trials = tuning_trials(experiment)
    assert list(experiment.analysis.pairs) == models and "catboost" in trials
    assert {name: len(set(map(repr, own))) for name, own in trials.items()} == dict.fromkeys(
        experiment.conditions, 12
    )


@pytest.mark.slow
def test_the_command_runs_on_real_tables_and_keeps_copies_together(tmp_path, capsys):
    options = ["--tables", "Glass", "--models", "kernel", "--max-fits", "20", "--out", str(tmp_path)]
    assert main(["study", "suite", *options, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [row["model"] for row in found["rows"]] == [
        "kernel",
        "rbf",
        "logistic_regression",
        "boosted_trees",
    ]
    assert min(row["mcc_mean"] for row in found["rows"]) > 0.6
    record = hq.load_record(tmp_path)
    assert read_result(record).counts == found["counts"]
    glass = hq.load_dataset(**record.datasets["glass"].source)
    copies = np.flatnonzero(glass.X.duplicated(keep=False))
    assert len(copies) == 2 and glass.content_sha256 == record.datasets["glass"].content_sha256
    assert all(
        len(set(np.isin(copies, part))) == 1 for split in record.datasets["glass"].splits for part in split
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": ["iris"]}, "Unknown table"),
        ({"models": []}, "at least one"),
        ({"controls": ["frozen"]}, "Unknown control"),
        ({"max_fits": 5}, "first round"),
    ],
)
def test_bad_settings_are_refused_before_a_folder_is_made(options, message, tmp_path):
    with pytest.raises(hq.InputError, match=message):
        suite_study(**{"tables": ["ecoli"], **options}, record_path=tmp_path / "run")
    assert not (tmp_path / "run").exists()
