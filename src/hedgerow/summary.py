"""A run in a few lines of plain words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow._arrays import Floats

COUNTS = {
    "repeated": "{} seen before, and given the same forecast",
    "too_old": "{} skipped as older than the state's window",
    "too_late": "{} given no new forecast, since later outcomes are already learned",
    "revised": "{} with a revised outcome; the first value stands",
    "unmatched": "{} with an outcome, but no forecast",
    "expired": "{} expired without an outcome",
}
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


def some(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def figure(value: float | None) -> str:
    return (
        "none" if value is None else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _columns(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    roles = [
        f"{role} = {' + '.join(map(printable, names))}"
        for role, names in summary["columns"].items()
    ]
    reasons: dict[str, list[str]] = {}
    for name, reason in summary["left_out"].items():
        reasons.setdefault(reason, []).append(printable(name))
    left_out = [f"{some(names, 12)} ({reason})" for reason, names in reasons.items()]
    return [
        ("Columns", ", ".join(roles)),
        ("Experts", some([printable(name) for name in summary["experts"]], 20)),
        ("Left out", "; ".join(left_out)),
    ]


def _standing(summary: Mapping[str, Any], whose: str) -> list[tuple[str, str]]:
    weights = summary["weights"].items()
    heavy = [
        f"{printable(name)} {weight:.0%}" for name, weight in weights if abs(weight or 0) >= 0.005
    ]
    regret = ""
    if summary["regret"] is not None:
        regret = f"{figure(summary['regret'])} in total against the best expert{whose}"
        if summary["bound"] is not None:
            regret += f", provably at most {figure(summary['bound'])}"
    return [("Weight now", some(heavy, 5)), ("Regret", regret)]


def lay_out(
    head: str, ranking: Sequence[tuple[str, float | None, str]], facts: Sequence[tuple[str, str]]
) -> str:
    figures = [figure(value) for _, value, _ in ranking]
    labels, width = (
        max((len(row[0]) for row in ranking), default=0),
        max(map(len, figures), default=0),
    )
    table = [
        f"  {label:<{labels}}  {text:>{width}}  {remark}".rstrip()
        for (label, _, remark), text in zip(ranking, figures, strict=True)
    ]
    notes = [f"{label + ':':<12}{text}" for label, text in facts if text]
    return "\n".join([head, *table, "", *notes])


def describe_combination(summary: Mapping[str, Any]) -> str:
    series = f" of {summary['series']:,} series" if summary["series"] > 1 else ""
    size = f"{counted(len(summary['experts']), 'expert')} on {counted(summary['rows'], 'row')}"
    head = f"Combined {size}{series} with {summary['rule_name']}.\n\n"
    ranking: list[tuple[str, float | None, str]] = []
    if scored := summary["scored_rows"]:
        head += f"Mean {printable(summary['loss'])} loss over {counted(scored, 'row')}:"
        ranking.append(("hedgerow", summary["combined"], ""))
        if best := summary["best_expert"]:
            remark = printable(best["name"])
            if best["rows"] < scored:
                remark += f", on its {best['rows']:,} rows (hedgerow: {figure(best['combined'])})"
            ranking.append(("best expert", best["loss"], remark))
        ranking += [("plain mean", summary["mean"], ""), ("median", summary["median"], "")]
    else:
        head += "No row has both a forecast and an outcome, so there is nothing to score."
    others = [
        f"{name} {value:.1%}" if name.startswith("coverage") else f"{name} loss {figure(value)}"
        for name, value in summary["other_scores"].items()
        # A hub has eleven intervals, and the usual three say enough.
        if value is not None and (len(summary["other_scores"]) < 6 or name in _USUAL_SCORES)
    ]
    counts = summary["counts"].items()
    rows = [COUNTS[kind].format(f"{count:,}") for kind, count in counts if count]
    standing = _standing(summary, " of the worst series" if series else "")
    facts = [("Also", some(others, 12)), *standing, *_columns(summary), ("Rows", "; ".join(rows))]
    return lay_out(head, ranking, facts)


def describe_allocation(summary: Mapping[str, Any]) -> str:
    head = (
        f"Played {summary['rule_name']} over {counted(len(summary['experts']), 'expert')} for "
        f"{counted(summary['rows'], 'round')}.\n\nTotal loss:"
    )
    ranking = [("hedgerow", summary["loss"], "")]
    if best := summary["best_expert"]:
        ranking.append(("best expert", best["loss"], printable(best["name"])))
    return lay_out(head, ranking, [*_standing(summary, ""), *_columns(summary)])
