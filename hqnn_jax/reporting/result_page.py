"""The files of a result's report: the page, each table in every format, and the paper."""

from hqnn_jax.errors import InputError
from hqnn_jax.experiments.analysis.contrasts import apart_from_grid, outcome_grids
from hqnn_jax.reporting import run_details
from hqnn_jax.reporting.formats import FORMATS
from hqnn_jax.reporting.gallery import gallery
from hqnn_jax.reporting.page import render, shares
from hqnn_jax.reporting.paper.document import paper
from hqnn_jax.reporting.selection import Source, as_result
from hqnn_jax.reporting.tables import evidence_tables

_PAPER = "paper.tex"


def result_page(source: Source) -> tuple[str, dict[str, str]]:
    """The page, and {file name: text} for the files that it links to."""
    result = as_result(source)
    record, tables = result.record, evidence_tables(result)
    about = ", ".join(record.datasets) if len(record.datasets) <= 3 else f"{len(record.datasets)} datasets"
    contrasts = result.contrasts()
    sentences, further_sentences = apart_from_grid(result.sentences(), contrasts)
    files = {table.name + form.suffix: form.write(table) for table in tables for form in FORMATS.values()}
    if record.fits:
        if _PAPER in files:
            raise InputError(f"A table cannot be called 'paper', since a report has a {_PAPER} of its own.")
        files[_PAPER] = paper(result)
    page = render(
        "result.html",
        title=f"{result.title}: {about}",
        outcomes=result.outcomes(),
        grids=outcome_grids(contrasts),
        sentences=sentences,
        further_sentences=further_sentences,
        paper=_PAPER if record.fits else None,
        tables=tables,
        formats=FORMATS.values(),
        gallery=gallery(result),
        warnings=run_details.warnings_of(result),
        n_fits=len(record.fits),
        elapsed=record.seconds.get("elapsed"),
        compiling=record.seconds.get("compiling"),
        times=shares(run_details.seconds_by_condition(record)),
        machine=run_details.machine_facts(record),
        data=run_details.data_facts(record),
        design=run_details.design_facts(record),
        conditions=run_details.condition_facts(record),
    )
    return page, files
