import functools
import re

import jax
import numpy as np
import pennylane as qml
import pytest
from sklearn.linear_model import LogisticRegression

import hqnn_jax as hq
from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.circuit import operations
from hqnn_jax.circuits.layers import ENTANGLERS
from hqnn_jax.circuits.observables import as_operator
from hqnn_jax.data import as_dataset
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.experiments import Comparison, read_result
from hqnn_jax.models import MLP, VQC, ParallelHybrid, SerialHybrid, frozen_control, published_shnn
from hqnn_jax.reporting.learner_text import Glossary
from hqnn_jax.reporting.methods import methods
from hqnn_jax.reporting.paper import REFERENCES, paper
from tests.experiments.designs.learners import decide
from tests.experiments.toys import HYBRID, RECIPE, table
from tests.reporting import methods_reader as reader
from tests.reporting.samples import comparison, several_datasets
from tests.reporting.test_paper import by_an_error

TWO = [
    HYBRID,
    SerialHybrid(Circuit(2, 1, rotation="Y", entangler="hardware_efficient", readout="neighbours")),
]


def described(model, n_outputs=1):
    glossary = Glossary()
    return glossary.learner(model, n_outputs, ()), " ".join(glossary.definitions())


@functools.cache
def choosing():
    recipe = vars(RECIPE) | {"lr": [0.05, 0.01]}
    return hq.decide({"toy": table()}, TWO, splits=hq.Folds(4), max_fits=16, recipe=recipe)


def curve(**options):
    return hq.curve({"toy": table()}, HYBRID, splits=hq.Folds(3), n_seeds=1, recipe=RECIPE, **options)


@pytest.mark.parametrize("entangler", ENTANGLERS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"encoding": "reuploading", "rotation": "Y", "readout": "neighbours"},
        {"encoding": "iqp", "readout": "first"},
    ],
)
@pytest.mark.parametrize("n_qubits", [1, 2, 5])
def test_a_circuit_built_from_its_words_has_the_same_matrix_and_readouts(n_qubits, settings, entangler):
    circuit, rng = Circuit(n_qubits, 3, entangler=entangler, **settings), np.random.default_rng(0)
    x, weights = rng.normal(size=n_qubits), rng.normal(size=circuit.weight_shape)
    words, wires = reader.circuits(described(VQC(circuit))[1])[1], range(n_qubits)
    left = iter(weights.flat)
    read, real = reader.gates(words, x, left), operations(circuit, [x] * circuit.n_uploads, weights)
    assert next(left, None) is None
    np.testing.assert_allclose(
        *(qml.matrix(qml.tape.QuantumScript(ops), wires) for ops in (read, real)), atol=1e-6
    )
    for own, given in zip(reader.observables(words), map(as_operator, circuit.observables), strict=True):
        np.testing.assert_allclose(qml.matrix(own, wires), qml.matrix(given, wires))


@pytest.mark.parametrize(
    "model",
    [
        published_shnn(dropout=0.1),
        ParallelHybrid(Circuit(3, encoding="reuploading", input_scales=True), width=5, n_outputs=3),
        frozen_control(HYBRID),
        VQC(Circuit(4, 1, separable=True)),
        MLP((5, 2), activation="relu"),
    ],
)
def test_a_network_built_from_its_words_has_as_many_parameters(model):
    layers, definitions = described(model)
    parameters = jax.eval_shape(model.init, jax.random.key(0), np.ones((1, 4)))["params"]
    assert reader.count_parameters(definitions, 4, layers) == sum(
        each.size for each in jax.tree.leaves(parameters)
    )


@pytest.mark.parametrize(
    "result",
    [
        comparison,
        choosing,
        pytest.param(functools.partial(curve, over="params", sizes=[2, 3]), marks=pytest.mark.slow),
        pytest.param(functools.partial(curve, over="rows", sizes=[60, 120]), marks=pytest.mark.slow),
    ],
)
def test_every_network_of_a_record_can_be_built_from_the_methods(result):
    text, record, checked = methods(found := result()), found.record, set()
    for key, fit in record.fits.items():
        if fit.epochs:
            n_inputs, networks = reader.networks(text, key.condition)
            sizes = [trial["n_parameters"] for trial in fit.choice.get("trials", [vars(fit)])]
            each = len(sizes) // len(networks)
            assert [reader.count_parameters(text, n_inputs, layers) for layers in networks] == sizes[::each]
            checked.add(key.condition)
    assert len(checked) >= 2


def test_the_methods_say_what_ran_and_cite_only_that():
    text = methods(comparison())
    for fact in (
        "203 rows, 51 of them positive",
        "stratified 4-fold",
        "2 seeds",
        "About 20% of a split's training rows",
        "dense(2), π/2 × tanh, circuit 1, dense(1)",
        "rate of 0.05",
        "best loss on the validation rows",
        "depolarizing noise on each qubit of each gate, at a strength of 0.05 and 0.3",
    ):
        assert fact in text
    cited = {work.split()[0] for work in REFERENCES if work in text}
    assert cited == {"Kingma", "Matthews", "Nadeau", "Bergholm", "Pedregosa"}
    assert paper(comparison(), {}).count(r"\bibitem") == len(cited)
    assert "Wilcoxon 1945" in methods(Comparison(test="wilcoxon").read(comparison().record))
    assert not re.search("SMOTE|Adam|threshold|stratified|ircuit", methods(by_an_error()))
    assert "Holm 1979" in methods(several_datasets()) and "in rounds" in methods(decide())


def test_a_setting_that_was_chosen_is_given_as_its_list_only():
    text = methods(choosing())
    assert "learning rate of" not in text
    assert "the weight decay times 0.2, 1.5, 10.0 with lr of 0.05, 0.01 with those models" in text


def test_noise_and_shots_are_given_with_their_levels():
    noise = Noise(0.002, channel="amplitude_damping", two_qubit_p=0.02, readout_error=(0.01, 0.03))
    layers = described(HYBRID.clone(backend=Backend(noise=noise, shots=500)))[0]
    assert re.findall(r"0\.\d+|\d+ shots", layers) == ["0.002", "0.02", "0.01", "0.03", "500 shots"]
    assert "amplitude damping noise on each qubit of each gate" in layers


def test_a_kernel_is_given_with_its_gates_its_reduction_and_its_grid():
    kernel = QuantumKernelClassifier("angle", kernel="projected", n_qubits=2, gamma=0.5, repeats=2)
    tuning = hq.Tuning(2, {name: {"C": [1, 10]} for name in ("hybrid", "control")})
    text = methods(hq.run_benchmark({"toy": table()}, kernel, n_splits=3, tuning=tuning))
    for fact in (
        "exp(−0.5 d²)",
        "RX on each qubit",
        "applied 2 times",
        "over 2 qubits",
        "at most 2 principal",
    ):
        assert fact in text
    assert "hybrid and control were C of 1, 10" in text and "C is" not in text


def test_it_says_what_was_kept_together_and_names_code_of_the_users():
    X, y = table()
    data = as_dataset((np.vstack([X, X[:50]]), np.append(y, y[:50])))
    experiment = hq.Experiment({"toy": data}, {"linear": LogisticRegression(C=3)})
    text = methods(read_result(hq.run(experiment)))
    assert "The copies of a row stayed on one side" in text and "LogisticRegression(C=3)" in text
    assert "NoisyColumn(column=1, noise=0.5)" in methods(decide())
