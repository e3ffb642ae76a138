"""The HTML that a notebook shows for an object. A name from a user's file stays text in it."""

import html
from collections.abc import Iterable, Sequence

from hqnn_jax.errors import printable


def block(*parts: str) -> str:
    """Pieces of HTML as one output, in which MathJax reads nothing between dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{_escaped(text)}</p>"


def heading(text: str) -> str:
    return f"<p><b>{_escaped(text)}</b></p>"


def table(header: Sequence[str], rows: Iterable[Iterable[str]], sides: Sequence[str] | None = None) -> str:
    """`sides` aligns each column "left" or "right"; without it the notebook decides."""
    styles = [f' style="text-align: {side}"' for side in sides] if sides else [""] * len(header)

    def line(tag: str, cells: Iterable[str]) -> str:
        styled = zip(styles, map(_escaped, cells), strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{text}</{tag}>" for style, text in styled) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    return html.escape(printable(text))
