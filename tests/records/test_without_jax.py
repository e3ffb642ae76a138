import subprocess
import sys
from pathlib import Path

RECORD = Path(__file__).parents[1] / "fixtures" / "record-v1"


def test_a_record_is_loaded_and_scored_without_jax():
    script = f"""
import sys
import hqnn_jax as hq
[scores] = hq.load_record({str(RECORD)!r}).scores().values()
assert scores.shape == (2, 2, 1) and (abs(scores) <= 1).all(), scores
loaded = {{"jax", "flax", "optax", "pennylane"}} & sys.modules.keys()
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)
