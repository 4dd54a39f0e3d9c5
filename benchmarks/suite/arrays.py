"""Arrays: each rule, each loss, and shapes and types that nothing was tuned to."""

from functools import partial

import numpy as np

import hedgerow as hr
from hedgerow._job.catalogue import CATALOGUE
from suite import rivals
from suite.measure import Line, forecasts, peak_bytes, seconds, timed

CELLS = 5_000_000
# Their rounds cost 18, 20 or K times one pass over the experts, so they are listed without a limit.
HEAVY = ("auto", "rategrid", "squint", "ridge")


def rules():
    for experts, mlpoly, exponential in [(10, 3, 8), (100, 1.5, 3), (1000, 1.5, 3)]:
        values, outcomes = forecasts(CELLS // experts, experts)
        elapsed = seconds(partial(hr.combine, values, outcomes, rule="mlpoly"))
        yield timed(f"combine, MLPoly, K={experts}", elapsed, CELLS, limit=mlpoly)
        losses = np.random.default_rng(0).random(values.shape)
        for rule in ("AdaHedge", "FlipFlop"):
            elapsed = seconds(partial(hr.allocate, losses, rule))
            yield timed(f"allocate, {rule}, K={experts}", elapsed, CELLS, limit=exponential)
    values, outcomes = forecasts(CELLS // 500, 100)
    for name, rule in CATALOGUE.items():
        data = (
            (values > 50, outcomes > 50) if rule.default_loss == "zero_one" else (values, outcomes)
        )
        elapsed = seconds(partial(hr.combine, *data, rule=name), 0.2)
        limit = None if name in HEAVY else 4 if name == "boa" else 6
        yield timed(
            f"combine, {rule.__name__}, K=100, 10,000 rows", elapsed, values.size, limit=limit
        )
    values, outcomes = forecasts(100_000, 10)
    river, sktime = (
        rival(values, outcomes) * len(values) for rival in (rivals.river, rivals.sktime)
    )
    for rule, options, name, theirs, limit in [
        ("Auto", {}, "river", river, 1 / 5),
        ("Hedge:eta=0.001", {"gradient": False}, "river", river, 1 / 50),
        ("NormalHedge", {"gradient": False}, "sktime", sktime, 1 / 50),
    ]:
        elapsed = seconds(partial(hr.combine, values, outcomes, rule=rule, **options))
        yield timed(
            f"combine, {rule}, K=10, 100,000 rows", elapsed, values.size, name, theirs, limit
        )


def against_numpy(case, values, outcomes, **options):
    plain = values if values.ndim == 2 else values.reshape(len(values), -1)
    theirs = rivals.numpy_loop(plain.astype(float)[:3000], outcomes) * len(values)
    for rule in ("MLPoly", "Auto"):
        elapsed = seconds(partial(hr.combine, values, outcomes, rule=rule, **options), 0.2)
        yield timed(f"{rule}, {case}", elapsed, values.size, "NumPy ML-Poly loop", theirs, 1)


def shapes_and_modes():
    for rows, experts in [
        (100, 7),
        (10**7, 2),
        (200_000, 7),
        (40_000, 50),
        (7000, 300),
        (100, 20_000),
    ]:
        yield from against_numpy(f"{rows:,} x {experts:,}", *forecasts(rows, experts))
    for rows, experts in [(20_000, 7), (100, 20_000)]:
        values, outcomes = forecasts(rows, experts)
        theirs = rivals.numpy_auto(values, outcomes) * rows
        elapsed = seconds(partial(hr.combine, values, outcomes))
        yield timed(f"Auto, {rows:,} x {experts:,}", elapsed, values.size, "NumPy Auto", theirs, 1)
    values, outcomes = forecasts(20_000, 50)
    frozen = values.copy()
    frozen.flags.writeable = False
    for case, given in [
        ("90% asleep", forecasts(20_000, 50, 0.9)[0]),
        ("float32", values.astype(np.float32)),
        ("integers", values.astype(np.int64)),
        ("column-major", np.asfortranarray(values)),
        ("read-only", frozen),
    ]:
        yield from against_numpy(f"K=50, {case}", given, outcomes)
    for options in [
        {"loss": "absolute"},
        {"loss": "percentage"},
        {"loss": "pinball:quantile=0.9"},
        {"delay": 5},
        {"block": 24, "delay": 1},
        {"discount": 0.99},
        {"level": [80, 95]},
    ]:
        case = ", ".join(f"{name}={value}" for name, value in options.items())
        yield from against_numpy(f"K=50, {case}", values, outcomes, **options)
    chances, events = 1 / (1 + np.exp((50 - values) / 5)), (outcomes > 50) * 1.0
    for loss in ("log", "brier"):
        yield from against_numpy(f"K=50, loss={loss}", chances, events, loss=loss)
    own = hr.Loss(lambda x, y: (x - y) ** 4, lambda x, y: 4 * (x - y) ** 3)
    yield from against_numpy("K=50, a user's loss", values, outcomes, loss=own)
    classes = np.stack([chances / 2, chances / 2, 1 - chances], axis=2)
    yield from against_numpy("K=50, 3 classes", classes, 2 - 2 * events, loss="log")
    levels = np.linspace(0.1, 0.9, 9)
    quantiles = values[:5000, :, None] + 5 * (levels - 0.5)
    yield from against_numpy("K=50, 9 quantiles", quantiles, outcomes[:5000], quantiles=levels)

    values, outcomes = forecasts(100, 10)
    elapsed = seconds(partial(hr.combine, values, outcomes, rule=hr.MLPoly()))
    yield timed("MLPoly, 100 x 10, warm", elapsed, values.size, "100 µs", 1e-4, 1)
    values, outcomes = forecasts(500_000, 10)
    for keep in (True, False):
        peak = peak_bytes(partial(hr.combine, values, outcomes, rule="mlpoly", keep_weights=keep))
        extra = peak - values.nbytes * keep - 2 * outcomes.nbytes
        case = f"memory beyond the outputs, keep_weights={keep}"
        yield Line(case, f"{extra / 1e6:.2g} MB", None, "the input", extra / values.nbytes, 0.1)
