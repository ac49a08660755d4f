"""Results recorded from BVLC Caffe, replayed by the scripts that come with them, all in this process."""

import functools
import runpy
import sys

import pytest
from net_texts import ENGINES

import demitasse
from demitasse.proto import DemitasseError, read_solver
from demitasse.solvers.settings import check_type

UNREAD_FORMATS = ("**/*.h5", "*/CURRENT")  # HDF5 and LevelDB.


@pytest.fixture(autouse=True, params=ENGINES)
def _engine(request, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", request.param)


def readable(case):
    """Whether we have the case's file formats and solver type."""
    try:
        for path in case.glob("solver*.prototxt"):
            check_type(read_solver(path))
    except DemitasseError:
        return False
    return case.is_dir() and not any(any(case.glob(pattern)) for pattern in UNREAD_FORMATS)


def replay_all(folder, replay, at_least):
    """Replay every case whose layer types are in the registry."""
    problems = {}
    for case in filter(readable, sorted(folder.iterdir())):
        try:
            problems[case.name] = replay(case)
        except Exception as error:
            if not (isinstance(error, DemitasseError) and "unknown layer type" in error.cause):
                error.add_note(f"in the case {case.name}")
                raise
    assert len(problems) >= at_least
    assert not {name: problem for name, problem in problems.items() if problem}


@pytest.mark.parametrize("lean", ["", "1"], ids=["full", "lean"])
def test_layers(shared, monkeypatch, lean):
    monkeypatch.setenv("LEAN", lean)
    script = runpy.run_path(shared / "conformance/replay_layers.py")

    def replay(case):
        monkeypatch.chdir(case)
        return script["replay"](demitasse)

    replay_all(shared / "conformance/layers", replay, at_least=92)


@pytest.mark.parametrize(("kind", "at_least", "keep"), [("data", 13, None), ("solvers", 5, None), ("solvers", 5, [])])
def test_runs(shared, monkeypatch, tmp_path, kind, at_least, keep):
    monkeypatch.chdir(tmp_path)  # The script changes both the folder and the path; this restores them afterwards.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setitem(vars(demitasse), "get_solver", functools.partial(demitasse.get_solver, keep=keep))
    check = runpy.run_path(shared / "conformance/replay_runs.py")["check"]
    replay_all(shared / "conformance" / kind, lambda case: check("demitasse", case, tmp_path / case.name), at_least)
