"""Bring the header and arrays of an earlier format version up to the current one."""

import re
from typing import Any

import numpy as np

from hedgerow._job.job import Job
from hedgerow._job.keys import read_key, read_plain_key
from hedgerow._job.ledger import (
    BEFORE_CHECKPOINT,
    FOREVER,
    ISSUED_LIVE,
    NEVER,
    NOT_YET,
    Columns,
    blank,
    column,
    size,
    stacked,
)
from hedgerow._job.settings import Settings
from hedgerow._util.ticks import DATED
from hedgerow.stack import Stack
from hedgerow.stack.parts import Component, saved_names

_CHAINED = re.compile(r"(\w+/learner\.)(members|corrections)\.((?:rest\.)*)items\.(\d+)(\..*)")


def migrated(
    header: dict[str, Any], arrays: Columns, settings: Settings, version: int
) -> tuple[dict[str, Any], Columns]:
    """The content of a state of any `version`, as the current one would hold it."""
    if version < 2:
        arrays = arrays | {"learned_singly": np.full(len(header["series"]), NEVER)}
    if version < 3:
        if isinstance(settings.rule, Stack):
            arrays = {_renamed(name, settings.rule): array for name, array in arrays.items()}
        ledger = _with_rounds(header, arrays, settings, _with_events(arrays))
        arrays = arrays | _sealed(arrays, ledger) | {f"ledger/{n}": c for n, c in ledger.items()}
        header["checkpoint_tickets"] = None
    return header, arrays


def _with_events(arrays: Columns) -> Columns:
    """Up to version 2 there was no log: all that had happened lies before the checkpoint."""
    ledger = {n.removeprefix("ledger/"): c for n, c in arrays.items() if n.startswith("ledger/")}
    if not ledger:
        return {}
    issued = ledger["experts"] > 0
    settled = issued & (ledger["ticket"] < 0) & ~np.isnan(ledger["outcome"])
    for name, happened in [("issue_order", issued), ("settle_order", settled)]:
        ledger[name] = np.where(happened, BEFORE_CHECKPOINT, NOT_YET).astype(np.int32)
    return ledger | {"learned": ledger["outcome"]}


def _with_rounds(
    header: dict[str, Any], arrays: Columns, settings: Settings, ledger: Columns
) -> Columns:
    """Up to version 2 the open rounds of a `Combiner` were listed in the header."""
    waiting, header["keys"] = header.pop("waiting"), []
    if not waiting:
        return ledger
    series, keys, tickets, positions = zip(*waiting, strict=True)
    header["keys"] = [[row, key] for row, key in enumerate(keys, size(ledger))]
    job, count = Job(settings, clock=header["clock"]), len(keys)
    times = [read_key(read_plain_key(key), job) for key in keys]
    # A number may only have counted the rounds, so only a date is taken for a time.
    timed = [time.kind == job.clock and time.kind in DATED for time in times]
    rounds: Columns = {"series": np.array(series, np.int32), "ticket": np.array(tickets, np.int32)}
    rounds |= {"position": np.array(positions, np.int32), "timed": np.array(timed, np.int8)}
    rounds |= {"time": np.array([time.tick for time in times], np.int64)}
    rounds |= {"offset": np.array([time.offset for time in times], np.int64)}
    rounds |= {
        "live": np.full(count, ISSUED_LIVE, np.int8),
        "experts": np.full(count, len(header["experts"]), np.int32),
    }
    rounds |= {"issue_order": np.full(count, BEFORE_CHECKPOINT, np.int32)}
    rounds |= {
        name: blank(name, count) for name in ("settle_order", "outcome", "learned", "regret")
    }
    for name, field in [
        ("values", "advice.values"),
        ("forecast", "final"),
        ("weights", "learner.weights"),
    ]:
        rounds[name] = arrays[f"forecast/{field}"][list(tickets)][..., :-1]
    for name in settings.widths.keys() - {"forecast"}:
        rounds[name] = blank(name, count, settings.widths[name])
    return stacked([each for each in (ledger, rounds) if each])


def _sealed(arrays: Columns, ledger: Columns) -> Columns:
    """Up to version 2 nothing was kept of forgotten rows, so their number can only be guessed."""
    pool_of, singly = arrays["pool_of"], arrays["learned_singly"]
    oldest, forgotten = arrays["oldest"][pool_of], arrays["forgotten"].copy()
    sealed = np.maximum(np.minimum(arrays["latest"], np.maximum(oldest, NEVER + 1) - 1), singly)
    count = (forgotten[pool_of] + 1) // 2 + (singly > NEVER)
    if ledger:  # steps that stayed for an outcome's sake were not counted as forgotten
        early = (ledger["time"] < oldest[ledger["series"]]) & (column(ledger, "timed") > 0)
        steps = np.unique(np.c_[pool_of[ledger["series"]], ledger["time"]][early], axis=0)
        forgotten += np.bincount(steps[:, 0], minlength=len(forgotten))
    return {
        "forgotten": forgotten,
        "sealed": sealed,
        "sealed_from": np.where(sealed > NEVER, NEVER, FOREVER),
        "sealed_count": np.where(sealed > NEVER, count, 0),
        "sealed_sum": np.zeros(len(pool_of), np.int64),
    }


def _renamed(name: str, stack: Stack) -> str:
    """Up to version 2, a stack's parts were saved by their places in groups of one class."""
    if not (found := _CHAINED.fullmatch(name)):
        return name
    start, layer, skipped, item, field = found.groups()
    parts, groups = getattr(stack, layer), dict[Any, list[str]]()
    for component, saved_as in zip(parts, saved_names(parts), strict=True):
        groups.setdefault(_group(component), []).append(saved_as)
    return f"{start}{layer}.{[*groups.values()][skipped.count('.')][int(item)]}{field}"


def _group(component: Component) -> Any:
    if rule := getattr(component, "rule", None):
        return rule.State, *(getattr(rule, "top", None),)
    return component.name.removeprefix("Robust")
