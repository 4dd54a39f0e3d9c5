"""Short messages for users' code that does not compile. Numba's own run to pages."""

import linecache
import re
from typing import Any

from hedgerow.errors import HedgerowError

_COLOURS = re.compile(r"\x1b\[[\d;]*m")
# Numba's wording, and ours for it.
_REWORDED = {
    r"Unknown attribute '(\w+)' of type \w+\.(\w+?)@.*": r"\2 has no field or method '\1'",
    r"Unknown attribute '(\w+)' of type vector.*": r"a vector has no '\1', only indexes and len",
    r"Cannot resolve setattr: .*\)\.(\w+) = .*": r"'\1' is no field that can take this value",
    r"Untyped global name '(\w+)'.*": r"'\1' is not something that Numba can compile",
    r"No implementation of function .*? >{3} (.*?\))(?: |$).*": r"\1 is not supported",
    r"Signature mismatch: (\d+) argument.*": r"it must take \1 arguments, counting self",
    r"Invalid use of (\w+) with parameters (\(.*?\)).*": r"\1\2 is not supported",
}


def cause_of(error: Exception) -> str:
    """The one sentence of Numba's message that says what is wrong."""
    lines = [line for line in _COLOURS.sub("", str(error)).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("Failed in ")] or ["it failed"]
    for theirs, ours in _REWORDED.items():
        if found := re.match(theirs, " ".join(lines)):
            return found.expand(ours)
    return lines[0].rstrip(".")


def mistake_in(function: Any, error: Exception) -> HedgerowError:
    """The error for a step, with the line that is at fault."""
    file = function.__code__.co_filename
    places = re.findall(rf'{re.escape(file)}(?: \(|", line )(\d+)', str(error))
    line = getattr(getattr(error, "loc", None), "line", None) or function.__code__.co_firstlineno
    line = int(places[0]) if places else line
    return HedgerowError(
        f"{function.__qualname__} cannot be compiled: {cause_of(error)}.\n"
        f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}\n'
        "To run it as plain Python instead, set NUMBA_DISABLE_JIT=1."
    )
