"""Write one zip for each kind of record and saved model, with what the installed release reads from it.

At a release: `python -m tests.promises.write_fixtures tests/fixtures/VERSION [NAME ...]`.
"""

import contextlib
import hashlib
import io
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler

import hqnn_jax as hq
from hqnn_jax import circuits, estimators, experiments, models, training
from hqnn_jax.cli import main
from tests.promises import own_code

SHORT = {"max_epochs": 3, "batch_size": 32}


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % 3 == 0)
    X = (rng.normal(size=(n, 3)) + y[:, None] * [1.5, 1, 0]).round(3)
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=np.where(y, "yes", "no"))


def file(name="t.csv", rows=None):
    (table() if rows is None else rows).to_csv(name, index=False)
    return name


def two_files():
    return {"t": file(), "u": file("u.csv", table(90, 1))}


def hybrid():
    return models.SerialHybrid(circuits.Circuit(2, 1))


def own_hybrid():
    return models.SerialHybrid(circuits.CircuitFunction(own_code.gates, n_qubits=2, weight_shape=(2,)))


def run(datasets, conditions, **options):
    experiment = hq.Experiment(datasets, conditions, **{"splits": hq.Folds(2)} | options)
    hq.run(experiment, "record")


def compare(datasets=None, model=None, **options):
    options = (
        {"recipe": training.Recipe(**SHORT)} | ({} if "splits" in options else {"n_splits": 3}) | options
    )
    hq.run_benchmark(datasets or {"t": file()}, model or hybrid(), record_path="record", **options)


def with_leaks():
    """Row numbers, a repeated ID and copied rows, all of which were plain features and rows."""
    rows = table(100).assign(patient_id=[f"P{k // 2:03}" for k in range(100)])
    rows = pd.concat([rows, rows[:20]], ignore_index=True)
    rows.insert(0, "row", np.arange(len(rows)))
    run({"t": file(rows=rows[["row", "patient_id", "a", "b", "c", "y"]])}, {"linear": LogisticRegression()})


def read_by_old_rules():
    """A column called label, 0 as the rarer class, a code for gaps, and an option without effect."""
    rows = table().assign(y=lambda rows: (rows.y == "no").astype(int), b=lambda rows: rows.b.abs())
    rows.loc[::10, "b"] = -999
    rows.insert(0, "label", np.arange(len(rows)) % 2)
    datasets = {"t": file(rows=rows), "cancer": hq.load_dataset("breast-cancer", skip_rows=1)}
    run(datasets, {"linear": LogisticRegression()})


def misread():
    rows = table().assign(c=["AA", "Aa", "aa"] * 40)
    run({"t": file(rows=rows)}, {"linear": LogisticRegression()})


def regression():
    rows = table().assign(y=lambda rows: (40 * rows.a + rows.b).round(3))
    compare({"t": hq.load_dataset(file(rows=rows), task="regression")})


def one_test_set():
    data = hq.load_dataset(file(), test_file=file("test.csv", table(60, 2)))
    hq.run_benchmark({"t": data}, hybrid(), recipe=training.Recipe(**SHORT), n_seeds=2, record_path="record")


def fit_command(*options):
    rows = table().assign(c=lambda rows: np.where(rows.c > 0, "high", "low"))
    assert main(["fit", file(rows=rows), "--out", "model.npz", "--epochs", "3", *options]) == 0
    return training.load_model("model.npz"), rows.drop(columns="y")


def trained(model, **options):
    X, y = table().drop(columns="y"), (table().y == "yes").to_numpy(int)
    parts = (X.to_numpy()[:90], y[:90]), (X.to_numpy()[90:], y[90:])
    return training.train_model(model, training.Recipe(**SHORT), jax.random.key(0), *parts, **options), X


def fitted(estimator, target="y"):
    X = table().drop(columns=["y", target])
    return estimator.fit(X, table()[target]), X


