"""A small LaTeX document around the main table and the methods. It compiles with pdflatex."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

from hqnn_jax.experiments import Result
from hqnn_jax.reporting.escaping import for_latex
from hqnn_jax.reporting.paper.main_table import main_table
from hqnn_jax.reporting.paper.methods import methods
from hqnn_jax.reporting.paper.references import REFERENCES

_CITATION = re.compile(rf" \(({'|'.join(map(re.escape, REFERENCES))})\)")
# The accented letters that LaTeX's default fonts can set.
_SET_BY_LATEX = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž"
)


def paper(result: Result) -> str:
    paragraph = for_latex(methods(result))
    cited = list(dict.fromkeys(_CITATION.findall(paragraph)))
    paragraph = _CITATION.sub(lambda found: rf"~\cite{{{_key(found[1])}}}", paragraph)
    body = [
        r"\section*{Methods}",
        textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False),
        r"Table~\ref{tab:main} gives the results.",
        "",
        main_table(result),
        "",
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
