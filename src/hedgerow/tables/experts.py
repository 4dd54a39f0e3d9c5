"""Which columns are experts, and why the others are not."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from hedgerow._job.inputs import OWN, plain_name
from hedgerow.tables.frames import TEXT, Frame, as_text, is_opaque, numbers_of, text_of, without_nan
from hedgerow.tables.times import as_whole_numbers

_COUNTERS = {"", "#", "no", "no.", "nr", "nr.", "id", "idx", "index", "horizon", "step", "fold"}
_COUNTERS |= {"year", "quarter", "month", "week", "weekday", "day", "dow", "hour", "minute"}
_COUNTERS |= {"date", "datetime", "timestamp", "period", "lead", "lead_time", "steps_ahead"}
_NUMBERINGS = re.compile(r"row([ _.]?(n[or]?|num(ber)?|names?))?|(unnamed: |level_|\.\.\.)\d+")
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_ID_ENDINGS = re.compile(r"[ _.](?i:id)|[a-z]I[dD]")
_TIME_WORD = re.compile(
    r"date|time|stamp|period|year|quarter|month|week|day|epoch|y{2,4}m|^(ts|dt|yr|fy|ym|wk)$"
)
_LAGGED = re.compile(r"last|prev|lag|ago|ahead|naive")
_YEAR = r"(?:1[89]|2[01])\d\d"
# 2024, 20241, 202401, 20240131 and finer. Then what needs a telling name: 2024.8, 11.2023, epochs.
_STAMP = rf"^{_YEAR}(?:[1-4]|[0-5]\d(?:[0-3]\d(?:\d\d){{0,3}})?)?$"
_NAMED_STAMP = rf"{_STAMP}|^{_YEAR}\.\d+$|^\d\d?\.(?:19|2[01])\d\d?$|^1\d{{9}}(?:\d{{3}})*$"
PART_LIMITS = {"quarter": 4, "month": 12, "week": 53, "day": 366, "hour": 24, "minute": 59}
# In fewer rows than this, a forecast might be exact, or count up, by chance.
ENOUGH_ROWS = 10
NOT_NAMED = "not among the experts named"
OWN_OUTPUT = "hedgerow's own output"


def why_not_experts(
    frame: Frame, names: Sequence[str], outcomes: pl.Series | None, votes: bool
) -> dict[str, str]:
    """Which of these columns are not taken for experts unless they are named, and why."""
    floats = set() if votes else frame.floats - {None if outcomes is None else outcomes.name}
    doubtful = (
        n for n in names if n not in floats or OWN.match(n) or _counts(n) or names_a_time(n)
    )
    return {name: why for name in doubtful if (why := _why_not(frame, name, outcomes, votes))}


def _counts(name: str) -> bool:
    """Whether a name is that of a row number, an id or a part of a date."""
    plain = plain_name(name)
    if plain.endswith("id") and _ID_ENDINGS.match(name.strip()[-3:]):
        return True
    return plain in _COUNTERS or bool(_NUMBERINGS.fullmatch(plain) or _STORED_INDEX.match(plain))


def _why_not(frame: Frame, name: str, outcomes: pl.Series | None, votes: bool) -> str | None:
    column = frame[name]
    if OWN.match(name):
        return OWN_OUTPUT
    if name in frame.index or _STORED_INDEX.fullmatch(name):
        return "the index"
    if outcomes is not None and name == outcomes.name and column.equals(outcomes):
        return "the outcome"
    if column.dtype.is_temporal() or is_opaque(column):
        return "not numbers"
    if column.dtype == pl.Boolean and not votes:
        return "true or false"
    counts = _counts(name) and not _has_fractions(column) and not _too_large(name, column)
    if counts or holds_stamps(column, outcomes):
        return "a row number, id or date part"
    if votes:
        return None if _looks_like_votes(column, outcomes) else "not votes"
    if not column.dtype.is_numeric():
        text = text_of(column).drop_nulls().unique()
        # Numbers with a few words among them are a damaged forecast, and are refused when read.
        if 2 * text.cast(pl.Float64, strict=False).null_count() > len(text):
            return "text"
        return "a code with leading zeros" if text.str.contains(r"^0\d+$").any() else None
    if name == "h" and _is_horizon(column, outcomes):
        return "a horizon"
    if len(column) >= ENOUGH_ROWS and _counts_rows(column, outcomes):
        return "a row number"
    return None


def names_a_time(name: str) -> bool:
    plain = plain_name(name)
    return _TIME_WORD.search(plain) is not None and _LAGGED.search(plain) is None


def holds_stamps(column: pl.Series, outcomes: pl.Series | None) -> bool:
    """Whether numbers are dates, such as 2024 or 202401, and not forecasts of about that size."""
    if not column.dtype.is_numeric() and column.dtype != pl.String:
        return False
    head, named = as_text(column.head(1000)).drop_nulls(), names_a_time(column.name)
    if not len(head) or not head.str.contains(_NAMED_STAMP if named else _STAMP).all():
        return False
    if plain_name(column.name) in _COUNTERS and not head.str.contains(rf"^{_YEAR}\.").any():
        return True
    if outcomes is None or not outcomes.dtype.is_numeric():
        return named
    if not len(sizes := np.abs(numbers_of(without_nan(outcomes).drop_nulls().head(1000)))):
        return named
    stamps = numbers_of(head)
    apart = sizes.max() < stamps.min() / 2 or sizes.min() > 2 * stamps.max()
    # A model that is merely far off does not count up in steps of one.
    steps = np.diff(np.unique(stamps))
    return bool(apart and (named or stamps.min() > 1e7 or (len(steps) and np.median(steps) == 1)))


def is_date_part(column: pl.Series) -> bool:
    """Whether a column is named for a part of a year or day, and holds one."""
    if plain_name(column.name) not in PART_LIMITS or is_opaque(column):
        return False
    numbers = as_whole_numbers(column)
    return numbers.dtype.is_integer() and not _too_large(column.name, numbers)


def _too_large(name: str, column: pl.Series) -> bool:
    """Whether "day" or "week" holds a count such as yesterday's sales, not a part of a date."""
    limit = PART_LIMITS.get(plain_name(name))
    return bool(limit and column.dtype.is_numeric() and (column > limit).any())


