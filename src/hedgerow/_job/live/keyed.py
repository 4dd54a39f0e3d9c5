"""What a live job does with a key: find its row, repeat it, complete it, settle it or revise it."""

import math
from collections.abc import Hashable
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from hedgerow._engine.faults import LARGEST
from hedgerow._engine.loop import ISSUE, TICKET
from hedgerow._job.job import MOST_POSITIONS
from hedgerow._job.keys import Key, read_key
from hedgerow._job.ledger import BEFORE_CHECKPOINT, NEVER, NOT_YET, Columns
from hedgerow._job.live.books import Held, Round
from hedgerow._job.live.job import LiveJob
from hedgerow._job.matching import differs
from hedgerow._job.notices import UNLEARNED
from hedgerow._job.rows import check_outcomes
from hedgerow._util.arrays import Floats
from hedgerow._util.ticks import DATED
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError, listing

_new = tuple.__new__  # makes a named tuple in half the time that its class takes


class Refused(Exception):
    """A fault of the engine, on its way to the layer that can name it."""

    def __init__(self, status: int, round: Round | None = None) -> None:
        self.status, self.round = status, round


class Earlier(NamedTuple):
    """The rows that a key already names."""

    rows: list[int]
    given: Floats | None = None
    """Their forecast, if it stands. Otherwise a new round takes their place."""
    outcome: float = math.nan
    """An outcome that came before any forecast."""


def issue(live: LiveJob, index: int, key: Hashable, position: int | None) -> Floats:
    """Forecast the loaded row, unless its key already has a forecast that stands."""
    waiting, count, row, books = live.waiting[index], live.counted[index], live.row, live.books
    if live.repeated:
        live.repeated.pop(index, None)
    read = time = earlier = None
    if key is None:
        name: Any = count
        while name in waiting:
            name += 1
    else:
        name = (read := read_key(key, live.job)).name
        if read.kind:
            time = _as_time(live, index, read)
        if name in waiting or books.may_have(index, read):
            earlier = _earlier_forecast(live, index, read, time)
            if earlier and earlier.given is not None:
                return earlier.given
    if live.is_dated or (read and read.kind in DATED):
        _set_clock(live, read)
    has_due = live.held or (time and live.is_blocked)
    timed_position = _learn_due(live, index, time) if has_due else None
    if position is None:
        position = count % live.block if timed_position is None else timed_position
    if position >= row.positions or not row.free:
        position = min(position, MOST_POSITIONS - 1)
        row.make_room(position)
    if live.cleared:
        live.to_clear[:] = live.cleared
    if status := row.run(row.free[-1] * TICKET + ISSUE, index, position, math.nan):
        raise Refused(status)
    number = books.first + len(books.issued) if live.is_logged else -1
    round = _new(Round, (row.free.pop(), position, number, index, key, time, row.content.tobytes()))
    if earlier:
        row.free += [each.ticket for each in _close(live, index, name)]
        books.superseded += earlier.rows
    waiting[name], live.counted[index] = round, count + 1
    if number >= 0:
        books.issued.append(round)
        books.events.append(2 * number)
        if key is not None:
            books.rows[index, name] = number
    if earlier and earlier.outcome == earlier.outcome:
        books.outcomes[number] = earlier.outcome
        live.holding.add(Held(waiting.pop(name), earlier.outcome))
    if len(waiting) > live.most_open:
        row.free.append(waiting.pop(next(iter(waiting))).ticket)
    if live.cleared and live.marks != live.no_marks:
        live.report_marks(round)
    if live.result[0] != live.result[0] and np.isnan(live.forecast).all():
        live.report_blank(round)
    return live.forecast


def _as_time(live: LiveJob, index: int, key: Key) -> Key | None:
    """The key, if it is one of the job's times."""
    job = live.job
    if job.clock is None:
        job.key_clock = job.key_clock or key.kind
        return key if key.kind == job.key_clock else None
    if key.kind != job.clock:
        return None
    # A number from before the window is more likely an order's than a time.
    is_old = key.kind not in DATED and _is_sealed(live, index, key)
    return None if is_old and not live.books.remembered(index, key, True) else key


def _is_sealed(live: LiveJob, index: int, key: Key) -> bool:
    job = live.job
    return key.kind == job.clock and index < len(job.sealed) and key.tick <= job.sealed.item(index)


