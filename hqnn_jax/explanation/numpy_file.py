"""A model with its circuit replaced by a formula, as a Python file that needs only NumPy."""

import pprint
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hqnn_jax.data import AngleScaler
from hqnn_jax.data.preparation import apply_steps
from hqnn_jax.errors import InputError
from hqnn_jax.explanation.formula import Formula
from hqnn_jax.explanation.surroundings import Dense, Surroundings
from hqnn_jax.training import TrainedModel

_FILE = '''"""A trained hybrid model as a classical formula, written by hqnn_jax.

{claim}
"""

import numpy as np

{constants}


def logits(x, n_terms=None):
    """The model's outputs for encoded rows with the columns COLUMNS. `n_terms` keeps only the largest."""
    x = np.atleast_2d(np.asarray(x, float))
{inputs}
    table = np.array([np.ones(len(x)), *{factors}])
    total = np.zeros((len(x), len(TERMS[0][0])))
    for coefficients, factors in TERMS[:n_terms]:
        total += np.outer(table[factors].prod(axis=0), coefficients)
{outputs}
'''
_WAVES = "(wave(scale * a[:, own].prod(axis=1)) for scale, own in ANGLES for wave in (np.cos, np.sin))"
_AMPLITUDES = "a.T / np.maximum(np.linalg.norm(a, axis=1), 1e-300)"
_SQUASHES = {"tanh": "np.tanh({})", "sigmoid": "(1 + np.tanh(({}) / 2)) / 2"}


def numpy_file(trained: TrainedModel, around: Surroundings, formula: Formula, claim: str) -> str:
    """Users' names are in it only as the literals of COLUMNS and CLASSES."""
    columns = encoded_columns(trained)
    constants: dict[str, Any] = {"COLUMNS": columns, "CLASSES": list(map(str, trained.classes))}

    def dense(name: str, layer: Dense, of: str) -> str:
        constants.update({f"{name}_WEIGHTS": layer.weights.tolist(), f"{name}_BIAS": layer.bias.tolist()})
        return f"{of} @ np.array({name}_WEIGHTS) + {name}_BIAS"

    inputs, waiting = [], None
    for number, (layer, clips) in enumerate(_affine_steps(trained.preprocess[1:], len(columns))):
        waiting = layer if waiting is None else waiting.then(layer)
        if clips:
            inputs.append(f"x = np.clip({dense(f'STEP_{number}', waiting, 'x')}, 0, np.pi)")
            waiting = None

    def first(name: str, layer: Dense) -> str:
        return dense(name, layer if waiting is None else waiting.then(layer), "x")

    if around.encoder is None:
        inputs.append(f"a = {'x' if waiting is None else dense('STEPS', waiting, 'x')}")
    else:
        model: Any = trained.model
        inputs.append(
            f"a = {model.angle_scale!r} * {_SQUASHES[model.squash].format(first('ENCODER', around.encoder))}"
        )
    outputs = []
    if around.branch:
        outputs.append(f"hidden = np.maximum({first('HIDDEN_0', around.branch[0])}, 0)")
        outputs.append(f"hidden = np.maximum({dense('HIDDEN_1', around.branch[1], 'hidden')}, 0)")
        outputs.append(f"total += {dense('BRANCH', around.branch[2], 'hidden')}")
    outputs.append("return total" + "[:, 0]" * (formula.coefficients.shape[1] == 1))
    if formula.angles is not None:
        constants["ANGLES"] = [(scale, list(own)) for scale, own in formula.angles]
    terms = zip(formula.coefficients.tolist(), formula.factors.tolist(), strict=True)
    constants["TERMS"] = [(own, sorted(filter(None, factors)) or [0]) for own, factors in terms]
    return _FILE.format(
        claim=claim,
        constants="\n".join(
            f"{name} = {pprint.pformat(v, width=100, compact=True)}" for name, v in constants.items()
        ),
        inputs="\n".join(f"    {line}" for line in inputs),
        factors=_AMPLITUDES if formula.angles is None else _WAVES,
        outputs="\n".join(f"    {line}" for line in outputs),
    )


def encoded_columns(trained: TrainedModel) -> list[str]:
    """The names of the columns that the first step of the preprocessing gives."""
    steps: Any = trained.preprocess or [None]
    first, *later = steps
    if hasattr(first, "get_feature_names_out"):
        return [str(name) for name in first.get_feature_names_out()]
    return [f"x{index}" for index in range(later[0].n_features_in_ if later else trained.n_features)]


def _affine_steps(steps: Sequence[Any], width: int) -> Iterator[tuple[Dense, bool]]:
    """Each step as a matrix and an offset, and whether its result is then clipped to angles."""
    for step in steps:
        if isinstance(step, AngleScaler):
            yield Dense(np.diag(step.scale_), np.pi / 2 - step.centre_ * step.scale_), True
            continue
        far = np.random.default_rng(0).normal(size=(8, width)) * np.logspace(-1, 6, 8)[:, None]
        with warnings.catch_warnings(action="ignore"):
            images = apply_steps([step], np.vstack([np.zeros(width), np.eye(width), far]))
        layer = Dense(images[1 : width + 1] - images[0], images[0])
        if not np.allclose(layer(far), images[width + 1 :], rtol=1e-5, atol=1e-6):
            raise InputError(
                f"The step {type(step).__name__} is not linear, so a NumPy file cannot hold it; leave out "
                "--out, or use a scaler or PCA."
            )
        yield layer, False
        width = len(layer.bias)
