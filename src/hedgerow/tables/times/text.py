"""Read times that are spelled as text.

A spelling is cut into a date, a clock time and a UTC offset. Only the date can be ambiguous,
and one format has to fit every date of the column.
"""

import re
from collections.abc import Callable

import polars as pl

from hedgerow._util.ticks import HOUR, MINUTE, SECOND
from hedgerow.errors import HedgerowError

FORMAT_HINT = "--time-format (time_format= in Python)"

# Builds the error for a spelling, given what is wrong with it.
Complaint = Callable[[str, str], HedgerowError]

CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
_PARTS = rf"^(?P<date>.*?\d|.*)(?:(?:t|_|,?\s+(?:- |at )?){CLOCK}\s*{_ZONE})?$"

# An interval counts as its start.
_INTERVAL_END = r" [-\u2013] .*\d{4}.*$|/\d{4}-\d\d-.*$"

# Forms that strptime has no code for, each rewritten to one that it has.
_REWRITES = (
    (r"\s+", " "),
    (r" ?\([a-z]{3,5}\)", ""),  # "(CEST)"
    (r"(:\d\d) [-\u2013] \d\d?:\d\d$", "${1}"),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"(\d)(?:st|nd|rd|th)\b", "${1}"),
    (r"\bsept\b", "sep"),
    (r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3} ${4}:${5}:${6}"),
    (r"^(\d{4})(\d\d)(\d\d)\b", "${1}-${2}-${3}"),
    (r"^(\d{4})[- ]?m(\d\d?)$", "${1}-${2}"),
    (r"^(\d{4})[- ]?w(\d\d?)$", "${1}-w${2}-1"),
    (r"^(q[1-4])[-/ ]?(\d{4})$", "${2}${1}"),
    *((rf"^(\d{{4}})[-/: ]?q{n + 1}$", f"${{1}}-{3 * n + 1}") for n in range(4)),
)

_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    "%y-%m-%d",
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%G-w%V-%u"),
    # %B reads short month names too.
    *("%d %B %Y", "%d. %B %Y", "%d %B, %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%d/%B/%Y"),
    *("%B %d, %Y", "%B %d %Y", "%B. %d, %Y", "%Y-%B-%d"),
    *("%B %Y", "%B-%Y", "%B-%y", "%Y %B", "%Y-%B"),
)
# Two digits beyond this could as well be history as a projection.
_LAST_TWO_DIGIT_YEAR = 2050


def read_spellings(
    spellings: pl.Series, time_format: str | None, preferred: str | None, complain: Complaint
) -> tuple[pl.DataFrame, str | None]:
    """Distinct spellings as `wall` clock and UTC `offset` microseconds, and the format used.

    `time_format` may describe a whole spelling or only its date.
    """
    parts = _split(spellings)
    offset = _offset(parts)
    if time_format is not None:
        whole = _strptime(spellings, time_format)
        if not whole.has_nulls():
            zoned = whole.dtype != pl.Datetime("us")
            offset = offset.fill_null(0) if zoned else offset.clear(len(offset))
            wall = whole.to_physical() + offset.fill_null(0)
            return pl.DataFrame({"wall": wall, "offset": offset}), time_format
        dates = _strptime(parts["date"], time_format).to_physical()
        if dates.has_nulls():
            unread = (whole if whole.count() >= dates.count() else dates).is_null()
            raise complain(spellings.filter(unread)[0], f"does not fit the format {time_format!r}")
        settled: str | None = time_format
    else:
        dates, settled = _settle_dates(parts["date"], spellings, preferred, complain)

    clock = time_of_day(parts)
    if clock.has_nulls():
        raise complain(spellings.filter(clock.is_null())[0], "is not a time of day")
    if 0 < offset.null_count() < len(offset):
        raise complain(
            spellings.filter(offset.is_null())[0], "has no UTC offset, while other rows have one"
        )
    return pl.DataFrame({"wall": dates + clock, "offset": offset}), settled


def look_like_dates(spellings: pl.Series) -> bool:
    """Whether some known format reads most of these, ambiguously or not."""
    if not spellings.str.contains(r"\d").any():
        return False
    readings = _readings(_split(spellings)["date"])
    return any(reading.count() > reading.null_count() for reading in readings)


def time_of_day(parts: pl.DataFrame) -> pl.Series:
    """Microseconds since midnight from the groups of `CLOCK`; null where no clock shows that."""
    hour, minute = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half")
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    total = hours * HOUR + minute * MINUTE + (second * SECOND).round().cast(pl.Int64)
    real = (minute < 60) & (second < 61) & (total <= 24 * HOUR) & (half.is_null() | (hour <= 12))
    return parts.select(pl.when(real).then(total)).to_series()


