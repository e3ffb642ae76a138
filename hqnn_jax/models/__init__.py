"""Hybrid models as Linen modules, and the controls they are measured against."""

from hqnn_jax.circuits import Ansatz, Backend, Circuit, CircuitFunction, Encoding, Noise
from hqnn_jax.circuits.processor import Processor, Route
from hqnn_jax.models.controls import (
    FourierControl,
    classical_baseline,
    fourier_control,
    frozen_control,
    separable_control,
)
from hqnn_jax.models.counting import count_parameters
from hqnn_jax.models.hybrids import VQC, ParallelHybrid, SerialHybrid, published_shnn
from hqnn_jax.models.hybrids import is_hybrid as is_hybrid
from hqnn_jax.models.inspection import disable_quantum_layer, execution_plan, permute_quantum_layer
from hqnn_jax.models.layers import MLP, QuantumLayer
from hqnn_jax.models.layers import skipping_circuits as skipping_circuits
from hqnn_jax.models.nnx_model import NNXModel
from hqnn_jax.models.summary import circuit_summary

__all__ = [
    "MLP",
    "VQC",
    "NNXModel",
    "ParallelHybrid",
    "QuantumLayer",
    "SerialHybrid",
    "circuit_summary",
    "classical_baseline",
    "count_parameters",
    "disable_quantum_layer",
    "execution_plan",
    "fourier_control",
    "frozen_control",
    "permute_quantum_layer",
    "published_shnn",
    "separable_control",
]

# What a saved model or a record may name without the user handing it over again.
SETTINGS_CLASSES = (
    *(Ansatz, Backend, Circuit, CircuitFunction, Encoding, Noise, Processor, Route),
    *(FourierControl, MLP, ParallelHybrid, QuantumLayer, SerialHybrid, VQC),
)
