"""The options that say which model to build, and the models that they give."""

import dataclasses
import itertools
import math
from typing import Annotated, Any

import typer

from hqnn_jax.cli.options import OwnCircuit, given, in_model, names, numbers, was_given
from hqnn_jax.cli.own_circuits import load_circuit
from hqnn_jax.errors import InputError, check_choice

_HYBRIDS = ("serial", "parallel", "shnn")
_ENCODINGS = "angle, reuploading, iqp or amplitude."
_ENTANGLERS = "ring, strongly_entangling, brickwork, hardware_efficient or none."
_KERNELS = {"kernel": "fidelity", "projected-kernel": "projected"}
_FEATURES = "features"


@dataclasses.dataclass(frozen=True)
class ModelOptions:
    """Which hybrid to build."""

    model: Annotated[
        str,
        in_model(
            "serial, parallel or shnn (the published model). To compare, also kernel or projected-kernel.",
            metavar="NAME",
        ),
    ] = "serial"
    qubits: Annotated[int, in_model("Qubits of the circuit; for a kernel, the most.", metavar="N")] = 8
    layers: Annotated[
        int, in_model("Layers of the circuit. If given for a kernel, repeats of its encoding.", metavar="N")
    ] = 2
    circuit_encoding: Annotated[str | None, in_model(_ENCODINGS, metavar="NAME")] = None
    entangler: Annotated[str | None, in_model(_ENTANGLERS, metavar="NAME")] = None
    readout: Annotated[
        str | None,
        in_model("all (every ⟨Z⟩), first, neighbours, or observables such as 'Z0 Z1,X0'.", metavar="NAME"),
    ] = None
    device: Annotated[str, in_model("Any PennyLane device.", metavar="NAME")] = "hqnn.jax"
    noise_from: Annotated[
        str | None, in_model("Simulate this IBM device, such as FakeManilaV2.", metavar="NAME")
    ] = None
    circuit: OwnCircuit = None
    context: typer.Context = dataclasses.field(default=None, compare=False)  # type: ignore[assignment]

    def build_any(self) -> Any:
        """A hybrid or a kernel classifier, for the commands that compare."""
        check_choice("model", self.model, (*_HYBRIDS, *_KERNELS, _FEATURES))
        return self._kernel() if self.model in _KERNELS else self.build()

    def build(self) -> Any:
        if self.model in _KERNELS:
            raise InputError(
                f"--model {self.model} is for compare, decide and baseline; in Python, a "
                "QuantumKernelClassifier can also be fitted and saved."
            )
        if self.model == _FEATURES:
            raise InputError("--model features is for decide and curve; in Python, use QuantumFeatures.")
        check_choice("model", self.model, _HYBRIDS)
        from hqnn_jax.circuits import Backend, Circuit
        from hqnn_jax.models import ParallelHybrid, SerialHybrid, published_shnn

        readout = names(self.readout) if "," in (self.readout or "") else self.readout
        settings = given(encoding=self.circuit_encoding, entangler=self.entangler, readout=readout)
        settings |= {"n_qubits": self.qubits, "n_layers": self.layers}
        own = None if self.circuit is None else self._own_circuit(self.circuit, readout)
        backend = Backend(self.device)
        if self.noise_from is not None:
            backend = Backend.from_qiskit(self.noise_from, device=self.device)
        if self.model == "shnn":
            return published_shnn(**({"circuit": own} if own else settings), backend=backend)
        hybrid = SerialHybrid if self.model == "serial" else ParallelHybrid
        return hybrid(own or Circuit(**settings), backend=backend)

    def features(self) -> Any:
        """A fixed circuit, which is shallow unless the flags say otherwise."""
        from hqnn_jax.kernels.features import DEFAULT_CIRCUIT, QuantumFeatures

        usual = {
            name: getattr(self, name) or getattr(DEFAULT_CIRCUIT, name) for name in ("entangler", "readout")
        }
        if self.circuit is not None:
            hybrid = dataclasses.replace(self, model="serial").build()
            return QuantumFeatures(hybrid.circuit, backend=hybrid.backend)
        hybrid = dataclasses.replace(self, model="serial", **usual).build()
        return QuantumFeatures(dataclasses.replace(hybrid.circuit, init="uniform"), backend=hybrid.backend)

    def _kernel(self) -> Any:
        for name in ("entangler", "readout", "device", "noise_from", "circuit"):
            if getattr(self, name) != getattr(ModelOptions, name):
                raise InputError(
                    f"--{name.replace('_', '-')} is for a hybrid; leave it out with --model {self.model}."
                )
        from hqnn_jax.estimators import QuantumKernelClassifier

        repeats = self.layers if self.context is not None and was_given(self.context, "layers") else 1
        encoding, kernel = self.circuit_encoding or "iqp", _KERNELS[self.model]
        return QuantumKernelClassifier(encoding, kernel=kernel, n_qubits=self.qubits, repeats=repeats)

    def _own_circuit(self, reference: str, readout: Any) -> Any:
        for name in ("qubits", "layers", "circuit_encoding", "entangler"):
            if self.context is not None and was_given(self.context, name):
                raise InputError(f"--circuit gives the whole circuit; leave out --{name.replace('_', '-')}.")
        circuit = load_circuit(reference)
        return circuit if readout is None else dataclasses.replace(circuit, readout=readout)


@dataclasses.dataclass(frozen=True)
class CandidateOptions(ModelOptions):
    """The same where each side chooses: a list gives candidates, and no circuit flag the default ones."""

    model: Annotated[
        str,
        in_model(
            "serial, parallel, shnn (published), kernel, projected-kernel or features.", metavar="NAME,..."
        ),
    ] = "serial"
    qubits: Annotated[
        str | None, in_model("Qubits of the circuit; for a kernel, the most.", metavar="N,...")
    ] = None  # type: ignore[assignment]
    layers: Annotated[
        str | None, in_model("Layers; for a kernel, repeats of its encoding.", metavar="N,...")
    ] = None  # type: ignore[assignment]
    circuit_encoding: Annotated[str | None, in_model(_ENCODINGS, metavar="NAME,...")] = None
    entangler: Annotated[str | None, in_model(_ENTANGLERS, metavar="NAME,...")] = None

    def build_all(self) -> list[Any]:
        from hqnn_jax.experiments.spec.candidates import DEFAULT_CIRCUITS, MOST_CANDIDATES

        axes = given(
            model=names(self.model),
            qubits=numbers("--qubits", self.qubits, int),
            layers=numbers("--layers", self.layers, int),
            circuit_encoding=names(self.circuit_encoding),
            entangler=names(self.entangler),
        )
        if math.prod(map(len, axes.values())) > MOST_CANDIDATES:
            raise InputError(f"These lists give more than {MOST_CANDIDATES:,} circuits; list fewer values.")
        shared = {
            name: getattr(self, name) for name in ("readout", "device", "noise_from", "circuit", "context")
        }
        names_circuit = len(axes) > 1 or self.readout is not None or self.circuit is not None
        models = []
        for values in itertools.product(*axes.values()):
            one = ModelOptions(**shared, **dict(zip(axes, values, strict=True)))
            model = one.features() if one.model == _FEATURES else one.build_any()
            is_default = one.model in ("serial", "parallel") and not names_circuit
            models += (
                [model.clone(circuit=circuit) for circuit in DEFAULT_CIRCUITS] if is_default else [model]
            )
        return models
