"""A small LaTeX document around the main table and the methods. It compiles with pdflatex."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator

from hqnn_jax.experiments import Result
from hqnn_jax.reporting.formats import for_latex
from hqnn_jax.reporting.paper.main_table import main_table
from hqnn_jax.reporting.paper.methods import methods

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
