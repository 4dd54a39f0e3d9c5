"""A hub's `hub-config` folder: what it asks for, round by round."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from hedgerow.errors import HedgerowError
from hedgerow.tables.hubs.columns import (
    OUTPUT_ID,
    OUTPUT_TYPE,
    TARGET,
    VALUE,
    as_key,
    standard_names,
)

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NAMED_TYPES: dict[str, type[pl.DataType]] = {
    "character": pl.String,
    "double": pl.Float64,
    "integer": pl.Int32,
    "logical": pl.Boolean,
    "Date": pl.Date,
}


@dataclass(frozen=True)
class Choices:
    """The values that a column may take. With none, it must be empty."""

    required: tuple[Any, ...] = ()
    optional: tuple[Any, ...] = ()

    @property
    def values(self) -> tuple[Any, ...]:
        return self.required + self.optional

    @cached_property
    def keys(self) -> list[str]:
        return [as_key(value) for value in self.values]

    def allow(self, name: str) -> pl.Expr:
        column = pl.col(name)
        if any(isinstance(value, float) for value in self.values):
            allowed = column.cast(pl.Float64, strict=False).is_in([*map(float, self.values)])
        else:
            allowed = column.cast(pl.String).is_in(self.keys)
        return allowed.fill_null(False) if self.values else column.is_null()


@dataclass(frozen=True)
class Output:
    """What a hub asks of one output type."""

    is_required: bool
    ids: Choices
    whole: bool
    minimum: float
    maximum: float
    sampling: Mapping[str, Any]
    """The `output_type_id_params` of samples."""


@dataclass(frozen=True)
class ModelTask:
    """One entry of a round's `model_tasks`, with what its round says."""

    rounds: tuple[str, ...]
    round_column: str | None
    ids: Mapping[str, Choices]
    derived: tuple[str, ...]
    """The task ids that follow from the others."""
    outputs: Mapping[str, Output]
    targets: list[Mapping[str, Any]]
    """The `target_metadata`."""
    due: int
    """The deadline, in days after the round's date."""
    formats: list[str]

    @property
    def takes_only_samples(self) -> bool:
        """Where a hub takes quantiles too, they say as much about the models in far fewer rows."""
        return "sample" in self.outputs and "quantile" not in self.outputs

    def covers(self, columns: Iterable[str]) -> pl.Expr:
        """Whether a row's task is one of these, as far as `columns` tell."""
        tests = (self.ids[name].allow(name) for name in columns if name in self.ids)
        return pl.all_horizontal(pl.repeat(True, pl.len()), *tests)


@dataclass(frozen=True)
class HubConfig:
    """`tasks.json`, and what is needed of `admin.json` and `target-data.json`."""

    tasks: list[ModelTask]
    spelling: Mapping[str, str]
    """The hub's own name for each task id, in its order."""
    id_type: str | None
    date_column: str | None
    """The target data's."""

    @cached_property
    def rounds(self) -> list[str]:
        """The round ids, oldest first."""
        rounds = list(dict.fromkeys(each for task in self.tasks for each in task.rounds))
        return sorted(rounds) if all(task.round_column for task in self.tasks) else rounds

    @property
    def round_column(self) -> str | None:
        return next((task.round_column for task in self.tasks if task.round_column), None)

    @cached_property
    def target_columns(self) -> list[str]:
        """The task ids that name a target."""
        keys = (each.get("target_keys") or {} for task in self.tasks for each in task.targets)
        names = standard_names({name for each in keys for name in each}, self.spelling).values()
        return [name for name in self.spelling if name in (*names, TARGET)]

    def keys_of(self, name: str) -> set[str]:
        """Every value that a task id may take in any round."""
        return {key for task in self.tasks for key in task.ids.get(name, Choices()).keys}

    def of_target(self, target: Mapping[str, Any]) -> list[ModelTask]:
        """The model tasks of one target, which is given as its value in each target column."""
        return [
            task
            for task in self.tasks
            if all(
                as_key(value) in task.ids.get(name, Choices()).keys
                for name, value in target.items()
                if value is not None
            )
        ]

    @cached_property
    def schema(self) -> pl.Schema:
        """The columns of a submission, typed over all rounds as the hubverse's tools type them."""
        types = {
            name: _type_of([v for task in self.tasks for v in task.ids.get(name, Choices()).values])
            for name in self.spelling
        }
        outputs = [output for task in self.tasks for output in task.outputs.values()]
        examples = {"character": "text", "integer": 1}
        ids = [value for output in outputs for value in output.ids.values]
        ids += [examples.get(output.sampling["type"]) for output in outputs if output.sampling]
        types[OUTPUT_TYPE] = pl.String
        types[OUTPUT_ID] = _NAMED_TYPES.get(self.id_type or "") or _type_of(ids)
        types[VALUE] = pl.Int32 if all(output.whole for output in outputs) else pl.Float64
        return pl.Schema(types)


