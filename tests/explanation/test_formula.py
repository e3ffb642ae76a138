"""The formula of a trained hybrid, against the model on PennyLane's own simulators."""

import runpy
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pennylane as qml
import pytest
from sklearn.metrics import matthews_corrcoef
from sklearn.preprocessing import QuantileTransformer, StandardScaler

import hqnn_jax as hq
from hqnn_jax.circuits import Backend, Circuit, CircuitFunction, Encoding, Noise
from hqnn_jax.circuits.layers import ENTANGLERS
from hqnn_jax.data import AngleScaler, PCAReducer, TableEncoder
from hqnn_jax.explanation.expansion import expand
from hqnn_jax.explanation.surroundings import Surroundings
from hqnn_jax.export import as_qnode, circuit_inputs, trained_layer
from hqnn_jax.models import MLP, VQC, ParallelHybrid, SerialHybrid, published_shnn
from hqnn_jax.training import TrainedModel

X = np.random.default_rng(0).normal(size=(120, 5))


def at_random(model, width=5, seed=0, spread=0.7, **fields):
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), np.zeros((1, width))))
    random = np.random.default_rng(seed)
    params = jax.tree.map(lambda leaf: (spread * random.normal(size=leaf.shape)).astype("float32"), shapes)
    return TrainedModel(model=model, params=params, n_features=width, **fields)


def on_pennylane(trained, rows, device="default.qubit"):
    head, weights = Surroundings.of(trained).head, trained_layer(trained, 0)
    node = as_qnode(trained, device=device)
    means = np.array([node(row, weights.weights) for row in circuit_inputs(trained, rows)], float)
    return head(means)[:, 0]


def written(explanation, folder):
    (folder / "formula.py").write_text(explanation.to_python(), encoding="utf-8")
    return runpy.run_path(folder / "formula.py")


def expanded(trained, **options):
    return expand(trained_layer(trained, 0), *Surroundings.of(trained).head, **options)


def total(formula, inputs):
    [whole] = formula.partial_sums(inputs, [len(formula)])
    return whole[:, 0]


@pytest.mark.parametrize("entangler", ENTANGLERS)
@pytest.mark.parametrize("encoding", ["angle", "reuploading", "iqp"])
def test_the_written_file_gives_the_logits_of_default_qubit(encoding, entangler, tmp_path):
    from hqnn_jax.explanation import Explanation

    trained = at_random(SerialHybrid(Circuit(3, 2, encoding=encoding, entangler=entangler)))
    explanation = Explanation(trained, expanded(trained), [], 0)
    assert explanation.method == "exact"
    logits = written(explanation, tmp_path)["logits"](X[:6])
    np.testing.assert_allclose(logits, on_pennylane(trained, X[:6]), atol=1e-4)


def squares(x, wires):
    for index, wire in enumerate(wires):
        qml.RY(np.pi * x[index] + 0.3, wire)
        qml.RZ(x[index] ** 2, wire)


def mixed(x, weights, wires):
    qml.RX(weights[0] * x[0] + weights[1], 0)
    qml.CRY(x[1], [0, 1])
    qml.IsingXX(weights[2], [0, 1])


NOISE = Noise(0.03, channel="amplitude_damping", two_qubit_p=0.05, readout_error=(0.02, 0.07))
MODELS = {
    "scales": SerialHybrid(Circuit(3, 2, encoding="reuploading", input_scales=True, readout="neighbours")),
    "published": published_shnn(n_qubits=3),
    "parallel": ParallelHybrid(Circuit(2, 1, readout=["X0 - 0.5 Y1 + 2", "Z0 Z1"]), width=3, frozen=True),
    "two outputs": SerialHybrid(Circuit(2, 1), n_outputs=2),
    "own encoding": SerialHybrid(Circuit(2, 1, encoding=Encoding(squares))),
    "own circuit": SerialHybrid(CircuitFunction(mixed, n_qubits=2, weight_shape=(3,))),
    "noise": SerialHybrid(Circuit(2, 2, readout="neighbours"), backend=Backend("default.mixed", noise=NOISE)),
}


