"""A column of raw cells as numbers or as categories, and never the wrong one in silence."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.names import PLAIN_NUMBER, category_key, folded, listed, quoted, tidy
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

MISSING = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "<na>", "<null>", "#n/a", "#na", "\\n"}
)
# Among words these can be real categories; among numbers they can only be gaps.
MISSING_AMONG_NUMBERS = frozenset({"none", "missing", "-", "--", "–", "—", "."})
# What instruments and surveys write for a gap, from the highest down.
_GAP_CODES = (-99.0, -99.9, -999.0, -999.9, -9999.0, -9999.9, -99999.0, -999999.0)
LARGEST = 1e150  # the square of anything larger, and so the column's variance, overflows

_DIGITS = {
    None: PLAIN_NUMBER,
    ".": re.compile(rf"{PLAIN_NUMBER.pattern}|[+-]?[1-9]\d{{0,2}}(?:,\d\d)*(?:[,'’ ]\d{{3}})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?(?:\d+,?\d*|,\d+)(?:[eE][+-]?\d+)?|[+-]?[1-9]\d{0,2}(?:[.'’ ]\d{3})+(?:,\d*)?"),
}
_AMOUNT = re.compile(
    r"(?P<open>\()?(?P<sign>[+-])?"
    r"(?P<before>[A-Z]{0,2}[$€£¥₹] ?|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|Rs\.?|kr\.?) ?)?"
    r"(?P<digits>[+-]?[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][+-]?\d+)?)"
    r"(?P<after> ?(?:[%$€£¥₹]|°?[^\W\d_]{1,12}(?:/\w{1,4})?))?(?P<close>(?(open)\)|-?))"
)
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
_TRUTH = {"false": 0.0, "true": 1.0}
_GENOTYPE = re.compile(r"(?:([a-z])/?\1){1,4}", re.IGNORECASE)
_WITHOUT_OPTIONS = {
    "missing": "replace a mark for a gap by NaN",
    "decimal": "convert the column to numbers",
    "categorical": "use astype('category') if the column holds categories",
    "drop": "leave the column out of X",
    "guess_missing": "shift the column if that is a real value",
}


@dataclass(frozen=True)
class Declared:
    """What a column holds. No guess overrides it.

    Attributes:
        kind: Numbers or categories.
        values: Categories that are taken as written, even if they look like a gap.
        unit: The unit that its numbers may carry: "" for none, and None for any one unit.
        gap_code: The highest code such as -999 that stands for a gap among its numbers, if any does.
    """

    kind: Literal["numbers", "categories"]
    values: tuple[str, ...] = ()
    unit: str | None = None
    gap_code: float | None = None


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers and its gaps. Without `decimal`, only plain numbers are read.

    Attributes:
        decimal, missing, guess_missing: As in `load_dataset`.
        column: What is known of the one column that is being read.
        has_options: Whether the caller takes `load_dataset`'s options. An estimator does not.
        barred: The options that cannot help here, as `drop` cannot for the target.
    """

    decimal: str | None = None
    missing: tuple[str, ...] = ()
    guess_missing: bool = True
    column: Declared | None = None
    has_options: bool = True
    barred: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in _DIGITS:
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")

    @cached_property
    def gaps(self) -> frozenset[str]:
        """Every mark for a missing cell, folded."""
        return MISSING | {folded(mark) for mark in self.missing}

    def remedy(self, **steps: str) -> str:
        """The steps, each under the name of its option, in words that this caller can follow."""
        return ", or ".join(
            step if self.has_options else _WITHOUT_OPTIONS[option]
            for option, step in steps.items()
            if option not in self.barred
        )


class Amount(NamedTuple):
    """A cell that looks like a number, taken apart."""

    sign: int
    digits: str
    unit: str


def split_amount(text: str) -> Amount | None:
    """The parts of a number in any usual notation, or None for a word.

    >>> split_amount("($1,200.50)"), split_amount("A11")
    (Amount(sign=-1, digits='1,200.50', unit='$'), None)
    """
    if PLAIN_NUMBER.fullmatch(text):
        return Amount(1, text, "")
    if _INFINITY.fullmatch(text):
        return Amount(1, "1e999", "")
    parts = _AMOUNT.fullmatch(text.replace("−", "-")) if len(text) < 400 else None
    if parts is None or not any(_DIGITS[mark].fullmatch(parts["digits"]) for mark in ".,"):
        return None
    negative = parts["sign"] == "-" or parts["close"]
    unit = (parts["before"] or "").strip() + (parts["after"] or "").strip()
    return Amount(-1 if negative else 1, parts["digits"], unit)


