"""The cache of compiled kernels: it is never stale, and never in the way."""

import os
import shutil
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import pytest

import hedgerow
from hedgerow._jit.fingerprint import fingerprint
from hedgerow._jit.vectors import tuple_reader

PROGRAM = """
import hedgerow as hr
from hedgerow._jit.fingerprint import fingerprint
from hedgerow._jit.vectors import tuple_reader
print(round(hr.allocate([[0, 1] * 5, [1, 0] * 5], 'ogd').loss.sum(), 9))
"""
RIGHT, NOTICE = "1.5\n", "compiling"


def start(folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    inherited |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(folder / "home"))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], cwd=folder, env=inherited | environment, **pipes
    )


def run(folder, **environment):
    """What the program printed, and whether it compiled."""
    output, errors = start(folder, **environment).communicate()
    assert "Traceback" not in errors, errors
    return output, NOTICE in errors


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    """A fresh copy of hedgerow, in which several processes made their cold start at once."""
    folder, ignore = tmp_path_factory.mktemp("warmed"), shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hedgerow.__file__).parent, folder / "hedgerow", ignore=ignore)
    cold = [process.communicate() for process in [start(folder) for _ in range(2)]]
    assert [output for output, _ in cold] == [RIGHT] * 2
    assert any(NOTICE in errors for _, errors in cold)
    return folder


@pytest.fixture
def install(warmed, tmp_path):
    """That copy with its cache, at another path."""
    return shutil.copytree(warmed, tmp_path / "moved", ignore=shutil.ignore_patterns("*.pyc"))


def test_moving_the_code_or_editing_a_comment_compiles_nothing(install):
    edit(install / "hedgerow/rules/ogd.py", "class OGDState", "# A comment.\nclass OGDState")
    assert run(install, NUMBA_CACHE_DIR=str(install / "chosen")) == (RIGHT, False)


def test_an_edited_step_is_compiled_again_into_the_chosen_folder(install):
    edit(install / "hedgerow/rules/ogd.py", "pace = 1 /", "pace = 0 /")
    assert run(install, NUMBA_CACHE_DIR=str(install / "chosen")) == ("1.0\n", True)
    assert list((install / "chosen").rglob("*.kernel"))


def test_an_edited_constant_in_another_module_is_compiled_again(install):
    edit(install / "hedgerow/_engine/faults.py", "LATE = ", "LATE = 100 + ")
    assert run(install) == (RIGHT, True)


def test_a_second_process_compiles_nothing_whatever_it_runs():
    program = """if True:
        import numpy as np, hedgerow as hr
        x = np.random.default_rng(0).random((30, 3))
        result = hr.combine(x, x.mean(axis=1), level=80, delay=1)
        print(result, hr.hindsight(x).switching(1))
        print(hr.combine(np.sort(x)[:, None], x[:, 0], quantiles=[0.1, 0.5, 0.9]))
    """
    for seed in "12":
        options = {"env": os.environ | {"PYTHONHASHSEED": seed}, "capture_output": True}
        done = subprocess.run([sys.executable, "-c", program], check=True, text=True, **options)
    assert NOTICE not in done.stderr


@pytest.mark.parametrize("setting", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": "0"}])
def test_another_processor_gets_its_own_kernel(install, setting):
    output, compiled = run(install, **setting)
    assert output == RIGHT
    assert compiled or "NUMBA_ENABLE_AVX" in setting  # which changes nothing on ARM
    assert run(install) == (RIGHT, False)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_replaced(install, kept):
    for path in install.rglob("*.kernel"):
        os.truncate(path, int(path.stat().st_size * kept))
    assert [run(install), run(install)] == [(RIGHT, True), (RIGHT, False)]


def test_an_install_where_nothing_can_be_written_still_works(install):
    # Things of the wrong kind in the way, since permissions alone do not stop root.
    for path in list(install.rglob("*.kernel")):
        path.unlink()
        path.mkdir()
    (install / "home").touch()
    assert run(install, NUMBA_CACHE_DIR=str(install / "home")) == (RIGHT, True)


def test_a_kernel_that_reads_a_tuple_is_compiled_again_when_its_fields_move():
    kinds = [namedtuple("Team", names, module="hedgerow") for names in ("one two", "two one")]
    assert fingerprint(tuple_reader(kinds[0])) != fingerprint(tuple_reader(kinds[1]))
