"""Results recorded from BVLC Caffe, replayed by the scripts that come with them, all in this process."""

import functools
import runpy
import sys

import pytest
from net_texts import ENGINES

import demitasse

pytestmark = [
    pytest.mark.parametrize("engine", ENGINES),
    pytest.mark.parametrize("lean", ["", "1"], ids=["full", "lean"]),
]


@pytest.fixture(autouse=True)
def _settings(monkeypatch, engine, lean):
    monkeypatch.setenv("DEMITASSE_ENGINE", engine)
    monkeypatch.setenv("LEAN", lean)


def replay_all(folder, replay, at_least):
    """Every case runs, so that one failure does not hide the others."""
    problems = {}
    for case in sorted(path for path in folder.iterdir() if path.is_dir()):
        try:
            problems[case.name] = replay(case)
        except Exception as error:
            problems[case.name] = repr(error)
    assert len(problems) >= at_least
    failures = [f"{name}: {problem}" for name, problem in problems.items() if problem]
    assert not failures, "\n".join(failures)


def test_layers(shared, monkeypatch):
    script = runpy.run_path(shared / "conformance/replay_layers.py")

    def replay(case):
        monkeypatch.chdir(case)
        return script["replay"](demitasse)

    replay_all(shared / "conformance/layers", replay, at_least=174)


@pytest.mark.parametrize(("kind", "at_least"), [("data", 16), ("solvers", 25)])
def test_runs(shared, monkeypatch, tmp_path, lean, kind, at_least):
    monkeypatch.chdir(tmp_path)  # The script changes both the folder and the path; this restores them afterwards.
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("get_solver", "Net") if lean else ():  # This script does not read LEAN itself.
        monkeypatch.setitem(vars(demitasse), name, functools.partial(getattr(demitasse, name), keep=[]))
    check = runpy.run_path(shared / "conformance/replay_runs.py")["check"]
    replay_all(shared / "conformance" / kind, lambda case: check("demitasse", case, tmp_path / case.name), at_least)
