"""The figures: that what is drawn is what happened."""

import io

import matplotlib
import numpy as np
import polars as pl
import pytest
import report_cases as cases
from matplotlib import pyplot
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from report_cases import CASES, combined

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("error")

PLOTS = ["plot_forecast", "plot_weights", "plot_regret", "plot_awake", "plot_ranking"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture
def no_window():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def row_names(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.parametrize("plot", [*PLOTS, "plot_series"])
def test_a_plot_makes_its_own_axes_and_changes_no_setting(plot, no_window):
    before = matplotlib.rcParams.copy()
    ax = getattr(cases.awkward(), plot)()
    ax.figure.savefig(io.BytesIO(), format="png")
    assert ax.has_data()
    assert pyplot.get_fignums() == [ax.figure.number]
    assert matplotlib.rcParams.copy() == before


@pytest.mark.parametrize("case", ["no outcomes", "one row", "outcomes only", "allocation"])
def test_plots_draw_on_the_axes_given_and_leave_their_figure_alone(case, no_window):
    result, figure = CASES[case](), Figure((5, 12))
    for plot, ax in zip(PLOTS, figure.subplots(len(PLOTS)), strict=True):
        assert getattr(result, plot)(ax=ax) is ax
    figure.savefig(io.BytesIO(), format="png")
    assert tuple(figure.get_size_inches()) == (5, 12)
    assert not pyplot.get_fignums()


def test_a_series_is_drawn_in_time_order_from_shuffled_rows(ax):
    result = combined(cases.panel().sample(fraction=1, shuffle=True, seed=0))
    south = result.table.filter(series="south").sort("time")
    outcome, forecast = result.plot_forecast(ax, series="south").lines
    assert_allclose(forecast.get_xdata(), date2num(south["time"].to_numpy()))
    assert_allclose(forecast.get_ydata(), south["hedgerow"])
    assert_allclose(outcome.get_ydata(), south["y"])


def test_a_long_run_is_averaged_and_says_so(ax):
    result = combined(*cases.noisy(600_000, 2))
    forecast = result.plot_forecast(ax).lines[1]
    assert "means over 1,000 rows" in ax.get_title("left")
    assert_allclose(forecast.get_ydata(), result.forecast.reshape(-1, 1000).mean(axis=1))


def test_last_gives_a_close_up(ax):
    result = combined(*cases.noisy(2000, 2))
    forecast = result.plot_forecast(ax, last=50).lines[1]
    assert_allclose(forecast.get_xydata(), np.c_[1951:2001, result.forecast[-50:]])


def test_a_line_breaks_at_a_long_pause(ax):
    rows = cases.table(200)
    outcome = combined(pl.concat([rows[:30], rows[150:]])).plot_forecast(ax).lines[0]
    assert np.flatnonzero(np.isnan(outcome.get_ydata())).tolist() == [30]


def test_fractional_times_keep_their_values(ax):
    outcome = CASES["fractional times"]().plot_forecast(ax).lines[0]
    assert_allclose(outcome.get_xdata(), np.arange(60) / 12 - 2)


def test_of_several_forecasts_for_a_time_the_latest_is_drawn(ax):
    rows = [(cutoff, cutoff + h, 0.0, float(h)) for cutoff in range(5) for h in (1, 2)]
    result = combined(pl.DataFrame(rows, ["cutoff", "ds", "y", "a"], orient="row"))
    assert result.plot_forecast(ax).lines[1].get_ydata().tolist() == [1, 1, 1, 1, 1, 2]


def test_a_daily_run_shows_the_remembered_rows_once_each(ax):
    today, backtest = cases.daily(), combined(cases.table(62))
    outcome, forecast = today.plot_forecast(ax).lines
    assert_allclose(forecast.get_ydata(), backtest.forecast)
    assert_allclose(outcome.get_ydata(), [*backtest._scored.outcomes[:-1], np.nan])


def test_intervals_are_drawn_from_their_own_ends(ax):
    result = cases.quantiles()
    result.plot_forecast(ax)
    assert legend(ax)[1:] == ["hedgerow, median", "95% interval", "80% interval", "50% interval"]
    heights = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(heights) == set(result.forecast[:, [2, 6]].ravel())


def test_calibration_sets_probabilities_against_frequencies(ax):
    given, outcomes = np.repeat([0.25, 0.75], 10), np.repeat([1, 0, 1, 0], [4, 6, 9, 1])
    combined(given[:, None], outcomes, loss="brier").plot_forecast(ax)
    assert_allclose(ax.lines[1].get_xydata(), [[0.25, 0.4], [0.75, 0.9]])


def test_votes_are_counted_by_outcome(ax):
    votes, outcomes = np.array(list("aaabbbbb")), np.array(list("aaaaabbb"))
    combined(votes[:, None], outcomes, loss="zero_one").plot_forecast(ax)
    notes = dict(zip(row_names(ax), [text.get_text() for text in ax.texts], strict=True))
    assert notes == {"a": "2 of 5 wrong (40%)", "b": "0 of 3 wrong (0%)"}


def test_wealth_compounds(ax):
    result = CASES["portfolio"]()
    assert_allclose(result.plot_forecast(ax).lines[0].get_ydata(), result.forecast.cumprod())


def test_the_lowest_layer_is_the_heaviest_expert(ax):
    result = combined(cases.table())
    heaviest = result.weights.sum(axis=0).argmax()
    heights = result.plot_weights(ax).collections[0].get_paths()[0].vertices[:, 1]
    assert legend(ax)[-1] == result.experts[heaviest]
    assert set(heights) == {0, *result.weights[:, heaviest]}


def test_negative_weights_are_lines(ax):
    result = cases.negative_weights()
    drawn = dict(zip(legend(result.plot_weights(ax)), ax.lines, strict=False))
    assert result.weights[-1, 1] < 0
    assert_allclose(drawn["1"].get_ydata(), result.weights[:, 1])


def test_without_kept_weights_the_latest_are_drawn(ax):
    result = CASES["weights not kept"]()
    result.plot_weights(ax)
    drawn = dict(zip(row_names(ax), [bar.get_width() for bar in ax.patches], strict=True))
    assert drawn == result.summary["weights"]


def test_the_map_shows_who_answered(ax):
    x, y = cases.noisy(30, 2)
    x[:10, 0] = np.nan
    combined(x, y, experts=["late", "early"]).plot_awake(ax)
    assert row_names(ax) == ["early", "late"]
    assert_allclose(ax.images[0].get_array(), ~np.isnan(x.T[::-1]))


def test_regret_is_drawn_under_its_bound(ax):
    run = hr.allocate(cases.losses(), hr.AdaHedge())
    regret, _, bound = run.plot_regret(ax).lines
    assert_allclose(regret.get_ydata(), run.regret)
    assert_allclose(bound.get_ydata(), run.bound)


def test_a_panel_shows_the_series_with_the_highest_regret(ax):
    result = combined(cases.panel())
    worst = result.regrets.max(axis=1).argmax()
    path = result.plot_regret(ax).lines[0].get_ydata()
    assert legend(ax)[0] == f"highest: {result.series[worst]}"
    assert_allclose(path, result.regret[result._scored.series_of_row == worst])


def test_no_bound_is_drawn_without_a_proof(ax):
    hr.combine(cases.table()).plot_regret(ax)
    assert "no bound is proven" in ax.get_title("left")
    assert legend(ax) == ["regret"]


def test_the_ranking_of_one_series_matches_that_series_alone(ax):
    rows = cases.panel()
    scores = combined(rows.filter(series="east")).scores
    combined(rows).plot_ranking(ax, series="east")
    names = [name.removeprefix("plain ") for name in row_names(ax)]
    assert names == sorted(scores, key=scores.get)
    expected = [scores[name] / scores["hedgerow"] - 1 for name in names]
    assert_allclose([bar.get_width() for bar in ax.patches], expected)


def test_a_wild_expert_does_not_flatten_the_ranking(ax):
    x, y = cases.noisy(60, 6)
    x[:, -1] += 1000
    result = combined(x, y, rule="ridge")
    *others, wild = (abs(bar.get_width()) for bar in result.plot_ranking(ax).patches)
    assert wild <= 8 * max(others)
    assert ax.texts[-1].get_text() == f"+{result.scores['5'] / result.scores['hedgerow'] - 1:,.0%}"


def test_the_best_and_worst_series_are_kept_and_the_rest_counted(ax):
    rows = cases.panel([f"s{index}" for index in range(25)])
    errors = (
        combined(rows)
        .table.group_by("series")
        .agg(
            ratio=((pl.col("hedgerow") - pl.col("y")) ** 2).sum()
            / ((pl.mean_horizontal("a", "b", "c") - pl.col("y")) ** 2).sum()
        )
    )
    ranked = errors.sort("ratio")["series"].to_list()
    assert row_names(combined(rows).plot_series(ax)) == [*ranked[:8], "… 9 more", *ranked[-8:]]


def test_series_are_named_as_in_the_input(ax):
    rows = pl.concat(cases.panel([1, 2]).with_columns(shop=pl.lit(name)) for name in "AB")
    for settings in [{"series": ["shop", "series"]}, {"pool": "shop"}]:
        combined(rows, **settings).plot_regret(ax, series=("B", 2))
        assert ax.get_title("left").startswith("B / 2: ")


@pytest.mark.parametrize(("names", "shown"), [([1.0, 2.0], "2"), ([False, True], "true")])
def test_a_series_is_found_by_the_value_in_its_column(ax, names, shown):
    combined(cases.panel(names)).plot_regret(ax, series=names[1])
    assert ax.get_title("left").startswith(f"{shown}: ")


def test_names_are_neither_mathematics_nor_hidden_nor_blank(ax):
    cases.awkward().plot_weights(ax)
    texts = {text.get_text(): text for text in ax.get_legend().get_texts()}
    assert set(cases.AWKWARD_NAMES[:5]) <= texts.keys()
    assert not texts["$x_1$"].get_parse_math()
    # Which of the two depends on the fonts that are installed.
    assert {"温度予報", r"\u6e29\u5ea6\u4e88\u5831"} & texts.keys()


def test_long_names_keep_both_ends(ax):
    names = [f"model_{'x' * 200}_{end}" for end in ("one", "two")]
    combined(*cases.noisy(30, 2), experts=names).plot_awake(ax)
    assert [(name[:6], name[-3:]) for name in row_names(ax)] == [
        ("model_", "one"),
        ("model_", "two"),
    ]
    assert max(map(len, row_names(ax))) < 40


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: combined(cases.panel()).plot_forecast(series="nort"), "Did you mean 'north'"),
        (lambda: combined(cases.table()).plot_series(), "this run has one"),
        (lambda: combined(cases.table()).plot_forecast(last=0), "last"),
        (lambda: CASES["weights not kept"]().plot_weights(series="east"), "keep_weights"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_leaves_no_figure(call, message, no_window):
    with pytest.raises(hr.HedgerowError, match=message):
        call()
    assert not pyplot.get_fignums()
