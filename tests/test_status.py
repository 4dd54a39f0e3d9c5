"""`status` and `explain`, in Python and on the command line."""

import json
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import run, summary
from filelock import FileLock
from seasons import DAY, EXPERTS, changed, day, season

import hedgerow as hr
from hedgerow._job.storage import load_job

SAMPLES = sorted((Path(__file__).parent / "states").glob("*/*.state"))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(table, **settings):
    result = hr.combine(table, **settings)
    result.save("job.state")
    return result


def adds_up(explanation):
    total = np.sum([np.array(part, float) for part in explanation["parts"].values()], axis=0)
    return np.allclose(total, np.array(explanation["forecast"], float), 1e-10, 1e-10, True)


def test_status_gives_progress_scores_and_weights():
    table = changed(season(40), "y", None, DAY == 39)
    result = saved(table, block="1d", level=80)
    found = summary("status job.state")
    assert found == hr.status("job.state").summary
    assert found["latest_outcome"] == "2024-02-08 23:00"
    assert found["latest_forecast"] == "2024-02-09 23:00"
    assert (found["open_forecasts"], found["oldest_open"]) == (48, "2024-02-09")
    assert (found["series"], found["alerts"]) == (2, [])
    recent = result.table.filter(DAY.is_between(11, 38))
    assert found["recent"]["rows"] == len(recent)
    error = (recent["hedgerow"] - recent["y"]) ** 2
    assert found["recent"]["combined"] == pytest.approx(error.mean())
    held = recent["y"].is_between(recent["hedgerow-lo-80"], recent["hedgerow-hi-80"])
    assert found["recent"]["coverage"] == {"80": pytest.approx(held.mean())}
    for index, name in enumerate(EXPERTS):
        expert = found["experts"][name]
        assert expert["loss"] == pytest.approx(((recent[name] - recent["y"]) ** 2).mean())
        assert expert["weight"] == pytest.approx(result.weights[-48:, index].mean())
    assert found["experts"]["weekend"]["last_delivered"] == "2024-02-04 23:00"
    assert "No alert stands" in run("status job.state --strict").out


def test_status_shows_standing_alerts_and_strict_fails_on_them():
    saved(changed(season(60), "y", None, DAY >= 35), block="1d")
    assert "No outcome has come for the forecasts from 2024-02-05 on" in run("status job.state").out
    run("status job.state --strict", status=3)


def test_status_and_explain_change_nothing_and_take_no_lock(tmp_path):
    saved(season(3), block="1d")
    with FileLock(".job.state.lock"):
        before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
        run("status job.state")
        run("explain job.state --time 2024-01-02T18:00 --series north")
        assert before == {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in tmp_path.iterdir()}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_sample_state_has_a_status_and_explanations(path):
    found = hr.status(path)
    assert json.loads(json.dumps(found.summary, allow_nan=False)) == found.summary
    assert all(name in str(found) for name in found.summary["experts"])
    weights = [expert["weight"] for expert in found.summary["experts"].values()]
    assert path.stem == "ridge" or sum(weights) == pytest.approx(1)
    if (time := found.summary["latest_forecast"]) and not time.startswith("row"):
        series = load_job(path).series[-1] if found.summary["series"] > 1 else None
        command = f"explain {path} --time '{time}'" + f" --series {series}" * bool(series)
        assert adds_up(summary(command))
        assert "forecast" in run(command).out


