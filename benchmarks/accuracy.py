"""Score `Auto` on a folder of data sets, and show what each of its parts is worth.

    python benchmarks/accuracy.py FOLDER [--baseline accuracy.csv] [--ablation]

Each table of each `*.toml` in FOLDER describes a set: its `file`, `loss`, `block` and `delay`, and
for a hub its `truth`. The baseline file has the columns `set` and `baseline`; without one, the
baseline is this library's ML-Poly. The output is Markdown.
"""

import argparse
import csv
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import hedgerow as hr
from hedgerow.rules.base import Method
from hedgerow.stack import InverseLoss, Member, RobustMean
from hedgerow.tables.files import read_table


@dataclass(frozen=True)
class DataSet:
    table: Any
    options: dict[str, Any]

    def scores(self, rule: Method) -> dict[str, float]:
        return hr.combine(self.table, rule=rule, keep_weights=False, **self.options).scores


def read_sets(folder: Path) -> dict[str, DataSet]:
    """Every set with outcomes that the folder's manifests describe."""
    sets = {}
    for manifest in sorted(folder.glob("*.toml")):
        for name, entry in tomllib.loads(manifest.read_text(encoding="utf-8")).items():
            if entry["loss"] == "log_wealth":
                continue
            table, options = read_table(folder / entry["file"]), {"loss": entry["loss"]}
            # Cutoffs say exactly what was known, which a block and a delay only approximate.
            if "cutoff" not in table.columns:
                options |= {"block": entry["block"], "delay": entry["delay"]}
            if "truth" in entry:
                options["truth"] = read_table(folder / entry["truth"])
            sets[name] = DataSet(table, options)
    return sets


def read_baselines(path: Path) -> dict[str, float]:
    with path.open(encoding="utf-8", newline="") as file:
        return {row["set"]: float(row["baseline"]) for row in csv.DictReader(file)}


def ablations() -> dict[str, Method]:
    """`Auto`, then `Auto` with one thing left out."""
    auto = hr.Auto()
    parts: dict[str, Callable[[Any], bool]] = {
        "the robust mean": lambda part: isinstance(part, RobustMean),
        "inverse losses": lambda part: isinstance(part, InverseLoss),
        "ML-Poly on gradients": lambda part: isinstance(part, Member) and part.gradient,
        "ML-Poly on losses": lambda part: isinstance(part, Member) and not part.gradient,
        "the pool's regression": lambda part: part == auto.corrections[0],
        "the position's regression": lambda part: part == auto.corrections[1],
        "the corrections for blocks": lambda part: part.only == "blocks",
    }
    variants: dict[str, Method] = {"nothing": auto}
    for name, dropped in parts.items():
        members, corrections = (
            tuple(filterfalse(dropped, layer)) for layer in (auto.members, auto.corrections)
        )
        variants[name] = replace(auto, members=members, corrections=corrections)
    members = tuple(replace(member, fallback=False) for member in auto.members)
    variants["the fallback"] = replace(auto, members=members)
    variants["all corrections (`convex=True`)"] = replace(auto, convex=True)
    return variants


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print(f"| {' | '.join(cells)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description="Score Auto on a folder of data sets.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--baseline", type=Path, help="a CSV of each set's baseline loss")
    parser.add_argument("--ablation", action="store_true", help="leave out each part in turn")
    arguments = parser.parse_args()
    sets = read_sets(arguments.folder)
    given = read_baselines(arguments.baseline) if arguments.baseline else {}
    baselines = {
        name: given.get(name) or data.scores(hr.MLPoly())["hedgerow"] for name, data in sets.items()
    }
    main_sets = [name for name in sets if name in given] or list(sets)
    others = [name for name in sets if name not in main_sets]

    rows, ratios = [], {}
    for name in main_sets + others:
        scores = sets[name].scores(hr.Auto())
        loss = scores["hedgerow"]
        ratios[name] = loss / baselines[name]
        figures = [f"{loss:.6g}", f"{ratios[name]:.3f}", f"{loss / scores['mean']:.3f}"]
        rows.append([name, sets[name].options["loss"], *figures])
    overall = geometric_mean(ratios[name] for name in main_sets)
    rows.insert(len(main_sets), ["**geometric mean**", "", "", f"**{overall:.3f}**", ""])
    print_table(["set", "loss", "Auto", "/ baseline", "/ plain mean"], rows)

    if arguments.ablation:
        rows = []
        for label, rule in ablations().items():
            ratios = {name: sets[name].scores(rule)["hedgerow"] / baselines[name] for name in sets}
            found = [ratios[name] for name in main_sets]
            found = [geometric_mean(found), max(found), *(ratios[name] for name in others)]
            rows.append([label, *(f"{ratio:.3f}" for ratio in found)])
        print_table(["left out", "geometric mean", "worst set", *others], rows)


if __name__ == "__main__":
    main()
