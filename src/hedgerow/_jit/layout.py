"""Give every field of a tree of records its place in memory."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, wraps
from typing import Any, ParamSpec

import numpy as np

from hedgerow._jit.addresses import address_of, aligned
from hedgerow._jit.lanes import WIDTH
from hedgerow._jit.records import SCOPES, Field, ManyType, RecordType, fields_of, has_span
from hedgerow._jit.steps import is_builtin
from hedgerow._jit.vectors import padded
from hedgerow._util.arrays import Floats

P = ParamSpec("P")


class Spec:
    """A record class with what one use of it needs.

    `values` holds its settings, its parts (a list for `Many`), and any kept field's starting value.
    `axes` (sizes by name) and `scope` (where kept fields live) pass down to its parts.
    `saved_as` names an item of a list in state files, in place of its index.
    """

    def __init__(
        self,
        record: type,
        /,
        *,
        axes: Mapping[str, int] | None = None,
        scope: str | None = None,
        saved_as: str | None = None,
        **values: Any,
    ) -> None:
        self.record, self.axes, self.scope, self.values = record, axes or {}, scope, values
        self.saved_as = saved_as

    def type(
        self, is_single: bool = False, in_span: bool = False, *, is_item: bool = False
    ) -> RecordType:
        """What it is compiled as. The scope of an item in a list is left to the plan."""
        fields, parts = fields_of(self.record), dict[str, Any]()
        if strangers := set(self.values) - set(fields):
            raise TypeError(f"{self.record.__name__} has no field {strangers.pop()!r}")
        is_single = self.axes["components"] == 1 if "components" in self.axes else is_single
        in_span = in_span or has_span(self.record)
        for name, field in fields.items():
            if field.place == "setting" and name not in self.values:
                raise TypeError(f"{self.record.__name__}.{name} is a setting, but has no value")
            if field.place != "part":
                continue
            if isinstance(inner := self.values[name], Spec):
                parts[name] = inner.type(is_single, in_span)
            elif len(kinds := {item.type(is_single, in_span, is_item=True) for item in inner}) == 1:
                parts[name] = ManyType(kinds.pop())
            else:
                raise TypeError(f"{name} needs one or more parts, all made of the same classes")
        return RecordType(self.record, parts, is_single, None if is_item else self.scope, in_span)


@dataclass(frozen=True)
class Slot:
    """Where one field lies within the memory of its scope."""

    scope: str
    offset: int
    shape: tuple[int, ...]
    decay: int
    axes: tuple[str, ...]
    saved_as: str

    @property
    def room(self) -> tuple[int, ...]:
        return (*self.shape[:-1], padded(self.shape[-1])) if self.shape else ()

    def within(self, memory: Floats, spare: int = 0) -> Floats:
        """A view of this field for every item of `memory`, with `spare` entries of padding."""
        flat = memory[..., self.offset : self.offset + math.prod(self.room)]
        values = flat.reshape(memory.shape[:-1] + self.room)
        return values[..., : self.shape[-1] + spare] if self.shape else values


class Layout:
    """The plan, Numba type, field places and starting memory of a tree of parts."""

    def __init__(self, root: Spec) -> None:
        self.recipe: tuple[Any, ...] = Layout, (root,)
        self.slots: dict[str, Slot] = {}
        self.settings: dict[str, Any] = {}
        self.records: set[Any] = set()
        self.sizes = dict.fromkeys(SCOPES, 0)
        self._starts: list[tuple[Slot, Any]] = []
        self._gaps: dict[str, list[int]] = {scope: [] for scope in SCOPES}
        self.type = root.type()
        self._words = [0] * self.type.words
        self._place(root, self.type, 0, "", (), {}, "series")
        self.plan = aligned((len(self._words),)).view(np.int64)
        self.plan[:], self.plan_address = self._words, address_of(self.plan)
        self.weight = sum(self.sizes.values()) + 100
        """About how many numbers an event touches."""
        self.blank = {scope: np.zeros(size) for scope, size in self.sizes.items()}
        self.empty = {
            scope: np.empty((0, 1, size) if scope in ("position", "cell") else (0, size))
            for scope, size in self.sizes.items()
            if scope != "scratch"
        }
        for slot, start in self._starts:
            # A new expert inherits the first entry of the padding, so that gets the start too.
            spare = WIDTH if np.ndim(start) == 0 else np.shape(start)[-1] - slot.shape[-1]
            slot.within(self.blank[slot.scope], spare)[...] = start

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe

    @cached_property
    def is_builtin(self) -> bool:
        """Whether none of its records is a user's."""
        return all(map(is_builtin, self.records))

    @cached_property
    def needs_order(self) -> bool:
        """Whether a pool must run on one thread, as it must if nothing is known of some steps."""
        return not self.is_builtin or any(record.needs_order for record in self.records)

    @cached_property
    def saved(self) -> dict[str, Slot]:
        """The fields that outlive an event, by their names in state files, in order of those."""
        lasting = [slot for slot in self.slots.values() if slot.scope != "scratch"]
        saved = {slot.saved_as: slot for slot in sorted(lasting, key=lambda slot: slot.saved_as)}
        if len(saved) < len(lasting):
            raise TypeError("two fields are saved under one name")
        return saved

    def fields_in(self, scope: str) -> Iterator[tuple[str, Slot]]:
        return ((name, slot) for name, slot in self.slots.items() if slot.scope == scope)

    def _place(
        self,
        part: Spec,
        kind: RecordType,
        at: int,
        path: str,
        saved: tuple[str, ...],
        axes: Mapping[str, int],
        scope: str,
    ) -> None:
        """Fill in the words of a record, which start `at` this place in the plan."""
        axes, scope, fields = {**axes, **part.axes}, part.scope or scope, fields_of(part.record)
        self.records.add(part.record)
        # Single numbers share blocks with those of other records, except inside a span, and in a
        # pool, where different threads write different records.
        is_apart, first = has_span(part.record) or scope in ("pool", "position"), self.sizes[scope]
        if is_apart:
            self._gaps[scope] = []
        # A span is a view of all the record's other fields, so it goes last.
        for name, field in sorted(fields.items(), key=lambda item: _turn(item[1])):
            saved_as = (*saved, name if field.saved_as is None else field.saved_as)
            start, value = at + kind.starts[name], part.values.get(name)
            entry: list[int] = []
            if isinstance(value, Spec):
                self._place(value, kind.parts[name], start, f"{path}{name}.", saved_as, axes, scope)
            elif isinstance(inner := kind.parts.get(name), ManyType):
                items = part.values[name]
                entry = [self._list(items, inner.item, path + name, saved_as, axes, scope) - at]
            elif field.place == "span":
                entry = [first, self.sizes[scope] - first, self.sizes[scope] - first]
            elif field.place == "decays":
                entry = self._append(self._decays(scope, first), at)
            elif field.place == "setting":
                self.settings[path + name] = value
                entry = self._append(value, at) if field.axes else [_as_word(value, field.kind)]
            else:
                entry = self._reserve(field, path + name, saved_as, axes, scope)
                self._starts.append((self.slots[path + name], part.values.get(name, field.start)))
            self._words[start : start + len(entry)] = entry
        if is_apart:
            self._gaps[scope] = []

    def _list(
        self,
        items: list[Spec],
        kind: RecordType,
        path: str,
        saved: tuple[str, ...],
        axes: Mapping[str, int],
        scope: str,
    ) -> int:
        """Add a count, then each item's offset and scope; return where those words start."""
        start = self._extend([len(items)] + [0] * (2 * len(items)))
        for index, item in enumerate(items):
            at, saved_as = self._extend([0] * kind.words), (*saved, item.saved_as or str(index))
            self._place(item, kind, at, f"{path}.{index}.", saved_as, axes, scope)
            entry = start + 1 + 2 * index
            self._words[entry : entry + 2] = at - start, SCOPES.index(item.scope or scope)
        return start

    def _extend(self, words: list[int]) -> int:
        """Add words from the next whole block on, and return where they start."""
        self._words += [0] * (-len(self._words) % WIDTH) + words
        return len(self._words) - len(words)

    def _append(self, values: Any, at: int) -> list[int]:
        """Add a constant vector, and return the words by which the record `at` finds it."""
        room = np.zeros(padded(len(values)))
        room[: len(values)] = values
        return [self._extend(room.view(np.int64).tolist()) - at, len(values), len(room)]

    def _reserve(
        self, field: Field, name: str, saved: tuple[str, ...], axes: Mapping[str, int], scope: str
    ) -> list[int]:
        home, shape = scope if field.place == "kept" else field.place, [axes[a] for a in field.axes]
        offset, gaps = self.sizes[home], self._gaps[home]
        if shape:
            self.sizes[home] += math.prod(shape[:-1]) * padded(shape[-1])
        else:
            if not gaps:
                gaps += range(offset, offset + WIDTH)
                self.sizes[home] += WIDTH
            offset = gaps.pop(0)
        saved_as = ".".join(filter(None, saved))
        self.slots[name] = slot = Slot(
            home, offset, tuple(shape), field.decay, field.axes, saved_as
        )
        return [slot.offset, *shape[-1:], *slot.room[::-1]]

    def _decays(self, scope: str, first: int) -> Floats:
        decays = np.zeros(self.sizes[scope])
        for _, slot in self.fields_in(scope):
            slot.within(decays, WIDTH)[...] = slot.decay
        return decays[first:]


def planned(describe: Callable[P, Spec]) -> Callable[P, Layout]:
    """Make a function that describes a tree return its layout, remembered and picklable."""

    @wraps(describe)
    def lay_out(*arguments: P.args, **keywords: P.kwargs) -> Layout:
        layout = Layout(describe(*arguments, **keywords))
        # A plan can hold addresses of this process, so another one builds its own.
        layout.recipe = partial(remembered, **keywords), arguments
        return layout

    remembered: Any = lru_cache(256)(lay_out)
    return remembered  # type: ignore[no-any-return]


def _turn(field: Field) -> int:
    return {"part": 1, "span": 2, "decays": 2}.get(field.place, 0)


def _as_word(value: Any, kind: type) -> int:
    return int(np.float64(value).view(np.int64)) if kind is float else int(value)
