import io
import json
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef, r2_score

from hqnn_jax.cli import main
from hqnn_jax.data import TableEncoder
from hqnn_jax.models import MLP
from hqnn_jax.training import TrainedModel, load_model, save_model
from tests.training.samples import rare_classes

SMALL = ["--qubits", "2", "--layers", "1", "--epochs", "15", "--batch-size", "32", "--lr", "0.05"]
MODEL_V1 = Path(__file__).parents[1] / "fixtures" / "model-v1.npz"


def customers(n_rows=240):
    rng = np.random.default_rng(0)
    age, plan = rng.integers(18, 80, n_rows), rng.choice(["007", "basic", "gold"], n_rows)
    leaves = (age - 55) / 8 + (plan == "007") + rng.normal(size=n_rows) > 0.5
    age[::20] = -999
    label = np.where(leaves, "=1+1", "stays")
    return pd.DataFrame({"id": [f"{i:04d}" for i in range(n_rows)], "age": age, "plan": plan, "label": label})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    customers().to_csv(folder / "data.csv", index=False)
    options = ["--drop", "id", "--missing", "-999", "--out", str(folder / "model"), *SMALL]
    assert main(["fit", str(folder / "data.csv"), *options]) == 0
    return folder


@pytest.mark.slow
def test_a_new_process_predicts_identically_from_raw_columns_in_any_order(folder):
    table = customers()
    shuffled = table[["plan", "id", "age"]].rename(columns=str.upper)
    shuffled.to_csv(folder / "new.csv", index=False, sep=";")
    command = "import sys; from hqnn_jax.cli import main; sys.exit(main())"
    arguments = ["predict", str(folder / "model"), str(folder / "new.csv"), "--json"]
    done = subprocess.run([sys.executable, "-c", command, *arguments], capture_output=True, check=True)
    rows = pd.DataFrame(json.loads(done.stdout)["rows"])
    trained, features = load_model(folder / "model"), table.replace(-999, np.nan)
    np.testing.assert_array_equal(rows.iloc[:, 1:], trained.predict_proba(features))
    assert rows["prediction"].tolist() == trained.predict(features).tolist()
    assert (rows["prediction"] == table["label"]).mean() > 0.8
    assert not done.stderr


def test_labels_and_kept_columns_stay_text(folder, capsys):
    path, out = folder / "few.csv", folder / "out.csv"
    path.write_text("@id,age,plan\n0001,79,007\n-5,20,007\n+cmd,20,007\n")
    assert main(["predict", str(folder / "model"), str(path), "--keep", "@id"]) == 0
    printed = capsys.readouterr().out
    table = pd.read_csv(io.StringIO(printed), dtype=str)
    assert list(table) == ["'@id", "prediction", "probability_stays", "probability_=1+1"]
    assert table["'@id"].tolist() == ["0001", "-5", "'+cmd"]
    assert table["prediction"].tolist() == ["'=1+1", "stays", "stays"]
    assert main(["predict", str(folder / "model"), str(path), "--keep", "@id", "--out", str(out)]) == 0
    assert out.read_text() == printed and not capsys.readouterr().out


def test_every_row_is_predicted_and_unseen_categories_are_counted(folder, capsys):
    path = folder / "odd.csv"
    path.write_text("id,age,plan\nNA,30,tin\n,,\nnull,30,lead\n007,-999,GOLD\n")
    assert main(["predict", str(folder / "model"), str(path), "--keep", "id", "--json"]) == 0
    printed = capsys.readouterr()
    rows = pd.DataFrame(json.loads(printed.out)["rows"])
    assert rows["id"].fillna("").tolist() == ["NA", "", "null", "007"]
    assert "'plan', 2 cells hold a category that was unseen" in printed.err and "1 of 4 rows" in printed.err
    trained = load_model(folder / "model")
    for gap in (np.nan, -999):
        features = pd.DataFrame({"age": [30, gap, 30, gap], "plan": ["tin", None, "lead", "gold"]})
        np.testing.assert_array_equal(rows.iloc[:, 2:], trained.predict_proba(features))


def test_a_model_fitted_on_an_array_predicts_every_row_beside_a_kept_column(tmp_path, capsys):
    model, x = MLP((2,)), np.array([[1.0, 2.0]] * 6 + [[6.0, 12.0]])
    trained = TrainedModel(model=model, params=model.init(jax.random.key(0), x), n_features=2)
    save_model(trained, tmp_path / "model")
    pd.DataFrame(x, columns=["a", "b"]).assign(id="x").to_csv(tmp_path / "new.csv", index=False)
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "new.csv"), "--keep", "id"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(table.iloc[:, 2:], trained.predict_proba(x))


