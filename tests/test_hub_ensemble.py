"""`ensemble` on a hub with every output type, and week by week."""

import json
import shutil
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from command_line import run
from hub_validator import problems
from hubs import (
    KEYS,
    LEVELS,
    LOCATIONS,
    TASK,
    WEEK,
    choices,
    make_hub,
    model_task,
    output_type,
    round_of,
    samples_type,
    values,
    week,
    write_folder,
    write_hub,
)
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import hedgerow as hr
from hedgerow.errors import HedgerowError, StateError

ROUNDS = 8
LAST = week(ROUNDS - 1)
QUANTILES, SERIES = make_hub(ROUNDS, horizons=(0, 1))
SERIES = SERIES.with_columns(target=pl.lit("wk inc hosp"))
ROUND, TIME, MODEL = pl.col("reference_date"), pl.col("target_end_date"), pl.col("model_id")
ID, VALUE = pl.col("output_type_id"), pl.col("value")
THRESHOLDS, CLASSES = [150, 200, 225, 250, 1000], ["low", "high", "never"]
NO_DATE = {"horizon": pl.lit(None, pl.Int64), "target_end_date": pl.lit(None, pl.Date)}


def rows_of(kind, target, make):
    """Each model's normal distribution in another form: `make` gives its ids and values."""
    wide = QUANTILES.pivot("output_type_id", index=["model_id", *TASK], values="value")
    rows = [
        {name: row[name] for name in ("model_id", *TASK)}
        | {"target": target, "output_type": kind, "output_type_id": name, "value": float(value)}
        for row in wide.iter_rows(named=True)
        for name, value in make(NormalDist(row["0.5"], (row["0.975"] - row["0.5"]) / 1.96))
    ]
    return pl.DataFrame(rows, schema_overrides={"output_type_id": pl.String})


PARTS = {
    "quantile": QUANTILES.cast({"output_type_id": pl.String}),
    "mean": rows_of("mean", "wk inc hosp", lambda normal: [(None, normal.mean)]),
    "median": rows_of("median", "wk inc hosp", lambda normal: [(None, normal.mean)]),
    "sample": rows_of(
        "sample",
        "wk inc hosp",
        lambda normal: [(f"s{n}", normal.inv_cdf((n + 0.5) / 10)) for n in range(10)],
    ),
    "cdf": rows_of("cdf", "rate", lambda normal: [(str(x), normal.cdf(x)) for x in THRESHOLDS]),
    "pmf": rows_of(
        "pmf", "level", lambda normal: [("low", normal.cdf(230)), ("high", 1 - normal.cdf(230))]
    ),
}
PARTS["peak"] = PARTS["quantile"].filter(horizon=0).with_columns(target=pl.lit("peak"), **NO_DATE)
OUTPUT = pl.concat(PARTS.values())
OBSERVED = pl.col("observation")
ORACLE = pl.concat(
    SERIES.select(
        "target_end_date",
        "location",
        target=pl.lit(target),
        output_type=pl.lit(kind),
        output_type_id=pl.lit(str(name)),
        oracle_value=happened.cast(int),
    )
    for target, kind, name, happened in [
        *(("rate", "cdf", x, x >= OBSERVED) for x in THRESHOLDS),
        ("level", "pmf", "low", OBSERVED <= 230),
        ("level", "pmf", "high", OBSERVED > 230),
    ]
)


def build(folder, output=OUTPUT, series=SERIES, oracle=ORACLE, ids=None, **options):
    counts = {
        "quantile": output_type(LEVELS, required=True, minimum=0),
        "mean": output_type(minimum=0),
        "median": output_type(kind="integer"),
        "sample": samples_type(10, ["reference_date", "location", "target"], "character"),
    }
    tasks = [
        model_task(PARTS["quantile"], counts, **(ids or {})),
        model_task(PARTS["cdf"], {"cdf": output_type(THRESHOLDS, minimum=0, maximum=1)}),
        model_task(PARTS["pmf"], {"pmf": output_type(CLASSES, minimum=0, maximum=1)}),
        model_task(PARTS["peak"], {"quantile": output_type(LEVELS, minimum=0)}, None),
    ]
    truths = {"time-series.csv": series, "oracle-output.csv": oracle}
    derived = {"derived_task_ids": ["target_end_date"]}
    return write_hub(folder, output, [round_of(tasks)], truths, **derived, **options)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    return build(tmp_path_factory.mktemp("hub"))


@pytest.fixture(scope="module")
def result(hub):
    return hr.ensemble(hub, "my-blend")


def part_of(result, target, kind):
    return next(p for p in result.parts if (p["target"], p["output_type"]) == (target, kind))


