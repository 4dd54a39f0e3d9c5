"""One round at a time, directly and through the adapters."""

from functools import partial

import hedgerow as hr
from hedgerow.integrations import river as for_river
from hedgerow.integrations import sklearn as for_sklearn
from suite import rivals
from suite.measure import forecasts, seconds, timed

ROUNDS = 2000


def play(live, rows, outcomes):
    for row, outcome in zip(rows, outcomes, strict=False):
        live.predict(row)
        live.update(outcome)


def play_keyed(live, rows, outcomes):
    for key, (row, outcome) in enumerate(zip(rows, outcomes, strict=False)):
        live.predict(row, series=key % 50, key=key)
        live.update(outcome, series=key % 50, key=key)


def allocate(live, rows):
    for row in rows:
        _ = live.weights
        live.update(row)


def rounds():
    for experts in (10, 2, 50, 300):
        values, outcomes = forecasts(ROUNDS, experts)
        river, rows, floats = (
            rivals.river(values, outcomes),
            rivals.as_dicts(values),
            outcomes.tolist(),
        )
        hedge = partial(hr.Combiner, hr.Hedge(eta=0.001), gradient=False)
        cases = [
            ("Hedge, dicts", partial(play, hedge(), rows, floats), 0.5),
            ("Auto, dicts", partial(play, hr.Combiner(), rows, floats), 1),
        ]
        if experts == 10:
            sparse = [dict(list(row.items())[index % 3 :]) for index, row in enumerate(rows)]
            adapter = for_river.Regressor(rule=hr.Hedge(eta=0.001), gradient=False)
            cases += [
                ("MLPoly, dicts", partial(play, hr.Combiner("mlpoly"), rows, floats), 0.5),
                ("MLPoly, arrays", partial(play, hr.Combiner("mlpoly"), values, outcomes), 0.5),
                (
                    "MLPoly, 50 series, keys",
                    partial(play_keyed, hr.Combiner("mlpoly"), rows, floats),
                    0.5,
                ),
                (
                    "MLPoly, experts missing",
                    partial(play, hr.Combiner("mlpoly"), sparse, floats),
                    0.5,
                ),
                ("Auto, arrays", partial(play, hr.Combiner(), values, outcomes), 1),
                ("Allocator, FlipFlop", partial(allocate, hr.Allocator(experts=10), values), 0.5),
                ("river adapter, Hedge", partial(rivals.play_river, adapter, rows, floats), 0.5),
                (
                    "river adapter, Auto",
                    partial(rivals.play_river, for_river.Regressor(), rows, floats),
                    1,
                ),
            ]
        for case, work, limit in cases:
            yield timed(
                f"a round, K={experts}, {case}",
                seconds(work, 0.3) / ROUNDS,
                experts,
                "river",
                river,
                limit,
            )
    values, outcomes = forecasts(ROUNDS, 10)
    live, floats = hr.Combiner("mlpoly"), outcomes.tolist()
    early = seconds(partial(play, live, values, floats), 0.05) / ROUNDS
    for _ in range(1_000_000 // ROUNDS):
        play(live, values, floats)
    late = seconds(partial(play, live, values, floats), 0.05) / ROUNDS
    yield timed("a round after a million, K=10", late, 10, "the first rounds", early, 1.1)
    values, outcomes = forecasts(100_000, 10)
    theirs = rivals.numpy_loop(values, outcomes) * len(values)
    model = for_sklearn.Regressor().fit(values, outcomes)
    for case, work in [
        ("fit", partial(model.fit, values, outcomes)),
        ("predict", partial(model.predict, values)),
    ]:
        case = f"scikit-learn adapter, {case}, 100,000 x 10"
        yield timed(case, seconds(work), values.size, "NumPy ML-Poly loop", theirs, 1)
