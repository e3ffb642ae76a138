"""Stored settings of an older format, rewritten so that today's classes read them as they were meant."""

from typing import Any

_PACKAGE = "hqnn_jax"
# Format 1 left these fields out while they had these values, and its first release lacked them.
_LEFT_OUT: dict[str, dict[str, Any]] = {
    "Recipe": {"metric": None, "smooth_threshold": False, "averaging": None},
    "Condition": {"max_seeds": None},
    "Noise": {"two_qubit_p": None, "two_qubit_channel": "depolarizing", "model": None},
    "Comparison": {"metric": None, "pairs": None, "context": False, "share_alpha": True, "passes": None},
    "FraudAnalysis": {"metric": "mcc"},
    "ReducerAnalysis": {"metric": "mcc"},
    "Overview": {"metric": None},
}
_SUITE_PAIRS = {"hybrid": "control", "reuploading": "control", "kernel": "rbf"}
_OLD_RULES = {"share_compiled_code": False, "redraw": False, "recipe_by_dataset": None}


def migrated(description: Any, format_version: int) -> Any:
    """A description from a file of that format, or any JSON that holds some, in today's form.

    >>> old = {"class": "Recipe", "package": "hqnn_jax", "arguments": {"lr": 0.01}}
    >>> migrated(old, 1)["arguments"]
    {'lr': 0.01, 'metric': None, 'smooth_threshold': False, 'averaging': None}
    """
    return _from_format_1(description) if format_version < 2 else description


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
    return arguments
