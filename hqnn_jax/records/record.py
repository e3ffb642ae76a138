"""What a run leaves behind. Every table, test and plot is a pure function of a record."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.data import Dataset, Split
from hqnn_jax.errors import check_choice
from hqnn_jax.evaluation.metrics import RecallAt
from hqnn_jax.findings import Report
from hqnn_jax.records.choosing import best_trial, choose_threshold
from hqnn_jax.records.scores import MetricLike, get_metric, primary_metric, probabilities, score


class FitKey(NamedTuple):
    """Names one fit. `trial` and `inner_fold` are set for the fits on inner folds."""

    dataset: str
    condition: str
    split: int
    seed: int = 0
    trial: int | None = None
    inner_fold: int | None = None


class Extent(NamedTuple):
    """How many splits and seeds one condition has on one dataset."""

    n_splits: int
    n_seeds: int

    @classmethod
    def of(cls, settings: Mapping[str, Any], dataset: str, condition: str, n_splits: int) -> "Extent":
        """From the settings of a record, in which the dataset has `n_splits`."""
        arguments = settings["conditions"][condition]["arguments"]

        def limited(count: int, by: str) -> int:
            limit = arguments.get(by)
            limit = dict(limit["mapping"]).get(dataset) if isinstance(limit, Mapping) else limit
            return min(count, limit or count)

        return cls(limited(n_splits, "max_splits"), limited(settings["n_seeds"], "max_seeds"))


def _no_values() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class FitRecord:
    """One condition on one split with one seed.

    `status` is "ok", "diverged" or "error", with the `reason` for the last two. Logits follow the order
    of the split's rows; for regression they are the predictions. `threshold` is a probability.
    `traceback` says where a fit with the status "error" raised. `trial_score` ranks it among other trials,
    and is negated where lower is better: its validation score, or on an inner fold its test score.
    A fit that is the best of several has a `choice`: the score that it went `by`, the place of the `chosen`
    trial, and all `trials`, each with its `name`, `score`, `epochs`, `n_parameters` and whether it was
    `dropped` early. `findings` are an estimator's `fit_findings_`, each as the fields of a `Finding`.
    `seconds` is the time of training and scoring, with that of all its trials.
    `compile_seconds` comes on top, for the first fit of a module that needed a program.
    `sizes` are the fit rows of a module, and the batch size, most epochs, patience and decay that they got.
    Where calibration added `class_offsets` to the logits of several classes, labels go by the rest.
    Where it moved the threshold of two classes, `uncalibrated_threshold` is the one that was chosen.
    Each level of a sweep has its test logits, its validation logits and the threshold chosen on those.
    """

    status: str
    random_seed: int
    reason: str = ""
    test_logits: np.ndarray = field(default_factory=_no_values, repr=False)
    validation_logits: np.ndarray = field(default_factory=_no_values, repr=False)
    swept_logits: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    losses: np.ndarray = field(default_factory=_no_values, repr=False)
    validation_scores: np.ndarray = field(default_factory=_no_values, repr=False)
    threshold: float = np.nan
    probabilistic: bool = True
    epochs: int | None = None
    best_epoch: int | None = None
    n_features: int | None = None
    n_parameters: int | None = None
    n_live_parameters: int | None = None
    circuits: Sequence[Mapping[str, Any]] = ()
    seconds: float = 0.0
    traceback: str = field(default="", repr=False)
    trial_score: float | None = None
    findings: Sequence[Mapping[str, Any]] = ()
    compile_seconds: float = 0.0
    sizes: Mapping[str, Any] = field(default_factory=dict)
    class_offsets: Sequence[float] = ()
    uncalibrated_threshold: float | None = None
    choice: Mapping[str, Any] = field(default_factory=dict, repr=False)
    swept_validation_logits: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    swept_thresholds: Mapping[str, float] = field(default_factory=dict, repr=False)

    def at_level(self, label: str | None) -> "FitRecord":
        """The fit as one level of its sweep scored it. In format 1 every level has the exact threshold."""
        if label is None:
            return self
        check_choice("sweep level", label, self.swept_logits)
        return replace(
            self,
            test_logits=self.swept_logits[label],
            validation_logits=self.swept_validation_logits.get(label, self.validation_logits),
            threshold=self.swept_thresholds.get(label, self.threshold),
        )

    @property
    def label_rule(self) -> Any:
        """What turns the logits into labels: the threshold, or the offsets of several classes."""
        return np.array(self.class_offsets) if len(self.class_offsets) else self.threshold

    @property
    def failed(self) -> bool:
        return self.status != "ok"


@dataclass(frozen=True, eq=False)
class DatasetRecord:
    """What a record keeps of a dataset: its labels, splits and hashes, but none of its features."""

    task: str
    classes: tuple[Any, ...]
    n_features: int
    sha256: str
    content_sha256: str
    source: Mapping[str, Any] | None
    findings: Report
    y: np.ndarray = field(repr=False)
    splits: Sequence[Split] = field(repr=False)
    inner_splits: Sequence[Sequence[Split]] = field(repr=False)
    # The group of each row of one given test set, which its bootstrap must draw whole.
    test_groups: np.ndarray | None = field(default=None, repr=False)
    # Whether each split trains on a random sample of the rows that it does not test. A curve sets it.
    trains_on_samples: bool = False

    @classmethod
    def of(
        cls, data: Dataset, findings: Report, splits: Sequence[Split], inner: Sequence[Sequence[Split]]
    ) -> "DatasetRecord":
        facts = data.task, data.classes, data.n_features, data.sha256, data.content_sha256, data.source
        return cls(*facts, findings, data.y, splits, inner)

    def split_of(self, key: FitKey) -> Split:
        """The rows of a fit, be it an outer or a tuning fit."""
        if key.inner_fold is None:
            return self.splits[key.split]
        return self.inner_splits[key.split][key.inner_fold]

    @property
    def has_one_test_set(self) -> bool:
        """Whether all splits share their test rows, so that no test over folds holds."""
        return all(np.array_equal(split.test, self.splits[0].test) for split in self.splits)

    @property
    def test_train_ratio(self) -> float:
        """Test rows over the real rows that were trained and validated on, as the corrected test needs.

        For samples that ratio would explode, while the splits share the same test rows as ever, and fewer
        training rows. So half of the whole splits' ratio stays, and the other half shrinks with the sample.
        """
        trained = sum(len(split.fit) + len(split.validation) for split in self.splits)
        tested = sum(len(split.test) for split in self.splits)
        untested = len(self.splits) * len(self.y) - tested if self.trains_on_samples else trained
        return tested / untested * (1 + trained / untested) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """The held-out predictions of every fit, with all that is needed to check and repeat them.

    Attributes:
        settings: The experiment as JSON-ready data.
        trials: The settings that tuning tried, by condition.
        execution: The precision and `fits_per_batch`, which a resume or a rerun keeps.
        seconds: Where the time went.
        changed_packages: {package: (then, now)} for versions that differ from those at loading.
        id: The hash of the experiment.
    """

    settings: Mapping[str, Any]
    datasets: Mapping[str, DatasetRecord]
    conditions: tuple[str, ...]
    n_seeds: int
    trials: Mapping[str, Sequence[Mapping[str, Any]]]
    execution: Mapping[str, Any]
    environment: Mapping[str, Any]
    fits: Mapping[FitKey, FitRecord] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    changed_packages: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    id: str = ""

    def __repr__(self) -> str:
        return f"Record({len(self.fits)} fits of {list(self.conditions)} on {list(self.datasets)})"

    def extent(self, dataset: str, condition: str) -> Extent:
        """The numbers of splits and seeds that a condition runs on, under its own limits."""
        return Extent.of(self.settings, dataset, condition, len(self.datasets[dataset].splits))

    def scores(self, metric: MetricLike = "mcc") -> dict[str, np.ndarray]:
        """{dataset: (conditions, splits, seeds)} test scores; NaN where a fit failed or was not asked for."""
        return {
            dataset: np.stack([self.condition_scores(dataset, name, metric) for name in self.conditions])
            for dataset in self.datasets
        }

    def condition_scores(
        self, dataset: str, condition: str, metric: MetricLike, *, swept: str | None = None
    ) -> np.ndarray:
        """(splits, seeds) test scores of a condition, or of one level of its sweep, such as "noise=0.01"."""
        check_choice("dataset", dataset, self.datasets)
        check_choice("condition", condition, self.conditions)
        get_metric(self.datasets[dataset].task, metric)
        scores = np.full((len(self.datasets[dataset].splits), self.n_seeds), np.nan)
        for split, seed in np.ndindex(scores.shape):
            scores[split, seed] = self.fit_score(FitKey(dataset, condition, split, seed), metric, swept)
        return scores

    def fits_of(self, dataset: str, condition: str) -> dict[FitKey, FitRecord]:
        """The outer fits of one condition, by split and then seed."""
        shape = len(self.datasets[dataset].splits), self.n_seeds
        keys = (FitKey(dataset, condition, split, seed) for split, seed in np.ndindex(shape))
        return {key: self.fits[key] for key in keys if key in self.fits}

    def sweep_levels(self, condition: str) -> list[tuple[str, str, float]]:
        """The label, kind and level of each re-scoring of a condition, mildest first within a kind."""
        fits = (fit for key, fit in self.fits.items() if key.condition == condition and fit.swept_logits)
        labels = next((fit.swept_logits for fit in fits), ())
        levels = [(label, label.partition("=")[0], json.loads(label.partition("=")[2])) for label in labels]
        return sorted(levels, key=lambda entry: (entry[1], -entry[2] if entry[1] == "shots" else entry[2]))

    def has_inner_folds(self) -> bool:
        """Whether its trials ran as fits of their own. Otherwise each fit holds its `choice`."""
        return any(data.inner_splits[0] for data in self.datasets.values())

    def trial_scores(self, dataset: str, condition: str, split: int, seed: int = 0) -> np.ndarray:
        """Each trial's validation score, or its mean score over the inner folds; NaN for one that failed."""
        data, n_trials = self.datasets[dataset], len(self.trials[condition])
        if not self.has_inner_folds():
            trials = self.fits[FitKey(dataset, condition, split, seed)].choice.get("trials")
            return np.array([trial["score"] for trial in trials] if trials else [None] * n_trials, float)
        scores = np.empty((n_trials, len(data.inner_splits[split])))
        for trial, fold in np.ndindex(scores.shape):
            key = FitKey(dataset, condition, split, 0, trial, fold)
            stored = self.fits[key].trial_score if key in self.fits else None
            scores[trial, fold] = self.fit_score(key, primary_metric(data.task)) if stored is None else stored
        return scores.mean(axis=1)

    def chosen_trial(self, dataset: str, condition: str, split: int, seed: int = 0) -> int | None:
        """The winner's place in `trials`. It is None if the condition was not tuned or every trial failed."""
        if condition not in self.trials:
            return None
        if self.has_inner_folds():
            return best_trial(self.trial_scores(dataset, condition, split))
        return self.fits[FitKey(dataset, condition, split, seed)].choice.get("chosen")

    def chosen_settings(self, dataset: str, condition: str, split: int, seed: int = 0) -> Mapping[str, Any]:
        """Those of `chosen_trial`, or none."""
        place = self.chosen_trial(dataset, condition, split, seed)
        return {} if place is None else self.trials[condition][place]

    def tuned_settings(self, keys: Iterable[FitKey]) -> dict[FitKey, Mapping[str, Any]]:
        """What is set before each fit starts: its trial, or for an outer fit the best on the inner folds."""
        if not self.has_inner_folds():
            return {key: {} for key in keys}
        chosen = functools.cache(self.chosen_settings)
        return {
            key: chosen(*key[:3]) if key.trial is None else self.trials[key.condition][key.trial]
            for key in keys
        }

    def tuning_choices(self) -> list[dict[str, Any]]:
        """Each choice: how many trials ran, their scores and what won. On inner folds it has no `seed`."""
        width = 3 if self.has_inner_folds() else 4
        tuned: Any = dict.fromkeys(key[:width] for key in self.fits if key.condition in self.trials)
        return [
            dict(zip(("dataset", "model", "split", "seed"), place, strict=False))
            | {
                "n_trials": len(self.trials[place[1]]),
                "trial_scores": self.trial_scores(*place).tolist(),
                "chosen": self.chosen_settings(*place),
            }
            for place in tuned
        ]

    def fit_score(self, key: FitKey, metric: MetricLike, swept: str | None = None) -> float:
        """The test score of one fit; NaN if it failed or was not asked for."""
        fit, data = self.fits.get(key), self.datasets[key.dataset]
        if fit is None or fit.failed:
            return np.nan
        fit = fit.at_level(swept)
        logits = fit.test_logits
        if not (np.isfinite(logits).all() and np.isfinite(fit.validation_logits).all()):
            return np.nan
        split, threshold = data.split_of(key), fit.label_rule
        # The rate is part of this score, whichever metric chose the stored threshold.
        if isinstance(get_metric(data.task, metric).function, RecallAt):
            threshold = choose_threshold(
                metric, data.y[split.validation], probabilities(fit.validation_logits)
            )
        return score(data.task, metric, data.y[split.test], logits, threshold, fit.probabilistic)


def sweep_label(kind: str, level: float) -> str:
    """The name under which one level of a sweep is stored."""
    return f"{kind}={level!r}"
