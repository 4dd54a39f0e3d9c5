import gzip
import io
import os
import threading
import zipfile
from datetime import datetime, time

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.tables.files import limits, read_table, write_table

PLAIN = "time,series,y,a\n2024-01-01,06,1234.5,-2\n2024-01-02,NA,0.25,\n"
TABLE = pl.DataFrame(
    {
        "time": ["2024-01-01", "2024-01-02"],
        "series": ["06", "NA"],
        "y": [1234.5, 0.25],
        "a": [-2, None],
    }
)
SEMICOLONS = PLAIN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        file = tmp_path / "table [1].csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(file, **options)

    return read


SAVED_FORMS = {
    "plain": PLAIN,
    "bom": "\ufeff" + PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "doubled returns": PLAIN.replace("\n", "\r\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "r write.table": PLAIN.replace("0.25,", "0.25,NA").replace(",", " "),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("1234", "1.234"),
    "thousands spaces": COMMAS.replace("1234", "1\u00a0234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "money": PLAIN.replace("1234.5", '"$1,234.50"').replace("-2,", "(2),").replace("0.25", "25%"),
    "minus sign": PLAIN.replace(",-2", ",\u22122"),
    "accountant": PLAIN.replace(",-2", ",(2)"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.split()),
    "spaces": PLAIN.replace(",", " , "),
    "title": "Load; hourly, in MW\n\n" + PLAIN,
    "padded title": "Load,,,\nExported,2024-02-01,,\n,,,\n" + PLAIN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "empty rows": PLAIN.replace("\n", "\n\n  \n,,,\n"),
    "notes below": PLAIN + "\nSource: us\nEnd,,,\n",
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separators in data": PLAIN.replace("\n", ",\n").replace("a,\n", "a\n"),
    "r missing": PLAIN.replace("0.25,", "0.25,NA"),
    "excel missing": PLAIN.replace("0.25,", "0.25,#N/A"),
    "unnamed dates": PLAIN.removeprefix("time"),
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_gives_the_same_table(read, form):
    assert_frame_equal(read(SAVED_FORMS[form]), TABLE)


@pytest.mark.parametrize("header", ['"","y","a"', '"y","a"', "Unnamed: 0,y,a"])
def test_row_names_are_text(read, header):
    table = read(header + '\n"1",5,6\n"2",7,8\n')
    assert table.to_dict(as_series=False) == {"row": ["1", "2"], "y": [5, 7], "a": [6, 8]}


def test_names_are_made_distinct(read):
    assert read("y,a,a,,b\n1,2,3,4,5\n").columns == ["y", "a", "a (2)", "column 4", "b"]
    assert read("0,1,2\n0.5,0.25,1\n").shape == (1, 3)


def test_one_column_may_have_spaces(read):
    assert read("total loss\n1\n2 000\n3\n").to_dict(as_series=False) == {
        "total loss": [1, 2000, 3]
    }


def test_a_header_alone_is_an_empty_table(read):
    assert read("time,y,a\n").shape == (0, 3)


def test_late_cells_decide_types_too(read):
    table = read("a,b,c,d\n" + "1,,1,x\n" * 1000 + "1.5,2.5,n/a,x\n")
    assert table.row(-1) == (1.5, 2.5, None, "x")
    assert table.dtypes == [pl.Float64, pl.Float64, pl.Int64, pl.String]
    assert read("a,b\n" + "1,\n" * 1000 + "1,late\n").row(-1) == (1, "late")
    assert read("a;b\n" + "1;2\n" * 1000 + "1.234;2,5\n").row(-1) == (1234, 2.5)
    assert read("a;b\n" + "1,5;2\n" * 1000 + "1.234;2\n").row(-1) == (1234, 2)


def test_a_clean_file_is_parsed_as_numbers_at_once(read, monkeypatch):
    schemas = []
    scan = pl.scan_csv

    def watched(*args, **options):
        schemas.append(list(options["schema"].values()))
        return scan(*args, **options)

    monkeypatch.setattr(pl, "scan_csv", watched)
    read("time,y,a,b\n" + "2024-01-01,1,,NA\n" * 1000 + "2024-01-02,1.5,2,3\n")
    assert [schema for schema in schemas if len(schema) > 1] == [[pl.String] + [pl.Float64] * 3]


def test_codes_and_long_integers_keep_their_digits(read):
    table = read("zip,store,ns,y\n01234,1.10,1700000000000000001,1\n", text=["Store"])
    assert table.row(0) == ("01234", "1.10", 1700000000000000001, 1)


def test_keys_that_look_the_same_are_the_same(read):
    table = read("series,y\nLa Ré,1\nLa\u00a0Ré,2\nLa Re\u0301,3\n")
    assert set(table["series"]) == {"La Ré"}


def test_votes_are_read(read):
    table = read("y,a,b\nspam,TRUE,+1\nNA,false,-1\n")
    assert table.rows() == [("spam", True, 1), (None, False, -1)]


def test_a_stray_word_stays_beside_plain_numbers(read):
    table = read("y;a\n1;1.234,5\n2;about 7\n3;2,5\n")
    assert table["a"].to_list() == ["1234.5", "about 7", "2.5"]


def test_markers_of_missing_values_match_by_text_or_value(read):
    table = read("y;a\n-200,0;kaputt\n1,5;-200\n2;3\n", missing=["-200", "kaputt"])
    assert table.rows() == [(None, None), (1.5, None), (2.0, 3)]


@pytest.mark.parametrize("mark", ".,")
def test_an_ambiguous_mark_is_refused_until_settled(read, mark):
    content = f"y;a\n7;1{mark}234\n"
    with pytest.raises(HedgerowError, match=r"row 1, column 'a'.*--decimal"):
        read(content)
    assert read(content, decimal=mark)["a"][0] == 1.234
    assert read(content, decimal=".,".replace(mark, ""))["a"][0] == 1234


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    content = "y,prévision\n1,2\n".encode(encoding)
    with pytest.raises(HedgerowError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).columns == ["y", "prévision"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("0.5,0.25\n0.1,0.2\n", "no row of column names"),
        ("0,1\n1,0\n0,1\n", "no row of column names"),
        ("y,a,b\n1,2,3\n1,2,3,4\n1,2,3\n", "line 3 has 4 cells"),
        ("y,a,b\n1,2,3\n1,3\n1,2,3\n", "line 3 has 2 cells"),
        ("y,a\n1,2,5\n1,3,5\n", "line 2 has 3 cells"),
        ("y,a,b\n" + "1,2,3\n" * 999 + "1,2", "line 1001 has 2 cells"),
        ('y,a\n1,2\n"3,4\n5,6\n', "line 3 has a quotation mark"),
        ("day,a\nMon,1\nTue,2\nTotal,3\n", "row 3 .* sums up"),
        (b"y,a\n" + b"1,x\n" * 9999 + b"1,\xe9\n", "--encoding"),
        (gzip.compress(PLAIN.encode())[:-12], "damaged"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "not a workbook"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(HedgerowError, match=rf"table \[1\].csv: .*{message}"):
        read(content)


def test_absent_files_and_unknown_options_are_refused(read, tmp_path):
    with pytest.raises(HedgerowError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(HedgerowError, match="not the name of an encoding"):
        read(PLAIN, encoding="klingon")


def test_standard_input_and_pipes(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED_FORMS["gzip"])))
    assert_frame_equal(read_table("-"), TABLE)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[PLAIN], daemon=True).start()
    assert_frame_equal(read_table(pipe), TABLE)


def test_input_past_a_limit_is_refused(read, tmp_path, monkeypatch):
    with (tmp_path / "sparse.csv").open("wb") as sparse:
        sparse.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(HedgerowError, match="limit of 4,096 MiB"):
        read_table(sparse.name)
    with pytest.raises(HedgerowError, match="200 times"):
        read(gzip.compress(b"1,2\n" * (1 << 18)) * 100)
    with pytest.raises(HedgerowError, match="a line passes"):
        read("1," * limits.MAX_LINE)
    with pytest.raises(HedgerowError, match="20,001 columns"):
        read(",".join(["a"] * 20_001))
    with pytest.raises(HedgerowError, match="500,000,000 cells"):
        read(",".join(["a"] * 1000) + "\n" * 1_000_000)
    monkeypatch.setattr(limits, "MAX_CELLS", 7)
    TABLE.write_parquet(tmp_path / "table.parquet")
    with pytest.raises(HedgerowError, match="7 cells"):
        read_table(tmp_path / "table.parquet")


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, start=1):
                sheet.write_row(number, 1, row)
    return path


def test_a_workbook_keeps_every_digit(tmp_path):
    rows = [
        ["Forecasts"],
        ["Date", "Clock", "series", "y", "a"],
        [datetime(2024, 2, 1), time(9, 45), "06", 1.23456789012e-12, "NA"],
        [datetime(2024, 2, 2), time(10), 7, 3, "4.5"],
    ]
    table = read_table(workbook(tmp_path / "a.xlsx", {"Notes": [["Read me"]], "Data": rows}))
    assert table.columns == rows[1]
    assert table.rows() == [
        ("2024-02-01", "09:45:00", "06", 1.23456789012e-12, None),
        ("2024-02-02", "10:00:00", "7", 3.0, 4.5),
    ]


def test_a_workbook_may_hold_numbers_as_text_and_broken_formulas(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "a", "b"])
        sheet.write_row(1, 0, [1.234, "1.234,5"])
        sheet.write_formula(1, 2, "=1/0", value="#DIV/0!")
    with pytest.warns(HedgerowWarning, match="#DIV/0!"):
        assert read_table(tmp_path / "a.xlsx").row(0) == (1.234, 1234.5, None)


def test_a_choice_of_sheet_is_never_silent(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"A": [["y", "a"], [1, 2]], "B": [["y", "a"], [3, 4]]})
    with pytest.warns(HedgerowWarning, match="--sheet"):
        assert read_table(path).row(0) == (1, 2)
    assert read_table(path, sheet="B").row(0) == (3, 4)
    with pytest.raises(HedgerowError, match="Unknown sheet"):
        read_table(path, sheet="C")