def _has_fractions(column: pl.Series) -> bool:
    return column.dtype.is_float() and bool((column.fill_nan(None) % 1 != 0).any())


def _is_horizon(column: pl.Series, outcomes: pl.Series | None) -> bool:
    """Whether a column counts 1, 2, 3 and so on, while the outcomes lie well above."""
    steps = column.unique().sort().to_list() if column.dtype.is_integer() else []
    if outcomes is None or not outcomes.dtype.is_numeric() or steps != [*range(1, len(steps) + 1)]:
        return False
    return bool(steps) and 2 * (outcomes.abs() > len(steps)).sum() > outcomes.count()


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
        return outcomes is not None and outcomes.dtype in TEXT
    seen = outcomes.cast(pl.Float64).drop_nans().drop_nulls().unique()
    numbers = pl.Series(list(labels), dtype=pl.String).cast(pl.Float64, strict=False)
    # Before any outcome, experts that share their labels are the only sign.
    return (len(seen) > 0 or len(set(labels)) < len(labels)) and seen.is_in(numbers.implode()).all()


def copies_of(frame: Frame, outcomes: pl.Series, names: Collection[str]) -> list[str]:
    """The columns that equal the outcome wherever it is known: the answer, not a forecast."""
    if not outcomes.dtype.is_numeric():
        return []
    values = numbers_of(outcomes.head(1000))
    if np.count_nonzero(~np.isnan(values)) < ENOUGH_ROWS:
        values = numbers_of(outcomes)
    known = np.flatnonzero(~np.isnan(values))
    names = [name for name in names if name in frame.floats or frame[name].dtype.is_numeric()]
    if len(known) < ENOUGH_ROWS or not names:
        return []
    alike = [name for name in names if frame[name][int(known[0])] == values[known[0]]]
    values = numbers_of(outcomes) if alike else values
    copies = [name for name in alike if ((frame.numbers(name) == values) | np.isnan(values)).all()]
    # Votes and other outcomes of two values can really be forecast without a mistake.
    return copies if copies and len(np.unique(values[~np.isnan(values)])) > 2 else []
