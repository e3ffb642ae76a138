"""Keeping a name from a user's file as text, in each language that a table or a plot is written in."""

import re

from hqnn_jax.errors import printable

_FORMULA = re.compile(r"\s*[=+\-@\t\r]")
_MARKDOWN = str.maketrans(
    {char: f"\\{char}" for char in "\\`*_[]|$~"} | {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
)
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # At the start of a row, the line break before it would take these as its own arguments.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"–": "--", "−": "$-$", "×": r"$\times$", "±": r"$\pm$", "χ": r"$\chi$", "²": "$^2$"}
)


def one_line(text: str) -> str:
    """`text` with its control characters and line breaks spelled out."""
    return printable(text).replace("\n", r"\n")


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from reading a formula.

    >>> for_spreadsheet("=1+1"), for_spreadsheet("1+1")
    ("'=1+1", '1+1')
    """
    return f"'{text}" if _FORMULA.match(text) else text


def for_markdown(text: str) -> str:
    return one_line(text).translate(_MARKDOWN)


def for_latex(text: str) -> str:
    r"""Escapes that need no package.

    >>> print(for_latex("a_b$% --"))
    a\_b\$\% -{}-
    """
    pieces = re.split(r"(?<=-)(?=-)", one_line(text))
    return "{}".join(piece.translate(_LATEX) for piece in pieces)
