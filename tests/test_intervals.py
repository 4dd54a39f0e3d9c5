import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import EXPERTS, TIMINGS, make_panel
from twins.intervals import interval

import hedgerow as hr
from hedgerow.errors import HedgerowError

LEVELS = [80, 95]
ENDS = ["hedgerow-lo-95", "hedgerow-lo-80", "hedgerow-hi-80", "hedgerow-hi-95"]
ROWS = 6000
STEP = np.arange(ROWS)
NOISES = {
    "normal": lambda random: random.normal(size=ROWS),
    "heavy tails": lambda random: random.standard_t(2, ROWS),
    "skewed": lambda random: random.exponential(size=ROWS) - 1,
    "biased": lambda random: random.normal(3, 1, ROWS),
    "jumping scale": lambda random: random.normal(size=ROWS) * 10.0 ** (STEP // 1500 % 2),
    "growing scale": lambda random: random.normal(size=ROWS) * 1.001**STEP,
}


def series_with(noise):
    random = np.random.default_rng(0)
    signal = np.sin(STEP / 9)
    return signal[:, None] + random.normal(0, 0.3, (ROWS, 3)), signal + noise(random)


def ends_of(result):
    return np.column_stack([result.intervals[name] for name in ENDS])


def coverage(ends, y):
    scored = ~np.isnan(y + ends[:, 0])
    inside = (ends[:, [1, 0]] <= y[:, None]) & (y[:, None] <= ends[:, [2, 3]])
    return 100 * inside[scored].mean(axis=0)


def interval_scores(ends, y):
    low, high, y = ends[:, [1, 0]], ends[:, [2, 3]], y[:, None]
    return high - low + [10, 40] * (np.maximum(low - y, 0) + np.maximum(y - high, 0))


def panel(**shape):
    return make_panel(**shape).drop("published")


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("timing", [{}, {"block": 24, "delay": 1}, {"delay": 100}])
def test_coverage_is_near_the_level(noise, timing):
    x, y = series_with(NOISES[noise])
    result = hr.combine(x, y, rule="mlpoly", level=LEVELS, **timing)
    covered = coverage(ends_of(result), y)
    assert_allclose(covered, LEVELS, atol=2)
    assert 100 * result.scores["hedgerow coverage-80"] == pytest.approx(covered[0])


def test_normal_errors_get_nearly_the_ideal_interval():
    x, y = series_with(NOISES["normal"])
    result = hr.combine(x, y, rule="mlpoly", level=LEVELS)
    sigma = np.std(y - result.forecast)
    ideal = result.forecast[:, None] + sigma * np.array([-1.96, -1.2816, 1.2816, 1.96])
    scores = [interval_scores(ends, y).mean(axis=0) for ends in (ends_of(result), ideal)]
    assert (scores[0] < 1.03 * scores[1]).all()


def test_each_position_in_the_block_gets_its_own_width():
    late = STEP % 4 == 3
    x, y = series_with(lambda random: random.normal(size=ROWS) * np.where(late, 5, 1))
    ends = ends_of(hr.combine(x, y, rule="mlpoly", level=LEVELS, block=4))
    for rows in (late, ~late):
        assert_allclose(coverage(ends[rows], y[rows]), LEVELS, atol=4)


def test_intervals_match_their_twin():
    x, y = (values[:600] + 50 for values in series_with(NOISES["normal"]))
    result = hr.combine(x, y, rule="mlpoly", level=80, block=4)
    ends = np.column_stack([*result.intervals.values()])
    assert_allclose(ends, interval(x, result.forecast, y, 80, block=4))


def test_a_position_with_heavy_tails_is_covered_like_the_others():
    late = STEP % 2 == 1
    spikes = np.random.default_rng(1).choice([0.2, 8], ROWS, p=[0.9, 0.1])
    x, y = series_with(lambda random: 5 * random.normal(size=ROWS) * np.where(late, spikes, 1))
    ends = ends_of(hr.combine(x, y, rule="mlpoly", level=LEVELS, block=2))
    for rows in (late, ~late):
        assert_allclose(coverage(ends[rows], y[rows]), LEVELS, atol=3)


def test_middling_forecasts_get_their_own_width():
    middling = np.abs(np.sin(STEP / 9)) < 0.6
    x, y = series_with(lambda random: random.normal(size=ROWS) * (1 + 2 * np.sin(STEP / 9) ** 2))
    order = np.random.default_rng(0).permutation(ROWS)
    x, y, middling = x[order] + 9 * x[order].mean(axis=1)[:, None], y[order], middling[order]
    y += 0.9 * x.mean(axis=1)
    ends = ends_of(hr.combine(x, y, rule="mlpoly", level=LEVELS))
    for rows in (middling & (STEP > 3000), ~middling & (STEP > 3000)):
        assert_allclose(coverage(ends[rows], y[rows]), LEVELS, atol=5)


def test_short_series_borrow_each_horizons_width():
    random, (series, window, horizon) = np.random.default_rng(0), np.indices((300, 4, 6))
    y = 100 + (1 + horizon) * random.normal(size=horizon.shape)
    columns = {"unique_id": series, "cutoff": 6 * window, "ds": 6 * window + horizon + 1, "y": y}
    columns |= {name: random.normal(100, 0.3, y.shape) for name in EXPERTS}
    table = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    ends = ends_of(hr.combine(table, level=LEVELS))
    for step in (0, 5):
        rows = ((window == 3) & (horizon == step)).ravel()
        assert_allclose(coverage(ends[rows], y.ravel()[rows]), LEVELS, atol=10)


def solar_farm():
    random, sun = np.random.default_rng(0), np.maximum(np.sin((STEP % 24 - 6.5) * np.pi / 12), 0)
    clear = np.repeat(random.uniform(0.3, 1.1, ROWS // 24), 24)
    x = 100 * sun[:, None] * random.normal(clear[:, None], 0.08, (ROWS, 3))
    return x, (100 * sun * random.normal(clear, 0.15)).clip(0, 100), sun > 0


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("block", [1, 24])
def test_exact_nights_use_up_no_coverage_and_have_no_width(rule, block):
    x, y, day = solar_farm()
    ends = ends_of(hr.combine(x, y, rule=rule, level=LEVELS, block=block))
    assert_allclose(coverage(ends[day], y[day]), LEVELS, atol=2)
    assert (ends[~day][100:] == 0).all()


def test_an_expert_who_is_always_exact_needs_no_interval():
    y = 10 + np.sin(STEP[:300] / 9)
    ends = ends_of(hr.combine(np.column_stack([y, y + 1]), y, rule="ftl", level=LEVELS))
    assert np.ptp(ends[2]) > 0 and (np.ptp(ends[100:], axis=1) == 0).all()


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_floor_and_cap_hold_for_every_end(rule):
    x, y, _ = solar_farm()
    ends = ends_of(hr.combine(x, y, rule=rule, level=LEVELS, floor=0, cap=100))
    assert (np.nanmin(ends), np.nanmax(ends)) == (0, 100)


@pytest.mark.parametrize("kind", ["number", "flag", "text"])
def test_context_steers_the_width(kind):
    heat = np.random.default_rng(1).normal(size=ROWS)
    hot = heat > 1.3
    x, y = series_with(lambda random: random.normal(size=ROWS) * np.where(hot, 4, 1))
    column = {"number": heat, "flag": hot, "text": np.where(hot, "storm", "calm")}[kind]
    table = pl.DataFrame(
        {"time": STEP, "y": y, "heat": column, **dict(zip(EXPERTS, x.T, strict=True))}
    )
    blind = ends_of(hr.combine(table.drop("heat"), level=LEVELS))
    ends = ends_of(hr.combine(table, context="heat", level=LEVELS))
    assert coverage(blind[hot], y[hot])[1] < 60 and coverage(ends[hot], y[hot])[1] > 83


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("bad", [-999, 2e9])
@pytest.mark.parametrize("where", ["outcome", "forecast"])
def test_a_bad_value_leaves_later_widths_alone(rule, bad, where):
    x, y = (values[:700] + 100 for values in series_with(NOISES["normal"]))
    clean = np.ptp(ends_of(hr.combine(x, y, rule=rule, level=LEVELS)), axis=1)
    (y if where == "outcome" else x[:, 0])[500:503] = bad
    width = np.ptp(ends_of(hr.combine(x, y, rule=rule, level=LEVELS)), axis=1)
    assert width[503:530].mean() < 1.25 * clean[503:530].mean()


def test_skewed_errors_get_a_skewed_interval():
    result = hr.combine(*series_with(NOISES["skewed"]), rule="mlpoly", level=LEVELS)
    below, _, _, above = np.abs(ends_of(result) - result.forecast[:, None])[1000:].mean(axis=0)
    assert above > 2 * below


def test_one_wild_outcome_does_not_last():
    x, y = series_with(NOISES["normal"])
    y[1000] = 1e9
    width = np.ptp(ends_of(hr.combine(x[:, :1], y, rule="mlpoly", level=LEVELS)), axis=1)
    assert width[1100:1200].mean() < 1.3 * width[900:1000].mean()


def test_short_series_of_different_sizes_learn_from_each_other():
    random, count, steps = np.random.default_rng(0), 300, 20
    size = np.repeat(10.0 ** random.uniform(-3, 3, count), steps)
    columns = {name: size * random.normal(0, 0.2, len(size)) for name in EXPERTS}
    y = size * random.normal(size=len(size))
    series, time = np.divmod(np.arange(len(size)), steps)
    table = pl.DataFrame({"series": series, "time": time, "y": y, **columns})
    ends = ends_of(hr.combine(table, level=LEVELS))
    assert_allclose(coverage(ends[time > 1], y[time > 1]), LEVELS, atol=4)


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
def test_intervals_nest_around_the_forecast_and_leave_it_alone(rule):
    table = panel(steps=200).with_columns(pl.when(pl.col("y") < 0.65).then(pl.col(EXPERTS)))
    result = hr.combine(table, rule=rule, level=[99.5, 1, 80, 80.5])
    assert_array_equal(result.forecast, hr.combine(table, rule=rule).forecast)
    order = [
        "-lo-99.5",
        "-lo-80.5",
        "-lo-80",
        "-lo-1",
        "",
        "-hi-1",
        "-hi-80",
        "-hi-80.5",
        "-hi-99.5",
    ]
    values = result.table.select(f"hedgerow{end}" for end in order).to_numpy()
    empty = np.isnan(result.forecast)
    assert empty.any() and np.isnan(values[empty]).all()
    assert (np.diff(values[~empty]) >= 0).all()


def test_the_first_width_needs_an_error_or_a_disagreement():
    assert np.ptp(ends_of(hr.combine([[1.0, 3.0]], [2.0], level=LEVELS))) > 2
    ends = ends_of(hr.combine([[1.0], [1.0]], [2.0, 2.0], level=LEVELS))
    assert np.isnan(ends[0]).all() and np.ptp(ends[1]) > 1


def test_perfect_forecasts_have_no_width_until_they_err():
    y = np.r_[np.zeros(500), np.random.default_rng(0).normal(size=500)]
    ends = ends_of(hr.combine(np.zeros((1000, 2)), y, rule="mlpoly", level=LEVELS))
    assert (ends[1:501] == 0).all()
    assert (coverage(ends[550:], y[550:]) > [77, 92]).all()
    assert np.ptp(ends[550:], axis=1).mean() < 1.3 * 3.92


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1000)])
def test_units_do_not_matter(scale, shift):
    x, y = (values[:500] for values in series_with(NOISES["skewed"]))
    plain = ends_of(hr.combine(x, y, rule="mlpoly", level=LEVELS))
    moved = ends_of(hr.combine(x * scale + shift, y * scale + shift, rule="mlpoly", level=LEVELS))
    assert_allclose((moved - shift) / scale, plain, atol=1e-6)


