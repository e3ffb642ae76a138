"""The tables that a report shows as evidence, and their export."""

from hqnn_jax.errors import check_choice
from hqnn_jax.experiments import BenchmarkResult, Result
from hqnn_jax.experiments.analysis.result import Table
from hqnn_jax.reporting.contrasts import contrasts
from hqnn_jax.reporting.formats import FORMATS
from hqnn_jax.reporting.selection import Source, as_result


def export_tables(source: Source, *, format: str = "csv") -> dict[str, str]:
    """{name: text} for each table of a result or a record, as "csv", "markdown" or "latex".

    CSV has every column at full precision. The other two have the columns that a report shows.
    """
    check_choice("format", format, FORMATS)
    return {table.name: FORMATS[format].write(table) for table in evidence_tables(as_result(source))}


def evidence_tables(result: Result) -> list[Table]:
    """The result's own tables, with those for which a terminal has no room."""
    tables = result.tables()
    if isinstance(result, BenchmarkResult):
        tables.insert(1, _verdicts(result))
    if choices := result.record.tuning_choices():
        columns = _dataset_column(result) | {"model": "model", "split": "split", "n_trials": "trials"}
        tables.append(Table("tuning", "What tuning chose", choices, columns | {"chosen": "chosen"}))
    return tables


def _verdicts(result: BenchmarkResult) -> Table:
    rows = contrasts(result)
    columns = _dataset_column(result) | {
        "rival": "against",
        "mean_difference": "difference",
        "interval": f"{rows[0]['confidence'] * 100:g}% interval",
        "p_value": "Holm p" if len(rows) > 1 else "p",
        "detectable_difference": "detectable",
        "outcome": "outcome",
    }
    return Table("verdicts", f"The lead of {rows[0]['model']}", rows, columns)


def _dataset_column(result: Result) -> dict[str, str]:
    return {"dataset": "dataset"} if len(result.record.datasets) > 1 else {}
