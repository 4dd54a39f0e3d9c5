"""The page: what it says, and that any run gets one."""

import re
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
import report_cases as cases
from report_cases import AWKWARD_NAMES, CASES, Page, combined

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("error")


def words(result):
    """The verdict and the ranking, without the wait for figures."""
    return Page(result._repr_html_()).text


def off_by(*errors, rows=40, **settings):
    """Equal weights on experts that miss a zero outcome by these amounts."""
    x = np.column_stack([np.broadcast_to(error, rows) for error in errors])
    return hr.combine(x, np.zeros(rows), rule="hedge:eta=1e-15", **settings)


@pytest.mark.parametrize("case", CASES)
def test_every_run_gets_a_whole_page_that_needs_nothing_else(case, tmp_path):
    result = CASES[case]()
    page = Page.of(result, tmp_path)
    assert page.headline in words(result)
    assert page.tags.count("svg") >= 2
    assert not re.search(r"\b(nan|inf|None)\b(?!\))", " ".join([page.text, *page.lettering]))
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert all(link.startswith(("#", "data:")) for link in links)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert {link[1:] for link in links if link[0] == "#"} <= set(ids)
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("errors", "headline"),
    [
        ((1, -1.5), "The combination beat every expert."),
        ((1, 3), "The combination lost to the best expert."),
        ((1, 1.004), "The combination narrowly lost to the best expert."),
        ((1, 1), "The combination matched the best expert."),
        ((2,), "The combination matched its only expert."),
        ((1, 2, 9), "The combination lost to the best expert and the median."),
        ((-1, -1, 1, 3), "The combination beat the best expert, but lost to the median."),
    ],
)
def test_the_headline_says_who_won(errors, headline):
    assert words(off_by(*errors)).startswith(headline)


def test_the_verdict_gives_the_scores():
    text = words(off_by(1, 3, experts=["near", "far"]))
    assert "mean square loss over 40 rows was 4, 300% above that of near (1)" in text
    assert "is 120." in text


def test_a_sleeper_earns_nothing_for_answering_only_the_easy_rows():
    easy = np.arange(80) < 40
    size = np.where(easy, 1.0, 10.0)
    result = off_by(
        size, -2 * size, np.where(easy, 4.0, np.nan), rows=80, experts=["a", "b", "choosy"]
    )
    assert result.scores["choosy"] < result.scores["a"]
    text = words(result)
    assert "of a (50.5), the best regular expert" in text
    assert "none did better than the combination" in text
    assert "choosy 40 16 1 +1,500%" in text


def test_a_sleeper_that_won_its_rows_is_not_passed_over():
    text = words(off_by(2, -3, -3, 5, np.where(np.arange(80) < 30, 0.01, np.nan), rows=80))
    assert text.startswith("The combination beat the best regular expert, but not every part-time")
    assert "1 did better than the combination" in text


def test_two_lucky_rows_do_not_top_the_ranking():
    text = words(off_by(2, -3, -3, 5, np.where(np.arange(80) < 2, 0, np.nan), rows=80))
    assert text.startswith("The combination beat the best expert.")
    assert "1 expert answered too rarely to rank" in text


def test_with_no_regular_expert_the_strongest_is_the_one_to_beat():
    rows = np.arange(200)
    shifts = [(3, 0, 90), (1, 0, 30), (2, 90, 145), (2, 145, 200)]
    errors = [np.where((rows >= start) & (rows < end), e, np.nan) for e, start, end in shifts]
    assert "30 rows answered by expert 1, the strongest" in words(off_by(*errors, rows=200))


def test_a_bound_is_stated_only_where_there_is_one(tmp_path):
    proven = combined(cases.table())
    assert f"MLPoly guarantees that it is at most {proven.bound:.4g}." in words(proven)
    page = Page.of(hr.combine(cases.table()), tmp_path)
    assert "There is no bound" in page.text
    assert "guarantees" not in page.text


def test_a_short_or_unscored_run_claims_nothing():
    assert words(off_by(1, -1.5, rows=3)).startswith("Too early to tell: on 3 rows,")
    assert words(CASES["no outcomes"]()).startswith("There is nothing to score yet.")


@pytest.mark.parametrize(
    ("errors", "standing"), [((1, -1.5), "leads every"), ((1, 3), "trails the")]
)
def test_a_resumed_run_is_judged_on_the_whole_job(errors, standing):
    today = hr.combine(np.array([[0.0, 1.0]]), np.zeros(1), resume=off_by(*errors))
    assert words(today).startswith(f"Since the job began, the combination {standing}")
    assert "scores cover only the rows it sent or settled" in words(today)


