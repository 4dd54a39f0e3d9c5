"""How a saved job stands, read from its state file."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._engine.loop import ISSUE
from hedgerow._engine.schedule import Schedule
from hedgerow._engine.source import Source
from hedgerow._health.history import History, history_of_job
from hedgerow._health.monitors import standing_alerts
from hedgerow._health.performance import Settled
from hedgerow._health.rows import ensemble_at
from hedgerow._job.job import Job
from hedgerow._job.ledger import column
from hedgerow._job.settings import settings_to_plain
from hedgerow._job.storage import load_job
from hedgerow._scores.timing import timing_sentence
from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.names import OUTPUT
from hedgerow._util.plurals import counted
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss, as_loss
from hedgerow.report.summary import as_json, columns, describe_alerts, figure, printable

_PERIODS_SCORED, _EXPERTS_PRINTED = 28, 20
_SETTINGS_PRINTED = ("level", "floor", "cap", "context", "window", "timezone", "hub")


@dataclass(frozen=True, repr=False)
class Status:
    """How a saved job stands. Print it, or read `alerts` and `summary`.

    >>> import polars as pl
    >>> import hedgerow as hr
    >>> rows = {"time": [1, 2], "y": [10, 11], "a": [9, 10], "b": [12, 13]}
    >>> hr.combine(pl.DataFrame(rows)).save("job.state")
    >>> hr.status("job.state").summary["latest_outcome"]
    '2'
    """

    alerts: list[Alert]
    """The alerts that stand now: those of the monitors, not those about one run's input."""
    summary: dict[str, Any]
    """The facts that printing words, as JSON data. An ensemble has those of each job in "jobs"."""

    def __repr__(self) -> str:
        if "jobs" not in (summary := self.summary):
            return _describe(summary, summary["state"])
        head = f"{summary['state']}: the ensemble {summary['model_id']}, at {summary['round']}."
        jobs = (_describe(job, name) for name, job in summary["jobs"].items())
        return "\n\n".join([printable(head), *jobs])


def status(state: PathLike, *, loss: BaseLoss | None = None) -> Status:
    """Read how a saved job stands. It changes nothing, and does not wait for a running job.

    Args:
        state: The file that `save` or `--state` wrote.
        loss: Your own `Loss`, if the job uses one. Without it, absolute errors are shown.

    >>> import polars as pl
    >>> import hedgerow as hr
    >>> rows = {"time": [1, 2, 3], "y": [10, 11, None], "a": [9, 10, 11], "b": [12, 13, 14]}
    >>> hr.combine(pl.DataFrame(rows)).save("job.state")
    >>> now = hr.status("job.state")
    >>> now.summary["open_forecasts"], now.alerts
    (1, [])
    """
    if not isinstance(state, str) and not hasattr(state, "__fspath__"):
        raise HedgerowError(f"status takes the path of a state file, not a {type(state).__name__}.")
    if (ensemble := ensemble_at(state)) is None:
        return _status_of(load_job(state, loss, learned=loss is not None), state, loss)
    jobs = {name: _status_of(job, state) for name, job in ensemble.jobs.items()}
    alerts = [
        replace(alert, message=f"{name}: {alert.message}")
        for name, each in jobs.items()
        for alert in each.alerts
    ]
    summary = {"state": str(state), "model_id": ensemble.model_id, "round": ensemble.round}
    summaries = {name: each.summary for name, each in jobs.items()}
    return Status(alerts, summary | {"jobs": summaries, "alerts": [a.as_dict() for a in alerts]})


def _status_of(job: Job, state: PathLike, loss: BaseLoss | None = None) -> Status:
    settings, history = job.settings, history_of_job(job)
    has_loss = settings.loss.functions is None or settings.loss is loss
    alerts = standing_alerts(history, has_loss=has_loss)
    weights = _latest_weights(history)
    if weights is None and has_loss and job.series and job.experts:
        weights = _learned_weights(job if job.memories else load_job(state))
    experts = {
        name: {
            "weight": None if weights is None else weights[index],
            "retired": name in job.ignored,
        }
        | dict.fromkeys(["loss", "rows", "combined", "last_delivered"])
        for index, name in enumerate(job.experts)
    }
    summary: dict[str, Any] = {
        "state": str(state),
        "saved": datetime.fromtimestamp(Path(state).stat().st_mtime, UTC).isoformat(" ", "seconds"),
        "rule_name": settings.rule.name,
        "settings": settings_to_plain(settings) | {"rule": repr(settings.rule)},
        "timing": timing_sentence(settings, job.clock, job.ledger.get("offset")),
        "series": len(job.series),
        "open_forecasts": int(
            ((column(job.ledger, "ticket") >= 0) & np.isnan(column(job.ledger, "outcome"))).sum()
        ),
        **dict.fromkeys(["latest_forecast", "latest_outcome", "oldest_open", "recent"]),
        "experts": experts,
        "alerts": [alert.as_dict() for alert in alerts],
    }
    if history:
        summary |= _progress(history)
        summary["recent"] = _recent(history, has_loss, experts)
        for each, time in zip(experts.values(), _last_delivered(history), strict=True):
            each["last_delivered"] = time
    return Status(alerts, as_json(summary))


def _progress(history: History) -> dict[str, str | None]:
    def extreme(rows: np.ndarray, choose: Any) -> str | None:
        places = np.flatnonzero(rows)
        return history.when(places[choose(history.time[places])]) if len(places) else None

    waiting = np.isnan(history.outcome)
    return {
        "latest_forecast": history.when(int(history.time.argmax())),
        "latest_outcome": extreme(~waiting, np.argmax),
        "oldest_open": extreme(waiting, np.argmin),
    }


