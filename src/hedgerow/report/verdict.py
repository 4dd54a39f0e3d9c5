"""How a run went, in plain words that claim no more than its numbers show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgerow.report.standings import Entry, Standings, rank_experts, rank_series
from hedgerow.report.view import View
from hedgerow.report.words import count, number, percent, printable

Tone = Literal["ahead", "behind", "neutral"]

_FEW_ROWS = 30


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
    """The best of the experts that answered regularly."""


def judge(view: View) -> Verdict:
    ranking, series = rank_experts(view), rank_series(view) if view.is_panel else None
    experts = {e.index: e for e in ranking.ranked + ranking.unranked if e.role == "expert"}
    best = None if view.totals.best_expert is None else experts[view.totals.best_expert]
    tone: Tone = "neutral"
    headline = "There is nothing to score yet."
    findings = ["No row of this run has both a forecast and an outcome."]
    if best is not None:
        mean = next((entry for entry in ranking.ranked if entry.role == "benchmark"), None)
        tone, headline = _headline(view, ranking, best)
        findings = [
            _against_best(view, best, ranking.relative),
            _against_benchmarks(ranking) if mean else "",
            _against_sleepers(view, ranking),
            _across_series(series) if series else "",
            _coverage(view),
        ]
    findings += [_regret(view), _scope(view)]
    return Verdict(tone, headline, _subject(view), [*filter(None, findings)], ranking, series, best)


def loss_name(view: View) -> str:
    return f"{printable(view.summary['loss'])} loss" if view.kind != "losses" else "loss"


def _subject(view: View) -> str:
    summary = view.summary
    series = f" of {len(view.series):,} series" if view.is_panel else ""
    return (
        f"{summary['rule_name']} over {count(len(view.experts), 'expert')}, "
        f"on {count(summary['rows'], view.row_noun)}{series}"
    )


def _headline(view: View, ranking: Standings, best: Entry) -> tuple[Tone, str]:
    ahead = [entry for entry in ranking.ranked if entry.excess < 0]
    plain = [entry.name for entry in ahead if entry.role == "benchmark"]
    rival = "its only expert" if len(view.experts) == 1 else "the best expert"
    if best.excess < 0:
        also = f" and to the {plain[0]}" if plain else ""
        return "behind", f"The combination lost to {rival}{also}."
    result = "matched" if best.excess == 0 else "beat"
    if plain:
        return "behind", f"The combination {result} {rival}, but lost to the {plain[0]}."
    if not all(entry.excess > 0 for entry in ranking.ranked if entry.role == "expert"):
        regular = "the best regular expert" if ahead else rival
        return "neutral", f"The combination {result} {regular}."
    everyone = len(view.experts) > 1 and not ranking.unranked
    return "ahead", f"The combination beat {'every expert' if everyone else rival}."


def _compared(rival: Entry, relative: bool) -> str:
    """The combination's loss as against a rival's: "3.1% below"."""
    if rival.excess == 0:
        return "the same as"
    gap, side = abs(rival.loss - rival.reference), "below" if rival.excess > 0 else "above"
    return f"{percent(gap / rival.loss) if relative and rival.loss else number(gap)} {side}"


def _against_best(view: View, best: Entry, relative: bool) -> str:
    totals, name = view.totals, printable(best.name)
    scored = int(totals.rows.sum())
    overall = (
        f"Its mean {loss_name(view)} over {count(scored, view.row_noun)} was "
        f"{number(totals.average(totals.combined))}"
    )
    if best.rows == scored:
        return (
            f"{overall}, {_compared(best, relative)} that of {name} ({number(best.loss)}), "
            "the best expert in hindsight."
        )
    return (
        f"{overall}. Of the experts that answered most often, {name} did best in hindsight. On the "
        f"{count(best.rows, view.row_noun)} it answered, the combination scored "
        f"{number(best.reference)}, {_compared(best, relative)} its {number(best.loss)}."
    )


def _against_benchmarks(ranking: Standings) -> str:
    benchmarks = [entry for entry in ranking.ranked if entry.role == "benchmark"]
    parts = [
        f"{_compared(entry, ranking.relative)} that of the experts' {entry.name} "
        f"({number(entry.loss)})"
        for entry in sorted(benchmarks, key=lambda entry: entry.index)
    ]
    return f"Its loss was {' and '.join(parts)}."


def _against_sleepers(view: View, ranking: Standings) -> str:
    scored, noun = view.totals.rows.sum(), view.row_noun
    sleepers = [e for e in ranking.ranked if e.role == "expert" and e.rows < scored]
    ahead = [entry for entry in sleepers if entry.excess < 0]
    sentences = []
    if sleepers:
        sentences.append(
            f"{count(len(sleepers), 'expert')} sat out some {noun}s. Compared only on the {noun}s "
            f"they answered, {f'{len(ahead):,}' if ahead else 'none'} did better than the "
            "combination."
        )
    if ranking.unranked:
        sentences.append(f"{count(len(ranking.unranked), 'expert')} answered too rarely to rank.")
    return " ".join(sentences)


def _across_series(series: Standings) -> str:
    excess = np.array([entry.excess for entry in series.ranked])
    short = f" ({len(series.unranked):,} more are too short to tell)" if series.unranked else ""
    return (
        f"It did better than the plain mean in {(excess < 0).sum():,} of {len(excess):,} series, "
        f"and worse in {(excess > 0).sum():,}{short}."
    )


def _coverage(view: View) -> str:
    scores = view.summary.get("other_scores", {})
    levels = [band.label.partition("%")[0] for band in reversed(view.bands)]
    parts = [
        f"the {level}% interval held {scores[f'coverage-{level}']:.1%}"
        for level in levels
        if scores.get(f"coverage-{level}") is not None
    ]
    return f"Of the outcomes, {', '.join(parts)}." if parts else ""


def _regret(view: View) -> str:
    regret, bound, rule = (view.summary[key] for key in ("regret", "bound", "rule_name"))
    if regret is None:
        return ""
    where = " in the worst series" if view.is_panel else ""
    since = " since the job began" if view.resumed else ""
    found = f"Regret{where}, the total loss beyond the best expert's{since}, is {number(regret)}."
    if bound is None:
        return f"{found} There is no bound: nothing is proven for {rule} with these settings."
    return f"{found} {rule} guarantees at most {number(bound)} on this run."


def _scope(view: View) -> str:
    scored, sentences = int(view.totals.rows.sum()), []
    if view.resumed:
        sentences.append(
            "This run resumed a saved state: scores cover only the rows that it sent or settled."
        )
    if 0 < scored < _FEW_ROWS:
        sentences.append(f"With only {count(scored, view.row_noun)} scored, much of this is luck.")
    return " ".join(sentences)