def test_a_model_fitted_on_a_frame_keeps_its_units_and_categories(tmp_path, capsys):
    X = pd.DataFrame({"mass": ["1 kg", "2 kg", "3 kg"], "land": pd.Categorical(["NA", "ZA", None])})
    model, encoder = MLP((2,)), TableEncoder().fit(X)
    params = model.init(jax.random.key(0), encoder.transform(X))
    trained = TrainedModel(model=model, params=params, n_features=4, preprocess=(encoder,))
    save_model(trained, tmp_path / "model")
    arguments = ["predict", str(tmp_path / "model"), str(tmp_path / "one row.csv")]
    (tmp_path / "one row.csv").write_text("mass,land\n1 kg,NA\n")
    assert main(arguments) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(table.iloc[:, 1:], trained.predict_proba(X[:1]))
    (tmp_path / "one row.csv").write_text("mass,land\n1 lb,NA\n")
    assert main(arguments) == 2 and "in 'kg'" in capsys.readouterr().err


def test_fit_undoes_smote_in_the_probabilities(tmp_path, capsys):
    x, y, _ = rare_classes(3000)
    table, data, model = pd.DataFrame(x).add_prefix("x"), str(tmp_path / "t.csv"), str(tmp_path / "model")
    table.assign(label=y).to_csv(data, index=False)
    command = ["fit", data, "--out", model, "--oversample", *SMALL]
    assert main([*command, "--calibration", "none"]) != 0 and "always calibrated" in capsys.readouterr().err
    assert main(command) == 0 and "MCC" not in capsys.readouterr().out
    assert load_model(model).predict_proba(table)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_regression_with_json(tmp_path, capsys):
    x = np.random.default_rng(0).normal(size=(200, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "price": 500 + 100 * x[:, 0] + 20 * x[:, 1]})
    data, model = str(tmp_path / "data.csv"), str(tmp_path / "model")
    table.to_csv(data, index=False)
    assert main(["fit", data, "--out", model, "--json", *SMALL, "--epochs", "100"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["task"], facts["threshold"], facts["n_validation_rows"]) == ("regression", None, 40)
    assert not [name for name in facts if "score" in name]
    assert main(["predict", model, data]) == 0
    assert r2_score(table["price"], pd.read_csv(io.StringIO(capsys.readouterr().out))["prediction"]) > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit data.csv --out data.csv", "is an input"),
        ("fit data.csv --out link.csv", "is an input"),
        ("fit data.csv --out absent/model", "does not exist"),
        ("fit data.csv --out .", "is a folder"),
        ("fit data.csv --out new --calibration plat", "did you mean 'platt'"),
        ("predict model data.csv --out model", "is an input"),
        ("predict model data.csv --out ./data.csv", "is an input"),
        ("predict data.csv model", "not written by hqnn_jax"),
        ("predict absent data.csv", "Cannot read the model"),
        ("predict model data.csv", "column 'age'"),
    ],
)
def test_a_mistake_exits_with_2_and_changes_no_file(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    customers().drop(columns="age").to_csv("data.csv", index=False)
    Path("link.csv").symlink_to("data.csv")
    Path("model").write_bytes(MODEL_V1.read_bytes())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_explain_scores_where_the_file_has_labels_and_writes_its_formula(folder, tmp_path, capsys):
    table, trained = customers(), load_model(folder / "model")
    outputs = ["--out", str(tmp_path / "formula.py"), "--report", str(tmp_path / "report")]
    assert main(["explain", str(folder / "model"), str(folder / "data.csv"), "--json", *outputs]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["method"] == "exact" and 1 < found["terms_needed"] <= found["n_terms"]
    assert found["agreement"] >= 0.99 and found["bound"] >= 0 and 0 < found["entanglement"] < 1
    score = matthews_corrcoef(table["label"], trained.predict(table))
    assert found["without_entangling"]["score"] == pytest.approx(score)
    encoded = trained.preprocess[0].transform(table.replace(-999, np.nan))
    logits = runpy.run_path(tmp_path / "formula.py")["logits"](encoded)
    np.testing.assert_allclose(logits, trained.logits(table), atol=1e-4)
    assert "terms kept" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")

    table[["plan", "age"]].rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False, sep=";")
    assert main(["explain", str(folder / "model"), str(tmp_path / "new.csv")]) == 0
    text = capsys.readouterr().out
    assert f"The largest {found['terms_needed']} terms give" in text and "MCC" not in text
