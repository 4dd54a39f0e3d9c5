"""Gather the versions of each outcome, from the ledger, the batch, the truth and retractions.

All rows of one series and time form a group, which shares an outcome. A version without a date is
the latest, and takes effect at once. One with a date takes effect when it is known, unless a later
one already has.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hedgerow._job.batch import SEPARATOR, Batch, Outcomes, joined
from hedgerow._job.codes import find_pairs, run_starts
from hedgerow._job.job import Job
from hedgerow._job.ledger import FOREVER, NEVER, NOT_YET, Columns, blank, column
from hedgerow._job.matching import Matching, differs
from hedgerow._job.rows import check_outcomes
from hedgerow._util.arrays import Codes, Flags, Floats, Ticks
from hedgerow._util.ticks import DATED, DAY, HOUR
from hedgerow.alerts import Alert

# First versions are called biased if this share lies on one side of the final ones, of so many.
_LOPSIDED, _ENOUGH = 0.8, 10


class Versions(NamedTuple):
    """Changes to outcomes, in order of time for each row or group. NaN withdraws the outcome."""

    row: Ticks
    known: Ticks
    """`NEVER` for a change that takes effect at once."""
    value: Floats

    def where(self, chosen: Flags | Ticks | slice) -> "Versions":
        return Versions(self.row[chosen], self.known[chosen], self.value[chosen])


@dataclass(frozen=True)
class Revisions:
    """How the outcomes that a run revised differ from their earlier values."""

    count: int
    size: float
    """The median change, as a share of the final value."""
    bias: float | None
    """The mean error of the first versions, as such a share, if most lie on one side."""
    wait: str | None
    """A value for `known=` by which nearly all final versions had come."""


@dataclass(frozen=True)
class Changes:
    versions: Versions
    revised_rows: Ticks
    revisions: Revisions | None = None
    retracted: int = 0
    unplaced: Outcomes | None = None
    """What the truth and the retractions say of times that no row has."""


_NO_ROWS = np.empty(0, np.int64)
NO_VERSIONS = Versions(_NO_ROWS, _NO_ROWS, np.empty(0))


def gather_outcomes(job: Job, batch: Batch, rows: Columns, matching: Matching) -> Changes:
    """Set each row's latest "outcome" and the version that is "learned" so far; return the rest."""
    ledger, count = job.ledger, batch.source.rows
    if not (ledger or batch.truth or batch.retractions or matching.candidates is not None):
        return Changes(NO_VERSIONS, _NO_ROWS)
    order = matching.order if matching.candidates is None else matching.candidates
    starts = np.flatnonzero(run_starts(rows["series"][order], rows["time"][order]))
    sizes, heads = np.diff(starts, append=len(order)), order[starts]
    group_of = np.full(len(rows["series"]), -1)
    group_of[order] = np.repeat(np.arange(len(starts)), sizes)
    for name in ("outcome", "learned", "version"):
        rows[name] = np.concatenate([blank(name, count), column(ledger, name)])
    sent, unplaced = _sent(job, batch, rows, order, group_of, heads)
    if "known" in rows or (sent.known < FOREVER).any():
        rows["known"] = np.array(rows.get("known", blank("known", len(group_of))))

    # What each group has so far is what any of its remembered rows has, as they all agree.
    holder, remembered = heads.copy(), order[order >= count]
    holder[group_of[remembered]] = remembered
    shared = rows.keys() & {"outcome", "learned", "version", "known"}
    held = {name: rows[name][holder] for name in shared}
    settled = np.concatenate([np.zeros(count, bool), column(ledger, "settle_order") != NOT_YET])
    has_had = ~np.isnan(held["learned"]) | settled[holder] | (held["version"] > NEVER)
    waiting, before = _waiting(ledger, holder - count), held["outcome"].copy()
    given = joined([waiting, sent])
    changes = _changes(given, held, has_had)

    def members(groups: Ticks) -> tuple[Ticks, Ticks]:
        """Each row of each group, and which of `groups` it is from."""
        which = np.repeat(np.arange(len(groups)), sizes[groups])
        within = np.arange(len(which)) - (sizes[groups].cumsum() - sizes[groups])[which]
        return order[starts[groups][which] + within].astype(np.int64), which

    has_new_row = np.zeros(len(starts), bool)
    has_new_row[group_of[order[order < count]]] = has_new_row[given.row] = True
    sharing = members(np.flatnonzero(has_new_row))[0]
    for name, values in held.items():
        rows[name][sharing] = values[group_of[sharing]]
    last = np.roll(run_starts(changes.row), -1)
    changed, published = changes.row[last], changes.known[last]
    first = np.where(np.isnan(before), held["learned"], before)[changed]
    final, time = held["outcome"][changed], rows["time"][heads[changed]]
    revised = int(np.count_nonzero(~np.isnan(changes.value))) - len(waiting.row)
    each_row, which = members(changes.row)
    return Changes(
        changes.where(which)._replace(row=each_row),
        members(changed[differs(final, first)])[0],
        _described(job, revised, first, final, time, published),
        int(np.count_nonzero(np.isnan(final) & ~np.isnan(first))),
        unplaced,
    )


