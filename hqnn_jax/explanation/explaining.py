"""From a trained hybrid and some rows to its formula, their agreement, and the entanglement of its states."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.circuit import loads_amplitudes
from hqnn_jax.circuits.execution import readouts
from hqnn_jax.circuits.inert import probe
from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.labels import as_class_codes
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.explanation import fitting
from hqnn_jax.explanation.expansion import expand
from hqnn_jax.explanation.formula import Angle, Formula
from hqnn_jax.explanation.result import Explanation, Point
from hqnn_jax.explanation.surroundings import Surroundings
from hqnn_jax.export import TrainedLayer, layer_inputs, trained_layer
from hqnn_jax.records.scores import get_metric, primary_metric
from hqnn_jax.training import TrainedModel
from hqnn_jax.training.model import class_codes, in_own_precision, prepared_rows

MOST_TERMS, MOST_ROWS = 10_000, 20_000
_MOST_STATES, _LEAST_ROWS_TO_FIT = 256, 40
# Up to so many terms, every count is measured.
_EVERY_COUNT = 200


def explain(model: Any, X: Any, y: Any = None, *, seed: int = 0) -> Explanation:
    """Write a trained hybrid as a sum of cosines and sines, and measure how few terms give its labels.

    Args:
        model: A `TrainedModel` or a fitted estimator, of a `SerialHybrid`, a `ParallelHybrid` or a `VQC`.
        X: Rows as `predict` takes them. Of more than 20,000, so many are drawn.
        y: Their true labels, for the score without the entangling gates.
        seed: It draws those rows.
    """
    if y is not None and len(y) != len(X):
        raise InputError(f"X has {len(X):,} rows and y has {len(y):,}; give one label for each row.")
    labels = None if y is None else pd.Series(np.asarray(y).ravel(), name="y")
    return explained(model, X, labels, Notation(has_options=False), seed)


def explained(model: Any, X: Any, labels: pd.Series | None, notation: Notation, seed: int) -> Explanation:
    """`explain`, for labels as a file writes them."""
    check_count("seed", seed, least=0)
    given = trained_layer(model, 0)
    around, module = Surroundings.of(given.trained), given.trained.model
    truth = None if labels is None else as_class_codes(labels, given.trained.classes, notation)
    trained = replace(given.trained, model=module.clone(backend=Backend(noise=given.use.backend.noise)))
    layer = given._replace(trained=trained)
    X = X if hasattr(X, "shape") else np.asarray(X, object)
    rows = np.random.default_rng(seed).permutation(len(X))[:MOST_ROWS]
    X = _safe_indexing(X, rows)
    inputs, logits = layer_inputs(layer, X), trained.logits(X)
    beside = around.beside_circuit(prepared_rows(trained, X))

    def measured(formula: Formula, first_row: int = 0) -> Explanation:
        formula, part = formula.largest_first(MOST_TERMS), slice(first_row, None)
        curve = _curve(trained, formula, inputs[part], beside[part], logits[part])
        return Explanation(given.trained, formula, curve, len(inputs[part]))

    expanded = expand(layer, *around.head)
    found = [] if expanded is None else [measured(expanded)]
    if (
        not (found and (found[0].method == "exact" or found[0].terms_needed))
        and len(rows) >= _LEAST_ROWS_TO_FIT
    ):
        count = min(len(rows) * 2 // 3, fitting.MOST_ROWS)
        angles = [Angle(1.0, (index,)) for index in range(inputs.shape[1])]
        outputs = (logits.reshape(beside.shape) - beside)[:count]
        fitted = fitting.fit(None if loads_amplitudes(layer.use.circuit) else angles, inputs[:count], outputs)
        found.append(measured(fitted, count))
    if not found:
        raise InputError(
            f"This circuit has no exact sum, and a fit needs {_LEAST_ROWS_TO_FIT} rows, not {len(rows)}; "
            "give more."
        )
    return replace(
        max(found, key=lambda each: each.curve[-1]["agreement"]),
        entanglement=_entanglement(layer, inputs[:_MOST_STATES]),
        without_entangling=_without_entangling(trained, X, None if truth is None else truth[rows]),
    )


def _curve(
    trained: TrainedModel, formula: Formula, inputs: np.ndarray, beside: np.ndarray, logits: np.ndarray
) -> list[Point]:
    every = min(len(formula), _EVERY_COUNT)
    counts = sorted({*range(1, every), *np.geomspace(every, len(formula), 60).round().astype(int).tolist()})
    theirs, points = _answers(trained, logits), []
    for count, total in zip(counts, formula.partial_sums(inputs, counts), strict=True):
        ours = _answers(trained, (total + beside).reshape(logits.shape))
        dropped = formula.first(count).dropped
        by_class = (np.mean(ours[theirs == code] == code) for code in np.unique(theirs))
        points.append(
            {
                "n_terms": count,
                "agreement": _agreement(trained, ours, theirs),
                "least_class_agreement": float(min(by_class)) if trained.classes else None,
                "bound": None if dropped is None else float(dropped.max()),
            }
        )
    return list(points)


def _answers(trained: TrainedModel, logits: np.ndarray) -> np.ndarray:
    """Class codes, or a regression's values."""
    if trained.classes:
        return class_codes(trained, trained.probabilities(logits))
    return trained.target_offset + trained.target_scale * logits


def _agreement(trained: TrainedModel, ours: np.ndarray, theirs: np.ndarray) -> float:
    if trained.classes:
        return float(np.mean(ours == theirs))
    return float(max(1 - np.mean((ours - theirs) ** 2) / max(theirs.var(), 1e-12), 0))


def _entanglement(layer: TrainedLayer, inputs: np.ndarray) -> float | None:
    """In a pure state, a qubit's Bloch vector is shorter than 1 just as far as the qubit is entangled."""
    circuit = layer.use.circuit
    if not probe(circuit, layer.use.n_inputs, 0).unitary:
        return None
    bloch = replace(circuit, readout=[f"{xyz}{wire}" for wire in range(circuit.n_qubits) for xyz in "XYZ"])
    try:
        with in_own_precision(layer.trained):
            means = np.asarray(readouts(bloch, Backend(), inputs, layer.weights, layer.scales), np.float64)
    except InputError:
        return None
    return float(np.clip(1 - 3 * np.mean(means**2), 0, 1))


def _without_entangling(trained: TrainedModel, X: Any, truth: np.ndarray | None) -> dict[str, Any]:
    """Both run without noise, since fewer gates would also mean less of it."""
    module: Any = trained.model.clone(backend=Backend())
    modules = module, module.clone(circuit=replace(module.circuit, separable=True))
    whole, without = (_answers(trained, replace(trained, model=each).logits(X)) for each in modules)
    found = {"kept": _agreement(trained, without, whole)}
    if truth is None or not (known := ~np.isnan(truth)).any():
        return found
    metric, y = get_metric(trained.task, primary_metric(trained.task)), truth[known].astype(whole.dtype)
    scores = (float(metric.function(y, each[known])) for each in (whole, without))
    return found | {"metric": metric.label, **dict(zip(("score", "score_without"), scores, strict=True))}
