"""What `combine` was asked to do with a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hedgerow._job.inputs import check_excluded, expert_names
from hedgerow._job.job import Job
from hedgerow._util.names import OUTPUT, matches
from hedgerow.errors import unknown


@dataclass(frozen=True)
class Request:
    """`given` holds the settings that a job keeps."""

    outcomes: Any
    saved: Job | None
    given: Mapping[str, Any]
    experts: Sequence[Any] | None
    prior: Any
    truth: Any
    awake: Any
    time_format: str | None
    retract: Any = None
    exclude: Sequence[str] = ()
    """Names of experts to leave out, or patterns for them."""

    def setting(self, name: str, default: Any = None) -> Any:
        """A setting as given, or else as saved."""
        saved = getattr(self.saved.settings, name) if self.saved else None
        return self.given.get(name, saved or default)

    def giving(self, **settings: Any) -> "Request":
        return replace(self, given={**self.given, **settings})

    def choosing_among(self, models: Sequence[str]) -> "Request":
        """The same request, naming its experts, for a table whose layout shows its models."""
        if self.saved is None:
            check_excluded(self.exclude, models)
        return replace(self, experts=self.among(models) or None)

    def among(self, models: Sequence[str]) -> list[str]:
        """The experts among a long table's models. A new one cannot be a mistake, so it joins."""
        wanted = [name for name in models if not matches(name, self.exclude)]
        if self.experts is None:
            retired = self.saved.ignored if self.saved else []
            return [name for name in wanted if name not in retired and name != OUTPUT]
        named = expert_names(self.experts)
        for name in named:
            if name not in models and not (self.saved and name in self.saved.experts):
                raise unknown("model", name, models)
        return [name for name in named if name in wanted]
