"""Limits, names that are not plain, and writes that fail."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import gxm_files
import pytest

from demitasse.common import limits
from demitasse.common.errors import DemitasseError, notice, printable
from demitasse.common.files import atomic_path
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import parser, read_net, read_solver

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ROOT = Path(limits.__file__).parents[1]


def test_the_docs_state_every_limit():
    page = (ROOT / "docs/limits.md").read_text()
    stated = [limit for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert stated
    assert [limit for limit in stated if f"{limit.most:,} {limit.unit}" not in page] == []


def test_a_large_file_is_refused_unread():
    with open("large", "wb") as file:
        file.truncate(2**36)
    with pytest.raises(DemitasseError, match=r"(?s)large: this net file is too large.*68,719,476,736.*67,108,864"):
        read_net("large")


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="there is no endless file")
def test_an_endless_file_is_refused():
    with pytest.raises(DemitasseError, match="too large"):
        read_solver("/dev/zero")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layer { name: 'a' }\n" * 100_001, "100,001 layers or more"),
        ("node {}" * 100_001, "100,001 layers or more"),
        ("layer {}\n" * 1000 + "a {" * 33, "<net>:1001: blocks are nested"),
    ],
    ids=["layers", "nodes", "nesting"],
)
def test_limits_are_checked_before_parsing(text, message, monkeypatch):
    monkeypatch.delattr(parser.TextParser, "fill")
    with pytest.raises(DemitasseError, match=message):
        read_net(text)


def test_braces_in_strings_and_comments_do_not_nest():
    assert read_net(f"# {'{' * 40} it's\nname: '\\'{'<' * 40}'").name == "'" + "<" * 40


def calls_to_read(text):
    calls = 0

    def count(*event):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        read_net(text)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "layer",
    [
        'layer { type: "BatchNorm" top: "x" batch_norm_param { filler {} } }',
        'layers { bottom: "x" top: "x" layer { type: "conv" pad: 1 } }',
        'node { type: "FusedConvBN" bottom: "x" top: "x" }',
    ],
)
def test_the_work_of_reading_is_linear(layer):
    assert calls_to_read(layer * 200) <= 10 * calls_to_read(layer * 20)


def test_text_is_told_from_the_name_of_a_file():
    Path("name: {a}").write_text('name: "from a file"')
    assert read_net("name: {a}").name == "from a file"
    assert read_solver("base_lr: 0.5").base_lr == 0.5
    assert read_net("\ufeffname: 'a'\r\nlayer {}\r").layer[0].origin.line == 2
    with pytest.raises(DemitasseError, match="cannot read the net file"):
        read_net("C:\\nets\\a.prototxt")
    with pytest.raises(DemitasseError, match=r'^<solver>:2: unknown name "momentun" .*"momentum"'):
        read_solver("base_lr: 1\nmomentun: 0.9")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_gxm_files_as_windows_saves_them(encoding):
    for read, text in ((read_net, gxm_files.NET), (read_solver, gxm_files.SOLVER)):
        Path("file").write_text(f"# café\n{text}")
        expected = read("file")
        Path("file").write_text(f"# café\n{text}".replace("  ", "\t"), encoding, newline="\r\n")
        assert read("file") == expected


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis"])
def test_comments_in_east_asian_encodings(encoding):
    Path("net").write_bytes(
        '# 表示 能\nname: "a"  # 表\nlayer {}'.encode(encoding)
    )  # In Shift-JIS, 表 ends in a backslash.
    net = read_net("net")
    assert (net.name, net.layer[0].origin.line) == ("a", 3)


def test_utf_16_that_is_cut_short_is_refused():
    Path("net").write_bytes('name: "a"'.encode("utf-16")[:-1])
    with pytest.raises(DemitasseError, match="damaged UTF-16"):
        read_net("net")


def test_accents_and_spaces_in_paths_under_the_c_locale():
    folder = Path("mes données")
    folder.mkdir()
    (folder / "le réseau").write_text('name: "é"', "utf-8")
    (folder / "solver").write_text('net: "le réseau"', "utf-8")
    script = """
import sys
from demitasse.common.files import resolve_path, write_atomically
from demitasse.proto import read_net, read_solver
solver = read_solver(sys.argv[1])
write_atomically(solver.net, read_net(resolve_path(solver.net, solver)).name.encode())
"""
    ascii_only = os.environ | {"LC_ALL": "C"}
    subprocess.run([sys.executable, "-c", script, folder / "solver"], env=ascii_only, check=True, timeout=60)
    assert Path("le réseau").read_text("utf-8") == "é"


def test_names_cannot_drive_the_terminal(caplog):
    name = "é\x1b[2J\x9b\r\n\u202e"
    shown = r"é\x1b[2J\x9b\r\n\u202e"
    assert printable(name) == shown
    error = DemitasseError("bad \x1b", at=pb.NodeParameter(name=name, origin={"file": name}), found="\a")
    assert str(error) == f'{shown}: layer "{shown}": bad \\x1b\n  found:    \\x07'
    notice(name)
    assert caplog.messages == [shown]


def test_a_write_syncs_the_file_and_then_its_folder(monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), os.path.exists("a")))
    )
    with atomic_path("a") as temporary:
        temporary.write_text("whole")
    assert (synced, os.listdir()) == ([(False, False), (True, True)], ["a"])


def test_a_write_that_is_cut_short_leaves_what_was_there():
    Path("a").write_text("earlier")
    script = """
import resource
from demitasse.common.files import write_atomically
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_atomically("a", bytes(5000))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "DemitasseError: a: cannot write the file: File too large" in result.stderr
    assert (os.listdir(), Path("a").read_text()) == (["a"], "earlier")


def test_nothing_is_unpickled():
    sources = [path for folder in ROOT.iterdir() if (folder / "__init__.py").exists() for path in folder.rglob("*.py")]
    texts = {path: path.read_text() for path in sources}
    words = ("import pickle", "from pickle", "allow_pickle=True", "import shelve", "import marshal")
    assert texts
    assert [path for path, text in texts.items() if any(word in text for word in words)] == []
