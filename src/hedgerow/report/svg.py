"""Figures as SVG to set into a page."""

import io
import threading
import warnings
from collections.abc import Callable
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from hedgerow.report.canvas import blank_figure

_SVG = "{http://www.w3.org/2000/svg}"
_LINK = "{http://www.w3.org/1999/xlink}href"
_INK = "#2a3038"
_SETTINGS = {
    "svg.fonttype": "none",
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK
    ),
}
# matplotlib's settings belong to the process, so only one thread at a time may borrow them.
_SETTINGS_LOCK = threading.Lock()


def as_svg(draw: Callable[[Axes], None], name: str) -> Markup:
    """Draw under matplotlib's defaults, keeping text as text. `name` is unique in the page."""
    drawn = io.BytesIO()
    with _SETTINGS_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS)  # type: ignore[arg-type]
        # The browser draws the text, so a character that matplotlib lacks is no loss.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(dpi=144)
        ax = blank_figure(figure)
        draw(ax)
        # savefig would draw everything twice.
        FigureCanvasSVG(figure).print_svg(drawn)  # type: ignore[no-untyped-call]
    return _inline(ElementTree.fromstring(drawn.getvalue()), name, ax.get_title("left"))


def _inline(root: ElementTree.Element, name: str, title: str) -> Markup:
    """Drop the namespaces, and number ids so that they neither clash nor vary between runs."""
    for metadata in root.findall(f"{_SVG}metadata"):
        root.remove(metadata)
    ids: dict[str, str] = {}

    def renamed(old: str) -> str:
        return ids.setdefault(old, f"{name}-{len(ids)}")

    for element in root.iter():
        element.tag, attributes = element.tag.removeprefix(_SVG), element.attrib
        if (own := attributes.pop("id", None)) and element.tag != "g":
            attributes["id"] = renamed(own)
        if link := attributes.pop(_LINK, None):
            attributes["href"] = f"#{renamed(link[1:])}" if link.startswith("#") else link
        if clip := attributes.get("clip-path"):
            attributes["clip-path"] = f"url(#{renamed(clip[len('url(#') : -1])})"
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    if title:
        root.attrib |= {"role": "img", "aria-label": title}
    # The serialiser escapes every text and attribute, so the result is safe as it stands.
    return Markup(ElementTree.tostring(root, encoding="unicode"))
