"""A hybrid against its control with fewer parameters, or from fewer training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hqnn_jax.circuits import Circuit
from hqnn_jax.data import Dataset, Folds, Split
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.data.splits import strata_of
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.analysis.curve import Curve, CurveResult, at_size
from hqnn_jax.experiments.designs.inputs import Folder, named_tables
from hqnn_jax.experiments.designs.rounds import carry_out
from hqnn_jax.experiments.designs.sides import Treatment
from hqnn_jax.experiments.spec.candidates import Side, count_trials, default_hybrids
from hqnn_jax.experiments.spec.experiment import Experiment, Splitter
from hqnn_jax.models import MLP
from hqnn_jax.records.scores import MetricLike
from hqnn_jax.training import Recipe

_QUBITS, _N_SIZES, _MOST_SIZES = (2, 4, 8, 12), 4, 20
# A size needs so many rows of each class. The default sizes start at twice that, and at so many rows.
_FEWEST_OF_A_CLASS, _FEWEST_BY_DEFAULT = 5, 50


@dataclass(frozen=True)
class NestedRows:
    """The splits of `splits`, each with as many training rows as `sizes` gives for the dataset's name.

    A smaller sample lies within every larger one, and the test rows stay the same.
    """

    splits: Splitter
    sizes: Mapping[str, int]

    def split(self, dataset: Dataset, seed: int) -> list[Split]:
        size, strata, samples = self.sizes[dataset.name], strata_of(dataset), []
        for number, (fit, validation, test) in enumerate(self.splits.split(dataset, seed)):
            random = np.random.default_rng([seed, number])
            n_validation = round(size * len(validation) / (len(fit) + len(validation)))
            fit = _in_turns(fit, strata, random)[: size - n_validation]
            validation = _in_turns(validation, strata, random)[:n_validation]
            samples.append(Split(np.sort(fit), np.sort(validation), test))
        return samples


def _in_turns(rows: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A random order in which every beginning has each class, and in about its share."""
    rows, places = random.permutation(rows), np.empty(len(rows))
    for stratum in np.unique(strata[rows]):
        own = strata[rows] == stratum
        places[own] = np.append(0, np.arange(1.5, own.sum())) / own.sum()
    return rows[np.argsort(places, kind="stable")]


