"""What a circuit is (`Circuit`, `CircuitFunction`) and how it runs (`Backend`, `Noise`)."""

from hqnn_jax.circuits.backend import Backend
from hqnn_jax.circuits.circuit import Circuit
from hqnn_jax.circuits.function import CircuitFunction
from hqnn_jax.circuits.geometry import metric_tensor
from hqnn_jax.circuits.layers import Ansatz, Encoding, register_ansatz, register_encoding
from hqnn_jax.circuits.noise import Noise

__all__ = [
    "Ansatz",
    "Backend",
    "Circuit",
    "CircuitFunction",
    "Encoding",
    "Noise",
    "metric_tensor",
    "register_ansatz",
    "register_encoding",
]
