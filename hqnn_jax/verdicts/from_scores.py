"""A verdict on scores that another program made."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax import notebook_html
from hqnn_jax.data.columns.names import find_columns, folded, listed, positions_of, tidy
from hqnn_jax.data.loading import read_table
from hqnn_jax.errors import InputError, check_count, printable, unknown_name
from hqnn_jax.evaluation.checks import check_between
from hqnn_jax.evaluation.lead import DEFAULT_MARGIN, estimate_lead
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.records.scores import Metric
from hqnn_jax.verdicts.pooling import pool
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict, without_spread

# The columns that say which fit a score is of, each with the names that it may have.
_ROLES = {
    "dataset": ("dataset", "data"),
    "model": ("model", "method"),
    "repeat": ("repeat", "repetition"),
    "split": ("split", "fold"),
    "seed": ("seed",),
    "metric": ("metric",),
}
_AN_ERROR = re.compile(r"^(?!.*neg).*(loss|error|cost|brier|(?<![a-z])(r?mse|mae|mape|ece)(?![a-z]))")


@dataclass(frozen=True, repr=False)
class Judgement:
    """What `judge` returns. `answers` has a verdict for each dataset, with the keys of `decide`'s."""

    verdicts: Sequence[Verdict]
    alpha: float

    @property
    def answers(self) -> dict[str, dict[str, Any]]:
        return {verdict.question.dataset: verdict.to_dict() for verdict in self.verdicts}

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints. `methods` is a paragraph for a paper."""
        leads = [each.to_dict() for each in pool(self.verdicts, self.alpha)] if len(self.verdicts) > 1 else []
        return {"answers": self.answers, "leads": leads, "methods": " ".join(self.verdicts[0].methods())}

    def sentences(self) -> list[str]:
        if len(self.verdicts) == 1:
            return [self.verdicts[0].sentence]
        pooled = [each.sentence(adjusted=False) for each in pool(self.verdicts, self.alpha)]
        return [f"[{each.question.dataset}] {each.sentence}" for each in self.verdicts] + pooled

    def __repr__(self) -> str:
        return "\n".join(map(printable, self.sentences()))

    def _repr_html_(self) -> str:
        return notebook_html.block(*map(notebook_html.paragraph, self.sentences()))


def judge(
    scores: str | os.PathLike[str] | pd.DataFrame,
    model: str,
    control: str,
    *,
    folds: int | None = None,
    test_fraction: float | None = None,
    score: str | None = None,
    lower_is_better: bool | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
    **reading: Any,
) -> Judgement:
    """Answer as `decide` does, from test scores that were made elsewhere on shared splits.

    Args:
        scores: A file or a DataFrame. It is a long table with the columns model, split and score, or has one
            column for each model. Either may have the columns dataset, repeat and seed.
        model, control: Their names in it.
        folds: The folds of the cross-validation, repeated or not.
        test_fraction: In place of `folds`, the share of the rows that each random split tests on.
        score: The column of scores in a long table, if there are several.
        lower_is_better: By default only for a score with a name such as "rmse" or "log_loss".
        margin: The smallest gain that matters; by default 0.02, 2 for percentages, or 2% of the control's
            error.
        alpha: The level of the bounds. Several datasets share it.
        reading: Options of `read_table`, such as `sheet`.

    >>> table = pd.DataFrame({"ours": [0.68, 0.71, 0.65, 0.70], "theirs": [0.56, 0.57, 0.54, 0.55]})
    >>> judge(table, "ours", "theirs", folds=4)
    Yes: ours is better than theirs (+0.130 score, 95% interval +0.074 to +0.186).
    """
    Rule(alpha=alpha, margin=margin)
    ratio, is_frame = _test_train_ratio(folds, test_fraction), isinstance(scores, pd.DataFrame)
    if is_frame and reading:
        raise InputError(f"{next(iter(reading))} is for reading a file; leave it out for a DataFrame.")
    table = scores if isinstance(scores, pd.DataFrame) else read_table(scores, **reading)
    fits, names, label = _as_long(table.rename(columns=str).reset_index(drop=True), [model, control], score)
    if "dataset" not in fits:
        fits["dataset"] = "scores" if is_frame else Path(scores).stem
    lower = bool(_AN_ERROR.search(label.lower())) if lower_is_better is None else lower_is_better
    metric, tables = Metric(min, higher_is_better=not lower, name=label), fits.groupby("dataset", sort=False)
    verdicts = []
    for dataset, own in tables:
        ours, theirs = (metric.sign * each for each in _paired(own, names))
        if len(ours) < 2 or (folds and len(ours) % folds):
            remedy = (
                f"give all {folds} folds of each repeat, or use --test-fraction" if folds else "give more"
            )
            raise InputError(f"{dataset!r} has scores for {len(ours)} split(s); {remedy}.")
        lead, scale = estimate_lead(ours, theirs, test_train_ratio=ratio), _scale(ours, theirs, lower, margin)
        ranks = SignedRanks.of(ours.mean(axis=1), theirs.mean(axis=1))
        verdict = Verdict(
            question=Question(str(dataset), *names),
            names=names,
            metric=metric,
            lead=lead,
            # The test of ranks holds only where no row is tested twice.
            ranks=ranks if len(ours) == folds else SignedRanks(rank_biserial=ranks.rank_biserial),
            test="corrected-t",
            margin=float(margin or f"{DEFAULT_MARGIN * scale:.2g}"),
            scale=scale,
            alpha=alpha / len(tables),
            adjusted_p=lead.p_value,
            n_tables=len(tables),
        )
        verdicts.append(replace(verdict, obstacle=without_spread(verdict)))
    return Judgement(verdicts, alpha)


def _test_train_ratio(folds: int | None, test_fraction: float | None) -> float:
    if folds is not None and test_fraction is None:
        check_count("folds", folds, least=2)
        return 1 / (folds - 1)
    if folds is None and test_fraction is not None:
        check_between("test_fraction", test_fraction, 0, 1, example=0.2)
        return test_fraction / (1 - test_fraction)
    raise InputError(
        "The interval depends on the share of rows that each split tests on; give either --folds K or "
        "--test-fraction F."
    )


def _scale(ours: np.ndarray, theirs: np.ndarray, lower: bool, margin: float | None) -> float:
    """The size that the default margin is 2% of."""
    if lower:
        return float(abs(theirs.mean())) or 1.0
    every = np.concatenate([ours, theirs], axis=None)
    if every.max() <= 1 + 1e-9 and every.mean() >= -1:
        return 1.0
    if margin is None and not (every.mean() > 1 and every.max() <= 100):
        raise InputError("These scores are neither shares nor percentages; give the --margin that matters.")
    return 100.0


def _as_long(table: pd.DataFrame, wanted: list[str], score: str | None) -> tuple[pd.DataFrame, Any, str]:
    """The two models' rows under the names of `_ROLES` and "score"; their names; and that of the score."""
    columns = list(table.columns)
    roles: dict[str, str] = {}
    for role, names in _ROLES.items():
        if len(found := [columns[place] for place in sorted(positions_of(names, columns))]) > 1:
            raise InputError(f"The columns {listed(found)} could each give the {role}; keep one.")
        if found and folded(found[0]) not in map(folded, wanted):
            roles[role] = found[0]
    others = [column for column in columns if column not in roles.values()]
    fits = pd.DataFrame({role: table[column].astype(object) for role, column in roles.items()}, table.index)
    if "model" in roles:
        if "split" not in roles:
            raise InputError("A long table needs a column called split or fold, to pair the models' scores.")
        _check_filled(fits[["model"]])
        known = list(dict.fromkeys(map(tidy, fits["model"])))
        for name in (name for name in wanted if not positions_of([name], known)):
            raise unknown_name("model", name, known)
        names, label = tuple(find_columns(wanted, known)), _score_column(table, others, score)
        fits = fits.assign(model=fits["model"].map(tidy), score=table[label])
        fits = fits[fits["model"].isin(names)]
    elif score is not None:
        raise InputError("--score is for a long table, which has a column called model; leave it out.")
    else:
        names, label = tuple(find_columns(wanted, others)), "score"
        if "split" not in roles:
            # Each row is then a split, and a seed or a repeat only tells them apart.
            fits = fits.drop(columns=["seed", "repeat"], errors="ignore").assign(split=table.index + 1)
        fits = pd.concat([fits.assign(model=name, score=table[name].astype(object)) for name in names])
    if names[0] == names[1]:
        raise InputError(f"The model and the control are both {names[0]!r}; name two.")
    _check_filled(fits.drop(columns="score"))
    if "metric" in fits and len(metrics := fits["metric"].unique()) > 1:
        raise InputError(f"The scores are of the metrics {listed(list(metrics))}; keep the rows of one.")
    return (
        fits.map(tidy).assign(score=_numbers(fits["score"])),
        names,
        str(metrics[0] if "metric" in fits else label),
    )


