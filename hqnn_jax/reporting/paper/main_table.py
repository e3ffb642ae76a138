"""The main table of a paper: mean ± sd, the best in bold, and the outcomes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hqnn_jax.experiments import Contrast, Result
from hqnn_jax.experiments.analysis.contrasts import decimals
from hqnn_jax.experiments.analysis.summaries import fit_facts, mean, spread
from hqnn_jax.reporting.formats import for_latex
from hqnn_jax.reporting.selection import Selection, metric_label, select

_ROWS_PER_PAGE, _MOST_COLUMNS = 40, 10
_MARKS = {"yes": r"\mathrm{Y}", "no": r"\mathrm{N}", "unknown": "?"}
_MARKS |= {"better": "+", "worse": "-", "equivalent": "=", "inconclusive": r"\circ"}
_FAILED = r"$^{\dagger}$"


class _Layout(NamedTuple):
    """`caption` and the cells are LaTeX."""

    caption: str
    alignment: str
    heading: list[str]
    rows: list[list[str]]


def main_table(result: Result) -> str:
    """One row for each model, or for each of several datasets. A long table takes several pages."""
    datasets = result.record.datasets
    parts = [
        select(result, name, most=_ROWS_PER_PAGE if len(datasets) == 1 else _MOST_COLUMNS)
        for name in datasets
    ]
    layout = _by_model(parts[0]) if len(parts) == 1 else _by_dataset(parts)
    caption = f"{_opening(parts)} {layout.caption}".strip()
    if any(part.n_failed(name) for part in parts for name in part.conditions):
        caption += f" {_FAILED}: some fits failed, so the mean is of the others and is not ranked."
    if (n_shown := len(parts[0].conditions)) < (n_all := len(result.leading_conditions())):
        caption += f" These are the first {n_shown} of {n_all} models."
    return "\n".join(_floats(layout._replace(caption=caption)))


def _opening(parts: Sequence[Selection]) -> str:
    first = parts[0]
    scores = " or ".join(dict.fromkeys(metric_label(part.metric) for part in parts))
    about = f"{scores} on {first.dataset if len(parts) == 1 else f'{len(parts)} tables'}"
    direction = "" if first.sign > 0 else " (lower is better)"
    return for_latex(f"Test {about}{direction}: mean ± standard deviation over splits, the best in bold.")


def _by_model(part: Selection) -> _Layout:
    record, contrasts = part.result.record, part.result.contrasts()
    against = {each.rival: each for each in contrasts if each.model == contrasts[0].model}
    heading, caption = ["Model", "Parameters", for_latex(metric_label(part.metric))], ""
    if contrasts:
        heading += ["Lead", "Interval", "Verdict"]
        levels = " or ".join(dict.fromkeys(f"{each.confidence * 100:.4g}%" for each in contrasts))
        caption = for_latex(
            f"The lead, its {levels} interval and the verdict are those of {contrasts[0].model} against "
            "the model of that row. A positive lead favours the former."
        )
    rows = []
    for name, score in zip(part.conditions, _scores(part), strict=True):
        size = fit_facts(record, part.dataset, name)["n_parameters"]
        row = [for_latex(name), "--" if size is None else f"{size:,}", score]
        rows.append(row + (_verdict(against[name]) if name in against else [""] * 3) * bool(contrasts))
    width = len(heading) - (bool(contrasts) and not any(each.outcome for each in contrasts))
    return _Layout(caption, "lrrrrl"[:width], heading[:width], [row[:width] for row in rows])


def _by_dataset(parts: Sequence[Selection]) -> _Layout:
    contrasts = [each for each in parts[0].result.contrasts() if each.outcome in _MARKS]
    if len(models := {each.model for each in contrasts}) == 1:
        words = {(each.dataset, each.rival): str(each.outcome) for each in contrasts}
        meaning = f"{models.pop()} against the model of that column"
    else:
        words = {(each.dataset, each.model): str(each.outcome) for each in contrasts if not each.is_context}
        meaning = "that model against its control"
    rows, used = [], set()
    for part in parts:
        own = [words.get((part.dataset, name)) for name in part.conditions]
        marks = [f"$^{{{_MARKS[word]}}}$" if word else "" for word in own]
        rows.append([for_latex(part.dataset), *map("".join, zip(_scores(part), marks, strict=True))])
        used.update(own)
    legend = ", ".join(f"$^{{{mark}}}$~{word}" for word, mark in _MARKS.items() if word in used)
    caption, names = (
        f"A mark is the verdict on {for_latex(meaning)}: {legend}." * bool(legend),
        parts[0].conditions,
    )
    return _Layout(caption, "l" * (1 + len(names)), ["Table", *map(for_latex, names)], rows)


def _scores(part: Selection) -> list[str]:
    """All that equal the best as printed are bold."""
    folds = [part.folds(name) for name in part.conditions]
    means, failed = [mean(each) for each in folds], [part.n_failed(name) for name in part.conditions]
    ranked = [
        value for value, n_failed in zip(means, failed, strict=True) if math.isfinite(value) and not n_failed
    ]
    best = max(ranked, key=lambda value: part.sign * value, default=math.nan)
    digits = decimals(best)
    cells = []
    for value, scores, n_failed in zip(means, folds, failed, strict=True):
        text = _number(value, digits)
        if math.isfinite(value) and not n_failed and text == _number(best, digits):
            text = rf"\textbf{{{text}}}"
        if math.isfinite(deviation := spread(scores)):
            text += rf" $\pm$ {_number(deviation, digits)}"
        cells.append(text + _FAILED * bool(n_failed))
    return cells


def _verdict(contrast: Contrast) -> list[str]:
    digits = decimals(contrast.margin or 1)
    lead, low, high = (
        _number(value, digits, "+") for value in (contrast.mean_difference, *contrast.interval)
    )
    return [lead, "--" if low == "--" else f"{low} to {high}", for_latex(contrast.outcome or "")]


def _number(value: float, digits: int, sign: str = "") -> str:
    return f"{value:{sign}.{digits}f}".replace("-", "$-$") if math.isfinite(value) else "--"


def _floats(layout: _Layout) -> Iterator[str]:
    for first in range(0, len(layout.rows), _ROWS_PER_PAGE):
        page = first // _ROWS_PER_PAGE + 1
        yield r"\begin{table}[htbp]"
        yield r"\centering"
        if page == 1:
            yield rf"\caption{{{layout.caption}}}"
            yield r"\label{tab:main}"
        else:
            yield r"\caption{Table~\ref{tab:main}, continued.}"
        yield r"\smallskip"
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield rf"\begin{{tabular}}{{{layout.alignment}}}"
        yield r"\toprule"
        yield " & ".join(layout.heading) + r" \\"
        yield r"\midrule"
        yield from (" & ".join(row) + r" \\" for row in layout.rows[first : first + _ROWS_PER_PAGE])
        yield r"\bottomrule"
        yield r"\end{tabular}}"
        yield r"\end{table}"
