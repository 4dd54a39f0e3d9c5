"""One forecast, taken apart into what each expert and each correction added."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow._engine.rows import CAP, CAUSES, FLOOR, LIMITED, REASONS
from hedgerow._health.rows import (
    Reader,
    run_reader,
    spell_series,
    spell_time,
)
from hedgerow._job.job import Job
from hedgerow._job.run import Run
from hedgerow._util.arrays import Floats
from hedgerow.errors import HedgerowError
from hedgerow.report.summary import as_json, columns, figure, printable

# A remainder below this share of the terms is rounding, and is not worth a part.
_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False)
class Explanation:
    """One forecast, taken apart. Print it, or read `parts`, which add up to `forecast`.

    For quantiles or classes, each value is a list with an entry for each. Votes are numbers here:
    1 is the first of `summary["labels"]`, and 0 the other.

    >>> import hedgerow as hr
    >>> result = hr.combine([[10, 14], [11, 15]], [12, 13], experts=["a", "b"], rule="mlpoly")
    >>> why = result.explain(0)
    >>> why.forecast, why.parts
    (12.0, {'a': 5.0, 'b': 7.0})
    """

    summary: dict[str, Any]
    """Everything as JSON data: the row, each expert's value and weight, and what was set aside."""

    @property
    def forecast(self) -> Any:
        return self.summary["forecast"]

    @property
    def parts(self) -> dict[str, Any]:
        """Each expert's weight times its value, by name, and then the correction by cause."""
        return self.summary["parts"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return _describe(self.summary)


def explain_row(run: Run, row: Any) -> Explanation:
    """Explain the batch's row at this position."""
    count, rows = run.batch.source.rows, run.rows
    if isinstance(row, bool) or not hasattr(row, "__index__") or np.ndim(row):
        raise HedgerowError(f"row must be a position, as in result.forecast[row], not {row!r}.")
    if not -count <= (place := operator.index(row)) < count:
        raise HedgerowError(f"There is no row {place}: the positions run from 0 to {count - 1}.")
    place %= count
    if np.isnan(run.outputs["forecast"][place]).all():
        raise HedgerowError(f"The row at position {place} has no forecast to explain.")
    if run.ordering and not run.ordering.issued[place]:
        # A row that was sent again was given its earlier forecast, which its first copy explains.
        keys = [rows[name] == rows[name][place] for name in ("series", "time")]
        copies = np.flatnonzero(run.ordering.issued & keys[0] & keys[1])
        given = run_reader(run)("forecast", copies)
        same = np.isclose(given, run.outputs["forecast"][place], 0, 0, equal_nan=True).all(axis=1)
        place = int(copies[same.argmax()])
    return explain(run.job, run_reader(run), place)


def explain(job: Job, read: Reader, place: int) -> Explanation:
    """Explain the row that `read` finds at `place`. It must have a forecast."""

    def cell(name: str) -> Any:
        column = read(name, np.array([place]))
        return None if column is None else column[0]

    def shown(values: Floats) -> Any:
        return as_json(values if job.settings.widths["forecast"] > 1 else values[0])

    settings, values, weights = job.settings, cell("values"), cell("weights")
    if weights is not None and np.isnan(weights).all():
        weights = None
    doubts = _doubts(job, cell)
    experts = {
        name: {
            "value": None if np.isnan(values[:, index]).all() else shown(values[:, index]),
            "weight": None if weights is None else as_json(weights[index]),
        }
        for index, name in enumerate(job.experts)
    }
    timed = job.clock not in (None, "count") and cell("timed") != 0
    ends, outcome = cell(settings.ends_output) if settings.ends else None, as_json(cell("outcome"))
    summary = {
        "series": None if cell("series") is None else job.series_name(cell("series")),
        "time": spell_time(job, cell("time"), cell("offset") or 0) if timed else None,
        "issued": None,
        "forecast": shown(cell("forecast")),
        "components": [*(settings.quantiles or settings.classes)] or None,
        "labels": job.labels or None,
        "intervals": {}
        if ends is None
        else dict(zip(settings.output_names[1:], as_json(ends), strict=False)),
        "outcome": settings.classes[int(outcome)]
        if settings.classes and outcome is not None
        else outcome,
        "doubts": doubts,
        "experts": experts,
        "parts": {name: shown(part) for name, part in _parts(job, cell, weights).items()},
    }
    if timed and settings.issued:
        summary["issued"] = spell_time(job, cell("issued"), cell("issued_offset") or 0)
    return Explanation(as_json(summary))


def _doubts(job: Job, cell: Any) -> list[dict[str, Any]]:
    """The values that were doubted: set aside, or used all the same."""
    doubts = []
    kinds: dict[str, list[Any]] = {"expert": job.experts, "context": job.context, "outcome": [None]}
    for kind, names in kinds.items():
        marks = cell(f"{kind}_marks")
        for name, mark in zip(names, () if marks is None else np.ravel(marks), strict=False):
            if mark:
                reason = REASONS[int(mark)]
                doubts.append({"of": kind, "name": name, "set_aside": mark > 0, "reason": reason})
    return doubts


def _parts(job: Job, cell: Any, weights: Floats | None) -> dict[str, Floats]:
    forecast, correction, causes = cell("forecast"), cell("correction"), cell("causes")
    correction = np.zeros_like(forecast) if correction is None else np.nan_to_num(correction)
    if weights is None:
        parts = {"experts' blend": forecast - correction}
    else:
        values = cell("values")
        terms = np.where(np.isnan(values) | (weights == 0), 0, values) * weights
        given = ~np.isnan(values).all(axis=0)
        parts = {name: terms[:, k] for k, name in enumerate(job.experts) if given[k]}

    def add(name: str, part: Floats) -> None:
        while name in parts or name in job.experts:
            name += "'"
        parts[name] = part

    # The causes of quantiles are means over the levels, so they shift all levels alike.
    by_cause = not job.settings.classes and causes is not None and np.nan_to_num(causes).any()
    names = [f"correction for {cause}" for cause in (*CAUSES, *map(repr, job.context))]
    names[LIMITED] = CAUSES[LIMITED]
    for name, part in zip(names, np.nan_to_num(causes) if by_cause else (), strict=False):
        if part:
            add(name, np.full(len(forecast), part))
    terms = np.array([0 * forecast, *parts.values()])
    rest = forecast - terms.sum(axis=0)
    if (np.abs(rest) > _ROUNDING * np.abs(terms).sum(axis=0)).any():
        add(_remainder(job, forecast, cell("inputs/limits"), by_cause), rest)
    return parts


def _remainder(job: Job, forecast: Floats, limits: Floats | None, by_cause: bool) -> str:
    """The name for what the weights and the known causes leave over."""
    if job.settings.loss.on_votes:
        return "rounding to a vote"
    for name, entry in [("floor", FLOOR), ("cap", CAP)]:
        limit = getattr(job.settings, name) if limits is None else limits.ravel()[entry]
        if len(forecast) == 1 and forecast[0] == limit:
            return name
    if job.settings.quantiles and by_cause:
        return "correction of the shape"
    return "other correction" if by_cause else "correction"


def _describe(summary: dict[str, Any]) -> str:
    components, labels = summary["components"], summary["labels"]
    chosen = [*range(len(components or [0]))]
    if len(chosen) > 5:  # a hub has 23 levels, which fit no terminal
        chosen = [round(place * (len(chosen) - 1) / 4) for place in range(5)]

    def cells(value: Any) -> list[str]:
        values = [value[place] for place in chosen] if isinstance(value, list) else [value]
        return ["" if each is None else figure(each) for each in values]

    def heads(word: str) -> list[str]:
        return [f"{word} {components[place]}" for place in chosen] if components else [word]

    parts, blank = dict(summary["parts"]), [""] * len(chosen)
    rows, asleep = [["", "weight", *heads("value"), *heads("part"), ""]], []
    for name, each in sorted(summary["experts"].items(), key=lambda e: -abs(e[1]["weight"] or 0)):
        if each["value"] is None:
            asleep.append(printable(name))
            continue
        weight = "" if each["weight"] is None else f"{each['weight']:.1%}"
        part = cells(parts.pop(name)) if name in parts else blank
        rows.append([name, weight, *cells(each["value"]), *part, ""])
    for name, part in [*parts.items(), ("forecast", summary["forecast"])]:
        rows.append([name, "", *blank, *cells(part), ""])
    where = [
        f"{word} {printable(text)}"
        for word, text in [
            ("of", spell_series(summary["series"])),
            ("for", summary["time"]),
            ("issued", summary["issued"]),
        ]
        if text
    ]
    outcome = summary["outcome"]
    outcome = figure(outcome) if isinstance(outcome, float) else outcome or "not known"
    facts = {
        "Votes": labels and ", ".join(f"{1 - n} is {label!r}" for n, label in enumerate(labels)),
        "Intervals": ", ".join(f"{n} {figure(end)}" for n, end in summary["intervals"].items()),
        "Asleep": ", ".join(asleep),
        "Outcome": printable(outcome),
    }
    notes = [f"{label + ':':<12}{text}" for label, text in facts.items() if text]
    for doubt in summary["doubts"]:
        label = "Set aside:" if doubt["set_aside"] else "Doubted:"
        what = "the outcome" if doubt["name"] is None else f"the {doubt['of']} {doubt['name']!r}"
        notes.append(f"{label:<12}{what} {doubt['reason']}")
    return "\n".join([" ".join(["The forecast", *where]) + ":", "", *columns(rows), "", *notes])