def _type_of(values: list[Any]) -> type[pl.DataType]:
    kinds = {*map(type, values)}
    if kinds == {str} and all(map(_DATE.fullmatch, values)):
        return pl.Date
    if kinds and kinds <= {int, float}:
        return pl.Float64 if float in kinds else pl.Int32
    return pl.String


def hub_root(folder: Path) -> Path:
    """The hub that is, or that holds, this folder."""
    inside = any((folder / name).is_dir() for name in ("hub-config", "model-output"))
    return folder if inside else folder.resolve().parent


def read_json(root: Path, name: str) -> dict[str, Any]:
    """One of the hub's configuration files; empty if it has none of that name."""
    path = root / "hub-config" / name
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (OSError, ValueError, TypeError) as error:
        raise HedgerowError(f"Cannot read {str(path)!r}: {error}.") from None


def read_config(root: Path) -> HubConfig | None:
    """The hub's configuration, in any schema version from 2 on; None without a tasks.json."""
    if not (config := read_json(root, "tasks.json")):
        return None
    admin = read_json(root, "admin.json")
    try:
        entries = [(each, task) for each in config["rounds"] for task in each["model_tasks"]]
        names = standard_names(dict.fromkeys(n for _, task in entries for n in task["task_ids"]))
        return HubConfig(
            [_model_task(task, admin | config | each, names) for each, task in entries],
            {standard: own for own, standard in names.items()},
            config.get("output_type_id_datatype"),
            read_json(root, "target-data.json").get("date_col"),
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        path = root / "hub-config" / "tasks.json"
        raise HedgerowError(f"Cannot read the hub's tasks from {str(path)!r}: {error!r}.") from None


def _model_task(task: dict[str, Any], entry: dict[str, Any], names: Mapping[str, str]) -> ModelTask:
    """`entry` is the task's round, with the hub's settings where it has none of its own."""
    ids = {names[name]: _choices(values) for name, values in task["task_ids"].items()}
    column = names[entry["round_id"]] if entry.get("round_id_from_variable") else None
    due, formats = entry.get("submissions_due") or {}, entry.get("file_format") or ["csv"]
    return ModelTask(
        rounds=tuple(ids[column].keys) if column else (str(entry.get("round_id")),),
        round_column=column,
        ids=ids,
        derived=tuple(names.get(name, name) for name in entry.get("derived_task_ids") or ()),
        outputs={name: _output(each) for name, each in task["output_type"].items()},
        targets=task.get("target_metadata") or [],
        due=int(due["end"]) if "relative_to" in due else 0,
        formats=[formats] if isinstance(formats, str) else formats,
    )


def _choices(entry: Mapping[str, Any]) -> Choices:
    lists = (entry.get(name) or () for name in ("required", "optional"))
    return Choices(*(tuple(each for each in given if each not in ("NA", None)) for given in lists))


def _output(entry: Mapping[str, Any]) -> Output:
    ids, sampling = entry.get("output_type_id") or {}, entry.get("output_type_id_params") or {}
    value = entry["value"]
    # Before schema version 4, an output type was required by having a required id.
    before = sampling.get("is_required", bool(ids.get("required")))
    return Output(
        is_required=entry.get("is_required", before),
        ids=_choices(ids),
        whole=value["type"] == "integer",
        minimum=float(value.get("minimum", -math.inf)),
        maximum=float(value.get("maximum", math.inf)),
        sampling=sampling,
    )
