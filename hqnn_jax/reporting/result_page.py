"""The files of a result's report: the page, each table in every format, and the paper."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from matplotlib.figure import Figure

from hqnn_jax.errors import InputError
from hqnn_jax.experiments import Record, Result, Table
from hqnn_jax.explanation import Explanation
from hqnn_jax.findings import Finding
from hqnn_jax.reporting.formats import FORMATS
from hqnn_jax.reporting.page import Chart, as_pdf, chart, drawing_for_a_page, render, shares
from hqnn_jax.reporting.paper import paper
from hqnn_jax.reporting.plots.canvas import MOST_CURVES
from hqnn_jax.reporting.plots.circuits import plot_agreement, plot_routing
from hqnn_jax.reporting.plots.differences import plot_critical_difference, plot_differences
from hqnn_jax.reporting.plots.fits import (
    plot_confusion_matrix,
    plot_learning_curves,
    plot_precision_recall,
    plot_reliability,
)
from hqnn_jax.reporting.plots.scores import (
    MOST_BOXES,
    plot_curve,
    plot_efficiency,
    plot_fold_scores,
    plot_noise_sweep,
    plot_paired_scores,
    plot_qubit_sweep,
)
from hqnn_jax.reporting.selection import LONG_TABLES, NothingToPlotError, Source, as_result, evidence_tables
from hqnn_jax.settings.description import as_call
from hqnn_jax.verdicts.contrasts import apart_from_grid, outcome_grids

_PAPER = "paper.tex"
_SEVERITIES = ("error", "warning", "info")
_MOST_DATASETS, _MOST_OPEN_TABLES = 4, 4
_SPREAD = "Means over folds, with one standard deviation."
_ROUTING = "The links that the longest circuit uses, with each one's error for one gate."

Captions = dict[Callable[..., Figure], str]
Files = dict[str, str | bytes]

_plot_shot_sweep = partial(plot_noise_sweep, kind="shots")

_FOREST: Captions = {
    plot_differences: (
        "The mean lead and its interval; right of zero favours the model on trial. Against several rivals "
        "the tests are adjusted together, so there an interval can miss zero and yet not decide."
    )
}
_OVERALL: Captions = {
    plot_curve: "Mean scores, and the lead at each size. The intervals along one line hold together.",
    plot_critical_difference: "A bar joins the models that the Friedman and Nemenyi tests cannot tell apart.",
    plot_qubit_sweep: _SPREAD,
    plot_routing: _ROUTING,
}
_OF_A_MODEL: Captions = {
    plot_agreement: "The terms are taken by the size of their coefficients, after the constant.",
    plot_routing: _ROUTING,
}
_PER_DATASET: Captions = {
    plot_paired_scores: "A line joins one fold's scores, in the colour of the one ahead. Bars are means.",
    plot_fold_scores: "The median, quartiles and range. A fold's score is its mean over seeds.",
    plot_noise_sweep: _SPREAD,
    _plot_shot_sweep: _SPREAD,
    plot_efficiency: f"{_SPREAD} No smaller model matches one on the frontier.",
    plot_confusion_matrix: "Each fit labels its own test rows. Shades are shares of the true class.",
    plot_precision_recall: "The mean of the fits' curves.",
    plot_reliability: "Bins hold equal numbers of rows.",
    plot_learning_curves: "One line per fit, for up to forty fits. A marker shows the epoch that was kept.",
}
# The figures of a paper, by file. Those about one dataset are left out if there are several.
_OF_A_PAPER: dict[str, Callable[..., Figure]] = {
    "leads.pdf": plot_differences,
    "curve.pdf": plot_curve,
    "ranks.pdf": plot_critical_difference,
    "qubits.pdf": plot_qubit_sweep,
    "splits.pdf": plot_paired_scores,
    "noise.pdf": plot_noise_sweep,
    "shots.pdf": _plot_shot_sweep,
}


class Gallery(NamedTuple):
    """`by_dataset` is empty for a single dataset, whose charts are among those `overall`."""

    forest: list[Chart]
    overall: list[Chart]
    by_dataset: dict[str, list[Chart]]
    omissions: list[str]


def result_page(source: Source) -> tuple[str, Files]:
    """The page, and {file name: content} for the files that it links to."""
    result = as_result(source)
    record, tables = result.record, evidence_tables(result)
    about = ", ".join(record.datasets) if len(record.datasets) <= 3 else f"{len(record.datasets)} datasets"
    contrasts = result.contrasts()
    sentences, further_sentences = apart_from_grid(result.sentences(), contrasts)
    files = _table_files(tables)
    if record.fits:
        if _PAPER in files:
            raise InputError(f"A table cannot be called 'paper', since a report has a {_PAPER} of its own.")
        files |= paper_files(result)
    page = render(
        "result.html",
        title=f"{result.title}: {about}",
        outcomes=result.outcomes(),
        grids=outcome_grids(contrasts),
        sentences=sentences,
        further_sentences=further_sentences,
        paper=[name for name in files if name == _PAPER or name in _OF_A_PAPER],
        tables=tables,
        shown=min(_MOST_OPEN_TABLES, sum(table.name not in LONG_TABLES for table in tables)),
        formats=FORMATS.values(),
        gallery=gallery(result),
        warnings=warnings_of(result),
        n_fits=len(record.fits),
        elapsed=record.seconds.get("elapsed"),
        compiling=record.seconds.get("compiling"),
        times=shares(seconds_by_condition(record)),
        machine=machine_facts(record),
        data=data_facts(record),
        design=design_facts(record),
        conditions=condition_facts(record),
    )
    return page, files


def explanation_page(explanation: Explanation) -> tuple[str, Files]:
    """As `result_page`, for one trained model."""
    tables = explanation.tables()
    with drawing_for_a_page():
        charts = _charts(_OF_A_MODEL, explanation, "model")
    content = {"sentences": explanation.sentences(), "charts": charts, "tables": tables}
    page = render("explanation.html", title="What the circuit learned", formats=FORMATS.values(), **content)
    return page, _table_files(tables)


def paper_files(result: Result) -> Files:
    """paper.tex, and the figures that it includes."""
    known, figures = _FOREST | _OVERALL | (_PER_DATASET if len(result.record.datasets) == 1 else {}), {}
    with drawing_for_a_page():
        for file, plot in _OF_A_PAPER.items():
            if plot in known:
                with suppress(NothingToPlotError):
                    figures[file] = as_pdf(plot(result))
    return {_PAPER: paper(result, {file: known[_OF_A_PAPER[file]] for file in figures}), **figures}


def _table_files(tables: list[Table]) -> Files:
    return {table.name + form.suffix: form.write(table) for table in tables for form in FORMATS.values()}


def gallery(result: Result) -> Gallery:
    """Every plot that the result has the data for."""
    datasets = list(result.record.datasets)
    with drawing_for_a_page():
        forest, overall = _charts(_FOREST, result, "forest"), _charts(_OVERALL, result, "overall")
        by_dataset = {
            name: _charts(_PER_DATASET, result, f"dataset{index}", dataset=name)
            for index, name in enumerate(datasets[:_MOST_DATASETS])
        }
    if len(datasets) == 1:
        overall += by_dataset.pop(datasets[0])
    omissions = []
    if len(datasets) > _MOST_DATASETS:
        omissions.append(
            f"Only the first {_MOST_DATASETS} of {len(datasets)} datasets have plots of their own."
        )
    if (n_conditions := len(result.leading_conditions())) > MOST_CURVES:
        boxes = f", and the box plot the leading {MOST_BOXES}" if n_conditions > MOST_BOXES else ""
        omissions.append(f"Curves show the leading {MOST_CURVES} of {n_conditions} models{boxes}.")
    return Gallery(forest, overall, by_dataset, omissions)


def _charts(plots: Captions, result: Result | Explanation, place: str, **options: str) -> list[Chart]:
    charts = []
    for index, (plot, caption) in enumerate(plots.items()):
        with suppress(NothingToPlotError):
            charts.append(chart(plot(result, **options), caption, f"{place}-{index}"))
    return charts


def warnings_of(result: Result) -> list[tuple[str, Finding]]:
    """What each is about, and the finding; the gravest first."""
    record, curve = result.record, result.size_curve()
    # The sizes of a curve are samples of one table.
    tables = {curve.table if curve else name: data for name, data in record.datasets.items()}
    found = [(name, finding) for name, data in tables.items() for finding in data.findings]
    found += _failures(record) + _changed_packages(record) + result.findings()
    return sorted(found, key=lambda entry: _SEVERITIES.index(entry[1].severity))


def seconds_by_condition(record: Record) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for key, fit in record.fits.items():
        seconds[key.condition if key.trial is None else f"{key.condition} (tuning)"] += fit.seconds
    return seconds


def machine_facts(record: Record) -> dict[str, str]:
    environment = record.environment
    engines = dict.fromkeys(
        f"{layer['device']} ({layer['engine']} engine)" if layer["engine"] else layer["device"]
        for fit in record.fits.values()
        for layer in fit.circuits
    )
    versions = {"Python": environment["python"], **environment["packages"]}
    facts = {
        "platform": f"{environment['platform']}, {environment['cpu_count']} cores",
        "devices": f"{environment['n_devices']} × {environment['accelerator']}",
        "circuits": ", ".join(engines),
        "precision": record.execution["precision"],
        "fits per batch": str(record.execution["fits_per_batch"]),
        "versions": ", ".join(f"{name} {version}" for name, version in versions.items() if version),
    }
    return {name: text for name, text in facts.items() if text}


def data_facts(record: Record) -> dict[str, str]:
    """A report may be published, so it gives each dataset's hash and not its path."""
    facts = {}
    for name, data in record.datasets.items():
        task = f"{len(data.classes)} classes" if data.classes else data.task
        if data.task == "binary":
            task = f"{int(data.y.sum()):,} positive ({data.classes[1]})"
        facts[name] = f"{len(data.y):,} rows, {data.n_features:,} features, {task}; SHA-256 {data.sha256}"
    return facts


