"""How a run went, in plain words that claim no more than its numbers show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow._scores.significance import SIGNIFICANT
from hedgerow._scores.totals import EXPERTS, MEAN, MEDIAN
from hedgerow._util.plurals import counted
from hedgerow.report.standings import Entry, Standings, rank_experts, rank_series
from hedgerow.report.summary import luck, printable, regret_rival
from hedgerow.report.view import View
from hedgerow.report.words import number, percent

Tone = Literal["ahead", "behind", "neutral"]

_FEW_ROWS = 20
_NARROW = 0.01
# Each test reads every row, so only the combination's nearest rivals get one.
_RIVALS_TESTED = 20


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    subject: str
    """What was run, on what."""
    findings: list[str]
    ranking: Standings
    series: Standings | None
    best: Entry | None
    """The expert to beat; None if nothing was scored."""


def judge(view: View) -> Verdict:
    ranking, series = rank_experts(view), rank_series(view) if view.is_panel else None
    best, scored = _best_expert(view, ranking), view.scored_rows
    tone: Tone = "neutral"
    headline = "There is nothing to score yet."
    findings = ["No row of this run has both a forecast and an outcome."]
    if best is not None:
        tone, outcome = _outcome(view, ranking, best)
        headline = f"The combination {outcome}."
        if scored < _FEW_ROWS:
            rows = counted(scored, view.row_noun)
            tone, headline = "neutral", f"Too early to tell: on {rows}, the combination {outcome}."
        findings = [
            _against_best(view, best, ranking.relative),
            _against_benchmarks(view, ranking),
            _against_luck(view, ranking, best),
            _against_sleepers(view, ranking),
            _across_series(view, series) if series else "",
            _coverage(view),
        ]
    findings.append(_regret(view))
    if any(alert["kind"] == "too_good" for alert in view.summary["alerts"]):
        tone, headline = "neutral", "The gain is probably too good to be true: check the timing."
    if view.resumed:
        findings.append("This run resumed a state: scores cover only the rows it sent or settled.")
        if view.summary["regret"] is not None:
            tone, headline = _since_the_start(view)
            headline += _in_this_run(view, best)
    return Verdict(tone, headline, _subject(view), [*filter(None, findings)], ranking, series, best)


def loss_name(view: View) -> str:
    return f"{printable(view.summary['loss'])} loss" if view.kind != "losses" else "loss"


def _subject(view: View) -> str:
    summary = view.summary
    series = f" of {len(view.series):,} series" if view.is_panel else ""
    return (
        f"{summary['rule_name']} over {counted(len(view.experts), 'expert')}, "
        f"on {counted(summary['rows'], view.row_noun)}{series}"
    )


def _best_expert(view: View, ranking: Standings) -> Entry | None:
    """The expert that the printed summary calls the best."""
    experts = (entry for entry in ranking.ranked + ranking.unranked if entry.role == "expert")
    return next((entry for entry in experts if entry.index == view.best), None)


def _p_value(view: View, rival: Entry) -> float:
    if rival.role == "expert":
        return view.gain_on(EXPERTS + rival.index).p_value
    return view.gain_on(MEAN if rival.name == view.plain_name else MEDIAN).p_value


def _is_clear(view: View, rival: Entry) -> bool:
    return _p_value(view, rival) < SIGNIFICANT


def _unclear_lead(view: View, ranking: Standings) -> Entry | None:
    """An expert over whom the combination's lead could be luck."""
    behind = [entry for entry in ranking.ranked if entry.role == "expert" and entry.excess > 0]
    return next((entry for entry in behind[:_RIVALS_TESTED] if not _is_clear(view, entry)), None)


def _outcome(view: View, ranking: Standings, best: Entry) -> tuple[Tone, str]:
    """It "beat" or "lost to" a rival only where the difference is more than luck."""
    ahead = [entry for entry in ranking.ranked if entry.excess < 0]
    plain = [e.name for e in ahead if e.role == "benchmark" and _is_clear(view, e)]
    rival = "its only expert" if len(view.experts) == 1 else "the best expert"
    narrowly = "narrowly " * (ranking.relative and abs(best.excess) < _NARROW)
    if best.excess and not _is_clear(view, best):
        place = f"was {narrowly}{'ahead of' if best.excess > 0 else 'behind'} {rival}"
        if plain:
            return "behind", f"lost to the {plain[0]}, and {place}"
        return "neutral", place + ", but that could be luck" * (view.scored_rows >= _FEW_ROWS)
    if best.excess < 0:
        outcome = f"lost to {rival} and the {plain[0]}" if plain else f"{narrowly}lost to {rival}"
        return "behind", outcome
    result = "matched" if best.excess == 0 else f"{narrowly}beat"
    if plain:
        return "behind", f"{result} {rival}, but lost to the {plain[0]}"
    if any(entry.role == "expert" for entry in ahead):
        return "neutral", f"{result} the best regular expert, but not every part-time one"
    if any(entry.excess == 0 for entry in ranking.ranked if entry.role == "expert"):
        return "neutral", f"matched {rival}"
    everyone = len(view.experts) > 1 and not (ranking.unranked or narrowly)
    everyone = everyone and _unclear_lead(view, ranking) is None
    return "ahead", f"{result} {'every expert' if everyone else rival}"


def _in_this_run(view: View, best: Entry | None) -> str:
    """The tiles below a resumed job's headline are about this run alone."""
    if best is None:
        return ""
    place = "level with" if best.excess == 0 else "ahead of" if best.excess > 0 else "behind"
    return f" On this run's {counted(view.scored_rows, view.row_noun)}, it was {place} the best."