def typed_column(
    name: str, cells: pd.Series, notation: Notation, *, categorical: bool = False
) -> tuple[np.ndarray | pd.Categorical, list[Finding]]:
    """float64 with NaN for a column of numbers, text categories for any other, and notes on what was done."""
    if cells.dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: column {name!r} holds complex numbers; give its real and "
            "imaginary parts apart."
        )
    declared = notation.column
    categorical = categorical or (declared is not None and declared.kind == "categories")
    if cells.dtype.kind in "biuf" and not categorical:
        return _numbers(name, cells.to_numpy(dtype=np.float64, na_value=np.nan), notation)
    codes, texts = distinct_cells(cells, notation)
    if categorical:
        return _categories(codes, texts), []
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    if {text.casefold() for text in texts} <= _TRUTH.keys():
        return np.array([*(_TRUTH[text.casefold()] for text in texts), np.nan])[codes], []
    amounts = [split_amount(text) for text in texts]
    if declared is None and not _holds_numbers(texts, amounts, counts):
        usual = usual_spellings(texts, counts)
        notes = [*_merge_note(name, texts, usual, notation), *_mix_note(name, texts, amounts, notation)]
        return _categories(codes, usual), notes
    values = [_value(name, text, amount, notation) for text, amount in zip(texts, amounts, strict=True)]
    numbers, notes = _numbers(name, np.array([*values, np.nan])[codes], notation)
    if declared is None or declared.unit is None:
        return numbers, [*notes, *_unit_note(name, texts, amounts, notation)]
    _check_unit(name, texts, amounts, declared.unit)
    return numbers, notes


def written_numbers(cells: pd.Series, notation: Notation) -> list[str]:
    """The distinct cells of a column of text, if it is one of numbers."""
    codes, texts = distinct_cells(cells, notation)
    if notation.column is not None:
        return texts if notation.column.kind == "numbers" else []
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    return texts if texts and _holds_numbers(texts, [split_amount(text) for text in texts], counts) else []


def decimal_marks(texts: Iterable[str]) -> dict[str, str]:
    """The decimal marks under which these cells are numbers, each with a cell. Whole numbers say nothing.

    >>> decimal_marks(["7", "0,66", "1.234", "1,234.5"])
    {',': '0,66', '.,': '1.234', '.': '1,234.5'}
    """
    found: dict[str, str] = {}
    for text in texts:
        if ("." in text or "," in text) and (amount := split_amount(text)) and not amount.digits.isdigit():
            found.setdefault("".join(mark for mark in ".," if _DIGITS[mark].fullmatch(amount.digits)), text)
    return found


def gap_code(numbers: np.ndarray) -> float | None:
    """The highest code such as -999 that lies ten times as far below zero as any other of these numbers."""
    others = numbers[~np.isnan(numbers) & ~np.isin(numbers, _GAP_CODES)]
    # Beside a single value the code is all that the column says.
    if not others.size or not np.ptp(others):
        return None
    lowest = others.min()
    return next((code for code in _GAP_CODES if code < 10 * lowest), None)


def unit_of(cells: pd.Series) -> str:
    """The unit of a column that was read as numbers, or "" if it has none."""
    if cells.dtype.kind in "biuf":
        return ""
    amounts = (split_amount(tidy(cell)) for cell in cells.dropna().unique())
    # A mark such as -999 has no unit, so the first number does not always tell.
    return next((amount.unit for amount in amounts if amount and amount.unit), "")


def distinct_cells(cells: pd.Series, notation: Notation) -> tuple[np.ndarray, list[str]]:
    """The distinct tidied texts of a column, and each row's index into them (-1 for a gap)."""
    if cells.dtype.kind in "Mm":
        cells = cells.astype("str")
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError as error:
        remedy = notation.remedy(drop="leave it out with --drop") or "give one value in each cell"
        raise InputError(f"Column {cells.name!r} holds lists or other nested values; {remedy}.") from error
    exact = set(notation.column.values if notation.column else ())
    marks = {folded(mark) for mark in notation.missing}
    key = folded if marks else str.casefold
    index: dict[str, int] = {}
    places = []
    for value in distinct.tolist():
        cell = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        text = cell if cell in exact else tidy(cell)
        is_gap = key(text) in (marks if text in exact else notation.gaps)
        places.append(-1 if is_gap else index.setdefault(text, len(index)))
    return np.array([*places, -1])[codes], list(index)


