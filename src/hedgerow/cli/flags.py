"""Every flag, and how its text becomes the library's argument of the same name.

A flag that is left out stays None, so that a resumed job takes its saved value.
"""

import csv
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from typing import Any


def _items(text: str) -> list[str]:
    """Split at commas, except within double quotes."""
    (row,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [item.strip() for item in row if item.strip()]


def _span(text: str) -> int | str:
    """A count of steps, or else the text of a duration."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number") from None


def _limit(text: str) -> float | str:
    """A number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


def _levels(text: str) -> list[float]:
    return [_number(level) for item in _items(text) for level in item.replace("%", "").split()]


def _prior(text: str) -> list[float] | dict[str, float]:
    pairs = [item.rpartition("=") for item in _items(text)]
    if all(name for name, _, _ in pairs):
        return {name.strip(): _number(weight) for name, _, weight in pairs}
    return [_number(item) for item in _items(text)]


def _value(metavar: str, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


def _columns(text: str) -> dict[str, Any]:
    return _value("COLS", text, type=_items, action="extend")


def _length(text: str) -> dict[str, Any]:
    return _value("N|DURATION", text, type=_span)


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "default": None, "help": text}


_FLAGS = {
    "file": _value("FILE", "CSV, xlsx, Parquet or Arrow, gzipped or not; - is standard input"),
    "--output": _value("FILE", ".csv, .tsv, .csv.gz, .parquet, .arrow or .xlsx; - is stdout"),
    "--weights": _value("FILE", "write each row's weights"),
    "--evaluate": _value("FILE", "write a table of scores: MAE, RMSE, bias, loss and coverage"),
    "--by": _columns("break --evaluate down by series, position, horizon, month or any column"),
    "--report": _value("FILE.html", "write a self-contained page"),
    "--json": _switch("print the summary as JSON"),
    "--target": _value("COL", "the outcome (y)"),
    "--experts": _columns("the experts, as A,B (all other numeric columns)"),
    "--exclude": _value(
        "NAMES", "experts to leave out, as A,B or 'old-*'", type=_items, action="extend"
    ),
    "--context": _columns("what is known when a row is issued, as temperature,holiday"),
    "--floor": _value("X|COL", "the least that a forecast may be", type=_limit),
    "--cap": _value("X|COL", "the most that a forecast may be", type=_limit),
    "--timezone": _value("ZONE", "whose midnight ends a day, as Europe/Paris (the times' own)"),
    "--retract": _value("FILE", "the series and times whose outcomes are withdrawn"),
    "--strict": _switch("write everything, then exit with 3 if there was an alert"),
    "--time": _columns("a row's time; '' for file order (time, ds or the column of dates)"),
    "--series": _columns("what tells series apart (series or unique_id)"),
    "--pool": _columns("groups of series that learn together (all)"),
    "--truth": _value(
        "FILE", "one or more tables that hold the outcomes", nargs="+", action="extend"
    ),
    "--block": _length("steps forecast together, as 24 or 1d (1)"),
    "--delay": _length("earlier blocks whose outcomes are still unknown then (0)"),
    "--issued": _value("COL", "when each forecast was made (cutoff)"),
    "--known": _value("COL|DURATION", "when each outcome became known (at its time)", type=_span),
    "--rule": _value("RULE", "as mlpoly or hedge:eta=0.5; see `hedgerow rules` (auto)"),
    "--loss": _value(
        "LOSS", "square, absolute, percentage, pinball:quantile=0.9, log, brier, zero_one (square)"
    ),
    "--level": _value("PERCENTS", "add intervals, as 80,95", type=_levels, action="extend"),
    "--discount": _value("X", "the share of its past that a rule keeps a round (1)", type=_number),
    "--prior": _value("WEIGHTS", "starting weights, as 2,1 or gam=2,xgb=1 (equal)", type=_prior),
    "--gradient": {
        "action": BooleanOptionalAction,
        "help": "compete with the best mix, or only with the best expert",
    },
    "--seed": _value("N", "draw votes from the weights, not by majority", type=int),
    "--threads": _value("N", "how many to use (one for each processor)", type=int),
    "--switches": _value("N", "how often the best sequence of experts may switch (10)", type=int),
    "--leave-out": {
        "action": BooleanOptionalAction,
        "help": "run the first rule again without each expert (as many as ten seconds allow)",
    },
    "--losses": _switch("FILE holds losses, not forecasts") | {"dest": "bare"},
    "--state": _value("FILE", "go on from this state if it exists, and save it afterwards"),
    "--window": _length("how far back the state remembers rows"),
    "--reissue": _switch("forecast an open row again if its experts' values changed"),
    "--encoding": _value("NAME", "as cp1252 or utf-16 (UTF-8)"),
    "--missing": _value("TEXT", "a further marker of an empty cell, as -200", action="append"),
    "--decimal": _value(".|,", "the decimal mark, if the file cannot tell"),
    "--sheet": _value("NAME", "the sheet of a workbook (the first with a table)"),
    "--time-format": _value("FORMAT", "as %%d/%%m/%%Y, if the file cannot tell"),
}
# What the commands act on themselves. Every other flag goes to the library as it is.
_OWN = {"command", "file", "output", "weights", "report", "json", "target", "truth", "state"}
_OWN |= {"encoding", "missing", "decimal", "sheet", "retract", "strict", "evaluate", "by"}


def add_flags(
    parser: ArgumentParser, groups: Mapping[str, str], **changes: Mapping[str, Any]
) -> None:
    """Add flags under their headings. `changes` adapts a flag, by name, to this command."""
    for heading, names in groups.items():
        group = parser.add_argument_group(heading)
        for name in names.split():
            spellings = ["-o", name] if name == "--output" else [name]
            group.add_argument(*spellings, **{**_FLAGS[name], **changes.get(name.lstrip("-"), {})})


def library_options(flags: Namespace) -> dict[str, Any]:
    """The flags that were given, as keywords of `combine`, `allocate` or `compare`."""
    given = {name: value for name, value in vars(flags).items() if value is not None}
    return {name: value for name, value in given.items() if name not in _OWN}
