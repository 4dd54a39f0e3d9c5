"""The one place that decides which of a table's columns hold whose forecasts.

`roles` finds the times and keys first. `columns` reads the other names, and `experts` their values.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from hedgerow._job.inputs import OWN, check_excluded, plain_name
from hedgerow._job.job import Job
from hedgerow._job.settings import Settings
from hedgerow._util.names import matches
from hedgerow.errors import HedgerowError, StateError, listing, unknown
from hedgerow.tables.columns import Columns, class_labels, parse_columns
from hedgerow.tables.experts import (
    ENOUGH_ROWS,
    NOT_NAMED,
    OWN_OUTPUT,
    are_labels,
    copies_of,
    why_not_experts,
)
from hedgerow.tables.frames import Frame, by_plain_name
from hedgerow.tables.roles import columns_in

# Quantiles that were fitted one by one cross now and then. Different models cross all the time.
_MOST_CROSSINGS = 0.25
EXCLUDED = "excluded"


def choose_experts(
    frame: Frame,
    settings: Settings,
    saved: Job | None,
    outcomes: pl.Series | None,
    named: Sequence[str] | None,
    exclude: Sequence[str],
    loss_given: bool,
) -> tuple[Columns, dict[str, str]]:
    """The experts' columns, and why each other column without a role is left out."""
    for role in ("time", "series", "pool", *(() if saved else ("issued", "known"))):
        for name in columns_in({role: getattr(settings, role)}):
            frame.require(name, role)
    roles = set(map(frame.find, columns_in(vars(settings))))
    free = [name for name in frame.names if name not in roles]
    classes = bool(settings.classes)
    if not classes and not saved and (labels := class_labels(free)):
        classes = settings.loss.on_probabilities or (
            not loss_given and are_labels(outcomes, labels)
        )
    known, ignored = (set(saved.experts), set(saved.ignored)) if saved else (set(), set())
    columns = parse_columns(free, classes, known)
    if saved:
        columns = columns.spelled_as(known | ignored)
    elif named is None:
        check_excluded(exclude, [*dict.fromkeys([*columns.experts, *frame.names])])
    owners = list(zip(free, columns.experts, strict=True))
    reasons = {n: EXCLUDED for n, owner in owners if matches(n, exclude) or matches(owner, exclude)}
    if named is not None:
        columns = _named(frame, columns, named, known, bool(settings.quantiles)).without(reasons)
        used, reasons = set(columns.names), reasons | _descriptions(columns)
        reasons = {name: NOT_NAMED for name in free if name not in used} | reasons
        return columns.without(reasons), reasons
    retired = (name for name, owner in owners if name in ignored or owner in ignored - known)
    reasons = dict.fromkeys(retired, "left out of earlier runs") | reasons
    votes, levels_given = settings.loss.on_votes, bool(settings.quantiles)
    columns, others = find_experts(
        frame, columns.without(reasons), outcomes, known, votes=votes, levels_given=levels_given
    )
    reasons |= others
    for name, owner in zip(columns.names, columns.experts, strict=True) if known else ():
        if owner not in known and frame[name].null_count() < len(frame):
            raise new_column(name)
        if owner not in known:
            reasons[name] = "empty"
    left_out = {name: reasons[name] for name in free if name in reasons}
    if not columns.names and not known:
        why = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:8])
        raise HedgerowError(f"No column holds an expert's forecasts. {why}".strip())
    return columns.without(left_out), left_out


def new_column(name: str) -> StateError:
    return StateError(
        f"The column {name!r} is new to this state. Say whether it is an expert, by naming all "
        "those in use with `experts` (--experts) or it with `exclude`; later runs remember."
    )


