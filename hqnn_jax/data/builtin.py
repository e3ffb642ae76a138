"""The datasets that have a name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hqnn_jax.data.table import Table


@dataclass(frozen=True)
class BuiltIn:
    target: str
    positive: Any


BUILT_IN = {"digits-8": BuiltIn("digit", 8), "breast-cancer": BuiltIn("diagnosis", "malignant")}


def read_built_in(name: str, local_copy: Path | None) -> tuple[Table, str | None]:
    from sklearn import datasets

    bunch = (
        datasets.load_digits(as_frame=True)
        if name == "digits-8"
        else datasets.load_breast_cancer(as_frame=True)
    )
    target = BUILT_IN[name].target
    return Table(bunch.data.assign(**{target: bunch.target_names[bunch.target]}), target=target), None
