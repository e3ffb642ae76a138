"""The controls that have a name. A new one is a function of the hybrid and one entry here."""

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Control:
    """How a control is made and what it is called.

    Args:
        condition: Its name in a record and in tables.
        phrase: Its name in a sentence.
        file_key: The key that asks for it in an experiment file.
        maker: A function of the hybrid. It is given by name, so that `--help` loads no JAX.
    """

    condition: str
    phrase: str
    file_key: str
    maker: str

    def make(self, hybrid: Any) -> Any:
        """The learner to train beside `hybrid`."""
        return pkgutil.resolve_name(f"hqnn_jax.{self.maker}")(hybrid)


CONTROLS = {
    "matched": Control("control", "its control", "matched_to", "experiments:MatchedControl"),
    "separable": Control("separable", "the separable control", "separable_of", "models:separable_control"),
    "frozen": Control("frozen", "the frozen control", "frozen_of", "models:frozen_control"),
}


def phrase_for(condition: str) -> str:
    """What a sentence calls a condition. A user's own goes by its name."""
    return next((entry.phrase for entry in CONTROLS.values() if entry.condition == condition), condition)
