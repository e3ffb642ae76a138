"""`hqnn-jax fit`, `predict`, `explain` and `export`: one model, kept in a file."""

import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hqnn_jax.cli.model_options import ModelOptions
from hqnn_jax.cli.options import (
    Data,
    DataOptions,
    FileOptions,
    Json,
    OwnCircuit,
    RecipeOptions,
    Seed,
    given,
    option,
    was_given,
)
from hqnn_jax.cli.output import print_file, print_findings, print_json, say
from hqnn_jax.cli.own_circuits import load_circuit
from hqnn_jax.cli.running import keep_compiled_code
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.reporting.formats import for_spreadsheet
from hqnn_jax.watching import progress

if TYPE_CHECKING:
    import pandas as pd

    from hqnn_jax.data.new_rows import NewRows
    from hqnn_jax.training import TrainedModel

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` or save_model wrote.")]

_CALIBRATIONS = {
    "PlattScaler": "platt",
    "TemperatureScaler": "temperature",
    "MulticlassTemperatureScaler": "temperature",
    "BaseRateScaler": "base_rate",
}
_SIGNED_NUMBER = re.compile(r"[+-][0-9.,]+(?:[eE][+-]?[0-9]+)?")


def fit(
    data: Data,
    *,
    out: Annotated[Path, option("The file to save the model in.", metavar="MODEL")],
    run: Annotated[
        Path | None, option("Choose among this run's candidates, by its recipe.", "--from", metavar="RUN")
    ] = None,
    table: DataOptions,
    hybrid: ModelOptions,
    recipe: RecipeOptions,
    calibration: Annotated[
        str | None,
        option(
            "platt or temperature. SMOTE, weights and the focal loss are always undone.",
            panel="Training",
            metavar="NAME",
        ),
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train one hybrid model on a table, and save it with its preprocessing and threshold."""
    if calibration is not None:
        check_choice("calibration", calibration, ("platt", "temperature", "none"))
    check_output(out, Path(data), table.local_copy, circuit=hybrid.circuit, is_model=True)
    if run is not None:
        _check_nothing_else_is_set(hybrid, recipe)
    dataset = table.load(data, task="auto")
    from hqnn_jax.data.inspection import all_findings
    from hqnn_jax.training import save_model
    from hqnn_jax.training.train import train_on_dataset

    print_findings(all_findings(dataset))
    chosen, method = recipe.build(), None if calibration == "none" else calibration
    if calibration == "none" and (run or recipe.oversample or chosen.shifts_probabilities):
        raise InputError(
            "After SMOTE, class weights or the focal loss the probabilities are always calibrated, and "
            "otherwise only if you ask; leave out --calibration none."
        )
    keep_compiled_code()
    with progress():
        if run is None:
            trained = train_on_dataset(
                hybrid.build(),
                chosen,
                dataset,
                seed=seed,
                oversample=bool(recipe.oversample),
                calibration=method,
            )
        else:
            from hqnn_jax.experiments import fit_from

            custom = [] if hybrid.circuit is None else [load_circuit(hybrid.circuit)]
            trained = fit_from(run, dataset, calibration=method, seed=seed, custom=custom)
    save_model(trained, out)
    facts = _facts(trained) | {"path": str(out)}
    if json:
        print_json(facts)
    else:
        say(_sentences(facts))


def _check_nothing_else_is_set(hybrid: ModelOptions, recipe: RecipeOptions) -> None:
    """--circuit stays, since a record holds no code."""
    flags = [
        name
        for name in vars(hybrid)
        if name not in ("circuit", "context") and was_given(hybrid.context, name)
    ]
    if flags := flags + list(given(**vars(recipe))):
        raise InputError(
            f"--from takes the model and the recipe from the run; leave out --{flags[0].replace('_', '-')}."
        )


def predict(
    model: Model,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table with the model's columns.")],
    *,
    out: Annotated[Path | None, option("Write the CSV here, not to standard output.", metavar="FILE")] = None,
    keep: Annotated[list[str] | None, option("A column to copy, such as an ID.", metavar="COL")] = None,
    circuit: OwnCircuit = None,
    table: FileOptions,
    json: Json = False,
) -> None:
    """Predict each row of a table with a saved model. Columns are found by name; others are ignored."""
    if out is not None:
        check_output(out, model, data, circuit=circuit)
    from hqnn_jax.data.new_rows import read_new_rows
    from hqnn_jax.storage import write_text

    trained = open_model(model, circuit)
    rows = read_new_rows(data, trained.choices, keep=keep or (), **table.keywords())
    print_findings(rows.notes)
    predictions = _predictions(trained, model_input(trained, rows), rows.kept)
    if out is not None:
        write_text(out, _as_csv(predictions))
        say(f"Wrote {len(predictions):,} predictions to {out}.", file=sys.stderr)
    if json:
        print_json({"classes": trained.classes, "rows": predictions.to_dict("records")})
    elif out is None:
        print_file(_as_csv(predictions))


def open_model(path: Path, circuit: str | None) -> "TrainedModel":
    """A saved model, with the code of the circuit that --circuit names."""
    from hqnn_jax.training import TrainedModel, load_model

    keep_compiled_code()
    own = None if circuit is None else load_circuit(circuit)
    trained = load_model(path, custom=[] if own is None else [own])
    if not isinstance(trained, TrainedModel):
        raise InputError(f"{path} holds a kernel classifier; use it from Python, with load_model.")
    if own is not None and getattr(trained.model, "circuit", None) != own:
        say(
            "note: The model keeps the circuit's saved settings, which differ from --circuit.",
            file=sys.stderr,
        )
    return trained


def check_output(out: Path, *inputs: Path | None, circuit: str | None, is_model: bool = False) -> None:
    """Raise unless `out` can be written without losing an input, or any file of the user's."""
    from hqnn_jax.storage import replaceable

    out = out.expanduser()
    if circuit is not None:
        inputs = (*inputs, Path(circuit.rpartition(":")[0]).expanduser())
    if out.is_dir():
        raise InputError(f"--out {out} is a folder; name a file.")
    if not out.parent.is_dir():
        raise InputError(f"--out {out} is in a folder that does not exist; create it first.")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out} is an input of this command; name another file.")
    replaceable(out, is_model=is_model)


def _facts(trained: "TrainedModel") -> dict[str, Any]:
    history, recipe = trained.history, trained.recipe
    assert history is not None and recipe is not None
    return {
        **{name: trained.source[name] for name in ("target", "sha256", "n_fit_rows", "n_validation_rows")},
        "task": trained.task,
        "classes": trained.classes,
        "n_epochs": history.n_epochs,
        "best_epoch": history.best_epoch,
        "monitor": recipe.monitor,
        "sizes": history.sizes,
        "calibration": trained.calibrator and _CALIBRATIONS[type(trained.calibrator).__name__],
        "threshold": trained.threshold,
    } | given(choice=trained.source.get("choice"))


def _sentences(facts: dict[str, Any]) -> str:
    lines = [
        f"Saved a {facts['task']} model of {facts['target']!r} to {facts['path']}.",
        f"It was trained on {facts['n_fit_rows']:,} rows; epoch {facts['best_epoch'] + 1} of "
        f"{facts['n_epochs']} was kept.",
        f"Another {facts['n_validation_rows']:,} rows chose the epoch, so no row is left to score it on; "
        f"{'its run' if 'choice' in facts else '`hqnn-jax compare`'} measures such a model.",
    ]
    if (choice := facts.get("choice")) and len(scores := choice["scores"]) > 1:
        winner = f"{choice['chosen']} (validation {choice['by']} {scores[choice['chosen']]:.4g})"
        lines.insert(1, f"Of the run's {len(scores)} candidates, the best is {winner}.")
    if facts["task"] == "binary":
        lines.append(f"A row is {facts['classes'][1]!r} from a probability of {facts['threshold']:.3g}.")
    return "\n".join(lines)


def model_input(trained: "TrainedModel", rows: "NewRows") -> Any:
    """A model that was fitted on an array takes all columns in order, or all but the kept ones."""
    if trained.choices.features:
        return rows.features
    width = (
        getattr(trained.preprocess[0], "n_features_in_", None) if trained.preprocess else trained.n_features
    )
    extra = [] if rows.features.shape[1] == width else rows.kept.columns
    return rows.features.drop(columns=extra).to_numpy()


def _predictions(trained: "TrainedModel", features: Any, kept: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    if trained.classes:
        probabilities = trained.predict_proba(features)
        table = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in trained.classes])
        table.insert(0, "prediction", trained.labels(probabilities))
    else:
        table = pd.DataFrame({"prediction": list(trained.predict(features))})
    if clashing := [name for name in kept.columns if name in table.columns]:
        raise InputError(f"--keep {clashing[0]} has the name of an output column; rename it in the file.")
    return pd.concat([kept, table], axis="columns")


def _as_csv(table: "pd.DataFrame") -> str:
    table = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(_as_text))
    return str(table.rename(columns=_as_text).to_csv(index=False, lineterminator="\n"))


def _as_text(cell: Any) -> Any:
    """A label or an ID such as -5 is no formula, and stays as it was typed."""
    return for_spreadsheet(cell) if isinstance(cell, str) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def explain(
    model: Model,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table with the model's columns.")],
    *,
    out: Annotated[Path | None, option("Write the formula here, for NumPy alone.", metavar="FILE.py")] = None,
    report: Annotated[Path | None, option("Write report.html, with the plots, here.", metavar="DIR")] = None,
    circuit: OwnCircuit = None,
    table: FileOptions,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Write a saved model as a sum of cosines and sines, and say how few terms give its labels."""
    if out is not None:
        check_output(out, model, data, circuit=circuit)
    from hqnn_jax.data.columns.names import IfPresent
    from hqnn_jax.data.new_rows import read_new_rows
    from hqnn_jax.explanation.explaining import explained
    from hqnn_jax.storage import write_text

    trained = open_model(model, circuit)
    target = IfPresent(filter(None, [trained.choices.target]))
    rows = read_new_rows(data, trained.choices, keep=target, **table.keywords())
    print_findings(rows.notes)
    labels = rows.kept.iloc[:, 0] if rows.kept.shape[1] else None
    explanation = explained(trained, model_input(trained, rows), labels, rows.notation, seed)
    if json:
        print_json(explanation.to_dict())
    else:
        say(explanation.to_text(shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
    if out is not None:
        write_text(out, explanation.to_python())
        say(f"Wrote {out}.", file=sys.stderr)
    if report is not None:
        from hqnn_jax.reporting import write_report

        say(f"Wrote {write_report(explanation, report)}.", file=sys.stderr)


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
