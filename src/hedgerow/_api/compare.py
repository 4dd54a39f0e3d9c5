"""Rules, experts, plain averages and oracles in one ranking."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from hedgerow._api.allocation import Allocation
from hedgerow._api.comparison import Absence, Comparison, Entry, Kind
from hedgerow._api.result import Result
from hedgerow._job.catalogue import CATALOGUE, DEFAULT_RULE, RuleLike, as_rule
from hedgerow._scores.significance import have_size, relative_loss
from hedgerow._scores.totals import MEAN, MEDIAN
from hedgerow._util.arrays import Floats
from hedgerow._util.checks import whole
from hedgerow._util.plurals import counted
from hedgerow.errors import HedgerowError
from hedgerow.oracles.hindsight import DEFAULT_SWITCHES, Hindsight, read_hindsight
from hedgerow.oracles.reruns import played_without
from hedgerow.report.summary import as_json, figure
from hedgerow.rules.base import Method, Recipe

# Each rule compiles at its first use, so the default is one or two of each family.
_USUAL_RULES = ("mlpoly", "boa", "adahedge", "flipflop", "hedge")
# Work is counted in the experts' values that are read; a row and a run each cost some besides.
_LEAVING_OUT_BUDGET, _NUMBERS_PER_ROW, _NUMBERS_PER_RUN = 200_000_000, 20, 50_000

_Line = tuple[str, Kind, Floats, dict[str, Any]]
"""A forecaster's name and kind, its loss in each row, and any other fields of its `Entry`."""


def compare(
    data: Any,
    y: Any = None,
    *,
    rules: RuleLike | Iterable[RuleLike] | None = None,
    switches: int | None = DEFAULT_SWITCHES,
    leave_out: bool | None = None,
    bare: bool | None = None,
    **options: Any,
) -> Comparison:
    """Rank rules, experts, their mean and median, and the oracles, all on the same rows.

    Args:
        data: as for `hindsight`, as are `y` and `bare`.
        rules: rules or their names, or "all"; by default the default rule and a few others.
        switches: how often the best sequence of experts may switch; None leaves it out.
        leave_out: whether to run the first rule again without each expert in turn. By default it
            does, starting with the heaviest, as far as about ten seconds' work allows.
        **options: as for `hindsight`. Rules run under the timing that they give.

    Example:
        >>> import hedgerow as hr
        >>> forecasts, outcomes = [[1.0, 4.0], [2.0, 5.0]], [2.0, 3.0]
        >>> comparison = hr.compare(forecasts, outcomes, experts=["low", "high"], rules="hedge")
        >>> comparison.scores["low"], comparison.without[0].expert, comparison.without[0].loss
        (1.0, 'low', 4.0)
    """
    named = None
    if rules is not None and not (isinstance(rules, str) and rules == "all"):
        listed = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
        named = [as_rule(rule) for rule in listed]
    switches = None if switches is None else whole("switches", switches)
    if leave_out not in (None, True, False):
        raise HedgerowError(f"leave_out must be True or False, not {leave_out!r}.")
    pooled = DEFAULT_RULE if named is None else next((each for each in named if each.pooled), None)
    best = read_hindsight(data, y, bare, options, pooled)
    evidence, skipped, reference = best.evidence, {}, None
    rows: list[_Line] = []
    for rule in dict.fromkeys(_candidates(best, rules is not None) if named is None else named):
        try:
            run = best.replay(rule)
        except HedgerowError as error:
            if named is not None:
                raise
            skipped[rule.name] = str(error)
            continue
        reference = reference or run
        rows.append((_label(rule), "rule", evidence.losses(best.played_in(run)), {}))
    baselines = _baselines(best)
    rows += _experts(best)
    rows += [(name, "baseline", losses, {}) for name, losses in baselines.items()]
    for oracle in best.oracles(switches):
        rows.append((oracle.name, "oracle", oracle.losses[evidence.rows], {"note": oracle.note}))
    is_panel = isinstance(best.run, Result) and best.run._scored.sheet.is_relative
    ours = None if reference is None else rows[0][2]
    entries = [_entry(best, row, ours, baselines["mean"] if is_panel else None) for row in rows]
    # Losses that differ only by rounding keep this order, in which an oracle follows its equal.
    entries.sort(key=lambda entry: float(f"{entry.loss:.12g}"))
    if reference is None:
        return Comparison(entries, skipped, best, None, [])
    given = {name: value for name, value in options.items() if value is not None}
    absences = [_absence(best, reference, k, given) for k in _to_leave_out(reference, leave_out)]
    absences.sort(key=lambda absence: -np.nan_to_num(absence.cost, nan=np.inf))
    return Comparison(entries, skipped, best, rows[0][0], absences)


