"""Messages for the ways in that take none of `load_dataset`'s options, such as the estimators."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import contextmanager

from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_IN_THE_TABLE = {
    "--missing": "replace a mark for a gap by NaN",
    "--decimal": "convert the column to numbers",
    "--categorical": "use astype('category') if the column holds categories",
    "--drop": "leave the column out of X",
    "--keep-duplicates-together": "keep equal rows on one side of every split",
}
_FLAG = re.compile(rf"(?<!\S)(?:{'|'.join(_IN_THE_TABLE)})\b")
_OTHER_TARGET = re.compile(
    r"(?:name (?:the column to predict|another)|another column) with --target|check --target"
)


def without_flags(finding: Finding) -> Finding:
    """The finding, with a remedy that changes the table."""
    remedy = _in_the_table(finding.remedy)
    return dataclasses.replace(finding, remedy=remedy[0].upper() + remedy[1:]) if remedy else finding


@contextmanager
def errors_without_flags() -> Iterator[None]:
    """The same for errors, whose remedy follows their last semicolon."""
    try:
        yield
    except InputError as error:
        cause, semicolon, remedy = str(error).rpartition("; ")
        if semicolon and (remedy := _in_the_table(remedy)):
            raise InputError(f"{cause}; {remedy}") from None
        raise


@contextmanager
def errors_of_a_pair() -> Iterator[None]:
    """In a pair (X, y) the target is not chosen, so a message cannot offer another one."""
    try:
        yield
    except InputError as error:
        error.args = (_OTHER_TARGET.sub("check y", str(error)),)
        raise


def _in_the_table(remedy: str) -> str:
    steps = [_IN_THE_TABLE[flag] for flag in dict.fromkeys(_FLAG.findall(remedy))]
    return ", or ".join(steps) + "." if steps else ""
