"""Layers written in Python, as pycaffe's users write them."""

import sys

import numpy as np
import pytest
from net_texts import ENGINES, build, layer, linear, source

from demitasse import TEST, TRAIN, DemitasseError, Layer, Net, get_solver
from demitasse.nets.engine.kernel_engine import KernelEngine
from demitasse.nets.inspect.check import check_net
from demitasse.nets.inspect.profile import profile
from demitasse.proto import read_net

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
engines = pytest.mark.parametrize("engine", ENGINES)


class Points(Layer):
    def setup(self, bottom, top):
        self.random, self.count = np.random.default_rng(0), int(self.param_str)
        for blob in top:
            blob.reshape(self.count, 3)

    def forward(self, bottom, top):
        top[0].data[...] = self.random.normal(size=(self.count, 3))
        top[1].data[...] = 2 * top[0].data


class Squares(Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        self.difference = bottom[0].data - bottom[1].data
        top[0].data[...] = np.square(self.difference).mean()

    def backward(self, top, propagate_down, bottom):
        assert propagate_down == [True, False]
        bottom[0].diff[...] = 2 * self.difference / self.difference.size * top[0].diff


class Gain(Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
        self.gain = self.blobs[0].data
        self.gain[...] = 3

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)

    def forward(self, bottom, top):
        self.x = bottom[0].data.copy()
        top[0].data[...] = self.x * self.gain

    def backward(self, top, propagate_down, bottom):
        self.blobs[0].diff[...] += (top[0].diff * self.x).sum()
        bottom[0].diff[...] = top[0].diff * self.gain


class Positive(Layer):
    """Chooses rows as it goes, like Faster R-CNN's proposal layer."""

    def setup(self, bottom, top):
        top[0].reshape(1, 3)

    def forward(self, bottom, top):
        rows = bottom[0].data[bottom[0].data[:, 0] > 0]
        top[0].reshape(*rows.shape)
        top[0].data[...] = rows


class Failing(Layer):
    def setup(self, bottom, top):
        raise KeyError(self.phase)


def python(kind, name, bottoms="", settings="", module=__name__, text="", **options):
    block = f'python_param {{ module: "{module}" layer: "{kind}" param_str: "{text}" }}'
    return layer("Python", name, bottoms, f"{block} {settings}", **options)


@engines
@pytest.mark.parametrize("top", ["g", "a"])
def test_a_middle_layer_equals_the_built_in_one(engine, top):
    three = layer("Scale", "g", "a", "scale_param { num_axes: 0 filler { value: 3 } }", tops=top)
    around = (source("x", 4, 3), linear("a", "x")), linear("b", top, settings="loss_weight: 0.5")
    ours = build(*around[0], python("Gain", "g", "a", tops=top), around[1], keep=[], engine=engine)
    oracle = build(*around[0], three, around[1], engine="reference")
    for net in (ours, oracle):
        for accumulate in (True, False, True):
            net.forward(x=X)
            net.run_backward(accumulate)
    np.testing.assert_allclose(ours.blobs["b"].data, oracle.blobs["b"].data, rtol=1e-5)
    np.testing.assert_allclose(ours.parameters.gradients, oracle.parameters.gradients, rtol=1e-4)
    assert ours.params["g"][0].diff


def test_parameters_are_saved_loaded_and_shared(tmp_path):
    lines = source("x", 4, 3), python("Gain", "g", "x")
    net = build(*lines)
    assert net.layers[1] is net.layer_dict["g"]
    assert (type(net.layers[1]), net.layers[1].type, net.layers[1].blobs) == (Gain, "Python", net.params["g"])
    net.params["g"][0].data[...] = 5
    net.save(tmp_path / "w.caffemodel")
    for other in (net, build(*lines, weights=tmp_path / "w.caffemodel"), build(*lines, share=net)):
        np.testing.assert_array_equal(other.forward(x=X)["g"], 5 * X)


@engines
def test_tops_may_be_reshaped_in_forward(engine):
    net = build(
        source("x", 4, 3), layer("TanH", "t", "x"), python("Positive", "p", "t"), linear("y", "p"), engine=engine
    )
    for x in (X, -X, -abs(X), X):
        expected = np.tanh(x[x[:, 0] > 0]) @ net.params["y"][0].data.T
        y = net.forward(x=x)["y"]
        assert y.shape == expected.shape
        np.testing.assert_allclose(y, expected, atol=1e-5)
    assert isinstance(net.partition.sections[-1].engine, KernelEngine) == (engine == "kernels")
    assert [each.forward_kernels for each in profile(net, 1) if each.name == "p"] == [["Python"]]


@engines
def test_a_solver_trains_with_python_data_parameters_and_loss(engine):
    data, loss = python("Points", "d", text="8", tops="x y"), python("Squares", "loss", "g y", "loss_weight: 1")
    net = "\n".join([data, linear("a", "x"), python("Gain", "g", "a"), loss])
    settings = 'base_lr: 0.05 lr_policy: "fixed" random_seed: 1 solver_mode: CPU'
    solver = get_solver(f"train_net_param {{ {net} }} {settings}", keep=[], engine=engine)
    solver.step(200)
    assert solver.net.blobs["loss"].data < 1e-3
    assert solver.net.params["g"][0].data != 3


@pytest.mark.parametrize("phase", [TRAIN, TEST])
def test_exceptions_pass_with_a_note(phase):
    with pytest.raises(KeyError, match=f"{phase}") as caught:
        build(python("Failing", "f"), phase=phase)
    assert caught.value.__notes__ == [f'net.prototxt:1: layer "f" (Python): raised in {__name__}.Failing.setup']


@pytest.mark.parametrize(
    ("module", "kind", "message"),
    [
        ("absent_module", "Gain", r'net.prototxt:1.*cannot import the module "absent_module"(.|\n)*PYTHONPATH'),
        ("layers.py", "Gain", "not the name of a module"),
        (".layers", "Gain", "not the name of a module"),
        (__name__, "gain", 'did you mean "Gain"'),
        (__name__, "X", "not a subclass of caffe.Layer"),
    ],
)
def test_a_missing_class_is_explained(module, kind, message):
    with pytest.raises(DemitasseError, match=message):
        build(python(kind, "p", module=module))


def test_only_building_imports_the_module_beside_the_net(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside.py").write_text("import caffe\nclass Nothing(caffe.Layer): pass")
    (tmp_path / "net.prototxt").write_text(python("Nothing", "p", module="beside"))
    assert check_net(read_net(tmp_path / "net.prototxt"), {"p": (2,)}).blobs == {"p": (2,)}
    assert "beside" not in sys.modules
    net = Net(tmp_path / "net.prototxt", TEST)
    assert type(net.layers[0]) is sys.modules.pop("beside").Nothing
    with pytest.raises(NotImplementedError, match="Nothing has no forward"):
        net.forward()
