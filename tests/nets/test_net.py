"""Passes, as pycaffe's users see them, on each engine."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from data_files import raw_datum, write_lmdb
from net_texts import CLASSIFIER, build, layer, linear, source

import demitasse
from demitasse import TEST, TRAIN, DemitasseError, Net
from demitasse.tools.main import main

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)
BATCH = {"x": IMAGES, "label": [2, 0]}
DOUBLE = "scale_param { filler { value: 2 } }"


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)  # Short float32 sums, in any order.


def test_arrays_stay_live_across_passes(engine):
    net = build(source("x", 2, 3, 4, 4), layer("Scale", "y", "x", DOUBLE))
    x, scale = net.blobs["x"].data, net.params["y"][0].data
    y = net.forward(x=IMAGES)["y"]
    close(y, 2 * IMAGES)
    x[...] = 1
    scale[...] = 3
    net.forward()
    close(y, 3)


def test_a_held_split_top_does_not_undo_a_new_input(engine):
    net = build(source("x", 2, 3, 4, 4), layer("Eltwise", "y", "x x"))
    held = net.forward(["x_x_0_split_1"], x=IMAGES)["x_x_0_split_1"]
    close(net.forward(x=IMAGES + 1)["y"], 2 * IMAGES + 2)
    close(held, IMAGES + 1)


def test_a_name_in_place_shows_its_last_data_and_its_first_diff(engine):
    net = build("force_backward: true", source("x", 2, 3, 4, 4), layer("Scale", "s", "x", DOUBLE, tops="x"))
    held = net.forward(x=IMAGES)["x"]
    close(net.backward(x=np.ones_like(IMAGES))["x"], 2)
    close(held, 2 * IMAGES)
    close(net.params["s"][0].diff, IMAGES.sum(axis=(0, 2, 3)))


def test_a_blob_may_be_read_and_then_rewritten_in_place(engine):
    net = build(source("x", 2, 3, 4, 4), layer("TanH", "y", "x"), layer("ReLU", "r", "x", tops="x"))
    out = net.forward(x=IMAGES)
    close(out["y"], np.tanh(IMAGES))
    close(out["x"], np.maximum(IMAGES, 0))


def test_parameter_gradients_accumulate_unless_told_not_to(engine):
    net = build("force_backward: true", *CLASSIFIER)
    net.forward(**BATCH)
    dx = net.backward()["x"].copy()
    held = net.params["conv"][0].diff
    once = held.copy()
    assert once.any()
    close(net.backward()["x"], dx)
    close(held, 2 * once)
    net.run_backward(accumulate=False)
    close(held, once)
    net.clear_param_diffs()
    assert not held.any()
    assert not net.parameters.gradients.any()


def test_loss_weights_scale_the_loss_and_seed_the_gradient(engine):
    net = build(source("x", 2, 3, 4, 4), layer("Scale", "y", "x", f"{DOUBLE} loss_weight: 0.25"))
    net.blobs["x"].data[...] = IMAGES
    close(net.run_forward(), IMAGES.sum() / 2)
    close(net.blobs["y"].diff, 0.25)
    net.blobs["x"].reshape(1, 3, 2, 2)
    net.forward(x=np.ones((1, 3, 2, 2)))
    net.backward()
    close(net.params["y"][0].diff, 1)


def test_dropout_masks_both_passes_alike_and_honours_propagate_down(engine):
    def net_with(settings):
        scale = layer("Scale", "s", "x")
        net = build(source("x", 1, 200), scale, layer("Dropout", "y", "s", f"loss_weight: 1 {settings}"))
        net.forward(x=np.ones((1, 200)))
        net.backward()
        return net

    net = net_with("")
    first = net.blobs["y"].data.copy()
    close(net.params["s"][0].diff, first[0])
    assert not np.array_equal(net.forward()["y"], first)
    cut = net_with("propagate_down: false")
    close(cut.blobs["y"].data, first)
    assert not cut.params["s"][0].diff.any()


def test_reshaping_one_input_keeps_the_others(engine):
    net = build(source("x", 2, 3, 4, 4), source("s", 3), layer("Scale", "y", "x s"))
    net.forward(x=IMAGES, s=[1, 2, 3])
    net.blobs["x"].reshape(1, 3, 1, 1)
    net.reshape()
    assert net.blobs["y"].shape == (1, 3, 1, 1)
    close(net.forward(x=np.ones((1, 3, 1, 1)))["y"].ravel(), [1, 2, 3])


def test_a_refused_shape_can_be_corrected(engine):
    net = build(*CLASSIFIER)
    loss = float(net.forward(**BATCH)["loss"])
    net.blobs["x"].reshape(2, 3, 5, 5)
    for _ in range(2):
        with pytest.raises(DemitasseError, match=r'layer "fc".*no longer fits'):
            net.forward()
    net.blobs["x"].reshape(2, 3, 4, 4)
    close(net.forward(**BATCH)["loss"], loss)


def test_a_bad_label_is_refused_and_the_net_goes_on(engine):
    net = build(*CLASSIFIER)
    with pytest.raises(DemitasseError, match=r'layer "loss".*label 3 is not one of the 3 classes'):
        net.forward(x=IMAGES, label=[0, 3])
    assert np.isfinite(net.forward(**BATCH)["loss"])


def test_keep_drops_other_blobs_and_changes_no_result(engine):
    full, lean = build(*CLASSIFIER), build(*CLASSIFIER, keep=["fc"])
    for net in (full, lean):
        net.forward(**BATCH)
        net.backward()
    for name in ("x", "label", "fc", "loss", "accuracy"):
        close(lean.blobs[name].data, full.blobs[name].data)
    close(lean.blobs["fc"].diff, full.blobs["fc"].diff)
    close(lean.parameters.gradients, full.parameters.gradients)
    assert lean.blobs["conv"].shape == (2, 5, 2, 2)
    with pytest.raises(DemitasseError, match='"conv" was dropped by keep='):
        _ = lean.blobs["conv"].data


def test_a_lean_pass_leaves_no_mirror(engine):
    net = build(*CLASSIFIER, keep=[])
    net.blobs["x"].data[...] = IMAGES
    net.run_forward()
    net.run_backward(accumulate=False)
    mirrors = net.blobs["x"].data_mirror, net.blobs["x"].diff_mirror, net.params["fc"][0].data_mirror
    assert not any(mirror.group.watched for mirror in mirrors)


def test_a_feed_fills_its_tops_and_may_change_their_shape(engine, tmp_path):
    images = [np.full((1, size, size), size, np.uint8) for size in (2, 3)]
    write_lmdb(tmp_path / "db", [raw_datum(image, label) for label, image in enumerate(images)])
    data = layer("Data", "data", settings=f'data_param {{ source: "{tmp_path}/db" batch_size: 1 }}', tops="x label")
    net = build(data, layer("Scale", "y", "x", DOUBLE), keep=[])
    for label in (0, 1, 0):
        out = net.forward()
        close(out["y"], 2.0 * images[label][None])
        close(out["label"], [label])
    assert net.feeds["data"].position == 3
    net.close()


def test_a_zoo_net_runs_by_name(engine):
    net = Net("lenet", TEST, seed=1)
    assert 0 <= net.forward()["accuracy"] <= 1
    net.close()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int32", "bool"])
def test_blobs_have_their_types_and_gradients_are_float32(engine, dtype):
    def cast(name, bottom, to):
        return layer("Cast", name, bottom, f'cast_param {{ dst_type: "{to}" }}')

    typed_input = layer("Input", "t", settings=f'dtype: "{dtype}" input_param {{ shape {{ dim: [2, 3, 4, 4] }} }}')
    net = build(source("x", 2, 3, 4, 4), typed_input, cast("y", "x", dtype), cast("back", "t", "float32"))
    expected = (100 * IMAGES).astype(dtype)
    out = net.forward(x=100 * IMAGES, t=100 * IMAGES)
    assert (out["y"].dtype, net.blobs["t"].data.dtype, net.blobs["y"].diff.dtype) == (dtype, dtype, np.float32)
    np.testing.assert_array_equal(out["y"], expected)
    np.testing.assert_array_equal(out["back"], expected.astype(np.float32))


def test_the_arguments_may_come_as_in_pycaffe(tmp_path):
    staged = layer("Scale", "y", "x", 'include { stage: "s" min_level: 1 }')
    text, weights = f"{source('x', 1, 3)} {staged}", tmp_path / "w.caffemodel"
    saved = Net(text, TEST, level=1, stages=["s"])
    saved.params["y"][0].data[...] = 7
    saved.save(weights)
    state = {"level": 1, "stages": "s"}
    for net in (
        Net(text, TEST, 1, ["s"], weights),
        Net(text, weights, TEST, **state),
        Net(text, TEST, [weights], **state),
        Net(network_file=text, phase=TEST, weights=weights, **state),
    ):
        close(net.params["y"][0].data, 7)


def test_a_dropped_net_is_freed_and_its_arrays_stay_valid(engine):
    net = build(*CLASSIFIER)
    loss = net.forward(**BATCH)["loss"]
    value, arena = float(loss), weakref.ref(net.parameters.values.base)
    del net
    gc.collect()
    assert arena() is None
    assert loss == value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build(*CLASSIFIER).forward(labels=[0, 1]), 'did you mean "label"'),
        (lambda: build(*CLASSIFIER).forward(x=IMAGES[0]), r"reshape\(3, 4, 4\) first"),
        (lambda: build(*CLASSIFIER).forward(["Conv"]), 'did you mean "conv"'),
        (lambda: build(*CLASSIFIER).backward(fc=0), 'no output named "fc"'),
        (lambda: build(*CLASSIFIER, keep=["conv1"]), 'did you mean "conv"'),
        (lambda: build(*CLASSIFIER, engine="gpu"), "kernels or reference"),
        (lambda: build(*CLASSIFIER, phase="test"), "demitasse.TRAIN or demitasse.TEST"),
        (lambda: build(source("x", 2), linear("y", "x")), "no axis 1"),
        (lambda: build(*CLASSIFIER, precision="fp16"), "fp32 or bf16"),
        (lambda: build(*CLASSIFIER, precision="bf16", engine="reference"), "no bf16"),
        (lambda: Net("absent.prototxt", TRAIN), "there is no net file"),
    ],
)
def test_misuse(call, message):
    with pytest.raises(DemitasseError, match=message):
        call()


def test_the_package_loads_its_names_on_first_use():
    code = "import sys, demitasse; assert not {'numpy', 'google.protobuf', 'llvmlite'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(hasattr(demitasse, name) for name in demitasse.__all__)
    assert not hasattr(demitasse, "absent")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_the_weights_and_inputs_and_is_independent(duplicate):
    net = build(source("x", 2, 3), linear("y", "x", 4), engine="reference", keep=[])
    net.params["y"][1].data, net.note = 5, "added by a script"
    net.blobs["x"].reshape(5, 3)
    expected = net.forward(x=np.ones((5, 3)))["y"].copy()
    twin = duplicate(net)
    net.params["y"][0].data = 0
    np.testing.assert_array_equal(twin.forward()["y"], expected)
    assert (twin.note, twin.engine_name, twin.phase) == (net.note, "reference", net.phase)


def test_a_run_folder_gives_its_net_and_its_weights(tmp_path):
    assert main(["train", "--net", "lenet", "--max-iter", "1", "--out", str(tmp_path / "run")]) == 0
    expected = Net("lenet", TEST, tmp_path / "run/final.caffemodel")
    for net in Net(tmp_path / "run", TEST), Net("lenet", TRAIN, weights=tmp_path / "run"):
        assert net.params.keys() == expected.params.keys()
        for name, blobs in net.params.items():
            np.testing.assert_array_equal(blobs[0].data, expected.params[name][0].data)
