"""The manual's list of alerts is complete, and its scheduled job works as it says."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from seasons import DAY, changed, season

import hedgerow as hr

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs" / "production.md").read_text(encoding="utf-8")


def kinds_in(tree):
    """The kind in each call that makes an alert, and the keys of any `_kinds`."""
    for node in ast.walk(tree):
        name = getattr(getattr(node, "func", None), "id", "")
        if name in ("alert", "Alert"):
            yield from node.args[:1]
        elif name in ("about", "about_rows"):
            yield node.args[1]
        elif isinstance(node, ast.FunctionDef) and node.name == "_kinds":
            yield from (key for each in ast.walk(node) for key in getattr(each, "keys", []))


def test_the_manual_lists_every_kind_of_alert():
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "src").rglob("*.py"))
    kinds = {k.value for tree in trees for k in kinds_in(tree) if isinstance(k, ast.Constant)}
    kinds |= {"suspect_outcome", "suspect_context"}  # these two are put together from words
    page = (ROOT / "docs" / "alerts.md").read_text(encoding="utf-8")
    assert {*re.findall(r"^\| `(\w+)` \|.*\|.*\|$", page, re.MULTILINE)} == kinds


@pytest.mark.skipif(os.name != "posix", reason="the guide's job is a shell script")
def test_the_guides_job_runs_alerts_and_rolls_back(tmp_path):
    def shell(script):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True}
        return subprocess.run(["sh", "-ec", script], check=False, **options).returncode

    script, rollback = re.findall(r"```bash\n(.*?)```", GUIDE, re.DOTALL)
    (tmp_path / "daily.sh").write_text(script)
    (tmp_path / "in").mkdir()
    table = season(94).filter(DAY >= 70)  # up to 3 April
    table.filter(DAY < 92).write_csv(tmp_path / "sample.csv")
    warm_up = re.search(r"RUN (hedgerow .*?)\nUSER", GUIDE, re.DOTALL)[1]
    assert shell(warm_up.replace("/job/", "").replace("/tmp/", "")) == 0

    changed(table, "gam", None, True).filter(DAY == 92).write_csv(tmp_path / "in/2024-04-02.csv")
    table.filter(DAY == 93).write_csv(tmp_path / "in/2024-04-03.csv")
    assert shell("sh daily.sh 2024-04-02") == 1
    assert not (tmp_path / "load.state").exists()
    hr.combine(table.filter(DAY < 92), block="1d").save(tmp_path / "load.state")
    assert shell("sh daily.sh 2024-04-02") == 3
    assert shell("sh daily.sh 2024-04-03") == 0

    table.filter(DAY == 92).write_csv(tmp_path / "in/2024-04-02.csv")
    assert shell(rollback) == 0
    clean = hr.combine(table, block="1d").forecast[-48:]
    assert pl.read_csv(tmp_path / "out/2024-04-03.csv")["hedgerow"].to_list() == clean.tolist()
