"""`hqnn-jax inspect`, `plan` and `selfcheck`: a table or a circuit, checked without training."""

import dataclasses
from typing import Annotated

import typer

from hqnn_jax.cli.model_options import ModelOptions
from hqnn_jax.cli.options import Data, DataOptions, Json, Seed, option
from hqnn_jax.cli.output import print_findings, print_json, say
from hqnn_jax.cli.running import training
from hqnn_jax.errors import InputError

_DISAGREEMENT = 1


def inspect(data: Data, *, table: DataOptions, json: Json = False) -> None:
    """Show how a table reads, and warn of what would bias a comparison."""
    from hqnn_jax.data.inspection import all_findings, summarise, summary_text

    dataset = table.load(data)
    findings = all_findings(dataset)
    summary = summarise(dataset)
    if json:
        print_json(summary | {"findings": [dataclasses.asdict(finding) for finding in findings]})
    else:
        say(summary_text(summary))
        print_findings(findings)


def plan(
    model: ModelOptions,
    samples: Annotated[int, option("Rows in each step.", metavar="N")] = 256,
    steps: Annotated[int, option("Gradient steps.", metavar="N")] = 1,
    method: Annotated[
        str, option("parameter-shift, hadamard, spsa or adjoint.", metavar="NAME")
    ] = "parameter-shift",
    shots: Annotated[int | None, option("Shots for each circuit.", metavar="N")] = None,
    seconds_per_circuit: Annotated[
        float | None, option("Also give the hours, at this speed.", metavar="SECONDS")
    ] = None,
    json: Json = False,
) -> None:
    """Count the circuits and shots that training would cost on quantum hardware."""
    from hqnn_jax import diagnostics

    if model.device != ModelOptions.device:
        raise InputError("The counts are the same on every device; leave out --device.")
    budget = diagnostics.plan(model.build(), n_samples=samples, steps=steps, method=method, shots=shots)
    hours = None if seconds_per_circuit is None else budget.hours(seconds_per_circuit)
    if json:
        totals = {"circuits": budget.circuits, "shots": budget.shots, "hours": hours}
        alternatives = [alternative._asdict() for alternative in budget.alternatives]
        print_json(dataclasses.asdict(budget) | totals | {"alternatives": alternatives})
        return
    say(budget)
    if hours is not None:
        say(f"At {seconds_per_circuit:g} s for each circuit, {method} takes {hours:,.2f} hours.")


def selfcheck(
    model: ModelOptions,
    noise: Annotated[float, option("Depolarising noise after each gate.", metavar="P")] = 0.0,
    route: Annotated[
        list[str] | None, option("Only the routes whose names contain this.", metavar="TEXT")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Compute a circuit's values and gradients by every exact route. Exits with 1 if they disagree."""
    from hqnn_jax import diagnostics
    from hqnn_jax.circuits import Noise
    from hqnn_jax.circuits.backend import is_simulator

    hybrid = model.build()
    backend = hybrid.backend
    if noise:
        backend = dataclasses.replace(backend, noise=dataclasses.replace(backend.noise or Noise(), p=noise))
    hybrid = hybrid.clone(backend=backend)
    with training():
        devices = [] if is_simulator(backend) else [model.device]
        check = diagnostics.selfcheck(hybrid, routes=route or None, devices=devices, seed=seed)
    if json:
        routes, findings = [r._asdict() for r in check.routes], [dataclasses.asdict(f) for f in check]
        print_json({"agree": not check, "routes": routes, "findings": findings})
    else:
        say(check)
    if any(finding.severity == "error" for finding in check):
        raise typer.Exit(_DISAGREEMENT)
