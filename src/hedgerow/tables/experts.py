"""Which columns are experts, and why the others are not."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgerow.errors import HedgerowError, unknown
from hedgerow.inputs import BAND, OWN
from hedgerow.tables.frames import Frame, numbers_of, text_of, without_nan

_COUNTERS = re.compile(
    r"(?i:|#|n[or]\.?|idx|index|row([ _.]?(n[or]?|num(ber)?|names?))?|unnamed: \d+|level_\d+"
    r"|\.\.\.\d+|year|quarter|month|week|weekday|day|dow|hour|minute|horizon|step|fold"
    r"|date|datetime|timestamp|period"
    r"|(.*[ _.])?id)|.*[a-z]I[dD]"
)
# In fewer rows than this, a forecast might be exact, or count up, by chance.
_ENOUGH_ROWS = 10


@dataclass(frozen=True)
class Column:
    """A column read as one expert's point forecast, interval end or probability of a class."""

    name: str
    expert: str
    quantile: float | None = None
    label: str | None = None


def parse_column(name: str, classes: bool) -> Column:
    if classes and ":" in name:
        expert, _, label = name.rpartition(":")
        return Column(name, expert, label=label.strip())
    if band := BAND.fullmatch(name):
        level = float(band[3])
        if not 0 < level < 100:
            raise HedgerowError(f"Column {name!r}: an interval's level must lie between 0 and 100.")
        return Column(name, band[1], (100 + (level if band[2] == "hi" else -level)) / 200)
    return Column(name, name)


def named_columns(
    frame: Frame, free: Sequence[str], experts: Sequence[str], classes: bool, known: Collection[str]
) -> list[Column]:
    """The columns of the experts that the caller named. Those already `known` may be absent."""
    by_expert: dict[str, list[Column]] = {}
    for name in free:
        column = parse_column(name, classes)
        by_expert.setdefault(column.expert, []).append(column)
    chosen = []
    for expert in experts:
        found = expert if expert in by_expert else frame.find(expert)
        if found is None and expert in known:
            continue
        if found is None:
            raise unknown("expert column", expert, by_expert)
        if found not in free and found not in by_expert:
            raise HedgerowError(
                f"The column {found!r} has another role, so it cannot be an expert."
            )
        if OWN.match(found):
            raise HedgerowError(f"The column {found!r} is hedgerow's own output, not an expert.")
        chosen += by_expert.get(found) or [
            parse_column(found, True) if classes else Column(found, found)
        ]
    return chosen


def why_not_expert(frame: Frame, name: str, outcomes: pl.Series | None, votes: bool) -> str | None:
    """Why a column is not taken for an expert unless it is named, or None if it is one."""
    column = frame[name]
    if OWN.match(name):
        return "hedgerow's own output"
    if name in frame.index:
        return "the index"
    if outcomes is not None and name == outcomes.name and column.equals(outcomes):
        return "the outcome"
    counter = _COUNTERS.fullmatch(name.strip())
    if column.dtype.is_float() and not counter and not votes:
        return None
    if (
        column.dtype.is_temporal()
        or column.dtype.is_nested()
        or column.dtype in (pl.Object, pl.Binary)
    ):
        return "not numbers"
    if column.dtype == pl.Boolean and not votes:
        return "true or false"
    if counter and not _has_fractions(column) and not _too_large(name, column):
        return "a row number, id or date part"
    if votes:
        return None if _looks_like_votes(column, outcomes) else "not votes"
    if not column.dtype.is_numeric():
        text = text_of(column).drop_nulls().unique()
        # Numbers with a few words among them are a damaged forecast, and are refused when read.
        if 2 * text.cast(pl.Float64, strict=False).null_count() > len(text):
            return "text"
        return "a code with leading zeros" if text.str.contains(r"^0\d+$").any() else None
    if len(column) >= _ENOUGH_ROWS and _counts_rows(column, outcomes):
        return "a row number"
    return None


def _too_large(name: str, column: pl.Series) -> bool:
    """Whether "day" or "week" holds a count such as yesterday's sales, not a part of a date."""
    limit = {"quarter": 4, "month": 12, "week": 53, "day": 366, "hour": 24}.get(
        name.strip().lower()
    )
    return bool(limit and column.dtype.is_numeric() and (column > limit).any())


def _has_fractions(column: pl.Series) -> bool:
    return column.dtype.is_float() and bool((column.fill_nan(None) % 1 != 0).any())


def _counts_rows(column: pl.Series, outcomes: pl.Series | None) -> bool:
    ends = (column.min(), column.max()) if column.dtype.is_integer() else None
    if ends not in ((0, len(column) - 1), (1, len(column))) or column.n_unique() < len(column):
        return False
    if outcomes is None or not outcomes.dtype.is_numeric():
        return True
    # An outcome that itself counts up has forecasts that do.
    miss = (outcomes.cast(pl.Float64).fill_nan(None) - column).abs().mean()
    return not (isinstance(miss, float) and miss < len(column) / 10)


def _looks_like_votes(column: pl.Series, outcomes: pl.Series | None) -> bool:
    votes = without_nan(column).drop_nulls()
    outcomes = None if outcomes is None else without_nan(outcomes)
    if outcomes is None or outcomes.null_count() == len(outcomes):
        return votes.n_unique() <= 2
    numeric = [each.dtype.is_numeric() or each.dtype == pl.Boolean for each in (votes, outcomes)]
    if all(numeric):
        votes, labels = votes.cast(pl.Float64), outcomes.cast(pl.Float64)
    else:
        votes, labels = text_of(votes), text_of(outcomes)
    labels = labels.drop_nulls().unique()
    strangers = votes.filter(~votes.is_in(labels.implode()))
    if len(labels) < 2 and numeric[0] == numeric[1]:  # the other label is yet to be an outcome
        return strangers.n_unique() <= 1
    return 2 * len(strangers) <= len(votes)


def are_labels(outcomes: pl.Series | None, labels: Collection[str | None]) -> bool:
    """Whether the outcomes name classes: text, or numbers that are all among `labels`."""
    if outcomes is None or not (outcomes.dtype.is_numeric() or outcomes.dtype == pl.Boolean):
        return outcomes is not None and outcomes.dtype in (pl.String, pl.Categorical, pl.Enum)
    seen = outcomes.cast(pl.Float64).drop_nans().drop_nulls().unique()
    numbers = pl.Series(list(labels), dtype=pl.String).cast(pl.Float64, strict=False)
    # Before any outcome, experts that share their labels are the only sign.
    return (len(seen) > 0 or len(set(labels)) < len(labels)) and seen.is_in(numbers.implode()).all()


def copies_of(frame: Frame, outcomes: pl.Series, names: Collection[str]) -> list[str]:
    """The columns that equal the outcome wherever it is known: the answer, not a forecast."""
    if not outcomes.dtype.is_numeric():
        return []
    values = numbers_of(outcomes)
    known = np.flatnonzero(~np.isnan(values[:1000]))
    if len(known) < _ENOUGH_ROWS:
        known = np.flatnonzero(~np.isnan(values))[:1000]
    alike = [
        name
        for name in (names if len(known) >= _ENOUGH_ROWS else ())
        if frame[name].dtype.is_numeric() and frame[name][int(known[0])] == values[known[0]]
    ]
    copies = [
        name for name in alike if ((numbers_of(frame[name]) == values) | np.isnan(values)).all()
    ]
    # Votes and other outcomes of two values can really be forecast without a mistake.
    return copies if copies and len(np.unique(values[~np.isnan(values)])) > 2 else []
