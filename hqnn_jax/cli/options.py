"""Options that several commands share, in groups that a command takes as one parameter."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from hqnn_jax.errors import InputError, unknown_name

if TYPE_CHECKING:
    from hqnn_jax.data import Dataset

_log = logging.getLogger("hqnn_jax")

Number = TypeVar("Number", int, float)


def option(help: str, *names: str, panel: str | None = None, metavar: str | None = None) -> Any:
    """A Typer option, under a heading of the help page."""
    return typer.Option(*names, help=help, rich_help_panel=panel, metavar=metavar)


_in_file = functools.partial(option, panel="Reading the file")
_in_data = functools.partial(option, panel="Data")
in_model = functools.partial(option, panel="Model")
_in_recipe = functools.partial(option, panel="Training")
_in_run = functools.partial(option, panel="Running")

Data = Annotated[str, typer.Argument(metavar="DATA", help="A table's file, or a built-in name.")]
Json = Annotated[bool, option("Print one JSON object and nothing else.", "--json")]
Sentences = Annotated[bool, option("In a terminal, also say each outcome of a grid in words.", "--sentences")]
Seed = Annotated[int, option("The root of every random choice.", metavar="N")]
Metric = Annotated[
    str | None,
    _in_recipe(
        "The score that judges, stops training and sets the threshold, such as mcc, pr_auc, brier, "
        "recall@0.01 or cost:fp=1,fn=10.",
        metavar="NAME",
    ),
]
Oversample = Annotated[bool | None, _in_recipe("Run SMOTE on the fit rows.", "--oversample/--no-oversample")]
_OWN_CIRCUIT = "Run this Python file, and take the circuit of that name from it."
OwnCircuit = Annotated[str | None, in_model(_OWN_CIRCUIT, metavar="FILE.py:NAME")]
OwnCircuits = Annotated[list[str] | None, in_model(_OWN_CIRCUIT, "--circuit", metavar="FILE.py:NAME")]


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """How a file's cells are read: the keywords of `read_table`."""

    separator: Annotated[str | None, _in_file("The character between fields.", metavar="CHAR")] = None
    decimal: Annotated[str | None, _in_file("The decimal mark: '.' or ','.", metavar="CHAR")] = None
    encoding: Annotated[
        str | None, _in_file("The text encoding, if not UTF-8 or UTF-16.", metavar="NAME")
    ] = None
    header: Annotated[bool | None, _in_file("Whether the first row holds names.", "--header/--no-header")] = (
        None
    )
    skip_rows: Annotated[int | None, _in_file("Lines above the table.", metavar="N")] = None
    sheet: Annotated[str | None, _in_file("The sheet of an Excel workbook.", metavar="NAME")] = None
    missing: Annotated[list[str] | None, _in_file("A further mark for a missing cell.", metavar="MARK")] = (
        None
    )

    def keywords(self) -> dict[str, Any]:
        """The options that were given."""
        return given(**vars(self))


@dataclasses.dataclass(frozen=True)
class DataOptions(FileOptions):
    """What a table's columns mean: the keywords of `load_dataset`."""

    target: Annotated[str | None, _in_data("The column to predict; by default the last.", metavar="COL")] = (
        None
    )
    positive: Annotated[
        list[str] | None,
        _in_data("A label of the positive class; by default 1, or the rarer.", metavar="LABEL"),
    ] = None
    task: Annotated[str | None, _in_data("binary, multiclass, regression or auto.", metavar="NAME")] = None
    drop: Annotated[
        list[str] | None, _in_data("A column to leave out, in each file that has it.", metavar="COL")
    ] = None
    categorical: Annotated[list[str] | None, _in_data("A column to take as categories.", metavar="COL")] = (
        None
    )
    guess_missing: Annotated[
        bool, _in_file("Take a code such as -999, far below a column's other numbers, for a gap.")
    ] = True
    group: Annotated[str | None, _in_data("Keep rows equal in this column in one fold.", metavar="COL")] = (
        None
    )
    time: Annotated[str | None, _in_data("Test forward in time, by this column.", metavar="COL")] = None
    keep_duplicates_together: Annotated[
        bool | None,
        _in_data(
            "Keep all equal rows in one fold, or none; by default those that are copies.",
            "--keep-duplicates-together/--no-keep-duplicates-together",
        ),
    ] = None
    feature: Annotated[
        list[str] | None, _in_data("A feature, though it looks like an ID or a date.", metavar="COL")
    ] = None
    local_copy: Annotated[
        Path | None, _in_data("Your copy of a downloadable dataset's file.", metavar="FILE")
    ] = None

    def load(self, source: str, **defaults: Any) -> "Dataset":
        """Read a dataset. `defaults` stand where no option was given."""
        from hqnn_jax.data import load_dataset

        return load_dataset(source, **defaults | self.keywords())

    def load_all(self, sources: list[str]) -> dict[str, "Dataset"]:
        """Read datasets by name. --drop and --categorical apply to those that have the column."""
        from hqnn_jax.data.columns.names import IfPresent

        lists = (
            given(drop=self.drop, categorical=self.categorical, feature=self.feature)
            if len(sources) > 1
            else {}
        )
        optional: dict[str, Any] = {role: IfPresent(names) for role, names in lists.items()}
        lenient = dataclasses.replace(self, **optional)
        datasets: dict[str, Dataset] = {}
        for dataset in map(lenient.load, sources):
            # Files in different folders may share a name, and none may be lost to that.
            name, copy = dataset.name, 1
            while name in datasets:
                copy += 1
                name = f"{dataset.name} ({copy})"
            datasets[name] = dataset
        for role, columns in lists.items():
            for column in columns:
                _check_some_have(datasets, role, column)
        return datasets