def curve(
    data: Any,
    hybrid: Any = None,
    *,
    over: str,
    sizes: Sequence[int] | None = None,
    metric: MetricLike | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
    splits: Splitter | None = None,
    n_seeds: int = 2,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe | Mapping[str, Any] | None = None,
    seed: int = 0,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> CurveResult:
    """Judge the best hybrid against the best control at several sizes. Each side chooses as in `decide`.

    It shares the arguments of `decide` that are not listed here.

    Args:
        data: One path, built-in name, (X, y) pair or `Dataset`.
        hybrid: As in `decide`. Over "params" each gets every number of qubits; or give a function that makes
            the model, or a list of them, from a size.
        over: "params" or "rows".
        sizes: Over "params", the numbers of qubits; by default 2, 4, 8 and 12. Over "rows", the numbers of
            training rows, validation rows included; by default four, up to all.
        splits: By default `Folds(10)`.
        n_seeds: Fits on each split. With one, the intervals are wider than they need to be.
    """
    check_choice("value of over", over, ("params", "rows"))
    (name, table), *others = named_tables(data).items()
    if others:
        raise InputError("A curve is of one dataset; run each dataset on its own.")
    refuse_given_split(table, "a curve")
    splits = splits or Folds()
    hybrid, treatment = hybrid or default_hybrids(), Treatment({name: table}, preprocess, recipe, oversample)
    if over == "params":
        tables, sizes = {name: table}, _checked(_QUBITS if sizes is None else sizes)
        sides = _sides_by_size(treatment, hybrid, sizes)
    else:
        sizes, sides = _row_counts(table, splits, seed, sizes), treatment.rivals(hybrid)
        counts = {at_size(name, size, "rows"): size for size in sizes}
        tables, splits = {each: replace(table, name=each) for each in counts}, NestedRows(splits, counts)
    experiment = Experiment(
        tables,
        {name: side.condition for name, side in sides.items()},
        splits=splits,
        n_seeds=n_seeds,
        seed=seed,
        tuning=treatment.trials(sides, count_trials(*sides.values())),
        analysis=Curve(table=name, over=over, sizes=sizes, metric=metric, margin=margin, alpha=alpha),
    )
    return carry_out(experiment, record_path, n_jobs, cluster)


def _checked(sizes: Sequence[int]) -> tuple[int, ...]:
    for size in np.ravel(np.array(sizes, object)):
        check_count("A size", size)
    distinct = tuple(np.unique(sizes).tolist())
    if not 2 <= len(distinct) <= _MOST_SIZES:
        raise InputError(f"A curve takes 2 to {_MOST_SIZES} sizes, not {len(distinct)}; for one, use decide.")
    return distinct


def _sides_by_size(treatment: Treatment, hybrid: Any, sizes: Sequence[int]) -> dict[str, Side]:
    """A pair for each size, and MLPs that are one unit wide."""
    sides: dict[str, Side] = {}
    for size in sizes:
        pair = treatment.rivals(_sized(hybrid, size))
        if not pair["hybrid"].condition.is_module:
            raise InputError("A curve over params needs a Linen module, such as SerialHybrid; use over rows.")
        sides |= {at_size(role, size, "params"): side for role, side in pair.items()}
    shapes = range(len(pair["hybrid"].learners))
    smallest = [MLP((1,) * (1 + place // 2), activation=("tanh", "relu")[place % 2]) for place in shapes]
    return sides | {"smallest control": pair["hybrid"].like(smallest)}


def _sized(hybrid: Any, size: int) -> Any:
    if isinstance(hybrid, list | tuple):
        return [_sized(each, size) for each in hybrid]
    if hasattr(hybrid, "clone") and isinstance(getattr(hybrid, "circuit", None), Circuit):
        return hybrid.clone(circuit=replace(hybrid.circuit, n_qubits=size))
    if hasattr(hybrid, "clone") or hasattr(hybrid, "fit") or not callable(hybrid):
        raise InputError(
            "A curve over params changes the qubits of a hybrid's Circuit, and this model has none; go over "
            "rows, or in Python pass a function that makes the model from a size."
        )
    return hybrid(size)


def _row_counts(table: Dataset, splits: Splitter, seed: int, sizes: Sequence[int] | None) -> tuple[int, ...]:
    if not isinstance(splits, Folds) or table.times is not None:
        raise InputError(
            "A curve over rows draws its samples from random folds; use Folds, on a table without times."
        )
    most = min(len(split.fit) + len(split.validation) for split in splits.split(table, seed))
    shares = np.bincount(strata_of(table).astype(int)) / table.n_samples
    least = math.ceil(_FEWEST_OF_A_CLASS / shares.min())
    if sizes is None:
        first = max(min(max(2 * least, _FEWEST_BY_DEFAULT), most // 2), least)
        rounded = (round(float(f"{size:.2g}")) for size in np.geomspace(first, most, _N_SIZES)[:-1])
        sizes = [*(min(max(size, least), most) for size in rounded), most]
    sizes = _checked(sizes)
    if sizes[0] < least:
        rows = f"rows of class {table.classes[shares.argmin()]!r}" if table.classes else "rows"
        raise InputError(
            f"The size {sizes[0]:,} holds only {int(sizes[0] * shares.min())} {rows}, and a fit needs "
            f"{_FEWEST_OF_A_CLASS}; use sizes from {least:,} (--sizes)."
        )
    if sizes[-1] > most:
        raise InputError(
            f"The size {sizes[-1]:,} is too large, as a split has {most:,} training rows (--sizes)."
        )
    return sizes