def cells_of(live: LiveJob, round: Round) -> Columns:
    return live.books.cells_of(round.row, round.content, live.row.record.dtype)


def _earlier_forecast(live: LiveJob, index: int, key: Key, time: Key | None) -> Earlier | None:
    """What the loaded row repeats. If it completes an open one, it gets that one's values too."""
    books, values = live.books, live.values
    if rounds := _open(live, index, key.name):
        cells = cells_of(live, rounds[-1])
        is_absent = np.isnan(cells["values"])
        if live.job.settings.issued or not (is_absent & ~np.isnan(values)).any():
            return Earlier([], _repeated(live, cells))
        values[:] = np.where(is_absent, values, cells["values"])
        for name in cells.keys() & {"inputs/context", "inputs/limits"}:
            loaded = live.row.cells[name][0]
            np.copyto(loaded, cells[name], where=np.isnan(loaded))
        return Earlier([round.row for round in rounds if round.row >= 0])
    if not (rows := books.remembered(index, key, time is not None)):
        if time and _is_sealed(live, index, time):
            raise HedgerowError(
                f"The key {key.name} is older than the job's window, so its row may have been "
                "learned already. To forecast it anyway, use peek."
            )
        return None
    cells = books.cells_of(rows[-1], b"", live.row.record.dtype)
    outcome = books.outcome_of(rows[-1])
    if np.isnan(cells["values"]).all():
        return Earlier(rows, None, outcome)
    if time is None or not books.has_had_outcome(rows[-1]):
        return Earlier(rows)  # a name that is used again, or a forecast that was discarded
    if not (differs(values, cells["values"]) & ~np.isnan(values + cells["values"])).any():
        live.repeated[index] = key.name
        return Earlier(rows, _repeated(live, cells))
    if live.job.clock is None:
        return Earlier(rows)  # no table has said that these keys are times
    raise HedgerowError(
        f"The row for {key.name} was combined from other values, and has its outcome. Its "
        "forecast cannot change."
    )


def _repeated(live: LiveJob, cells: Columns) -> Floats:
    if "intervals" in live.row.cells:
        live.row.cells["intervals"][0] = cells.get("intervals", np.nan)
    return cells["forecast"]


def rehearse(live: LiveJob, index: int, key: Hashable, position: int | None) -> None:
    """Forecast the loaded row as `issue` would a new one, and leave no trace."""
    read, job, holding = read_key(key, live.job), live.job, live.holding
    _set_clock(live, read)
    time = read if read.kind and read.kind == (job.clock or job.key_clock) else None
    due, _, timed_position = holding.split(index, time, live.held.get(holding.unit_of(index), []))
    if position is None:
        position = live.counted[index] % live.block if timed_position is None else timed_position
    if status := live.rehearse(index, min(position, MOST_POSITIONS - 1), due):
        raise Refused(status)


def _set_clock(live: LiveJob, key: Key | None) -> None:
    """Give the loaded row its local time, if its key is a date."""
    live.is_dated = key is not None and key.kind in DATED
    live.clock[0] = key.tick + key.offset if key and live.is_dated else math.nan


def _learn_due(live: LiveJob, index: int, time: Key | None) -> int | None:
    """Before an issue, learn the outcomes that are due. Return its position, if its time tells."""
    due, position = live.holding.take_due(index, time)
    faults = 0
    for each in due:
        faults |= live.learn(each.round, each.outcome)
    if faults:
        raise HedgerowError("An outcome that was held back has a loss that is not finite.")
    return position


def _open(live: LiveJob, index: int, name: Hashable) -> list[Round]:
    if round := live.waiting[index].get(name):
        return [round]
    return live.books.from_tables.get((index, name), []) if live.books.from_tables else []


def _close(live: LiveJob, index: int, name: Hashable) -> list[Round]:
    if round := live.waiting[index].pop(name, None):
        return [round]
    return live.books.from_tables.pop((index, name), [])


def open_keys(live: LiveJob, index: int) -> list[Hashable]:
    # A zoned time is shown in UTC, in which the two hours at a clock change differ.
    rounds = live.waiting[index].items()
    own = [name if r.key is None or isinstance(r.key, datetime) else r.key for name, r in rounds]
    return [*(name for series, name in live.books.from_tables if series == index), *own]


