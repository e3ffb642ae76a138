"""The SVM over a quantum kernel, and its controls."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from sklearn.base import clone

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.circuit import AnyCircuit, loads_amplitudes
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.findings import Finding
from hqnn_jax.kernels.classifier import KernelClassifier, KernelTo, RBFKernelClassifier
from hqnn_jax.kernels.feature_map import (
    FeatureMap,
    check_room_for_states,
    circuit_for,
    pauli_means,
    states,
    without_entanglement,
)
from hqnn_jax.kernels.gram import (
    Concentration,
    check_positive,
    concentration,
    gaussian,
    sampled_means,
    sampled_overlaps,
)
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK

# Rows are simulated in blocks of this size, so that every table and fold shares one compilation.
_BLOCK_ROWS = 256
# Below these spreads the entries of a Gram matrix count as equal: near 0, and near 1, where a large C helps.
_LEAST_SPREAD_NEAR_ZERO, _LEAST_SPREAD = 0.02, 1e-3


@dataclasses.dataclass(eq=False, repr=False)
class QuantumKernelClassifier(KernelClassifier):
    """A support-vector machine on a quantum kernel, for any labels and any number of classes.

    Gaps are filled, text columns encoded and numbers standardised, all from the fit rows.

    Args:
        encoding, repeats, weights, noise, shots: As in `hqnn_jax.kernels.fidelity_kernel`.
        kernel: "fidelity" or "projected".
        n_qubits: The most qubits; a wider table is reduced by PCA. By default each column gets one.
        bandwidth: Multiplies the features; by default 1/√columns. Tune it together with `C`.
        C: The cost of an error, as in scikit-learn's `SVC`.
        gamma: That of the projected kernel.
        separable: Leave out every gate that joins wires.
        class_weight: "balanced", or a mapping from label to weight. It moves `predict`, while the
            probabilities stay true to how common each class is.
        calibration: "platt", a rising line fitted on scores from three inner folds. None gives no
            probabilities.
        scale: Standardise the numbers. Turn it off if they are angles already.
        max_exact_rows, n_landmarks: With more fit rows than the first, a linear SVM is trained on the
            Nyström features of so many landmark rows.
        as_is: Keep every column as a feature, and split row by row, whatever looks like an ID or a copy.
        random_state: Seeds the inner folds, the landmarks and the shots. None is the same as 0, except in an
            experiment, which gives each fit a seed.

    Attributes:
        classes_: The labels, sorted.
        bandwidth_: The bandwidth that was used.
        concentration_: The `Concentration` of the exact kernel on a sample of the fit rows.
        fit_findings_: Whether the kernel has concentrated or is approximated. `fit` shows the warnings.
    """

    encoding: Any = "iqp"
    _: dataclasses.KW_ONLY
    kernel: str = "fidelity"
    n_qubits: int | None = None
    repeats: int = 1
    weights: Any = None
    gamma: float = 1.0
    separable: bool = False
    noise: Noise | None = None
    shots: int | None = None

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("kernel", self.kernel, ["fidelity", "projected"])
        check_positive("gamma", self.gamma)
        if self.kernel == "fidelity" and self.gamma != 1:
            raise InputError("gamma belongs to kernel='projected'; the fidelity kernel has a bandwidth only.")
        if isinstance(self.encoding, AnyCircuit) and self.n_qubits not in (None, self.encoding.n_qubits):
            raise InputError("A Circuit has its own number of qubits; leave out n_qubits.")
        Backend(shots=self.shots)
        self._feature_map(self._most_columns() or self._circuit(1).n_inputs)

    def check_size(self, n_rows: int, n_columns: int) -> None:
        self.check_settings()
        width = min(n_columns, self._most_columns() or n_columns)
        if self.kernel == "projected":
            self._block_of(pauli_means, width)
        else:
            self._check_room(n_rows if n_rows <= self.max_exact_rows else self.n_landmarks, width)

    @property
    def has_bandwidth(self) -> bool:
        """The amplitude encoding has none, as it normalises each row."""
        return not loads_amplitudes(self._circuit(1))

    def _circuit(self, n_qubits: int) -> AnyCircuit:
        if isinstance(self.encoding, AnyCircuit):
            return self.encoding
        with PENNYLANE_LOCK:
            return Circuit(n_qubits, 0, encoding=self.encoding)

    def _most_columns(self) -> int | None:
        if self.n_qubits is None and not isinstance(self.encoding, AnyCircuit):
            return None
        return self._circuit(self.n_qubits or 0).n_inputs

    def _padded_width(self, n_components: int) -> int:
        if not self.has_bandwidth:
            return n_components  # The amplitude encoding pads by itself.
        step = self._circuit(1).n_inputs
        return -(-n_components // step) * step

    def _feature_map(self, n_columns: int) -> FeatureMap:
        with PENNYLANE_LOCK:
            feature_map = FeatureMap(circuit_for(self.encoding, n_columns), self.repeats, self.noise)
            feature_map.check_inputs(n_columns, self.weights, self.bandwidth or 1)
            return without_entanglement(feature_map) if self.separable else feature_map

    @property
    def _is_sampled(self) -> bool:
        return self.shots is not None and self.kernel == "fidelity"

    def _points(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.kernel == "fidelity":
            return x
        means = self._bloch_vectors(x)
        return means if self.shots is None else sampled_means(rng.binomial, means, shots=self.shots)

    def _kernel_to(self, anchors: np.ndarray, rng: np.random.Generator) -> KernelTo:
        if self.kernel == "projected":
            return lambda points: gaussian(points, anchors, self.gamma)
        held: Any = self._states(anchors)

        def kernel(points: np.ndarray) -> np.ndarray:
            # Other rows come a block at a time, so that a model that could be fitted can also predict.
            blocks = (self._states(points[i : i + _BLOCK_ROWS]) for i in range(0, len(points), _BLOCK_ROWS))
            gram = np.concatenate([each.overlaps(held) for each in ([held] if points is anchors else blocks)])
            if self.shots is None:
                return gram
            return sampled_overlaps(rng.binomial, gram, shots=self.shots, symmetric=points is anchors)

        return kernel

    def _kernel_findings(self, x: np.ndarray, rng: np.random.Generator) -> Iterator[Finding]:
        sample = x[rng.permutation(len(x))[:_BLOCK_ROWS]]
        if self.kernel == "projected":
            vectors = self._bloch_vectors(sample)
            self.concentration_ = concentration(gaussian(vectors, vectors, self.gamma))
        else:
            held: Any = self._states(sample)
            self.concentration_ = concentration(held.overlaps(held))
        yield from self._concentration_findings(self.concentration_)

    def _concentration_findings(self, found: Concentration) -> Iterator[Finding]:
        if found.mean < 0.5 and found.spread < _LEAST_SPREAD_NEAR_ZERO:
            state = "different rows hardly overlap, so the SVM can only memorise"
            remedy = "Use a smaller bandwidth or fewer qubits"
            remedy += ", or the projected kernel" if self.kernel == "fidelity" else ", or a smaller gamma"
        elif found.spread < _LEAST_SPREAD:
            state, remedy = "all rows look alike", "Use a larger bandwidth, or fewer repeats"
        elif self.shots is not None and self._is_sampled and self.shots < found.shots_needed:
            state = f"its entries differ by less than the error of {self.shots:,} shots"
            remedy = f"Use well over {found.shots_needed:,.0f} shots, or tune the bandwidth"
        else:
            return
        yield Finding(
            "KERNEL_CONCENTRATED",
            "warning",
            f"The kernel has concentrated: {state} (mean {found.mean:.2g}, spread {found.spread:.2g}).",
            f"{remedy}{'; less noise helps too' if self.noise else ''}.",
            [found.mean, found.spread],
        )

    def _bloch_vectors(self, x: np.ndarray) -> np.ndarray:
        return self._simulated(pauli_means, x).reshape(len(x), -1).astype(np.float64)

    def _states(self, x: np.ndarray) -> Any:
        self._check_room(*x.shape)
        return self._simulated(states, x)

    def _check_room(self, n_rows: int, n_columns: int) -> None:
        values = self._block_of(states, n_columns).values
        check_room_for_states(n_rows, values.size // _BLOCK_ROWS * values.dtype.itemsize)

    def _block_of(self, function: Any, n_columns: int) -> Any:
        """The shapes of what `function` gives for a block of rows. It raises if no engine can run it."""
        block = jax.ShapeDtypeStruct((_BLOCK_ROWS, n_columns), float)
        return function.eval_shape(self._feature_map(n_columns), block, self._layer_weights())

    def _simulated(self, function: Callable[..., Any], x: np.ndarray) -> Any:
        feature_map, weights = self._feature_map(x.shape[1]), self._layer_weights()
        padded = np.pad(x, [(0, -len(x) % _BLOCK_ROWS), (0, 0)], mode="edge")
        blocks = [
            function(feature_map, rows, weights) for rows in padded.reshape(-1, _BLOCK_ROWS, x.shape[1])
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(x)], *blocks)

    def _layer_weights(self) -> np.ndarray | None:
        return None if self.weights is None else np.asarray(self.weights, float)


def rbf_control(classifier: QuantumKernelClassifier) -> RBFKernelClassifier:
    """The RBF SVM that sees the same reduced features, and has the same settings."""
    shared = {field.name: getattr(classifier, field.name) for field in dataclasses.fields(KernelClassifier)}
    return RBFKernelClassifier(classifier._most_columns(), **shared)


def separable_kernel(classifier: QuantumKernelClassifier) -> QuantumKernelClassifier:
    """The same classifier without the gates that join wires."""
    return clone(classifier).set_params(separable=True)
