"""`hqnn-jax inspect`: how a table reads, and what in it would bias a comparison."""

import dataclasses

from hqnn_jax.cli.options import Data, DataOptions, Json
from hqnn_jax.cli.output import print_findings, print_json, say


def inspect(data: Data, *, table: DataOptions, json: Json = False) -> None:
    """Show how a table reads, and warn of what would bias a comparison."""
    from hqnn_jax.data import inspect_dataset
    from hqnn_jax.data.inspection import summarise, summary_text

    dataset = table.load(data)
    findings = [*dataset.notes, *inspect_dataset(dataset)]
    summary = summarise(dataset)
    if json:
        print_json(summary | {"findings": [dataclasses.asdict(finding) for finding in findings]})
    else:
        say(summary_text(summary))
        print_findings(findings)