def _last_delivered(history: History) -> list[str | None]:
    rows = np.union1d(history.rows_of(history.sample()), history.latest)
    rows = rows[np.argsort(history.time[rows], kind="stable")][::-1]
    given = ~np.isnan(history.take("values", rows)).all(axis=1)
    latest = zip(rows[given.argmax(axis=0)], given.any(axis=0), strict=True)
    return [history.when(row) if found else None for row, found in latest]


def _latest_weights(history: History | None) -> Floats | None:
    """The mean of the weights that were played in the latest period."""
    weights = history.take("weights", np.flatnonzero(history.age == 0)) if history else None
    if weights is None or not (kept := ~np.isnan(weights).all(axis=1)).any():
        return None
    return np.asarray(np.nan_to_num(weights[kept]).mean(axis=0))


def _learned_weights(job: Job) -> Floats:
    """What experts who all agree would get, for a job that remembers no weights."""
    count, width = len(job.series), job.settings.widths["forecast"]
    values = np.full((count, width, len(job.experts)), 1 / width)
    if not (retired := np.isin(job.experts, job.ignored)).all():
        values[..., retired] = np.nan
    weights, memory = np.empty((count, len(job.experts))), job.memories["forecast"]
    memory.grow(tickets=1)
    series = np.arange(count, dtype=np.int32)
    schedule = Schedule.of(ISSUE, series, np.zeros(count))
    memory.run(schedule, source=Source(values), series_of_row=series, weights=weights)
    return np.asarray(weights.mean(axis=0))


def _recent(history: History, has_loss: bool, experts: dict[str, Any]) -> dict[str, Any] | None:
    """The combination's recent scores. Each expert's are added to `experts`."""
    settled, setup = Settled.of(history, _PERIODS_SCORED), history.job.setup
    if not len(settled.rows):
        return None
    setup = setup if has_loss else replace(setup, loss=as_loss("absolute"))
    totals, outcome = settled.totals(setup), history.outcome[settled.rows]
    scores = totals.by_expert(totals.experts), totals.by_expert(totals.alongside)
    for each, loss, combined, rows in zip(
        experts.values(), *scores, totals.expert_rows.sum(axis=0), strict=True
    ):
        each.update(loss=loss, rows=round(rows), combined=combined)
    return {
        "loss": str(setup.loss),
        "since": history.when(settled.first_row(_PERIODS_SCORED)),
        "rows": round(totals.rows.sum()),
        "series": len(history.sample()),
        "sampled": len(history.sample()) < len(history.starts),
        "combined": totals.average(totals.combined),
        "mean": totals.average(totals.mean),
        "median": totals.average(totals.median),
        "coverage": {
            f"{level:g}": ((low <= outcome) & (outcome <= high))[given].mean()
            for level, low, high in settled.intervals()
            if (given := ~np.isnan(low + high)).any()
        },
    }


def _describe(summary: dict[str, Any], title: str) -> str:
    settings, recent, experts = summary["settings"], summary["recent"], summary["experts"]
    head = (
        f"{printable(title)}: {summary['rule_name']} over "
        f"{counted(len(experts), 'expert')} and {summary['series']:,} series, with "
        f"{printable(settings['loss'])} loss.\n"
    )
    given = {name: settings[name] for name in _SETTINGS_PRINTED if settings[name] not in (None, [])}
    oldest, coverage = summary["oldest_open"], recent["coverage"] if recent else {}
    facts = {
        "Saved": summary["saved"],
        "Timing": summary["timing"],
        "Settings": ", ".join(f"{name}={value!r}" for name, value in given.items()),
        "Latest forecast": summary["latest_forecast"],
        "Latest outcome": summary["latest_outcome"]
        or (summary["latest_forecast"] and "none in the window"),
        "Open forecasts": f"{summary['open_forecasts']:,}"
        + (f", the oldest for {oldest}" if oldest else ""),
        "Recent coverage": ", ".join(
            f"{share:.1%} at {level}%"
            for level, share in coverage.items()
            if len(coverage) < 5 or level in ("50", "80", "95")
        ),
    }
    lines = [head, *(f"{label + ':':<17}{text}" for label, text in facts.items() if text), ""]
    if recent:
        sample = f" of a sample of {recent['series']:,} series" if recent["sampled"] else ""
        lines.append(
            f"Mean {printable(recent['loss'])} loss over {counted(recent['rows'], 'row')}{sample}, "
            f"from {recent['since']} on:"
        )
    alerts = describe_alerts(summary["alerts"]).rstrip() or "No alert stands."
    return "\n".join([*lines, *_table(summary), "", alerts])


def _table(summary: dict[str, Any]) -> list[str]:
    recent = summary["recent"]
    rows = [["", "loss" if recent else "", "weight", ""]]
    names = {"combined": OUTPUT, "mean": "plain mean", "median": "median"} if recent else {}
    rows += [[name, figure(recent[key]), "", ""] for key, name in names.items()]
    ranked = sorted(summary["experts"].items(), key=lambda each: -abs(each[1]["weight"] or 0))
    for name, each in ranked[:_EXPERTS_PRINTED]:
        remarks = ["retired"] if each["retired"] else []
        if each["rows"] and each["rows"] < recent["rows"]:
            remarks.append(
                f"on {counted(each['rows'], 'row')} ({OUTPUT}: {figure(each['combined'])})"
            )
        if (last := each["last_delivered"]) != summary["latest_forecast"]:
            remarks.append(f"last delivered for {last}" if last else "nothing in the window")
        weight = "" if each["weight"] is None else f"{each['weight']:.0%}"
        rows.append(
            [name, figure(each["loss"]) if each["rows"] else "", weight, ", ".join(remarks)]
        )
    more = len(ranked) - _EXPERTS_PRINTED
    return columns(rows) + [f"  ... and {more:,} lighter ones, with --json"] * (more > 0)
