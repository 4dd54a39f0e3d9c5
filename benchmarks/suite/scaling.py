"""Ten times the rows, series or experts should cost about ten times as much."""

from functools import partial

import hedgerow as hr
from suite.measure import Line, forecasts, in_turns, panel, peak_bytes, timed


def ten_times(run):
    for _ in range(10):
        run()


def scaling():
    for axis, make, small in [
        ("rows", lambda size: forecasts(size, 10), 100_000),
        ("series", lambda size: (panel(size, 100, 10),), 1000),
        ("experts", lambda size: forecasts(5000, size), 100),
        ("experts", lambda size: forecasts(500, size), 2000),
    ]:
        inputs = [make(size) for size in (small, 10 * small)]
        cells = inputs[1][0].shape[0] * (10 if axis == "series" else inputs[1][0].shape[1])
        for rule in ("MLPoly", "Auto"):
            runs = [partial(hr.combine, *data, rule=rule) for data in inputs]
            case = f"{rule}, {10 * small:,} {axis}"
            # Ten small runs in a row, since a short one more often finds the machine quiet.
            ten, after = in_turns([partial(ten_times, runs[0]), runs[1]], 6)
            before = ten / 10
            yield timed(case, after, cells, "a tenth of them", before, 12)
            before, after = map(peak_bytes, runs)
            yield Line(
                f"{case}, memory",
                f"{after / 1e6:.0f} MB",
                None,
                "a tenth of them",
                after / before,
                12,
            )
