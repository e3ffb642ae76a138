"""How large the next round is. That depends on the interval's width, and never on where the interval lies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hqnn_jax.experiments.designs.decide.lead import Lead
from hqnn_jax.records.record import Extent

Stop = Literal["failed", "narrow", "no_gain", "max_fits"]

# A doubling of the fits must narrow the interval by this share.
_LEAST_GAIN = 0.05
_LEAST_DIFFERENCES = 8
_MOST_FITS_FORESEEN = 100_000


class Question(NamedTuple):
    """Whether one condition gains the margin over another, on one dataset."""

    dataset: str
    model: str
    control: str

    @property
    def pair(self) -> tuple[str, str]:
        return self.model, self.control


class Round(NamedTuple):
    """The size to run next. `is_last` says that the limit on fits cut it short."""

    size: Extent
    is_last: bool = False


def count_fits(size: Extent) -> int:
    """Of a model and its control together."""
    return 2 * size.n_splits * size.n_seeds


def first_size(per_pass: int) -> Extent:
    """One pass over the splits, with enough seeds for a first interval."""
    return Extent(per_pass, math.ceil(_LEAST_DIFFERENCES / per_pass))


@dataclass(frozen=True)
class Plan:
    """The rounds of one dataset. Its splits come in passes of `per_pass`, up to `most_splits`."""

    per_pass: int
    most_splits: int
    margin: float
    alpha: float

    def next_round(self, lead: Lead, max_fits: float) -> Round | None:
        """The round after the one that measured `lead`; None if that was the last."""
        if self.reason_to_stop(lead):
            return None
        steps = self._doubling(lead)
        # A limit only cuts the steps short, so a run with a higher limit has all the fits of this one.
        allowed = [size for size in steps if count_fits(size) <= max_fits]
        return Round(allowed[-1], allowed != steps) if allowed else None

    def reason_to_stop(self, lead: Lead) -> Stop | None:
        """Why no further round is worth running, whatever the limit on fits."""
        if not math.isfinite(lead.mean):
            return "failed"
        if self._first_steps(lead.size):
            return None
        if lead.smallest_margin(self.alpha) <= self.margin:
            return "narrow"
        narrowed = lead.at(self._doubling(lead)[-1])
        return "no_gain" if narrowed.standard_error > (1 - _LEAST_GAIN) * lead.standard_error else None

    def outlook(self, lead: Lead) -> Iterator[Lead]:
        """Each step that a run without a limit would take, if the lead and its variance stayed the same."""
        while count_fits(lead.size) < _MOST_FITS_FORESEEN and not self.reason_to_stop(lead):
            steps = [lead.at(size) for size in self._doubling(lead)]
            yield from steps
            lead = steps[-1]

    def _first_steps(self, size: Extent) -> list[Extent]:
        """Twice the first seeds and two passes, since fewer can tell neither the width nor its parts."""
        seeds = 2 * first_size(self.per_pass).n_seeds
        steps = [Extent(self.per_pass, seeds), Extent(min(2 * self.per_pass, self.most_splits), seeds)]
        return [step for step in dict.fromkeys(steps) if count_fits(step) > count_fits(size)]

    def _doubling(self, lead: Lead) -> list[Extent]:
        """Steps of one pass or one seed, each the one that gains most per fit, to twice the fits."""
        if first := self._first_steps(lead.size):
            return first
        steps, now = [], lead
        while count_fits(now.size) < 2 * count_fits(lead.size):
            now = self._best_step(now)
            steps.append(now.size)
        return steps

    def _best_step(self, lead: Lead) -> Lead:
        n_splits, n_seeds = lead.size
        sizes = [Extent(n_splits, n_seeds + 1), Extent(n_splits + self.per_pass, n_seeds)]

        def gain(step: Lead) -> float:
            added = count_fits(step.size) - count_fits(lead.size)
            return (lead.reach(0.025) - step.reach(0.025)) / added

        return max((lead.at(size) for size in sizes if size.n_splits <= self.most_splits), key=gain)
