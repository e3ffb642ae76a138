"""What the fits of a record chose among their trials."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from hqnn_jax.circuits.processor import Processor, Route
from hqnn_jax.experiments.analysis.summaries import Row, mean
from hqnn_jax.records.record import Record
from hqnn_jax.settings.description import as_call, rebuild
from hqnn_jax.tables import Table


def candidate_rows(record: Record, dataset: str, condition: str) -> list[Row]:
    """For each trial of a condition: how often it won, and its mean score where it was chosen."""
    fits = record.fits_of(dataset, condition)
    trials = record.trials.get(condition, ())
    wins = Counter(record.chosen_trial(*key[:4]) for key in fits)
    choices = [fit.choice for fit in fits.values() if fit.choice]
    scores = np.array([record.trial_scores(*key[:4]) for key in fits]) if trials else np.empty(0)
    rows = []
    for place, trial in enumerate(trials):
        runs = [choice["trials"][place] for choice in choices]
        settings = ", ".join(f"{setting}={as_call(value)}" for setting, value in trial.items())
        rows.append(
            {
                "dataset": dataset,
                "model": condition,
                "candidate": runs[0]["name"] if runs else settings,
                "n_parameters": runs[0]["n_parameters"] if runs else None,
                "by": choices[0]["by"] if choices else "score on inner folds",
                "mean_score": mean(scores[:, place]) * (choices[0]["sign"] if choices else 1),
                "n_chosen": wins[place],
                "n_dropped": sum(run["dropped"] for run in runs),
            }
        )
    return rows


def times_chosen(record: Record, dataset: str, condition: str) -> dict[str, int]:
    """{candidate: the fits that it won}, the most first. A condition without trials has none."""
    rows = sorted(candidate_rows(record, dataset, condition), key=lambda row: -row["n_chosen"])
    return {row["candidate"]: row["n_chosen"] for row in rows}


def choice_tables(record: Record) -> list[Table]:
    """The candidates with their scores, and each single choice. A record without trials has neither."""
    rows = {
        (name, model): candidate_rows(record, name, model)
        for name in record.datasets
        for model in record.trials
    }
    if not (record.fits and rows):
        return []
    every = [row for own in rows.values() for row in own]
    place = ({"dataset": "dataset"} if len(record.datasets) > 1 else {}) | {"model": "model"}
    score = f"validation {every[0]['by']}" if not record.has_inner_folds() else every[0]["by"]
    columns = place | {"candidate": "candidate", "n_parameters": "params", "mean_score": score}
    columns |= {"n_chosen": "won"} | (
        {"n_dropped": "dropped early"} if any(r["n_dropped"] for r in every) else {}
    )

    def named(choice: Row) -> Any:
        where = [choice[key] for key in ("dataset", "model", "split", "seed") if key in choice]
        winner = record.chosen_trial(*where)
        return None if winner is None else rows[choice["dataset"], choice["model"]][winner]["candidate"]

    choices = [choice | {"chosen": named(choice)} for choice in record.tuning_choices()]
    of_one = place | {key: key for key in ("split", "seed") if key in choices[0]}
    return [
        Table("candidates", "The candidates, and how often each was chosen", every, columns),
        Table("tuning", "What each fit chose", choices, of_one | {"n_trials": "trials", "chosen": "chosen"}),
    ]


def one_circuit(record: Record, condition: str) -> str | None:
    """In words, the circuit of a condition that has just one."""
    if len({repr(trial.get("model")) for trial in record.trials.get(condition, ())}) > 1:
        return None
    match record.settings["conditions"][condition]["arguments"]["learner"]:
        case {"arguments": {"circuit": {"arguments": {"n_qubits": n, "n_layers": count, "entangler": kind}}}}:
            layers = f"{count} {kind if isinstance(kind, str) else 'custom'} layer{'s' * (count != 1)}"
            return f"{layers} on {n} qubit{'s' * (n != 1)}"
        case {"arguments": {"circuit": {"arguments": {"n_qubits": n}}}}:
            return f"your own, on {n} qubit{'s' * (n != 1)}"
    return None


def routings(record: Record, condition: str) -> list[Row]:
    """How each circuit of a condition was placed on its named device; none without one."""
    own = record.settings["conditions"][condition]["arguments"]["learner"]
    found: list[Any] = []
    for each in _routed([trial.get("model", own) for trial in record.trials.get(condition, [{}])]):
        found += [each] * (each not in found)
    return [rebuild(each, [Processor, Route]).routing() for each in found]


def _routed(described: Any) -> Iterator[Any]:
    match described:
        case {"class": "Processor", "arguments": {"route": dict()}}:
            yield described
        case dict() | list():
            for part in described.values() if isinstance(described, dict) else described:
                yield from _routed(part)
