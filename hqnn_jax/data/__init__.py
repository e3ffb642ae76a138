"""Tables, splits, class imbalance and reducers. Nothing here loads JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hqnn_jax.data.dataset import Dataset
    from hqnn_jax.data.encoding import TableEncoder
    from hqnn_jax.data.imbalance import (
        class_counts,
        class_weights,
        imbalance_ratio,
        imbalance_report,
        pos_weight,
        resample,
        sample_weights,
        stratified_kfold,
        stratified_split,
    )
    from hqnn_jax.data.inspection import inspect_dataset
    from hqnn_jax.data.loading import as_dataset, load_dataset, read_table
    from hqnn_jax.data.preparation import oversample_fold
    from hqnn_jax.data.reducers import (
        AngleScaler,
        ForestImportanceReducer,
        ForestProximityReducer,
        PCAReducer,
    )
    from hqnn_jax.data.splits import Folds, ForwardFolds, HoldoutFolds, Split

__all__ = [
    "AngleScaler",
    "Dataset",
    "Folds",
    "ForestImportanceReducer",
    "ForestProximityReducer",
    "ForwardFolds",
    "HoldoutFolds",
    "PCAReducer",
    "Split",
    "TableEncoder",
    "as_dataset",
    "class_counts",
    "class_weights",
    "imbalance_ratio",
    "imbalance_report",
    "inspect_dataset",
    "load_dataset",
    "oversample_fold",
    "pos_weight",
    "read_table",
    "resample",
    "sample_weights",
    "stratified_kfold",
    "stratified_split",
]

# scikit-learn takes longer to import than a table takes to read, so a module loads when it is first used.
_MODULES = {
    "dataset": "Dataset",
    "encoding": "TableEncoder",
    "imbalance": "class_counts class_weights imbalance_ratio imbalance_report pos_weight resample "
    "sample_weights stratified_kfold stratified_split",
    "inspection": "inspect_dataset",
    "loading": "as_dataset load_dataset read_table",
    "preparation": "oversample_fold",
    "reducers": "AngleScaler ForestImportanceReducer ForestProximityReducer PCAReducer",
    "splits": "Folds ForwardFolds HoldoutFolds Split",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
