"""Fill the templates. This needs no matplotlib, so a notebook's display stays quick."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hedgerow._util.plurals import counted
from hedgerow.report import words
from hedgerow.report.summary import foremost_alerts, printable
from hedgerow.report.verdict import compared, judge, loss_name
from hedgerow.report.view import View


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hedgerow.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "compared": compared,
        "counted": counted,
        "grouped": "{:,}".format,
        "number": words.number,
        "foremost": foremost_alerts,
        "printable": printable,
        "signed": words.signed,
    }
    return environment


def fill(template: str, view: View, **context: Any) -> str:
    return (
        _environment()
        .get_template(template)
        .render(view=view, summary=view.summary, loss_name=loss_name(view), **context)
    )


def notebook_html(view: View) -> str:
    return fill("notebook.html", view, verdict=judge(view))
