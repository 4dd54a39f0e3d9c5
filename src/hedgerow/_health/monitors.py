"""The alerts that stand for a job now. They need no state: they follow from its recent rows."""

import numpy as np

from hedgerow._health.feeds import feed_alerts
from hedgerow._health.history import History, history_of_run
from hedgerow._health.performance import performance_alerts
from hedgerow._job.run import Run
from hedgerow.alerts import Alert


def standing_alerts(history: History | None, *, has_loss: bool = True) -> list[Alert]:
    """What is wrong after the last row. Without `has_loss`, the job's loss is not worked out."""
    if history is None:
        return []
    with np.errstate(all="ignore"):  # a feed may hold anything, infinity too
        return [*feed_alerts(history), *performance_alerts(history, has_loss=has_loss)]


def alerts_after(run: Run) -> list[Alert]:
    """The alerts that `status` would show for the state that this run leaves."""
    return standing_alerts(history_of_run(run))
