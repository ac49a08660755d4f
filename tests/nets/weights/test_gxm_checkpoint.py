import itertools
from pathlib import Path

import numpy as np
import pytest
from gxm_files import SOLVER

from demitasse import TEST, Net
from demitasse.common.errors import DemitasseError
from demitasse.nets.weights.gxm_checkpoint import read_checkpoint
from demitasse.proto import read_net, read_solver

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NET = """
node { name: "d" type: "DummyData" top: "data" top: "label" dummy_data_param { shape { dim: [1, 4, 2, 3] } } }
node { name: "n" type: "Convolution" bottom: "data" top: "a/1"
       convolution_param { num_output: 128 kernel_size: [1, 2] bias_filler { value: 1 } } }
node { name: "n" type: "Convolution" bottom: "a/1" top: "b" convolution_param { num_output: 80 kernel_size: [2, 1] } }
node { name: "n" type: "FusedConvBN" bottom: "b" top: "c" fused_conv_bn_param { num_output: 96 kernel_size: 1 } }
node { name: "n" type: "FullyConnected" bottom: "c" top: "d" fc_param { num_output: 80 } }
node { name: "n" type: "FullyConnected" bottom: "d" top: "e" fc_param { num_output: 1000 } }
"""
RANDOM = np.random.default_rng(0)
SHAPES = {"a/1": (128, 4, 1, 2), "b": (80, 128, 2, 1), "c": (96, 80, 1, 1), "d": (80, 192), "e": (1000, 80)}
WEIGHTS = {name: RANDOM.integers(-999, 999, shape) / 64 for name, shape in SHAPES.items()}
VECTORS = {suffix: RANDOM.integers(999, size=96) / 64 for suffix in ("_scale", "_shift", "_mean", "_var")}


def blocked(weights, k, c, pair=1):
    """[K/k][C/c][kh][kw][c/pair][k][pair], one element at a time."""
    outputs, inputs, *window = weights.shape
    order = itertools.product(*map(range, (outputs // k, inputs // c, *window, c // pair, k, pair)))
    return [weights[big_k * k + j, big_c * c + i * pair + p, *at] for big_k, big_c, *at, i, j, p in order]


def save(text=False, most=64, pair=1, ending=""):
    files = {
        "a_1_wt": blocked(WEIGHTS["a/1"], most, 4, pair),
        "a_1_bias": np.ones(128),
        "b_wt": blocked(WEIGHTS["b"], 16, most, pair),
        "c_wt": WEIGHTS["c"].ravel(),
        **{f"c{suffix}": values for suffix, values in VECTORS.items()},
        "d_fp_wt": blocked(WEIGHTS["d"], 16, most),
        "e_fp_wt": blocked(WEIGHTS["e"], 10, 16),
        "other_wt": [1],
    }
    Path("weights").mkdir()
    for name, values in files.items():
        content = "".join(f"{value:f}\n" for value in values).encode() if text else np.float32(values).tobytes()
        Path("weights", name + ending).write_bytes(content)
    Path("checkpoint").write_text("6       0.01    12.5\n")


def load(text=NET):
    return Net(read_net(text), TEST, weights="weights", engine="reference")


@pytest.mark.parametrize(("text", "most", "pair"), [(False, 64, 1), (True, 64, 1), (False, 32, 1), (False, 64, 2)])
def test_every_layout(text, most, pair, monkeypatch, caplog):
    save(text, most, pair)
    if most == 32:
        monkeypatch.setenv("DEMITASSE_GXM_BLOCK", "32")
    params = load(
        NET.replace("convolution_param {", "convolution_param { data_type: BF16") if pair == 2 else NET
    ).params
    for name, weights in WEIGHTS.items():
        np.testing.assert_array_equal(params[name][0].data, weights[:, :3] if name == "a/1" else weights)
    assert not params["a/1"][1].data.any()
    found = [blob.data.tolist() for blob in (*params["c/scale"], *params["c/bn"])]
    assert found == [*(values.tolist() for values in VECTORS.values()), [12.5]]
    assert 'skipped "other"' in caplog.text
    assert ("AVX-512" in caplog.text) == (most == 64)


def test_history():
    save(ending="_history")
    history = read_checkpoint("weights", Net(read_net(NET), TEST).parameters.steps, history=True)
    assert sorted(history) == ["a/1", "b", "c", "c/scale", "d", "e"]
    np.testing.assert_array_equal(history["b"][0], WEIGHTS["b"])


def test_statistics_that_are_unusable_or_have_no_divisor(caplog):
    save()
    Path("checkpoint").unlink()
    assert load().params["c/bn"][2].data[0] == pytest.approx(1000, 1e-3)
    assert "long run" in caplog.text
    Path("weights/c_var").write_bytes(np.float32(-VECTORS["_var"]).tobytes())
    assert not load().params["c/bn"][0].data.any()
    assert "unusable" in caplog.text


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("weights/b_wt", bytes(40), 'b_wt: the weights of layer "b" do not fit'),
        ("weights/b_wt", bytes(41), "damaged"),
        ("weights/c_shift", None, 'has "c_scale", but not "c_shift"'),
        ("checkpoint", b"model: 3", "not GxM's checkpoint file"),
    ],
)
def test_damage_is_refused(file, content, message):
    save()
    Path(file).write_bytes(content) if content else Path(file).unlink()
    with pytest.raises(DemitasseError, match=message):
        load()


def test_another_folder_is_refused():
    Path("weights").mkdir()
    with pytest.raises(DemitasseError, match="no weights"):
        load()


def test_load_checkpoint_continues_at_the_next_epoch():
    text = SOLVER + "load_checkpoint: true"
    assert (read_solver(text).resume, read_solver(text).weights) == (True, [])
    save()
    assert (read_solver(text).weights, read_solver(text).start_epochs) == (["./weights"], 7)
