"""Other people's nets and solvers, from ../shared/zoo. DEMITASSE_TEST_LONG=1 runs the large nets too."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
from fuzzing import LONG

from demitasse import TEST, Net, get_solver
from demitasse.common.errors import DemitasseError
from demitasse.nets.inspect.check import check_net, natural_phase
from demitasse.nets.inspect.inputs import fill_inputs, with_made_up_data
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, read_solver

ZOO = Path(__file__).resolve().parents[2] / "shared/zoo"
FILES = sorted(str(path.relative_to(ZOO)) for path in ZOO.rglob("*.prototxt"))
SOLVERS = [name for name in FILES if "solver" in Path(name).name]
BROKEN = "gxm/model_zoo/convnet/test.prototxt"
NETS = [name for name in FILES if name not in SOLVERS and name != BROKEN]
SMALL = ("mnist", "siamese", "cifar10", "hdf5_classification", "linreg", "net_surgery/conv", "mtcnn")
# Only a Python layer's module, which is not in the zoo, knows these.
PYTHON_TOPS = {
    "caffe/examples/pycaffe/linreg.prototxt": {"loss": ()},
    "community/faster_rcnn_zf_test.prototxt": {"rois": (3, 5)},
}

pytestmark = pytest.mark.usefixtures("shared")


@functools.cache
def expectations():
    """In one form: the community's nets were all measured in TEST, and only those that BVLC Caffe loads."""
    records = json.loads((ZOO / "expected.json").read_text())
    for name, record in json.loads((ZOO / "community/expected.json").read_text()).items():
        inputs = record.get("input_shapes") or record["declared_input_shapes"]
        known = {"blobs": record.get("blobs", inputs), "params": record.get("learnable_parameters")}
        records[f"community/{name}"] = {"phase": "TEST", "inputs": inputs, **known}
    return records


def input_shapes(name):
    return {blob: tuple(shape) for blob, shape in expectations()[name]["inputs"].items()} | PYTHON_TOPS.get(name, {})


def test_every_net_has_its_record():
    assert sorted(expectations()) == sorted([*NETS, BROKEN])


@pytest.mark.parametrize("name", NETS)
def test_shapes_and_counts(name):
    expected, spec = expectations()[name], read_net(ZOO / name)
    spec.state.phase = pb.Phase.Value(expected["phase"])
    report = check_net(spec, input_shapes(name))
    found = {blob: list(shape) for blob, shape in report.blobs.items()}
    assert {blob: found.get(blob) for blob in expected["blobs"]} == expected["blobs"]
    assert expected["params"] in (report.parameters, None)


def test_the_broken_net_is_refused():
    with pytest.raises(DemitasseError, match=r'(?s)test.prototxt:\d+: layer "loss1".*64, 55, 55'):
        check_net(read_net(ZOO / BROKEN))


@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_are_valid(name):
    """Each takes a step, though on a net of one weight: their own nets need data."""
    param = read_solver(ZOO / name)
    for field, _ in param.ListFields():
        if field.name.startswith(("net", "train_", "test_", "snapshot", "resume")):
            param.ClearField(field.name)
    param.net_param.CopyFrom(read_net(ONE_WEIGHT))
    solver = get_solver(param)
    solver.step(1)
    assert -10 < solver.net.params["w"][0].data.item() < 1


ONE_WEIGHT = """
layer { name: "x" type: "DummyData" top: "x" dummy_data_param { shape { dim: [1, 1] } data_filler { value: 1 } }
        feed_param { epoch_size: 10 } }
layer { name: "w" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
        inner_product_param { num_output: 1 bias_term: false weight_filler { value: 1 } } }
"""


def runnable(name):
    """The net on made-up data, with stand-ins for Python layers and with random weights where it would have zeros."""
    spec, shapes = read_net(ZOO / name), input_shapes(name)
    spec.state.phase = natural_phase(spec)
    for layer in spec.layer:
        if layer.type == "Python" and layer.loss_weight:
            layer.type = "EuclideanLoss"
            layer.ClearField("python_param")
            del shapes["loss"]
        elif layer.type == "Python":
            layer.ClearField("bottom")
        for block in filter(layer.HasField, ("convolution_param", "inner_product_param")):
            if not getattr(layer, block).HasField("weight_filler"):
                getattr(layer, block).weight_filler.type = "xavier"
    return with_made_up_data(spec, shapes)


@pytest.mark.parametrize("name", [name for name in NETS if LONG or any(part in name for part in SMALL)])
def test_a_step_or_a_forward_pass(name):
    spec = runnable(name)
    if spec.state.phase == TEST:
        net = Net(spec, TEST, keep=[], seed=1)
        net.always_compiles = True
        for step in net.graph.steps:  # Stored statistics of zero would multiply by 1 / sqrt(eps) in every layer.
            for blob in [each for each in step.parameters if each.statistic][1:]:
                blob.data[...] = 1
        fill_inputs(net)
        outputs = net.forward()
        assert all(np.isfinite(output).all() for output in outputs.values())
        assert any(output.any() for output in outputs.values())
    else:
        param = pb.SolverParameter(net_param=spec, base_lr=1e-3, lr_policy="fixed", random_seed=1, solver_mode="CPU")
        solver = get_solver(param, keep=[])
        net = solver.net
        fill_inputs(net)
        learned = [blob for blob in net.parameters.blobs if not blob.statistic]
        before = [blob.data_mirror.read().copy() for blob in learned]
        solver.step(1)
        after = [blob.data_mirror.read() for blob in learned]
        assert all(np.isfinite(net.blobs[output].data).all() for output in net.outputs)
        assert all(np.isfinite(array).all() for array in after)
        loss = sum(net.blobs[value.name].data.sum() for value in net.graph.losses)
        assert not loss or not all(map(np.array_equal, before, after))
