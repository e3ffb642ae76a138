"""`hqnn-jax baseline` and `search`: the hybrid among classical models, and among a grid of its own kind."""

import dataclasses
import functools
import sys
from typing import Annotated, Any

from hqnn_jax.cli.commands.comparisons import Alpha, Folds, Margin, Repeats, Seeds
from hqnn_jax.cli.model_options import ModelOptions
from hqnn_jax.cli.options import (
    Data,
    DataOptions,
    Metric,
    Oversample,
    OwnCircuit,
    RecipeOptions,
    RunOptions,
    Seed,
    given,
    names,
    numbers,
    option,
)
from hqnn_jax.cli.output import say
from hqnn_jax.cli.running import run_and_print
from hqnn_jax.errors import InputError

_in_ranking = functools.partial(option, panel="Comparison")
_in_grid = functools.partial(option, panel="Axes: each takes values with commas between them")
_in_search = functools.partial(option, panel="Search")
_in_all = functools.partial(option, panel="Every configuration")


@dataclasses.dataclass(frozen=True)
class AxisOptions:
    """The axes of `search`, under the flags that `compare` has for one value."""

    qubits: Annotated[str | None, _in_grid("Qubits; 8 by default.", metavar="N,...")] = None
    layers: Annotated[str | None, _in_grid("Layers; 2 by default.", metavar="N,...")] = None
    circuit_encoding: Annotated[
        str | None, _in_grid("Of angle, reuploading, iqp and amplitude.", metavar="NAME,...")
    ] = None
    entangler: Annotated[
        str | None,
        _in_grid("Of ring, strongly_entangling, brickwork, hardware_efficient and none.", metavar="NAME,..."),
    ] = None
    readout: Annotated[
        str | None, _in_grid("Of all, first and observables such as Z0Z1.", metavar="NAME,...")
    ] = None
    lr: Annotated[str | None, _in_grid("Adam's learning rates.", metavar="RATE,...")] = None
    batch_size: Annotated[str | None, _in_grid("Rows per step.", metavar="N,...")] = None
    epochs: Annotated[str | None, _in_grid("The most epochs of a fit.", metavar="N,...")] = None
    weight_decay: Annotated[str | None, _in_grid("Strengths of the L2 penalty.", metavar="X,...")] = None
    loss: Annotated[str | None, _in_grid("Of cross_entropy and focal.", metavar="NAME,...")] = None
    class_weight: Annotated[str | None, _in_grid("Of balanced, inverse and none.", metavar="NAME,...")] = None
    focal_gamma: Annotated[str | None, _in_grid("The focal loss's exponents.", metavar="GAMMA,...")] = None
    diff_method: Annotated[
        str | None, _in_grid("Of best, backprop, adjoint, parameter-shift and hadamard.", metavar="NAME,...")
    ] = None
    shots: Annotated[str | None, _in_grid("Shots per row; none is exact.", metavar="N,...")] = None

    def keywords(self) -> dict[str, Any]:
        """The axes that were given."""
        return given(
            n_qubits=numbers("--qubits", self.qubits, int),
            n_layers=numbers("--layers", self.layers, int),
            encoding=names(self.circuit_encoding),
            entangler=names(self.entangler),
            readout=names(self.readout),
            lr=numbers("--lr", self.lr, float),
            batch_size=numbers("--batch-size", self.batch_size, int),
            max_epochs=numbers("--epochs", self.epochs, int),
            weight_decay=numbers("--weight-decay", self.weight_decay, float),
            loss=names(self.loss),
            class_weight=names(self.class_weight),
            focal_gamma=numbers("--focal-gamma", self.focal_gamma, float),
            diff_method=names(self.diff_method),
            shots=_shots(self.shots),
        )


def baseline(
    data: Data,
    *,
    table: DataOptions,
    include: Annotated[str | None, _in_ranking("Only these baselines.", metavar="NAME,...")] = None,
    hybrid: Annotated[bool, _in_ranking("Rank the hybrid too, and give a verdict on it.")] = True,
    max_samples: Annotated[int | None, _in_ranking("Use a stratified sample of rows.", metavar="N")] = None,
    folds: Folds = 5,
    repeats: Repeats = 1,
    seeds: Seeds = 1,
    alpha: Alpha = 0.05,
    margin: Margin = None,
    design: ModelOptions,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Rank the hybrid and strong classical models on identical folds, by default by balanced accuracy."""
    if not hybrid and design != ModelOptions():
        raise InputError("With --no-hybrid there is no circuit; leave out the options of the model.")
    dataset = table.load(data, task="auto")
    import hqnn_jax as hq

    ranking = functools.partial(
        hq.baseline,
        dataset,
        model=design.build_any() if hybrid else None,
        cv=hq.Folds(folds, repeats=repeats),
        include=names(include),
        max_samples=max_samples,
        n_seeds=seeds,
        alpha=alpha,
        margin=margin,
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(ranking, running)


def search(
    data: Data,
    *,
    table: DataOptions,
    axes: AxisOptions,
    prune: Annotated[
        str, _in_search("none, error, untrainable, warning, or codes of findings.", metavar="NAME,...")
    ] = "error",
    max_configs: Annotated[int | None, _in_search("Take a seeded sample of the grid.", metavar="N")] = None,
    dry_run: Annotated[bool, _in_search("Diagnose and count, but train nothing.", "--dry-run")] = False,
    metric: Metric = None,
    folds: Folds = 3,
    repeats: Repeats = 1,
    seeds: Seeds = 1,
    alpha: Alpha = 0.05,
    model: Annotated[
        str, _in_all("serial, parallel or shnn (the published model).", metavar="NAME")
    ] = "serial",
    device: Annotated[str, _in_all("Any PennyLane device.", metavar="NAME")] = "hqnn.jax",
    circuit: OwnCircuit = None,
    patience: Annotated[int | None, _in_all("Epochs to wait for a better score.", metavar="N")] = None,
    oversample: Oversample = None,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Try a grid of circuits and recipes on the same folds, leaving out those that cannot learn."""
    grid = axes.keywords()
    dataset = table.load(data, task="auto")
    import hqnn_jax as hq

    searching = functools.partial(
        hq.search,
        dataset,
        cv=hq.Folds(folds, repeats=repeats),
        prune=names(prune) or [],
        max_configs=max_configs,
        dry_run=dry_run,
        model=ModelOptions(model=model, device=device, circuit=circuit).build(),
        n_seeds=seeds,
        alpha=alpha,
        seed=seed,
        **RecipeOptions(metric=metric, patience=patience, oversample=oversample).keywords(),
        **grid,
    )
    if dry_run and running.out is not None:
        say(f"note: A dry run saves nothing, so {running.out} is left as it is.", file=sys.stderr)
    run_and_print(searching, dataclasses.replace(running, out=None) if dry_run else running)


def _shots(text: str | None) -> list[int | None] | None:
    if (items := names(text)) is None:
        return None
    return [None if item.lower() == "none" else (numbers("--shots", item, int) or [])[0] for item in items]
