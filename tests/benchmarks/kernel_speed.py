"""The time of a Gram matrix beside Qiskit and sQUlearn, a wide projected kernel, and a large table's memory.

    python -m tests.benchmarks.kernel_speed gram [--rows 2000] [--qiskit PYTHON] [--squlearn PYTHON]
    python -m tests.benchmarks.kernel_speed wide
    python -m tests.benchmarks.kernel_speed fraud creditcard.csv

PYTHON is the interpreter of an environment that has that peer. It runs this file, so imports are local.
"""

import argparse
import itertools
import json
import resource
import subprocess
import sys
import time
import warnings

import numpy as np

N_QUBITS = 10
_CORNER = 20


def rows_of(count, width=N_QUBITS):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (count, width))


def timed(function, *arguments):
    started = time.perf_counter()
    result = np.asarray(function(*arguments))
    return time.perf_counter() - started, result


def iqp_in_qiskit():
    from qiskit.circuit import ParameterVector, QuantumCircuit

    x, circuit = ParameterVector("x", N_QUBITS), QuantumCircuit(N_QUBITS)
    for wire in range(N_QUBITS):
        circuit.h(wire)
        circuit.rz(x[wire], wire)
    for i, j in itertools.combinations(range(N_QUBITS), 2):
        circuit.rzz(x[i] * x[j], i, j)
    return circuit


def qiskit_kernel():
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    # An exact kernel needs no repair, which would only add to Qiskit's time.
    return "Qiskit", FidelityStatevectorKernel(feature_map=iqp_in_qiskit(), enforce_psd=False).evaluate


def squlearn_kernel():
    """Its fastest executor, judged on a few rows."""
    from squlearn import Executor
    from squlearn.encoding_circuit import QiskitEncodingCircuit
    from squlearn.kernel import FidelityKernel

    circuit = QiskitEncodingCircuit(iqp_in_qiskit().decompose("rzz"))
    names = "qulacs", "pennylane", "statevector_simulator"
    kernels = {name: FidelityKernel(circuit, Executor(name)).evaluate for name in names}
    for kernel in kernels.values():
        kernel(rows_of(2) + 2)
    seconds = {name: timed(kernel, rows_of(10) + 1)[0] for name, kernel in kernels.items()}
    print("sQUlearn on 10 rows:", *(f"{name} {s:.2f} s," for name, s in seconds.items()), file=sys.stderr)
    fastest = min(seconds, key=seconds.get)
    return f"sQUlearn ({fastest})", kernels[fastest]


def peer(options):
    warnings.simplefilter("ignore")
    name, kernel = {"qiskit": qiskit_kernel, "squlearn": squlearn_kernel}[options.name]()
    seconds, matrix = timed(kernel, rows_of(options.rows))
    print(json.dumps([name, seconds, matrix[-_CORNER:, :_CORNER].tolist()]))


def gram(options):
    from hqnn_jax.kernels import fidelity_kernel

    x = rows_of(options.rows)
    first, matrix = timed(fidelity_kernel, "iqp", x)
    later = np.median([timed(fidelity_kernel, "iqp", x)[0] for _ in range(3)])
    print(f"hqnn_jax: {first:.2f} s with compiling, then {later:.2f} s", flush=True)
    for name in "qiskit", "squlearn":
        if python := getattr(options, name):
            # -P keeps the other benchmarks in this folder from hiding the peer's imports.
            command = [python, "-P", __file__, "peer", name, "--rows", str(options.rows)]
            label, seconds, corner = json.loads(subprocess.check_output(command).splitlines()[-1])
            error = np.abs(matrix[-_CORNER:, :_CORNER] - corner).max()
            ratios = f"{seconds / first:.1f}× the first call, {seconds / later:.0f}× a later one"
            print(f"{label}: {seconds:.1f} s, {ratios}; entries differ by up to {error:.0e}", flush=True)


def wide(options):
    import pennylane as qml

    from hqnn_jax.kernels import concentration, projected_kernel

    def iqp_on_a_line(row, wires):
        qml.IQPEmbedding(row, wires, pattern=list(itertools.pairwise(wires)))

    def kernel():
        return projected_kernel(iqp_on_a_line, rows_of(options.rows, 64), gamma=0.1)

    (first, matrix), (later, _) = timed(kernel), timed(kernel)
    print(f"64 qubits: {first:.2f} s with compiling, then {later:.2f} s; {concentration(matrix)}")


def fraud(options):
    import pandas as pd
    from sklearn.metrics import average_precision_score

    from hqnn_jax.estimators import QuantumKernelClassifier

    table = pd.read_csv(options.path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    started = time.process_time()
    model = QuantumKernelClassifier(n_qubits=8, class_weight="balanced").fit(X, y)
    print(f"{len(X):,} rows: {time.process_time() - started:.0f} CPU-seconds to fit; {model.fit_findings_}")
    some = (y == 1) | (np.arange(len(y)) % 10 == 0)
    score = average_precision_score(
        y[some], model.decision_function(X[some]), sample_weight=np.where(y[some], 1, 10)
    )
    print(f"PR-AUC on its own training rows: {score:.2f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    arguments = {gram: ["--qiskit", "--squlearn"], peer: ["name"], wide: [], fraud: ["path"]}
    for function, names in arguments.items():
        command = commands.add_parser(function.__name__)
        command.set_defaults(run=function)
        if function is not fraud:
            command.add_argument("--rows", type=int, default=2000)
        for name in names:
            command.add_argument(name)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
