"""The tables that a report shows as evidence, and their export."""

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments import Result, Table
from hqnn_jax.reporting.formats import FORMATS
from hqnn_jax.reporting.selection import Source, as_result


def export_tables(source: Source, *, format: str = "csv") -> dict[str, str]:
    """{name: text} for each table of a result or a record, as "csv", "markdown" or "latex".

    CSV has every column at full precision. The other two have the columns that a report shows.
    """
    check_choice("format", format, FORMATS)
    return {table.name: FORMATS[format].write(table) for table in evidence_tables(as_result(source))}


def evidence_tables(result: Result) -> list[Table]:
    """The result's own tables, and what tuning chose."""
    tables = list(result.report_tables())
    if choices := result.record.tuning_choices():
        columns = {"dataset": "dataset"} if len(result.record.datasets) > 1 else {}
        columns |= {"model": "model", "split": "split", "n_trials": "trials", "chosen": "chosen"}
        tables.append(Table("tuning", "What tuning chose", choices, columns))
    if len(set(names := [table.name for table in tables])) < len(names):
        raise InputError(f"Each table of a result needs a name of its own, and these are {names}.")
    return tables
