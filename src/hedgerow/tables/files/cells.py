"""What the text of a cell stands for: a number, a boolean, nothing, or itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from hedgerow._job.inputs import plain_name
from hedgerow.errors import HedgerowError
from hedgerow.tables.frames import any_cell

# Gives some of a file's columns as they were written.
Written = Callable[[Sequence[str]], Iterable[pl.Series]]

# These mean "nothing" in any column but a key; the rest only among numbers.
_MISSING_TEXT = ("NA", "#N/A")
_MISSING_NUMBERS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "null", "none", "\\n", "no data", "n/e"}
    | {"-", "--", "\u2013", "\u2014", ".", "..", "***"}
)
_KEYS = frozenset({"series", "unique_id", "location", "model_id", "item_id", "row"})


def _number_pattern(mark: str, groups: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{groups} '\u2019][0-9]{{3}})+"
    digits = rf"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"^[-+]?(?:{digits})(?:[eE][-+]?[0-9]+)?$"


# By decimal mark. A few spellings, such as 1.234, are numbers under both.
_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TWO_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_FIXED_SPACE = r"[\u00a0\u202f\u2009]"
_ORNAMENTS = (
    (_FIXED_SPACE, " "),
    (r"\u2212", "-"),
    (r" ?[$€£¥] ?", ""),
    (r"^\(([0-9][0-9., ]*)\)$", "-${1}"),
    (r"^([0-9][0-9., ]*)-$", "-${1}"),
    (r" ?%$", "e-2"),
)
_HAS_ORNAMENT = rf"{_FIXED_SPACE}|[\u2212$€£¥(%]|-$"

PROTECTED = r"^'([=+\-@])"


@dataclass(frozen=True)
class Conventions:
    """What the user said about a file's cells, and what its separator implies.

    `unsettled` lists the marks that may be either decimal or between thousands, as in 1,234,
    when no cell shows which.
    """

    missing: frozenset[str]
    keys: frozenset[str]
    decimal: str | None
    unsettled: str = ""

    @classmethod
    def of(cls, missing: Iterable[str] = (), text: Iterable[str] = (), decimal: Any = None) -> Self:
        if decimal not in (None, *_NUMBER):
            raise HedgerowError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
        markers = frozenset(marker.strip() for marker in missing)
        return cls(markers, _KEYS | set(map(plain_name, text)), decimal)

    def for_separator(self, separator: str) -> Self:
        return replace(self, unsettled="" if separator == "," else ".,")

    def is_key(self, name: str) -> bool:
        return name.lower() in self.keys

    def is_missing(self, cell: str) -> bool:
        return cell in self.missing or cell.lower() in _MISSING_NUMBERS

    def mark_shown_by(self, cells: Iterable[str]) -> str | None:
        """The decimal mark, if these first cells of a file settle it."""
        if self.decimal is not None:
            return self.decimal
        shown = _marks_shown(_undecorated(pl.Series(list(cells), dtype=pl.String)))
        if shown[","]:
            return None if shown["."] else ","
        return "." if shown["."] or "." not in self.unsettled else None


def clean_text(table: pl.DataFrame) -> pl.DataFrame:
    """Strip spaces and the quote that keeps text from being a formula. Blank text becomes null."""

    def clean(column: pl.Series) -> pl.Series:
        cell = pl.first().str
        if any_cell(column, cell.strip_chars().str.len_bytes() < cell.len_bytes()):
            column = column.str.strip_chars()
        if column.str.starts_with("'").any():
            column = column.str.replace(PROTECTED, "${1}")
        return _without(column, column == "")

    return table.with_columns(clean(column) for column in table if column.dtype == pl.String)


def type_columns(table: pl.DataFrame, conventions: Conventions) -> pl.DataFrame:
    """Type the text columns that hold numbers or booleans."""
    typed, candidates = [], []
    for column in table:
        if column.dtype != pl.String:
            continue
        if conventions.is_key(column.name):
            typed.append(_one_spelling(column))
            continue
        column = _without(column, column.is_in([*_MISSING_TEXT, *conventions.missing]))
        if _starts_with_numbers(column):
            candidates.append(_undecorated(_without(column, _marks_no_number(column))))
        else:
            typed.append(_booleans_if_all(column))
    shown = [_marks_shown(column) for column in candidates]
    in_file = [mark for mark in _NUMBER if any(counts[mark] for counts in shown)]
    for column, counts in zip(candidates, shown, strict=True):
        own = max(counts, key=counts.__getitem__) if any(counts.values()) else None
        mark = conventions.decimal or own or _mark_from_file(column, in_file, conventions)
        typed.append(_numbers(column, mark))
    return table.with_columns(typed)


def whole_if_exact(column: pl.Series) -> pl.Series:
    """Floats as integers, if that loses nothing."""
    if column.dtype != pl.Float64 or column.count() == 0:
        return column
    exact = (column == column.floor()) & (column.abs() <= 2.0**53)
    return column.cast(pl.Int64) if exact.all() else column


def blank_sentinels(table: pl.DataFrame, conventions: Conventions) -> pl.DataFrame:
    """Empty the cells that equal a numeric marker such as -200, however they were spelled."""
    markers = pl.Series(list(conventions.missing), dtype=pl.String).str.replace(",", ".")
    sentinels = markers.cast(pl.Float64, strict=False).drop_nulls().to_list()
    return table.with_columns(
        _without(column, column.cast(pl.Float64).is_in(sentinels))
        for column in table
        if sentinels and column.dtype.is_numeric() and not conventions.is_key(column.name)
    )


def _without(column: pl.Series, cells: pl.Series) -> pl.Series:
    return column.set(cells, None) if cells.any() else column


def _one_spelling(keys: pl.Series) -> pl.Series:
    """Keys that look the same are the same, however their accents and spaces are encoded."""
    if not any_cell(keys, pl.first().str.len_chars() < pl.first().str.len_bytes()):
        return keys
    return keys.str.normalize("NFC").str.replace_all(_FIXED_SPACE, " ")


def _undecorated(column: pl.Series) -> pl.Series:
    """Numbers without currency signs, percent signs or an accountant's negatives."""
    if not column.str.contains(_HAS_ORNAMENT).any():
        return column
    bare = column
    for pattern, replacement in _ORNAMENTS:
        bare = bare.str.replace_all(pattern, replacement)
    return bare.zip_with(_is_number(bare), column)


