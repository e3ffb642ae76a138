"""Adam steps in each simulator. Run as a program, it answers the requests of the benchmark, one per line.

A trainer takes a number of steps from the same start, and returns the last logits and gradients.
"""

import json
import os
import pickle
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from tests.benchmarks.peers import models
from tests.benchmarks.peers.cases import BATCH, CASES, N_BATCHES, batches, leaves

LR = 0.01


def in_jax(model, case, kept, **options):
    """All steps in one compiled loop. Compiling can take minutes, so the program is `kept` in a file."""
    import jax
    from jax.experimental import serialize_executable

    arguments = jax.device_put((case.parameters(), *batches()))
    if not kept.exists():
        steps, started = jax.jit(_jax_steps(model(case, **options))), time.process_time()
        program = serialize_executable.serialize(steps.lower(*arguments, np.int32(1)).compile())
        kept.write_bytes(pickle.dumps((program, time.process_time() - started)))
    program, seconds = pickle.loads(kept.read_bytes())
    steps = serialize_executable.deserialize_and_load(*program)
    return lambda count: jax.block_until_ready(steps(*arguments, np.int32(count))), seconds


def _jax_steps(logits_of):
    import jax
    import optax

    adam = optax.flatten(optax.adam(LR))

    def loss(parameters, x, y):
        logits = logits_of(parameters, x)
        return optax.sigmoid_binary_cross_entropy(logits, y).mean(), logits

    def steps(parameters, x, y, count):
        def step(index, carry):
            batch = x[index % N_BATCHES], y[index % N_BATCHES]
            gradient, logits = jax.grad(loss, has_aux=True)(carry[0], *batch)
            change, moments = adam.update(gradient, carry[1])
            return optax.apply_updates(carry[0], change), moments, [logits, *leaves(gradient)]

        start = parameters, adam.init(parameters), [y[0], *leaves(parameters)]
        return jax.lax.fori_loop(0, count, step, start)[2]

    return steps


def in_torch(case, _):
    import torch

    logits_of = models.default_qubit(case, broadcast=True, interface="torch")
    x, y = map(torch.tensor, batches())

    def steps(count):
        parameters = {
            name: {part: torch.tensor(leaf, requires_grad=True) for part, leaf in layer.items()}
            for name, layer in case.parameters().items()
        }
        adam = torch.optim.Adam(leaves(parameters), LR)
        for index in np.arange(count) % N_BATCHES:
            adam.zero_grad()
            logits = logits_of(parameters, x[index])
            torch.nn.functional.binary_cross_entropy_with_logits(logits, y[index]).backward()
            adam.step()
        return [logits.detach().numpy(), *(leaf.grad.numpy() for leaf in leaves(parameters))]

    return steps, 0


def in_mindquantum(case, _, precision):
    """Its adjoint gradient of a batch on all cores, with the classical layers and Adam in NumPy."""
    run, (x, y) = _mindquantum_layer(case, precision), batches()

    def gradients(x, y, encoder_bias, encoder, head_bias, head, weights):
        mixed = x @ encoder + encoder_bias
        inputs = case.inputs(mixed, np)
        z, by_input, by_weight = (part.real for part in run(inputs, weights.ravel()))
        logits = z @ head[:, 0] + head_bias
        to_logits = (1 / (1 + np.exp(-logits)) - y) / BATCH
        to_inputs = to_logits[:, None] * (head[:, 0] @ by_input)
        to_angles = to_inputs[:, : case.n_qubits]
        for column, pair in enumerate(case.pairs, case.n_qubits):
            to_angles[:, pair] += to_inputs[:, [column]] * inputs[:, pair[::-1]]
        scale = 0.5 if case.published else 1
        to_mixed = to_angles * np.pi / 2 * scale / np.cosh(scale * mixed) ** 2
        classical = to_mixed.sum(0), x.T @ to_mixed, to_logits.sum(keepdims=True), z.T @ to_logits[:, None]
        return logits, *classical, (to_logits @ (head[:, 0] @ by_weight)).reshape(weights.shape)

    def steps(count):
        states = [(leaf, np.zeros_like(leaf), np.zeros_like(leaf)) for leaf in leaves(case.parameters())]
        for done, index in enumerate(np.arange(count) % N_BATCHES, 1):
            logits, *slopes = gradients(x[index], y[index], *(state[0] for state in states))
            for (leaf, mean, square), slope in zip(states, slopes, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope**2 - square)
                leaf -= LR * mean / (1 - 0.9**done) / (np.sqrt(square / (1 - 0.999**done)) + 1e-8)
        return [logits, *slopes]

    return steps, 0


def _mindquantum_layer(case, precision):
    import mindquantum as mq

    circuit, dtype = mq.Circuit(), getattr(mq, precision)
    for name, wires, source in case.gates:
        if name == "CNOT":
            circuit.x(wires[1], wires[0])
        elif name == "H":
            circuit.h(*wires)
        elif name == "Rot":
            for index, rotate in enumerate([circuit.rz, circuit.ry, circuit.rz]):
                rotate(f"weight{source}{index}", *wires)
        else:
            circuit += getattr(mq.Circuit(), name.lower())(f"input{source}", list(wires)).as_encoder()
    readouts = [mq.Hamiltonian(mq.QubitOperator(f"Z{w}"), dtype=dtype) for [w] in case.words]
    simulator = mq.Simulator("mqvector", case.n_qubits, dtype=dtype)
    return simulator.get_expectation_with_grad(readouts, circuit, parallel_worker=os.cpu_count())


OURS = "hqnn.jax"
# A simulator, and after the colon one of its settings.
TRAINERS = {
    OURS: partial(in_jax, models.hqnn_jax),
    "default.qubit:vmap": partial(in_jax, models.default_qubit, broadcast=False),
    "default.qubit:broadcast": partial(in_jax, models.default_qubit, broadcast=True),
    "tensorcircuit:state": partial(in_jax, models.tensorcircuit, light_cone=False),
    "tensorcircuit:light-cone": partial(in_jax, models.tensorcircuit, light_cone=True),
    "jaqsi:adjoint": partial(in_jax, models.jaqsi, adjoint=True),
    "jaqsi:backprop": partial(in_jax, models.jaqsi, adjoint=False),
    "mindquantum:complex64": partial(in_mindquantum, precision="complex64"),
    "mindquantum:complex128": partial(in_mindquantum, precision="complex128"),
    "torch": in_torch,
}


def program_file(folder, case, name):
    return Path(folder, f"{case} {name.replace(':', ' ')}.pickle")


def serve(folder):
    answers, sys.stdout = sys.stdout, sys.stderr
    trainer = cache(lambda case, name: TRAINERS[name](CASES[case], program_file(folder, case, name)))
    for case, name, count in map(json.loads, sys.stdin):
        steps, compiling = trainer(case, name)
        started = time.perf_counter()
        results = steps(count)
        seconds = time.perf_counter() - started
        values = np.concatenate([np.ravel(result) for result in results]).tolist()
        print(json.dumps([seconds / count, compiling, values]), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