def _entry(best: Hindsight, line: _Line, ours: Floats | None, plain: Floats | None) -> Entry:
    """`ours` are the first rule's losses, and `plain` the plain mean's in a panel."""
    name, kind, losses, facts = line
    loss, evidence = float(losses.mean()), best.evidence
    facts = {"rows_answered": len(losses), "loss_when_awake": loss} | facts
    if ours is not None and losses is not ours and kind != "oracle":
        facts["p_value"] = as_json(evidence.test(ours, losses).p_value)
    if plain is not None:
        series = np.searchsorted(evidence.starts, np.arange(len(plain)), "right").astype(np.int32)
        sized = have_size(series, evidence.outcomes, len(evidence.starts) + 1)
        own, base, rows = (
            np.bincount(series, each).astype(float) for each in (losses, plain, None)
        )
        facts["relative_loss"] = float(relative_loss(own, base, rows * sized))
    return Entry(name, kind, loss, **facts)


def _to_leave_out(run: Result | Allocation, leave_out: bool | None) -> list[int]:
    count = len(run.experts)
    if leave_out is False or count < 2:
        return []
    cost = len(run.regret) * (count * run._standing.setup.components + _NUMBERS_PER_ROW)
    most = count if leave_out else max(_LEAVING_OUT_BUDGET // (cost + _NUMBERS_PER_RUN), 1)
    if most >= count:
        return [*range(count)]
    return [run.experts.index(name) for name in [*run.summary["weights"]][:most]]


def _absence(
    best: Hindsight, run: Result | Allocation, expert: int, options: dict[str, Any]
) -> Absence:
    evidence, ours = best.evidence, best.played_in(run)
    played = played_without(run, expert, options)[evidence.rows]
    lost = np.isnan(played).all(axis=1)
    before = np.where(lost, np.nan, evidence.losses(ours))
    # A quantile level that only this expert gave is scored as it was.
    after = np.where(lost, np.nan, evidence.losses(np.where(np.isnan(played), ours, played)))
    gain, kept = evidence.test(after, before), np.count_nonzero(~lost) or np.nan
    loss = float(np.nansum(after) / kept)
    cost = 0.0 if gain.ratio == 1 else loss - float(np.nansum(before) / kept)
    shares = as_json(gain.ratio - 1), as_json(gain.p_value)
    return Absence(best.experts[expert], loss, cost, *shares, int(lost.sum()))


def _candidates(best: Hindsight, every: bool) -> list[Method]:
    loss = best.evidence.setup.loss
    if every:
        return [as_rule(name) for name in CATALOGUE]
    if loss is None:
        return [as_rule(name) for name in (*_USUAL_RULES, "followtheleader")]
    extra = ["weightedmajority"] if loss.on_votes else ["ridge"] if str(loss) == "square" else []
    return [DEFAULT_RULE, *map(as_rule, [*_USUAL_RULES, *extra])]


def _label(rule: Recipe) -> str:
    """A rule's name, with the parameters that are not its defaults."""
    given = {f.name: v for f in fields(rule) if (v := getattr(rule, f.name)) != f.default}
    shown = ", ".join(f"{name}={value!r}" for name, value in given.items())
    return f"{rule.name}({shown})" if shown else rule.name


def _experts(best: Hindsight) -> Iterator[_Line]:
    losses, awake = best.evidence.expert_losses, best.evidence.awake.any(axis=1)
    counts, totals = awake.sum(axis=0), losses.sum(axis=0, where=awake)
    for name, each, count, total in zip(best.experts, losses.T, counts, totals, strict=True):
        if count:
            own = float(total / count)
            note = f"{figure(own)} on its {counted(count, 'row')}" if count < len(losses) else ""
            facts = {"rows_answered": int(count), "loss_when_awake": own, "note": note}
            yield name, "expert", each, facts


def _baselines(best: Hindsight) -> dict[str, Floats]:
    if isinstance(best.run, Result):
        losses = best.run._scored.sheet.losses[best.evidence.rows]
        return {"mean": losses[:, MEAN], "median": losses[:, MEDIAN]}
    # Equal weights pay the mean loss; no weights pay the median.
    return {"mean": best.evidence.mix(np.ones(len(best.experts)))[:, 0]}
