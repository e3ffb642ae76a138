"""A reader of the methods text. It builds gates and counts parameters from the words alone."""

import itertools
import re

import pennylane as qml


def circuits(text):
    """{number: its sentences}"""
    found = re.findall(r"Circuit (\d+) (has .*? It reads the mean of .*?)\.(?= Circuit|\n|$)", text)
    return {int(number): words for number, words in found}


def size_of(circuit):
    return tuple(map(int, re.match(r"has (\d+) qubits? and (\d+) layer", circuit).groups()))


def gates(circuit, x, weights):
    """`weights` is an iterator over a layer's weights, qubit by qubit."""
    (n, n_layers), ops = size_of(circuit), []
    for layer in range(n_layers):
        if layer == 0 or "Before each layer" in circuit:
            ops += _encoding(re.search(r"it applies (.*?)\. A layer", circuit)[1], x, n)
        for step in re.search(r"A layer is (.*?)\. ", circuit)[1].split(", then "):
            ops += _step(step, n, layer, weights)
    return ops


def _encoding(words, x, n):
    if "H and RZ of one input on each qubit" in words:
        pairs = [qml.IsingZZ(x[i] * x[j], [i, j]) for i, j in itertools.combinations(range(n), 2)]
        return [*map(qml.H, range(n)), *(qml.RZ(x[i], i) for i in range(n)), *pairs]
    return [getattr(qml, re.match(r"(R\w) on each qubit", words)[1])(x[i], i) for i in range(n)]


def _step(words, n, layer, weights):
    if "on each qubit" in words:
        names = re.findall(r"R[XYZ]", words)
        return [getattr(qml, name)(next(weights), i) for i in range(n) for name in names]
    name, reach, wraps, which = re.match(
        r"(\w+)\(i, i \+ (\w)( mod n)?\) for each (even|odd)?", words
    ).groups()
    if reach == "r":
        assert words.endswith("r = 1 + (l mod (n − 1))")
    reach = 1 + layer % (n - 1) if reach == "r" else int(reach)
    firsts = range(which == "odd", n if wraps else n - reach, 2 if which else 1)
    return [getattr(qml, name)([i, (i + reach) % n]) for i in firsts]


def observables(circuit):
    n, words = size_of(circuit)[0], circuit.partition("It reads the mean of ")[2]
    if words == "Z on qubit 0":
        return [qml.Z(0)]
    assert words.startswith("Z on each qubit")
    pairs = [qml.Z(i) @ qml.Z(i + 1) for i in range(n - 1)] * ("ZZ on each pair of neighbours" in words)
    return [*map(qml.Z, range(n)), *pairs]


def networks(text, name):
    """The number of inputs, and each candidate's layers."""
    inputs, rest = re.search(rf"The model {re.escape(name)} has (\d+) inputs.*? is (.*)", text).groups()
    return int(inputs), re.findall(
        r"(?:^(?!one of)|\(\d+\) (?=dense|circuit))(.*?) \([\d,]+ parameters\)", rest
    )


def count_parameters(text, width, layers):
    n_inputs, total = width, 0
    for layer in re.sub(r" \(with .*?\)", "", layers).split(", "):
        if dense := re.fullmatch(r"dense\((\d+)\)", layer):
            total, width = total + (width + 1) * int(dense[1]), int(dense[1])
        elif number := re.match(r"circuit (\d+)", layer):
            circuit, drawn = circuits(text)[int(number[1])], itertools.count()
            gates(circuit, [0.0] * width, drawn)
            scales = width * size_of(circuit)[1] * ("trained scale" in circuit)
            total, width = total + (next(drawn) + scales) * ("frozen" not in layer), len(observables(circuit))
        elif branch := re.match(r"joined to two ReLU layers of (\d+)", layer):
            units = int(branch[1])
            total, width = total + (n_inputs + 1) * units + (units + 1) * units, width + units
        else:
            assert re.fullmatch(r"(.* × )?(tanh|relu|sigmoid)|dropout.*", layer), layer
    return total
