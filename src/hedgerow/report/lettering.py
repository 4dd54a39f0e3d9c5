"""Put a user's text on a figure as it is: never as mathematics, and never as blanks."""

from functools import cache

import matplotlib
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text


def letter(text: Text, words: str) -> None:
    """Set the words, in other installed fonts where need be; what none has is spelled in ASCII."""
    text.set(parse_math=False, usetex=False)
    # Text that an SVG keeps as text is drawn by the browser, with fonts of its own.
    if not words.isascii() and matplotlib.rcParams["svg.fonttype"] != "none":
        own = _characters(findfont(text.get_fontproperties()))
        found = {each: _family_with(each) for each in words if ord(each) not in own}
        others = dict.fromkeys(filter(None, found.values()))
        text.set_fontfamily([*text.get_fontfamily(), *others])
        words = words.translate(
            {ord(each): ascii(each)[1:-1] for each, family in found.items() if not family}
        )
    text.set_text(words)


@cache
def _characters(path: str) -> frozenset[int]:
    return frozenset(get_font(path).get_charmap())


@cache
def _family_with(character: str) -> str | None:
    for font in fontManager.ttflist:
        # Last Resort has a box for every character.
        plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        try:
            if plain and get_font(font.fname).get_char_index(ord(character)):
                return str(font.name)
        except (OSError, RuntimeError):
            continue  # matplotlib's list outlives the fonts that are removed
    return None
