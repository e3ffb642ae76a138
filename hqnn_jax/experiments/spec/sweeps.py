"""Ways to score a trained hybrid again without training it again."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from hqnn_jax.circuits import Noise
from hqnn_jax.circuits.noise import at_level
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.records.record import sweep_label

# A model to score with, and the traced noise strength to call it with.
Variant = tuple[Any, float | None]


@dataclass(frozen=True)
class NoiseSweep:
    """Score under a noise channel at each strength. All strengths share one compilation.

    A level replaces the `p` of the model's own noise, and a `two_qubit_p` keeps its ratio to that.
    Readout error and a `qml.NoiseModel` stay as they are.
    """

    levels: Sequence[float]
    _: KW_ONLY
    channel: str = "depolarizing"
    position: str = "all"
    kind: ClassVar[str] = "noise"

    def __post_init__(self) -> None:
        for level in self.levels:
            Noise(level, channel=self.channel, position=self.position)
        object.__setattr__(self, "levels", _mildest_first(map(float, self.levels), descending=False))

    def variants(self, model: Any) -> dict[str, Variant]:
        own = model.backend.noise or Noise()
        if self.position == "end":
            own = replace(own, two_qubit_p=None, two_qubit_channel="depolarizing")
        noise = replace(at_level(own, self.levels[-1]), channel=self.channel, position=self.position)
        noisy = model.clone(backend=replace(model.backend, noise=noise))
        return {sweep_label(self.kind, level): (noisy, level) for level in self.levels}


@dataclass(frozen=True)
class ShotSweep:
    """Score with each finite number of shots per row."""

    levels: Sequence[int]
    kind: ClassVar[str] = "shots"

    def __post_init__(self) -> None:
        for shots in self.levels:
            check_count("A shot count", shots)
        object.__setattr__(self, "levels", _mildest_first(map(int, self.levels), descending=True))

    def variants(self, model: Any) -> dict[str, Variant]:
        return {
            sweep_label(self.kind, shots): (model.clone(backend=replace(model.backend, shots=shots)), None)
            for shots in self.levels
        }


Sweep = NoiseSweep | ShotSweep


def _mildest_first(levels: Any, *, descending: bool) -> tuple[Any, ...]:
    ordered = tuple(sorted(set(levels), reverse=descending))
    if not ordered:
        raise InputError("A sweep needs at least one level.")
    return ordered
