"""A circuit of the user's own, from its file to a verdict, a rerun, a saved model and OpenQASM."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from qiskit import qasm3
from qiskit.quantum_info import SparsePauliOp, Statevector

from hqnn_jax.cli import main
from hqnn_jax.cli.own_circuits import load_circuit
from hqnn_jax.estimators import load_estimator
from hqnn_jax.experiments import load_experiment, load_record
from hqnn_jax.export import to_openqasm

CODE = """
import pennylane as qml
from hqnn_jax.circuits import CircuitFunction

def neurons(x, weights, wires):
    qml.RY(weights[0] * x[0] + weights[1], wires[0])
    qml.CNOT(wires)
    qml.RY(weights[2] * x[1], wires[1])
    qml.RZ(weights[3], wires[1])

mine = CircuitFunction(neurons, n_qubits=2, weight_shape=(4,), readout=["X0", "Z1"])
"""
# The file has the name of a standard module, which must not keep its code from being hashed.
OWN, SHORT = ["--circuit", "code.py:mine"], ["--epochs", "2"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code.py").write_text(CODE)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=90), "kind": rng.choice(["x", "y"], 90)})
    table.assign(label=table["a"] + rng.normal(size=90) > 0.4).to_csv("data.csv", index=False)
    return tmp_path


@pytest.mark.slow
def test_a_comparison_with_every_control_and_sweep_is_recorded_and_rerun(folder, capsys):
    sweeps = ["--noise", "0.05", "--shots", "50", "--controls", "matched,separable,frozen"]
    compare = ["compare", "data.csv", *OWN, *SHORT, *sweeps, "--folds", "2", "--out", "run", "--json"]
    assert main(compare) == 0
    conditions = load_record("run").settings["conditions"]
    assert set(conditions) == {"hybrid", "control", "separable", "frozen"}
    assert main(["report", "run"]) == 0
    capsys.readouterr()
    assert main(["rerun", "run"]) == 2 and "--circuit" in capsys.readouterr().err
    assert main(["rerun", "run", *OWN, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["identical"] is True
    (folder / "code.py").write_text(CODE.replace("qml.RZ", "qml.RX"))
    for command in (compare, ["rerun", "run", *OWN]):
        assert main(command) == 2 and "other code" in capsys.readouterr().err


def test_qiskit_gives_the_saved_models_predictions(capsys):
    def printed(*arguments):
        assert main([*arguments, *OWN]) == 0
        return capsys.readouterr().out

    printed("fit", "data.csv", "--out", "model", "--calibration", "none", *SHORT)
    assert main(["predict", "model", "data.csv"]) == 2 and "--circuit" in capsys.readouterr().err
    predicted = pd.read_csv(io.StringIO(printed("predict", "model", "data.csv"))).iloc[6, -1]
    angles = pd.read_csv(io.StringIO(printed("export", "model", "data.csv", "--angles")))
    estimator = load_estimator("model", custom=[load_circuit(OWN[1])])
    table, head = pd.read_csv("data.csv"), estimator.trained_model_.params["params"]["head"]
    column = list(estimator.classes_).index(estimator.trained_model_.classes[1])
    assert estimator.predict_proba(table)[6, column] == pytest.approx(predicted)
    assert to_openqasm(estimator, table.iloc[6]) == printed("export", "model", "data.csv", "--row", "7")
    for program in (
        qasm3.loads(printed("export", "model", "data.csv", "--row", "7")),
        qasm3.loads(printed("export", "model")).assign_parameters(angles.iloc[6].to_dict()),
    ):
        state = Statevector(program.remove_final_measurements(inplace=False))
        readouts = [state.expectation_value(SparsePauliOp(word)).real for word in ("IZ", "ZI")]
        logit = readouts @ head["kernel"][:, 0] + head["bias"][0]
        assert 1 / (1 + np.exp(-logit)) == pytest.approx(predicted, abs=1e-6)
    for arguments, message in [
        (["data.csv"], "choose one with --row"),
        (["data.csv", "--row", "91"], "at most 90"),
        (["data.csv", "--row", "0"], "at least 1"),
        (["--row", "1"], "need DATA"),
        (["--readout-group", "1"], "readout_group can be at most 0"),
        (["--out", "code.py"], "is an input"),
    ]:
        assert main(["export", "model", *OWN, *arguments]) == 2 and message in capsys.readouterr().err


def test_a_search_varies_the_readout_but_not_the_gates(capsys):
    search = ["search", "data.csv", *OWN, "--dry-run", "--json"]
    assert main([*search, "--readout", "all,Z0Z1"]) == 0
    assert json.loads(capsys.readouterr().out)["grid_size"] == 2
    assert main([*search, "--layers", "1,2"]) == 2 and "cannot vary" in capsys.readouterr().err


def test_an_experiment_file_names_a_circuit_but_never_loads_it(folder, capsys):
    text = '[datasets]\ndata = "data.csv"\n[conditions.own]\nlearner = {{type = "VQC", circuit = "{}"}}'
    (folder / "experiment.toml").write_text(text.format("mine"))
    circuit = load_circuit(OWN[1])
    assert (
        load_experiment("experiment.toml", circuits={"mine": circuit}).conditions["own"].learner.circuit
        is circuit
    )
    (folder / "code.py").write_text("open('ran', 'w').close()")
    (folder / "experiment.toml").write_text(text.format("code.py:mine"))
    assert main(["run", "experiment.toml"]) == 2 and "never imports code" in capsys.readouterr().err
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--circuit", "code.py"], CODE, "FILE.py:NAME"),
        (["--circuit", "absent.py:mine"], CODE, "does not exist"),
        (["--circuit", "code.py:mnie"], CODE, "did you mean 'mine'"),
        (["--circuit", "code.py:neurons"], CODE, "CircuitFunction(neurons,"),
        ([*OWN, "--qubits", "8"], CODE, "leave out --qubits"),
        (OWN, CODE.replace("(4,)", "(3,)"), "line 11: neurons fails"),
        (OWN, "mine = (", "SyntaxError"),
    ],
)
def test_mistakes_are_named(arguments, code, message, folder, capsys):
    (folder / "code.py").write_text(code)
    assert main(["plan", *arguments]) == 2 and message in capsys.readouterr().err


def test_what_the_file_prints_stays_out_of_the_json(folder, capsys):
    talking = CODE.replace("    qml.CNOT", "    print('called')\n    qml.CNOT")
    (folder / "code.py").write_text(talking + "import sys\nsys.stdout.write('loaded')")
    assert main(["plan", *OWN, "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["circuits"] > 0 and "called" in printed.err and "loaded" in printed.err