def design_facts(record: Record) -> dict[str, str]:
    settings = {name: record.settings[name] for name in ("splits", "n_seeds", "seed", "tuning")}
    return {name: as_call(value) for name, value in settings.items() if value is not None}


def condition_facts(record: Record) -> dict[str, str]:
    return {name: as_call(record.settings["conditions"][name]) for name in record.conditions}


def _failures(record: Record) -> list[tuple[str, Finding]]:
    reasons = defaultdict(list)
    for key, fit in record.fits.items():
        if fit.failed:
            reasons[key.dataset, key.condition, key.trial is not None].append((key.split, fit.reason))
    totals = Counter((key.dataset, key.condition, key.trial is not None) for key in record.fits)
    found = []
    for (dataset, condition, tuning), failed in reasons.items():
        count = f"{len(failed)} of {totals[dataset, condition, tuning]} {'tuning fits' if tuning else 'fits'}"
        message = f"{count} of {condition} failed, first on split {failed[0][0]}: {failed[0][1]}."
        found.append((dataset, Finding("FITS_FAILED", "warning" if tuning else "error", message)))
    return found


def _changed_packages(record: Record) -> list[tuple[str, Finding]]:
    occasions = {
        "The run was resumed": record.execution.get("resumed_with", {}),
        "This report was computed": record.changed_packages,
    }
    found = []
    for occasion, changed in occasions.items():
        if changed:
            versions = ", ".join(f"{name} {now} in place of {then}" for name, (then, now) in changed.items())
            found.append(("packages", Finding("PACKAGES_CHANGED", "warning", f"{occasion} with {versions}.")))
    return found
