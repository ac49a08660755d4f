import json
import sys
from pathlib import Path

import numpy as np
import pytest
from small_nets import SMALL_NETS

from demitasse.common.errors import DemitasseError
from demitasse.nets.inspect.inputs import fill_inputs
from demitasse.nets.lookup import find_net
from demitasse.nets.net import Net
from demitasse.proto import caffe_pb2 as pb
from demitasse.tools.benchmark.comparison import BenchmarkNet
from demitasse.tools.benchmark.workload import for_training, timing_solver
from demitasse.tools.main import main
from demitasse.tools.named_nets import read_spec

FILL = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" }'
GAUSSIAN = 'filler { type: "gaussian" }'


def pytorch():
    return pytest.importorskip("torch")


def net_around(*layers):
    """Each layer is a type and its settings. They go from "a" (and "b") to "y", between learning layers."""
    middle = "\n".join(f'layer {{ name: "l{i}" type: "{kind}" {text} }}' for i, (kind, text) in enumerate(layers))
    Path("around.prototxt").write_text(f"""
        layer {{ name: "in" type: "Input" top: "x" top: "label"
          input_param {{ shape {{ dim: 3 dim: 2 dim: 9 dim: 8 }} shape {{ dim: 3 }} }} }}
        layer {{ name: "a" type: "Convolution" bottom: "x" top: "a"
          convolution_param {{ num_output: 4 kernel_size: 1 {FILL} }} }}
        layer {{ name: "b" type: "TanH" bottom: "a" top: "b" }}
        {middle}
        layer {{ name: "fc" type: "InnerProduct" bottom: "y" top: "fc" inner_product_param {{ num_output: 5 {FILL} }} }}
        layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}
    """)
    return read_spec(Path("around.prototxt"), pb.TRAIN, None)


ONE, TWO, IN_PLACE = 'bottom: "a" top: "y"', 'bottom: "a" bottom: "b" top: "y"', 'bottom: "y" top: "y"'
WINDOW = "kernel_h: 3 kernel_w: 2 stride_h: 2 stride_w: 1 pad_h: 1 pad_w: 0"
CASES = [
    [("Convolution", f"{ONE} convolution_param {{ num_output: 6 group: 2 dilation: 2 {WINDOW} {FILL} }}")],
    [("Pooling", f"{ONE} pooling_param {{ pool: MAX {WINDOW} }}"), ("ReLU", IN_PLACE)],
    [("Pooling", f"{ONE} pooling_param {{ pool: AVE kernel_size: 3 stride: 2 pad: 1 }}")],
    [("Pooling", f"{ONE} pooling_param {{ pool: AVE kernel_size: 3 stride: 2 round_mode: FLOOR }}")],
    [("Pooling", f"{ONE} pooling_param {{ pool: MAX global_pooling: true }}")],
    [("Pooling", f"{ONE} pooling_param {{ pool: AVE global_pooling: true }}")],
    [("TanH", ONE), ("ReLU", IN_PLACE), ("Dropout", f"{IN_PLACE} dropout_param {{ dropout_ratio: 0 }}")],
    [("ReLU", f"{ONE} relu_param {{ negative_slope: 0.3 }} loss_weight: 0.1")],
    [("BatchNorm", ONE), ("Scale", f"{IN_PLACE} scale_param {{ {GAUSSIAN} bias_term: true }}"), ("ReLU", IN_PLACE)],
    [("BatchNorm", ONE), ("Scale", f"{IN_PLACE} scale_param {{ {GAUSSIAN} axis: 2 num_axes: -1 }}")],
    [("BatchNorm", f"{ONE} batch_norm_param {{ stats_batch_size: 1 }}"), ("ReLU", IN_PLACE)],
    [("Scale", f"{TWO} scale_param {{ axis: 0 bias_term: true }}")],
    [("Eltwise", f"{TWO} eltwise_param {{ coeff: 2 coeff: -3 }} propagate_down: true propagate_down: false")],
    [("Eltwise", f"{TWO} eltwise_param {{ operation: PROD }}")],
    [("Eltwise", f"{TWO} eltwise_param {{ operation: MAX }}")],
    [("Concat", f"{TWO} concat_param {{ axis: -1 }}"), ("Softmax", f"{IN_PLACE} softmax_param {{ axis: 2 }}")],
    [
        ("Deconvolution", f'bottom: "b" top: "up" convolution_param {{ num_output: 6 group: 2 {WINDOW} {FILL} }}'),
        ("Crop", 'bottom: "up" bottom: "a" top: "y" crop_param { offset: 2 offset: 1 }'),
    ],
    [("Flatten", ONE), ("Sigmoid", IN_PLACE)],
    [("LRN", f"{ONE} lrn_param {{ local_size: 3 alpha: 0.5 k: 2 }}")],
    [("LRN", f"{ONE} lrn_param {{ local_size: 3 norm_region: WITHIN_CHANNEL }}")],
    [("Attention", f'{TWO} bottom: "a" attention_param {{ scale: 0.2 }}'), ("ReLU", IN_PLACE), ("RMSNorm", IN_PLACE)],
    [("InstanceNorm", f"{ONE} instance_norm_param {{ bias_term: false }}"), ("LogSoftmax", IN_PLACE)],
    [
        ("Permute", 'bottom: "b" top: "t" permute_param { order: [0, 1, 3] }'),
        ("MatMul", 'bottom: "a" bottom: "t" top: "y"'),
    ],
    [
        ("Resize", f"{ONE} resize_param {{ size: 12 coordinates: ASYMMETRIC rounding: FLOOR }}"),
        ("GELU", f"{IN_PLACE} gelu_param {{ approximate: TANH }}"),
        ("Swish", f"{IN_PLACE} swish_param {{ beta: 2 }}"),
    ],
    [
        ("InnerProduct", f"{ONE} inner_product_param {{ num_output: 7 transpose: true {FILL} }}"),
        ("Accuracy", 'bottom: "y" bottom: "label" top: "right"'),
        ("SoftmaxWithLoss", 'bottom: "y" bottom: "label" loss_param { ignore_label: 3 normalization: NONE }'),
    ],
]


