"""What setup.cfg lists by hand must match the tree."""

import configparser
import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_SHIPPED = {ROOT / name for name in ("build", "dist", "docs", "runs", "tests")}


def setup_list(section, option):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    return config[section][option].split()


def test_every_package_on_disk_is_listed():
    on_disk = []
    for folder, subfolders, files in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if name.isidentifier() and Path(folder, name) not in NOT_SHIPPED]
        if "__init__.py" in files:
            on_disk.append(".".join(("demitasse", *Path(folder).relative_to(ROOT).parts)))
        else:
            subfolders.clear()
    assert setup_list("options", "packages") == sorted(on_disk)


def test_every_zoo_file_is_shipped():
    zoo = ROOT / "nets/zoo"
    shipped = {path for glob in setup_list("options.package_data", "demitasse.nets.zoo") for path in zoo.glob(glob)}
    assert shipped == {path for path in zoo.rglob("*") if path.is_file() and path.suffix not in (".py", ".pyc")}


def test_protobuf_floor_is_the_generators_version():
    version = re.search(r"Protobuf Python Version: (\S+)", (ROOT / "proto/demitasse_pb2.py").read_text())[1]
    assert f"protobuf>={version}" in setup_list("options", "install_requires")
