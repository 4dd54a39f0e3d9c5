"""Forecasts and outcomes in, one forecast out, one round at a time."""

import math
import struct
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from hedgerow._engine.faults import BAD_OUTCOME
from hedgerow._engine.loop import ISSUE, SETTLE, TICKET
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import BAND, OWN, as_array, as_numbers, by_expert, expert_names
from hedgerow._job.job import MOST_POSITIONS, Job
from hedgerow._job.labels import code_votes, vote_labels
from hedgerow._job.live import LiveJob, instant
from hedgerow._job.opening import code_outcomes, open_job
from hedgerow._job.refusals import bad_outcome, refusal
from hedgerow._job.settings import Settings, band_quantiles, read_settings
from hedgerow._job.storage import load_job, save_job
from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.checks import whole
from hedgerow._util.names import band_name
from hedgerow.errors import HedgerowError, listing
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Method

_NAN = math.nan
_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)


class Combiner:
    """A combination that works as data arrives: `predict`, then `update` with the outcome.

    Several forecasts may be open at once, for any number of series, if each has a `key`. A call
    that is refused changes nothing. The settings are those of `combine`; with `block=B`, a series'
    forecasts take the positions 0 to B - 1 in turn.
    """

    def __init__(
        self,
        rule: RuleLike | None = None,
        experts: int | Sequence[Any] | None = None,
        *,
        loss: str | BaseLoss | None = None,
        prior: Sequence[float] | Mapping[str, float] | None = None,
        discount: float | None = None,
        gradient: bool | None = None,
        seed: int | None = None,
        level: float | Sequence[float] | None = None,
        quantiles: Sequence[float] | None = None,
        classes: Sequence[Any] | None = None,
        block: int | None = None,
        window: int | None = None,
    ) -> None:
        given = read_settings(
            {
                "rule": rule, "loss": loss, "gradient": gradient, "discount": discount,
                "seed": seed, "level": level, "quantiles": quantiles, "classes": classes,
                "block": block, "window": window,
            }
        )  # fmt: skip
        job = open_job(None, given)
        if experts is None and prior is not None:
            experts = list(prior) if isinstance(prior, Mapping) else len(prior)
        if experts is not None:
            job.admit(expert_names(experts), prior)
        self._take_up(LiveJob(job))

    @classmethod
    def resuming(cls, job: Job) -> "Combiner":
        combiner = cls.__new__(cls)
        combiner._take_up(LiveJob(job))
        return combiner

    def _take_up(self, live: LiveJob) -> None:
        self._live, settings = live, live.job.settings
        self._is_plain = not (settings.quantiles or settings.classes or settings.loss.on_votes)
        self._block = settings.block if isinstance(settings.block, int) else 1
        # The quick ways to load a row. They stay shut until a slow load has checked the experts.
        self._shape: tuple[int, ...] | None = None
        self._count = -1
        self._names: dict[Hashable, float] = {}
        self._pick: Callable[[Any], Any] = tuple
        self._pack: Callable[..., None] = struct.Struct("").pack_into

    def predict(
        self,
        forecasts: Any,
        *,
        series: Hashable = None,
        key: Hashable = None,
        position: int | None = None,
    ) -> Any:
        """Combine one forecast from each expert, and keep it open until its outcome comes.

        Args:
            forecasts: a dict by name, or an array in the order of `experts`. An expert that is left
                out, or NaN, is asleep. A new name joins.
            series: which series this is; `(pool, series)` the first time, if the job has pools.
            key: names the forecast for `update`. An open key returns the forecast it was given.
            position: its place in the block, or among the horizons, if the job has those.

        Returns:
            A float, NaN if nobody is awake; or a label for votes, an array for levels or classes.
        """
        # One more Python call would be a tenth of a round's time, so the usual case is all here.
        live, kind, loaded = self._live, type(forecasts), True
        try:
            if kind is dict and len(forecasts) == self._count:
                self._pack(*self._pick(forecasts))
            elif kind is _ARRAY and forecasts.shape == self._shape and forecasts.dtype is _FLOAT:
                live.row[:] = forecasts
            elif kind is dict and self._count > 0 and forecasts.keys() <= self._names.keys():
                self._pack(*(self._names | forecasts).values())
            elif kind is list and self._count > 0:
                self._pack(*forecasts)
            else:
                raise TypeError
        except (KeyError, TypeError, struct.error):
            loaded = False
        if not loaded:
            values, newcomers, labels = self._read(forecasts)
            if newcomers or labels != live.job.labels:
                again = methodcaller(
                    "predict", forecasts, series=series, key=key, position=position
                )
                return self._trying(labels, newcomers, again)
            self._load(values, forecasts)
        if position is not None and whole("position", position) and not live.job.setup.blocked:
            raise HedgerowError("position needs a job with blocks: pass block= when creating it.")
        index = live.indexes.get(series)
        if index is None:
            index = live.index_of(series, join=True)
        waiting, count, free = live.waiting[index], live.counted[index], live.free
        if key is None:
            key = count
            while key in waiting:
                key += 1
        elif isinstance(key, datetime) or key in waiting or live.earlier:
            key = instant(key)
            held = waiting.get(key) or live.earlier_ticket(index, key)
            if held is not None:
                return self._shown(live.forecast_on(held[0]))
        if position is None:
            position = count % self._block
        if position >= live.positions or not free:
            position = min(position, MOST_POSITIONS - 1)
            live.make_room(position)
        code, loop = free[-1] * TICKET + ISSUE, live.loop
        if status := loop(live.call, 0, 1, code, index, position, _NAN):
            live.undo_join(index)
            raise self._refusal(status, series, live.values)
        if live.others:
            for desk in live.others:
                desk.loop(desk.call, 0, 1, code, index, position, _NAN)
        waiting[key] = free.pop(), position
        live.counted[index] = count + 1
        if len(waiting) > live.window:
            free.append(waiting.pop(next(iter(waiting)))[0])
        return live.result[0] if self._is_plain else self._shown(live.desk.results)

    def update(self, outcome: Any, *, series: Hashable = None, key: Hashable = None) -> None:
        """Learn from the outcome of an open forecast. `key` is needed if several are open.

        A forecast that came from a table has its time as its key. An empty outcome teaches nothing:
        it leaves a forecast with a key open, and drops one without.
        """
        live = self._live
        index = live.indexes.get(series)
        if index is None:
            index = live.index_of(series, key=key)
        waiting, keyed = live.waiting[index], key is not None
        if not keyed and len(waiting) == 1:
            (key,) = waiting
        if not (self._is_plain and isinstance(outcome, float)):
            labels, outcome = self._code(outcome)
            if labels != live.job.labels:
                self._trying(labels, [], lambda twin: twin._settle(outcome, series, key, keyed))
                return None
        held = waiting.get(key)
        if held is None or outcome != outcome or live.others:
            return self._settle(outcome, series, key, keyed)
        (ticket, position), loop = held, live.loop
        if status := loop(live.call, 0, 1, ticket * TICKET + SETTLE, index, position, outcome):
            raise self._refusal(status, series, live.values_on(ticket), outcome)
        del waiting[key]
        live.free.append(ticket)
        if live.dated and type(key) is not int:
            live.note_learned(index, key)
        return None

    def _settle(self, outcome: float, series: Hashable, key: Hashable, keyed: bool) -> None:
        live = self._live
        index = live.index_of(series, key=key)
        key, tickets = self._find(index, series, key)
        if math.isnan(outcome) and keyed:
            return
        for ticket, position in tickets:
            if status := live.settle(ticket, index, position, outcome):
                raise self._refusal(status, series, live.values_on(ticket), outcome)
        live.close(index, key, outcome)

    def discard(self, key: Hashable = None, *, series: Hashable = None) -> None:
        """Drop an open forecast whose outcome will never come."""
        index = self._live.index_of(series, key=key)
        self._live.close(index, self._find(index, series, key)[0], _NAN)

    def peek(self, forecasts: Any, *, series: Hashable = None, position: int | None = None) -> Any:
        """What `predict` would return, without opening a forecast or changing anything."""
        return self._rehearse(forecasts, series, position)[0]

    def weights_for(self, forecasts: Any = None, *, series: Hashable = None) -> Floats:
        """The weights that `predict` would give these forecasts, or ones that all agree."""
        job = self._live.job
        if forecasts is None and not job.experts:
            return np.empty(0)
        if forecasts is None:
            width = job.settings.widths["forecast"]
            forecasts = [job.labels[:1] or [1 / width] * width] * len(job.experts)
        return self._rehearse(forecasts, series, None)[1].copy()

    def _rehearse(
        self, forecasts: Any, series: Hashable, position: int | None
    ) -> tuple[Any, Floats]:
        _, newcomers, labels = self._read(forecasts)
        live = self._live
        changes = newcomers or labels != live.job.labels or not live.knows(series)
        actor = Combiner.resuming(self.job) if changes else self
        with nullcontext() if changes else live.rehearsing(live.index_of(series)):
            forecast = actor.predict(forecasts, series=series, position=position)
            return forecast, actor._live.desk.weights

    @property
    def weights(self) -> Floats:
        """Who holds the weight now, in the order of `experts`, for a job with one series."""
        return self.weights_for()

    @property
    def intervals(self) -> dict[str, float]:
        """The ends of the last prediction's intervals, named like a table's columns."""
        names = map(band_name, band_quantiles(self._live.job.settings.level))
        return dict(zip(names, self._live.intervals(), strict=False))

    @property
    def settings(self) -> Settings:
        return self._live.job.settings

    @property
    def rule(self) -> Method:
        return self._live.job.settings.rule

    @property
    def experts(self) -> list[str]:
        return list(self._live.job.experts)

    @property
    def regret(self) -> float:
        """The total loss so far less the best expert's; the largest if there are several series."""
        regrets = self._live.standing().regrets if self._live.job.experts else np.empty(0)
        return float(np.nanmax(regrets)) if not np.isnan(regrets).all() else 0.0

    @property
    def bound(self) -> float | None:
        """What `regret` provably cannot exceed, or None without a proof."""
        return self._live.standing().bound if self._live.job.experts else None

    def open_keys(self, series: Hashable = None) -> list[Hashable]:
        """The keys of the series' forecasts that await an outcome. Unnamed ones count from 0."""
        return self._live.open_keys(self._live.index_of(series)) if self._live.knows(series) else []

    @property
    def job(self) -> Job:
        """A copy of what `save` writes."""
        return self._live.snapshot()

    def save(self, path: PathLike) -> None:
        """Write the state from which `load(path)` or `combine(resume=path)` goes on."""
        job = self.job
        save_job(job, path)
        self._live.job.origin = job.origin

    def _read(self, forecasts: Any) -> tuple[Floats, list[str], list[Any]]:
        """A row as (components, experts), any new experts, and the labels with any new one."""
        job, labels = self._live.job, list(self._live.job.labels)
        cells, newcomers = by_expert(forecasts, job.experts, "the forecasts")
        for name in newcomers:
            if OWN.match(name) or BAND.fullmatch(name):
                what = "hedgerow's own output" if OWN.match(name) else "an interval's end"
                raise HedgerowError(f"{name!r} is {what}, not an expert: leave it out.")
        names, width = job.experts + newcomers, job.settings.widths["forecast"]
        if not names or cells.ndim > 2 or cells.size != len(names) * width:
            raise HedgerowError(
                f"Expected {width} value(s) from each of one or more experts, not the shape "
                f"{cells.shape}. For several, create the Combiner with `quantiles` or `classes`."
            )
        if job.settings.loss.on_votes:
            cells = code_votes(cells, labels, lambda at: f"Column {names[at[0]]!r}")
        return as_numbers(cells, "the forecasts", names).reshape(-1, width).T, newcomers, labels

    def _load(self, values: Floats, forecasts: Any) -> None:
        """Load a row that `_read` has checked, and open the quick ways for the next."""
        live = self._live
        live.connect()
        live.values[:] = values
        if self._is_plain:
            experts = live.job.experts
            self._shape, self._count = (len(experts),), len(experts)
            self._pack = partial(struct.Struct(f"{len(experts)}d").pack_into, live.buffer, 0)
            spelled = [*self._names, *(forecasts if type(forecasts) is dict else ())]
            given = {str(name): name for name in spelled}
            self._names = dict.fromkeys(map(given.get, experts, experts), _NAN)
            self._pick = itemgetter(*self._names)

    def _trying(
        self, labels: list[Any], newcomers: list[str], act: Callable[["Combiner"], Any]
    ) -> Any:
        """Act on a copy that has these labels and experts, and become it only if that succeeds."""
        job = self.job
        job.labels = labels
        job.admit(newcomers)
        twin = Combiner.resuming(job)
        outcome = act(twin)
        self._take_up(twin._live)
        return outcome

    def _code(self, outcome: Any) -> tuple[list[Any], float]:
        job = self._live.job
        if self._is_plain and isinstance(outcome, int) and outcome.bit_length() < 64:
            return job.labels, float(outcome)
        cell, trial = as_array(outcome, "the outcome"), Job(job.settings, labels=list(job.labels))
        if cell.size != 1:
            raise HedgerowError(f"update takes one outcome, not the shape {cell.shape}.")
        return trial.labels, code_outcomes(trial, cell.reshape(1), lambda _: "The outcome").item()

    def _shown(self, values: Floats) -> Any:
        job = self._live.job
        if job.settings.loss.on_votes:
            return vote_labels(values, job.labels).item()
        return values.item() if self._is_plain else values.copy()

    def _find(
        self, index: int, series: Hashable, key: Hashable
    ) -> tuple[Hashable, list[tuple[int, int]]]:
        found = self._live.find(index, key)
        if found is None:
            keys, whose = self._live.open_keys(index), "" if series is None else f" of {series!r}"
            if key is None and keys:
                raise HedgerowError(
                    f"Several forecasts{whose} are open: pass key=, one of {listing(keys)}."
                )
            named = "" if key is None else f" with the key {key!r}"
            raise HedgerowError(f"No forecast{whose}{named} is open. Call predict before update.")
        return found

    def _refusal(
        self, kind: int, series: Hashable, values: Floats, outcome: float = 0
    ) -> HedgerowError:
        job, place = self._live.job, "This round" if series is None else f"Series {series!r}"
        if kind == BAD_OUTCOME:
            return bad_outcome(place, job.settings.target, outcome, job.settings.loss)
        return refusal(kind, place, values, job.experts, job.settings.rule, job.setup)

    def __reduce__(self) -> tuple[Any, ...]:
        return Combiner.resuming, (self.job,)

    def __repr__(self) -> str:
        return f"Combiner({self.rule.name}, {len(self.experts)} experts)"


def load(path: PathLike, loss: BaseLoss | None = None) -> Combiner:
    """Go on, round by round, from a saved state. A job on your own `Loss` needs it again."""
    return Combiner.resuming(load_job(path, loss))
