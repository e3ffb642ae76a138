"""What `explain` returns, and how it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax import notebook_html
from hqnn_jax.errors import printable
from hqnn_jax.explanation.formula import Formula
from hqnn_jax.explanation.numpy_file import encoded_columns, numpy_file
from hqnn_jax.explanation.surroundings import Surroundings
from hqnn_jax.tables import Table
from hqnn_jax.training import TrainedModel

ENOUGH = 0.99
# Rounding in float64, over all terms.
_EXACT = 1e-7
_SHOWN_TERMS, _SHOWN_POINTS, _SHOWN_INPUTS, _SHOWN_COLUMNS, _BAR_WIDTH = 10, 10, 12, 3, 30

Point = Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A trained hybrid as a classical formula, and how quantum its states are.

    Attributes:
        curve: For the largest terms: `n_terms`, `agreement`, `least_class_agreement`, `bound`.
        n_rows: The rows on which agreement was measured. For a fit, they are not those that it was fitted on.
        entanglement: The mean Meyer–Wallach measure, from 0 for product states to 1; None if out of reach.
        without_entangling: The share of labels that are `kept` when those gates are removed. With true
            labels, also the `metric`, the model's `score` and its `score_without`.
    """

    trained: TrainedModel
    formula: Formula
    curve: Sequence[Point]
    n_rows: int
    entanglement: float | None = None
    without_entangling: Mapping[str, Any] | None = None

    @property
    def method(self) -> str:
        """One of "exact", "truncated" (with a bound) and "fit" (without one)."""
        dropped = self.formula.dropped
        return "fit" if dropped is None else "exact" if dropped.max() < _EXACT else "truncated"

    @property
    def n_terms(self) -> int:
        return len(self.formula)

    @property
    def terms_needed(self) -> int | None:
        """The fewest largest terms from which on the agreement is 99%; None if all terms fall short."""
        point = self._enough("agreement")
        return None if point is None else int(point["n_terms"])

    @property
    def agreement(self) -> float:
        """That of the needed terms, or else of all."""
        return float((self._enough("agreement") or self.curve[-1])["agreement"])

    @property
    def bound(self) -> float | None:
        """The most by which those terms miss a logit, for every input. A fit has none."""
        return (self._enough("agreement") or self.curve[-1])["bound"]

    @property
    def agreement_of(self) -> str:
        return "the model's labels" if self.trained.classes else "the variance of the model's outputs"

    @property
    def routing(self) -> dict[str, Any] | None:
        """How the circuit was placed on the model's named device, if it has one."""
        noise = self._model.backend.noise
        return noise.processor.routing() if noise and noise.processor else None

    @property
    def _model(self) -> Any:
        return self.trained.model

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints."""
        names = (
            "method",
            "n_terms",
            "terms_needed",
            "agreement",
            "bound",
            "entanglement",
            "without_entangling",
        )
        of_classes = self._enough("least_class_agreement")
        return {name: getattr(self, name) for name in (*names, "n_rows", "routing", "curve")} | {
            "terms_for_each_class": of_classes and of_classes["n_terms"],
            "terms": self._terms(100),
            "sentences": self.sentences(),
        }

    def to_python(self) -> str:
        """A file that needs only NumPy. Its `logits(x)` takes rows after the first step of `preprocess`."""
        return numpy_file(self.trained, Surroundings.of(self.trained), self.formula, self._claim())

    def sentences(self) -> list[str]:
        return [self._claim(), self._how_short(), *self._how_quantum(), self._meaning()]

    def tables(self) -> list[Table]:
        columns = {"coefficient": "coefficient", "term": "term"}
        tables = [Table("terms", "The largest terms", self._terms(_SHOWN_TERMS), columns)]
        return tables + self._inputs()

    def to_text(self, width: int | None = None) -> str:
        tables = [table.to_text(width) for table in (*self.tables(), self._bars())]
        return "\n\n".join([*tables, "\n".join(map(printable, self.sentences()))])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        sentences = map(notebook_html.paragraph, self.sentences())
        return notebook_html.block(*sentences, *(table._repr_html_() for table in self.tables()))

    def _enough(self, key: str) -> Point | None:
        short = [place for place, point in enumerate(self.curve) if (point[key] or 0) < ENOUGH]
        return next(iter(self.curve[max(short, default=-1) + 1 :]), None)

    def _claim(self) -> str:
        what = "The circuit's part of the model" if Surroundings.of(self.trained).branch else "The model"
        what += ", in the mean over shots," if self._model.backend.shots else ""
        terms = _counted(self.n_terms, "term")
        if self.method == "exact":
            return f"{what} is exactly a sum of {terms}."
        if self.method == "fit":
            return f"{what} has no short exact sum, so this is a fit of {terms}, with no bound on its error."
        bound = _rounded_up(self.curve[-1]["bound"])
        return f"{what} has too long a sum, so it was truncated to {terms}, within {bound} for every input."

    def _how_short(self) -> str:
        needed, rows = self.terms_needed, _counted(self.n_rows, "row")
        rows += " that were not fitted" * (self.method == "fit")
        share = f"{np.floor(1000 * self.agreement) / 10:g}% of {self.agreement_of} on {rows}"
        text = f"All terms together give only {share}"
        if needed is not None:
            text = f"The largest {'term gives' if needed == 1 else f'{needed:,} terms give'} {share}"
        if needed is not None and self.bound is not None:
            text += f", and for every input the logit is within {_rounded_up(self.bound)} of the model's"
        of_classes = self._enough("least_class_agreement")
        if needed is None or not self.trained.classes or (of_classes and of_classes["n_terms"] == needed):
            return f"{text}."
        reach = f"takes {of_classes['n_terms']:,}" if of_classes else "is not reached"
        return f"{text}. {ENOUGH:.0%} within each class {reach}."

    def _how_quantum(self) -> list[str]:
        when = "Without noise, the" if self._model.backend.noise else "The"
        sentences = ["The entanglement cannot be computed, as the circuit is too large or holds noise."]
        if self.entanglement is not None:
            scale = "Meyer–Wallach: 0 is none, 1 is full"
            sentences = [
                f"{when} states of these rows have an entanglement of {self.entanglement:.2f} ({scale})."
            ]
        if not (without := self.without_entangling):
            return sentences
        text = f"With the entangling gates removed and no new training, {without['kept']:.1%} of "
        text += f"{self.agreement_of} {'stay' if self.trained.classes else 'stays'}"
        if "metric" in without:
            text += ", and {metric} goes from {score:.3f} to {score_without:.3f}".format(**without)
        return [*sentences, f"{text}."]

    def _meaning(self) -> str:
        if self.terms_needed is None:
            return "No short classical formula was found. That does not show that none exists."
        return (
            "So this model has a short classical formula. That does not show that a classical learner "
            "would have found it."
        )

    def _terms(self, most: int) -> list[dict[str, Any]]:
        return [
            {"coefficient": own if len(own) > 1 else own[0], "term": self.formula.term_text(index)}
            for index, own in enumerate(self.formula.coefficients[:most].tolist())
        ]

    def _inputs(self) -> list[Table]:
        """What the inputs of the shown terms are made of, where the model's columns have names."""
        encoder, angles = Surroundings.of(self.trained).encoder, self.formula.angles
        factors = sorted(set(self.formula.factors[:_SHOWN_TERMS].flat) - {0})
        used = (
            [f - 1 for f in factors]
            if angles is None
            else [i for f in factors for i in angles[(f - 1) // 2][1]]
        )
        names = encoded_columns(self.trained)
        if not used or len(self.trained.preprocess) > 1:
            return []
        rows = []
        for index in sorted(set(used))[:_SHOWN_INPUTS]:
            weights = np.eye(1, len(names), index)[0] if encoder is None else encoder.weights[:, index]
            heaviest = [at for at in np.argsort(-abs(weights))[:_SHOWN_COLUMNS] if weights[at]]
            parts = ", ".join(f"{names[at]} ({weights[at]:+.2f})" for at in heaviest)
            rows.append({"input": f"{'u' if angles is None else 'a'}{index}", "columns": parts})
        title = "The circuit's inputs" + (", scaled to length 1" if angles is None else "")
        return [Table("inputs", title, rows, {"input": "input", "columns": "columns of most weight"})]

    def _bars(self) -> Table:
        """The plot as text."""
        last = min(4 * (self.terms_needed or self.n_terms), len(self.curve))
        places = {*np.geomspace(1, last, _SHOWN_POINTS - 1).round().astype(int), len(self.curve)}
        points = [self.curve[place - 1] for place in sorted(places)]
        rows = [{**point, "bar": "#" * int(_BAR_WIDTH * point["agreement"] + 1e-9)} for point in points]
        columns = {"n_terms": "terms", "bar": "", "agreement": "agreement"}
        columns |= {"least_class_agreement": "in the worst class"} if self.trained.classes else {}
        columns |= {} if self.method == "fit" else {"bound": "bound"}
        return Table("agreement", "Agreement with the model", rows, columns)


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _rounded_up(bound: float) -> str:
    """
    >>> _rounded_up(1.2301), _rounded_up(0.0)
    ('1.24', '0')
    """
    if bound < _EXACT:
        return "0"
    unit = 10.0 ** (np.floor(np.log10(bound)) - 2)
    return f"{np.ceil(bound / unit) * unit:.3g}"
