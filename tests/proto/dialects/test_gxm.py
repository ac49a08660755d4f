"""GxM's nets and solvers mean what docs/gxm.md says."""

from pathlib import Path

import numpy as np
import pytest
from gxm_files import NET, SOLVER, images
from PIL import Image

from demitasse import TEST, TRAIN, Net, get_solver
from demitasse.common.errors import DemitasseError
from demitasse.nets.inspect.check import check_net
from demitasse.nets.inspect.inputs import epoch_batches
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto import read_net, read_solver

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def convolved(x, weights):
    height, width = weights.shape[2:]
    padded = np.pad(x, [(0, 0), (0, 0), (height // 2,) * 2, (width // 2,) * 2])
    return np.einsum(
        "nchwrs,kcrs->nkhw", np.lib.stride_tricks.sliding_window_view(padded, (height, width), (2, 3)), weights
    )


def normalised(x, eps, scale, shift):
    y = (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + eps)
    return y * scale.data[:, None, None] + shift.data[:, None, None]


def pooled(x, reduce, starts):
    windows = [[x[:, :, max(i, 0) : i + 3, max(j, 0) : j + 3] for j in starts] for i in starts]
    return np.array([[reduce(window, (2, 3)) for window in row] for row in windows]).transpose(2, 3, 0, 1)


@pytest.mark.parametrize("engine", ["reference", "kernels"])
def test_every_type_of_node(engine):
    net = Net(read_net(NET), TRAIN, engine=engine, seed=1)
    net.always_compiles = True
    weights, random = net.params, np.random.default_rng(0)
    for blob in (*weights["c2/scale"], *weights["b/scale"]):
        blob.data[...] = random.normal(1, 0.3, blob.shape)
    outputs = net.forward()
    x, labels = net.blobs["data"].data.astype(np.float64), net.blobs["label"].data.astype(int)
    assert x.shape == (2, 3, 13, 12)

    first = np.maximum(convolved(x, weights["c/1"][0].data) + 0.25, 0)
    second = normalised(convolved(first, weights["c2"][0].data), 1e-7, *weights["c2/scale"])
    kept = np.maximum(normalised(second, 0.01, *weights["b/scale"]) + first, 0)[:, :, :12:2, ::2]
    mean = pooled(kept, np.mean, (0, 2, 4))
    product = pooled(kept, np.max, (-1, 1, 3)) * mean
    squares = np.stack([np.square(product[:, max(c - 1, 0) : c + 2]).sum(1) for c in range(6)], 1)
    both = np.concatenate([product / (1 + 0.5 / 3 * squares) ** 0.75, mean], 1)
    scores = both.reshape(2, -1) @ weights["fc"][0].data.T
    scores = np.where(scores > 0, scores, scores / 2)
    np.testing.assert_allclose(net.blobs["scores"].data, scores[:, :, None, None], atol=1e-4)
    losses = np.log(np.exp(scores).sum(1)) - scores[[0, 1], labels]
    assert (sorted(outputs), outputs["loss"]) == (["accuracy", "loss"], pytest.approx(losses.mean(), 1e-5))
    assert net.blob_loss_weights["loss"] == 0.5
    np.testing.assert_allclose(weights["b/bn"][0].data, second.mean((0, 2, 3)), atol=1e-5)


def layers_of(text):
    return {layer.name: layer for layer in read_net(text).layer}


def test_multipliers():
    rates = {name: [(p.lr_mult, p.decay_mult) for p in layer.param] for name, layer in layers_of(NET).items()}
    assert rates["c/1"] == rates["fc"] == [(1, 1), (1, 0)]
    assert (rates["c2"], rates["c2/scale"], rates["b/scale"]) == ([(2, 1)], [(1, 3)] * 2, [(4, 0)] * 2)


def test_a_name_with_bn3_starts_its_scale_at_zero():
    net = Net(read_net(NET.replace('"norm"', '"a_bn3_b"')), TRAIN, engine="reference")
    assert (set(net.params["b/scale"][0].data), set(net.params["c2/scale"][0].data)) == ({0}, {1})


def test_propagate_down_stops_at_the_bottoms_and_the_node_still_learns():
    net = Net(read_net(NET.replace('top: "b"', 'top: "b" propagate_down: false')), TRAIN, engine="reference", seed=1)
    net.forward()
    net.backward()
    learns = {name: bool(blobs[0].diff.any()) for name, blobs in net.params.items() if "/bn" not in name}
    assert learns == {"c/1": False, "c2": False, "c2/scale": False, "b/scale": True, "fc": True}


def test_bfloat16_is_for_outputs_and_not_for_labels():
    text = NET.replace("pad_h: 3", "data_type: BF16").replace("mmf: 0.5", "data_type: BF16")
    values = check_net(read_net(text.replace("opad: 3", "data_type: DFP16"))).values
    assert {name for name, value in values.items() if value.dtype == "bfloat16"} == {"data", "c2"}


def test_accuracies_may_share_a_top():
    again = 'node { name: "x" type: "Accuracy" bottom: "scores" bottom: "label" top: "accuracy" }\n'
    assert [layer.top[0] for layer in read_net(NET + again * 2).layer[-3:-1]] == ["accuracy", "accuracy_top1"]
    assert check_net(read_net(NET + again * 2)).blobs["accuracy_top1"] == ()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"FusedConvBN"', '"FusedConvBn"', ':7: layer "conv" .*did you mean "FusedConvBN"'),
        ('"XAVIER"', '"xavier"', ':6: layer "conv" .*unknown filler.*did you mean "XAVIER"'),
        ("mpad: 2", "mpadd: 2", ':8: unknown name "mpadd" .*did you mean "mpad"'),
        ("eltwise: true", "", ":10: .*wrong number of bottoms"),
        ("[3, 1]", "[3, 1, 1]", ":5: .*too many values of kernel_size"),
        ("mmf: 0.5", "data_type: INT8", "INT8"),
        ("mmf: 0.5", "ndims: 3", "only images"),
        ('top: "data" top: "label"', 'top: "label" top: "data"', "in that order"),
        ("[9, 2,", "[1, 2,", "1 samples do not fill a batch of 2"),
        ("num_output: 1000", "num_output: 0", ':22: layer "fc" .*num_output'),
    ],
)
def test_mistakes_are_refused_at_their_lines(old, new, message):
    with pytest.raises(DemitasseError, match=f"(?s){message}"):
        check_net(read_net(NET.replace(old, new)))


PIXELS = np.random.default_rng(0).integers(256, size=(3, 4, 4, 3), dtype=np.uint8)  # Three images, as H x W x BGR.
NORMALISE = "mean_values: [1, 2, 3] scale_values: [2, 4, 8]"


def batches(text, phase, count):
    net = Net(read_net(text), phase, engine="reference", seed=0)
    passes = [{name: array.copy() for name, array in net.forward().items()} for _ in range(count)]
    data, labels = (np.concatenate([each[top] for each in passes]) for top in ("data", "label"))
    return data.transpose(0, 2, 3, 1), labels.astype(int).tolist()


def test_jitter_data_divides_and_starts_each_epoch_anew():
    Path("train").mkdir()
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels[..., ::-1]).save(f"train/image {index}.png")
    Path("list").write_text("".join(f"image {index}.png {index}\n" for index in range(3)))
    text = images("JitterData", 'train_list: "list" num_train_files: 3', f"crop_image: true crop_size: 4 {NORMALISE}")
    data, labels = batches(text, TRAIN, 3)
    assert labels == [0, 1, 2, 0, 0, 1]
    np.testing.assert_allclose(data, (PIXELS[labels] - np.float32([1, 2, 3])) / [2, 4, 8])


