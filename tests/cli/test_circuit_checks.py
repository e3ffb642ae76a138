import json

import numpy as np
import pytest

from hqnn_jax.cli import main
from hqnn_jax.diagnostics import agreement

SMALL = ["selfcheck", "--qubits", "2", "--layers", "1", "--route", "pauli", "--route", "statevector"]


def test_plan_as_json(capsys):
    options = ["--samples", "10", "--steps", "36", "--shots", "100", "--seconds-per-circuit", "10"]
    assert main(["plan", *options, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["circuits"], found["shots"], found["hours"]) == (113 * 360, 113 * 36_000, 113)
    assert found["alternatives"][0]["method"] == "hadamard"


def test_plan_as_text(capsys):
    assert main(["plan", "--model", "shnn", "--samples", "1"]) == 0
    assert "1 forward + 72 for weights + 16 for inputs" in capsys.readouterr().out


def test_selfcheck_passes(capsys):
    assert main([*SMALL, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["agree"], len(found["routes"]), found["findings"]) == (True, 2, [])


def test_selfcheck_fails_when_routes_disagree(capsys, monkeypatch):
    values = iter([np.zeros(3), np.ones(3)])
    monkeypatch.setattr(agreement, "_values_and_gradients", lambda *arguments: next(values))
    assert main(SMALL) == 1
    assert "ROUTES_DISAGREE" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["plan", "--method", "shift"], ["plan", "--steps", "0"], ["selfcheck", "--noise", "2"]]
)
def test_a_mistake_exits_with_2(arguments, capsys):
    assert main(arguments) == 2
    assert capsys.readouterr().err.startswith("error: ")
