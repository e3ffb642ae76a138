"""Settings objects as JSON and back. Loads no JAX."""

from hqnn_jax.settings.description import describe as describe
from hqnn_jax.settings.description import rebuild as rebuild
