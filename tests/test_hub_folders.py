import json

import polars as pl
import pytest
from command_line import run
from hubs import make_hub, values, week, write_folder
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import hedgerow as hr
from hedgerow.errors import HedgerowError
from hedgerow.tables.files import read_table

OUTPUT, TRUTH = make_hub(rounds=5)


@pytest.fixture
def folder(tmp_path):
    return write_folder(OUTPUT, tmp_path / "model-output", parquet=["b-high"])


def read_submission(path):
    return pl.read_csv(path, schema_overrides={"location": pl.String}, try_parse_dates=True)


def test_a_folder_of_csv_and_parquet_is_the_collected_table(folder):
    (folder / "README.md").write_text("Submit here.")
    (folder / "a-sharp" / "notes.csv").write_text("not,a,submission")
    (folder / "a-sharp" / f"._{week(0)}-a-sharp.csv").write_bytes(b"\0\5\26\7")
    path = folder / "c-vague" / f"{week(1)}-c-vague.csv"
    read_submission(path).select(OUTPUT.columns[:0:-1]).write_csv(path, quote_style="always")
    expected = values(hr.combine(OUTPUT, truth=TRUTH).table)
    for given in (folder, str(folder.parent)):
        table = hr.combine(given, truth=TRUTH).table
        assert_array_equal(values(table), expected)
    assert table.columns == OUTPUT.columns[1:]
    assert (table.schema["reference_date"], table.schema["location"]) == (pl.Date, pl.String)


def configure(folder, text):
    (folder.parent / "hub-config").mkdir()
    (folder.parent / "hub-config" / "tasks.json").write_text(text)


def test_values_obey_the_limits_of_their_own_target(folder):
    def task(target, **value):
        ids = {"target": {"required": None, "optional": [target]}}
        return {"task_ids": ids, "output_type": {"quantile": {"value": value}}}

    free = values(hr.combine(folder, truth=TRUTH).table)
    tasks = [
        task("wk inc hosp", type="integer", minimum=190),
        task("share of visits", type="double", minimum=0, maximum=1),
    ]
    configure(folder, json.dumps({"rounds": [{"model_tasks": tasks}]}))
    table = hr.combine(folder, truth=TRUTH).table
    assert free.min() < 190
    assert_array_equal(values(table), free.clip(190).round())
    assert table.schema["value"].is_integer()


def test_a_broken_configuration_is_named(folder):
    configure(folder, '{"rounds": [{}]}')
    with pytest.raises(HedgerowError, match=r"tasks\.json"):
        hr.combine(folder, truth=TRUTH)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",0.25,", ",1.25,", "Row 2 of 2024-10-19-c-vague.csv, column 'output_type_id'"),
        (",0.25,", ",0.5,", "Rows 2 of 2024-10-19-c-vague.csv and 3 of 2024-10-19-c-vague.csv"),
        ("2024-10-12", "12/10/24", "Row 1 of 2024-10-19-c-vague.csv, .* is not a date"),
        (",0.25,", ",0.25,x", "Row 2 of 2024-10-19-c-vague.csv, column 'value': 'x"),
        (",0.25,", ",0.25,1,2,", "Cannot read .*2024-10-19-c-vague.csv"),
        ("output_type_id", "quantile", "c-vague.csv' is not hubverse model output"),
    ],
)
def test_a_fault_names_its_file(folder, old, new, message):
    path = folder / "c-vague" / f"{week(2)}-c-vague.csv"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(HedgerowError, match=message):
        hr.combine(folder, truth=TRUTH)


def test_a_folder_without_submissions(tmp_path):
    with pytest.raises(HedgerowError, match="holds no model output"):
        hr.combine(tmp_path, truth=TRUTH)


def test_the_command_writes_hubverse_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = OUTPUT.filter(pl.col("location") != "US")
    output.write_csv("hub.csv")
    TRUTH.write_csv("truth.csv")
    run("combine hub.csv --truth truth.csv --delay 1 -o out.csv --weights weights.csv")
    table = read_submission("out.csv")
    assert table.columns == OUTPUT.columns[1:]
    assert set(table["location"]) == {"06", "25"}
    assert_allclose(values(table), values(hr.combine(output, truth=TRUTH).table))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_repeated_command_keeps_the_rounds_that_are_forgotten(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    output, truth = make_hub(rounds=9, horizons=(0, 1))
    # As pandas saves dates, beside a task id that this target does not use.
    output = output.cast({pl.Date: pl.Datetime("ns")}).with_columns(age=pl.lit(None, pl.Int32))
    output.write_parquet("hub.parquet")
    truth.write_csv("truth.csv")
    command = f"combine hub.parquet --truth truth.csv --state hub.state --window 2 -o {name}"
    run(command)
    first = read_table(name)
    assert json.loads(run(f"{command} --json").out)["counts"]["too_old"]
    assert_frame_equal(read_table(name), first, check_row_order=False)


def test_the_weekly_command_on_a_growing_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output, truth = make_hub(rounds=9, horizons=(0, 1))
    backtest = hr.combine(output, truth=truth).table
    for number in range(9):
        write_folder(output.filter(reference_date=week(number)), tmp_path / "model-output")
        truth.filter(pl.col("target_end_date") < week(number)).write_csv("truth.csv")
        run("combine model-output --truth truth.csv --state hub.state --window 4 -o out.csv")
        latest = read_submission("out.csv").filter(reference_date=week(number))
        assert_allclose(values(latest), values(backtest.filter(reference_date=week(number))))