def _sent(
    job: Job, batch: Batch, rows: Columns, order: Codes, group_of: Ticks, heads: Codes
) -> tuple[Versions, Outcomes | None]:
    """The versions that this call brings, by group, and those that belong to no row."""
    parts, unplaced = [NO_VERSIONS], []
    if not batch.truth:
        giving = order[order < batch.source.rows]
        giving = giving[~np.isnan(batch.outcomes[giving])]
        known = rows["known"][giving] if job.settings.known else np.full(len(giving), FOREVER)
        parts.append(Versions(group_of[giving], known, batch.outcomes[giving]))
    for look_up in filter(None, (batch.truth, batch.retractions)):
        pools = map(job.pools.__getitem__, job.pool_of.tolist())
        found = look_up(list(map(SEPARATOR.join, zip(pools, job.series, strict=True))))
        group = find_pairs(rows["series"][heads], rows["time"][heads], found.series, found.time)
        parts.append(Versions(group, found.known, found.value).where(group >= 0))
        check_outcomes(job, parts[-1].value, lambda _: "In the truth")
        unplaced.append(found.where(group < 0))
        if look_up is batch.truth and not (batch.source.rows or len(parts[-1].row)):
            message = "The truth has no outcome for any series and time that the job remembers."
            batch.alerts.append(Alert("unmatched_truth", message))
    return joined(parts), joined(unplaced) if unplaced else None


def _waiting(ledger: Columns, entries: Ticks) -> Versions:
    """The versions that earlier runs brought before they were known. `entries` is by group."""
    if "later_known" not in ledger:
        return NO_VERSIONS
    groups = np.flatnonzero(entries >= 0)
    known, values = ledger["later_known"][entries[groups]], ledger["later_values"][entries[groups]]
    index, place = np.nonzero(known < FOREVER)
    return Versions(groups[index], known[index, place], values[index, place])


def _changes(given: Versions, held: Columns, has_had: Flags) -> Versions:
    """The versions that change an outcome, by group. First versions go straight into `held`."""
    since = np.maximum(held["version"], held.get("known", NEVER))  # the date of the one in force
    given = given.where(~has_had[given.row] | (given.known >= since[given.row]))
    given = given.where(np.lexsort((given.known, given.row)))
    # Of versions with one date the last sent counts, and one without a date replaces all others.
    is_last, is_dated = np.roll(run_starts(given.row, given.known), -1), given.known < FOREVER
    is_replaced = np.zeros(len(has_had), bool)
    is_replaced[given.row[~is_dated]] = True
    group, known, value = given.where(is_last & (is_replaced[given.row] != is_dated))
    # That goes for the dated versions seen so far, even if they are sent again.
    outranked = given.where(is_dated & is_replaced[given.row])
    np.maximum.at(held["version"], outranked.row, outranked.known + 1)
    opens = run_starts(group)
    closes, is_first = np.roll(opens, -1), opens & ~has_had[group]
    held["outcome"][group[closes]] = value[closes]
    held["learned"][group[is_first]] = value[is_first]
    if "known" in held:
        is_first &= known < FOREVER
        held["known"][group[is_first]] = known[is_first]
    previous = np.where(opens, held["learned"][group], np.roll(value, 1))
    is_change = differs(value, previous) & ~(np.isnan(value) & np.isnan(previous))
    # A change without a date also outranks the version in force. A retraction is always
    # marked, so that its row keeps its turn.
    overrules = (known == FOREVER) & is_change & (since[group] > NEVER)
    marked = group[overrules | np.isnan(value)]
    held["version"][marked] = np.maximum(held["version"], since + 1)[marked]
    at_once = (known == FOREVER) | (known == since[group])
    return Versions(group, np.where(at_once, NEVER, known), value).where(is_change)


def _described(
    job: Job, count: int, first: Floats, final: Floats, time: Ticks, published: Ticks
) -> Revisions | None:
    if count <= 0:
        return None
    usable = np.isfinite(first) & np.isfinite(final) & (final != 0) & (first != final)
    errors = (first[usable] - final[usable]) / np.abs(final[usable])
    if not len(errors) or job.settings.classes or job.settings.loss.on_votes:
        return Revisions(count, np.nan, None, None)
    size, above = float(np.median(np.abs(errors))), float(np.mean(errors > 0))
    if len(errors) < _ENOUGH or max(above, 1 - above) < _LOPSIDED:
        return Revisions(count, size, None, None)
    # A revision without a date came at about the latest time that had been forecast.
    lags = np.where(published > NEVER, published, np.maximum(job.latest.max(), time)) - time
    lag, wait = max(int(np.quantile(lags[usable], 0.95, method="higher")), 1), None
    if job.clock in DATED:
        wait = f"{-(-lag // DAY)}d" if lag >= DAY else f"{-(-lag // HOUR)}h"
    elif job.clock == "integer":
        wait = str(lag)
    return Revisions(count, size, float(errors.mean()), wait)


def as_waiting(versions: Versions, count: int) -> Columns:
    """The ledger's columns for the versions, of `count` rows, that are not yet known."""
    if not len(versions.row):
        return {}
    row, known, value = versions.where(versions.row.argsort(kind="stable"))
    place = np.arange(len(row)) - np.searchsorted(row, row)
    dates, values = (
        blank(name, count, place.max() + 1) for name in ("later_known", "later_values")
    )
    dates[row, place], values[row, place] = known, value
    return {"later_known": dates, "later_values": values}
