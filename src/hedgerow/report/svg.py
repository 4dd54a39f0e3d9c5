"""Figures as SVG to set into a page."""

import io
import threading
import warnings
from collections.abc import Callable
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hedgerow.report.canvas import INK, blank_figure

_SVG = "{http://www.w3.org/2000/svg}"
_LINK = "{http://www.w3.org/1999/xlink}href"
# matplotlib's settings belong to the process, so only one thread at a time may borrow them.
_SETTINGS_LOCK = threading.Lock()


def as_svg(draw: Callable[[Axes], None], name: str) -> Markup:
    """Draw under matplotlib's defaults, keeping text as text. `name` is unique in the page."""
    drawn = io.BytesIO()
    with _SETTINGS_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": name})
        for part in ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"):
            matplotlib.rcParams[part] = INK
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure()
        ax = blank_figure(figure)
        draw(ax)
        figure.savefig(drawn, format="svg", dpi=144)
    return _inline(ElementTree.fromstring(drawn.getvalue()), ax.get_title("left"))


def _inline(root: ElementTree.Element, title: str) -> Markup:
    """Drop what would clash between the figures of one page: namespaces and the groups' ids."""
    for metadata in root.findall(f"{_SVG}metadata"):
        root.remove(metadata)
    for element in root.iter():
        element.tag = element.tag.removeprefix(_SVG)
        if element.tag == "g":
            element.attrib.pop("id", None)
        if _LINK in element.attrib:
            element.set("href", element.attrib.pop(_LINK))
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    if title:
        root.attrib |= {"role": "img", "aria-label": title}
    # The serialiser escapes every text and attribute, so the result is safe as it stands.
    return Markup(ElementTree.tostring(root, encoding="unicode"))
