"""Pages from templates, with figures as inline SVG; and the simplest one, that of a watched run."""

import functools
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hqnn_jax.errors import printable
from hqnn_jax.reporting.plots.canvas import FAINT, canvas, look, name_axes, trace
from hqnn_jax.watching import Watcher

_MOST_SERIES = 12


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


def as_pdf(figure: Figure) -> bytes:
    """With TrueType fonts, as publishers refuse Type 3, and no date, so that a rebuilt file is identical."""
    content = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format="pdf", metadata=dict.fromkeys(["Creator", "Producer", "CreationDate"]))
    return content.getvalue()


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


def watched_page(run: Watcher) -> str:
    series = list(run.series.items())
    with drawing_for_a_page():
        charts = [
            chart(_plot_series(name, values), _caption(values), f"series{index}")
            for index, (name, values) in enumerate(series[:_MOST_SERIES])
        ]
    return render(
        "watched.html",
        title="A watched run",
        times=shares(dict(run.timings)),
        charts=charts,
        undrawn={name: _caption(values) for name, values in series[_MOST_SERIES:]},
        facts={name: str(value) for name, value in run.facts.items()},
    )


def _plot_series(name: str, values: list[float]) -> Figure:
    figure, [axes] = canvas(name, height=2.6)
    axes.plot(*trace(values, 600), color=look(0).colour, marker="." if len(values) <= 60 else None)
    axes.set_xlim(0.5, len(values) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.grid(color=FAINT)
    name_axes(axes, x="entry")
    return figure


def _caption(values: list[float]) -> str:
    finite = np.asarray(values)[np.isfinite(values)]
    last = f", last {finite[-1]:.4g}" if len(finite) else ""
    n_gaps = len(values) - len(finite)
    gaps = f" Not finite, and left as gaps: {n_gaps:,}." if n_gaps else ""
    return f"{len(values):,} values{last}.{gaps}"