@pytest.mark.parametrize("layers", CASES, ids=lambda layers: "-".join(kind for kind, _ in layers))
def test_pytorch_computes_the_same_loss_and_gradients(layers):
    check_twin(net_around(*layers))


@pytest.mark.parametrize("name", SMALL_NETS)
def test_pytorch_computes_the_zoos_nets(name):
    check_twin(SMALL_NETS[name]())


def check_twin(spec):
    model = json.loads(json.dumps(BenchmarkNet.of("around", spec).model.to_json()))
    torch = pytorch()
    from demitasse.tools.benchmark import torch_worker

    net = Net(spec, pb.TRAIN, engine="reference", seed=1)
    fill_inputs(net)
    blobs = {f"input:{name}": net.blobs[name] for name in net.inputs}
    blobs |= {f"{name}:{i}": blob for name, blobs in net.params.items() for i, blob in enumerate(blobs)}
    tensors = {name: torch_worker.make_tensor(tensor, channels_last=True) for name, tensor in model["tensors"].items()}
    for name, tensor in tensors.items():
        tensor.detach().copy_(torch.from_numpy(blobs[name].data))
    loss = torch_worker.loss_function(model, tensors)()
    loss.backward()
    assert loss.item() == pytest.approx(net.run_forward(), rel=1e-5)
    net.backward()
    for name in model["learned"]:  # Float32 sums of a few hundred terms.
        np.testing.assert_allclose(tensors[name].grad.numpy(), blobs[name].diff, rtol=1e-4, atol=1e-5)


def test_pytorch_gets_its_fused_and_in_place_forms():
    steps = BenchmarkNet.of("around", net_around(*CASES[8])).model.steps
    assert [step.op for step in steps] == ["conv2d", "tanh", "batch_norm", "relu", "linear", "softmax_loss"]
    assert steps[3].options == {"inplace": True}


def test_both_sides_use_the_nets_default_solver():
    spec = net_around(("TanH", ONE))
    for rule in ("SGD", "AdamW"):
        spec.default_solver = rule
        assert BenchmarkNet.of("around", spec).model.optimizer[0] == timing_solver(spec, "reference").param.type == rule
    for rule, message in (("RMSProp", "no match for this solver"), ("adamw", '(?s)unknown solver type.*"AdamW"')):
        spec.default_solver = rule
        with pytest.raises(DemitasseError, match=message):
            BenchmarkNet.of("around", spec)


