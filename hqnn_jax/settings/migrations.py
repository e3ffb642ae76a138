"""Stored settings of an older format, rewritten so that today's classes read them as they were meant."""

from collections.abc import Mapping
from typing import Any

_PACKAGE = "hqnn_jax"
# Format 1 left these fields out while they had these values, and its first release lacked them.
_LEFT_OUT: dict[str, dict[str, Any]] = {
    "Recipe": {"metric": None, "smooth_threshold": False, "averaging": None},
    "Condition": {"max_seeds": None},
    "Noise": {"two_qubit_p": None, "two_qubit_channel": "depolarizing", "model": None, "processor": None},
    "Comparison": {"metric": None, "pairs": None, "context": False, "share_alpha": True, "passes": None},
    "FraudAnalysis": {"metric": "mcc"},
    "ReducerAnalysis": {"metric": "mcc"},
    "Overview": {"metric": None},
    "TableEncoder": {"guess_missing": False},
}
_SUITE_PAIRS = {"hybrid": "control", "reuploading": "control", "kernel": "rbf"}
_OLD_RULES = {"share_compiled_code": False, "redraw": False, "recipe_by_dataset": None}


def migrated(description: Any, format_version: int) -> Any:
    """A description from a file of that format, or any JSON that holds some, in today's form.

    >>> old = {"class": "Recipe", "package": "hqnn_jax", "arguments": {"lr": 0.01}}
    >>> migrated(old, 1)["arguments"]
    {'lr': 0.01, 'metric': None, 'smooth_threshold': False, 'averaging': None}
    """
    if format_version >= 2:
        return description
    description = _from_format_1(description)
    _mark_own_code(description, {})
    return description


def migrated_source(facts: Mapping[str, Any], format_version: int) -> dict[str, Any] | None:
    """The arguments with which `load_dataset` gives the table that a record's dataset had."""
    source: dict[str, Any] | None = facts["source"]
    if format_version >= 2 or source is None:
        return source
    found = {finding["code"]: finding["value"] for finding in facts["findings"]}
    # Format 1 took the last column, the rarer label and every value as they came.
    old = {"as_is": True, "guess_missing": False}
    if "TARGET_COLUMN" in found:
        old["target"] = found["TARGET_COLUMN"]
    if facts["task"] == "binary" and "BUILT_IN" not in found:
        old["positive"] = facts["classes"][1:]
    # Options that had no effect on the file's format are now refused.
    unused = " ".join(each["message"] for each in facts["findings"] if each["code"] == "OPTION_UNUSED")
    return old | {
        name: value for name, value in source.items() if f"--{name.replace('_', '-')} " not in unused
    }


def _mark_own_code(node: Any, hashes: dict[str, list[str]]) -> None:
    """Format 1 gave each of the user's objects a hash, which also told those of one name apart."""
    if isinstance(node, dict) and "package" in node and isinstance(node.get("content"), dict):
        seen = hashes.setdefault(str(node.get("object", node.get("class"))), [])
        seen += {node["content"]["sha256"]} - {*seen}
        node |= {"own": True, "number": seen.index(node["content"]["sha256"])}
    for item in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _mark_own_code(item, hashes)


def _from_format_1(node: Any) -> Any:
    if isinstance(node, list):
        return [_from_format_1(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() >= {"analysis", "conditions"}:
        node = node | {"analysis": _as_comparison(node["analysis"], node["conditions"])}
    node = {key: _from_format_1(item) for key, item in node.items()}
    # A user's class may have one of our names. The first release named no package.
    if (
        isinstance(node.get("class"), str)
        and "arguments" in node
        and node.get("package", _PACKAGE) == _PACKAGE
    ):
        node["arguments"] = _arguments(node["class"], node["arguments"])
    return node


def _as_comparison(analysis: dict[str, Any], conditions: Any) -> dict[str, Any]:
    """`decide` and the suite each had an analysis of their own."""
    if analysis.get("class") not in ("Decision", "SuiteAnalysis") or analysis.get("package") != _PACKAGE:
        return analysis
    arguments = dict(analysis["arguments"], test="corrected-t", context=True)
    arguments["passes"] = arguments.pop("repeats")
    if analysis["class"] == "SuiteAnalysis":
        pairs = [list(pair) for pair in _SUITE_PAIRS.items() if pair[0] in conditions]
        arguments |= {"pairs": {"mapping": pairs}, "share_alpha": False}
    return analysis | {"class": "Comparison", "arguments": arguments}


def _arguments(name: str, given: dict[str, Any]) -> dict[str, Any]:
    arguments = given | {key: value for key, value in _LEFT_OUT.get(name, {}).items() if key not in given}
    # These had no effect, and are refused today.
    if name == "Circuit" and arguments.get("encoding", "angle") not in ("angle", "reuploading"):
        arguments["rotation"] = "X"
    if name in ("SerialHybrid", "ParallelHybrid") and arguments.get("dense_init") == "fan_in":
        arguments["encoder_gain"] = 0.1
    if name == "Condition":
        rules = {key: arguments.pop(key, value) for key, value in _OLD_RULES.items()}
        arguments["old_rules"] = {"class": "OldRules", "package": _PACKAGE, "arguments": rules}
        _keep_kernel_calibration(arguments["learner"])
    return arguments


def _keep_kernel_calibration(node: Any) -> None:
    """In a record's learner only, so that a saved classifier that is fitted again gets today's."""
    if isinstance(node, dict) and node.get("class") in ("QuantumKernelClassifier", "RBFKernelClassifier"):
        arguments = node["arguments"]
        if node.get("package") == _PACKAGE:
            arguments |= {"as_is": True, "calibration": arguments["calibration"] and "platt-0.2.0"}
    for item in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _keep_kernel_calibration(item)