def _is_number(column: pl.Series) -> pl.Series:
    return column.str.contains("|".join(_NUMBER.values()))


def _marks_no_number(column: pl.Series) -> pl.Series:
    return column.str.to_lowercase().is_in(list(_MISSING_NUMBERS))


def _starts_with_numbers(column: pl.Series) -> bool:
    head = column.drop_nulls().head(1000)
    head = head.filter(~_marks_no_number(head))
    if head.str.contains("^0[0-9]+$").any() and head.str.contains("^[0-9A-Za-z]+$").all():
        return False  # codes
    return 2 * _is_number(_undecorated(head)).sum() >= len(head)


def _marks_shown(column: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers under it alone."""
    point, comma = (column.str.contains(pattern) for pattern in _NUMBER.values())
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def _mark_from_file(column: pl.Series, in_file: list[str], conventions: Conventions) -> str:
    if len(in_file) == 1:
        return in_file[0]
    for row in column.str.contains(_TWO_WAY).arg_true().head(1):
        if in_file or column[row][-4] in conventions.unsettled:
            raise HedgerowError(
                f"row {row + 1}, column {column.name!r}: {column[row]!r} is ambiguous, as its "
                "mark may be decimal or between thousands. Say which mark is decimal with "
                "--decimal . or --decimal ,"
            )
    return "."


def _numbers(column: pl.Series, mark: str) -> pl.Series:
    groups = [" ", "'", "\u2019", "," if mark == "." else "."]
    plain = column.str.replace_many([*groups, mark], [""] * len(groups) + ["."])
    plain = plain.zip_with(column.str.contains(_NUMBER[mark]), column)
    for dtype in (pl.Int64, pl.Float64) if plain.count() else (pl.Float64,):
        numbers = plain.cast(dtype, strict=False)
        if numbers.null_count() == plain.null_count():
            return numbers
    return plain


def _booleans_if_all(column: pl.Series) -> pl.Series:
    if column.drop_nulls().head(1).str.to_lowercase().is_in(["true", "false"]).all():
        lower = column.str.to_lowercase()
        if lower.is_in(["true", "false"]).all():
            return lower == "true"
    return column