@pytest.mark.parametrize("name", MODELS)
def test_other_models_are_exact_too(name, tmp_path):
    trained = at_random(MODELS[name])
    explanation = hq.explain(trained, X)
    assert explanation.method == "exact" and explanation.curve[-1]["agreement"] == 1
    np.testing.assert_allclose(written(explanation, tmp_path)["logits"](X), trained.logits(X), atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_for_every_truncated_sum(seed):
    random = np.random.default_rng(seed)
    encoding, entangler = ["angle", "reuploading", "iqp"][seed % 3], ENTANGLERS[seed % 4]
    trained = at_random(VQC(Circuit(3, 3, encoding=encoding, entangler=entangler)), width=3, seed=seed)
    inputs = random.uniform(-7, 7, (500, 3))
    exact = total(whole := expanded(trained).largest_first(10**6), inputs)
    np.testing.assert_allclose(exact[:3], on_pennylane(trained, inputs[:3]), atol=1e-4)
    cut_early = [expanded(trained, most=most) for most in (2, 5, 12)]
    assert cut_early[0].dropped > 0.01
    for formula in [
        *cut_early,
        *(each.first(count) for each in (whole, cut_early[-1]) for count in (1, 3, 9)),
    ]:
        assert abs(total(formula, inputs) - exact).max() <= formula.dropped[0] + 1e-9


def test_one_qubit_has_the_closed_form_and_its_bound_is_reached():
    trained = at_random(VQC(Circuit(1, 1, rotation="Y", entangler="hardware_efficient")), width=1)
    params = trained.params["params"]
    turn, weight, bias = (
        float(a.ravel()[0])
        for a in (*params["quantum"].values(), params["head"]["kernel"], params["head"]["bias"])
    )
    explanation = hq.explain(trained, X[:, :1])
    terms = {each["term"]: each["coefficient"] for each in explanation.to_dict()["terms"]}
    assert terms == pytest.approx(
        {"1": bias, "cos(a0)": weight * np.cos(turn), "sin(a0)": -weight * np.sin(turn)}
    )
    assert explanation.curve[1]["bound"] == pytest.approx(
        abs(weight) * min(abs(np.cos(turn)), abs(np.sin(turn)))
    )
    assert explanation.entanglement == pytest.approx(0, abs=1e-5)


def test_terms_needed_entanglement_and_the_score_without_it(tmp_path):
    trained = at_random(SerialHybrid(Circuit(3, 2)), classes=("no", "yes"))
    trained = replace(trained, threshold=float(np.median(trained.predict_proba(X)[:, 1])))
    labels, y = trained.predict(X), np.where(X[:, 0] > 0, "Yes ", "NO")
    explanation = hq.explain(trained, X, y)
    logits, needed = written(explanation, tmp_path)["logits"], explanation.terms_needed
    shares = [
        np.mean(trained.labels(trained.probabilities(logits(X, k))) == labels) for k in (needed - 1, needed)
    ]
    assert shares[0] < 0.99 <= shares[1] == explanation.agreement
    assert 0 < abs(logits(X, needed) - trained.logits(X)).max() <= explanation.bound

    node, purities = as_qnode(trained, device="default.qubit"), []
    for row in circuit_inputs(trained, X):
        gates = qml.workflow.construct_tape(node)(row).operations
        tape = qml.tape.QuantumScript(gates, [qml.purity(wire) for wire in range(3)])
        purities += qml.device("default.qubit").execute(tape)
    assert explanation.entanglement == pytest.approx(2 * (1 - np.mean(purities)), abs=1e-4)

    without = replace(trained, model=SerialHybrid(Circuit(3, 2, separable=True))).predict(X)
    assert explanation.without_entangling == {
        "kept": np.mean(without == labels),
        "metric": "MCC",
        "score": pytest.approx(matthews_corrcoef(X[:, 0] > 0, labels == "yes")),
        "score_without": pytest.approx(matthews_corrcoef(X[:, 0] > 0, without == "yes")),
    }
    assert "does not show that a classical learner would have found it" in explanation.to_text()


def test_a_fit_says_so_and_is_measured_on_other_rows(tmp_path):
    trained = at_random(SerialHybrid(Circuit(2, 1, encoding="amplitude")))
    explanation = hq.explain(trained, X)
    assert (explanation.method, explanation.bound, explanation.n_rows) == ("fit", None, 40)
    assert "is a fit" in explanation.to_python() and "exactly" not in explanation.to_text()
    # The model is a quadratic form in its amplitudes, which the fit should find.
    np.testing.assert_allclose(written(explanation, tmp_path)["logits"](X), trained.logits(X), atol=0.05)
    with pytest.raises(hq.InputError, match="a fit needs 40 rows, not 10"):
        hq.explain(trained, X[:10])


@pytest.mark.parametrize("classes", [(), ("a", "b", "c")])
def test_regression_and_several_classes(classes, tmp_path):
    trained = at_random(SerialHybrid(Circuit(2, 1), n_outputs=len(classes) or 1), classes=classes, spread=1.5)
    trained.params["params"]["head"]["bias"] -= trained.logits(X).mean(axis=0).astype("float32")
    explanation = hq.explain(trained, X, trained.predict(X))
    np.testing.assert_allclose(written(explanation, tmp_path)["logits"](X), trained.logits(X), atol=1e-4)
    assert explanation.without_entangling["score"] == pytest.approx(1) and explanation.agreement >= 0.99


@pytest.mark.parametrize("kind", [VQC, ParallelHybrid])
@pytest.mark.parametrize("later", [[StandardScaler(), PCAReducer(2)], [PCAReducer(2), AngleScaler()]])
def test_the_file_takes_the_first_steps_rows_and_keeps_names_as_text(kind, later, tmp_path):
    names = ['"""\nraise SystemExit #', "{claim}", "a'b\\", "größe", "x"]
    table, steps = pd.DataFrame(X, columns=names), [TableEncoder(), *later]
    rows = table[:40]
    for step in steps:
        rows = step.fit_transform(rows)
    trained = at_random(kind(Circuit(2, 1)), width=2, preprocess=tuple(steps))
    file = written(hq.explain(trained, table), tmp_path)
    assert file["COLUMNS"] == list(steps[0].get_feature_names_out())
    np.testing.assert_allclose(file["logits"](steps[0].transform(table)), trained.logits(table), atol=1e-4)


def test_what_cannot_be_explained_is_refused():
    trained = at_random(SerialHybrid(Circuit(2, 1)))
    with pytest.raises(hq.InputError, match="no quantum layer"):
        hq.explain(at_random(MLP()), X)
    with pytest.raises(hq.InputError, match="holds 2, and the model knows only"):
        hq.explain(trained, X, np.arange(120) % 3)
    with pytest.raises(hq.InputError, match="one label for each row"):
        hq.explain(trained, X, [0, 1])
    steps = StandardScaler().fit(X), QuantileTransformer(n_quantiles=9).fit(X)
    with pytest.raises(hq.InputError, match="QuantileTransformer is not linear"):
        hq.explain(replace(trained, preprocess=steps), X).to_python()


@pytest.mark.slow
def test_a_shallow_circuit_of_64_qubits_is_exact(tmp_path):
    trained = at_random(SerialHybrid(Circuit(64, 2, entangler="brickwork")), spread=0.4)
    explanation = hq.explain(trained, X)
    assert explanation.method == "exact" and 0 < explanation.entanglement < 1
    np.testing.assert_allclose(written(explanation, tmp_path)["logits"](X), trained.logits(X), atol=1e-4)


@pytest.mark.slow
def test_a_deep_circuit_ends_and_is_not_called_exact():
    explanation = hq.explain(at_random(SerialHybrid(Circuit(8, 4, encoding="reuploading"))), X)
    assert explanation.method != "exact" and "exactly" not in explanation.to_text()
