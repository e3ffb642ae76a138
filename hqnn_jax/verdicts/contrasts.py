"""What a result has judged: each lead over a rival, and all their outcomes as one grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hqnn_jax.tables import Table

TONES = {"better": "better", "yes": "better", "worse": "worse", "no": "worse", "equivalent": "equivalent"}
# So many sentences can still be read one by one.
_FEW_SENTENCES = 4
_MOST_BARS, _BAR_WIDTH = 24, 33


def decimals(size: float) -> int:
    """Three, or more where a number of this size needs them to show two digits."""
    return max(3, 1 - math.floor(math.log10(abs(size)))) if math.isfinite(size) and size else 3


class Outcome(NamedTuple):
    """An answer in a word or two, and what it is about.

    A report colours "better", "worse" and "equivalent". Another word takes the colour of the one in `like`.
    """

    word: str
    about: str
    like: str | None = None

    @classmethod
    def of(cls, answer: str, about: str) -> "Outcome":
        """For "yes", "no" or "unknown"."""
        return cls(answer, about, TONES.get(answer))


@dataclass(frozen=True)
class Contrast:
    """The lead of a model over a rival, with its interval. A positive difference favours the model.

    `equivalence_interval` is the one that must lie within ± `margin` for the two to count as equivalent.
    `sentence` says the outcome in full. A rival that `is_context` is not the one that the question is about.
    """

    dataset: str
    model: str
    rival: str
    mean_difference: float
    interval: Sequence[float]
    confidence: float
    outcome: str | None = None
    margin: float | None = None
    equivalence_interval: Sequence[float] | None = None
    n_failed: int = 0
    sentence: str | None = None
    is_context: bool = False

    @property
    def tone(self) -> str:
        """The outcome whose colour this one takes: "better", "worse", "equivalent" or "open"."""
        return TONES.get(self.outcome or "", "open")

    @property
    def lead_as_text(self) -> str:
        """The mean difference as text, with the decimals that show one of the margin's size."""
        lead = self.mean_difference
        return f"{lead:+.{decimals(self.margin or 1)}f}" if math.isfinite(lead) else ""

    def as_bar(self, low: float, high: float) -> str:
        """The interval on an axis from `low` to `high`, with its mean and with zero."""

        def place(value: float) -> int:
            return round((value - low) / (high - low or 1) * (_BAR_WIDTH - 1))

        first, last = map(place, self.interval)
        marks = [" "] * first + ["-"] * (last - first + 1) + [" "] * (_BAR_WIDTH - last - 1)
        marks[place(0)] = "+" if first <= place(0) <= last else "|"
        marks[place(self.mean_difference)] = "o"
        return "".join(marks)

    def as_cell(self) -> str:
        return f"{self.outcome} {self.lead_as_text}".strip()


@dataclass(frozen=True)
class OutcomeGrid:
    """The outcomes of one model: datasets × rivals, or for one dataset a column of rivals."""

    model: str
    corner: str
    columns: list[str]
    rows: dict[str, list[Contrast | None]]

    @property
    def title(self) -> str:
        return f"The outcome and the lead of {self.model} against each rival"

    def as_table(self) -> Table:
        keys = [f"column{index}" for index in range(len(self.columns))]
        rows = [
            {"name": name} | {key: cell and cell.as_cell() for key, cell in zip(keys, cells, strict=True)}
            for name, cells in self.rows.items()
        ]
        columns = {"name": self.corner} | dict(zip(keys, self.columns, strict=True))
        return Table("outcomes", self.title, rows, columns)


def outcome_grids(contrasts: Sequence[Contrast]) -> list[OutcomeGrid]:
    """One grid for each model on trial. A single outcome needs none."""
    judged = {(each.model, each.dataset, each.rival): each for each in contrasts if each.outcome}
    datasets, grids = list(dict.fromkeys(dataset for _, dataset, _ in judged)), []
    for model in dict.fromkeys(model for model, _, _ in judged if len(judged) > 1):
        rivals = list(dict.fromkeys(rival for own, _, rival in judged if own == model))
        if len(datasets) == 1:
            column = {rival: [judged.get((model, datasets[0], rival))] for rival in rivals}
            grids.append(OutcomeGrid(model, "against", datasets, column))
        else:
            rows = {name: [judged.get((model, name, rival)) for rival in rivals] for name in datasets}
            grids.append(OutcomeGrid(model, "dataset", rivals, rows))
    return grids


def apart_from_grid(sentences: Sequence[str], contrasts: Sequence[Contrast]) -> tuple[list[str], list[str]]:
    """The sentences to show at once, and those that only spell out a cell of the grid, if they are many."""
    of_cells = [each.sentence for each in contrasts if each.sentence]
    spelled_out = dict.fromkeys(text for text in sentences if any(own in text for own in of_cells))
    if len(spelled_out) <= _FEW_SENTENCES:
        return list(sentences), []
    return [text for text in sentences if text not in spelled_out], list(spelled_out)


def interval_bars(contrasts: Sequence[Contrast]) -> list[Table]:
    """The forest plot as text, if the leads are few enough, with their context or without it."""
    drawn = [each for each in contrasts if all(map(math.isfinite, each.interval))]
    drawn = drawn if len(drawn) <= _MOST_BARS else [each for each in drawn if not each.is_context]
    if not 0 < len(drawn) <= _MOST_BARS:
        return []
    ends = [0, *(value for each in drawn for value in (*each.interval, each.mean_difference))]
    low, high = min(ends), max(ends)
    axis = f"{low:<+{_BAR_WIDTH // 2}.2g}{high:>+{_BAR_WIDTH - _BAR_WIDTH // 2}.2g}"
    rows = [vars(each) | {"bar": each.as_bar(low, high)} for each in drawn]
    columns = {"dataset": "dataset", "rival": "against", "bar": axis}
    return [Table("bars", "Leads and their intervals; | marks zero", rows, columns)]
