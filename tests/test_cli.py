import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import COMMAND, forecasts, run, summary

import hedgerow as hr
from hedgerow._job.catalogue import CATALOGUE
from hedgerow.tables.files import read_table

TABLE = forecasts(40)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("in.csv")
    TABLE.select("a", "b").write_csv("losses.csv")


def test_combine_writes_the_input_with_the_library_s_forecast():
    done = run("combine in.csv -o out.csv --weights weights.csv")
    result = hr.combine(TABLE)
    assert done.out == f"{result}\n"
    assert read_table("out.csv").equals(result.table)
    assert read_table("weights.csv").equals(result.weight_table)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss pinball:quantile=0.9", {"loss": "pinball:quantile=0.9"}),
        ("--block 4 --delay 1", {"block": 4, "delay": 1}),
        ("--block 7d", {"block": "7d"}),
        ("--known 3d", {"known": "3d"}),
        ("--discount 0.9", {"discount": 0.9}),
        ("--prior 3,1", {"prior": [3, 1]}),
        ("--prior b=1,a=3", {"prior": [3, 1]}),
        ("--no-gradient", {"gradient": False}),
        ("--experts b", {"experts": ["b"]}),
        ("--target a --experts y --experts b", {"y": "a", "experts": ["y", "b"]}),
        ("--level 80,95", {"level": [80, 95]}),
    ],
)
def test_flags_reach_the_library(flags, options):
    run(f"combine in.csv --rule adahedge -o out.parquet {flags}")
    written = pl.read_parquet("out.parquet")
    assert written.equals(hr.combine(TABLE, rule="adahedge", **options).table)
    assert not written.equals(hr.combine(TABLE, rule="adahedge").table)


def test_keys_keep_their_spelling_and_commas_can_be_quoted():
    Path("in.csv").write_text('day,shop,y,"a, b",c\n1,1.10,5,4,9\n1,1.1,5,6,9\n')
    done = run("""combine in.csv --time day --series shop --experts '"a, b"' -o -""")
    assert pl.read_csv(done.out.encode(), infer_schema=False)["shop"].to_list() == ["1.10", "1.1"]
    assert "2 series" in done.err


def test_reading_flags_settle_what_a_file_cannot():
    text = "Tag;y;Prévision\n01/02/2024;1.500;-200\n02/01/2024;2.500;2.400\n"
    Path("in.csv").write_text(text, "cp1252")
    flags = ""
    for flag, value in [
        ("--encoding", "cp1252"),
        ("--decimal", ","),
        ("--time-format", "%d/%m/%Y"),
    ]:
        assert flag in run(f"combine in.csv {flags}", status=2).err
        flags += f" {flag} {value}"
    assert summary(f"combine in.csv {flags} --missing -200")["combined"] == 100**2


def test_outcomes_may_come_from_a_second_file():
    TABLE.drop("y").write_csv("forecasts.csv")
    TABLE.select("time", "y").reverse().write_csv("truth.csv")
    scores = summary("combine forecasts.csv --truth truth.csv")["scores"]
    assert scores == summary("combine in.csv")["scores"]


def test_allocate_writes_weights():
    done = run("allocate losses.csv --rule adahedge --delay 2 -o - --json")
    expected = hr.allocate(TABLE.select("a", "b").to_numpy(), "adahedge", delay=2)
    np.testing.assert_array_equal(pl.read_csv(done.out.encode())["a", "b"], expected.weights)
    assert json.loads(done.err)["bound"] == expected.bound


def test_compare_ranks_rules_with_experts():
    run("compare in.csv --rule adahedge --rule mlpoly --block 2 -o ranking.csv")
    expected = hr.compare(TABLE, rules=["adahedge", "mlpoly"], block=2).table
    assert pl.read_csv("ranking.csv")["name", "loss"].equals(expected["name", "loss"])
    assert "AdaHedge" in run("compare losses.csv --losses --rule adahedge").out


@pytest.mark.parametrize("command", ["combine in.csv", "allocate losses.csv"])
def test_a_report_is_written(command):
    run(f"{command} --rule adahedge --report page.html")
    assert "AdaHedge" in Path("page.html").read_text(encoding="utf-8")


