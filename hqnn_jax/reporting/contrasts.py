"""The differences that a result judged or bounded, in one shape whatever its kind."""

from typing import Any

from hqnn_jax.experiments import BaselineResult, BenchmarkResult, FraudResult, Result, SearchResult

Contrast = dict[str, Any]


def contrasts(result: Result) -> list[Contrast]:
    """Verdicts with their `dataset`, `model` and `rival`. A positive difference favours the model.

    Those of the fraud study have an interval, but no `outcome` and no `margin`.
    """
    first = next(iter(result.record.datasets))
    found: list[tuple[str, str | None, str, dict[str, Any]]] = []
    if isinstance(result, BenchmarkResult):
        hybrid, control = result.record.conditions[:2]
        for dataset, verdict in result.verdicts.items():
            against = {control: verdict, **verdict["further_controls"]}
            found += [(dataset, hybrid, rival, each) for rival, each in against.items()]
    elif isinstance(result, BaselineResult) and result.verdict:
        found = [(first, result.model_name, rival, each) for rival, each in result.verdict["against"].items()]
    elif isinstance(result, SearchResult) and result.verdict:
        found = [(first, result.rows[0]["configuration"], result.verdict["rival"], result.verdict)]
    elif isinstance(result, FraudResult):
        found = [(first, "hybrid", f"control ({d['threshold_rule']})", d) for d in result.differences]
    return [
        {"dataset": dataset, "model": model, "rival": rival}
        | {key: value for key, value in facts.items() if key != "further_controls"}
        for dataset, model, rival, facts in found
    ]
