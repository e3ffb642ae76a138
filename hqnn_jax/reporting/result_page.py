"""The files of a result's report: the page, and each table in every format."""

from hqnn_jax.reporting import run_details
from hqnn_jax.reporting.formats import FORMATS
from hqnn_jax.reporting.gallery import gallery
from hqnn_jax.reporting.page import render, shares
from hqnn_jax.reporting.selection import Source, as_result
from hqnn_jax.reporting.tables import evidence_tables


def result_page(source: Source) -> tuple[str, dict[str, str]]:
    """The page, and {file name: text} for the tables that it links to."""
    result = as_result(source)
    record, tables = result.record, evidence_tables(result)
    about = ", ".join(record.datasets) if len(record.datasets) <= 3 else f"{len(record.datasets)} datasets"
    page = render(
        "result.html",
        title=f"{result.title}: {about}",
        outcomes=result.outcomes(),
        sentences=result.sentences(),
        tables=tables,
        formats=FORMATS.values(),
        gallery=gallery(result),
        warnings=run_details.warnings_of(result),
        n_fits=len(record.fits),
        elapsed=record.seconds.get("elapsed"),
        times=shares(run_details.seconds_by_condition(record)),
        machine=run_details.machine_facts(record),
        data=run_details.data_facts(record),
        design=run_details.design_facts(record),
        conditions=run_details.condition_facts(record),
    )
    return page, {
        table.name + form.suffix: form.write(table) for table in tables for form in FORMATS.values()
    }
