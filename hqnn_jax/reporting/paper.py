"""paper.tex: a small LaTeX document of the methods, the main table and its figures, for pdflatex."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hqnn_jax.experiments import Contrast, Result
from hqnn_jax.experiments.analysis.summaries import fit_facts, mean, spread
from hqnn_jax.reporting.formats import for_latex
from hqnn_jax.reporting.methods import methods
from hqnn_jax.reporting.selection import Selection, metric_label, select
from hqnn_jax.verdicts.contrasts import decimals

# The works that a methods paragraph may cite. A sentence cites one by its key in brackets.
REFERENCES = {
    "Bergholm et al. 2018": "V. Bergholm et al. PennyLane: automatic differentiation of hybrid "
    "quantum-classical computations. arXiv:1811.04968, 2018.",
    "Chawla et al. 2002": "N. V. Chawla, K. W. Bowyer, L. O. Hall and W. P. Kegelmeyer. SMOTE: synthetic "
    "minority over-sampling technique. Journal of Artificial Intelligence Research 16, 321–357, 2002.",
    "Demšar 2006": "J. Demšar. Statistical comparisons of classifiers over multiple data sets. Journal of "
    "Machine Learning Research 7, 1–30, 2006.",
    "Efron and Tibshirani 1993": "B. Efron and R. J. Tibshirani. An Introduction to the Bootstrap. "
    "Chapman & Hall, 1993.",
    "Havlíček et al. 2019": "V. Havlíček et al. Supervised learning with quantum-enhanced feature spaces. "
    "Nature 567, 209–212, 2019.",
    "Holm 1979": "S. Holm. A simple sequentially rejective multiple test procedure. Scandinavian Journal of "
    "Statistics 6, 65–70, 1979.",
    "Huang et al. 2021": "H.-Y. Huang et al. Power of data in quantum machine learning. Nature "
    "Communications 12, 2631, 2021.",
    "Kingma and Ba 2015": "D. P. Kingma and J. Ba. Adam: a method for stochastic optimization. ICLR, 2015.",
    "Lin et al. 2017": "T.-Y. Lin, P. Goyal, R. Girshick, K. He and P. Dollár. Focal loss for dense object "
    "detection. ICCV, 2017.",
    "Matthews 1975": "B. W. Matthews. Comparison of the predicted and observed secondary structure of T4 "
    "phage lysozyme. Biochimica et Biophysica Acta 405, 442–451, 1975.",
    "Nadeau and Bengio 2003": "C. Nadeau and Y. Bengio. Inference for the generalization error. Machine "
    "Learning 52, 239–281, 2003.",
    "Pedregosa et al. 2011": "F. Pedregosa et al. Scikit-learn: machine learning in Python. Journal of "
    "Machine Learning Research 12, 2825–2830, 2011.",
    "Pérez-Salinas et al. 2020": "A. Pérez-Salinas, A. Cervera-Lierta, E. Gil-Fuster and J. I. Latorre. Data "
    "re-uploading for a universal quantum classifier. Quantum 4, 226, 2020.",
    "Wilcoxon 1945": "F. Wilcoxon. Individual comparisons by ranking methods. Biometrics Bulletin 1, 80–83, "
    "1945.",
}

_CITATION = re.compile(rf" \(({'|'.join(map(re.escape, REFERENCES))})\)")
# The accented letters that LaTeX's default fonts can set.
_SET_BY_LATEX = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž"
)
_ROWS_PER_PAGE, _MOST_COLUMNS = 40, 10
_MARKS = {"yes": r"\mathrm{Y}", "no": r"\mathrm{N}", "unknown": "?"}
_MARKS |= {"better": "+", "worse": "-", "equivalent": "=", "inconclusive": r"\circ"}
_FAILED = r"$^{\dagger}$"


def paper(result: Result, figures: Mapping[str, str]) -> str:
    """`figures` gives the caption of each file to include."""
    text = "\n\n".join(map(for_latex, methods(result).split("\n\n")))
    cited = list(dict.fromkeys(_CITATION.findall(text)))
    text = _CITATION.sub(lambda found: rf"~\cite{{{_key(found[1])}}}", text)
    body = [
        r"\section*{Methods}",
        *(
            textwrap.fill(line, 100, break_long_words=False, break_on_hyphens=False)
            for line in text.split("\n")
        ),
        "",
        r"\section*{Results}",
        r"Table~\ref{tab:main} gives the results.",
        "",
        main_table(result),
        "",
        *(_figure(file, caption) for file, caption in figures.items()),
        r"\clearpage",
        r"\begin{thebibliography}{99}",
        *(rf"\bibitem{{{_key(work)}}} {for_latex(REFERENCES[work])}" for work in cited),
        r"\end{thebibliography}",
    ]
    preamble = [
        "% Written from the record by hqnn_jax, and replaced with each report: edit a copy.",
        "% Run pdflatex twice, so that the references are filled in.",
        r"\documentclass{article}",
        r"\usepackage[margin=2.5cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        *_stand_ins("".join(body)),
    ]
    return "\n".join([*preamble, r"\begin{document}", r"\sloppy", *body, r"\end{document}", ""])


def _figure(file: str, caption: str) -> str:
    lines = [
        r"\begin{figure}[htbp]",
        r"\centering",
        rf"\includegraphics[width=0.8\linewidth,height=0.8\textheight,keepaspectratio]{{{file}}}",
        rf"\caption{{{for_latex(caption)}}}",
        rf"\label{{fig:{file.removesuffix('.pdf')}}}",
        r"\end{figure}",
    ]
    return "\n".join([*lines, ""])


def _key(work: str) -> str:
    """
    >>> _key("Pérez-Salinas et al. 2020")
    'perezsalinas2020'
    """
    return re.sub("[^a-z]", "", unicodedata.normalize("NFD", work.split()[0].lower())) + work[-4:]


def _stand_ins(text: str) -> Iterator[str]:
    """pdflatex stops at a letter of another script, so it gets its number. Other engines skip this."""
    if codes := sorted(f"{ord(char):04X}" for char in set(text) - _SET_BY_LATEX if not char.isascii()):
        yield r"\ifdefined\DeclareUnicodeCharacter"
        yield from (rf"\DeclareUnicodeCharacter{{{code}}}{{{{[U+{code}]}}}}" for code in codes)
        yield r"\fi"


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
    about = f"{contrasts[0].model} against the model of that row" if contrasts else ""
    if len({each.model for each in contrasts}) > 1:
        against = {each.model: each for each in contrasts if not each.is_context}
        about = "the model of that row against its control"
    heading, caption = ["Model", "Parameters", for_latex(metric_label(part.metric))], ""
    if contrasts:
        heading += ["Lead", "Interval", "Verdict"]
        levels = " or ".join(dict.fromkeys(f"{each.confidence * 100:.4g}%" for each in contrasts))
        caption = for_latex(
            f"The lead, its {levels} interval and the verdict are those of {about}. "
            "A positive lead favours the former."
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
    caption = f"A mark is the verdict on {for_latex(meaning)}: {legend}." * bool(legend)
    names = parts[0].conditions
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
