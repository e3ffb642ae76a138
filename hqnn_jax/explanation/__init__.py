"""What a trained circuit learned, as a classical formula."""

from hqnn_jax.explanation.explaining import explain
from hqnn_jax.explanation.result import Explanation

__all__ = ["Explanation", "explain"]
