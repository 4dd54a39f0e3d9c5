"""A forecast hub in, one round's submission out."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from hedgerow._engine.workers import using_threads
from hedgerow._health.monitors import alerts_after
from hedgerow._job.catalogue import RuleLike
from hedgerow._job.inputs import check_excluded
from hedgerow._job.settings import read_settings
from hedgerow._job.storage import locked
from hedgerow._util.atomic import PathLike, replacing
from hedgerow._util.checks import whole
from hedgerow._util.names import matches
from hedgerow.alerts import Alert, alert, collecting
from hedgerow.errors import HedgerowError, StateError, listing, unknown
from hedgerow.tables.hubs.config import HubConfig, hub_root, read_config
from hedgerow.tables.hubs.folder import ModelFile, list_model_files, output_folder
from hedgerow.tables.hubs.parts import Part
from hedgerow.tables.hubs.rounds import combine_round
from hedgerow.tables.hubs.state import EnsembleState, load_ensemble, save_ensemble
from hedgerow.tables.hubs.target_data import find_target_data, read_truth

_MODEL_ID = re.compile(r"[\w+]+(-[\w+]+)+")
_FORMATS = ("csv", "parquet", "arrow")


@dataclass(eq=False, repr=False)
class Ensemble:
    """One round's submission to a hub, as `ensemble` returns it.

    Attributes:
        table: the rows, as a polars dataframe with the hub's columns and types.
        model_id, round: whose submission it is, and to which round.
        file_name: the name under which the hub expects it.
        alerts: everything that a person should look at, such as a required task that is missing.
        parts: for each target and output type, its rows, and its models' weights and their source.
        path: where it was last written, or None.

    Example:
        >>> import hedgerow as hr
        >>> from examples.forecast_hub import write_hub
        >>> submission = hr.ensemble(write_hub("hub"), "my-blend", round="2025-01-04")
        >>> submission.table.shape, submission.alerts
        ((112, 8), [])
        >>> submission.write("out").name
        '2025-01-04-my-blend.csv'
    """

    table: pl.DataFrame
    model_id: str
    round: str
    file_name: str
    alerts: list[Alert]
    parts: list[dict[str, Any]]
    path: Path | None = None
    _model_output: Path | None = field(default=None, kw_only=True)

    def write(self, folder: PathLike) -> Path:
        """Write the file in `folder`; in the hub's model-output, in the model's own folder."""
        folder = Path(folder)
        if folder.resolve() == self._model_output:
            folder /= self.model_id
        _check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path := folder / self.file_name) as draft, draft.open("wb") as file:
            if path.suffix == ".csv":
                self.table.write_csv(file, null_value="NA")
            elif path.suffix == ".parquet":
                self.table.write_parquet(file, compression="snappy")
            else:
                self.table.write_ipc(file, compat_level=pl.CompatLevel.oldest())
        self.path = path
        return path

    @property
    def summary(self) -> dict[str, Any]:
        """The facts that `print` words, as JSON data."""
        return {
            "model_id": self.model_id,
            "round": self.round,
            "file": self.file_name if self.path is None else str(self.path),
            "rows": len(self.table),
            "parts": self.parts,
            "alerts": [each.as_dict() for each in self.alerts],
        }

    def __repr__(self) -> str:
        lines = [f"Round {self.round}: {len(self.table):,} rows in {self.summary['file']}"]
        for part in self.parts:
            shares = sorted(part["weights"].items(), key=lambda each: -each[1])
            leaders = ", ".join(f"{name} {share:.0%}" for name, share in shares[:3])
            lines.append(
                f"  {part['target']} ({part['output_type']}): {part['rows']:,} rows from "
                f"{len(shares)} model{'s' * (len(shares) != 1)}, weights {part['weights_from']}"
                + ("" if part["weights_from"] == "equal" else f"\n    {leaders}")
            )
        return "\n".join([*lines, *(f"Alert: {each}" for each in self.alerts)])


def ensemble(
    hub: PathLike,
    model_id: str,
    *,
    round: str | date | None = None,
    exclude: str | Sequence[str] | None = None,
    state: PathLike | None = None,
    output: PathLike | None = None,
    truth: Any = None,
    rule: RuleLike | None = None,
    threads: int | None = None,
) -> Ensemble:
    """Combine a hubverse hub's models into one round's submission, for all targets and types.

    The weights are learned from the earlier rounds, with only the outcomes known at each.

    Args:
        hub: the hub's folder, which holds `hub-config`, `model-output` and `target-data`.
        model_id: the name to submit under, as "team-model". Its own files are left out.
        round: the round's id; by default the latest that has forecasts.
        exclude: models to leave out, by name or by a pattern such as `FluSight-*`.
        state: a file that keeps what was learned, so that a weekly run reads only new rounds.
        output: a folder to write the file in.
        truth: a table, file or folder of outcomes, in place of the hub's target data.
        rule: a rule or its name; by default `Auto()`.
        threads: how many to use; by default one for each processor, on large inputs.

    Example:
        >>> import hedgerow as hr
        >>> from examples.forecast_hub import write_hub
        >>> hr.ensemble(write_hub("hub"), "my-blend", exclude="west-*").file_name
        '2025-04-26-my-blend.csv'
    """
    if not isinstance(model_id, str) or not _MODEL_ID.fullmatch(model_id):
        raise HedgerowError(
            f"A model id is a team and a model, as in 'myteam-blend', in letters, digits, _ and +; "
            f"not {model_id!r}."
        )
    if not Path(hub).is_dir():
        raise HedgerowError(f"The hub {str(hub)!r} is not a folder.")
    root = hub_root(Path(hub))
    if (config := read_config(root)) is None:
        raise HedgerowError(
            f"{str(hub)!r} has no hub-config/tasks.json to say what a submission holds. "
            "`combine` needs none."
        )
    if output is not None:
        _check_folder(Path(output))
    settings = read_settings({"rule": rule})
    threads = None if threads is None else whole("threads", threads, least=1)
    lock = nullcontext() if state is None else locked(state)
    with lock, using_threads(threads), collecting() as alerts, TemporaryDirectory() as scratch:
        saved = _open_state(state, model_id, scratch)
        files = _files_to_combine(Path(hub), saved, exclude)
        round_id, place = _choose_round(files, config, round), _places(files, config, saved.round)
        # A round that the state has passed is worked out afresh, and changes nothing.
        passed = saved.round is not None and place[round_id] < place[saved.round]
        first = 0 if passed or saved.round is None else place[saved.round]
        files = [file for file in files if first <= place[file.round] <= place[round_id]]
        for job in saved.jobs.values():
            settings.setdefault("rule", job.settings.rule)
        truths, jobs = _read_truths(root, config, truth), {} if passed else saved.jobs
        table, parts = combine_round(files, config, round_id, truths, settings, jobs, alerts_after)
        result = Ensemble(
            table.rename(dict(config.spelling)),
            model_id,
            round_id,
            f"{round_id}-{model_id}.{_file_format(config, round_id)}",
            list(dict.fromkeys(alerts)),
            [_described(part) for part in parts],
            _model_output=output_folder(Path(hub)).resolve(),
        )
        if output is not None:
            result.write(output)
        # The state goes last: until it is saved, the job can simply be run again.
        if state is not None and not passed:
            saved.round, saved.files = round_id, [each for each in files if each.round == round_id]
            save_ensemble(saved, state)
    return result


def _check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise HedgerowError(f"{str(folder)!r} is not a folder. The hub decides the file's name.")


def _open_state(path: PathLike | None, model_id: str, scratch: str) -> EnsembleState:
    if path is None:
        return EnsembleState(model_id)
    if not Path(path).exists():
        alert("new_state", f"There was no state {str(path)!r}, so a new one has started.")
        return EnsembleState(model_id)
    saved = load_ensemble(path, scratch)
    if saved.model_id != model_id:
        raise StateError(f"{path} is the state of {saved.model_id!r}, not of {model_id!r}.")
    return saved


def _files_to_combine(
    hub: Path, saved: EnsembleState, exclude: str | Sequence[str] | None
) -> list[ModelFile]:
    """The other models' files. The state remembers `exclude` until it is given again."""
    files = list_model_files(hub)
    if exclude is not None:
        patterns = [exclude] if isinstance(exclude, str) else [*map(str, exclude)]
        new = [each for each in patterns if each not in saved.exclude]
        check_excluded(new, [saved.model_id, *sorted({file.model for file in files})])
        saved.exclude = patterns
    left_out = [saved.model_id, *saved.exclude]
    if not any(file.round == saved.round and file.model != saved.model_id for file in files):
        files += saved.files
    return [file for file in files if not matches(file.model, left_out)]


