"""Imports run one way. The source is read, not run, so those inside functions count too."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
ROOMS = {
    folder: re.findall(r"`(\w+)/`", rooms)
    for folder, rooms in re.findall(r"^\| `(\w+)/` \|(.*?)\|", PAGE, re.MULTILINE)
}
FOLDERS = list(ROOMS)


def module_name(path):
    return ".".join(["demitasse", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")


def imported(path, modules):
    """The modules of ours that a file names."""
    package = module_name(path.with_name("__init__.py"))
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in modules)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield from [name for name in (f"{source}.{alias.name}", source) if name in modules][:1]


@cache
def imports():
    modules = {module_name(path): path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    return {name: set(imported(path, modules)) for name, path in modules.items()}


def row(module):
    return FOLDERS.index(module.split(".")[1])


def test_the_architecture_lists_every_folder():
    assert set(FOLDERS) == {path.parent.name for path in ROOT.glob("*/__init__.py")} - {"tests"}


def test_relative_imports_are_followed():
    assert {"demitasse.layers.node", "demitasse.nets.graph.steps", "demitasse.proto.caffe_pb2"} <= imports()[
        "demitasse.nets.net"
    ]


def test_a_folder_imports_only_from_rows_above_its_own():
    assert [(name, other) for name, others in imports().items() for other in others if row(other) > row(name)] == []


def test_no_modules_import_each_other():
    TopologicalSorter(imports()).prepare()  # Raises CycleError, with the cycle.


def test_a_room_imports_only_from_the_rooms_before_it():
    """The kinds of layers have no stated order, but must have some."""
    for folder, listed in ROOMS.items():
        rooms = {path.parent.name: set() for path in (ROOT / folder).glob("*/__init__.py")}
        assert folder == "layers" or set(listed) == set(rooms)
        for name, others in imports().items():
            for own, other in ((name.split(".")[1:3], other.split(".")[1:3]) for other in others):
                if own[0] == other[0] == folder and own != other and {own[-1], other[-1]} <= set(rooms):
                    rooms[own[-1]].add(other[-1])
        for place, room in enumerate(listed):
            assert rooms[room] <= set(listed[:place]), f"{folder}/{room}"
        TopologicalSorter(rooms).prepare()


def test_only_the_doors_and_commands_import_the_root():
    for folder in set(FOLDERS) - {"api", "tools"}:
        for path in (ROOT / folder).rglob("*.py"):
            assert "demitasse" not in set(imported(path, {"demitasse", *imports()})), path


def test_the_files_that_the_architecture_names_exist():
    assert [name for name in re.findall(r"`(\w+/[\w/]*(?:\.py|\.proto\w*))`", PAGE) if not (ROOT / name).exists()] == []