def test_image_data_reads_raw_files_in_several_views():
    for index, pixels in enumerate(PIXELS):
        Path(f"test{index}").write_bytes(pixels.tobytes())
    Path("info").write_text("".join(f"{index} 4 4 48 {index}\n" for index in range(3)))
    transform = f"orig_size: 4 crop_image: true crop_size: 2 test_views: 3 {NORMALISE}"
    text = images("ImageData", 'test_data_info: "info" num_test_files: 2', transform, mode="TEST")
    data, labels = batches(text, TEST, 3)
    assert sorted(labels) == [0, 0, 0, 1, 1, 1]
    image = (PIXELS[0] - np.float32([1, 2, 3])) * 2
    np.testing.assert_allclose(data[np.equal(labels, 0)], [image[1:3, 1:3], image[1:3, 2:0:-1], image[:2, :2]])


@pytest.mark.parametrize(
    ("kind", "settings", "on_one", "on_four"),
    [("LMDBData", "", 11, 3), ("LMDBData", "split_db: true", 11, 11), ("JitterData", "numsplits: 2", 11, 6)],
)
def test_batches_in_an_epoch(kind, settings, on_one, on_four):
    spec = read_net(images(kind, f'num_train_files: 21 train_list: "list" {settings}'))
    spec.state.phase = pb.TRAIN
    assert (epoch_batches(spec, 1), epoch_batches(spec, 4)) == (on_one, on_four)


ONE_WEIGHT = """layer { name: "x" type: "DummyData" top: "x" feed_param { epoch_size: 4 }
                        dummy_data_param { shape { dim: [1, 1] } data_filler { value: 3 } } }
                layer { name: "w" type: "InnerProduct" bottom: "x" top: "y" loss_weight: 1
                        inner_product_param { num_output: 1 bias_term: false weight_filler { value: 1 } } }"""


@pytest.mark.parametrize("kind", ["SGD", "SGD_MC", "NESTEROV"])
def test_rates_and_updates(kind):
    param = read_solver(SOLVER.replace("NESTEROV", kind))
    param.net_param.CopyFrom(read_net(ONE_WEIGHT))
    solver = get_solver(param, engine="reference")
    rates = [0.02, 0.04, 0.06, 0.08, 0.1, 0.1, 0.05, 0.05]
    w, v = 1, 0
    for t, rate in enumerate(rates):
        c1, c2 = (rates[i] / rates[i - 1] if i > 0 and t < 4 and kind != "SGD" else 1 for i in (t, t - 1))
        new = 0.9 * c1 * v + rate * (3 + 0.001 * w)
        w -= (1 + 0.9 * c1) * new - 0.9 * c2 * v if kind == "NESTEROV" else new
        v = new
        solver.step(1)
        assert solver.net.params["w"][0].data.item() == pytest.approx(w, rel=1e-5)


@pytest.mark.parametrize("text", [SOLVER.replace("warmup_lr: 0.02", ""), SOLVER + "warmup: false"])
def test_no_warm_up(text):
    assert (read_solver(SOLVER).warmup_epochs, read_solver(text).warmup_epochs) == (1, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NESTEROV", "Nesterov", ':11: GxM has no such type.*did you mean "NESTEROV"'),
        ("multistep", "exp", ":7: GxM has no such lr_policy"),
        ("max_epochs: 2", "", "needs a max_epochs"),
        ("learning_rate: [0.1, 7]", "", "needs a learning_rate"),
        ("global", "base_lr", ':12: unknown name "base_lr"'),
    ],
)
def test_mistakes_in_solvers(old, new, message):
    with pytest.raises(DemitasseError, match=f"(?s){message}"):
        read_solver(SOLVER.replace(old, new))
