"""Forecasts and outcomes in, one forecast out, one round at a time."""

import math
import struct
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from threading import RLock
from typing import Any

import numpy as np

from hedgerow._engine.loop import ISSUE, SETTLE, TICKET
from hedgerow._job.advance import knowing_all_versions
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import expert_names
from hedgerow._job.job import Job
from hedgerow._job.labels import vote_labels
from hedgerow._job.live import keyed
from hedgerow._job.live.books import Round
from hedgerow._job.live.job import LiveJob
from hedgerow._job.live.reading import read_forecasts, read_outcome, round_refusal
from hedgerow._job.opening import open_job
from hedgerow._job.row_inputs import context_of_round, load_round_inputs
from hedgerow._job.settings import Settings, band_quantiles, read_settings
from hedgerow._job.storage import load_job, save_job
from hedgerow._util.arrays import Floats
from hedgerow._util.atomic import PathLike
from hedgerow._util.checks import whole
from hedgerow._util.names import band_name
from hedgerow.alerts import Alert
from hedgerow.errors import HedgerowError
from hedgerow.losses import BaseLoss
from hedgerow.rules.base import Method
from hedgerow.rules.running import Regrets

_NAN = math.nan
_ARRAY, _FLOAT = np.ndarray, np.dtype(np.float64)
_FLOATS, _new = (float, np.float64), tuple.__new__
_MOST_ALERTS = 1000


