"""An ensemble's state: one zip file, with an ordinary state file for each of its jobs."""

import json
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from hedgerow._job.job import Job
from hedgerow._job.storage import load_job, save_job
from hedgerow._util.atomic import PathLike, replacing
from hedgerow.errors import StateError

_CONTENTS, _VERSION = "ensemble.json", 1


@dataclass
class EnsembleState:
    model_id: str
    round: str | None = None
    """The latest round that was combined."""
    exclude: list[str] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    """By target and output type, as in "wk inc flu hosp: quantile"."""


def is_ensemble_state(path: PathLike) -> bool:
    return zipfile.is_zipfile(path)


def load_ensemble(path: PathLike) -> EnsembleState:
    """Read the state, and refuse one that is not whole."""
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            saved = json.loads(archive.read(_CONTENTS))
            if saved["version"] > _VERSION:
                raise StateError(f"{path} was saved by a newer hedgerow. Upgrade hedgerow.")
            jobs = {
                name: load_job(archive.extract(f"{number}.state", scratch))
                for number, name in enumerate(saved["jobs"])
            }
            return EnsembleState(saved["model_id"], saved["round"], saved["exclude"], jobs)
    except StateError:
        raise
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError, EOFError):
        raise StateError(
            f"{path} is not the state of an ensemble, or it is damaged. Restore it from a copy, "
            "or remove it: the next run then learns the hub's history again."
        ) from None
    except OSError as error:
        raise StateError(f"Cannot read the state {path}: {error.strerror}.") from None


def save_ensemble(state: EnsembleState, path: PathLike) -> None:
    """Write the state in place of any old one, all at once."""
    contents = vars(state) | {"version": _VERSION, "jobs": [*state.jobs]}
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w") as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        archive.writestr(_CONTENTS, json.dumps(contents))
        for number, job in enumerate(state.jobs.values()):
            save_job(job, file := Path(scratch, f"{number}.state"))
            archive.write(file, file.name)
