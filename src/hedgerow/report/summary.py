"""A run in a few lines of plain words."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow._job.labels import series_label
from hedgerow._scores.significance import SIGNIFICANT
from hedgerow._util.arrays import Floats
from hedgerow._util.names import OUTPUT
from hedgerow._util.plurals import counted
from hedgerow.report.words import percent

COUNTS = {
    "repeated": "{} seen before, and given the same forecast",
    "too_old": "{} skipped as older than the state's window",
    "revised": "{} with a revised outcome",
    "retracted": "{} with the outcome withdrawn",
    "recombined": "{} combined again, with an expert that came late",
    "unmatched": "{} with an outcome, but no forecast",
}
"""What the summary says of rows. The other counts are alerts."""
_ALERTS_PRINTED = 10
_LABEL_WIDTH = 12
_USUAL_SCORES = ("pinball", "coverage-50", "coverage-80", "coverage-95")


def as_json(value: Any) -> Any:
    """JSON data, with lists for arrays and tuples, and None for NaN."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(as_json, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
    counts = summary.get("counts", {})
    notes = [text.format(f"{counts[kind]:,}") for kind, text in COUNTS.items() if counts.get(kind)]
    aside = summary.get("set_aside", {}).items()
    aside = [counted(n, f"suspect {noun[:-1]}") for noun, n in aside if n]
    return notes + [f"{' and '.join(aside)} left out of the scores"] * bool(aside)


def revisions_note(summary: Mapping[str, Any]) -> str:
    if not (found := summary.get("revisions")):
        return ""
    note = counted(found["count"], "outcome")
    if found["size"] is not None:
        note += f", typically by {100 * found['size']:.3g}%"
    if bias := found["bias"]:
        note += f". First versions run {100 * abs(bias):.3g}% {'high' if bias > 0 else 'low'}"
        if found["wait"]:
            note += f": known={found['wait']!r} would wait for the final ones"
    return note


def luck(p_value: float | None) -> str:
    """What the test of a difference in loss found."""
    if p_value is None or math.isnan(p_value):
        return "too few times to rule out luck"
    return f"{'more than' if p_value < SIGNIFICANT else 'could be'} luck, {p_text(p_value)}"


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if p_value < 0.1 else 2}f}"


def _gain(gain: Mapping[str, Any], rival: str) -> str:
    if (ratio := gain["ratio"]) == 1:
        return f"the same loss as {rival}"
    if ratio is None:
        return f"the difference from {rival}: {luck(gain['p_value'])}"
    side = "less" if ratio < 1 else "more"
    return f"{percent(abs(ratio - 1))} {side} loss than {rival} ({luck(gain['p_value'])})"