class Combiner:
    """A combination that works as data arrives: `predict`, then `update` with the outcome.

    Several forecasts may be open at once, for any number of series, if each has a `key`. A call
    that is refused changes nothing. The settings are those of `combine`; with `block=B`, a series'
    forecasts take the positions 0 to B - 1 in turn. Threads may share one: their calls take turns.

    Attributes:
        alerts: the latest thousand, oldest first. Clear it when you have dealt with them.

    Example:
        >>> import hedgerow as hr
        >>> live = hr.Combiner()
        >>> live.predict({"gam": 100.0, "trees": 110.0}, key="2024-05-01")
        105.0
        >>> live.update(104.0, key="2024-05-01")
        >>> live.update(103.0, key="2024-05-01")  # a revision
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
        floor: float | None = None,
        cap: float | None = None,
    ) -> None:
        given = read_settings(
            {
                "rule": rule, "loss": loss, "gradient": gradient, "discount": discount,
                "seed": seed, "level": level, "quantiles": quantiles, "classes": classes,
                "block": block, "window": window, "floor": floor, "cap": cap,
            }
        )  # fmt: skip
        job = open_job(None, given)
        if experts is None and prior is not None:
            experts = list(prior) if isinstance(prior, Mapping) else len(prior)
        if experts is not None:
            job.admit(expert_names(experts), prior)
        self._start(job)

    @classmethod
    def resuming(cls, job: Job) -> "Combiner":
        combiner = cls.__new__(cls)
        combiner._start(job)
        return combiner

    def _start(self, job: Job) -> None:
        self._lock, self.alerts = RLock(), deque[Alert](maxlen=_MOST_ALERTS)
        self._acquire, self._release = self._lock.acquire, self._lock.release  # quicker than `with`
        self._take_up(LiveJob(job, self.alerts))

    def _take_up(self, live: LiveJob) -> None:
        self._live, settings = live, live.job.settings
        self._is_plain = not (settings.quantiles or settings.classes or settings.loss.on_votes)
        # Whether rounds without keys need none of the books but `waiting`. A slow call finds out.
        self._is_simple = False
        # Whether the row's inputs besides the forecasts have to be set before the next issue.
        self._has_inputs = (settings.floor, settings.cap) != (None, None)
        self._shut_quick_ways()
        self._names: dict[Hashable, float] = {}
        self._pick: Callable[[Any], Any] = tuple
        self._pack: Callable[..., None] = struct.Struct("").pack_into

    def _shut_quick_ways(self) -> None:
        """Send the next row the slow way, which checks its experts and replays any revision."""
        self._shape: tuple[int, ...] | None = None
        self._count = -1

    def predict(
        self,
        forecasts: Any,
        *,
        series: Hashable = None,
        key: Hashable = None,
        position: int | None = None,
        context: Any = None,
        floor: float | None = None,
        cap: float | None = None,
    ) -> Any:
        """Combine one forecast from each expert, and keep it open until its outcome comes.

        Args:
            forecasts: a dict by name, or an array in the order of `experts`. An expert that is left
                out, or NaN, is asleep. A new name joins.
            series: which series this is; `(pool, series)` the first time, if the job has pools.
            key: names the forecast for `update`. If it is the row's time, this is the same row as
                in a table. A key that is open returns the forecast it was given, unless an expert
                that had given none now has: then the row is combined again.
            position: its place in the block, or among the horizons, if the job has those.
            context: a dict of what else is known: numbers, booleans or text. A new name joins.
            floor: the least that this forecast may be, in place of the job's floor.
            cap: the most that it may be.

        Returns:
            A float, NaN if nobody is awake; or a label for votes, an array for levels or classes.
        """
        # One more Python call would be a tenth of a round's time, so the simplest case is all here.
        self._acquire()
        try:
            live, kind = self._live, type(forecasts)
            try:
                if kind is dict and len(forecasts) == self._count:
                    self._pack(*self._pick(forecasts))
                elif (
                    kind is _ARRAY and forecasts.shape == self._shape and forecasts.dtype is _FLOAT
                ):
                    live.first_component[:] = forecasts
                elif kind is dict and self._count > 0 and forecasts.keys() <= self._names.keys():
                    self._pack(*(self._names | forecasts).values())
                elif kind is list and self._count > 0:
                    self._pack(*forecasts)
                else:
                    raise TypeError
            except (KeyError, TypeError, struct.error):
                return self._predict(forecasts, False, series, key, position, context, floor, cap)
            index = live.indexes.get(series)
            is_bare = (
                key is None
                and position is None
                and context is None
                and floor is None
                and cap is None
            )
            if (
                not (is_bare and self._is_simple)
                or index is None
                or (waiting := live.waiting[index])
            ):
                return self._predict(forecasts, True, series, key, position, context, floor, cap)
            row, count = live.row, live.counted[index]
            if not row.free:
                row.make_room(0)
            if live.cleared:
                live.to_clear[:] = live.cleared
            if status := row.loop(row.call, 0, 1, row.free[-1] * TICKET + ISSUE, index, 0, _NAN):
                raise round_refusal(live.job, status, series, live.values)
            fields = row.free.pop(), 0, -1, index, None, None, row.content.tobytes()
            waiting[count], live.counted[index] = _new(Round, fields), count + 1
            if live.cleared and live.marks != live.no_marks:
                live.report_marks(waiting[count])
            if (forecast := live.result[0]) != forecast:
                live.report_blank(waiting[count])
            return forecast
        finally:
            self._release()

    def _predict(
        self,
        forecasts: Any,
        loaded: bool,
        series: Hashable,
        key: Hashable,
        position: int | None,
        context: Any,
        floor: float | None,
        cap: float | None,
    ) -> Any:
        """`predict` in general. The forecasts may already be `loaded` into the wired row."""
        live = self._live
        loaded = loaded and len(live.events) <= live.most_events
        if not loaded or context is not None or (key is not None and not live.is_logged):
            context = context_of_round(context, live.job)
            changed = self._changed_for(forecasts, context, key is not None, loaded)
            if changed:
                rest = series, key, position, context, floor, cap
                return self._trying(changed, lambda twin: twin._predict(forecasts, False, *rest))
            live = self._live
        if self._has_inputs or context or floor is not None or cap is not None:
            self._has_inputs, self._is_simple = True, False
            self._has_inputs = load_round_inputs(live.job, live.row.cells, context, floor, cap)
        if position is not None and whole("position", position) and not live.job.setup.blocked:
            raise HedgerowError("position needs a job with blocks: pass block= when creating it.")
        index = live.indexes.get(series)
        if index is None:
            index = live.index_of(series, join=True)
        try:
            forecast = keyed.issue(live, index, key, position)
        except keyed.Refused as fault:
            live.undo_join(index)
            raise round_refusal(live.job, fault.status, series, live.values) from None
        if not live.is_logged:
            is_plain = self._is_plain and live.job.settings.block == 1 and not live.row.others
            self._is_simple = is_plain and not (self._has_inputs or live.held)
        return forecast.item() if self._is_plain else self._shown(forecast)

    def update(self, outcome: Any, *, series: Hashable = None, key: Hashable = None) -> None:
        """Learn from the outcome of an open forecast. `key` is needed if several are open.

        A forecast that came from a table has its time as its key. With a key that already has an
        outcome, this revises it. An empty outcome teaches nothing: it leaves a forecast with a key
        as it is, and drops one without.
        """
        self._acquire()
        try:
            live = self._live
            index = live.indexes.get(series)
            is_simple = key is None and self._is_simple and type(outcome) in _FLOATS
            if not is_simple or index is None or len(waiting := live.waiting[index]) != 1:
                return self._update(outcome, series, key)
            (name, round), row = waiting.popitem(), live.row
            if status := row.loop(
                row.call, 0, 1, round[0] * TICKET + SETTLE, index, round[1], outcome
            ):
                waiting[name] = round
                raise self._refusal_of(status, series, round, outcome)
            row.free.append(round[0])
            if live.cleared and live.marks[0]:
                live.report_marks(round, outcome)
            return None
        finally:
            self._release()

    def _update(self, outcome: Any, series: Hashable, key: Hashable) -> None:
        live = self._live
        index = live.indexes.get(series)
        if index is None:
            index = self._index_of(series, key)
        if self._is_plain and isinstance(outcome, int) and outcome.bit_length() < 64:
            outcome = float(outcome)
        if not (self._is_plain and isinstance(outcome, float)):
            labels, coded = read_outcome(live.job, outcome)
            if labels != live.job.labels:
                job = self.job
                job.labels = labels
                job.admit([])
                self._trying(job, lambda twin: twin._update(outcome, series, key))
                return
            outcome = coded
        try:
            keyed.settle(live, index, series, key, outcome)
        except keyed.Refused as fault:
            assert fault.round is not None
            raise self._refusal_of(fault.status, series, fault.round, outcome) from None
        if live.books.stale:
            self._shut_quick_ways()

    def retract(self, key: Hashable, *, series: Hashable = None) -> None:
        """Withdraw the outcome that was given for this key, as if it had never come."""
        with self._lock:
            keyed.revise(self._live, self._index_of(series, key), series, key, _NAN)
            self._shut_quick_ways()

    def discard(self, key: Hashable = None, *, series: Hashable = None) -> None:
        """Drop an open forecast whose outcome will never come."""
        with self._lock:
            keyed.discard(self._live, self._index_of(series, key), series, key)

    def _index_of(self, series: Hashable, key: Hashable) -> int:
        """Of several series, an unnamed one is the only one that has `key` open."""
        live = self._live
        live.connect()
        if series is None and len(live.roster.series) > 1 and not live.knows(None):
            found = [i for i in range(len(live.waiting)) if keyed.find_open(live, i, key)]
            if len(found) == 1:
                return found[0]
        index = live.indexes.get(series)
        return live.index_of(series) if index is None else index

    def peek(self, forecasts: Any, **options: Any) -> Any:
        """What `predict` would return, without opening a forecast or changing anything.

        It takes `predict`'s keywords. A `key` only says which time the forecast is for.
        """
        return self._rehearse(forecasts, **options)[0]

    def weights_for(self, forecasts: Any = None, *, series: Hashable = None) -> Floats:
        """The weights that `predict` would give these forecasts, or ones that all agree."""
        job = self._live.job
        if forecasts is None and not job.experts:
            return np.empty(0)
        if forecasts is None:
            width = job.settings.widths["forecast"]
            forecasts = [job.labels[:1] or [1 / width] * width] * len(job.experts)
        return self._rehearse(forecasts, series=series, floor=-math.inf, cap=math.inf)[1]

    def _rehearse(
        self,
        forecasts: Any,
        *,
        series: Hashable = None,
        key: Hashable = None,
        position: int | None = None,
        context: Any = None,
        floor: float | None = None,
        cap: float | None = None,
    ) -> tuple[Any, Floats]:
        with self._lock:
            context = context_of_round(context, self._live.job)
            changed = self._changed_for(forecasts, context, False, False)
            if changed or not self._live.knows(series):
                twin = Combiner.resuming(changed or self.job)
                twin._live.index_of(series, join=True)
                inputs = {"position": position, "context": context, "floor": floor, "cap": cap}
                return twin._rehearse(forecasts, series=series, key=key, **inputs)
            live, self._has_inputs, self._is_simple = self._live, True, False
            index, cells = live.index_of(series), live.row.cells
            load_round_inputs(live.job, cells, context, floor, cap)
            try:
                keyed.rehearse(live, index, key, position and whole("position", position))
            except keyed.Refused as fault:
                raise round_refusal(live.job, fault.status, series, live.values) from None
            return self._shown(cells["forecast"][0]), cells["weights"][0].copy()

    @property
    def weights(self) -> Floats:
        """Who holds the weight now, in the order of `experts`, for a job with one series."""
        return self.weights_for()

    @property
    def intervals(self) -> dict[str, float]:
        """The ends of the last prediction's intervals, named like a table's columns."""
        with self._lock:
            live = self._live
            if not (live.job.settings.level and live.connected):
                return {}
            names = map(band_name, band_quantiles(live.job.settings.level))
            return dict(zip(names, live.row.cells["intervals"][0].tolist(), strict=True))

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
        regrets = self._regrets().regrets if self._live.job.experts else np.empty(0)
        return float(np.nanmax(regrets)) if not np.isnan(regrets).all() else 0.0

    @property
    def bound(self) -> float | None:
        """What `regret` provably cannot exceed, or None without a proof."""
        return self._regrets().bound if self._live.job.experts else None

    def _regrets(self) -> Regrets:
        with self._lock:
            self._catch_up()
            if "later_known" in self._live.job.ledger:
                return LiveJob(knowing_all_versions(self.job), deque()).regrets()
            return self._live.regrets()

    def open_keys(self, series: Hashable = None) -> list[Hashable]:
        """The keys of the series' forecasts that await an outcome. Unnamed ones count from 0."""
        with self._lock:
            live = self._live
            return keyed.open_keys(live, live.index_of(series)) if live.knows(series) else []

    @property
    def job(self) -> Job:
        """A copy of what `save` writes."""
        with self._lock:
            self._catch_up()
            return self._live.snapshot()

    def save(self, path: PathLike) -> None:
        """Write the state from which `load(path)` or `combine(resume=path)` goes on."""
        with self._lock:
            job = self.job
            save_job(job, path)
            self._live.job.origin = job.origin

    def _catch_up(self) -> None:
        """Enter the books in the ledger if they are full, or if a revision needs a replay."""
        live = self._live
        if live.connected and (live.books.stale or len(live.events) > live.most_events):
            try:
                self._take_up(LiveJob(live.snapshot(), self.alerts))
            except HedgerowError:
                live.books.undo_revisions()
                raise

    def _changed_for(
        self, forecasts: Any, context: Mapping[str, Any] | None, has_key: bool, loaded: bool
    ) -> Job | None:
        """A copy of the job with all that is new in this round; if nothing is, load the round."""
        values, newcomers, labels = None, list[str](), self._live.job.labels
        if not loaded:
            self._catch_up()
            values, newcomers, labels = read_forecasts(self._live.job, forecasts)
        live = self._live
        added = [name for name in context or () if name not in live.job.context]
        if newcomers or added or labels != live.job.labels or (has_key and not live.is_logged):
            job = self.job
            job.labels = labels
            if added:
                open_job(job, {"context": (*job.settings.context, *added)})
            job.admit(newcomers)
            if has_key or live.is_logged:
                job.start_log()
            return job
        if "later_known" in live.job.ledger:  # live, whatever is in hand is known
            return knowing_all_versions(self.job)
        if values is not None:
            self._load(values, forecasts)
        return None

    def _load(self, values: Floats, forecasts: Any) -> None:
        """Load a row that has been checked, and open the quick ways for the next."""
        live = self._live
        live.connect()
        live.values[:] = values
        if self._is_plain:
            experts = live.job.experts
            self._shape, self._count = (len(experts),), len(experts)
            self._pack = partial(struct.Struct(f"{len(experts)}d").pack_into, live.row.content, 0)
            spelled = [*self._names, *(forecasts if type(forecasts) is dict else ())]
            given = {str(name): name for name in spelled}
            self._names = dict.fromkeys(map(given.get, experts, experts), _NAN)
            self._pick = itemgetter(*self._names)

    def _trying(self, job: Job, act: Callable[["Combiner"], Any]) -> Any:
        """Act on another job, and go on with that one only if it succeeds."""
        twin = Combiner.resuming(job)
        outcome = act(twin)
        self.alerts += twin.alerts
        twin._live.alerts = self.alerts
        self._take_up(twin._live)
        self._has_inputs = True
        return outcome

    def _shown(self, values: Floats) -> Any:
        job = self._live.job
        if job.settings.loss.on_votes:
            return vote_labels(values, job.labels).item()
        return values.item() if self._is_plain else values.copy()

    def _refusal_of(
        self, kind: int, series: Hashable, round: Round, outcome: float
    ) -> HedgerowError:
        return round_refusal(
            self._live.job, kind, series, keyed.cells_of(self._live, round)["values"], outcome
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Combiner.resuming, (self.job,)

    def __repr__(self) -> str:
        return f"Combiner({self.rule.name}, {len(self.experts)} experts)"


def load(path: PathLike, loss: BaseLoss | None = None) -> Combiner:
    """Go on, round by round, from a saved state. A job on your own `Loss` needs it again.

    Example:
        >>> import pathlib, tempfile
        >>> import hedgerow as hr
        >>> path = pathlib.Path(tempfile.mkdtemp()) / "job.state"
        >>> hr.combine([[1.0, 3.0], [2.0, 4.0]], [2.0, 3.0], experts=["a", "b"]).save(path)
        >>> hr.load(path).experts
        ['a', 'b']
    """
    return Combiner.resuming(load_job(path, loss))
