"""What is known of a table before it is read: from its format, or from a model's training table."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Declared:
    """What a column holds. No guess overrides it.

    Attributes:
        kind: Numbers or categories.
        values: Categories that are taken as written, even if they look like a gap.
        unit: The unit that its numbers may carry: "" for none, and None for any one unit.
    """

    kind: Literal["numbers", "categories"]
    values: tuple[str, ...] = ()
    unit: str | None = None


@dataclass(frozen=True, kw_only=True)
class Choices:
    """How a table was read, so that new rows can be read alike.

    Attributes:
        features: What each feature held.
        columns: All columns in their order, with the `target` and those that were left out.
        skip_rows: The lines above a table that has no header. A header is found by its names.
        missing, decimal, separator, encoding, header, sheet: As in `load_dataset`, given or detected.
    """

    features: Mapping[str, Declared] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    target: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | None = None

    def to_state(self) -> dict[str, Any]:
        """The choices as plain values."""
        return dataclasses.asdict(self)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The choices that `to_state` described."""
        features = {name: Declared(**column) for name, column in state["features"].items()}
        return cls(**{**state, "features": features})
