"""Every public name has an example, and every example in a docstring runs."""

import doctest
import importlib
import pkgutil
import shutil
from pathlib import Path

import pytest

import hedgerow

ROOT = Path(__file__).parents[1]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(hedgerow.__path__, "hedgerow.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", hedgerow.__all__)
def test_a_public_name_has_an_example(name):
    assert doctest.DocTestParser().get_examples(getattr(hedgerow, name).__doc__ or "")


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_run(module, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    results = doctest.testmod(importlib.import_module(module), optionflags=flags)
    assert results.attempted
    assert not results.failed
