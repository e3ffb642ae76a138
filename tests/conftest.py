import math
import os
from pathlib import Path
from unittest import mock

import pytest

REAL_DATA = Path(os.environ.get("HQNN_JAX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_configure(config):
    """Compiling is most of the tests' time, so all their processes share one cache of compiled code."""
    folder = config.cache.mkdir("compiled") if hasattr(config, "cache") else None
    if folder and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    if folder:
        # A run notes where its data is, and the user's own cache is no place for that of a test.
        os.environ.setdefault("HQNN_JAX_CACHE", str(config.cache.mkdir("hqnn-jax")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Old programs are freed only between tests, since some tests count what is compiled."""
    from hqnn_jax.simulation import bounded_jit  # JAX must load after its cache is set.

    if bounded_jit._KEPT._n_traces > bounded_jit.MOST_TRACES:
        bounded_jit._KEPT.count_trace()
    with mock.patch.object(bounded_jit, "MOST_TRACES", math.inf):
        return (yield)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tables, which the repository does not carry. CI must have it."""
    if not REAL_DATA.is_dir():
        reason = "the public tables are absent; point HQNN_JAX_TEST_DATA at them"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return REAL_DATA
