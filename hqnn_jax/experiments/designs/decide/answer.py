"""From a lead to yes, no or unknown, and the sentence that says it."""

from dataclasses import dataclass
from typing import Any, Literal

from hqnn_jax.experiments.analysis.verdict import Pair
from hqnn_jax.experiments.designs.decide.lead import Lead
from hqnn_jax.experiments.designs.decide.planning import Plan, count_fits

Word = Literal["yes", "no", "unknown"]


def answer_for(lead: Lead, margin: float, alpha: float) -> Word:
    """No comes first: a gain that is surely below the margin does not count."""
    if lead.mean + lead.reach(alpha) < margin:
        return "no"
    return "yes" if lead.mean > lead.reach(alpha / 2) else "unknown"


@dataclass(frozen=True)
class Answer:
    """What one dataset says. `obstacle` is why no interval holds, and `scarce` what the table has few of."""

    pair: Pair
    lead: Lead
    plan: Plan
    obstacle: str | None
    scarce: str

    @property
    def word(self) -> Word:
        return "unknown" if self.obstacle else answer_for(self.lead, self.plan.margin, self.plan.alpha)

    @property
    def interval(self) -> list[float]:
        reach = self.lead.reach(self.plan.alpha / 2)
        return [self.lead.mean - reach, self.lead.mean + reach]

    @property
    def upper_bound(self) -> float:
        return self.lead.mean + self.lead.reach(self.plan.alpha)

    @property
    def fits_to_settle(self) -> int | None:
        """The `max_fits` at which an unknown answer would become known, if the lead stayed as it is."""
        if self.obstacle or self.word != "unknown":
            return None
        margin, alpha = self.plan.margin, self.plan.alpha
        settled = (
            step for step in self.plan.outlook(self.lead) if answer_for(step, margin, alpha) != "unknown"
        )
        return next((count_fits(step.size) for step in settled), None)

    def to_dict(self) -> dict[str, Any]:
        lead, plan = self.lead, self.plan
        return {
            "answer": self.word,
            "sentence": f"{self.word.capitalize()}: {self.obstacle or self._reason()}.",
            "mean_difference": lead.mean,
            "interval": self.interval,
            "upper_bound": self.upper_bound,
            "standard_error": lead.standard_error,
            "confidence": 1 - plan.alpha,
            "margin": float(plan.margin),
            "smallest_margin": lead.smallest_margin(plan.alpha),
            "n_splits": lead.size.n_splits,
            "n_seeds": lead.size.n_seeds,
            "n_fits": count_fits(lead.size),
            "n_failed": self.pair.n_failed,
            "stopped": plan.reason_to_stop(lead) or "max_fits",
            "fits_to_settle": self.fits_to_settle,
        }

    def numbers(self) -> str:
        """The lead and its interval, as part of a sentence."""
        low, high = map(self._signed, self.interval)
        level = f"{(1 - self.plan.alpha) * 100:.4g}%"
        return f"{self._signed(self.lead.mean)} {self.pair.unit}, {level} interval {low} to {high}"

    def _reason(self) -> str:
        name, rival, margin = self.pair.name, self.pair.rival_name, f"{self.plan.margin:g}"
        (low, high), numbers = self.interval, self.numbers()
        if self.word == "yes":
            return f"{name} beats {rival} ({numbers})"
        if self.word == "unknown":
            return f"{name} may or may not gain {margin} over {rival} ({numbers}). {self._advice()}"
        bound = f"Its lead is at most {self._signed(self.upper_bound)}"
        if high < 0:
            return f"{name} is worse than {rival} ({numbers}). {bound}"
        if low > 0:
            return f"{name} is better than {rival}, but by less than {margin} ({numbers}). {bound}"
        return f"{name} does not gain {margin} over {rival} ({numbers}). {bound}"

    def _advice(self) -> str:
        if needed := self.fits_to_settle:
            more = needed - count_fits(self.lead.size)
            return f"If the lead stays as it is, {more:,} more fits would settle it (--max-fits {needed})"
        if self.lead.size.n_seeds == 1:
            second_round = 4 * count_fits(self.lead.size)
            return f"One seed cannot show whether more fits would help; try --max-fits {second_round}"
        supported = self.lead.smallest_margin(self.plan.alpha)
        return (
            f"More fits would not settle it: the table has too few {self.scarce} for this margin, "
            f"and supports one of about {supported:.2g}"
        )

    def _signed(self, value: float) -> str:
        return f"{value:+.{self.pair.digits}f}"
