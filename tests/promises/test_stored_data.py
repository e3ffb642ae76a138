"""The model in these fixtures was fitted, and its predictions printed, by the released command line."""

import io
from pathlib import Path

import pandas as pd

from hqnn_jax.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "command-line-model-v1"


def test_a_model_that_the_released_command_saved_predicts_the_same(capsys):
    files = [str(FIXTURES / name) for name in ("model.npz", "rows.csv")]
    assert main(["predict", *files, "--decimal", ",", "--keep", "id"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(printed, pd.read_csv(FIXTURES / "predictions.csv"), rtol=0, atol=1e-5)
