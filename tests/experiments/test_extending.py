"""An analysis and a control that the package does not know, through public names alone."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import f1_score

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments import Analysis, Contrast, Outcome, Result, Table, read_result
from hqnn_jax.findings import Finding
from hqnn_jax.models import SerialHybrid
from hqnn_jax.reporting import export_tables, plot_differences, plot_fold_scores, write_report
from hqnn_jax.training import Recipe

HYBRID = SerialHybrid(Circuit(2, 1))
RECIPE = Recipe(lr=0.05, batch_size=32, max_epochs=3)
Y = (np.arange(120) % 4 == 0).astype(int)
DATA = {"toy": (np.random.default_rng(0).normal(size=(120, 4)) + np.outer(Y, [2, -1, 0, 0]), Y)}


class Cosines(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x, train=False):
        return nn.Dense(1)(jnp.cos(nn.Dense(self.width)(x)))[:, 0]


def cosine_control(hybrid):
    return Cosines(hybrid.circuit.n_qubits)


@dataclass(frozen=True, eq=False, repr=False)
class NeverBehindResult(Result):
    title = "Never behind"

    holds: bool

    def tables(self):
        return [Table("leads", "Leads by fold", self.rows, {"fold": "fold", "lead": "lead in F1"})]

    def sentences(self):
        return [f"The answer rests on {len(self.rows)} folds."]

    def outcomes(self):
        return [Outcome("yes", "on <every> fold", like="better") if self.holds else Outcome("no", "one fold")]

    def contrasts(self):
        leads = [row["lead"] for row in self.rows]
        return [Contrast("toy", "hybrid", "cosines", np.mean(leads), [min(leads), max(leads)], 0.75, "yes")]

    def findings(self):
        return [("design", Finding("FEW_FOLDS", "warning", "Three folds are few."))]

    def metric_for(self, dataset):
        return "f1"


@dataclass(frozen=True)
class NeverBehind(Analysis):
    slack: float = 0.0

    def check(self, experiment):
        if len(experiment.conditions) != 2:
            raise hq.InputError("This takes two conditions.")

    def read(self, record):
        own, rival = record.scores("f1")["toy"][:, :, 0]
        rows = [{"fold": fold, "lead": float(lead)} for fold, lead in enumerate(own - rival)]
        return NeverBehindResult(record, rows, all(own - rival >= -self.slack))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    learners = {"hybrid": HYBRID, "cosines": cosine_control(HYBRID)}
    conditions = {name: hq.Condition(learner, recipe=RECIPE) for name, learner in learners.items()}
    path = tmp_path_factory.mktemp("own") / "record"
    hq.run(hq.Experiment(DATA, conditions, splits=hq.Folds(3), analysis=NeverBehind(slack=1.0)), path)
    return path


@pytest.fixture(scope="module")
def result(folder):
    return read_result(hq.load_record(folder), custom=[NeverBehind])


def test_the_reloaded_result_has_the_leads_that_scikit_learn_finds(result):
    def f1(condition):
        fits = result.record.fits_of("toy", condition)
        assert [fit.status for fit in fits.values()] == ["ok"] * 3
        tested = [Y[split.test] for split in result.record.datasets["toy"].splits]
        return [
            f1_score(tested[key.split], nn.sigmoid(fit.test_logits) >= fit.threshold)
            for key, fit in sorted(fits.items())
        ]

    rows = csv.DictReader(export_tables(result)["leads"].splitlines())
    np.testing.assert_allclose([float(row["lead"]) for row in rows], np.subtract(f1("hybrid"), f1("cosines")))
    assert "Leads by fold" in str(result) and str(result).endswith("The answer rests on 3 folds.")


def test_the_report_shows_all_that_the_result_says_of_itself(result, tmp_path):
    page = write_report(result, tmp_path).read_text("utf-8")
    assert "<title>Never behind: toy" in page
    assert '<strong class="better">yes</strong> <span>on &lt;every&gt; fold</span>' in page
    for text in ("rests on 3 folds", "FEW_FOLDS", "over cosines", "Cosines(width=2)"):
        assert text in page
    assert (tmp_path / "leads.tex").exists()
    assert [text.get_text() for text in plot_differences(result).axes[0].texts] == ["yes"]
    assert plot_fold_scores(result).axes[0].get_xlabel() == "test F1"


def test_the_record_runs_again_and_never_imports_the_classes(folder, result):
    assert hq.rerun_benchmark(folder, DATA, custom=[NeverBehind, Cosines]).rows == result.rows
    with pytest.raises(hq.InputError, match=r"custom=\[NeverBehind\]"):
        read_result(hq.load_record(folder))


def test_the_analysis_may_refuse_an_experiment():
    with pytest.raises(hq.InputError, match="two conditions"):
        hq.Experiment(DATA, {"hybrid": HYBRID}, analysis=NeverBehind())


def test_the_control_also_fits_the_usual_comparison(result, tmp_path):
    controls = {"cosines": cosine_control}
    hq.run_benchmark(DATA, HYBRID, n_splits=3, recipe=RECIPE, controls=controls, record_path=tmp_path)
    record = hq.load_record(tmp_path)
    np.testing.assert_array_equal(record.scores()["toy"], result.record.scores()["toy"])
    assert [outcome.about for outcome in read_result(record).outcomes()] == ["hybrid against cosines on toy"]


def test_no_table_can_take_the_file_of_another_or_leave_the_folder(result):
    class Twice(Result):
        def tables(self):
            return result.tables() * 2

    with pytest.raises(hq.InputError, match="a name of its own"):
        export_tables(Twice(result.record, []))
    with pytest.raises(hq.InputError, match="letters, digits"):
        Table("../scores", "Scores", [], {})


@pytest.mark.parametrize("package", ["reporting", "cli"])
def test_no_kind_of_result_is_named_where_results_are_shown(package):
    kinds = re.compile("|".join(kind.__name__ + r"\b" for kind in Result.__subclasses__()))
    files = list((Path(hq.__file__).parent / package).rglob("*.py"))
    assert files and [path.name for path in files if kinds.search(path.read_text("utf-8"))] == []
