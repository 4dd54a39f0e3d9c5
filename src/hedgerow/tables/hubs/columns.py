"""The hubverse's column names, and keys that two files spell in different ways."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import polars as pl

MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE = "model_id", "output_type", "output_type_id", "value"
TARGET, HORIZON, LOCATION, ORACLE = "target", "horizon", "location", "oracle_value"
OUTCOME, VERSION = "observation", "as_of"
# Not the hubverse's: the round in the name of a row's file.
ROUND = "hedgerow round"
ISSUED_COLUMNS = ("reference_date", "origin_date", "forecast_date", "nowcast_date")
END_COLUMNS = ("target_end_date", "target_date")
_STANDARD = (
    *(MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE, TARGET, HORIZON, ORACLE, OUTCOME, VERSION),
    *ISSUED_COLUMNS,
    *END_COLUMNS,
)
# Teams compute their levels, so 0.15 also comes as 0.15000000000000002, or as a float32.
LEVEL_DECIMALS = 6


def is_hub(columns: Sequence[str]) -> bool:
    """Whether these are the columns of hubverse model output."""
    return {OUTPUT_TYPE, OUTPUT_ID, VALUE} <= {*standard_names(columns).values()}


def task_ids(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name not in (MODEL, OUTPUT_TYPE, OUTPUT_ID, VALUE)]


def standard_names(columns: Iterable[str], own: Iterable[str] = ()) -> dict[str, str]:
    """Each column's name in the case that the hubverse gives it, or else that `own` does."""
    spelled = {name.lower(): name for name in (*own, *_STANDARD)}
    names = {name: spelled.get(name.strip().lower(), name) for name in columns}
    # Two columns that differ only by case stay two.
    return names if len({*names.values()}) == len(names) else {name: name for name in names}


def as_key(value: object) -> str:
    """A key as text, the way R and the hubs write it: 1.0 is "1"."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def spelled_like(column: pl.Series, names: Iterable[str]) -> pl.Series:
    """Keys as text, with those that equal one of `names` as numbers respelled: 6 becomes "06"."""
    known = set(names)
    by_number: dict[Decimal | None, list[str]] = {}
    for name in known:
        by_number.setdefault(_number(name), []).append(name)
    by_number.pop(None, None)
    text = column.cast(pl.String)
    strangers = text.unique().drop_nulls() if by_number else ()
    meant = {name: by_number.get(_number(name), []) for name in strangers if name not in known}
    changes = {name: same[0] for name, same in meant.items() if len(same) == 1}
    return text.replace(changes) if changes else text


def _number(text: str) -> Decimal | None:
    with suppress(InvalidOperation):
        return round(number, LEVEL_DECIMALS) if (number := Decimal(text)).is_finite() else None
    return None
