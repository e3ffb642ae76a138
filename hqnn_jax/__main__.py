"""`python -m hqnn_jax` is the `hqnn-jax` command."""

import sys

from hqnn_jax.cli import main

if __name__ == "__main__":
    sys.exit(main())