def changed(where, value, column="value"):
    return OUTPUT.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_one_valid_file_holds_every_target_and_type(tmp_path, monkeypatch, file_format):
    monkeypatch.chdir(tmp_path)
    hub = build(tmp_path / "hub", file_format=file_format)
    summary = json.loads(run("ensemble hub --model-id my-blend -o out --json --strict").out)
    assert problems(tmp_path / "out" / f"{LAST}-my-blend.{file_format}", hub) == []
    assert summary["alerts"] == []
    assert len(summary["parts"]) == len(PARTS)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda t: t.filter(ID.ne_missing("0.25")), "ids"),
        (lambda t: t.with_columns(-VALUE), "limits"),
        (lambda t: t.with_columns(VALUE + 0.5), "not whole"),
        (lambda t: t.with_columns(VALUE.reverse()), "not ascending"),
        (lambda t: t.with_columns(VALUE / 2), "sum"),
        (lambda t: t.filter(ID.ne_missing("7")), "sample count"),
        (lambda t: t.with_columns(ID.replace("17", "7")), "sample: one id"),
        (lambda t: t.filter(pl.col("output_type") != "quantile"), "required"),
        (lambda t: t.with_columns(pl.col("location").replace("06", "6")), "not a task"),
        (lambda t: pl.concat([t, t[0]]), "duplicate"),
        (lambda t: t.drop("horizon"), "columns"),
    ],
)
def test_the_validator_can_fail(hub, result, tmp_path, spoil, problem):
    spoil(result.table).write_csv(path := tmp_path / result.file_name, null_value="NA")
    assert any(each.startswith(problem) for each in problems(path, hub))


def test_quantiles_equal_the_backtest(result):
    backtest = hr.combine(QUANTILES, truth=SERIES).table.filter(ROUND == LAST)
    ours = result.table.filter(target="wk inc hosp", output_type="quantile")
    assert_allclose(values(ours), values(backtest))


@pytest.mark.parametrize(
    ("target", "kind", "source"),
    [
        ("wk inc hosp", "mean", "learned"),
        ("rate", "cdf", "learned"),
        ("level", "pmf", "learned"),
        ("wk inc hosp", "sample", "from its other output types"),
        ("peak", "quantile", "from other targets"),
    ],
)
def test_the_best_model_leads_everywhere(result, target, kind, source):
    part = part_of(result, target, kind)
    assert part["weights_from"] == source
    assert max(part["weights"], key=part["weights"].get) == "a-sharp"


def test_a_target_without_a_date_is_the_weighted_mean(result):
    weight = MODEL.replace_strict(part_of(result, "peak", "quantile")["weights"])
    expected = PARTS["peak"].filter(ROUND == LAST).group_by(KEYS).agg((VALUE * weight).sum())
    assert_allclose(values(result.table.filter(target="peak")), values(expected), rtol=1e-6)


def test_a_target_without_outcomes_borrows_and_the_first_round_is_equal(tmp_path):
    hub = build(tmp_path, oracle=ORACLE.filter(target="rate"))
    assert (
        part_of(hr.ensemble(hub, "my-blend"), "level", "pmf")["weights_from"]
        == "from other targets"
    )
    first = hr.ensemble(hub, "my-blend", round=week(0))
    assert {part["weights_from"] for part in first.parts} == {"equal"}
    mean = PARTS["cdf"].filter(week(0) == ROUND).group_by(KEYS).agg(VALUE.mean())
    assert_allclose(values(first.table.filter(output_type="cdf")), values(mean))


def trajectories(table, *keys):
    rows = table.filter(ROUND == LAST, output_type="sample").sort("horizon")
    return rows.group_by("location", "output_type_id", *keys).agg(VALUE)


def test_samples_are_whole_trajectories_in_proportion_to_the_weights(result):
    theirs = {tuple(row[-1]): row[2] for row in trajectories(OUTPUT, "model_id").rows()}
    ours = trajectories(result.table)
    assert ours["value"].n_unique() == 10 * len(LOCATIONS)
    drawn = [theirs[tuple(path)] for path in ours.filter(location="06")["value"]]
    for model, weight in part_of(result, "wk inc hosp", "sample")["weights"].items():
        assert abs(drawn.count(model) - 10 * weight) <= 1


def test_samples_of_models_that_cover_different_horizons_still_agree(tmp_path):
    short = (MODEL == "c-vague") & (pl.col("output_type") == "sample") & (pl.col("horizon") == 1)
    hub = build(tmp_path, OUTPUT.filter(~short))
    result = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert problems(result.path, hub) == []
    assert trajectories(result.table)["value"].list.len().to_list() == [2] * 30


