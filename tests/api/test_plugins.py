"""Plugins in files: their settings, composites with parameters, the gradient check, and the commands."""

import json
import os
import re
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from demitasse import TEST, TRAIN, DemitasseError, Net
from demitasse import layers as L
from demitasse.extend import Composite, Node, Setting, check_gradient, load_plugin, register
from demitasse.layers import node, registry
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import parse_net, plugins, to_text
from demitasse.solvers.distributed.agreement import job_fingerprint
from demitasse.tools.main import main

PAGE = (Path(__file__).parents[2] / "docs/nets.md").read_text().split("## Plugins")[1]
NET, FOCAL, COMMAND, CHECK = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)[:4]
GATED = """
from demitasse.extend import Composite, Setting, register

@register("Gated")
class Gated(Composite):
    width = Setting("gated_param.width", type=int)

    def expand(self, op, bottoms):
        y = op.InnerProduct(bottoms[0], num_output=self.width, weight_filler={"type": "xavier"})
        gate = op.Parameter(shape={"dim": [self.width]}, filler={"value": 0.5})
        return [op.Mul(op.TanH(op.Mul(y, gate)), gate)]
"""
X = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [2, 3] } } }\n'


def after_x(kind, settings=""):
    return X + f'layer {{ name: "y" type: "{kind}" bottom: "x" top: "y"\n{settings} }}'


@pytest.fixture(autouse=True)
def _own_plugins(in_tmp_path, monkeypatch):
    types = dict(registry.layer_types())
    for module in (node, registry):
        monkeypatch.setattr(module, "REGISTERED", types)
    monkeypatch.setattr(plugins, "FIELDS", {})
    monkeypatch.setattr(plugins, "REPLACED", set())
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(registry, "install_as_caffe", lambda: None)
    monkeypatch.setenv(registry.PLUGIN_FILES, "")
    for name, text in {"focal.py": FOCAL, "focal.prototxt": NET, "gated.py": GATED}.items():
        Path(name).write_text(text)
    yield
    for name in ("focal", "gated"):
        sys.modules.pop(name, None)


def test_the_manuals_plugin_trains_and_its_run_asks_for_it(capsys):
    assert len(FOCAL.splitlines()) <= 20
    assert main(["check", "--net", "focal.prototxt"]) == 1
    said = capsys.readouterr().err
    assert all(text in said for text in ("chuanqi305/FocalLoss", "--plugin FILE"))
    assert not re.search("spelling|did you mean", said)

    assert main([*COMMAND.split(), "--engine", "reference", "--lr", "1", "--set", "display=1"]) == 0
    assert os.environ[registry.PLUGIN_FILES] == os.path.abspath("focal.py")
    losses = [json.loads(line)["loss"] for line in Path("runs/focal-1/metrics.jsonl").read_text().splitlines()]
    assert losses[0] == pytest.approx(-0.25 * 0.8**1.5 * np.log(0.2))
    assert losses[-1] < losses[0] / 2
    assert main(["check", "--net", "runs/focal-1"]) == 0
    del registry.REGISTERED["FocalLoss"]
    assert main(["check", "--net", "runs/focal-1"]) == 1
    assert f"add --plugin {os.path.realpath('focal.py')}" in capsys.readouterr().err


def test_the_manuals_check_passes():
    exec(CHECK, {})
    with pytest.raises(DemitasseError, match="gamma is out of range"):
        check_gradient('type: "FocalLoss" focal_loss_param { gamma: -1 }', (4, 5), [0, 3, 1, 4])


@pytest.mark.parametrize(
    ("backward", "said"),
    [
        (lambda x, dy: 2 * x * dy, None),
        (lambda x, dy: 2.001 * x * dy, "the gradient for bottom 0 is wrong"),
        (lambda x, dy: x * np.nan, "is wrong"),
        (lambda x, dy: dy[0], "wrong shape"),
        (lambda x, dy: None, "no gradient for bottom 0"),
    ],
)
def test_the_check_finds_faults(backward, said):
    methods = {"forward": lambda _, xs: [xs[0] ** 2], "backward": lambda _, xs, ys, dys: [backward(xs[0], dys[0])]}
    register("Square")(type("Square", (Node,), methods))
    with pytest.raises(DemitasseError, match=said) if said else nullcontext():
        check_gradient('type: "Square"', (2, 3))


@pytest.fixture
def _odd():
    @register("Odd")
    class Odd(Node):
        size = Setting("odd_param.size", type=int, at_least=1)
        mode = Setting("odd_param.mode", default="SUM", type=("SUM", "MEAN"))
        sides = Setting("odd_param.inner.side", default=[1.5])
        label = Setting("odd_param.label", type=str, optional=True)
        filler = Setting("odd_param.filler", default={"value": 3}, type=pb.FillerParameter)
        extra = Setting("relu_param.extra", default=False)
        ignored = Setting("loss_param.ignore_label", default=255)
        normalization = Setting("loss_param.normalization")


def settings_in(net):
    layer = Net(net, TEST, engine="reference").layers[1]
    return [getattr(layer, name) for name in layer.attributes()]


