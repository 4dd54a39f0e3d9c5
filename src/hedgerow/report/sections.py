"""What the page shows, in order: for each topic a heading, how to read it, and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes

from hedgerow._engine.rows import CAUSES
from hedgerow._job.codes import run_starts
from hedgerow._scores.totals import COMBINED
from hedgerow.report.breakdowns import Breakdown, breakdowns_of
from hedgerow.report.detail_figures import (
    draw_breakdown,
    draw_context_effect,
    draw_effects,
    draw_loss_over_time,
    draw_point_calibration,
    draw_quantile_calibration,
    effect_sizes,
)
from hedgerow.report.expert_figures import draw_awake, draw_weights
from hedgerow.report.forecast_figures import draw_forecast, typical_series
from hedgerow.report.score_figures import draw_ranking, draw_regret, draw_series
from hedgerow.report.verdict import Verdict
from hedgerow.report.view import View, slices
from hedgerow.report.words import percent

_CLOSE_UP = 150
_FEWEST_TO_AVERAGE = 200
_CONTEXT_DRAWN = 6


class Drawing(Protocol):
    def __call__(self, ax: Axes, view: View) -> None: ...


@dataclass(frozen=True)
class Section:
    anchor: str
    heading: str
    guide: str
    drawings: Sequence[Drawing] = ()
    breakdowns: Sequence[Breakdown] = ()


def sections_of(view: View, verdict: Verdict) -> list[Section]:
    scored = verdict.best is not None
    sections = [
        _ranking(view) if scored else None,
        _forecast(view, verdict),
        _over_time(view),
        _breakdowns(view),
        _calibration(view),
        _weights(view),
        _corrections(view),
        _regret(view) if view.summary["regret"] is not None else None,
        _awake(view),
        _series(view, verdict) if scored else None,
    ]
    return [section for section in sections if section]


def _ranking(view: View) -> Section:
    noun = view.row_noun
    guide = (
        f"Each expert is compared with the combination on the {noun}s that it answered, so "
        f"sitting out hard {noun}s earns nothing. Orange bars beat the combination."
    )
    if view.by_series:
        guide += " Differences are taken within each series, so the largest does not decide."
    return Section("ranking", "Ranking", guide, [draw_ranking])


def _forecast(view: View, verdict: Verdict) -> Section:
    heading, guide = {
        "values": ("Forecast and outcome", "Each forecast was made before its outcome was known."),
        "probabilities": (
            "Forecast and outcome",
            "Probabilities can be taken at their word where the dots lie on the dashed line: "
            "what was given 30% then happened three times in ten.",
        ),
        "votes": ("Votes and outcomes", "How often the combined vote was wrong, for each outcome."),
        "wealth": ("Wealth", "The portfolio is rebalanced in every row, without trading costs."),
        "losses": ("Loss", "What the rule paid, beside the best and worst expert of each period."),
    }[view.kind]
    if view.kind != "values":
        return Section("forecast", heading, guide, [draw_forecast])
    series = typical_series(view, verdict.series) if verdict.series else None
    drawings: list[Drawing] = [partial(draw_forecast, series=series)]
    if view.is_panel:
        guide += " This is a typical series."
    if np.count_nonzero(np.diff(view.times[view.rows_of(series)])) > 2 * _CLOSE_UP:
        guide += " Errors are hard to see from afar, so a close-up follows."
        drawings.append(partial(draw_forecast, series=series, last=_CLOSE_UP))
    if view.resumed and len(view.times) > view.summary["rows"]:
        guide += " The figures include the earlier rows that the state remembers."
    return Section("forecast", heading, guide, drawings)


def _scored_times(view: View) -> int:
    if view.history is None:
        return 0
    times = view.times[view.order[~np.isnan(view.history.losses[view.order, COMBINED])]]
    return int(np.count_nonzero(run_starts(times)))


def _over_time(view: View) -> Section | None:
    if _scored_times(view) < 2:
        return None
    guide = "Whether the gain is steady, and still there at the end. Lower is better."
    if view.resumed:
        guide += " It includes the earlier rows that the state remembers."
    drawings: list[Drawing] = [draw_loss_over_time]
    # A ratio of single rows' losses is mostly noise.
    if (
        view.history
        and len(view.order) >= _FEWEST_TO_AVERAGE
        and view.history.totals.mean.sum() > 0
    ):
        drawings.append(partial(draw_loss_over_time, relative=True))
    return Section("recent", "Loss over time", guide, drawings)


def _breakdowns(view: View) -> Section | None:
    if not (found := breakdowns_of(view)):
        return None
    guide = "Where the gain comes from. Lower is better."
    if found[0].name == "position":
        guide += " A position is a row's place in its block, from 0."
    if view.by_series:
        guide += " Each series' losses are divided by their usual size, then added up."
    if view.resumed:
        guide += " It includes the earlier rows that the state remembers."
    drawings = [partial(draw_breakdown, breakdown=each) for each in found]
    return Section("breakdowns", "Breakdowns", guide, drawings, found)


def _calibration(view: View) -> Section | None:
    if view.kind != "values" or view.history is None or _scored_times(view) < 2:
        return None
    settings = view.history.run.job.settings
    if settings.quantiles or settings.ends:
        guide = (
            "Quantiles can be taken at their word where the dots lie on the dashed line. A flatter "
            "curve means that the intervals are too narrow."
        )
        return Section("calibration", "Calibration", guide, [draw_quantile_calibration])
    if view.is_panel or _scored_times(view) < _FEWEST_TO_AVERAGE:
        return None
    guide = "Above zero, forecasts of that size were too high on average; below it, too low."
    return Section("calibration", "Calibration", guide, [draw_point_calibration])


def _corrections(view: View) -> Section | None:
    if not (sizes := effect_sizes(view)).any():
        return None
    guide = f"What {view.summary['rule_name']} added to the weighted experts, by cause."
    drawings: list[Drawing] = [draw_effects]
    if len(context := sizes[len(CAUSES) :]):
        guide += (
            " Context columns are green, and the strongest are drawn by their values. They show "
            "what the experts missed, and columns that move together share their effect."
        )
        strongest = np.argsort(-context, kind="stable")[:_CONTEXT_DRAWN]
        drawings += [partial(draw_context_effect, column=int(c)) for c in strongest if context[c]]
    heading = "Corrections and context" if len(context) else "Corrections"
    return Section("corrections", heading, guide, drawings)


def _weights(view: View) -> Section:
    guide = "How much each expert counted. An expert that is asleep has no weight."
    if view.weights is None:
        guide = "The weights of each row were not kept (keep_weights=False), so these are the last."
    if view.corrected:
        guide += f" {view.summary['rule_name']} may add a correction to the weighted forecast."
    return Section("weights", "Weights", guide, [draw_weights])


def _regret(view: View) -> Section:
    guide = (
        "Below zero, the combination is ahead of every expert. A curve that levels off is keeping "
        "pace with the best one; a curve that keeps climbing is not."
    )
    if view.has_sleepers:
        guide += f" Each expert counts only on the {view.row_noun}s it answered, from zero."
    if view.summary["bound"] is not None:
        guide += (
            " The bound is a proof that allows for the worst case, and is often far from tight."
        )
    return Section("regret", "Regret", guide, [draw_regret])


def _awake(view: View) -> Section:
    rows, width = view.order, len(view.experts)
    asleep = sum(np.isnan(view.values(rows[part])).sum() for part in slices(len(rows), width))
    if not asleep:
        return Section("awake", "Who was awake", f"Every expert answered every {view.row_noun}.")
    share = percent(asleep / (len(rows) * width))
    guide = f"An empty cell is an expert asleep, and {share} of the cells were empty."
    return Section("awake", "Who was awake", guide, [draw_awake])


def _series(view: View, verdict: Verdict) -> Section | None:
    if verdict.series is None:
        return None
    guide = f"Series differ in size, so each is measured against its experts' {view.plain_name}."
    drawings: list[Drawing] = [draw_series]
    if view.kind == "values" and len(ranked := verdict.series.ranked) > 1:
        guide += " The best and the worst are drawn below."
        drawings += [partial(draw_forecast, series=ranked[end].index) for end in (0, -1)]
    return Section("series", "Best and worst series", guide, drawings)
