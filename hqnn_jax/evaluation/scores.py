"""The result that every task returns, and how it prints."""

import math
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field
from typing import Any

from hqnn_jax import notebook_html
from hqnn_jax.errors import check_choice, printable, unknown_name
from hqnn_jax.tables import Table

_UNFOLDED = 10_000
LOWER_IS_BETTER = frozenset(
    {"log_loss", "brier", "selective_risk", "davies_bouldin"}
    | {"mse", "rmse", "mae", "median_absolute_error", "max_error", "mape"}
    | {"total_variation", "hellinger", "js_divergence", "js_distance", "kl_model_target", "kl_target_model"}
)
_NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class Printout(Table):
    """A table with four decimals, one line per row, and notes below."""

    notes: Sequence[str] = ()

    def to_text(self, width: int | None = None) -> str:
        grid = [self._grid(width or _UNFOLDED, box=None)] if self.rows else []
        return "\n".join([self.title, *grid, *(f"Note: {printable(note)}" for note in self.notes)])

    def _repr_html_(self) -> str:
        table = notebook_html.table(list(self.columns.values()), self.cells()) if self.rows else ""
        notes = (notebook_html.paragraph(f"Note: {note}") for note in self.notes)
        return notebook_html.block(notebook_html.heading(self.title), table, *notes)

    def _cell(self, value: Any) -> str:
        if not isinstance(value, float):
            return super()._cell(value) if isinstance(value, bool) else str(value).replace("\n", r"\n")
        if math.isnan(value):
            return "n/a"
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.2e}"


class _Named(Mapping[str, Any]):
    """A read-only mapping that answers a mistyped key with the nearest one."""

    def __init__(self, kind: str, items: Mapping[str, Any]) -> None:
        self._kind, self._items = kind, dict(items)

    def __getitem__(self, name: str) -> Any:
        if name not in self._items:
            raise unknown_name(self._kind, name, self._items)
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)

    def __call__(self) -> ValuesView[Any]:
        # The field Scores.values hides the method of that name, which every mapping must have.
        return self._items.values()


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Mapping[str, float]):
    """A read-only mapping of scores that prints as a table. `score` is the value named by `primary`.

    `notes` are sentences that warn when a number misleads, and `extras` holds what is not one number.

    >>> scores = Scores("regression", {"r2": 0.5, "mse": 2.0}, "r2", 100)
    >>> scores.score, scores["mse"], scores.get("mape", None)
    (0.5, 2.0, None)
    >>> scores
    regression, n = 100
    score   value  reading
    r2     0.5000  primary
    mse    2.0000  lower is better
    """

    task: str
    values: Mapping[str, float] = field()  # type: ignore[assignment]
    primary: str
    n_samples: int
    notes: tuple[str, ...] = ()
    extras: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("primary score", self.primary, self.values)
        object.__setattr__(self, "values", _Named("score", self.values))
        object.__setattr__(self, "notes", tuple(self.notes))
        object.__setattr__(self, "extras", _Named("extra", self.extras))

    @property
    def score(self) -> float:
        """The primary value."""
        return self.values[self.primary]

    def get(self, key: str, default: Any = _NO_DEFAULT) -> Any:
        """The named score. A mistyped name raises unless a default is given, so it never passes as None."""
        return self.values[key] if default is _NO_DEFAULT else self.values.get(key, default)

    def __getitem__(self, name: str) -> float:
        return self.values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def _reading(self, name: str) -> str:
        remarks = {"primary": name == self.primary, "lower is better": name in LOWER_IS_BETTER}
        return ", ".join(remark for remark, applies in remarks.items() if applies)

    def _table(self) -> Printout:
        rows = [
            {"score": name, "value": value, "reading": self._reading(name)} for name, value in self.items()
        ]
        columns = {key: key for key in ("score", "value", "reading")}
        return Printout("scores", f"{self.task}, n = {self.n_samples}", rows, columns, self.notes)

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()
