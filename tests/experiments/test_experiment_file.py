import numpy as np
import pytest

from hqnn_jax import Folds, InputError, Tuning
from hqnn_jax.circuits import Circuit
from hqnn_jax.experiments import Comparison, MatchedControl, NoiseSweep, load_experiment
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe
from tests.experiments.toys import table

FILE = """
n_seeds = 2
recipe = { max_epochs = 5 }
splits = { n_splits = 4, repeats = 2 }
analysis = { margin = 0.05 }
tuning = { n_trials = 2, search_spaces = { lr = [0.01, 0.1] } }

[datasets.toy]
source = "toy.csv"
target = "LABEL"

[conditions.hybrid]
learner = { type = "SerialHybrid", circuit = { n_qubits = 2, n_layers = 1 } }
preprocess = [{ type = "RobustScaler" }, { type = "PCA", n_components = 2 }]
recipe = { lr = 0.05 }
sweeps = [{ type = "NoiseSweep", levels = [0.1] }]

[conditions.control]
matched_to = "hybrid"

[conditions.forest]
learner = "RandomForestClassifier"
"""


def load(folder, text):
    np.savetxt(
        folder / "toy.csv", np.column_stack(table()), delimiter=",", header="a,b,c,d,label", comments=""
    )
    (folder / "experiment.toml").write_bytes(text.encode())
    return load_experiment(folder / "experiment.toml")


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")], ids=["clean", "notepad"])
def test_a_file_gives_the_experiment_that_it_describes(tmp_path, text):
    experiment = load(tmp_path, text)
    hybrid, control, forest = experiment.conditions.values()
    assert hybrid.learner == SerialHybrid(Circuit(2, 1))
    assert hybrid.sweeps == (NoiseSweep([0.1]),)
    assert hybrid.recipe == control.recipe == Recipe(max_epochs=5, lr=0.05)
    assert (control.learner, control.sweeps) == (MatchedControl(hybrid.learner), ())
    assert control.preprocess is hybrid.preprocess
    assert forest.recipe == Recipe(max_epochs=5)
    assert (experiment.splits, experiment.n_seeds) == (Folds(4, repeats=2), 2)
    assert (experiment.analysis, experiment.tuning) == (
        Comparison(margin=0.05),
        Tuning(2, {"lr": [0.01, 0.1]}),
    )
    assert experiment.datasets["toy"].n_positives == 51


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_seeds", "n_seed", "did you mean 'n_seeds'"),
        ("n_qubits", "qubits", "conditions.hybrid.learner.circuit 'qubits'; did you mean 'n_qubits'"),
        ('"SerialHybrid"', '"os.system"', "Unknown type"),
        ('matched_to = "hybrid"', 'matched_to = "forest"', "earlier condition"),
        ("n_splits = 4", 'n_splits = "four"', "In splits"),
        ("toy.csv", "absent.csv", "absent.csv"),
        ("[datasets.toy]", "[datasets.toy", "not valid TOML"),
        pytest.param("n_splits = 4", "n_splits = " + "[" * 5000 + "]" * 5000, "30 deep", id="deep lists"),
        pytest.param("n_splits = 4", "n_splits" + ".a" * 1500 + " = 4", "30 deep", id="deep keys"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, FILE.replace(old, new))
