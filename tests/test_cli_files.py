"""Several files in, and unused columns out as they went in."""

from datetime import date
from pathlib import Path

import polars as pl
import pytest
from command_line import forecasts, run, summary
from numpy.testing import assert_allclose

import hedgerow as hr
from hedgerow.tables.files import read_table, write_table

TABLE = forecasts(20)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n")


def cells(name):
    return pl.read_csv(name, infer_schema=False)


UNUSED = {
    "country": ["NA", "FR", "NA"],
    "version": ["1.10", "1.1", "2"],
    "code": ["5E5", "7", "NA"],
    "id": ["123456789012345678901", "1", "2"],
    "flag": ["TRUE", "FALSE", "TRUE"],
    "count": ["1", "2", "3"],
}


@pytest.mark.parametrize("source", ["in.csv", "in.csv.gz", "in.xlsx"])
@pytest.mark.parametrize("choice", ["--experts a,b", "--exclude version,code,count"])
def test_unused_columns_come_out_as_they_went_in(source, choice):
    write_table(pl.DataFrame(UNUSED).hstack(TABLE[:3]), source)
    run(f"combine {source} {choice} -o out.csv")
    assert cells("out.csv").select(*UNUSED).to_dict(as_series=False) == UNUSED
    run(f"combine {source} {choice} -o out.parquet")
    typed = pl.read_parquet("out.parquet")
    assert (typed["version"].to_list(), typed["count"].to_list()) == (UNUSED["version"], [1, 2, 3])


def test_unused_cells_stay_in_their_rows_among_titles_and_empty_rows():
    save("in.csv", "Title", "time,,v,y,a", "1,,1.10,5,4", ",,,,", "2,,1.20,5,4", "A note,,,,")
    run("combine in.csv --exclude v -o out.csv")
    assert cells("out.csv")["v"].to_list() == ["1.10", "1.20"]


def test_months_with_a_point_keep_their_order_and_spelling():
    save("in.csv", "date,y,a,b", "11.2023,10,9,12", "12.2023,10,9,12", "01.2024,9,9,12")
    run("combine in.csv -o out.csv")
    assert cells("out.csv")["date"].to_list() == ["11.2023", "12.2023", "01.2024"]
    assert cells("out.csv")["hedgerow"][0] == "10.5"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["time,y,a,b", "2024.9,10,9,12", "2024.10,10,9,12"], "two parts of a date"),
        (["date\ty\ta\tb", "13.01.2024\t1.020\t990\t1.050"], "--decimal"),
        (["time,y,a,b", ",MW,MW,MW", "1,10,9,12", "2,10,9,12"], "row of units"),
        (["date;y;a", "UTC;[MW];[MW]", "13.01.2024;1,5;2,5", "14.01.2024;1,5;2,5"], "row of units"),
    ],
)
def test_what_could_be_misread_is_refused(lines, message):
    save("in.csv", *lines)
    assert message in run("combine in.csv", status=2).err


def test_a_workbook_gets_as_text_what_its_cells_cannot_hold():
    ids, days = [1234567890123456789, 1234567890123456788], [date(1899, 12, 1), date(1900, 2, 1)]
    write_table(pl.DataFrame({"series": ids, "time": days}), "out.xlsx")
    assert read_table("out.xlsx").rows() == [
        (str(n), str(d)) for n, d in zip(ids, days, strict=True)
    ]
    with pytest.raises(hr.HedgerowError, match="Row 2, column 'note': the text is too long"):
        write_table(pl.DataFrame({"note": ["", "x" * 40_000]}), "long.xlsx")
    assert not Path("long.xlsx").exists()


@pytest.mark.parametrize("name", ["out.arrow", "out.feather"])
def test_arrow_files_are_written_and_read(name):
    write_table(TABLE, name)
    assert pl.read_ipc(name).equals(TABLE)
    assert read_table(name).equals(TABLE)


@pytest.mark.parametrize("name", ["out.jsonl", "out.orc", "out.arrow.gz"])
def test_another_format_s_name_never_gets_csv(name):
    with pytest.raises(hr.HedgerowError, match=r"choose \.csv"):
        write_table(TABLE, name)


def save_models(rows):
    for model in "ab":
        rows.select("time", forecast=model).write_csv(f"{model}.csv")


def test_a_file_for_each_model_and_several_of_outcomes():
    save_models(TABLE)
    TABLE[:9].select("time", "y").write_csv("y1.csv")
    TABLE[9:].select("time", "y").write_parquet("y2.parquet")
    run("combine a.csv b.csv --truth y1.csv y2.parquet -o out.csv")
    assert cells("out.csv").columns == ["time", "a", "b", "hedgerow"]
    assert_allclose(pl.read_csv("out.csv")["hedgerow"], hr.combine(TABLE).forecast)
    named = summary("combine gam=a.csv xgb=b.csv --truth y1.csv --truth y2.parquet")
    assert named["experts"] == ["gam", "xgb"]
    assert summary("compare a.csv b.csv y1.csv y2.parquet --rule mlpoly")["scored_rows"] == 20
    assert "would overwrite" in run("combine a.csv b.csv -o b.csv", status=2).err


def test_a_job_knows_a_lone_file_by_its_name():
    TABLE[:19].write_csv("past.csv")
    run("combine past.csv --state job.state")
    save_models(TABLE[19:])
    run("combine b.csv --state job.state -o out.csv")
    assert cells("out.csv").columns == ["time", "b", "hedgerow"]


def test_retract_withdraws_outcomes_even_without_new_rows():
    TABLE[:19].write_csv("past.csv")
    TABLE[17:18].select("time").write_csv("wrong.csv")
    TABLE.clear().write_csv("none.csv")
    TABLE[19:].write_csv("today.csv")
    run("combine past.csv --state job.state")
    run("combine none.csv --state job.state --retract wrong.csv")
    run("combine today.csv --state job.state -o out.csv")
    without = TABLE.with_columns(TABLE["y"].clone().scatter(17, None))
    assert_allclose(pl.read_csv("out.csv")["hedgerow"], hr.combine(without).forecast[19:])


def test_strict_writes_everything_and_then_fails_on_an_alert():
    TABLE[:19].write_csv("past.csv")
    TABLE[19:].write_csv("today.csv")
    first = run("combine past.csv --state job.state --strict -o out.csv --json", status=3)
    assert '"new_state"' in first.out
    assert len(cells("out.csv")) == 19
    run("combine today.csv --state job.state --strict")