def _expert_name(entry: Entry) -> str:
    return f"expert {entry.name}" if entry.name.isdigit() else printable(entry.name)


def _against_luck(view: View, ranking: Standings, best: Entry) -> str:
    rivals = [(_expert_name(best), best)]
    rivals += [(f"the {e.name}", e) for e in ranking.ranked if e.index == len(view.experts) + 1]
    if best.excess > 0 and _is_clear(view, best) and (other := _unclear_lead(view, ranking)):
        rivals.append((_expert_name(other), other))
    tested = [(name, _p_value(view, rival)) for name, rival in rivals if rival.excess]
    if tested and all(np.isnan(p) for _, p in tested):
        return "Too few times were scored to tell these differences from luck."
    return " ".join(f"Against {name}: {luck(p)}." for name, p in tested)


def _since_the_start(view: View) -> tuple[Tone, str]:
    """A daily run scores too few rows to judge by, but regret covers the job's whole life."""
    regrets = view.final_regrets
    regrets = regrets[~np.isnan(regrets)]
    start, ahead = "Since the job began, the combination", int((regrets < 0).sum())
    if view.is_panel:
        return "neutral", f"{start} leads every expert in {ahead:,} of {len(regrets):,} series."
    if ahead:
        return "ahead", f"{start} leads every expert."
    if regrets[0] == 0:
        return "neutral", f"{start} is level with the best expert."
    return "behind", f"{start} trails the best expert."


def compared(rival: Entry, relative: bool) -> str:
    """The combination's loss as against a rival's: "3.1% below"."""
    if rival.excess == 0:
        return "the same as"
    side = "below" if rival.excess > 0 else "above"
    if relative and rival.excess > -1:
        return f"{percent(abs(rival.excess) / (1 + rival.excess))} {side}"
    return f"{number(abs(rival.loss - rival.reference))} {side}"


def _against_best(view: View, best: Entry, relative: bool) -> str:
    totals, scored = view.totals, view.scored_rows
    name = _expert_name(best)
    if view.by_series:
        own = f", on the {counted(best.rows, 'row')} that it answered" * (best.rows < scored)
        left_out = view.summary["scored_rows"] - scored
        return (
            f"In a typical series, the combination's {loss_name(view)} was "
            f"{compared(best, relative)} that of {name}, the best expert in hindsight{own}."
        ) + (
            f" This leaves out {counted(left_out, 'row')} that came before their series had an "
            "outcome to learn from, or whose series is always 0."
        ) * bool(left_out)
    overall = (
        f"The combination's mean {loss_name(view)} over {counted(scored, view.row_noun)} was "
        f"{number(totals.average(totals.combined))}"
    )
    if best.rows == scored:
        regular = "regular " * view.has_sleepers
        return (
            f"{overall}, {compared(best, relative)} that of {name} ({number(best.loss)}), "
            f"the best {regular}expert in hindsight."
        )
    role = (
        "best regular expert" if 2 * best.rows >= scored else "strongest of the part-time experts"
    )
    return (
        f"{overall}. On the {counted(best.rows, view.row_noun)} answered by {name}, the {role}, "
        f"it was {number(best.reference)}: {compared(best, relative)} that expert's "
        f"{number(best.loss)}."
    )


def _against_benchmarks(view: View, ranking: Standings) -> str:
    benchmarks = [entry for entry in ranking.ranked if entry.role == "benchmark"]
    parts = [
        f"{compared(entry, ranking.relative)} the {entry.name}'s"
        + f" ({number(entry.loss)})" * (not view.by_series)
        for entry in sorted(benchmarks, key=lambda entry: entry.index)
    ]
    return f"Its loss was {' and '.join(parts)}." if parts else ""


def _against_sleepers(view: View, ranking: Standings) -> str:
    scored, noun = view.scored_rows, view.row_noun
    sleepers = [e for e in ranking.ranked if e.role == "expert" and e.rows < scored]
    ahead = [entry for entry in sleepers if entry.excess < 0]
    sentences = []
    if sleepers:
        sentences.append(
            f"{counted(len(sleepers), 'expert')} sat out some {noun}s. Compared only on the "
            f"{noun}s they answered, {len(ahead) or 'none'} did better than the combination."
        )
    if ranking.unranked:
        sentences.append(f"{counted(len(ranking.unranked), 'expert')} answered too rarely to rank.")
    return " ".join(sentences)


def _across_series(view: View, series: Standings) -> str:
    excess = np.array([entry.excess for entry in series.ranked])
    short = f" ({len(series.unranked):,} more are too short to tell)" if series.unranked else ""
    return (
        f"It did better than the {view.plain_name} in {(excess < 0).sum():,} of {len(excess):,} "
        f"series, and worse in {(excess > 0).sum():,}{short}."
    )


def _coverage(view: View) -> str:
    drawn = {band.label for band in view.bands}
    parts = [
        f"the {label} held {share:.1%}"
        for name, share in view.summary.get("other_scores", {}).items()
        if (label := f"{name.removeprefix('coverage-')}% interval") in drawn
    ]
    return f"Of the outcomes, {', '.join(parts)}." if parts else ""


def _regret(view: View) -> str:
    regret, bound, rule = (view.summary[key] for key in ("regret", "bound", "rule_name"))
    if regret is None:
        return ""
    since = " since the job began" if view.resumed else ""
    found = (
        f"Regret is the total loss beyond an expert's, on the {view.row_noun}s that it answered"
        f"{since}. The highest, against {regret_rival(view.summary)}, is {number(regret)}."
    )
    if bound is None:
        return f"{found} There is no bound on it: none is proven for {rule} with these settings."
    return f"{found} {rule} guarantees that it is at most {number(bound)}."
