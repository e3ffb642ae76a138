"""What the two kinds of page share: the templates, and figures as inline SVG."""

import functools
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from hqnn_jax.errors import printable


class Chart(NamedTuple):
    svg: Markup
    caption: str
    inches: float


@contextmanager
def drawing_for_a_page() -> Iterator[None]:
    """A page looks the same whatever the user's matplotlib settings, and its labels are real text."""
    with matplotlib.style.context(["default", {"svg.fonttype": "none"}]), warnings.catch_warnings():
        # The browser draws the text, and has fonts for the scripts that matplotlib's own lacks.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        yield


def chart(figure: Figure, caption: str, place: str) -> Chart:
    """`place` is unique in the page. It fixes the SVG's ids, so that a rebuilt page is identical."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": place}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    view, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r"<[^>]*>", lambda tag: _compact(tag[0]), re.sub(r">\n\s*<", "><", body))
    svg = Markup(f'<svg role="img" aria-label="{Markup.escape(caption)}" {view}>{body}')
    return Chart(svg, caption, figure.get_figwidth())


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(**content)


def shares(seconds: dict[str, float]) -> list[tuple[str, float, float]]:
    """The name, the seconds and the bar's length in percent of each entry, longest first."""
    longest = max(seconds.values(), default=0) or 1
    ordered = sorted(seconds.items(), key=lambda entry: -entry[1])
    return [(name, spent, round(100 * spent / longest, 1)) for name, spent in ordered]


def _compact(tag: str) -> str:
    """Without the group names, which repeat from figure to figure, and with coordinates to 0.01 points."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", tag)
    return re.sub(r"(?<=\.\d\d)\d+", "", " ".join(tag.split()))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("hqnn_jax.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["alignment"] = lambda key, table: "text" if table.is_text(key) else "number"
    return templates
