"""Models from PyTorch's two exporters give ONNX Runtime's outputs and PyTorch's gradients, train, and export again."""

from collections import Counter, defaultdict

import numpy as np
import onnx
import pytest
from fuzzing import LONG
from mpi_jobs import unavailable
from onnx_checks import assert_close, run_onnx

from demitasse import TEST, TRAIN
from demitasse.api.onnx import from_onnx, to_onnx
from demitasse.api.onnx.importer.graph import OnnxGraph
from demitasse.nets.importing.weight import Weight

ENGINE = "kernels" if LONG else "reference"
WHOLE_LAYERS = {
    "mobilenet_v3": {"HSigmoid": 5},
    "efficientnet": {"Swish": 4},
    "regnet": {"Convolution": 6},
    "convnext": {"LayerNorm": 2, "GELU": 1},
    "vit": {"Attention": 2, "LayerNorm": 3, "GELU": 1, "InnerProduct": 6},
    "unet": {"GroupNorm": 3, "Swish": 3, "Resize": 1},
    "one_axis": {"Convolution": 2, "GELU": 1},
    "mlp": {"InnerProduct": 3, "Mish": 1},
    "lstm": {"LSTM": 2, "Embed": 1},
    "gpt": {"Attention": 1, "RMSNorm": 1, "GELU": 1},
}
OLDER, NEWER = {"dynamo": False}, {"dynamo": True}
UNFOLDED = OLDER | {"do_constant_folding": False, "opset_version": 14, "dynamic_axes": {"x": {0: "batch"}}}
MORE = [NEWER | {"optimize": False}, NEWER | {"dynamic_shapes": ({0: "batch"},)}, NEWER | {"opset_version": 23}]


@pytest.fixture(scope="module")
def models():
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    import torch_models

    return torch_models


def torch_gradients(model, x, dy):
    model(x).backward(x.new_tensor(dy, dtype=next(model.parameters()).dtype))
    return {name: (each.detach().numpy(), each.grad.numpy()) for name, each in model.named_parameters()}


def by_value(pairs):
    """The sum of the gradients of each value. No two weights are equal, so it survives any rearranging and copying."""
    sums = defaultdict(float)
    for values, gradients in pairs:
        for value, gradient in zip(values.ravel().tolist(), gradients.ravel().tolist(), strict=True):
            sums[value] += gradient
    return sums


def descend(net, inputs, output, rate, steps=3):
    """Bring an output towards zero. Returns its mean square before each step."""
    losses = []
    for _ in range(steps):
        y = net.forward(**inputs)[output]
        losses.append(np.mean(y**2))
        net.clear_param_diffs()
        net.backward(**{output: y / y.size})
        for blob in {blob for blobs in net.params.values() for blob in blobs}:
            blob.data[...] -= rate * blob.lr_mult * blob.diff
    return losses


@pytest.mark.parametrize("options", [OLDER, UNFOLDED, NEWER, *MORE * LONG], ids=str)
@pytest.mark.parametrize("kind", WHOLE_LAYERS)
def test_the_usual_kinds(models, kind, options):
    model, batch = models.make(kind)
    x = batch(2)
    exported = models.export(model, x, **options)
    net = from_onnx(exported, shapes={"x": x.shape}, engine=ENGINE)
    counts = Counter(layer.type for layer in net.layers)
    assert {name: counts[name] for name in WHOLE_LAYERS[kind]} == WHOLE_LAYERS[kind]
    assert not counts["MatMul"] + counts["Erf"]
    y = net.forward(x=x.numpy())["y"]
    assert_close(y, run_onnx(exported, {"x": x.numpy()})["y"], 1e-5)

    dy = np.random.default_rng(0).normal(size=y.shape).astype(np.float32)
    dx = net.backward(y=dy)["x"]
    wanted = torch_gradients(model, x.requires_grad_(x.is_floating_point()), dy)
    if x.requires_grad:
        assert_close(dx, x.grad.numpy())
    theirs, ours = by_value(wanted.values()), by_value((b.data, b.diff) for b in net.parameters.blobs if b.lr_mult)
    largest = max(map(abs, theirs.values()))
    norms = [name for name, module in model.named_modules() if "BatchNorm" in type(module).__name__]
    folded = tuple(f"{name[:-1]}{int(name[-1]) - back}." for name in norms for back in (0, 1))
    for name, (values, _) in wanted.items():
        if options is UNFOLDED or not name.startswith(folded):  # Exporters fold a batch norm into the layer before it.
            found, expected = ([sums[value] for value in values.ravel().tolist()] for sums in (ours, theirs))
            # A gradient that is zero but for rounding, such as that of the keys' bias, has no scale of its own.
            tolerance = 1e-4 * max(np.abs(expected).max(), largest / 100)
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name)

    inputs = {"x": batch(3).numpy()}
    training = from_onnx(exported, phase=TRAIN, shapes={"x": x.shape}, share=net, engine=ENGINE, seed=0)
    for each in net, training:
        each.blobs["x"].reshape(*inputs["x"].shape)
    before = net.forward(**inputs)["y"].copy()
    assert_close(before, model(batch(0).new_tensor(inputs["x"])).detach().numpy())
    losses = descend(training, inputs, "y", 0.01)
    assert losses[2] < losses[1] < losses[0]
    after = net.forward(**inputs)["y"]
    assert not np.allclose(after, before)
    again = to_onnx(net)
    assert_close(run_onnx(again, inputs)["y"], after)
    back = from_onnx(again, shapes={"x": inputs["x"].shape}, engine="reference")
    assert Counter(layer.type for layer in back.layers)["Attention"] == counts["Attention"]
    assert_close(back.forward(**inputs)["y"], after)