def _choose_round(files: Sequence[ModelFile], config: HubConfig, asked: str | date | None) -> str:
    if not files:
        raise HedgerowError("No model is left to combine: all of the hub's are excluded.")
    found = {file.round for file in files}
    rounds = [each for each in config.rounds if each in found]
    if not rounds:
        raise HedgerowError(f"tasks.json lists none of the rounds {listing(sorted(found))}.")
    if asked is None:
        return rounds[-1]
    round_id = f"{asked:%Y-%m-%d}" if isinstance(asked, date) else str(asked)
    if round_id in rounds:
        return round_id
    if round_id in config.rounds:
        raise HedgerowError(
            f"No model has a file for round {round_id}. The latest is {rounds[-1]}."
        )
    raise unknown("round", round_id, rounds[::-1])


def _places(files: Sequence[ModelFile], config: HubConfig, saved: str | None) -> dict[str, int]:
    """Each round's place in time. tasks.json may no longer list the oldest."""
    rounds = {*config.rounds, *(file.round for file in files), *filter(None, [saved])}
    in_order = config.rounds == sorted(config.rounds)
    ordered = sorted(rounds) if in_order else [*sorted(rounds - {*config.rounds}), *config.rounds]
    return {each: place for place, each in enumerate(ordered)}


def _read_truths(root: Path, config: HubConfig, truth: Any) -> list[pl.DataFrame]:
    found = find_target_data(root) if truth is None else [truth]
    tables = [read_truth(table, [*config.spelling]) for table in found]

    def is_of_a_target(table: pl.DataFrame) -> bool:
        names = [name for name in config.target_columns if name in table and len(table)]
        return all(config.keys_of(n) & {*table[n].unique().cast(pl.String)} for n in names)

    if not any(map(is_of_a_target, tables)):
        alert(
            "no_target_data",
            "Found no outcomes of the hub's targets, so there is nothing new to learn from. They "
            f"belong in {str(root / 'target-data')!r}, or can be named as truth (--truth).",
        )
    return tables


def _file_format(config: HubConfig, round_id: str) -> str:
    allowed = next(task.formats for task in config.tasks if round_id in task.rounds)
    return next((each for each in allowed if each in _FORMATS), "csv")


def _described(part: Part) -> dict[str, Any]:
    weights = {name: (part.weights or {}).get(name, 1.0) for name in part.models}
    total = sum(weights.values())
    return {
        "target": part.target_name,
        "output_type": part.output_type,
        "rows": part.rows,
        "weights_from": part.source,
        "weights": {
            name: each / total if total else 1 / len(weights) for name, each in weights.items()
        },
    }
