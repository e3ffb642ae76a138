import os
from pathlib import Path

import pytest

REAL_DATA = Path(os.environ.get("HQNN_JAX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tables, which the repository does not carry. CI must have it."""
    if not REAL_DATA.is_dir():
        reason = "the public tables are absent; point HQNN_JAX_TEST_DATA at them"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return REAL_DATA
