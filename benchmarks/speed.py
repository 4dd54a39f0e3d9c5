"""Time every feature through every interface, beside the yardstick and a rival, in one run.

Usage: python benchmarks/speed.py [GROUP ...]      (default: all; about seven minutes)

The yardstick is `np.exp` on a float64 array with as many cells as the case has forecasts. `ratio`
is hedgerow's cost over its rival's, and `gap` is that ratio over its limit: above 1, it is a miss.
"""

import sys

from suite import arrays, features, rounds, scaling, startup, tables

GROUPS = {
    "rules": arrays.rules,
    "arrays": arrays.shapes_and_modes,
    "tables": tables.tables,
    "threads": tables.threads,
    "rounds": rounds.rounds,
    "features": features.features,
    "scaling": scaling.scaling,
    "startup": startup.startup,
}


def main(names):
    lines = []
    for name in names or GROUPS:
        for line in GROUPS[name]():
            print(line, file=sys.stderr, flush=True)
            lines.append(line)
    print("| case | cost | yardsticks | rival | ratio | limit | gap |\n" + "| --- " * 7 + "|")
    print(*sorted(lines, key=lambda line: -line.gap), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