def test_rules_describes_every_rule():
    facts = summary("rules")
    assert list(facts) == list(CATALOGUE)
    assert all(rule["guarantee"] and rule["pick_it"] for rule in facts.values())
    assert "eta=none, horizon=none" in run("rules Hedge").out


@pytest.mark.parametrize("command", ["", "combine", "allocate", "compare", "rules"])
def test_help_has_examples(command):
    assert f"examples:\n  hedgerow {command}" in run(f"{command} --help").out


def test_help_and_version_import_no_heavy_library():
    script = "from hedgerow.cli import *; main(['--version']); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith(f"hedgerow {hr.__version__}\n")
    assert not {"numpy", "polars", "numba", "rich"} & set(done.stdout.split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "COMMAND"),
        ("combine", "FILE"),
        ("combine in.csv --colour", "--colour"),
        ("combine absent.csv", "No such file"),
        ("combine in.csv --rule hedgee", "Did you mean 'hedge'"),
        ("combine in.csv --rule hedge:rate=1", "Unknown parameter"),
        ("combine in.csv --target z", "no outcome column 'z'"),
        ("combine in.csv --level high", "'high' is not a number"),
        ("combine in.csv --block -1", "block"),
        ("combine in.csv --decimal x", "decimal mark"),
        ("combine in.csv -o in.csv", "would overwrite the input"),
        ("combine in.csv --weights link.csv", "would overwrite the input"),
        ("combine in.csv --truth losses.csv --report losses.csv", "would overwrite --truth"),
        ("combine in.csv --state s -o ./s", "would overwrite --state"),
        ("combine in.csv -o x.csv --weights x.csv", "would overwrite --output"),
        ("combine in.csv -o - --weights -", "both be standard output"),
        ("combine in.csv --state -", "needs a file"),
        ("combine in.csv -o out.csv --weights absent/w.csv", "folder that exists"),
        ("combine in.csv -o out.json", "choose .csv"),
        ("allocate losses.csv -o losses.csv", "would overwrite the input"),
        ("allocate .", "directory"),
        ("compare . --losses", "directory"),
        ("compare losses.csv --losses --series a", "does not apply"),
        ("rules best", "Unknown rule"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(command, message):
    Path("link.csv").symlink_to("in.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run(command, status=2)
    assert message in done.err
    assert (done.out, done.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("word", ["about 7", "inf"])
def test_a_bad_cell_is_named_among_decimal_commas(word):
    Path("in.csv").write_text(f"y;a;b\n1,5;1.234,5;2\n2,5;{word};2\n3,5;2,5;2\n")
    error = run("combine --rule mlpoly in.csv", status=2).err
    assert "Row 2" in error
    assert "'a'" in error


def test_redirected_input_is_not_overwritten(monkeypatch):
    with Path("in.csv").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "would overwrite" in run("combine - -o in.csv", status=2).err
        assert summary("combine -")["rows"] == len(TABLE)


def test_a_bar_is_shown_on_a_terminal_only(monkeypatch):
    assert "Combining" not in run("combine in.csv").err
    monkeypatch.setenv("TERM", "xterm")
    done = run("combine in.csv", terminal=True)
    assert "Combining" in done.err
    assert "100%" in done.err
    assert "\x1b" not in done.out


def test_a_closed_pipe_ends_the_job_quietly_and_unsaved():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "combine", "in.csv", "-o", "-", "--state", "job.state"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 141
    assert "Error" not in done.stderr
    assert not Path("job.state").exists()


@pytest.mark.parametrize(
    ("name", "flags", "experts"),
    [
        (
            "rte_eco2mix.csv",
            "--time 'Date - Heure' --target 'Consommation (MW)' "
            "--experts 'Prévision J-1 (MW),Prévision J (MW)'",
            2,
        ),
        ("epf_germany.csv", "--target 'Real price'", 10),
        ("entsoe_swiss_load.csv", "--target 'Actual Total Load [MW] - BZN|CH'", 1),
        ("opera_weekly_load.csv", "--target target", 2),
    ],
)
def test_published_forecasts_combine(shared, name, flags, experts):
    found = summary(f"combine '{shared}/data/as_found/{name}' {flags}")
    assert (len(found["experts"]), found["scored_rows"]) == (experts, found["rows"])
    assert bool(found["columns"].get("time")) == (name != "opera_weekly_load.csv")
    assert found["combined"] <= 1.05 * found["mean"]