@pytest.mark.parametrize("wild", [2e73, -999.0])
def test_a_wild_value_is_set_aside_in_every_output_type(tmp_path, wild):
    numeric = pl.col("output_type").is_in(["quantile", "mean"]) | (
        (pl.col("output_type") == "sample") & (wild > 0)
    )
    hub = build(tmp_path, changed((MODEL == "b-high") & (ROUND == LAST) & numeric, wild))
    result = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert result.table.filter(numeric)["value"].is_between(100, 400).all()
    assert {alert.expert for alert in result.alerts} == {"b-high"}
    assert problems(result.path, hub) == []


def test_own_files_and_excluded_models_are_left_out(tmp_path, result):
    copies = [
        OUTPUT.filter(model_id="b-high").with_columns(model_id=pl.lit(name))
        for name in ("my-blend", "Hub-ensemble", "Hub-lop")
    ]
    hub = build(tmp_path, pl.concat([OUTPUT, *copies]))
    again = hr.ensemble(hub, "my-blend", exclude="Hub-*", output=hub / "model-output")
    assert again.path == hub / "model-output" / "my-blend" / f"{LAST}-my-blend.csv"
    assert_frame_equal(again.table, result.table)


def test_a_required_task_that_nobody_forecast_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub = build(tmp_path / "hub", ids={"location": choices(*LOCATIONS, required=["48"])})
    result = hr.ensemble(hub, "my-blend", output="out")
    assert {alert.kind for alert in result.alerts} == {"required_missing"}
    assert "quantile rows" in result.alerts[0].message
    assert "horizon 0, location 48" in result.alerts[0].message
    assert all(
        each.startswith("required") and "'48'" in each for each in problems(result.path, hub)
    )
    run("ensemble hub --model-id my-blend -o out --strict", 3)


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [("location", "25", "99"), ("output_type_id", "0.25", "0.3"), ("output_type_id", "low", "lo")],
)
def test_what_the_hub_does_not_list_is_left_out_aloud(tmp_path, column, old, new):
    where = (MODEL == "c-vague") & (ROUND == LAST) & (pl.col(column) == old)
    hub = build(tmp_path, changed(where, pl.lit(new), column))
    result = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert problems(result.path, hub) == []
    assert any(each.kind == "not_in_tasks" and new in each.message for each in result.alerts)


def test_a_file_copied_from_last_week_is_left_out_aloud(tmp_path):
    team = build(tmp_path) / "model-output" / "c-vague"
    shutil.copy(team / f"{LAST - WEEK}-c-vague.csv", team / f"{LAST}-c-vague.csv")
    result = hr.ensemble(tmp_path, "my-blend", output=tmp_path)
    assert problems(result.path, tmp_path) == []
    assert any("reference_date is not" in each.message for each in result.alerts)


@pytest.mark.parametrize("day", [week(3), LAST])
def test_a_team_that_miscounts_its_end_dates_sits_that_round_out(tmp_path, day):
    where = (MODEL == "c-vague") & (day == ROUND) & TIME.is_not_null()
    hub = build(tmp_path / "wrong", changed(where, TIME - WEEK, "target_end_date"))
    result = hr.ensemble(hub, "my-blend")
    without = hr.ensemble(build(tmp_path / "without", OUTPUT.filter(~where)), "my-blend")
    assert_frame_equal(result.table, without.table)
    assert [alert.kind for alert in result.alerts] == ["not_in_tasks"] * (day == LAST)


def test_an_error_names_its_row_although_old_samples_are_not_kept(tmp_path):
    rows = pl.concat([PARTS["sample"], PARTS["pmf"].with_columns(VALUE + (week(0) == ROUND))])
    with pytest.raises(HedgerowError, match=f"Row 61 of {week(0)}-a-sharp.csv, column 'value'"):
        hr.ensemble(build(tmp_path, rows), "my-blend")


def versions():
    """Each week's counts come out a week later a fifth too low, and are then corrected."""
    first = SERIES.with_columns(OBSERVED * 0.8, as_of=TIME + WEEK)
    return pl.concat([first, SERIES.with_columns(as_of=TIME + 3 * WEEK)])


@pytest.mark.parametrize("keep_old_files", [True, False])
def test_week_by_week_equals_the_backtest(tmp_path, keep_old_files):
    output = OUTPUT.filter((MODEL != "b-high") | (week(2) < ROUND))
    whole, hub = build(tmp_path / "whole", output, versions()), tmp_path / "hub"
    for day in map(week, range(ROUNDS)):
        if not keep_old_files:
            shutil.rmtree(hub, ignore_errors=True)
        known = versions().filter(pl.col("as_of") <= day), ORACLE.filter(day > TIME)
        build(hub, output.filter(day == ROUND), *known)
        weekly = hr.ensemble(hub, "my-blend", state=tmp_path / "hub.state", output=tmp_path)
        assert_frame_equal(weekly.table, hr.ensemble(whole, "my-blend", round=day).table)
        assert problems(weekly.path, hub) == []
        assert [each.kind for each in weekly.alerts] == ["new_state"] * (day == week(0))