def _holds_numbers(texts: list[str], amounts: list[Amount | None], counts: np.ndarray) -> bool:
    # Letters after digits make codes ("1st", "2B") unless one unit is shared, or the numbers vary freely.
    units = Counter(amount.unit for amount in amounts if amount and amount.unit[:1].isalpha())
    real = {unit for unit, count in units.items() if count >= 10 or (count >= 3 and len(units) == 1)}
    numeric = np.array([a is not None and (a.unit not in units or a.unit in real) for a in amounts])
    words = ~numeric & [text.casefold() not in MISSING_AMONG_NUMBERS for text in texts]
    mostly = counts[numeric].sum() > counts[words].sum()
    return bool(mostly or numeric.sum() > max(2 * words.sum(), 4))


def _value(name: str, text: str, amount: Amount | None, notation: Notation) -> float:
    if text.casefold() in MISSING_AMONG_NUMBERS:
        return np.nan
    if amount is None:
        raise _stray_word(name, text, notation)
    digits = amount.digits if notation.decimal else re.sub("['’ ]", "", amount.digits)
    if not _DIGITS[notation.decimal].fullmatch(digits):
        raise other_notation(name, text, notation)
    marks = "[.'’ ]" if notation.decimal == "," else "[,'’ ]"
    return amount.sign * float(re.sub(marks, "", digits).replace(",", "."))


def _stray_word(name: str, text: str, notation: Notation) -> InputError:
    missing = f"pass --missing {as_argument(text)} if that marks a gap"
    if notation.column is not None:
        remedy = notation.remedy(missing=missing)
        return InputError(
            f"Column {name!r} must hold numbers, but holds {quoted(text)}; correct it, or {remedy}."
        )
    remedy = notation.remedy(
        missing=missing, categorical=_as_categories(name), drop="leave it out with --drop"
    )
    return InputError(f"Column {name!r} holds numbers but also {quoted(text)}; {remedy}.")


def other_notation(name: str, text: str, notation: Notation) -> InputError:
    """The error for a number whose decimal mark is not known, or is not the table's."""
    if notation.decimal is not None:
        return InputError(
            f"Column {name!r} holds {quoted(text)}, which is not a number under --decimal "
            f"'{notation.decimal}'; write all numbers one way{_or_as_categories(name, notation)}."
        )
    remedy = notation.remedy(
        decimal="pass --decimal '.' for numbers like 1,234.5 or --decimal ',' for 1.234,5"
    )
    return InputError(
        f"Column {name!r} holds {quoted(text)}, where the mark could be for decimals or thousands; {remedy}."
    )


def _as_categories(name: str) -> str:
    return f"pass --categorical {as_argument(name)} if the column holds categories"


def _or_as_categories(name: str, notation: Notation) -> str:
    remedy = "" if notation.column else notation.remedy(categorical=_as_categories(name))
    return remedy and f", or {remedy}"


def _unit_note(
    name: str, texts: list[str], amounts: list[Amount | None], notation: Notation
) -> list[Finding]:
    samples = {amount.unit: text for text, amount in zip(texts, amounts, strict=True) if amount}
    if len(samples) > 1 and not any(a and not a.unit and a.digits.strip("0.,") for a in amounts):
        samples.pop("", None)  # zero needs no unit
    if len(samples) > 1:
        raise InputError(
            f"Column {name!r} mixes units, as in {listed(list(samples.values()), 3)}; write its numbers in "
            f"one unit{_or_as_categories(name, notation)}."
        )
    message = "Column {!r} is read as numbers, without the unit {!r}."
    return [
        Finding("UNIT_REMOVED", "info", message.format(name, unit), value=name) for unit in samples if unit
    ]


