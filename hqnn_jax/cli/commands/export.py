"""`hqnn-jax export`: a saved model's circuit as OpenQASM."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hqnn_jax.cli.commands.saved_models import Model, check_output, model_input, open_model
from hqnn_jax.cli.options import FileOptions, OwnCircuit, option
from hqnn_jax.cli.output import print_file, print_findings, say
from hqnn_jax.errors import InputError, check_count


def export(
    model: Model,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="DATA", help="Rows with the model's columns, for --row or --angles."),
    ] = None,
    *,
    row: Annotated[int | None, option("Write the program for this row, from 1.", metavar="N")] = None,
    angles: Annotated[bool, option("Write each row's inputs to the program, as CSV.", "--angles")] = False,
    readout_group: Annotated[
        int | None, option("Which program, from 0, if the readouts need several.", metavar="N")
    ] = None,
    out: Annotated[Path | None, option("Write here, not to standard output.", metavar="FILE")] = None,
    circuit: OwnCircuit = None,
    table: FileOptions,
) -> None:
    """Print a saved model's circuit as OpenQASM 3: for one row, or with the angles as inputs."""
    if data is None and (row is not None or angles or table != FileOptions()):
        raise InputError(
            "--row, --angles and the options for reading need DATA; name a file after the model."
        )
    if angles and (row is not None or readout_group is not None):
        raise InputError(
            "--angles writes the inputs of every program, so leave out --row and --readout-group."
        )
    if out is not None:
        check_output(out, model, data, circuit=circuit)
    from hqnn_jax.data.new_rows import read_new_rows
    from hqnn_jax.export import circuit_angles, to_openqasm
    from hqnn_jax.storage import write_text

    trained = open_model(model, circuit)
    if data is None:
        text = to_openqasm(trained, readout_group=readout_group)
    else:
        rows = read_new_rows(data, trained.choices, **table.keywords())
        print_findings(rows.notes)
        X = model_input(trained, rows)
        if angles:
            text = circuit_angles(trained, X).to_csv(index=False, lineterminator="\n")
        elif row is None and len(X) > 1:
            raise InputError(f"{data} has {len(X):,} rows; choose one with --row 1, or ask for --angles.")
        else:
            check_count("--row", number := 1 if row is None else row, most=len(X))
            text = to_openqasm(trained, X[number - 1 : number], readout_group=readout_group)
    if out is None:
        print_file(text)
    else:
        write_text(out, text)
        say(f"Wrote {out}.", file=sys.stderr)
