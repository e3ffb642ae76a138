"""Seeded random circuits on every engine that takes them, against PennyLane's simulators.

    python -m tests.benchmarks.random_circuits [COUNT [FIRST_SEED]]

Each seed draws its wires, gates, channels, preparation and measurements. The engines take turns at the two
precisions, at a batch and `vmap`, and at XLA's optimisations. It exits with 1 if any value, or any gradient
by inputs or weights, is off by more than 1e-10 in float64 or 1e-5 in float32.
"""

import sys
from collections import Counter, defaultdict

import jax
import numpy as np
import pennylane as qml
from scipy.stats import unitary_group

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import GateLayer
from tests.circuits.reference import quick
from tests.simulation.circuits import (
    CHANNELS,
    FIXED,
    ROTATIONS,
    ROUTES,
    TOLERANCES,
    arguments,
    computed,
    expected,
)

LABELS = ["a", 3, "c", 0, 1, "f"]
COMMON = [*ROTATIONS, *ROTATIONS, qml.Rot, *FIXED, *[qml.CNOT] * 8, *[qml.CZ] * 4]
RARE = [
    getattr(qml, name)
    for names in [
        "U1 U2 U3 CY CH SWAP ISWAP SISWAP ECR CRX CRY CRZ CRot ControlledPhaseShift CPhaseShift00 PSWAP",
        "IsingXX IsingYY IsingZZ IsingXY SingleExcitation SingleExcitationPlus FermionicSWAP",
        "Toffoli CCZ CSWAP DoubleExcitation OrbitalRotation",
    ]
    for name in names.split()
]
PAULIS = [qml.X, qml.Y, qml.Z]


class Draw:
    """One circuit's choices. Calling its methods queues gates on inputs x (..., 4) and weights w (14, 3)."""

    def __init__(self, seed, x, w):
        self.rng, self.x, self.w = np.random.default_rng(seed), x, w
        self.noisy, self.reupload, self.dense = kind(seed)
        self.wires = LABELS[: self.pick([1, 2, 3, 3, 4, 4, 5, 5 if self.noisy else 6])]
        # Autograd cannot differentiate default.mixed's gates on more than two wires.
        self.widest = min(len(self.wires), 2 if self.noisy else 4)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def some_wires(self, most):
        return [self.wires[i] for i in self.rng.permutation(len(self.wires))[:most]]

    def weight(self):
        return self.w[self.rng.integers(14), self.rng.integers(3)]

    def angle(self):
        chance = self.rng.random()
        if chance < 0.2:
            return self.pick([0.0, np.pi / 2, -np.pi, 1.5 * np.pi, 2 * np.pi, 0.37])
        return self.x[..., self.rng.integers(4)] if self.reupload and chance < 0.5 else self.weight()

    def encoding(self):
        if self.dense and self.rng.random() < 0.5:
            wires = self.some_wires(2)
            amplitudes = (self.x + 4)[..., : 2 ** len(wires)]
            qml.StatePrep(amplitudes / qml.math.sqrt((amplitudes**2).sum(axis=-1, keepdims=True)), wires)
        else:
            wires = self.some_wires(4)
            GateLayer(self.x[..., : len(wires)], gate=self.pick(["RX", "RY"]), wires=wires)
        GateLayer(self.w[: len(self.wires)], gate="Rot", wires=self.wires)

    def gate(self):
        chance = self.rng.random()
        if chance < 0.8:
            pool = COMMON if chance < 0.68 else RARE
            gate = self.pick([gate for gate in pool if gate.num_wires <= self.widest])
            gate(*(self.angle() for _ in range(gate.num_params)), wires=self.some_wires(gate.num_wires))
        elif chance < 0.88:
            wires = self.some_wires(self.pick([1, 2, 3]) if self.dense else 1)
            qml.QubitUnitary(unitary_group.rvs(2 ** len(wires), random_state=self.rng), wires)
        else:
            wires = self.some_wires(self.widest)
            word = "".join(self.pick("XYZ") for _ in wires)
            rotation = self.pick(ROTATIONS)
            controlled = [lambda: qml.ctrl(rotation(self.weight(), wires[0]), wires[1], [0])]
            self.pick(
                [
                    *controlled * (len(wires) > 1),
                    lambda: qml.PauliRot(self.angle(), word, wires),
                    lambda: qml.adjoint(rotation(self.angle(), wires[0])),
                    lambda: qml.StronglyEntanglingLayers(self.w[None, -len(wires) :], wires),
                    lambda: qml.GlobalPhase(self.weight()),
                ]
            )()

    def channel(self):
        p, wires = 0.01 + 0.3 * qml.math.sin(self.weight()) ** 2, self.some_wires(2 if self.dense else 1)
        kraus = np.split(unitary_group.rvs(2 << len(wires), random_state=self.rng)[:, : 1 << len(wires)], 2)
        self.pick(
            [
                *[lambda: self.pick(CHANNELS)(p, wires[0])] * 5,
                lambda: qml.GeneralizedAmplitudeDamping(p, 0.3, wires[0]),
                lambda: qml.ResetError(0.2, 0.1, wires[0]),
                lambda: qml.ThermalRelaxationError(0.2, 1.0, 0.8, 0.3, wires[0]),
                lambda: qml.PauliError("YX"[: len(wires)], 0.2, wires),
                lambda: qml.QubitChannel(kraus, wires),
            ]
        )()

    def word(self):
        return qml.prod(*(self.pick(PAULIS)(wire) for wire in self.some_wires(self.pick([1, 2, 3, 6]))))

    def measurement(self):
        wires = self.some_wires(3 if self.dense else 2)
        matrix = unitary_group.rvs(2 ** len(wires), random_state=self.rng)
        return self.pick(
            [
                *[lambda: qml.expval(qml.Z(wires[0])), lambda: qml.expval(self.word())] * 2,
                lambda: qml.expval(qml.dot([self.weight() / 3, -0.5], [self.word(), qml.Z("idle")])),
                lambda: qml.var(0.7 * self.word() + 0.4 * self.word()),
                lambda: qml.expval(qml.Hermitian((matrix + matrix.conj().T) / 2, wires)),
                lambda: qml.probs(wires),
            ]
        )()


