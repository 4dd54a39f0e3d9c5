import signal
import subprocess
from pathlib import Path

import polars as pl
import pytest
from command_line import COMMAND, forecasts, run, summary
from polars.testing import assert_frame_equal

import hedgerow as hr
from hedgerow._job.storage import locked
from hedgerow.tables.files import read_table

TABLE = forecasts(40)
PANEL = pl.concat(forecasts(40, seed).with_columns(shop=pl.lit(f"1.{seed}0")) for seed in (1, 2))
STATE = Path("job.state")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def job(rows, flags="", status=0, output="out.csv"):
    rows.write_csv("today.csv")
    return run(f"combine today.csv --state job.state -o {output} {flags}", status)


@pytest.mark.parametrize(
    ("before", "after"), [(pl.Float64, pl.Int64), (pl.Int64, pl.Float64), (pl.Datetime,) * 2]
)
def test_earlier_forecasts_are_kept_however_their_series_is_typed(before, after):
    rows = pl.concat(forecasts(40, seed).with_columns(series=seed) for seed in (1, 2))
    written = []
    for dtype in (before, after):
        rows.cast({"series": dtype}).write_parquet("today.parquet")
        run("combine today.parquet --time time --state job.state --window 3 -o out.csv")
        written.append(read_table("out.csv")["hedgerow"].to_list())
    assert written[1] == written[0]


def test_later_runs_need_no_flags_and_equal_a_backtest():
    days = PANEL.sort("time").with_columns(pl.col("time").str.to_date().dt.to_string("%m/%d/%Y"))
    job(days[:62], "--series shop --rule mlpoly --loss absolute --delay 1")
    job(days[62:])  # February 1 to 9, which alone would be ambiguous
    whole = hr.combine(days, series="shop", rule="mlpoly", loss="absolute", delay=1)
    assert_frame_equal(read_table("out.csv", text=["shop"]), whole.table[62:])


def test_outcomes_may_come_in_a_file_of_their_own():
    job(TABLE[:30].with_columns(y=pl.when(pl.int_range(30) < 29).then("y")))
    job(TABLE[29].select("time", "y"))
    job(TABLE[30].drop("y"))
    assert read_table("out.csv")["hedgerow"][0] == pytest.approx(hr.combine(TABLE).forecast[30])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_repeating_a_job_keeps_what_the_state_has_forgotten(suffix):
    names = [f"out.{suffix}", f"weights.{suffix}"]
    flags = f"--series shop --window 5 --weights {names[1]}"
    job(PANEL, flags, output=names[0])
    first, state = [read_table(name, text=["shop"]) for name in names], STATE.read_bytes()
    assert "skipped" in job(PANEL.reverse(), flags, output=names[0]).out
    for name, before in zip(names, first, strict=True):
        assert_frame_equal(read_table(name, text=["shop"]).reverse(), before, rel_tol=1e-12)
    assert STATE.read_bytes() == state


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_repeating_a_hub_s_job_keeps_its_forgotten_tasks(output):
    tasks = TABLE.rename({"time": "target_end_date"}).with_columns(location=pl.lit("06"))
    tasks.select("target_end_date", "location", observation="y").write_csv("truth.csv")
    rows = tasks.unpivot(
        ["a", "b"], index=["target_end_date", "location"], variable_name="model_id"
    )
    rows = rows.with_columns(output_type=pl.lit("median"), output_type_id=None)
    flags = "--truth truth.csv --window 5 --rule adahedge"
    job(rows, flags, output=output)
    first = read_table(output)
    assert "skipped" in job(rows, flags, output=output).out
    assert len(first) == len(TABLE)
    assert_frame_equal(read_table(output), first)


def test_forgotten_rows_stay_empty_over_an_unrelated_file():
    job(TABLE, "--window 5")
    Path("out.csv").write_text("name,hedgerow\nx,1\n")
    job(TABLE)
    assert read_table("out.csv")["hedgerow"][:30].null_count() == 30


def test_a_state_needs_a_time_column():
    assert "needs a time column" in job(TABLE.drop("time"), status=2).err
    assert not STATE.exists()
    assert not Path("out.csv").exists()


def test_a_contradicting_flag_changes_nothing():
    job(TABLE[:20], "--rule mlpoly")
    before = STATE.read_bytes(), Path("out.csv").read_bytes()
    assert "saved with rule" in job(TABLE[20:], "--rule adahedge", status=2).err
    assert (STATE.read_bytes(), Path("out.csv").read_bytes()) == before


def test_changed_values_need_reissue():
    open_row = TABLE[20].drop("y")
    job(TABLE[:20])
    job(open_row)
    first = read_table("out.csv")["hedgerow"][0]
    changed = open_row.with_columns(pl.col("a", "b") + 50)
    assert "reissue" in job(changed, status=2).err
    job(changed, "--reissue")
    assert read_table("out.csv")["hedgerow"][0] > first + 40


@pytest.mark.parametrize(
    ("trouble", "status"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
        (lambda: Path("absent/disk").touch(), 2),
    ],
)
def test_a_job_stopped_while_writing_leaves_all_whole_and_can_be_rerun(
    monkeypatch, trouble, status
):
    def write_half(self, file, **options):
        file.write(b"time,")
        trouble()

    job(TABLE[:20])
    TABLE[20:].write_csv("today.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(pl.DataFrame, "write_csv", write_half)
        run("combine today.csv --state job.state -o out.csv", status)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    job(TABLE[20:])
    assert_frame_equal(read_table("out.csv"), hr.combine(TABLE).table[20:])


def test_two_jobs_on_one_state_lose_no_update():
    shops = PANEL.partition_by("shop")
    job(PANEL.filter(pl.col("time") < "2024-01-11"), "--series shop --pool shop --rule mlpoly")
    for number, rows in enumerate(shops):
        rows.write_csv(f"{number}.csv")
    with locked(STATE):  # so that both are waiting when it comes free
        jobs = [
            subprocess.Popen([*COMMAND, "combine", f"{number}.csv", "--state", STATE])
            for number in range(2)
        ]
        with pytest.raises(subprocess.TimeoutExpired):
            jobs[0].wait(3)
    assert [each.wait(120) for each in jobs] == [0, 0]
    PANEL.write_csv("all.csv")
    assert summary("combine all.csv --state job.state")["counts"]["repeated"] == len(PANEL)
