"""Put a user's text on a figure as it is: never as mathematics, and never as blanks."""

from functools import cache

import matplotlib
import numpy as np
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from hedgerow.report.summary import printable

_WIDEST = 34


def caption(name: str) -> str:
    """A name cut to fit a figure. It keeps both ends, since either may tell it from the others."""
    drawn = [_drawn(character) for character in printable(name)]
    pieces, ends = [piece for piece, _ in drawn], np.cumsum([width for _, width in drawn])
    if ends.max(initial=0) <= _WIDEST:
        return "".join(pieces)
    head, tail = np.searchsorted(ends, [_WIDEST // 2, ends[-1] - _WIDEST // 2], side="right")
    return "".join([*pieces[:head], "…", *pieces[tail + 1 :]])


def letter(text: Text, words: str) -> None:
    """Set the words, adding other installed fonts for the characters that the usual one lacks."""
    text.set(text=words, parse_math=False, usetex=False)
    if not _left_to_browser():
        others = dict.fromkeys(_family_with(each) for each in words if not _is_usual(each))
        text.set_fontfamily([*text.get_fontfamily(), *filter(None, others)])


def _drawn(character: str) -> tuple[str, int]:
    """The character, or its code if no font has it, and about how many letters wide that is."""
    if _is_usual(character):
        return character, 1
    if _left_to_browser() or _family_with(character):
        return character, 2
    code = ascii(character)[1:-1]
    return code, len(code)


def _left_to_browser() -> bool:
    """Text that an SVG keeps as text is drawn by its viewer, with fonts of its own."""
    return bool(matplotlib.rcParams["svg.fonttype"] == "none")


def _is_usual(character: str) -> bool:
    return character.isascii() or _has(findfont(FontProperties()), character)


def _has(path: str, character: str) -> bool:
    try:
        return bool(get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):
        return False  # matplotlib's list outlives the fonts that are removed


@cache
def _family_with(character: str) -> str | None:
    for font in fontManager.ttflist:
        # Last Resort has a box for every character.
        plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if plain and _has(font.fname, character):
            return str(font.name)
    return None