@dataclasses.dataclass(frozen=True)
class SplitDataOptions(DataOptions):
    """For the commands that can judge on test rows that the user names."""

    test_file: Annotated[Path | None, _in_data("Test on the rows of this file.", metavar="FILE")] = None
    split_column: Annotated[
        str | None, _in_data("The column that says train or test, or gives the fold.", metavar="COL")
    ] = None


@dataclasses.dataclass(frozen=True)
class RecipeOptions:
    """How every model trains. What is not given comes from the default recipe, or a study's own."""

    metric: Metric = None
    epochs: Annotated[int | None, _in_recipe("The most epochs of a fit.", metavar="N")] = None
    patience: Annotated[int | None, _in_recipe("Epochs to wait for a better score.", metavar="N")] = None
    lr: Annotated[float | None, _in_recipe("Adam's learning rate.", metavar="RATE")] = None
    batch_size: Annotated[int | None, _in_recipe("Rows per step.", metavar="N")] = None
    weight_decay: Annotated[float | None, _in_recipe("The strength of the L2 penalty.", metavar="X")] = None
    loss: Annotated[str | None, _in_recipe("cross_entropy, focal or squared_error.", metavar="NAME")] = None
    class_weight: Annotated[str | None, _in_recipe("balanced, inverse or none.", metavar="NAME")] = None
    oversample: Oversample = None

    def settings(self) -> dict[str, Any]:
        """Those of a `Recipe` that were given, but for the metric."""
        same = ("patience", "lr", "batch_size", "weight_decay", "loss", "class_weight")
        return given(max_epochs=self.epochs, **{name: getattr(self, name) for name in same})

    def keywords(self) -> dict[str, Any]:
        """As `decide` and the other designs take them."""
        return given(recipe=self.settings(), metric=self.metric, oversample=self.oversample)

    def build(self) -> Any:
        """The recipe. `oversample` is not part of it."""
        from hqnn_jax.training import Recipe

        return Recipe(**self.settings(), metric=self.metric)


@dataclasses.dataclass(frozen=True)
class RecipeLists(RecipeOptions):
    """The same where each side chooses, so that a list gives candidates."""

    lr: Annotated[str | None, _in_recipe("Adam's learning rate.", metavar="RATE,...")] = None  # type: ignore[assignment]
    batch_size: Annotated[str | None, _in_recipe("Rows per step.", metavar="N,...")] = None  # type: ignore[assignment]
    weight_decay: Annotated[
        str | None, _in_recipe("The strength of the L2 penalty; by default it is chosen.", metavar="X,...")
    ] = None  # type: ignore[assignment]

    def settings(self) -> dict[str, Any]:
        return super().settings() | given(
            lr=numbers("--lr", self.lr, float),
            batch_size=numbers("--batch-size", self.batch_size, int),
            weight_decay=numbers("--weight-decay", self.weight_decay, float),
        )


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """Where an experiment runs, and where its result goes."""

    out: Annotated[
        Path | None, _in_run("Keep the record and report here; the same command resumes.", metavar="DIR")
    ] = None
    jobs: Annotated[int | None, _in_run("Fits side by side; by default one per core.", metavar="N")] = None
    scheduler: Annotated[str | None, _in_run("Run on this Dask scheduler.", metavar="ADDRESS")] = None
    json: Json = False
    sentences: Sentences = False

    def keywords(self) -> dict[str, Any]:
        """As `run_benchmark` and the other builders take them."""
        return {"record_path": self.out, "n_jobs": self.jobs, "cluster": self.scheduler}


def _check_some_have(datasets: dict[str, "Dataset"], role: str, column: str) -> None:
    lacking = [name for name, data in datasets.items() if column not in (data.source or {}).get(role, ())]
    if len(lacking) == len(datasets):
        raise unknown_name(
            "column", column, dict.fromkeys(name for data in datasets.values() for name in data.X)
        )
    if lacking:
        _log.info(
            "--%s %r does not apply to %s: no such column.", role, column, ", ".join(map(repr, lacking))
        )


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None, so that the library's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}


def was_given(context: typer.Context, name: str) -> bool:
    """Whether the user typed an option, even with its default value."""
    return getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"


def names(text: str | None) -> list[str] | None:
    """The values of an option such as --controls matched,frozen."""
    return None if text is None else [name.strip() for name in text.split(",")]


def numbers(flag: str, text: str | None, kind: type[Number]) -> list[Number] | None:
    """The values of an option such as --noise 0.01,0.05."""
    try:
        return None if text is None else [kind(item) for item in text.split(",")]
    except ValueError:
        wanted = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{flag} takes {wanted} with commas between them, not {text!r}.") from None