def kind(seed):
    """Whether a seed's circuit has channels, re-uploads its inputs, and needs a dense engine."""
    return seed % 2 == 1, seed // 2 % 2 == 1, seed % 3 == 2


def random_circuit(seed):
    def circuit(x, w):
        draw = Draw(seed, x, w)
        draw.encoding()
        for _ in range(draw.pick([2, 6, 10, 16, 24])):
            draw.channel() if draw.noisy and draw.rng.random() < 0.25 else draw.gate()
        return [draw.measurement() for _ in range(draw.pick([1, 2, 4]))]

    return circuit


def main(count=100, first=0):
    errors, refused, failed = defaultdict(list), Counter(), False
    for seed in range(first, first + count):
        circuit, point, rng = random_circuit(seed), arguments(seed), np.random.default_rng([seed, 1])
        reference = expected(circuit, *point, noisy=kind(seed)[0])
        for route, options in ROUTES.items():
            precision = "float32" if rng.random() < 0.4 else "float64"
            how = {"mapped": rng.random() < 0.25, "jit": jax.jit if rng.random() < 0.2 else quick}
            try:
                error = np.abs(computed(circuit, *point, precision, **how, **options) - reference).max()
            except InputError as refusal:
                if "='auto'" not in str(refusal):
                    raise
                refused[route] += 1
                continue
            errors[route, precision].append(error)
            if not error <= TOLERANCES[precision]:
                failed = True
                print(f"seed {seed}: {route} is off by {error:.1e} in {precision}", flush=True)
        if seed % 10 == 9:
            print(f"up to seed {seed}: {sum(map(len, errors.values()))} runs", flush=True)
            jax.clear_caches()  # Hundreds of compiled programs would use up the process's memory maps.
    for route in ROUTES:
        ran = [(p, len(errors[route, p]), np.max(errors[route, p], initial=0)) for p in TOLERANCES]
        figures = ", ".join(f"{n:3} in {precision}, worst {worst:.1e}" for precision, n, worst in ran)
        print(f"{route:12} refused {refused[route]:3}, ran {figures}")
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
