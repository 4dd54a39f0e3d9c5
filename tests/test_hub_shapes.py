"""Hubs that word the same forecasts in other ways, as real ones do, get the same ensemble."""

import json
from datetime import date

import polars as pl
import pytest
from command_line import run
from hub_validator import problems
from hubs import (
    LEVELS,
    LOCATIONS,
    START,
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

import hedgerow as hr
from hedgerow.errors import HedgerowError
from hedgerow.tables.hubs.dates import as_dates

OUTPUT, TRUTH = make_hub(6, horizons=(0, 1, 2))
LAST = week(5)
ROUND, TIME, VALUE = pl.col("reference_date"), pl.col("target_end_date"), pl.col("value")
QUANTILES = {"quantile": output_type(LEVELS, required=True)}
VERSIONS = TRUTH.with_columns(as_of=TIME + 2 * WEEK)


def build(folder, output=OUTPUT, truths=None, column="reference_date", unit="week", **more):
    rounds = [round_of([model_task(output, QUANTILES, unit)], column)]
    truths = {"time-series.csv": TRUTH} if truths is None else truths
    return write_hub(folder, output, rounds, truths, column, **more)


def ordered(table):
    table = table.rename(str.lower)
    return table.sort("horizon", "location", "output_type_id")["value"].to_numpy()


def expected(truth=TRUTH):
    return ordered(hr.combine(OUTPUT, truth=truth).table.filter(ROUND == LAST))


def assert_as_usual(hub, truth=TRUTH):
    """Both the submission and the backtest's last round are those of the plainly worded hub."""
    result = hr.ensemble(hub, "my-blend", output=hub)
    assert problems(result.path, hub) == []
    assert result.alerts == []
    assert_allclose(ordered(result.table), expected(truth))
    backtest = hr.combine(hub).table
    assert sorted(backtest.columns) == sorted(result.table.columns)
    rounds = pl.col(backtest.columns[0])
    assert_allclose(ordered(backtest.filter(rounds == rounds.max())), expected(truth))
    return result


def epiweek(column):
    """5 October 2024 ends week 40."""
    return pl.format("EW2024{}", 40 + (pl.col(column) - START).dt.total_days() // 7)


@pytest.mark.parametrize("unit", ["week", "day"])
def test_a_horizon_without_an_end_date(tmp_path, unit):
    output = OUTPUT.drop("target_end_date").rename({"reference_date": "origin_date"})
    output = output.with_columns(pl.col("horizon") * (7 if unit == "day" else 1))
    truths = {"time-series.csv": TRUTH.rename({"target_end_date": "date"})}
    assert_as_usual(build(tmp_path, output, truths, "origin_date", unit))


def test_oracle_output_by_round_and_horizon(tmp_path):
    tasks = OUTPUT.select(TASK).unique().join(TRUTH, ["target_end_date", "location"])
    oracle = tasks.drop("target_end_date").rename({"observation": "oracle_value"})
    assert_as_usual(build(tmp_path, OUTPUT.drop("target_end_date"), {"oracle-output.csv": oracle}))


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("weekly_truth", [True, False])
def test_rounds_named_by_epiweek(tmp_path, ends, weekly_truth):
    output = OUTPUT.with_columns(epiweek("reference_date").alias("reference_date"))
    output = output.rename({"reference_date": "origin_epiweek"})
    output = output if ends else output.drop("target_end_date")
    truth = TRUTH.select("location", "observation", epiweek=epiweek("target_end_date"))
    truth = truth if weekly_truth else TRUTH
    hub = build(tmp_path, output, {"time-series.csv": truth}, "origin_epiweek")
    assert assert_as_usual(hub).file_name == "EW202445-my-blend.csv"
    table = hr.combine(output, truth=truth).table
    assert_allclose(ordered(table.filter(origin_epiweek="EW202445")), expected())


def test_an_epiweek_beside_the_rounds_date_is_no_series(tmp_path):
    assert_as_usual(build(tmp_path, OUTPUT.with_columns(origin_epiweek=epiweek("reference_date"))))


def test_weeks_end_where_their_calendars_say():
    weeks = pl.Series(["EW202242", "EW202053", "EW202501", "EW202553", "2025-W45"])
    ends = [(2022, 10, 22), (2021, 1, 2), (2025, 1, 4), (2026, 1, 3), (2025, 11, 9)]
    assert as_dates(weeks).to_list() == [date(*end) for end in ends]
    with pytest.raises(HedgerowError, match="'EW202453' is not a week"):
        as_dates(pl.Series(["EW202453"]))


def test_a_round_column_of_any_name(tmp_path):
    output = OUTPUT.rename({"reference_date": "made_on"})
    assert_as_usual(build(tmp_path, output, column="made_on"))
    assert hr.combine(output, truth=TRUTH).settings.issued == "made_on"
    with pytest.raises(HedgerowError, match="is the date of the round"):
        hr.combine(output.with_columns(pl.col("made_on").rank("dense")), truth=TRUTH)


def test_rounds_with_names_of_their_own(tmp_path):
    names = {week(number): f"round-{number + 7}" for number in range(6)}
    rounds = [
        round_of([model_task(OUTPUT.filter(day == ROUND), QUANTILES)])
        | {"round_id_from_variable": False, "round_id": name}
        for day, name in names.items()
    ]
    write_hub(tmp_path, OUTPUT, rounds, {"time-series.csv": TRUTH})
    for path in list(tmp_path.glob("model-output/*/*")):
        path.rename(path.with_name(names[date.fromisoformat(path.name[:10])] + path.name[10:]))
    assert assert_as_usual(tmp_path).round == "round-12"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_target_data_in_partitions(tmp_path, suffix):
    versions = VERSIONS.with_columns(target=pl.lit("wk inc hosp"))
    parts = versions.partition_by("as_of", "target", as_dict=True, include_key=False)
    truths = {
        f"time-series/target=wk%20inc%20hosp/as_of={day}/part-0.{suffix}": table
        for (day, _), table in parts.items()
    }
    assert_as_usual(build(tmp_path, truths=truths), VERSIONS)
    table = hr.combine(OUTPUT, truth=tmp_path / "target-data" / "time-series").table
    assert_allclose(ordered(table.filter(ROUND == LAST)), expected(VERSIONS))


@pytest.mark.parametrize(
    "truths",
    [
        {"time-series.parquet": TRUTH.with_columns(as_of=date(2026, 1, 1))},
        {"oracle-output.csv": TRUTH.rename({"observation": "oracle_value"})},
        {
            "latest-hosp.csv": TRUTH.rename(
                {"target_end_date": "truth_date", "observation": "value"}
            ),
            "locations.csv": pl.DataFrame({"location": LOCATIONS, "population": 9}),
        },
        {"time-series.csv": TRUTH.with_columns(pl.col("location").str.strip_prefix("0"))},
        {"time-series.csv": TRUTH.rename(str.upper)},
    ],
)
def test_target_data_as_hubs_keep_it(tmp_path, truths):
    assert_as_usual(build(tmp_path, truths=truths, file_format="parquet"))


def test_the_date_column_that_the_configuration_or_a_flag_names(tmp_path, monkeypatch):
    truth = TRUTH.rename({"target_end_date": "week_end"})
    truth = truth.with_columns(week_start=pl.col("week_end").dt.offset_by("-6d"))
    hub = build(tmp_path, truths={"time-series.csv": truth})
    monkeypatch.chdir(hub)
    TRUTH.write_csv("truth.csv")
    run("ensemble . --model-id my-blend --truth truth.csv -o out --strict")
    assert "--time" in run("combine . --truth target-data/time-series.csv", 2).err
    run("combine . --truth target-data/time-series.csv --time week_end -o out.parquet")
    assert_allclose(ordered(pl.read_parquet("out.parquet").filter(ROUND == LAST)), expected())
    (hub / "hub-config" / "target-data.json").write_text(json.dumps({"date_col": "week_end"}))
    assert_as_usual(hub)


def test_a_truth_of_one_target_that_it_does_not_name():
    both = pl.concat([OUTPUT, OUTPUT.with_columns(VALUE / 9, target=pl.lit("deaths"))])
    with pytest.raises(HedgerowError, match="--target"):
        hr.combine(both, truth=TRUTH)
    table = hr.combine(both, "wk inc hosp", truth=TRUTH).table
    assert_allclose(ordered(table.filter(ROUND == LAST)), expected())


def test_no_target_learns_from_outcomes_that_may_be_anothers(tmp_path):
    both = pl.concat([OUTPUT, OUTPUT.with_columns(VALUE / 9, target=pl.lit("deaths"))])
    result = hr.ensemble(build(tmp_path, both), "my-blend")
    assert [part["weights_from"] for part in result.parts] == ["equal", "equal"]
    assert [alert.kind for alert in result.alerts] == ["no_target_data"]


def test_a_place_without_outcomes_is_usual_but_a_missing_column_is_not(tmp_path):
    hub = build(tmp_path, truths={"time-series.csv": TRUTH.filter(pl.col("location") != "US")})
    assert hr.ensemble(hub, "my-blend").alerts == []
    ages = OUTPUT.join(pl.DataFrame({"age": ["young", "old"]}), how="cross")
    (alert,) = hr.ensemble(build(tmp_path, ages), "my-blend").alerts
    assert "no column 'age'" in alert.message


def test_a_version_that_came_after_the_deadline_is_not_used(tmp_path):
    due = {"submissions_due": {"relative_to": "reference_date", "start": -6, "end": -3}}
    rounds = [round_of([model_task(OUTPUT, QUANTILES)], **due)]
    for days, weeks in [("11d", 2), ("12d", 3)]:
        truths = {"time-series.csv": TRUTH.with_columns(as_of=TIME.dt.offset_by(days))}
        hub = write_hub(tmp_path, OUTPUT, rounds, truths)
        assert_as_usual(hub, TRUTH.with_columns(as_of=TIME + weeks * WEEK))


def test_a_team_that_spells_things_its_own_way(tmp_path):
    hub = build(tmp_path)
    for path in hub.glob("model-output/b-high/*"):
        rows = pl.read_csv(path, infer_schema=False).rename(str.upper)
        rows.with_columns(pl.col("LOCATION").str.strip_prefix("0")).write_csv(
            path, include_bom=True
        )
    assert_as_usual(hub)


def test_columns_in_upper_case(tmp_path):
    names = {"horizon": "Horizon", "location": "LOCATION", "target_end_date": "Target_End_Date"}
    assert "Horizon" in assert_as_usual(build(tmp_path, OUTPUT.rename(names))).table.columns
    result = hr.combine(OUTPUT.rename(str.upper).to_pandas(), truth=TRUTH)
    assert_allclose(ordered(pl.from_pandas(result.table).filter(REFERENCE_DATE=LAST)), expected())


def test_limits_hold_for_their_own_round_and_task(tmp_path):
    old, new = OUTPUT.filter(ROUND < LAST), OUTPUT.filter(ROUND == LAST)
    capped = {"quantile": output_type(LEVELS, kind="integer", maximum=100)}
    tasks = [
        model_task(new, QUANTILES, location=choices("06", "25")),
        model_task(new, {"quantile": output_type(LEVELS, minimum=900)}, location=choices("US")),
    ]
    rounds = [round_of(tasks), round_of([model_task(old, capped)])]
    hub = write_hub(tmp_path, OUTPUT, rounds, {"time-series.csv": TRUTH})
    limit = pl.when(ROUND < LAST).then(100).when(location="US").then(900).otherwise(VALUE)
    right = hr.combine(OUTPUT, truth=TRUTH).table.with_columns(value=limit)
    assert_allclose(values(hr.combine(hub).table), values(right))
    assert_allclose(values(hr.ensemble(hub, "my-blend").table), values(right.filter(ROUND == LAST)))


def test_a_hub_of_whole_numbers_in_an_old_schema(tmp_path):
    quantile = {
        "output_type_id": {"required": [0.5], "optional": [0.025, 0.25, 0.75, 0.975]},
        "value": {"type": "integer", "minimum": 0},
    }
    mean = quantile | {"output_type_id": {"required": None, "optional": ["NA"]}}
    rounds = [round_of([model_task(OUTPUT, {"quantile": quantile, "mean": mean})])]
    hub = write_hub(tmp_path, OUTPUT, rounds, {"time-series.csv": TRUTH}, file_format="parquet")
    result = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert problems(result.path, hub) == []
    assert_allclose(ordered(result.table), expected().round())


def binary():
    """Whether the count is above 230, as pmf ids 0.0 and 1.0, and an oracle that writes 0 and 1."""
    above = (VALUE > 230) * 0.8 + 0.1
    medians = OUTPUT.filter(output_type_id=0.5).with_columns(output_type=pl.lit("pmf"))
    output = pl.concat(
        medians.with_columns(output_type_id=name, value=value)
        for name, value in [(0.0, 1 - above), (1.0, above)]
    )
    oracle = pl.concat(
        TRUTH.with_columns(
            output_type=pl.lit("pmf"),
            output_type_id=pl.lit(str(name)),
            oracle_value=((pl.col("observation") > 230) == name).cast(int),
        ).drop("observation")
        for name in (0, 1)
    )
    return output, oracle


def test_pmf_ids_that_are_numbers(tmp_path):
    output, oracle = binary()
    result = hr.combine(output, truth=oracle)
    assert result.summary["scored_rows"] == 6 * 3 * 3
    rounds = [round_of([model_task(output, {"pmf": output_type([0, 1])})])]
    hub = write_hub(tmp_path, output, rounds, {"oracle-output.csv": oracle})
    submission = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert problems(submission.path, hub) == []
    assert_allclose(values(submission.table), values(result.table.filter(ROUND == LAST)))


def test_a_named_model_with_only_another_output_type_is_asleep():
    other = binary()[0].filter(model_id="b-high").with_columns(model_id=pl.lit("d-pmf"))
    named = ["a-sharp", "b-high", "c-vague", "d-pmf"]
    result = hr.combine(pl.concat([OUTPUT, other]), truth=TRUTH, experts=named)
    assert result.experts == named
    assert not result.weights[:, 3].any()
    assert_allclose(ordered(result.table.filter(ROUND == LAST)), expected())


def test_a_model_that_lacks_levels_is_an_alert():
    output = OUTPUT.filter((pl.col("model_id") != "b-high") | (pl.col("output_type_id") == 0.5))
    (alert,) = hr.combine(output, truth=TRUTH).alerts
    assert (alert.kind, alert.expert) == ("missing_levels", "b-high")


@pytest.mark.parametrize(
    ("compound", "length"),
    [
        (None, 3),
        (["reference_date", "target", "location"], 3),
        (["reference_date", "target"], 9),
        (["reference_date", "target", "location", "horizon", "target_end_date"], 1),
    ],
)
def test_a_hub_of_samples_alone_learns_its_weights_from_them(tmp_path, compound, length):
    number = pl.col("output_type_id").rank("dense")
    if compound is None:
        number += 10 * pl.col("location").rank("dense")
    output = OUTPUT.with_columns(output_type=pl.lit("sample"), output_type_id=number)
    sample = samples_type(5, compound, type="integer")
    rounds = [round_of([model_task(output, {"sample": sample})])]
    hub = write_hub(tmp_path, output, rounds, {"time-series.csv": TRUTH}, file_format="parquet")
    result = hr.ensemble(hub, "my-blend", output=tmp_path)
    assert problems(result.path, hub) == []
    assert set(result.table["output_type_id"].value_counts()["count"]) == {length}
    assert result.parts[0]["weights"]["a-sharp"] > 0.4


def test_shares_of_a_whole_still_sum_to_one(tmp_path):
    def shares(table, name, *keys):
        return table.with_columns(pl.col(name) / pl.col(name).sum().over("target_end_date", *keys))

    means = OUTPUT.filter(output_type_id=0.5).with_columns(
        output_type=pl.lit("mean"), output_type_id=None
    )
    output = shares(means, "value", "model_id", "reference_date")
    task = model_task(output, {"mean": output_type(minimum=0, maximum=1)})
    task["target_metadata"][0]["target_type"] = "compositional"
    truths = {"time-series.csv": shares(TRUTH, "observation")}
    table = hr.ensemble(write_hub(tmp_path, output, [round_of([task])], truths), "my-blend").table
    assert_allclose(table.group_by("horizon").agg(VALUE.sum())["value"], 1)


def test_a_hub_without_target_data_or_configuration_says_so(tmp_path):
    result = hr.ensemble(build(tmp_path / "new", truths={}), "my-blend")
    assert [alert.kind for alert in result.alerts] == ["no_target_data"]
    truths = {"time-series.csv": TRUTH.with_columns(target=pl.lit("something else"))}
    result = hr.ensemble(build(tmp_path / "other", truths=truths), "my-blend")
    assert [alert.kind for alert in result.alerts] == ["no_target_data"]
    with pytest.raises(HedgerowError, match=r"no hub-config/tasks\.json"):
        hr.ensemble(write_folder(OUTPUT, tmp_path / "model-output"), "my-blend")