def test_negative_losses_are_compared_by_difference():
    gains = np.tile([-1.0, -3.0], (40, 1))
    assert "was -2, 1 above that of expert 1 (-3)".replace("-", "\N{MINUS SIGN}") in words(
        hr.allocate(gains, "hedge:eta=1e-15")
    )


def test_an_allocation_leaves_out_the_rounds_that_awake_switches_off():
    losses, awake = np.tile([1.0, 3.0], (80, 1)), np.ones((80, 2))
    awake[:50, 1] = 0
    run = hr.allocate(losses, "hedge:eta=1e-15", awake=awake, experts=["day", "night"])
    assert "night 30 3 2 +50%" in words(run)


def test_the_coverage_of_intervals_is_reported():
    result = CASES["intervals"]()
    assert f"the 80% interval held {result.scores['hedgerow coverage-80']:.1%}" in words(result)


def test_the_page_breaks_the_loss_down_and_shows_the_context(tmp_path):
    rng, rows = np.random.default_rng(0), cases.table(400)
    heat, sky = rng.normal(size=400), rng.choice(["<clear>", "$dull$"], 400)
    y = rows["y"] + 3 * heat + 2 * (sky == "<clear>")
    rows = rows.with_columns(y=y, heat=heat, sky=sky, flag=rng.random(400) < 0.2)
    result = hr.combine(rows, context=["heat", "sky", "flag"], block=4, level=80)
    page = Page.of(result, tmp_path)
    for heading in ("Loss over time", "Breakdowns", "Calibration", "Corrections and context"):
        assert heading in page.text
    assert {"What heat added to the forecast", "<clear>", "$dull$"} <= set(page.lettering)
    assert result.summary["timing"] in page.text
    first = result.evaluate("position").row(0, named=True)
    assert f"0 100 {first['loss']:.4g} " in page.text


def test_the_page_names_the_columns_taken_and_left_out(tmp_path):
    result = combined(cases.table().with_columns(remark=pl.lit("dry")))
    page = Page.of(result, tmp_path, title="Demand & supply")
    assert f"Experts a b c Left out remark ({result.summary['left_out']['remark']})" in page.text
    assert page.text.startswith("Demand & supply")


def test_names_stay_text_in_the_page_and_its_figures(tmp_path):
    result = cases.awkward()
    page, display = Page.of(result, tmp_path, title="</title><script>"), Page(result._repr_html_())
    for name in AWKWARD_NAMES:
        assert name in page.text
        assert name in display.text
        # In the two rankings, the legend of the weights, and the map of who was awake.
        assert page.lettering.count(name) >= 4
    assert {"$y_1$", "$t_1$"} <= set(page.lettering)
    assert "<b>note" in page.text
    assert "script" not in page.tags + display.tags


def test_control_characters_in_a_name_are_spelled_out(tmp_path):
    page = Page.of(combined(*cases.noisy(30, 2), experts=["a\x00\nb", "c"]), tmp_path)
    assert r"'a\x00\nb'" in page.lettering


def test_the_page_depends_on_neither_row_order_nor_matplotlib_settings(tmp_path):
    rows = cases.panel()
    combined(rows).report(tmp_path / "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "svg.image_inline": False}):
        before = matplotlib.rcParams.copy()
        combined(rows.sample(fraction=1, shuffle=True, seed=0)).report(tmp_path / "other.html")
        assert matplotlib.rcParams.copy() == before
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "other.html").read_bytes()


def test_a_report_that_fails_leaves_the_old_one(tmp_path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    path = tmp_path / "report.html"
    path.write_text("yesterday")
    monkeypatch.setattr("matplotlib.figure.Figure.draw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        off_by(1, 2).report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["yesterday"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(hr.HedgerowError, match="does not exist"):
        off_by(1, 2).report(tmp_path / "nowhere" / "report.html")


def test_libraries_load_only_when_needed(tmp_path):
    script = """
import sys, hedgerow as hr
run = hr.allocate([[0.0, 1.0]])
print(run)
assert not {"jinja2", "matplotlib"} & sys.modules.keys()
run._repr_html_()
assert "matplotlib" not in sys.modules
run.report("report.html")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_a_real_panel_of_969_series(shared, tmp_path):
    rows = pl.read_csv(shared / "data" / "temperature_pnw.csv", infer_schema_length=None)
    page = Page.of(hr.combine(rows), tmp_path)
    assert "36,826 rows of 969 series" in page.text
    assert "Best and worst series" in page.text
    assert (tmp_path / "report.html").stat().st_size < 3_000_000
