import json

from demitasse.kernels.codegen import jit
from demitasse.kernels.runtime import team
from demitasse.tools.main import main


def report(capsys):
    assert main(["doctor", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_report_follows_the_settings(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(team, "_chosen", None)
    monkeypatch.setattr(jit, "_loaded", {})
    monkeypatch.setenv("DEMITASSE_THREADS", "3")
    monkeypatch.setenv("DEMITASSE_TARGET", "generic")
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path))
    found = report(capsys)
    assert found["threads"].startswith("3, on ")
    assert found["target"].startswith("generic")
    assert found["cache"].startswith(f"{tmp_path}: 1 kernels")


def test_a_useless_cache_is_pointed_out(capsys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path / "file"))
    assert "every run compiles" in report(capsys)["cache"]
