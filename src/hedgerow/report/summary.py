"""A run in a few lines of plain words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow._util.arrays import Floats
from hedgerow._util.names import OUTPUT

COUNTS = {
    "repeated": "{} seen before, and given the same forecast",
    "too_old": "{} skipped as older than the state's window",
    "too_late": "{} given no new forecast, since later outcomes are already learned",
    "revised": "{} with a revised outcome; the first value stands",
    "unmatched": "{} with an outcome, but no forecast",
    "expired": "{} expired without an outcome",
}
_ALERTS_PRINTED = 10
_USUAL_SCORES = ("pinball", "coverage-50", "coverage-80", "coverage-95")


def as_json(value: Any) -> Any:
    """Plain Python data, with None for NaN."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def shares(experts: Sequence[str], weights: Floats) -> dict[str, float]:
    """Weights by name, the heaviest first."""
    return {experts[index]: weights[index] for index in np.argsort(-np.abs(weights), kind="stable")}


def printable(name: str) -> str:
    """A user's text, kept from moving the terminal's cursor."""
    return name if name.isprintable() else repr(name)


def _some(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(printable, items[:most])) + more


def figure(value: float | None) -> str:
    return (
        "none" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def heavy_shares(weights: Mapping[str, float | None]) -> list[str]:
    """Each name with its weight, unless that rounds to 0%."""
    return [f"{printable(name)} {w:.0%}" for name, w in weights.items() if abs(w or 0) >= 0.005]


def left_out_by_reason(summary: Mapping[str, Any]) -> dict[str, list[str]]:
    reasons: dict[str, list[str]] = {}
    for name, reason in summary["left_out"].items():
        reasons.setdefault(reason, []).append(name)
    return reasons


def row_notes(summary: Mapping[str, Any]) -> list[str]:
    """What became of the rows that were not simply forecast."""
    counts = summary.get("counts", {}).items()
    return [COUNTS[kind].format(f"{count:,}") for kind, count in counts if count]


def _columns(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    roles = [
        f"{role} = {' + '.join(map(printable, names))}"
        for role, names in summary["columns"].items()
    ]
    reasons = left_out_by_reason(summary).items()
    left_out = [f"{_some(names, 12)} ({reason})" for reason, names in reasons]
    return [
        ("Columns", ", ".join(roles)),
        ("Experts", _some(summary["experts"], 20)),
        ("Left out", "; ".join(left_out)),
    ]


def _standing(summary: Mapping[str, Any], whose: str) -> list[tuple[str, str]]:
    regret = ""
    if summary["regret"] is not None:
        regret = f"{figure(summary['regret'])} in total against the best expert{whose}"
        if summary["bound"] is not None:
            regret += f", provably at most {figure(summary['bound'])}"
    return [("Weight now", _some(heavy_shares(summary["weights"]), 5)), ("Regret", regret)]


def lay_out(
    head: str, ranking: Sequence[tuple[str, float | None, str]], facts: Sequence[tuple[str, str]]
) -> str:
    figures = [figure(value) for _, value, _ in ranking]
    labels = max((len(label) for label, _, _ in ranking), default=0)
    width = max(map(len, figures), default=0)
    table = [
        f"  {label:<{labels}}  {text:>{width}}  {remark}".rstrip()
        for (label, _, remark), text in zip(ranking, figures, strict=True)
    ]
    notes = [f"{label + ':':<12}{text}" for label, text in facts if text]
    return "\n".join([head, *table, "", *notes])


def _best_expert(best: Mapping[str, Any], count: int, noun: str) -> tuple[str, float | None, str]:
    remark = printable(best["name"])
    if best["rows"] < count:
        remark += f", on its {counted(best['rows'], noun)} (hedgerow: {figure(best['combined'])})"
    return "best expert", best["loss"], remark


def describe_alerts(alerts: Sequence[Mapping[str, Any]]) -> str:
    """The first few alerts, as a paragraph. Every kind gets a line before any gets a second."""
    seen: Counter[str] = Counter()
    turns = []
    for alert in alerts:
        turns.append(seen[alert["kind"]])
        seen[alert["kind"]] += 1
    shown = sorted(sorted(range(len(alerts)), key=turns.__getitem__)[:_ALERTS_PRINTED])
    lines = [f"  ! {printable(alerts[index]['message'])}" for index in shown]
    if more := len(alerts) - len(shown):
        lines.append(f"  ... and {more:,} more, in result.alerts or with --json")
    return "\n".join([f"{counted(len(alerts), 'alert')}:", *lines, "", ""]) if alerts else ""


def describe_combination(summary: Mapping[str, Any]) -> str:
    series = f" of {summary['series']:,} series" if summary["series"] > 1 else ""
    size = f"{counted(len(summary['experts']), 'expert')} on {counted(summary['rows'], 'row')}"
    head = f"Combined {size}{series} with {summary['rule_name']}.\n\n"
    ranking: list[tuple[str, float | None, str]] = []
    if scored := summary["scored_rows"]:
        head += f"Mean {printable(summary['loss'])} loss over {counted(scored, 'row')}:"
        ranking.append((OUTPUT, summary["combined"], ""))
        if best := summary["best_expert"]:
            ranking.append(_best_expert(best, scored, "row"))
        ranking += [("plain mean", summary["mean"], ""), ("median", summary["median"], "")]
    else:
        head += "No row has both a forecast and an outcome, so there is nothing to score."
    others = [
        f"{name} {value:.1%}" if name.startswith("coverage") else f"{name} loss {figure(value)}"
        for name, value in summary["other_scores"].items()
        # A hub has eleven intervals, and the usual three say enough.
        if value is not None and (len(summary["other_scores"]) < 6 or name in _USUAL_SCORES)
    ]
    rows = row_notes(summary)
    standing = _standing(summary, " of the worst series" if series else "")
    facts = [("Also", _some(others, 12)), *standing, *_columns(summary), ("Rows", "; ".join(rows))]
    return describe_alerts(summary["alerts"]) + lay_out(head, ranking, facts)


def describe_allocation(summary: Mapping[str, Any]) -> str:
    head = (
        f"Played {summary['rule_name']} over {counted(len(summary['experts']), 'expert')} for "
        f"{counted(summary['rows'], 'round')}.\n\nTotal loss:"
    )
    ranking = [(OUTPUT, summary["loss"], "")]
    if best := summary["best_expert"]:
        ranking.append(_best_expert(best, summary["rows"], "round"))
    return lay_out(head, ranking, [*_standing(summary, ""), *_columns(summary)])