def test_a_far_away_cell_is_refused_before_it_fills_the_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "y")
        sheet.write("XFD1048576", 1)
    with pytest.raises(HedgerowError, match="1,048,576 rows by 16,384 columns"):
        read_table(tmp_path / "a.xlsx")


def test_a_pandas_index_in_parquet_is_no_forecast(tmp_path):
    pl.DataFrame({"y": [1.0], "__index_level_0__": [7]}).write_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").to_dicts() == [{"y": 1.0, "row": "7"}]


RISKY = pl.DataFrame({"=name()": ["=cmd()", "-1+x", "{=a}", "-2.5"], "y": [-1.5, 0.1, None, 2e-30]})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "CSV.gz", "parquet", "xlsx"])
@pytest.mark.parametrize("table", [TABLE, RISKY])
def test_what_is_written_reads_back(tmp_path, suffix, table):
    write_table(table, tmp_path / f"out.{suffix}")
    assert_frame_equal(read_table(tmp_path / f"out.{suffix}"), table, check_exact=True)
    assert len(list(tmp_path.iterdir())) == 1


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path, capsys):
    write_table(RISKY.fill_null(float("nan")), "-")
    assert capsys.readouterr().out == "'=name(),y\n'=cmd(),-1.5\n'-1+x,0.1\n{=a},\n-2.5,2e-30\n"
    write_table(RISKY, tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<t>=cmd()</t>" in sheet
    assert b"<f" not in sheet


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (old := tmp_path / "out.csv").write_text("old")
    with pytest.raises(HedgerowError, match="Cannot write"):
        write_table(pl.DataFrame({"nested": [[1]]}), old)
    for name in ["out.json", "out.json.gz", "out.parquet.gz", "out.xlsx.gz"]:
        with pytest.raises(HedgerowError, match=r"choose \.csv"):
            write_table(TABLE, tmp_path / name)
    with pytest.raises(HedgerowError, match="do not fit"):
        write_table(pl.DataFrame({"a": range(1 << 20)}), tmp_path / "out.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