def _check_filled(roles: pd.DataFrame) -> None:
    for role, gaps in roles.isna().items():
        if gaps.any():
            raise InputError(f"Row {gaps.idxmax() + 1:,} has no {role}; fill it in, or delete it.")


def _score_column(table: pd.DataFrame, others: list[str], score: str | None) -> str:
    if score is not None or positions_of(["score"], others):
        return find_columns([score or "score"], others)[0]
    numeric = [column for column in others if table[column].dtype.kind in "iuf"] or others
    if len(numeric) != 1:
        raise InputError(f"The scores could be in any of {listed(numeric)}; name the column with --score.")
    return numeric[0]


def _numbers(cells: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float)
    if (wrong := ~np.isfinite(numbers) & cells.notna().to_numpy()).any():
        raise InputError(f"The score {cells.iloc[wrong.argmax()]!r} is no number; give one for each split.")
    return numbers


def _paired(fits: pd.DataFrame, names: Sequence[str]) -> list[np.ndarray]:
    """Each model's scores on one dataset, as (splits, seeds)."""
    keys = [role for role in ("repeat", "split", "seed") if role in fits]

    def place(values: Any) -> str:
        own = ", ".join(f"{key} {value}" for key, value in zip(keys, values, strict=True))
        return f"{own} of {fits['dataset'].iloc[0]!r}"

    if (twice := fits[fits.duplicated(["model", *keys])]).size:
        raise InputError(
            f"{twice['model'].iloc[0]!r} is listed twice for {place(twice[keys].iloc[0])}; delete one, "
            "or add a column called seed or repeat."
        )
    scores = fits.pivot(index=keys, columns="model", values="score").reindex(columns=list(names))
    for name in names:
        if (missing := scores[name].isna()).any():
            first = place(np.atleast_1d(missing.idxmax()))
            raise InputError(
                f"The splits are not paired: {name!r} has no score for {first}; "
                "give both models the same splits and seeds."
            )
    counts = scores.groupby(level=[key for key in keys if key != "seed"]).size()
    if counts.nunique() > 1:
        raise InputError(f"The splits have {counts.min()} to {counts.max()} seeds; give each as many.")
    return [
        scores[name].sort_index().to_numpy().reshape(len(counts), math.prod(counts[:1])) for name in names
    ]
