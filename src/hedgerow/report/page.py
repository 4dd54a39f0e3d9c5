"""The report: one HTML file that needs no script, font or network."""

from functools import partial

from hedgerow._util.atomic import PathLike, replacing
from hedgerow.report.markup import fill
from hedgerow.report.sections import sections_of
from hedgerow.report.summary import left_out_by_reason, revisions_note, row_notes
from hedgerow.report.svg import as_svg
from hedgerow.report.verdict import judge
from hedgerow.report.view import View


def write_page(view: View, path: PathLike, title: str | None) -> None:
    with replacing(path) as draft:
        draft.write_text(_page(view, title), encoding="utf-8")


def _page(view: View, title: str | None) -> str:
    verdict = judge(view)
    sections = sections_of(view, verdict)
    figures = {
        section.anchor: [
            as_svg(partial(draw, view=view), f"{section.anchor}-{index}")
            for index, draw in enumerate(section.drawings)
        ]
        for section in sections
    }
    return fill(
        "page.html",
        view,
        title=title,
        verdict=verdict,
        sections=sections,
        figures=figures,
        left_out=left_out_by_reason(view.summary),
        row_notes=row_notes(view.summary),
        revisions=revisions_note(view.summary),
    )