def find_experts(
    frame: Frame,
    columns: Columns,
    outcomes: pl.Series | None,
    known: Collection[str],
    *,
    votes: bool = False,
    levels_given: bool = False,
) -> tuple[Columns, dict[str, str]]:
    """Those of `columns` that hold forecasts, and why the others do not."""
    owners = list(zip(columns.names, columns.experts, strict=True))
    reasons = why_not_experts(frame, [n for n, o in owners if o not in known], outcomes, votes)
    reasons |= {name: OWN_OUTPUT for name, o in owners if OWN.match(o) and o not in known}
    columns = columns.without(reasons)
    reasons |= _descriptions(columns)
    columns = columns.without(reasons)
    if not levels_given:
        columns = settle_doubts(frame, columns, known)
    if outcomes is not None and not known:
        copies = dict.fromkeys(copies_of(frame, outcomes, columns.names), "a copy of the outcome")
        if 0 < len(copies) < len(columns.names):
            columns, reasons = columns.without(copies), reasons | copies
    return columns, reasons


def _descriptions(columns: Columns) -> dict[str, str]:
    return {name: "describes a forecast" for name, part in columns.compound.items() if part.aside}


def doubtful_quantiles(columns: Columns, known: Collection[str]) -> dict[str, list[str]]:
    """By new model, and in order of level, the columns whose numbers may be parameters instead."""
    families: dict[str, list[str]] = defaultdict(list)
    for name, part in sorted(columns.compound.items(), key=lambda item: item[1].quantile or 0):
        if part.quantile and part.unsure and part.expert not in known:
            families[part.expert].append(name)
    return families


def settle_doubts(frame: Frame, columns: Columns, known: Collection[str]) -> Columns:
    """Tell `a_0.9` the quantile from `ridge_0.9` the model, by their values and neighbours."""
    families = doubtful_quantiles(columns, known)
    columns = columns.with_own(
        [name for names in families.values() if are_crossed(frame, names) for name in names]
    )
    parts = [*map(columns.part, columns.names)] if families else []
    points = {part.expert for part in parts if not part.quantile}
    for model, (name, *others) in families.items():
        level = columns.part(name).quantile
        if others or not level or model in points:
            continue
        shared = any(part.quantile == level and part.expert != model for part in parts)
        if not shared and len(parts) > 1:
            raise HedgerowError(
                f"The column {name!r} may be the {level:g} quantile of {model!r}, or a model of "
                "its own. Name the experts with `experts` (--experts), as in "
                f"{listing([name])} for a model or {listing([model])} for its quantile."
            )
    return columns


def are_crossed(frame: Frame, names: Sequence[str]) -> bool:
    """Whether columns, given in order of level, are out of order too often to be quantiles."""
    if len(names) < 2 or len(frame) < ENOUGH_ROWS:
        return False
    crossed = [frame.numbers(low) > frame.numbers(high) for low, high in pairwise(names)]
    return bool(np.mean(crossed) > _MOST_CROSSINGS)


def _named(
    frame: Frame, free: Columns, experts: Sequence[str], known: Collection[str], levels_given: bool
) -> Columns:
    """The columns of the experts that the caller named. Those already `known` may be absent."""
    by_expert: dict[str, list[str]] = defaultdict(list)
    for name, expert in zip(free.names, free.experts, strict=True):
        by_expert[expert].append(name)
    spellings = by_plain_name(list(by_expert))
    wanted = [
        name if name in by_expert else spellings.get(plain_name(name)) or frame.find(name)
        for name in experts
    ]
    whole, chosen, own = by_expert.keys() & wanted, [], []
    for expert, found in zip(experts, wanted, strict=True):
        if found is None and expert in known:
            continue
        if found is None:
            raise unknown("expert column", expert, by_expert)
        if found not in by_expert and found not in free.compound:
            raise HedgerowError(
                f"The column {found!r} has another role, so it cannot be an expert."
            )
        if OWN.match(free.part(found).expert) and found not in known:
            raise HedgerowError(f"The column {found!r} is hedgerow's own output, not an expert.")
        chosen += by_expert.get(found, [found])
        # A part of a forecast that is named without its model is an expert itself.
        part = free.part(found)
        is_part = part.unsure or part.aside or part.quantile
        alone = part.unsure or part.expert not in whole
        if found not in by_expert and is_part and alone and not (levels_given and part.quantile):
            own.append(found)
    chosen = list(dict.fromkeys(chosen))
    parts = {name: free.compound[name] for name in chosen if name in free.compound}
    return Columns(chosen, parts).with_own(own)
