"""Start a job, or take up a saved one, with what the caller asked for."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from hedgerow._job.inputs import as_numbers
from hedgerow._job.job import Job
from hedgerow._job.labels import Place, code_classes, code_votes
from hedgerow._job.levels import change_levels
from hedgerow._job.settings import new_settings, resumed_settings
from hedgerow._util.arrays import Floats


def open_job(saved: Job | None, given: Mapping[str, Any]) -> Job:
    """A job with these settings. `saved` must be a copy that nobody else holds."""
    if saved is None:
        return Job(new_settings(given))
    before = saved.settings.level
    saved.settings = resumed_settings(saved.settings, given, saved.has_run)
    if dropped := {*saved.context}.difference(saved.settings.context):
        saved.ignored = sorted({*saved.ignored, *dropped})  # so that none is taken for a newcomer
    change_levels(saved, before)
    return saved


def takes_labels(job: Job) -> bool:
    """Whether the job's outcomes are labels rather than numbers."""
    return bool(job.settings.classes) or job.settings.loss.on_votes


def code_outcomes(job: Job, cells: NDArray[Any], place: Place) -> Floats:
    """Outcomes as the engine takes them. Votes may add to the job's labels."""
    if job.settings.classes:
        return code_classes(cells, job.settings.classes, place)
    if job.settings.loss.on_votes:
        return code_votes(cells, job.labels, place)
    return as_numbers(cells, "the outcomes").astype(float, "C", copy=False)