def test_status_and_explain_do_not_wait_for_polars_to_import():
    saved(season(3), block="1d")
    commands = [["status"], ["explain", "--time", "2024-01-02", "--series", "north"]]
    program = (
        "import sys; from hedgerow.cli import main; "
        f"failed = any(main([*each, 'job.state']) for each in {commands}); "
        "sys.exit(failed or 'polars' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_status_of_a_job_that_only_had_live_rounds():
    live = hr.Combiner()
    live.save("job.state")
    assert hr.status("job.state").summary["experts"] == {}
    assert "0 experts" in run("status job.state").out
    for y in np.random.default_rng(0).normal(10, 1, 30):
        live.predict({"good": y + 0.1, "bad": y + 3 * np.sin(9 * y)})
        live.update(y)
    live.predict({"good": 10.0, "bad": 11.0}, key="order-17")
    live.save("job.state")
    found = hr.status("job.state").summary
    assert (found["open_forecasts"], found["alerts"]) == (1, [])
    assert found["experts"]["good"]["weight"] > 0.8


def test_status_of_a_job_on_its_own_loss():
    loss = hr.Loss(lambda x, y: abs(x - y) ** 3, name="cubic")
    saved(season(3), loss=loss, rule="adahedge")
    assert summary("status job.state")["recent"]["loss"] == "absolute"
    assert hr.status("job.state", loss=loss).summary["recent"]["loss"] == "cubic"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"keep_weights": False},
        {"context": ["heat"], "level": 80},
        {"floor": 90, "cap": 110},
        {"floor": 90, "cap": 110, "rule": "mlpoly"},
        {"rule": "adahedge", "keep_weights": False},
    ],
    ids=str,
)
def test_the_parts_add_up_and_the_state_explains_as_the_result_does(settings):
    table = season(20).with_columns(heat=np.random.default_rng(5).normal(size=960))
    table = table.with_columns(pl.col("y") + 3 + 4 * pl.col("heat"))
    result = saved(table, block="1d", experts=EXPERTS, **settings)
    for row in range(0, len(table), 37):
        why, cells = result.explain(row), table.row(row, named=True)
        assert why.forecast == result.forecast[row]
        assert adds_up(why.summary)
        assert {name: each["value"] for name, each in why.summary["experts"].items()} == {
            name: cells[name] for name in EXPERTS
        }
        if result.weights is not None:
            assert why.parts["gam"] == result.weights[row, 0] * cells["gam"]
        command = f"explain job.state --time '{cells['time']}' --series {cells['series']}"
        assert summary(command) == why.summary
        assert run(command).out == f"{why}\n"


def test_what_was_set_aside_is_named_by_the_result_and_by_the_state():
    wild = (pl.col("time") == day(15)) & (pl.col("series") == "south")
    table = changed(changed(season(20), "trees", -999.0, wild), "y", 1e7, wild)
    why = saved(table, block="1d").explain(table.select(wild.arg_true()).item())
    assert [(each["of"], each["name"], each["set_aside"]) for each in why.summary["doubts"]] == [
        ("expert", "trees", True),
        ("outcome", None, True),
    ]
    assert why.parts["trees"] == 0
    assert adds_up(why.summary)
    assert "Set aside:  the expert 'trees'" in str(why)
    assert summary("explain job.state --time 2024-01-16 --series south") == why.summary


def test_the_correction_is_split_by_context_column():
    heat, noise = np.random.default_rng(5).normal(size=(2, 1920))
    table = season(40).with_columns(pl.col("y") + 6 * heat, heat=heat, noise=noise)
    result = hr.combine(table, block="1d", context=["heat", "noise"])
    row = 1800 + int(heat[1800:].argmax())
    parts = result.explain(row).parts
    assert 3 * heat[row] < parts["correction for 'heat'"] < 8 * heat[row]
    assert abs(parts["correction for 'noise'"]) < 1
    assert "other correction" not in parts


def test_an_ensembles_state_shows_each_of_its_jobs(shared):
    hub = shared / "data" / "flusight"
    run(f"ensemble {hub} --model-id our-mix --round 2025-01-25 --state hub.state -o out")
    jobs = summary("status hub.state")["jobs"]
    name = next(name for name in jobs if name.endswith("quantile"))
    assert name in run("status hub.state").out
    where = "--time 2025-01-11 --series 'wk inc flu hosp,06'"
    assert adds_up(summary(f"explain hub.state {where} --job '{name}'"))
    assert "Unknown job" in run(f"explain hub.state {where} --job none", status=2).err


