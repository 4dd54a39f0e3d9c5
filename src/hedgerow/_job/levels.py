"""Change the levels of a running job's intervals."""

from hedgerow._engine.memory import restored
from hedgerow._job.advance import without_rows
from hedgerow._job.job import Job
from hedgerow._job.ledger import BEFORE_CHECKPOINT, blank, size
from hedgerow._job.settings import band_quantiles


def change_levels(job: Job, before: tuple[float, ...]) -> None:
    """Keep what was learned about the size of errors, and learn the rest again from the window."""
    if job.settings.level == before or not job.memories:
        return
    layout, ledger = job.layouts().get("intervals"), dict(job.ledger)
    for memories in filter(None, (job.memories, job.checkpoint)):
        old, like = memories.pop("intervals", None), memories["forecast"]
        if layout:
            slots = layout.saved.items()
            lasts = {
                n for n, s in slots if s.scope != "ticket" and {"levels", "ends"}.isdisjoint(s.axes)
            }
            fields = (
                {name: each for name, each in old.export().items() if name in lasts} if old else {}
            )
            memories["intervals"] = restored(layout, like.counts(), like.pool_of, fields)
    given, job.ledger = ledger.pop("intervals", None), ledger
    if not (layout and ledger):
        return
    ends = ledger["intervals"] = blank("intervals", size(ledger), len(job.settings.ends))
    if job.checkpoint:
        ledger["stale"] = is_logged = ledger["issue_order"] > BEFORE_CHECKPOINT
        run = without_rows(job)
        if is_logged.any():
            ends[is_logged] = run.replayed["intervals"][is_logged]
    for place, end in enumerate(band_quantiles(before)):  # the ends that were given stay
        if given is not None and end in job.settings.ends:
            ends[:, job.settings.ends.index(end)] = given[:, place]
    if job.checkpoint:
        vars(job).update(vars(run.finish()))