ONE_CIRCUIT = {"n_qubits": 2, "n_layers": 1, "max_epochs": 3}
RECORDS = {
    "overview": lambda: run(
        {"t": file()},
        {"default-recipe": models.MLP((3,)), "linear": hq.Condition(LogisticRegression(), oversample=False)},
    ),
    "overview-leaks": with_leaks,
    "overview-reading": read_by_old_rules,
    "overview-misread": misread,
    "overview-own-code": lambda: run(
        {"t": file()},
        {
            "module": hq.Condition(own_code.Wide(), recipe=training.Recipe(**SHORT)),
            "encoding": hq.Condition(
                models.SerialHybrid(circuits.Circuit(2, 1, encoding=own_code.encoding)),
                recipe=training.Recipe(**SHORT),
            ),
        },
    ),
    "comparison": lambda: compare(two_files(), n_repeats=2, noise_levels=[0.05], shot_counts=[64]),
    "comparison-tuned": lambda: compare(
        n_splits=2, tuning=hq.Tuning(2, {"lr": [0.01, 0.1]}, inner_folds=2), oversample=False
    ),
    "comparison-wilcoxon": lambda: compare(test="wilcoxon", n_splits=6, controls=["matched", "separable"]),
    "comparison-metric": lambda: compare(metric="pr_auc", share_compiled_code=True),
    "comparison-regression": regression,
    "comparison-one-test-set": one_test_set,
    "kernel": lambda: hq.run_benchmark(
        {"t": file()},
        estimators.QuantumKernelClassifier(),
        n_splits=2,
        tuning=hq.Tuning(2, {"hybrid": {"C": [1.0, 4.0]}, "control": {"C": [1.0, 4.0]}}, inner_folds=2),
        record_path="record",
    ),
    "decide": lambda: hq.decide(
        two_files(), hybrid(), splits=hq.Folds(4), max_fits=32, recipe={"max_epochs": 3}, record_path="record"
    ),
    "decide-estimators": lambda: hq.decide(
        {"t": file()},
        LogisticRegression(),
        control=LogisticRegression(C=0.01),
        context={"bayes": GaussianNB()},
        metric="brier",
        splits=hq.Folds(4),
        max_fits=16,
        record_path="record",
    ),
    "baseline": lambda: hq.baseline(
        file(),
        model=hybrid(),
        cv=3,
        include=["logistic_regression", "random_forest"],
        recipe=training.Recipe(**SHORT),
        record_path="record",
    ),
    "search": lambda: hq.search(
        file(),
        cv=2,
        recipe=training.Recipe(**SHORT),
        prune="untrainable",
        n_qubits=[1, 2],
        n_layers=1,
        lr=[0.01, 0.1],
        record_path="record",
    ),
    "fraud": lambda: experiments.fraud_study(
        file(rows=table(200)),
        hybrid(),
        n_components=2,
        n_splits=2,
        recipe=training.Recipe(**SHORT),
        record_path="record",
    ),
    "reducers": lambda: experiments.reducer_study(
        file(),
        reducers=["pca", "rf-importance"],
        n_qubits=2,
        sweep_qubits=[2],
        exploratory_qubits=[3],
        exploratory_splits=1,
        n_splits=3,
        n_repeats=2,
        n_trees=5,
        recipe=training.Recipe(**SHORT),
        record_path="record",
    ),
    "suite": lambda: experiments.suite_study(
        ["ecoli", "glass"], models=["hybrid"], max_fits=20, record_path="record"
    ),
}
MODELS = {
    "model-trained": lambda: trained(hybrid(), preprocess=StandardScaler(), calibration="platt"),
    "model-oversampled": lambda: trained(models.MLP((3,)), oversample=True),
    "model-own-circuit": lambda: trained(own_hybrid()),
    "model-own-module": lambda: trained(own_code.Wide()),
    "model-classifier": lambda: fitted(estimators.HybridClassifierEstimator(**ONE_CIRCUIT)),
    "model-regressor": lambda: fitted(estimators.HybridRegressorEstimator(**ONE_CIRCUIT), "a"),
    "model-kernel": lambda: fitted(estimators.QuantumKernelClassifier()),
    "model-command": lambda: fit_command("--qubits", "2", "--layers", "1"),
}


def digest_of_predictions(record):
    digest = hashlib.sha256()
    for key in sorted(record.fits, key=repr):
        fit = record.fits[key]
        outputs = fit.test_logits, fit.validation_logits, fit.threshold, *fit.swept_logits.values()
        digest.update(repr(tuple(key)).encode() + np.hstack(outputs).astype("<f8").tobytes())
    return digest.hexdigest()


def read_record():
    record = hq.load_record("record")
    regression = all(data.task == "regression" for data in record.datasets.values())
    metrics = ["r2"] if regression else ["mcc", "pr_auc", "brier"]
    return {
        "n_fits": len(record.fits),
        "predictions": digest_of_predictions(record),
        "scores": {m: {name: s.tolist() for name, s in record.scores(m).items()} for m in metrics},
        "text": str(experiments.read_result(record)),
    }


def read_model(model, rows):
    if not Path("model.npz").exists():
        training.save_model(model, "model.npz")
    rows[:12].to_csv("rows.csv", index=False)
    by_name = hasattr(model, "get_params") or Path("t.csv").exists()
    X = rows[:12] if by_name else rows[:12].to_numpy()
    expected = {"by_name": by_name, "predict": np.asarray(model.predict(X)).tolist()}
    if not isinstance(model, estimators.HybridRegressorEstimator):
        expected["predict_proba"] = np.asarray(model.predict_proba(X)).tolist()
    return expected


def write(name, archive):
    # A fixed folder, since a record of version 1 holds the path of its data.
    folder = Path(tempfile.gettempdir(), "study")
    folder.mkdir()
    try:
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
            made = (RECORDS | MODELS)[name]()
            expected = read_record() if name in RECORDS else read_model(*made)
            Path("expected.json").write_text(json.dumps(expected))
            with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as packed:
                for path in sorted(Path().rglob("[!.]*.*")):
                    packed.write(path)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir(exist_ok=True)
    for name in sys.argv[2:] or [*RECORDS, *MODELS]:
        write(name, target / f"{name}.zip")
        print(name, flush=True)