def test_a_row_that_only_brings_its_outcome_is_explained_by_its_forecast():
    table = season(5)
    first = hr.combine(changed(table, "y", None, DAY == 4), block="1d")
    later = hr.combine(table.tail(3).select("series", "time", "y"), resume=first.combiner)
    assert later.explain(-1).parts == first.explain(-1).parts
    assert later.explain(-1).summary["outcome"] == table["y"][-1]


def test_quantiles_are_explained_level_by_level():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 3, 1)) + np.array([-1, 0, 1])
    result = hr.combine(x, random.normal(size=60), quantiles=[0.1, 0.5, 0.9])
    why = result.explain(59)
    assert why.forecast == result.forecast[59].tolist()
    assert adds_up(why.summary)
    assert "part 0.9" in str(why)


def test_explain_reads_a_time_on_the_rows_own_clock():
    hours = pl.datetime_range(
        datetime(2024, 10, 26), datetime(2024, 10, 28), "1h", time_zone="Europe/Paris", eager=True
    )
    values = np.arange(len(hours)) + 100.0
    saved(
        pl.DataFrame({"time": hours, "y": values + 0.5, "a": values, "b": values + 1}),
        rule="mlpoly",
    )
    for time, value in [
        ("2024-10-26 18:00", 118),
        ("2024-10-26T16:00Z", 118),
        ("26 Oct 2024 18:00", 118),
        ("2024-10-27 02:00+01:00", 127),
    ]:
        assert summary(f"explain job.state --time '{time}'")["experts"]["a"]["value"] == value
    refusal = run("explain job.state --time '2024-10-27 02:00'", status=2).err
    assert "'2024-10-27 02:00+02:00' or '2024-10-27 02:00+01:00'" in refusal


def test_explain_takes_the_latest_issue_unless_told():
    rows = [(t, t - ahead, 10.0, 10.0 + ahead, 9.0) for t in range(3, 9) for ahead in (1, 2)]
    saved(pl.DataFrame(rows, ["time", "made", "y", "a", "b"], orient="row"), issued="made")
    assert summary("explain job.state --time 7")["experts"]["a"]["value"] == 11
    assert summary("explain job.state --time 7 --issued 5")["experts"]["a"]["value"] == 12


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("status", "STATE"),
        ("status none.state", "Cannot read the state none.state"),
        ("status .", "Cannot read the state"),
        ("status table.csv", "not a hedgerow state"),
        ("explain job.state", "--time"),
        ("explain job.state --time 2024-01-02", "Say which series with --series: one of 'north'"),
        ("explain job.state --time 2024-01-02 --series nort", "Did you mean 'north'?"),
        ("explain job.state --time soon --series north", "such as '2024-01-03 23:00'"),
        ("explain job.state --time '' --series north", "is not a time"),
        ("explain job.state --time 2024-01-02T00:00Z --series north", "is not a time"),
        ("explain job.state --time 2024-01-02T18:20 --series north", "is 2024-01-02 18:00"),
        ("explain job.state --time 2024-01-02 --series north --issued 1", "leave --issued out"),
    ],
)
def test_bad_arguments_get_one_clear_error(command, cause):
    saved(season(3))
    season(1).write_csv("table.csv")
    ended = run(command, status=2)
    assert cause in ended.err
    assert (ended.out, ended.err.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (3, "from 0 to 2"),
        ("0", "position"),
        (1.0, "position"),
        (day(0), "position"),
        (1, "no fore"),
    ],
)
def test_a_bad_row_gets_a_clear_error(row, cause):
    result = hr.combine([[1, 2], [np.nan, np.nan], [1, 2]], [1, 1, 1])
    with pytest.raises(hr.HedgerowError, match=cause):
        result.explain(row)