def _split(spellings: pl.Series) -> pl.DataFrame:
    """The groups of `_PARTS`, for each spelling.

    Capturing is slow, so spellings are first cut before the clock: dates and clock times repeat
    even where whole times do not.
    """
    starts = spellings.str.replace(_INTERVAL_END, "")
    days = starts.str.replace(r"(?:T|,? +(?:- |at )?)\d\d?:\d\d.*$", "")
    clocks = starts.str.slice(days.str.len_chars())
    by_day, by_clock = _capture(days), _capture("0" + clocks)
    uncut = clocks == ""
    # Where a clock cannot be read, the date is left unreadable too.
    date = by_day["date"].zip_with(by_clock["date"] == "0", spellings)
    rest = (by_day[name].zip_with(uncut, by_clock[name]) for name in by_day.columns[1:])
    return pl.DataFrame([date, *rest])


def _capture(texts: pl.Series) -> pl.DataFrame:
    distinct = texts.unique()
    text = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    for pattern, replacement in _REWRITES:
        text = text.str.replace_all(pattern, replacement)
    groups = distinct.to_frame().select(text.str.extract_groups(_PARTS).struct.unnest())
    return groups[places_in(distinct, texts)]


def places_in(distinct: pl.Series, texts: pl.Series) -> pl.Series:
    """Where in `distinct` each text stands, or null."""
    return texts.replace_strict(distinct, pl.arange(len(distinct), eager=True), default=None)


def _offset(parts: pl.DataFrame) -> pl.Series:
    hours, minutes = (pl.col(name).cast(pl.Int64) for name in ("zone_hour", "zone_minute"))
    size = hours * HOUR + minutes.fill_null(0) * MINUTE
    signed = pl.when(pl.col("sign") == "-").then(-size).otherwise(size)
    return parts.select(signed.fill_null(pl.when(pl.col("utc").is_not_null()).then(0))).to_series()


def _strptime(text: pl.Series, time_format: str) -> pl.Series:
    text = text.str.strip_chars()
    pattern = time_format.replace(".%f", "%.f")  # Python's spelling of fractional seconds
    if ("%H" in pattern or "%I" in pattern) and "%M" not in pattern:
        text, pattern = text + " 00", pattern + " %M"  # polars wants both or neither
    if re.search("%[mbB]", pattern) and not re.search("%-?[de]", pattern):
        text, pattern = text + "|1", pattern + "|%d"  # a month counts as its first day
    if "%V" in pattern and "%u" not in pattern:
        text, pattern = text + "|1", pattern + "|%u"  # and a week as its Monday
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise HedgerowError(
            f"{time_format!r} is not a time format. An example of one: '%d/%m/%Y %H:%M'."
        ) from error
    # %Y takes "24" for the year 24, and a format without a year gives the year 1.
    return times.zip_with(times.dt.year() >= 1000, times.clear(len(times)))


def _readings(dates: pl.Series) -> list[pl.Series]:
    """The dates under each format that reads one of the first few, named after the format."""
    head = dates.head(20)
    fitting = [form for form in _DATE_FORMATS if _strptime(head, form).count()]
    return [_strptime(dates, form).alias(form) for form in fitting]


def _settle_dates(
    dates: pl.Series, spellings: pl.Series, preferred: str | None, complain: Complaint
) -> tuple[pl.Series, str | None]:
    distinct = dates.unique(maintain_order=True)

    def first(where: pl.Series) -> str:
        return str(spellings.filter(dates == distinct.filter(where)[0])[0])

    readings = _readings(distinct)
    complete = [reading for reading in readings if not reading.has_nulls()]
    if not complete:
        closest = max(readings, key=pl.Series.count, default=None)
        if closest is None:
            cause = f"is not a date or a number. If it is a date, describe it with {FORMAT_HINT}"
            raise complain(spellings[0], cause)
        cause = f"is not a date of the form {closest.name!r}, as others are. See {FORMAT_HINT}"
        raise complain(first(closest.is_null()), cause)
    complete = [reading for reading in complete if reading.name == preferred] or complete
    chosen, *others = complete
    for other in others:
        if (differs := chosen != other).any():
            one, two = (f"{r.filter(differs)[0]:%d %B %Y}".lstrip("0") for r in (chosen, other))
            raise complain(
                first(differs),
                f"is ambiguous: it may be {one} or {two}, and no other row settles it. "
                f"Say which with {FORMAT_HINT}: {chosen.name!r} or {other.name!r}",
            )
    if "%y" in chosen.name and (far := chosen.dt.year() > _LAST_TWO_DIGIT_YEAR).any():
        raise complain(first(far), "leaves the century open. Write years with four digits")
    # Formats that merely agree on these dates (01/01/2024) settle nothing for later files.
    return dates.replace_strict(distinct, chosen.to_physical()), None if others else chosen.name