@pytest.mark.usefixtures("_odd")
def test_settings_of_each_kind(caplog, capsys):
    defaults = [2, "SUM", (1.5,), None, pb.FillerParameter(value=3), False, 255, "VALID"]
    assert settings_in(after_x("Odd", "odd_param { size: 2 }")) == defaults
    text = """odd_param { size: 3 mode: MEAN inner { side: [1, 2] } label: "é\\"" filler { type: "msra" } }
        relu_param { extra: true } loss_param { ignore_label: 0 normalization: NONE }"""
    given = [3, "MEAN", (1, 2), 'é"', pb.FillerParameter(type="msra"), True, 0, "NONE"]
    assert settings_in(after_x("Odd", text)) == settings_in(to_text(parse_net(after_x("Odd", text)))) == given
    spec = L.Odd(L.Input(shape={"dim": [1]}), size=2).to_proto()
    assert settings_in(spec) == defaults
    assert not caplog.text
    settings_in(after_x("ReLU", "relu_param { extra: true }"))
    assert "relu_param.extra has no effect" in caplog.text
    assert main(["layers", "Odd"]) == 0
    assert re.search(r"odd_param.mode +SUM, MEAN +SUM", capsys.readouterr().out)


@pytest.mark.usefixtures("_odd")
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("", ":2: .*odd_param.size is missing"),
        ("odd_param { size: 0 }", ":3: .*out of range"),
        ("odd_param { size: 1.5 }", ":3: .*takes a whole number"),
        ("odd_param { sise: 1 }", 'did you mean "size"'),
        ("odd_param { size: 1 mode: MAX }", "takes SUM, MEAN"),
        ('plugin_settings: "other_param { a: 1 }"', "no plugin that is loaded"),
    ],
)
def test_bad_settings_are_refused(settings, said):
    with pytest.raises(DemitasseError, match=said):
        settings_in(after_x("Odd", settings))


@pytest.mark.parametrize("engine", ["kernels", "reference"])
def test_a_composite_learns_its_parts_parameters(engine):
    load_plugin("gated.py")
    text = after_x("Gated", "gated_param { width: 4 } param { } param { lr_mult: 0 } loss_weight: 1")
    net, x = Net(text, TRAIN, engine=engine, seed=1), np.arange(6).reshape(2, 3) / 5
    w, b, gate = (blob.data for blob in net.params["y"])
    z = x @ w.T + b
    np.testing.assert_allclose(net.forward(x=x)["y"], (t := np.tanh(z * gate)) * gate, atol=1e-6)
    net.backward()
    expected = ((1 - t * t) * gate**2).T @ x, 0, (t + (1 - t * t) * z * gate).sum(0)
    for blob, gradient in zip(net.params["y"], expected, strict=True):
        np.testing.assert_allclose(blob.diff, gradient, atol=1e-5)
    net.blobs["x"].reshape(2, 5)
    with pytest.raises(DemitasseError, match="do not fit these bottoms"):
        net.forward()


def test_a_composite_with_parameters_is_saved_converted_and_exported():
    onnxruntime = pytest.importorskip("onnxruntime")
    load_plugin("gated.py")
    check_gradient('type: "Gated" gated_param { width: 4 }', (2, 3))
    Path("net.prototxt").write_text(after_x("Gated", "gated_param { width: 4 }"))
    net, x = Net("net.prototxt", TEST, engine="reference"), np.ones((2, 3), np.float32)
    net.save("w.caffemodel")
    y = net.forward(x=x)["y"]
    assert main(["convert", "net", "net.prototxt", "new.prototxt", "--optimize", "--plugin", "gated.py"]) == 0
    np.testing.assert_equal(Net("new.prototxt", TEST, "w.caffemodel", engine="reference").forward(x=x)["y"], y)
    assert main(["export", "--net", "net.prototxt", "--weights", "w.caffemodel", "--out", "net.onnx"]) == 0
    np.testing.assert_allclose(onnxruntime.InferenceSession("net.onnx").run(None, {"x": x})[0], y, atol=1e-6)

    before = job_fingerprint(pb.SolverParameter(), [net])
    Path("gated.py").write_text(GATED + "# Another host's copy.")
    after = job_fingerprint(pb.SolverParameter(), [net])
    assert [name for name in after if after[name] != before[name]] == ["the plugin for Gated"]


def test_a_composite_cannot_hold_statistics():
    register("Normal")(type("Normal", (Composite,), {"expand": lambda _, op, xs: [op.BatchNorm(*xs)]}))
    with pytest.raises(DemitasseError, match="cannot hold a BatchNorm"):
        Net(after_x("Normal"), TEST)


def test_a_plugin_may_take_the_place_of_our_type(caplog):
    register("ReLU")(type("Doubled", (Composite,), {"expand": lambda _, op, xs: [op.Power(op.ReLU(*xs), scale=2)]}))
    assert 'takes the place of the layer type "ReLU"' in caplog.text
    assert Net(after_x("ReLU"), TEST, engine="reference").forward(x=[[-1, 0, 1]] * 2)["y"].tolist() == [[0, 0, 2]] * 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "bad.py: cannot read the plugin file"),
        ("\ndef f(:", "bad.py:2: cannot load the plugin: SyntaxError"),
        (GATED + "import absent", "bad.py:12: .*No module named 'absent'"),
        (GATED.replace("gated_param.width", "width"), "bad.py:6: .*not a field of a block"),
    ],
)
def test_a_bad_plugin_is_refused_and_leaves_no_type(text, said, capsys):
    if text:
        Path("bad.py").write_text(text)
    assert main(["layers", "--plugin", "bad.py"]) == 1
    assert re.search(said, capsys.readouterr().err)
    assert "Gated" not in registry.layer_types()


@pytest.mark.parametrize("text", ['layer { type: "ImageSegData" }', "layers { type: IMAGE_SEG_DATA }"])
def test_an_unknown_type_names_its_fork(text):
    with pytest.raises(DemitasseError, match=r"(?s)fork hszhao/PSPNet.*--plugin"):
        Net(text, TEST)
