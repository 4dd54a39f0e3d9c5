"""The time zone whose calendar cuts times into days."""

from dataclasses import replace

import polars as pl

from hedgerow._util.ticks import DATED, DAY
from hedgerow.errors import HedgerowError
from hedgerow.tables.times import Times

_FROM_UTC = "UTC to "


def check_zone(timezone: str | None) -> str | None:
    """The setting as it is, if it names a zone."""
    zone = (timezone or "UTC").removeprefix(_FROM_UTC)
    try:
        pl.Series([0]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    except pl.exceptions.PolarsError:
        raise HedgerowError(
            f"Unknown timezone {zone!r}. Give a name such as 'Europe/Paris' or 'Asia/Kolkata'."
        ) from None
    return timezone


def in_zone(times: Times, timezone: str | None) -> Times:
    """The same instants, on the clock of `timezone`.

    Times without a zone may be UTC or local, so "UTC to Europe/Paris" has to say that they are UTC.
    """
    if timezone is None or not len(times.ticks):
        return times
    zone = timezone.removeprefix(_FROM_UTC)
    if times.kind not in DATED:
        if times.missing is not None and times.missing.all():
            return times
        raise HedgerowError("timezone needs a time column of dates, and these times are numbers.")
    check_zone(timezone)
    if times.kind == "local" and zone == timezone != "UTC":
        if not (times.ticks % DAY).any():
            return times  # A date is the same day in every zone.
        raise HedgerowError(
            f"The times have no zone, so they may be UTC or already those of {zone}. If they are "
            f"UTC, say timezone='{_FROM_UTC}{zone}'. If they are local, leave timezone out."
        )
    moments = pl.Series(times.ticks).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    wall = moments.dt.replace_time_zone(None).to_physical().to_numpy()
    return replace(times, offsets=wall - times.ticks, kind="zoned", zone=zone)