def find_open(live: LiveJob, index: int, key: Hashable) -> tuple[Hashable, list[Round]] | None:
    """The name of an open key, and its rounds; without a key, those of the only open forecast."""
    if key is None:
        if index in live.repeated:
            return None
        names = list(live.waiting[index]) or open_keys(live, index)
        return (names[0], _open(live, index, names[0])) if len(names) == 1 else None
    if round := live.waiting[index].get(key):
        return key, [round]
    name = read_key(key, live.job).name
    return (name, rounds) if (rounds := _open(live, index, name)) else None


def settle(live: LiveJob, index: int, series: Hashable, key: Hashable, outcome: float) -> None:
    if (found := find_open(live, index, key)) is None:
        key = live.repeated.pop(index, None) if key is None else key
        revise(live, index, series, key, outcome, retracts=False)
        return
    if outcome != outcome:
        if key is None:
            discard(live, index, series, None)
        return
    (name, rounds), job = found, live.job
    # Other series of the pool may still be forecast for this time, and must not know its outcome.
    time = rounds[0].time if live.holding.is_pooled else None
    if is_held := time is not None and (time.kind in DATED or job.clock in ("integer", "decimal")):
        _check(live, series, outcome)
    elif live.held:
        _learn_due(live, index, None)
    for round in rounds:
        if is_held:
            live.holding.add(_new(Held, (round, outcome, False, NEVER)))
        elif status := live.learn(round, outcome):
            raise Refused(status, round)
        if round.row >= 0:
            live.books.outcomes[round.row] = outcome
    _close(live, index, name)


def _check(live: LiveJob, series: Hashable, outcome: float) -> None:
    # Any loss takes an ordinary number in its range, and asking is slow.
    if not (0 <= outcome <= 1 if live.is_bounded else 0 < abs(outcome) < LARGEST):
        place = "This round" if series is None else f"Series {series!r}"
        check_outcomes(live.job, np.array([outcome]), lambda _: place)


def revise(
    live: LiveJob,
    index: int,
    series: Hashable,
    key: Hashable,
    outcome: float,
    retracts: bool = True,
) -> None:
    """Give a closed row a new outcome. An empty one changes nothing, unless it `retracts`."""
    books, read = live.books, read_key(key, live.job)
    is_time = read.kind is not None and read.kind == (live.job.clock or live.job.key_clock)
    rows = books.remembered(index, read, is_time)
    held = live.held.get(live.holding.unit_of(index), [])
    places = {each.round.row: place for place, each in enumerate(held)}
    # A row that was discarded has no outcome to revise.
    rows = [row for row in rows if books.has_had_outcome(row)]
    if not rows and not (is_time and _is_sealed(live, index, read)):
        raise not_open(live, index, series, key)
    if outcome != outcome and not retracts:
        return
    if outcome == outcome:
        _check(live, series, outcome)
    changed = [r for r in rows if not np.array_equal(books.outcome_of(r), outcome, equal_nan=True)]
    is_fixed = not rows
    for row in changed:
        if row in places:
            held[places[row]] = held[places[row]]._replace(outcome=outcome)
        elif (order := books.settle_order(row)) == BEFORE_CHECKPOINT:
            is_fixed = True
        elif order != NOT_YET:
            books.stale.setdefault(row, books.outcome_of(row))
        books.outcomes[row] = outcome
    if is_fixed:
        message = f"The outcome for {key!s}{'' if series is None else f' in series {series!r}'} is "
        time = read.name if is_time else None
        live.alerts.append(Alert("unlearned_revision", message + UNLEARNED, series, time))  # type: ignore[arg-type]


def discard(live: LiveJob, index: int, series: Hashable, key: Hashable) -> None:
    live.repeated.pop(index, None)
    if (found := find_open(live, index, key)) is None:
        raise not_open(live, index, series, key)
    live.row.free += [round.ticket for round in _close(live, index, found[0])]


def not_open(live: LiveJob, index: int, series: Hashable, key: Hashable) -> HedgerowError:
    keys, whose = open_keys(live, index), "" if series is None else f" of {series!r}"
    if key is None and keys:
        return HedgerowError(
            f"Several forecasts{whose} are open: pass key=, one of {listing(keys)}."
        )
    named = "" if key is None else f" with the key {key!r}"
    return HedgerowError(f"No forecast{whose}{named} is open. Call predict before update.")
