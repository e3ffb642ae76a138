"""How large the next round is. That depends on the interval's width, and never on where the interval lies."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hqnn_jax.evaluation.lead import Lead
from hqnn_jax.records.record import Extent

Stop = Literal["failed", "narrow", "no_gain", "max_fits"]

# Ten passes over ten folds would narrow the corrected interval by only 5% more.
MOST_PASSES = 5

# A doubling of the fits must narrow the interval by this share.
_LEAST_GAIN = 0.05
_LEAST_DIFFERENCES = 8
_MOST_FITS_FORESEEN = 100_000


class Round(NamedTuple):
    """The size to run next. `is_last` says that the limit on fits cut it short."""

    size: Extent
    is_last: bool = False


def count_fits(size: Extent | Lead) -> int:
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
        allowed = [step for step in steps if count_fits(step) <= max_fits]
        return Round(Extent(allowed[-1].n_splits, allowed[-1].n_seeds), allowed != steps) if allowed else None

    def reason_to_stop(self, lead: Lead) -> Stop | None:
        """Why no further round is worth running, whatever the limit on fits."""
        if not math.isfinite(lead.mean):
            return "failed"
        if self._first_steps(lead):
            return None
        if not lead.degrees_of_freedom or lead.smallest_margin(self.alpha) <= self.margin:
            return "narrow"
        narrowed = self._doubling(lead)[-1]
        return "no_gain" if narrowed.standard_error > (1 - _LEAST_GAIN) * lead.standard_error else None

    def fits_to_settle(self, lead: Lead) -> int | None:
        """The `max_fits` at which an unknown answer would be known, if the lead and its spread stayed."""
        settled = (step for step in self._outlook(lead) if step.answer(self.margin, self.alpha) != "unknown")
        return next(map(count_fits, settled), None)

    def advice(self, lead: Lead) -> str:
        """For an unknown answer. More fits move the lead and its spread, so they are never ruled out."""
        n_fits, supported = count_fits(lead), lead.smallest_margin(self.alpha)
        if needed := self.fits_to_settle(lead):
            more = needed - n_fits
            return f"If the lead stays as it is, {more:,} more fits would settle it (--max-fits {needed})"
        if self.reason_to_stop(lead):
            return (
                f"Twice the fits would narrow the interval by less than {_LEAST_GAIN:.0%}. "
                f"An interval of this width settles a margin of about {supported:.2g}"
            )
        return (
            f"An interval of this width settles a margin of about {supported:.2g}. "
            f"More fits may narrow it and move the lead; try --max-fits {4 * n_fits}"
        )

    def _outlook(self, lead: Lead) -> Iterator[Lead]:
        """Each step that a run without a limit would take."""
        while count_fits(lead) < _MOST_FITS_FORESEEN and not self.reason_to_stop(lead):
            steps = self._doubling(lead)
            yield from steps
            lead = steps[-1]

    def _first_steps(self, lead: Lead) -> list[Lead]:
        """Twice the first seeds and two passes, since fewer can tell neither the width nor its parts."""
        n_seeds = 2 * first_size(self.per_pass).n_seeds
        splits = dict.fromkeys([self.per_pass, min(2 * self.per_pass, self.most_splits)])
        steps = [lead.at(n_splits, n_seeds) for n_splits in splits]
        return [step for step in steps if count_fits(step) > count_fits(lead)]

    def _doubling(self, lead: Lead) -> list[Lead]:
        """Steps of one pass or one seed, each the one that gains most per fit, to twice the fits."""
        if first := self._first_steps(lead):
            return first
        steps = [self._best_step(lead)]
        while count_fits(steps[-1]) < 2 * count_fits(lead):
            steps.append(self._best_step(steps[-1]))
        return steps

    def _best_step(self, lead: Lead) -> Lead:
        steps = [
            lead.at(lead.n_splits, lead.n_seeds + 1),
            lead.at(lead.n_splits + self.per_pass, lead.n_seeds),
        ]

        def gain(step: Lead) -> float:
            return (lead.reach(0.025) - step.reach(0.025)) / (count_fits(step) - count_fits(lead))

        return max((step for step in steps if step.n_splits <= self.most_splits), key=gain)