def _gains(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    if not (gains := summary["gains"]):
        return []
    lines = [("Gain", _gain(gains["best_expert"], printable(gains["best_expert"]["name"])))]
    return lines + [("", _gain(gains["mean"], "the plain mean"))] * (len(summary["experts"]) > 1)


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


def regret_rival(summary: Mapping[str, Any]) -> str:
    """Whom the highest regret is against."""
    expert, series = summary["regret_against"]["expert"], summary["regret_against"]["series"]
    if series is None:
        return printable(expert)
    return f"{printable(expert)} in series {printable(series_label(series))}"


def _standing(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    regret, best, to_best = "", summary["best_expert"], summary.get("regret_to_best")
    if summary["regret"] is not None:
        regret = f"{figure(summary['regret'])} in total against {regret_rival(summary)}"
        if summary["regret_against"]["series"] is not None:
            regret += ", the highest of any series and expert"
        elif best and to_best is not None and best["name"] != summary["regret_against"]["expert"]:
            regret = (
                f"{figure(to_best)} in total against {printable(best['name'])}; the highest is "
                f"{figure(summary['regret'])}, against {regret_rival(summary)} on its own rows"
            )
        if summary["bound"] is not None:
            regret += f", provably at most {figure(summary['bound'])}"
    return [("Weight now", _some(heavy_shares(summary["weights"]), 5)), ("Regret", regret)]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines of a table: a name, then figures aligned on the right, then a remark."""
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *figures, remark in rows:
        cells = [text.rjust(width) for text, width in zip(figures, widths[1:], strict=False)]
        lines.append("  ".join(["", name.ljust(widths[0]), *cells, remark]).rstrip())
    return lines


def lay_out(
    head: str, ranking: Sequence[tuple[str, float | None, str]], facts: Sequence[tuple[str, str]]
) -> str:
    table = columns([(label, figure(value), remark) for label, value, remark in ranking])
    notes = [f"{label and label + ':':<{_LABEL_WIDTH}}{text}" for label, text in facts if text]
    return "\n".join([head, *table, "", *notes])


def _best_expert(best: Mapping[str, Any], count: int, noun: str) -> tuple[str, float | None, str]:
    remark = printable(best["name"])
    if best["rows"] < count:
        remark += f", on its {counted(best['rows'], noun)} (hedgerow: {figure(best['combined'])})"
    return "best expert", best["loss"], remark


def foremost_alerts(alerts: Sequence[Mapping[str, Any]], most: int) -> list[Mapping[str, Any]]:
    """The first few alerts, in order. Every kind gets a place before any gets a second."""
    seen: Counter[str] = Counter()
    turns = []
    for alert in alerts:
        turns.append(seen[alert["kind"]])
        seen[alert["kind"]] += 1
    return [alerts[i] for i in sorted(sorted(range(len(alerts)), key=turns.__getitem__)[:most])]


def describe_alerts(alerts: Sequence[Mapping[str, Any]]) -> str:
    """The first few alerts as a paragraph; empty if there is none."""
    shown = foremost_alerts(alerts, _ALERTS_PRINTED)
    lines = [f"  ! {printable(alert['message'])}" for alert in shown]
    if more := len(alerts) - len(shown):
        lines.append(f"  ... and {more:,} more, in result.alerts or with --json")
    return "\n".join([f"{counted(len(alerts), 'alert')}:", *lines, "", ""]) if alerts else ""


def _relative(summary: Mapping[str, Any]) -> str:
    if not (relative := summary["relative"]):
        return ""
    best, rows = relative["best_expert"], relative["rows"]
    head = "Loss relative to the plain mean's in the same series"
    if rows < summary["scored_rows"]:
        head += f", over {counted(rows, 'row')} after warm-up"
    remark = f", on its {counted(best['rows'], 'row')}" * (best["rows"] < rows)
    ranking = [
        (OUTPUT, relative["combined"], ""),
        ("best expert", best["loss"], printable(best["name"]) + remark),
        ("median", relative["median"], ""),
    ]
    return lay_out(f"{head}:", [(a, round(b, 3), c) for a, b, c in ranking], []) + "\n"


def describe_combination(summary: Mapping[str, Any]) -> str:
    series = f" of {summary['series']:,} series" if summary["series"] > 1 else ""
    size = f"{counted(len(summary['experts']), 'expert')} on {counted(summary['rows'], 'row')}"
    head = f"Combined {size}{series} with {summary['rule_name']}.\n\n"
    ranking: list[tuple[str, float | None, str]] = []
    if scored := summary["scored_rows"]:
        head += _relative(summary)
        head += f"Mean {printable(summary['loss'])} loss over {counted(scored, 'row')}"
        head += ", in which large series count most:" if summary["relative"] else ":"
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
    facts = [
        *_gains(summary),
        ("Also", _some(others, 12)),
        *_standing(summary),
        ("Timing", summary["timing"]),
        *_columns(summary),
        ("Rows", "; ".join(row_notes(summary))),
        ("Revised", revisions_note(summary)),
    ]
    return describe_alerts(summary["alerts"]) + lay_out(head, ranking, facts)


def describe_allocation(summary: Mapping[str, Any]) -> str:
    head = (
        f"Played {summary['rule_name']} over {counted(len(summary['experts']), 'expert')} for "
        f"{counted(summary['rows'], 'round')}.\n\nTotal loss:"
    )
    ranking = [(OUTPUT, summary["loss"], "")]
    if best := summary["best_expert"]:
        ranking.append(_best_expert(best, summary["rows"], "round"))
    return lay_out(head, ranking, [*_standing(summary), *_columns(summary)])