@pytest.mark.parametrize("change", ["late", "corrected", "withdrawn", "excluded"])
def test_the_open_round_follows_its_files(tmp_path, change):
    last = (MODEL == "a-sharp") & (ROUND == LAST)
    before, after = {
        "late": (OUTPUT.filter(~last), OUTPUT),
        "corrected": (changed(last & (pl.col("output_type") == "quantile"), VALUE + 30), OUTPUT),
        "withdrawn": (OUTPUT, OUTPUT.filter(~last)),
        "excluded": (OUTPUT, OUTPUT.filter(~last)),
    }[change]
    state, hub = tmp_path / "hub.state", build(tmp_path / "before", before)
    hr.ensemble(hub, "my-blend", state=state)
    now = build(tmp_path / "after", after)
    if change == "excluded":
        again = hr.ensemble(hub, "my-blend", state=state, exclude="a-*")
    else:
        again = hr.ensemble(now, "my-blend", state=state)
    assert_frame_equal(again.table, hr.ensemble(now, "my-blend").table)


def test_a_state_is_one_file_that_a_failure_or_an_earlier_round_leaves_alone(tmp_path):
    hub, state = build(tmp_path / "hub"), tmp_path / "state" / "hub.state"
    state.parent.mkdir()
    hr.ensemble(hub, "my-blend", round=week(5), state=state)
    saved = state.read_bytes()
    assert [path.name for path in state.parent.glob("[!.]*")] == ["hub.state"]
    earlier = hr.ensemble(hub, "my-blend", round=week(3), state=state)
    assert_frame_equal(earlier.table, hr.ensemble(hub, "my-blend", round=week(3)).table)
    with pytest.raises(StateError, match="the state of 'my-blend'"):
        hr.ensemble(hub, "your-blend", state=state)
    write_folder(
        changed(pl.col("output_type") == "pmf", 7.0).filter(ROUND == LAST), hub / "model-output"
    )
    with pytest.raises(HedgerowError, match=f"of {LAST}-a-sharp.csv, .* is not a probability"):
        hr.ensemble(hub, "my-blend", state=state, output=tmp_path / "out")
    assert state.read_bytes() == saved
    assert not (tmp_path / "out").exists()
    state.write_bytes(saved[:-40])
    with pytest.raises(StateError, match="damaged"):
        hr.ensemble(hub, "my-blend", state=state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_id": "../x"}, "a team and a model"),
        ({"round": "2024-11-24"}, "Unknown round '2024-11-24'. Did you mean '2024-11-23'"),
        ({"exclude": "b-hihg"}, "Did you mean 'b-high'"),
        ({"exclude": "*"}, "all of the hub's are excluded"),
        ({"output": __file__}, "is not a folder"),
    ],
)
def test_refusals(hub, options, message):
    with pytest.raises(HedgerowError, match=message):
        hr.ensemble(hub, **{"model_id": "my-blend"} | options)


def test_flusight_week_by_week_equals_the_backtest(shared, tmp_path):
    real, hub = shared / "data" / "flusight", tmp_path / "hub"
    shutil.copytree(real / "hub-config", hub / "hub-config")
    (hub / "target-data").mkdir()
    series, oracle = (
        pl.read_csv(real / "target-data" / name, infer_schema=False)
        for name in ("time-series.csv", "oracle-output.csv")
    )
    options = {"exclude": ["FluSight-ens*"]}
    backtest = hr.combine(real, truth=real / "target-data" / "time-series.csv", **options).table
    files = sorted(real.glob("model-output/*/*"))
    for day in sorted({path.name[:10] for path in files}):
        for path in (path for path in files if path.name.startswith(day)):
            (hub / path.parent.relative_to(real)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, hub / path.relative_to(real))
        series.filter(pl.col("as_of") < day).write_csv(hub / "target-data" / "time-series.csv")
        oracle.filter(pl.col("target_end_date") < day).write_csv(
            hub / "target-data" / "oracle-output.csv"
        )
        weekly = hr.ensemble(hub, "my-blend", state=tmp_path / "s", output=tmp_path, **options)
        assert problems(weekly.path, hub) == []
        ours = weekly.table.filter(target="wk inc flu hosp", output_type="quantile")
        theirs = backtest.filter(ROUND.cast(pl.String) == day)
        assert np.allclose(values(ours), values(theirs)), day
    assert_frame_equal(weekly.table, hr.ensemble(real, "my-blend", **options).table)
