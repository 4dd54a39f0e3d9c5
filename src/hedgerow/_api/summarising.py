"""The facts behind `Result.summary`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from hedgerow._scores.scored_run import ScoredRun
from hedgerow._scores.scoresheet import Scoresheet
from hedgerow._scores.significance import relative_loss
from hedgerow._scores.timing import timing_sentence
from hedgerow._scores.totals import MEAN, MEDIAN
from hedgerow.report.summary import COUNTS, shares

_ROLES = ("target", "time", "series", "pool", "issued", "known", "context")


def summarise(scored: ScoredRun) -> dict[str, Any]:
    run, settings, sheet, totals = scored.run, scored.settings, scored.sheet, scored.totals
    job, revisions = run.job, getattr(run, "revisions", None)
    return {
        "rule": repr(settings.rule),
        "rule_name": settings.rule.name,
        "loss": str(settings.loss),
        "timing": timing_sentence(settings, job.clock, run.rows.get("offset")),
        "rows": scored.count,
        "scored_rows": int(totals.rows.sum()),
        "series": len(job.series),
        "columns": _columns(scored),
        "experts": list(job.experts),
        "left_out": run.batch.left_out,
        "combined": totals.average(totals.combined),
        "mean": totals.average(totals.mean),
        "median": totals.average(totals.median),
        "best_expert": _best_expert(sheet),
        "relative": _relative(sheet),
        "gains": _gains(sheet),
        "set_aside": _set_aside(sheet),
        "other_scores": scored.other_scores,
        "weights": shares(job.experts, scored.latest_weights),
        **_regret(scored),
        "bound": scored.standing.bound,
        "counts": dict.fromkeys(COUNTS, 0) | run.counts | {"expired": run.expired},
        "revisions": revisions and asdict(revisions),
    }


def _columns(scored: ScoredRun) -> dict[str, list[str]]:
    settings, frame = scored.settings, scored.frame
    if frame is None:
        return {}
    columns = {
        role: list(names) if isinstance(names, tuple) else [names]
        for role in _ROLES
        if (names := getattr(settings, role))
    }
    if settings.hub and (name := frame.find("target")):
        columns["target"] = [*map(str, frame[name].drop_nulls().unique().sort())]
    elif settings.hub and not frame.find(settings.target):
        del columns["target"]
    return columns


def _best_expert(sheet: Scoresheet) -> dict[str, Any] | None:
    totals = sheet.totals
    if (best := totals.best_expert) is None:
        return None
    return {
        "name": sheet.run.job.experts[best],
        "loss": totals.by_expert(totals.experts)[best],
        "rows": int(totals.expert_rows[:, best].sum()),
        "combined": totals.by_expert(totals.alongside)[best],
    }


def _relative(sheet: Scoresheet) -> dict[str, Any] | None:
    """A panel's losses as multiples of the plain mean's in the same series."""
    if not sheet.is_relative or (best := sheet.rival) is None:
        return None
    totals = sheet.compared
    own = (each[:, best] for each in (totals.experts, totals.mean_alongside, totals.expert_rows))
    return {
        "rows": int(totals.rows.sum()),
        "combined": float(relative_loss(totals.combined, totals.mean, totals.rows)),
        "median": float(relative_loss(totals.median, totals.mean, totals.rows)),
        "best_expert": {
            "name": sheet.run.job.experts[best],
            "loss": float(relative_loss(*own)),
            "rows": int(totals.expert_rows[:, best].sum()),
        },
    }


def _gains(sheet: Scoresheet) -> dict[str, Any]:
    if (best := sheet.rival) is None:
        return {}
    name = sheet.run.job.experts[best]
    return {
        "best_expert": {"name": name} | asdict(sheet.gain_on(sheet.losses_of(best))),
        "mean": asdict(sheet.gain_on(sheet.losses[:, MEAN])),
        "median": asdict(sheet.gain_on(sheet.losses[:, MEDIAN])),
    }


def _set_aside(sheet: Scoresheet) -> dict[str, int]:
    """How many values would have been scored if they had not been suspect."""
    settled = ~np.isnan(sheet.column("outcome"))[:, None]
    suspects = {"outcomes": "outcome_marks", "forecasts": "expert_marks"}
    return {
        noun: 0 if (found := sheet.suspects(name)) is None else int((found & settled).sum())
        for noun, name in suspects.items()
    }


def _regret(scored: ScoredRun) -> dict[str, Any]:
    """The highest regret, whom it is against, and the regret against the best expert."""
    regrets, best = scored.standing.regrets, scored.totals.best_expert
    if np.isnan(regrets).all():
        return {"regret": None, "regret_against": None, "regret_to_best": None}
    series, expert = np.unravel_index(np.nanargmax(regrets), regrets.shape)
    name = scored.series[series] if len(regrets) > 1 else None
    return {
        "regret": regrets[series, expert],
        "regret_against": {
            "expert": scored.run.job.experts[expert],
            "series": list(name) if isinstance(name, tuple) else name,
        },
        "regret_to_best": None if best is None else np.fmax.reduce(regrets[:, best]),
    }