def _check_unit(name: str, texts: list[str], amounts: list[Amount | None], unit: str) -> None:
    for text, amount in zip(texts, amounts, strict=True):
        if amount and amount.unit not in ("", unit):
            fitted = f"in {unit!r}" if unit else "without a unit"
            raise InputError(
                f"Column {name!r} holds {quoted(text)}, but the model was fitted on numbers {fitted}; "
                "write them the same way."
            )


def _numbers(name: str, numbers: np.ndarray, notation: Notation) -> tuple[np.ndarray, list[Finding]]:
    """With NaN for each number that marks a gap."""
    marks = [float(mark) for mark in notation.gaps if _is_float(mark)] if notation.missing else []
    gaps = np.isnan(numbers) | np.isin(numbers, marks)
    numbers = np.where(gaps, np.nan, numbers + 0.0)  # one bit pattern each for NaN and zero, for hashing
    if (huge := numbers[np.abs(numbers) > LARGEST]).size:
        mark = tidy(huge[0])
        remedy = notation.remedy(missing=f"pass --missing={mark} to treat it as a gap")
        raise InputError(f"Column {name!r} holds {mark}, which cannot be scaled; {remedy}.")
    if not notation.guess_missing or not (numbers <= _GAP_CODES[0]).any():
        return numbers, []
    highest = notation.column.gap_code if notation.column else gap_code(numbers)
    coded = np.isin(numbers, [code for code in _GAP_CODES if highest and code <= highest])
    if not coded.any():
        return numbers, []
    message = (
        f"In column {name!r}, {tidy(numbers[coded][0])} lies far below the other numbers, and is read "
        f"as a gap ({coded.sum():,} of {len(coded):,} rows)."
    )
    step = "pass --no-guess-missing if it is a real value"
    remedy = "" if notation.column else _sentence(notation.remedy(guess_missing=step))
    return np.where(coded, np.nan, numbers), [Finding("GAP_CODE", "info", message, remedy, name)]


def _is_float(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text)) or text.lstrip("+-") in ("inf", "infinity")


def usual_spellings(texts: list[str], counts: np.ndarray) -> list[str]:
    """For each text, its most frequent spelling. In genotypes such as Aa, letter case is the meaning."""
    keys = [text if _GENOTYPE.fullmatch(text) else category_key(text) for text in texts]
    if len(set(keys)) == 1:
        return texts  # the spelling is all that the column says
    usual: dict[str, str] = {}
    for position in np.argsort(-counts, kind="stable"):
        usual.setdefault(keys[position], texts[position])
    return [usual[key] for key in keys]


def _merge_note(name: str, texts: list[str], usual: list[str], notation: Notation) -> list[Finding]:
    changed = [pair for pair in zip(texts, usual, strict=True) if pair[0] != pair[1]]
    if not changed:
        return []
    message = f"In column {name!r}, spellings as close as {listed(changed[0])} are read as one category."
    remedy = _sentence(
        notation.remedy(categorical=f"pass --categorical {as_argument(name)} to keep them apart")
    )
    return [Finding("SPELLINGS_MERGED", "warning", message, remedy, name)]


def _mix_note(name: str, texts: list[str], amounts: list[Amount | None], notation: Notation) -> list[Finding]:
    kinds = {a is not None and not a.unit: text for text, a in zip(texts, amounts, strict=True)}
    if len(kinds) < 2:
        return []
    message = (
        f"Column {name!r} is read as categories, since it holds words like {quoted(kinds[False])} "
        f"beside numbers like {kinds[True]}."
    )
    remedy = notation.remedy(
        missing="pass --missing WORD if a word marks a gap", categorical=_as_categories(name)
    )
    return [Finding("MIXED_COLUMN", "warning", message, _sentence(remedy), name)]


def _sentence(remedy: str) -> str:
    return remedy and f"{remedy[0].upper()}{remedy[1:]}."


def _categories(codes: np.ndarray, texts: list[str]) -> pd.Categorical:
    ordered = sorted(set(texts), key=lambda text: (text.casefold(), text))
    place = {text: position for position, text in enumerate(ordered)}
    codes = np.array([*(place[text] for text in texts), -1])[codes]
    return pd.Categorical.from_codes(codes, pd.Index(ordered, dtype="str"))


def as_argument(text: str) -> str:
    """A user's text as it would be typed after a flag."""
    return shlex.quote(text) if text.isprintable() and len(text) <= 80 else quoted(text)
