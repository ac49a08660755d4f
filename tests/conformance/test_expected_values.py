"""Every layer type and update rule gives known values: Caffe's, which record.py has stored, or else a formula's."""

from pathlib import Path

import caffe_cases
import numpy as np
import pytest
from net_texts import ENGINES, build, layer, source

import demitasse
from demitasse.layers.registry import layer_types
from demitasse.solvers.rules import RULES

HERE = Path(__file__).parent
X = np.arange(1, 9, dtype=np.float32).reshape(1, 4, 2, 1) / 8
SIGNS = np.float32([-1, 1]).reshape(1, 1, 2, 1)
FORMULAS = {
    "Attention": ("attention_param { causal: true }", [0 * X, X, X], X.cumsum(2) / [[1], [2]]),
    "Axpy": ("", [X[:, :, :1], X, -X], X[:, :, :1] * X - X),
    "Const": ("const_param { value: [1.5, -2] }", [], [1.5, -2]),
    "ContinuationIndicator": ("continuation_indicator_param { time_step: 3 batch_size: 1 }", [], [[0], [1], [1]]),
    "Div": ("", [X, X[0, 0]], X / X[0, 0]),
    "ExpMean": ("exp_mean_param { p: 2 first: 0 last: 1 decay: 0.5 }", [X], np.exp(X**2) / 2 + np.exp(X**2 / 2)),
    "GkDropOut": ("gk_dropout_param { keep_prob: 0.5 }", [X, 1 - X], 2 * X * (X >= 0.5)),
    "GroupNorm": ("group_norm_param { group: 1 eps: 0 }", [X], (8 * X - 4.5) / 5.25**0.5),
    "InstanceNorm": ("instance_norm_param { eps: 0 }", [X], 0 * X + SIGNS),
    "LayerNorm": ("layer_norm_param { axis: 2 eps: 0.01171875 }", [X], 0 * X + SIGNS / 2),
    "LogSoftmax": ("", [np.log(X) - 20], np.log(X / X.sum(1))),
    "MatMul": ("", [X[..., 0], X[0, 0, :, 0]], [np.float32([5, 11, 17, 23]) / 64]),
    "PNorm": ("pnorm_param { p: 2 group: 2 }", [X], np.hypot(X[:, ::2], X[:, 1::2])),
    "RMSNorm": ("rms_norm_param { axis: 1 eps: 0 }", [X], 8 * X / 25.5**0.5),
    "Rotary": ("", [np.float32([[[2, 0]] * 3])], [[[2 * np.cos(t), 2 * np.sin(t)] for t in range(3)]]),
    "ShuffleChannel": ("shuffle_channel_param { group: 2 }", [X], X[:, [0, 2, 1, 3]]),
    "ZerosLike": ("", [X], 0 * X),
}
"""For types that Caffe lacks: the settings, the bottoms and the top."""
ELSEWHERE = {
    "test_annotated.py": "AnnotatedData",
    "test_arrays.py": "NumpyData",
    "test_branches.py": "SelectInput SelectOutput",
    "test_clips.py": "VideoData",
    "test_ctc.py": "CtcLoss CTCGreedyDecoder LabelsequenceAccuracy",
    "test_elementwise.py": "Clip Swish",
    "test_faces.py": "AngularMargin CenterLoss CosinAddm LabelSpecificAdd",
    "test_focal_and_dice.py": "DiceLoss SigmoidDiceLoss",
    "test_folders.py": "BoxData PairData",
    "test_general_operators.py": "Add Ceil Cos CumSum Equal Erf Floor Gather GatherElements GELU Less LogicalNot "
    "LogicalOr Maximum Minimum Mish Pad PixelShuffle PixelUnshuffle Pow ReduceMax ReduceMin Sin StridedSlice Sub Where",
    "test_indexing.py": "DetectionOutput Interp Permute PriorBox ROIPooling Upsample",
    "test_losses.py": "L1Loss SigmoidCrossEntropyBalanceLoss SmoothL1Loss",
    "test_mask_list.py": "MaskData",
    "test_multibox_loss.py": "MultiBoxLoss",
    "test_normalization.py": "BN Normalize",
    "test_operators.py": "Cast HSigmoid LessEqual LogicalAnd Mul ReLU6 ReLU6Grad ReduceMean ReduceSum SimpleMean "
    "SimpleMeanGrad Squeeze SqueezeGrad Uniform",
    "test_recurrent.py": "GRU",
    "test_resize.py": "Resize",
    "test_tables.py": "TextData",
    "test_regions.py": "BoxAnnotatorOHEM DetectionEvaluate PSROIPooling ROIAlign SmoothL1LossOHEM SoftmaxWithLossOHEM",
    "test_sources.py": "IdxData",
    "test_update.py": "AdamW",
}
"""The other types and rules that Caffe lacks, by the file that has their known values."""

each_engine = pytest.mark.parametrize("engine", ENGINES)


@pytest.fixture(scope="module")
def data_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        caffe_cases.write_data()
    return folder


@each_engine
@pytest.mark.parametrize("name", [*caffe_cases.LAYERS, *caffe_cases.SOLVERS])
def test_results_are_caffes(name, engine, data_folder, monkeypatch):
    monkeypatch.chdir(data_folder)
    monkeypatch.syspath_prepend(data_folder)
    monkeypatch.setenv("DEMITASSE_ENGINE", engine)
    results = (caffe_cases.run_layer if name in caffe_cases.LAYERS else caffe_cases.run_solver)(demitasse, name)
    with np.load(HERE / "caffe_results.npz") as stored:
        expected = {key.partition(":")[2]: stored[key] for key in stored if key.startswith(f"{name}:")}
    assert results.keys() == expected.keys() != set()
    for key, array in expected.items():  # Float32 sums of up to a few hundred terms, in another order.
        tolerance = 1e-5 * max(np.abs(array).max(), 1)
        np.testing.assert_allclose(results[key], array, rtol=0, atol=tolerance, err_msg=key, strict=True)


@each_engine
@pytest.mark.parametrize("kind", FORMULAS)
def test_results_are_the_formulas(kind, engine):
    settings, bottoms, expected = FORMULAS[kind]
    inputs = {f"x{k}": x for k, x in enumerate(bottoms)}
    sources = [source(name, *x.shape) for name, x in inputs.items()]
    net = build(*sources, layer(kind, "y", " ".join(inputs), settings), engine=engine)
    np.testing.assert_allclose(net.forward(**inputs)["y"], np.float32(expected), rtol=1e-5, strict=True)


def test_every_type_and_rule_has_expected_values():
    known = {name.partition("-")[0] for name in (*caffe_cases.LAYERS, *caffe_cases.SOLVERS, *FORMULAS)}
    for file, names in ELSEWHERE.items():
        text = "".join(path.read_text(encoding="utf-8") for path in HERE.parent.rglob(file))
        known |= {name for name in names.split() if name in text or f'reduction("{name.removeprefix("Reduce")}' in text}
    ours = [name for name, kind in layer_types().items() if kind.__module__.startswith("demitasse.")]
    assert {*ours, *RULES} - known == set()
