"""The page as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report_cases import AWKWARD_NAMES, CASES

SHOWN = ["table", "auto", "sleepers", "awkward names", "classes", "votes", "allocation"]
WIDTHS = [1100, 390]

# A report runs no script, so each is measured from outside, in a frame.
MEASURE = """
const overlap = (a, b) =>
  Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2 &&
  Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
function measure(frame) {
  const page = frame.contentDocument, clipped = [], colliding = [], heights = [], texts = [];
  for (const svg of page.querySelectorAll("svg")) {
    const edge = svg.getBoundingClientRect(), seen = [];
    const zoom = edge.width / svg.viewBox.baseVal.width;
    for (const text of svg.querySelectorAll("text")) {
      const box = text.getBoundingClientRect(), words = text.textContent;
      if (box.left < edge.left - 1 || box.right > edge.right + 1 ||
          box.top < edge.top - 1 || box.bottom > edge.bottom + 1) clipped.push(words);
      for (const [other, its] of seen) if (overlap(box, its)) colliding.push([other, words]);
      seen.push([words, box]);
      texts.push(words);
      heights.push(parseFloat(getComputedStyle(text).fontSize) * zoom);
    }
  }
  return {
    clipped, colliding, texts,
    smallest: Math.min(...heights),
    figures: page.querySelectorAll("svg").length,
    sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").map(each => each.name),
    styled: getComputedStyle(page.querySelector("h1")).borderLeftStyle == "solid",
    prose: page.body.innerText,
  };
}
onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  const found = JSON.stringify(Object.fromEntries(frames.map(each => [each.name, measure(each)])));
  document.body.replaceChildren(Object.assign(document.createElement("pre"), {textContent: found}));
};
"""


@pytest.fixture(scope="module")
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [found, *flags, *(["--no-sandbox"] if as_root else [])]


@pytest.fixture(scope="module")
def measured(chromium, tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("browser"), []
    for case in SHOWN:
        CASES[case]().report(folder / "report.html")
        page = html.escape((folder / "report.html").read_text(encoding="utf-8"))
        frames += [
            f'<iframe name="{case} {width}" width="{width}" srcdoc="{page}"></iframe>'
            for width in WIDTHS
        ]
    harness = folder / "harness.html"
    head = f'<!DOCTYPE html><meta charset="utf-8"><script>{MEASURE}</script>'
    harness.write_text(head + "".join(frames), encoding="utf-8")
    command = [*chromium, f"--user-data-dir={folder / 'profile'}", "--dump-dom", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180)
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom.stdout, re.DOTALL)[1]))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("case", SHOWN)
def test_the_page_is_legible_and_fetches_nothing(measured, case, width):
    page = measured[f"{case} {width}"]
    assert page["styled"]
    assert page["figures"] >= 4
    assert page["sideways"] == 0
    assert page["clipped"] == []
    assert page["colliding"] == []
    assert page["smallest"] >= (11 if width > 1000 else 8.5)
    assert page["fetched"] == []


def test_names_reach_the_screen_as_text(measured):
    page = measured["awkward names 1100"]
    assert page["scripts"] == 0
    assert set(AWKWARD_NAMES) <= set(page["texts"])
    assert all(name in page["prose"] for name in AWKWARD_NAMES)
