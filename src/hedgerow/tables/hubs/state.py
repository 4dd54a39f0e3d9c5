"""An ensemble's state: one zip file, with an ordinary state file for each of its jobs.

The jobs stop before the latest round, which stays open to late and corrected files. That round's
files are kept beside them, for a next run whose hub no longer has them.
"""

import json
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from hedgerow._job.job import Job
from hedgerow._job.storage import load_job, save_job
from hedgerow._util.atomic import PathLike, replacing
from hedgerow.errors import StateError
from hedgerow.tables.hubs.folder import ModelFile

_CONTENTS, _VERSION = "ensemble.json", 1


@dataclass
class EnsembleState:
    model_id: str
    exclude: list[str] = field(default_factory=list)
    round: str | None = None
    """The latest round that was combined."""
    files: list[ModelFile] = field(default_factory=list)
    """That round's."""
    jobs: dict[str, Job] = field(default_factory=dict)
    """By target and output type, as in "wk inc flu hosp: quantile"."""


def load_ensemble(path: PathLike, folder: PathLike | None = None) -> EnsembleState:
    """Read the state, or refuse it. The open round's files are unpacked if there is a `folder`."""
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as scratch:
            saved = json.loads(archive.read(_CONTENTS))
            if saved["version"] > _VERSION:
                raise StateError(f"{path} was saved by a newer hedgerow. Upgrade hedgerow.")
            jobs = {
                name: load_job(archive.extract(f"{number}.state", scratch))
                for number, name in enumerate(saved["jobs"])
            }
            files = [
                ModelFile(Path(archive.extract(name, folder)), model, saved["round"])
                for name, model in saved["files"].items()
                if folder
            ]
            return EnsembleState(saved["model_id"], saved["exclude"], saved["round"], files, jobs)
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
    files = {file.path.name: file.model for file in state.files}
    contents = vars(state) | {"version": _VERSION, "files": files, "jobs": [*state.jobs]}
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive,
        tempfile.TemporaryDirectory() as scratch,
    ):
        archive.writestr(_CONTENTS, json.dumps(contents))
        for each in state.files:
            archive.write(each.path, each.path.name)
        for number, job in enumerate(state.jobs.values()):
            save_job(job, file := Path(scratch, f"{number}.state"))
            archive.write(file, file.name)
