"""`judge`, on scores as other programs write them."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import hqnn_jax as hq
from hqnn_jax.cli import main
from hqnn_jax.reporting import export_tables
from tests.experiments.toys import table

RANDOM = np.random.default_rng(0)
WIDE = pd.DataFrame({"QNN": RANDOM.normal(0.8, 0.02, 10), "MLP": RANDOM.normal(0.7, 0.02, 10)}).round(4)
LONG = WIDE.assign(split=range(10)).melt("split", var_name="model", value_name="score")


def answer(scores, model="QNN", control="MLP", **options):
    [found] = hq.judge(scores, model, control, **{"folds": 10} | options).answers.values()
    return found


@pytest.mark.parametrize("metric", ["mcc", "log_loss"])
def test_the_exported_scores_of_a_record_give_its_answers(metric, tmp_path, capsys):
    tables = {"a": table(0, signal=1.0), "b": table(1)}
    options = {"control": LogisticRegression(), "context": {}, "splits": hq.Folds(4), "max_fits": 64}
    result = hq.decide(tables, ExtraTreesClassifier(5), metric=metric, margin=0.03, **options)
    (tmp_path / "fits.csv").write_text(export_tables(result)["fit_scores"])
    arguments = ["--model", "hybrid", "--control", "control", "--folds", "4", "--margin", "0.03", "--json"]
    assert main(["judge", str(tmp_path / "fits.csv"), *arguments]) == 0
    judged = json.loads(capsys.readouterr().out)
    for name, own in result.answers.items():
        assert own["n_seeds"] > 1
        for key in ("interval", "upper_bound", "p_value", "answer", "outcome", "n_splits", "n_seeds"):
            assert judged["answers"][name][key] == pytest.approx(own[key]), key
    assert judged["leads"][0]["n_tables"] == 2


@pytest.mark.parametrize("seed", range(20))
def test_it_is_never_narrower_than_the_corrected_t_test(seed):
    random = np.random.default_rng(seed)
    count, fraction = random.integers(2, 40), random.uniform(0.05, 0.6)
    scores = pd.DataFrame(random.uniform(size=(count, 2)), columns=["QNN", "MLP"])
    leads = scores["QNN"] - scores["MLP"]
    error = np.sqrt((1 / count + fraction / (1 - fraction)) * leads.var())
    theirs = stats.t.interval(0.95, count - 1, leads.mean(), error)
    ours = answer(scores, folds=None, test_fraction=fraction)["interval"]
    assert np.mean(ours) == pytest.approx(leads.mean()) and 1 <= np.ptp(ours) / np.ptp(theirs) < 2**0.5


def test_every_layout_gives_one_answer(tmp_path):
    expected = answer(WIDE)
    assert expected["answer"] == "yes"
    other = LONG.sample(frac=1, random_state=0).rename(
        columns={"split": "Fold", "model": "METHOD", "score": "auc"}
    )
    text = other.assign(Fold="fold " + other["Fold"].astype(str)).to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "typed.csv").write_text(f"Results of the second try\n\n{text}\n;;\n")
    WIDE.to_csv(tmp_path / "indexed.csv")
    with_others = pd.concat(
        [LONG.assign(seconds=3.5), pd.DataFrame({"model": ["SVM"], "split": [0], "score": [0.5]})]
    )
    for scores in (LONG, with_others, WIDE.assign(fold=range(10)), *tmp_path.iterdir()):
        assert answer(scores, "qnn", "mlp ")["interval"] == pytest.approx(expected["interval"])


def test_the_unit_and_the_direction_of_a_score_change_no_answer():
    expected, errors = answer(WIDE), LONG.assign(score=1000 * (1 - LONG["score"]))
    percent = answer(100 * WIDE)
    assert (percent["margin"], percent["p_value"]) == (2, pytest.approx(expected["p_value"]))
    for found in (
        answer(errors, lower_is_better=True),
        answer(errors.rename(columns={"score": "test_RMSE"})),
    ):
        assert found["answer"] == "yes" and "saved in" in found["sentence"]
        assert found["interval"] == pytest.approx(1000 * np.array(expected["interval"]))
        assert found["margin"] == pytest.approx(20 * (1 - WIDE["MLP"].mean()), rel=0.05)
    assert answer(WIDE, "MLP", "QNN")["outcome"] == "worse"
    assert "no spread" in answer(WIDE.assign(MLP=WIDE["QNN"] - 0.1))["sentence"]


def test_repeats_are_splits_and_seeds_are_averaged():
    repeated = answer(LONG.assign(repeat=LONG["split"] // 5, split=LONG["split"] % 5), folds=5)
    assert repeated["interval"] == pytest.approx(answer(WIDE, folds=5)["interval"])
    seeded = answer(LONG.assign(seed=LONG["split"] // 5, split=LONG["split"] % 5), folds=5)
    assert (seeded["n_splits"], seeded["n_seeds"]) == (5, 2)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (LONG[:-1], {}, "not paired: 'MLP' has no score for split 9"),
        (WIDE.mask(WIDE.iloc[3, 0] == WIDE), {}, "not paired: 'QNN' has no score for split 4"),
        (pd.concat([LONG, LONG[2:3]]), {}, "'QNN' is listed twice for split 2"),
        (LONG.assign(seed=LONG["split"] // 9, split=LONG["split"] % 9), {}, "1 to 2 seeds"),
        (WIDE, {"folds": None}, "give either --folds K or --test-fraction F"),
        (WIDE, {"test_fraction": 0.2}, "give either"),
        (WIDE, {"folds": 3}, "give all 3 folds"),
        (LONG, {"model": "QNM"}, "QNN"),
        (LONG.assign(model=None), {}, "Row 1 has no model"),
        (LONG.drop(columns="split"), {}, "needs a column called split"),
        (LONG.rename(columns={"score": "f1"}).assign(auc=0.5), {}, "name the column with --score"),
        (LONG.assign(score="0.8 ± 0.1"), {}, "is no number"),
        (1000 * WIDE, {}, "give the --margin"),
        (WIDE, {"control": "qnn"}, "name two"),
    ],
)
def test_what_cannot_be_judged_is_refused_with_the_cause(scores, options, message):
    with pytest.raises(hq.InputError, match=message):
        answer(scores, **options)


@pytest.mark.slow
def test_it_loads_no_jax(tmp_path):
    WIDE.to_csv(tmp_path / "scores.csv", index=False)
    arguments = ["judge", str(tmp_path / "scores.csv"), "--model", "QNN", "--control", "MLP", "--folds", "10"]
    code = f"import sys; sys.modules['jax'] = None; from hqnn_jax.cli import main; main({arguments})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("Yes: QNN is better")
