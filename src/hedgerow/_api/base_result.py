"""What the results of `allocate` and `combine` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow.rules.base import Method
from hedgerow.rules.running import Regrets

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hedgerow.report.view import View


class BaseResult(ABC):
    """A rule's run over some rows."""

    def __init__(
        self,
        *,
        experts: list[str],
        weights: Floats | None,
        regret: Floats,
        standing: Regrets,
        trace: Floats | None,
    ) -> None:
        self.experts = experts
        """The name of each column of `weights`."""
        self.weights = weights
        """(rows, experts), as played before each outcome; None with `keep_weights=False`."""
        self.regret = regret
        """After each row, its series' total loss less that of its best expert so far."""
        self._standing, self._trace = standing, trace

    def __repr__(self) -> str:
        return str(self)

    @property
    def rule(self) -> Method:
        return self._standing.rule

    @property
    def bound(self) -> float | None:
        """What the final regret provably cannot exceed on this run, or None without a proof."""
        return self._standing.bound

    @property
    def bounds(self) -> Floats | None:
        """The bound on `regrets`, by series and expert."""
        return self._standing.bounds

    @property
    def regrets(self) -> Floats:
        """The final regret to each expert over its waking rows, as (series, experts)."""
        return self._standing.regrets

    @property
    def discounted_regrets(self) -> Floats:
        """`regrets` with each round multiplied by `discount` once for every later one."""
        return self._standing.discounted_regrets

    @property
    def discounted_bounds(self) -> Floats | None:
        """The bound on `discounted_regrets`."""
        return self._standing.discounted_bounds

    @property
    def rate(self) -> Floats | None:
        """Each row's learning rate, for an exponential rule."""
        return None if self._trace is None else self._trace[:, 0]

    @property
    def mix_loss(self) -> Floats | None:
        """Each row's mix loss, for an exponential rule."""
        return None if self._trace is None else self._trace[:, 1]

    @property
    def mixability_gap(self) -> Floats | None:
        """Each row's mean loss under the weights less its mix loss, for an exponential rule."""
        return None if self._trace is None else self._trace[:, 2]

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write the verdict and every figure as one HTML page that works offline."""
        from hedgerow.report.page import write_page

        write_page(self._read_view(), path, title)

    def plot_forecast(
        self, ax: "Axes | None" = None, *, series: object = None, last: int | None = None
    ) -> "Axes":
        """Forecast against outcome, over the `last` times if given; for `allocate`, the loss.

        Probabilities are drawn as a calibration curve, and votes as counts of mistakes. A panel
        of values shows a typical series unless one is named.
        """
        from hedgerow.report.forecast_figures import draw_forecast

        return self._plot(draw_forecast, ax, series, last=last)

    def plot_weights(self, ax: "Axes | None" = None, *, series: object = None) -> "Axes":
        """Weights over time, in one series or averaged over all; if not kept, the latest."""
        from hedgerow.report.expert_figures import draw_weights

        return self._plot(draw_weights, ax, series)

    def plot_awake(self, ax: "Axes | None" = None, *, series: object = None) -> "Axes":
        """Which experts answered when."""
        from hedgerow.report.expert_figures import draw_awake

        return self._plot(draw_awake, ax, series)

    def plot_regret(self, ax: "Axes | None" = None, *, series: object = None) -> "Axes":
        """Regret over time, against the bound on its final value if there is one."""
        from hedgerow.report.score_figures import draw_regret

        return self._plot(draw_regret, ax, series)

    def plot_ranking(self, ax: "Axes | None" = None, *, series: object = None) -> "Axes":
        """Each expert's loss against the combination's, on the rows that the expert answered."""
        from hedgerow.report.score_figures import draw_ranking

        return self._plot(draw_ranking, ax, series)

    def plot_series(self, ax: "Axes | None" = None) -> "Axes":
        """The series of a panel where the combination did best and worst against the plain mean."""
        from hedgerow.report.canvas import plot
        from hedgerow.report.score_figures import draw_series

        return plot(draw_series, ax, self._read_view())

    def _plot(
        self, draw: Callable[..., None], ax: "Axes | None", series: object, **options: Any
    ) -> "Axes":
        from hedgerow.report.canvas import plot

        view = self._read_view()
        return plot(draw, ax, view, series=view.find_series(series), **options)

    def _repr_html_(self) -> str:
        from hedgerow.report.markup import notebook_html

        return notebook_html(self._read_view())

    @abstractmethod
    def _read_view(self) -> "View":
        """The plain data that reports and figures are made from."""
