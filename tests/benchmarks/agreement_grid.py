"""Every encoding × entangler × readout × noise position, on each engine, against PennyLane's simulators.

    python -m tests.benchmarks.agreement_grid [--float32]

Values, and gradients by inputs, weights and input scales, on 4 qubits and 2 layers. The four channels and
the two axes take turns. It exits with 1 if any difference passes 1e-10 (1e-5 in float32).
"""

import itertools
import sys
from collections import Counter, defaultdict

import jax
import numpy as np

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import JaxDevice
from hqnn_jax.simulation.planner import ENGINES
from tests.circuits.reference import CHANNELS, ENCODINGS, ENTANGLERS, computed, draw_point, expected


def cases():
    designs = itertools.product(ENCODINGS, ENTANGLERS, ["all", "first"])
    for number, (encoding, entangler, readout) in enumerate(designs):
        options = {"encoding": encoding, "entangler": entangler, "readout": readout}
        rotation = "XY"[number // 2 % 2] if encoding in ("angle", "reuploading") else "X"
        circuit = Circuit(4, 2, rotation=rotation, input_scales=encoding == "reuploading", **options)
        channel = list(CHANNELS)[(number + number // 4) % 4]
        for position in [None, "all", "end"]:
            yield circuit, position and Noise(0.07, channel=channel, position=position)


def main(float32):
    jax.config.update("jax_enable_x64", not float32)
    tolerance = 1e-5 if float32 else 1e-10
    routes = {engine: {"engine": engine} for engine in ENGINES} | {"adjoint": {"gradient": "adjoint"}}
    errors, refused, failed = defaultdict(list), Counter(), False
    for number, (circuit, noise) in enumerate(cases()):
        point = draw_point(circuit, seed=number)
        reference = expected(circuit, noise, *point)
        for name, options in routes.items():
            try:
                found = computed(circuit, Backend(JaxDevice(**options), noise=noise), *point)
            except InputError:
                refused[name] += 1
                continue
            errors[name].append(np.abs(found - reference).max())
            if not errors[name][-1] <= tolerance:
                failed = True
                print(f"{name} is off by {errors[name][-1]:.1e} on {circuit}, {noise}", flush=True)
        if number % 6 == 5:
            jax.clear_caches()  # Hundreds of compiled programs would use up the process's memory maps.
    for name in routes:
        worst = np.max(errors[name])
        print(f"{name:12} ran {len(errors[name]):3}, refused {refused[name]:3}, worst {worst:.1e}")
    return failed


if __name__ == "__main__":
    sys.exit(main("--float32" in sys.argv))
