"""Settings of the docs site. Build it with `uv run sphinx-build -W -c docs . site`.

Its source is the whole checkout, so that the same links work here and in a repository browser.
"""

import re
import shutil
from pathlib import Path

from hedgerow import __version__

project, release = "hedgerow", __version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "examples/README.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title, html_show_copyright = "furo", "hedgerow", False

myst_heading_anchors = 4
# Docstrings put code between single backticks, as Markdown does.
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
# A docstring that opens with "word: ..." is read as giving a type, which need not be found.
suppress_warnings = ["ref.python"]


def add_navigation(app, name, source):
    """List the pages in the order of the README's table, then any that it lacks."""
    if name == root_doc:
        table = "".join(line for line in source[0].splitlines() if line.startswith("|"))
        pages = [*dict.fromkeys(re.findall(r"\((docs/[\w-]+)\.md", table))]
        pages += sorted(app.env.found_docs - {root_doc, *pages}, key=str.swapcase)
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def is_foreign(app, kind, name, member, skip, options):
    """Leave out what other libraries add to our classes, such as scikit-learn's routing."""
    return str(getattr(member, "__module__", "")).startswith("sklearn.") or None


def add_front_page(app, error):
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("build-finished", add_front_page)