def test_auto_keeps_counts_positive_and_probabilities_in_range():
    random = np.random.default_rng(0)
    x, y = random.uniform(0, 1, (300, 2)), random.poisson(0.5, 300).astype(float)
    assert ends_of(hr.combine(x, y, level=LEVELS)).min() == 0
    ends = ends_of(hr.combine(x, y.clip(max=1), rule="mlpoly", loss="brier", level=LEVELS))
    assert (ends.min(), ends.max()) == (0, 1)
    y[100] = -1
    assert ends_of(hr.combine(x, y, level=LEVELS))[101:].min() < 0


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("name", TIMINGS)
def test_no_look_ahead(rule, name):
    timing = TIMINGS[name]
    table = make_panel(gaps=False, **timing.panel)
    rows = table.to_dicts()
    other = rows[len(rows) // 7]
    hit = (pl.col("series") == other["series"]) & (pl.col("time") == other["time"])
    altered = table.with_columns(y=pl.when(hit).then(5.0).otherwise("y"))
    before, after = (
        ends_of(hr.combine(each, rule=rule, level=LEVELS, time="time", **timing.options))
        for each in (table, altered)
    )
    sees = np.array([timing.sees(row, other) for row in rows])
    assert_array_equal(before[~sees], after[~sees])
    assert (before[sees] != after[sees]).any()


@pytest.mark.parametrize("rule", ["auto", "mlpoly"])
@pytest.mark.parametrize("timing", [{}, {"block": 3, "delay": 1}])
def test_resuming_is_exact(tmp_path, rule, timing):
    table = panel()
    early = pl.col("time") < table["time"][13]
    hr.combine(table.filter(early), rule=rule, level=LEVELS, **timing).save(tmp_path / "state")
    resumed = hr.combine(table.filter(~early), resume=tmp_path / "state")
    whole = hr.combine(table, rule=rule, level=LEVELS, **timing)
    assert resumed.table.equals(whole.table.filter(~early))


def test_new_levels_on_a_running_job_are_covered_at_once():
    x, y = series_with(NOISES["skewed"])
    first = hr.combine(x[:4000], y[:4000], level=50)
    ends = ends_of(hr.combine(x[4000:], y[4000:], resume=first, level=LEVELS))
    assert_allclose(coverage(ends[:500], y[4000:4500]), LEVELS, atol=4)


def test_round_by_round_agrees():
    x, y = (values[:60] for values in series_with(NOISES["normal"]))
    live, ends = hr.combine(x[:20], y[:20], level=LEVELS).combiner, []
    for forecasts, outcome in zip(x[20:], y[20:], strict=True):
        live.predict(forecasts)
        ends.append([live.intervals[name] for name in ENDS])
        live.update(outcome)
    assert_array_equal(ends, ends_of(hr.combine(x, y, level=LEVELS))[20:])


def test_threads_and_row_order_change_nothing():
    table = panel(series=6)
    for rule in ("auto", "mlpoly"):
        one = hr.combine(table, rule=rule, level=LEVELS, threads=1)
        two = hr.combine(table.reverse(), rule=rule, level=LEVELS, threads=3)
        assert_array_equal(ends_of(one), ends_of(two)[::-1])


@pytest.mark.parametrize("level", [0, 100, -5, 0.8, [80, 80], np.nan, "wide"])
def test_bad_levels_are_refused(level):
    with pytest.raises(HedgerowError, match="level"):
        hr.combine([[1.0, 2.0]], [1.0], level=level)


@pytest.mark.parametrize(
    ("name", "loss", "block", "delay"),
    [
        ("load_victoria", "square", 48, 0),
        ("pm25_beijing", "square", 1, 5),
        ("price_de", "absolute", 24, 0),
    ],
)
def test_real_series_beat_a_rolling_quantile(shared, name, loss, block, delay):
    path = shared / "data" / f"{name}.csv"
    result = hr.combine(path, loss=loss, block=block, delay=delay, level=LEVELS)
    y, ends = result._scored.outcomes, ends_of(result)
    assert_allclose(coverage(ends, y), LEVELS, atol=1.5)
    errors = pl.Series(y - result.forecast, nan_to_null=True)
    latest = (np.arange(len(y)) // block - delay) * block - 1
    for window in (100, 336, 1000, 3000):
        quantiles = [
            errors.rolling_quantile(level, "linear", window, min_samples=20).to_numpy()[latest]
            for level in (0.025, 0.1, 0.9, 0.975)
        ]
        rolling = interval_scores(result.forecast[:, None] + np.column_stack(quantiles), y)
        both = (latest >= 0) & ~np.isnan(rolling[:, 0])
        assert (interval_scores(ends, y)[both].mean(axis=0) < rolling[both].mean(axis=0)).all()


def test_victorias_hours_and_hot_days_are_covered(shared):
    load, weather = (
        pl.read_csv(shared / "data" / name, try_parse_dates=True)
        for name in ("load_victoria.csv", "more/load_victoria_context.csv")
    )
    inside = {
        f"in {level}": pl.col("y").is_between(f"hedgerow-lo-{level}", f"hedgerow-hi-{level}").mean()
        for level in LEVELS
    }
    table = hr.combine(load, block=48, level=LEVELS).table
    by_hour = table.group_by(pl.col("time").dt.hour()).agg(**inside)
    assert_allclose(by_hour["in 80"], 0.8, atol=0.04)
    both = load.join(weather, on="time")
    table = hr.combine(both, context=["temperature", "holiday"], block=48, level=LEVELS).table
    hot = table.filter(pl.col("temperature").max().over(pl.col("time").dt.date()) > 33)
    assert hot.select(**inside)["in 95"].item() >= 0.9
