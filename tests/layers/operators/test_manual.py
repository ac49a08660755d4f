"""The examples in docs/nets.md work."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import demitasse
from demitasse.layers import node, registry
from demitasse.tools.main import main

PAGE = (Path(demitasse.__file__).parent / "docs" / "nets.md").read_text()
USE = """
import json, demitasse
net = demitasse.Net("force_backward: true " + open("net.prototxt").read(), demitasse.TEST, keep=[])
print(json.dumps([net.forward(x=[-2, 0, 6])["y"].tolist(), net.backward(y=[1, 1, 1])["x"].tolist()]))
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("text", blocks("protobuf")[:-2])
def test_the_nets_run(text):
    assert demitasse.Net(text, demitasse.TRAIN, engine="reference").forward()


@pytest.mark.usefixtures("in_tmp_path")
@pytest.mark.parametrize("line", blocks("sh")[0].splitlines())
def test_the_commands_run(line):
    assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.mark.usefixtures("in_tmp_path")
def test_the_plugin_adds_a_layer_and_a_rewrite():
    """The folder holds what installing the package leaves behind, and the entry point of a broken one."""
    ((group, points),) = tomllib.loads(blocks("toml")[0])["project"]["entry-points"].items()
    lines = [f"[{group}]", "broken = absent", *(f"{name} = {module}" for name, module in points.items())]
    Path("softsign-1.0.dist-info").mkdir()
    Path("softsign-1.0.dist-info/METADATA").write_text("Name: softsign\nVersion: 1.0\n")
    Path("softsign-1.0.dist-info/entry_points.txt").write_text("\n".join(lines))
    Path("softsign.py").write_text(blocks("python")[-2])
    Path("net.prototxt").write_text(blocks("protobuf")[-1])
    Path("typo.prototxt").write_text(blocks("protobuf")[-1].replace('"knee"', '"kneee"'))

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([os.getcwd(), *sys.path])}
        return subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120
        )

    used = python("-c", USE)
    assert 'cannot load the plugin "broken"' in used.stderr
    y, dx = json.loads(used.stdout)
    assert (y, dx) == (pytest.approx([-0.5, 0, 0.75]), pytest.approx([2 / 16, 2 / 4, 2 / 64]))
    check = "-m", "demitasse.tools", "check", "--explain", "--net"
    assert 'applied  ScaleIntoKnee at "twice", "y": became Softsign' in python(*check, "net.prototxt").stdout
    assert 'did you mean "knee"' in python(*check, "typo.prototxt").stderr


@pytest.mark.parametrize("engine", ["kernels", "reference"])
def test_a_plugin_layer_learns_and_saves_its_parameter(engine, monkeypatch, tmp_path):
    types = dict(registry.layer_types())
    for module in (node, registry):
        monkeypatch.setattr(module, "REGISTERED", types)
    exec(blocks("python")[-1], {})
    text = """
    layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [2, 3] } } }
    layer { name: "y" type: "Gain" bottom: "x" top: "y" loss_weight: 1 }
    """
    solver = demitasse.get_solver(f'net_param {{ {text} }} base_lr: 0.5 lr_policy: "fixed" max_iter: 1', engine=engine)
    solver.net.blobs["x"].data[...] = [[1, 2, 3], [1, 0, 3]]
    solver.step(1)
    solver.net.save(tmp_path / "gain.caffemodel")
    net = demitasse.Net(text, demitasse.TEST, weights=tmp_path / "gain.caffemodel", engine=engine)
    assert net.forward(x=np.ones((2, 3)))["y"].tolist() == [[0, 0, -2]] * 2
