"""Time hedgerow through each interface, beside a bare loop, river and polars.

    python benchmarks/speed.py [GROUP ...] [--scale X] [--only TEXT] [--processor]

Without a group it runs all but `hindsight`, in two to three minutes. The output is Markdown.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from suite import commands, features, live, rules
from suite.measure import Bench

GROUPS = {
    "rules": rules.rules,
    "threads": rules.threads,
    "live": live.rounds,
    "arrays": features.arrays,
    "frames": features.frames,
    "results": features.results,
    "daily": features.daily,
    "hubs": features.hubs,
    "commands": commands.commands,
    "startup": commands.startup,
    "hindsight": features.hindsight,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each input")
    parser.add_argument("--only", default="", help="skip the cases whose name lacks this text")
    parser.add_argument(
        "--processor", action="store_true", help="processor time, for a busy machine"
    )
    flags = parser.parse_args()
    if unknown := set(flags.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    for name in flags.groups or [name for name in GROUPS if name != "hindsight"]:
        print(f"\n## {name}")
        with TemporaryDirectory() as folder:
            GROUPS[name](Bench(Path(folder), flags.scale, flags.only, flags.processor))


if __name__ == "__main__":
    main()
