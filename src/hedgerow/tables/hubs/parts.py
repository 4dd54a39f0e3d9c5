"""One target and output type of a hub, cut down to what tasks.json lists for it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from hedgerow._job.job import Job
from hedgerow.alerts import alert
from hedgerow.errors import StateError, listing
from hedgerow.tables.hubs.columns import (
    LEVEL_DECIMALS,
    MODEL,
    ROUND,
    as_key,
    spelled_like,
)
from hedgerow.tables.hubs.config import ModelTask
from hedgerow.tables.hubs.learning import Learned
from hedgerow.tables.hubs.pooling import Weights
from hedgerow.tables.hubs.tasks import POINTS, Hub

# More probability than this on classes that the hub does not list makes a forecast unusable.
_STRAY_PROBABILITY = 1e-3


@dataclass
class Part:
    """One target and output type."""

    target: dict[str, Any]
    output_type: str
    tasks: list[ModelTask]
    """The model tasks of any round that take it."""
    forecasts: Hub | pl.DataFrame | None = None
    """The round's forecasts, which for samples are rows."""
    learned: Learned | None = None
    weights: Weights | None = None
    source: str = "equal"
    """Where the weights come from."""
    rows: int = 0

    @property
    def target_name(self) -> str:
        return ", ".join(str(value) for value in self.target.values() if value is not None)

    @property
    def name(self) -> str:
        return f"{self.target_name}: {self.output_type}".removeprefix(": ")

    @property
    def models(self) -> list[str]:
        """Those that forecast it in the round."""
        if isinstance(self.forecasts, Hub):
            return self.forecasts.models_in(self.forecasts.given > 0)
        return [] if self.forecasts is None else sorted(self.forecasts[MODEL].unique())


def _listed_ids(part: Part) -> list[Any]:
    """The part's levels, classes or thresholds over all rounds, in order."""
    values = {value for task in part.tasks for value in task.outputs[part.output_type].ids.values}
    if part.output_type == "quantile":
        return sorted({round(float(value), LEVEL_DECIMALS) for value in values})
    if part.output_type == "pmf":
        return sorted({*map(as_key, values)})
    keys = pl.Series([*{*map(as_key, values)}], dtype=pl.String)
    numbers = keys.cast(pl.Float64, strict=False)
    return keys.gather((keys if numbers.has_nulls() else numbers).arg_sort()).to_list()


def with_listed_ids(hub: Hub, part: Part, round_id: str, saved: Job | None) -> Hub:
    """The forecasts on the ids that tasks.json lists, so that no one team's file can add any."""
    if part.output_type in POINTS:
        return hub
    ids = _listed_ids(part)
    kept = saved and (saved.settings.quantiles or saved.settings.classes)
    if kept and (new := [each for each in ids if each not in kept]):
        raise StateError(
            f"The hub now lists {listing(new)} for {part.name}, which the state has no place for. "
            "Remove the state: the next run then learns the hub's history again."
        )
    if kept:
        ids = [*kept[:-1]] if part.output_type == "cdf" else [*kept]
    found = hub.ids if part.output_type == "quantile" else spelled_like(hub.ids, ids)
    forecasts = np.full((len(hub.tasks), len(ids), len(hub.models)), np.nan)
    asked, index = np.zeros(forecasts.shape[:2], bool), {each: n for n, each in enumerate(ids)}
    for old, each in enumerate(found):
        if (new_place := index.get(each)) is not None:
            forecasts[:, new_place] = np.fmax(forecasts[:, new_place], hub.forecasts[:, old])
            asked[:, new_place] |= hub.asked[:, old]
    unlisted = ~found.is_in(ids).to_numpy()
    stray = ~np.isnan(hub.forecasts[:, unlisted]).all(axis=1)
    if part.output_type == "pmf":
        stray = np.nansum(hub.forecasts[:, unlisted], axis=1) > _STRAY_PROBABILITY
        usable = (hub.given > 0) & ~stray
        forecasts = np.where(usable[:, None], np.nan_to_num(forecasts), np.nan)
    stray &= (hub.tasks[ROUND] == round_id).to_numpy()[:, None]
    if stray.any():
        gave = hub.models_in(np.asarray(stray))
        shown = found.filter(pl.Series(unlisted & hub.asked[stray.any(axis=1)].any(axis=0)))
        cause = f"tasks.json does not list the output_type_id {listing(shown, 3)}"
        alert_unlisted(part, f"rows of {listing(gave)}", cause)
    return replace(hub, forecasts=forecasts, ids=pl.Series(ids), asked=asked)


def alert_unlisted(part: Part, what: str, cause: str) -> None:
    alert("not_in_tasks", f"Left out {what} for {part.name}: {cause}.")