@pytest.mark.parametrize("kind", ["vit", "lstm", "gpt", "one_axis"])
def test_gradients_go_back_to_the_models_own_tensors(models, kind):
    """Through transpositions, the gates and directions of an LSTM, and tied weights. The batch of 1 is fixed."""
    model, batch = models.make(kind)
    description = OnnxGraph(models.export(model, batch(1), dynamo=False, do_constant_folding=False)).describe({})
    net, x = description.net(TEST, engine="reference"), batch(3)
    net.blobs["x"].reshape(*x.shape)
    net.backward(y=(dy := net.forward(x=x.numpy())["y"].copy()))
    tensors = {name: each.numpy() for name, each in model.state_dict().items()}
    values, gradients = ({name: np.zeros_like(each) for name, each in tensors.items()} for _ in range(2))
    for layer, weights in description.parameters.items():
        for weight, blob in zip(weights, net.params[layer], strict=True):
            if isinstance(weight, Weight):
                weight.write_back(blob.data, values)
                weight.write_back(blob.diff, gradients)
    for name, (_, gradient) in torch_gradients(model, x, dy).items():
        assert_close(gradients[name], gradient)
    for name in (name for name in tensors if "num_batches" not in name):
        assert_close(values[name], tensors[name], 1e-6)


@pytest.mark.parametrize("options", [OLDER, NEWER], ids=str)
def test_buffers_do_not_learn_and_equal_parameters_are_not_tied(models, options):
    model = models.WithBuffers().eval()
    net = from_onnx(models.export(model, model.places[None], **options), engine="reference")
    learned = sorted(blob.count for blob in net.parameters.blobs if blob.lr_mult)
    assert learned == sorted(each.numel() for each in model.parameters())


def test_minilm_from_the_hub():
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception:  # The client raises its own errors and those of whichever HTTP library it uses.
        unavailable("the Hugging Face hub is out of reach")
    random, model = np.random.default_rng(0), onnx.load(path)
    words, kinds, mask = random.integers(30522, size=(2, 9)), random.integers(2, size=(2, 9)), np.arange(9) < [[9], [5]]
    inputs = {"input_ids": words, "attention_mask": mask, "token_type_ids": kinds}
    net = from_onnx(model, shapes={"input_ids": (2, 9)}, phase=TRAIN, engine=ENGINE)
    counts = Counter(layer.type for layer in net.layers)
    assert [counts[kind] for kind in ("Attention", "LayerNorm", "GELU", "InnerProduct", "Embed")] == [6, 13, 6, 36, 3]
    assert sum(blob.count for blob in net.parameters.blobs if blob.lr_mult) == 22_565_376
    output = "last_hidden_state"
    np.testing.assert_allclose(net.forward(**inputs)[output], run_onnx(model, inputs)[output], rtol=0, atol=1e-4)
    first, second = descend(net, inputs, output, 0.01, 2)
    assert second < first
    again = to_onnx(net)
    assert [each.type.tensor_type.elem_type for each in again.graph.input] == [onnx.TensorProto.INT64] * 3
    np.testing.assert_allclose(run_onnx(again, inputs)[output], net.forward(**inputs)[output], rtol=0, atol=1e-4)