def test_an_option_without_a_match_is_named():
    with pytest.raises(DemitasseError, match=r'around.prototxt:7: layer "l0" .* more than half the kernel'):
        BenchmarkNet.of("around", net_around(("Pooling", f"{ONE} pooling_param {{ kernel_size: 3 pad: 2 }}")))
    with pytest.raises(DemitasseError, match=r"no match for dropout_param\.scale_train"):
        BenchmarkNet.of("around", net_around(("Dropout", f"{ONE} dropout_param {{ scale_train: false }}")))


@pytest.mark.parametrize(("name", "gflop"), [("lenet", 0.84), ("oddnet", 40.1), ("densenet", 40.2), ("resnext", 43.2)])
def test_operations_are_counted(name, gflop):
    case = BenchmarkNet.of(name, read_spec(find_net(name, prefer="bench"), pb.TRAIN, None))
    assert case.model.flops / 1e9 == pytest.approx(gflop, rel=0.01)


@pytest.fixture
def stand_in():
    """A ./python that answers for PyTorch."""
    Path("python").write_text(f"""#!{sys.executable}
import json, os, sys
if sys.argv[1] == "-c":
    print("9.9")
else:
    ms = {{"nchw": 300, "nhwc": 400, "nhwc+compile": 200, "nhwc+bf16": 250}}[json.load(sys.stdin)["mode"]]
    print(json.dumps({{"ms": ms, "mib": 70 if "MALLOC_MMAP_MAX_" in os.environ else 50}}))
""")
    Path("python").chmod(0o755)


@pytest.mark.usefixtures("stand_in")
def test_the_better_mode_and_the_least_memory_count(capsys):
    line = "bench net.prototxt --torch-python ./python --rounds 1 --seconds 0.01 --json"
    assert main(line.split()) == 0
    result = json.loads(capsys.readouterr().out)
    (net,) = result["nets"]
    assert (net["torch_ms"], net["torch_mode"], net["torch_mib"], net["batch_size"]) == (300, "nchw", 50, 4)
    assert result["geometric_mean"] == pytest.approx(300 / net["ms"])


@pytest.mark.usefixtures("stand_in")
def test_compile_precision_and_tuning_each_show_what_they_are_compared_with(capsys):
    line = "bench net.prototxt --torch-python ./python --rounds 1 --seconds 0.01 --compile --precision bf16 --tune 0.1"
    assert main([*line.split(), "--json"]) == 0
    (net,) = json.loads(capsys.readouterr().out)["nets"]
    assert len({net["ms"], net["fp32_ms"], net["untuned_ms"]}) == 3
    assert [net[key] * net["ms"] for key in ("over_eager", "over_compiled", "speedup")] == pytest.approx(
        [250, 200, 200]
    )
    assert net["fp32_speedup"] * net["fp32_ms"] == pytest.approx(200)


def test_both_sides_run(capsys):
    pytorch()
    assert main(["bench", "net.prototxt", "--rounds", "1", "--seconds", "0.01"]) == 0
    assert "geometric mean" in capsys.readouterr().out


def test_a_deploy_net_gets_a_loss_and_weights():
    spec = net_around(("BatchNorm", f"{ONE} batch_norm_param {{ use_global_stats: true }}"))
    spec.layer[1].convolution_param.ClearField("weight_filler")
    spec.layer[-1].CopyFrom(pb.NodeParameter(name="prob", type="Softmax", bottom=["fc"], top=["prob"]))
    steps = BenchmarkNet.of("deploy", spec := for_training(spec)).model.steps
    assert [step.op for step in steps[-3:]] == ["batch_norm", "linear", "softmax_loss"]
    assert steps[-3].options["training"]
    assert spec.layer[1].convolution_param.weight_filler.type == "xavier"


def test_inference_runs_beside_onnx_runtime(capsys):
    pytest.importorskip("onnxruntime")
    line = "bench net.prototxt --inference --batch-size 3 --rounds 1 --seconds 0.01 --json"
    assert main(line.split()) == 0
    (net,) = json.loads(capsys.readouterr().out)["nets"]
    assert net["batch_size"] == 3
    assert net["speedup"] == pytest.approx(min(net["onnxruntime_ms"], net.get("openvino_ms", 1e9)) / net["ms"])


def test_a_missing_pytorch_gives_the_remedy(capsys):
    assert main(["bench", "lenet", "--torch-python", "./none"]) == 1
    assert "pip install torch" in capsys.readouterr().err
