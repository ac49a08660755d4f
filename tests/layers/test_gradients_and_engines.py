"""Losses, normalisations, indexing, resizing and detection: gradients, kernels and refused settings."""

import re

import numpy as np
import pytest
from layer_checks import check_gradients, make
from net_texts import ENGINES, build, layer, source

from demitasse.common.errors import DemitasseError
from demitasse.layers.registry import layer_types

IMAGE, WIDE = (2, 3, 4, 5), (3, 19, 2, 3)
LABELS = np.arange(18).reshape(3, 2, 3)
TARGETS = np.resize([0, 0.25, 1, -1], WIDE)
EDGES = np.random.default_rng(0).choice([0, 0, 0.25, 1], WIDE) * np.reshape([1, 0, 1], (3, 1, 1, 1))
TEXTS = [[1, 1, 0], [2, -1, -1]]
REGIONS, OBJECT = [[1, 0, 0, 4, 3], [1, 3, 1, 9, 2]], [[0, 1, 0, 0.1, 0.2, 0.8, 0.9, 0]]
ONE = 'filler { type: "uniform" min: 1 max: 2 }'
CLASS_WEIGHTS = f"class_weighting: {list(range(19))}"

ON_KERNELS = [
    ("EuclideanLoss", "", [WIDE, (3, 114)]),
    ("EuclideanLoss", "", [(1, 1), (1,)]),
    ("L1Loss", "", [WIDE, (3, 114)]),
    ("SigmoidCrossEntropyBalanceLoss", "", [WIDE, EDGES]),
    ("SigmoidCrossEntropyBalanceLoss", "balance_param { negative_weight: 1.1 }", [(3, 1, 19, 6), EDGES.reshape(3, -1)]),
    ("SmoothL1Loss", "smooth_l1_loss_param { sigma: 1.5 }", [WIDE] * 4),
    ("SigmoidCrossEntropyLoss", "", [WIDE, np.abs(TARGETS)]),
    ("SigmoidCrossEntropyLoss", "loss_param { ignore_label: -1 normalization: VALID }", [WIDE, TARGETS]),
    ("SoftmaxWithLoss", f"loss_param {{ label_smoothing: 0.1 {CLASS_WEIGHTS} }}", [WIDE, LABELS]),
    ("SoftmaxWithLoss", "loss_param { ignore_label: 4 }", [WIDE, LABELS, LABELS % 5 / 100]),
    ("SoftmaxWithLoss", "loss_param { focal_gamma: 0.5 ignore_label: 4 }", [WIDE, LABELS]),
    ("SoftmaxWithLoss", f"loss_param {{ focal_gamma: 2 label_smoothing: 0.1 {CLASS_WEIGHTS} }}", [WIDE, LABELS]),
    ("SigmoidCrossEntropyLoss", "loss_param { focal_gamma: 1.3 focal_alpha: 0.25 ignore_label: -1 }", [WIDE, TARGETS]),
    ("DiceLoss", "loss_param { ignore_label: 4 }", [WIDE, LABELS]),
    ("DiceLoss", "", [(1, 2, 5), [[0, 1, 1, 0, 1]]]),
    ("SigmoidDiceLoss", "loss_param { ignore_label: -1 }", [WIDE, TARGETS]),
    ("SigmoidDiceLoss", "", [(3, 1, 19, 6), EDGES.reshape(3, 19, 6)]),
    ("Accuracy", "accuracy_param { ties_lose: true top_k: 6 }", [TARGETS, LABELS]),
    ("MVN", "mvn_param { eps: 0.5 }", [WIDE]),
    ("MVN", "mvn_param { across_channels: true }", [(1, 19)]),
    ("MVN", "mvn_param { normalize_variance: false }", [(1, 2, 3, 2, 2)]),
    ("LogSoftmax", "", [WIDE]),
    ("LogSoftmax", "softmax_param { axis: -1 }", [(2, 3, 19)]),
    ("Normalize", "", [WIDE]),
    ("Normalize", f"norm_param {{ across_spatial: false channel_shared: false scale_{ONE} }}", [WIDE]),
    ("Normalize", "norm_param { across_spatial: false scale_term: false }", [(3, 19)]),
    ("BN", f"bn_param {{ slope_{ONE} bias_{ONE} }}", [WIDE]),
    ("BN", f"bn_param {{ slope_{ONE} frozen: true }}", [WIDE]),
    ("BN", f"bn_param {{ scale_{ONE} }}", [(5, 3)]),
    ("BN", f"bn_param {{ scale_{ONE} bn_mode: INFERENCE }}", [WIDE]),
    ("BatchNorm", "batch_norm_param { stats_batch_size: 2 moving_average_fraction: 0.5 }", [(6, 19, 2, 3)]),
    ("BatchNorm", "batch_norm_param { stats_batch_size: 4 }", [(8, 16)]),
    ("Reduction", "reduction_param { operation: MEAN axis: 2 coeff: 3 }", [WIDE]),
    ("Reduction", "reduction_param { operation: ASUM }", [IMAGE]),
    ("Reduction", "reduction_param { operation: SUMSQ axis: 1 }", [(3, 19)]),
    ("Upsample", "upsample_param { scale_h: 2 scale_w: 3 }", [WIDE]),
    ("PriorBox", "prior_box_param { min_size: 2 }", [IMAGE, WIDE]),
    ("HingeLoss", "", [(3, 2, 2), [0, 3, 1]]),
    ("HingeLoss", "hinge_loss_param { norm: L2 }", [(3, 4), [0, 3, 1]]),
    ("MultinomialLogisticLoss", "", [[[0.2, 0.8], [0.6, 0.4]], [1, 1]]),
    ("InfogainLoss", "loss_param { ignore_label: 2 }", [WIDE, LABELS, (19, 19)]),
    ("ContrastiveLoss", "contrastive_loss_param { margin: 5 legacy_version: true }", [(4, 2), (4, 2), [0, 1, 0, 0]]),
    # Points this far apart make Caffe's guard of 1e-4 negligible.
    ("ContrastiveLoss", "contrastive_loss_param { margin: 500 }", [[[300, 50], [600, 0]], (2, 2), [0, 0]]),
    ("Embed", "embed_param { input_dim: 4 num_output: 3 }", [[[1, 3], [1, 0]]]),
    ("InnerProduct", f"inner_product_param {{ num_output: 19 normalize: true weight_{ONE} }}", [WIDE]),
    ("InnerProduct", f"inner_product_param {{ num_output: 3 normalize: true transpose: true weight_{ONE} }}", [(2, 5)]),
    ("Permute", "permute_param { order: [0, 2, 3] }", [IMAGE]),
    ("Interp", "interp_param { height: 7 width: 3 pad_end: -1 }", [IMAGE]),
    ("Resize", "resize_param { mode: LINEAR }", [IMAGE, WIDE]),
    ("Pad", "pad_param { pad: 1 }", [IMAGE]),
    ("StridedSlice", "strided_slice_param { axis: 1 start: 16 }", [WIDE]),
    ("Gather", "", [IMAGE, [1, 0, 1]]),
    ("GatherElements", "", [(2, 3), [[1, 0, -1]]]),
    ("Upsample", "", [(1, 1, 1, 2), [[[[5, 2]]]]]),
    ("ROIPooling", "roi_pooling_param { pooled_h: 2 pooled_w: 3 }", [IMAGE, REGIONS]),
    ("SmoothL1LossOHEM", "", [WIDE] * 3),
    ("SoftmaxWithLossOHEM", "", [WIDE, LABELS]),
]
ON_NUMPY = [
    ("LayerNorm", "", [(2, 3, 19)]),
    ("LayerNorm", "layer_norm_param { axis: 1 scale_term: false }", [WIDE]),
    ("RMSNorm", "rms_norm_param { axis: -2 eps: 0.1 }", [WIDE]),
    ("GroupNorm", "group_norm_param { group: 3 }", [(2, 21, 2, 3)]),
    ("InstanceNorm", "instance_norm_param { bias_term: false }", [(2, 19, 4)]),
    ("CtcLoss", "", [(5, 2, 3), TEXTS]),
    ("CtcLoss", "ctc_loss_param { blank_label: -1 time_step: 4 }", [(5, 2, 4, 1), TEXTS]),
    ("CTCGreedyDecoder", "", [(5, 2, 3)]),
    ("LabelsequenceAccuracy", "", [(2, 5, 3), TEXTS]),
    ("LabelSpecificAdd", "label_specific_add_param { bias: -0.35 }", [(3, 4), [0, 3, 1]]),
    ("CosinAddm", "", [[[0.3, 0.1], [0.5, -0.95]], [0, 1]]),
    ("AngularMargin", "margin_inner_product_param { type: TRIPLE }", [(3, 4), [0, 3, 1], (3, 9)]),
    ("ArgMax", "", [IMAGE]),
    ("BatchReindex", "", [IMAGE, [1, 0, 1]]),
    ("Filter", "", [IMAGE, [0, 1]]),
    ("Im2col", "convolution_param { kernel_size: 2 dilation: [1, 2] pad: 1 stride: 2 }", [IMAGE]),
    ("Im2col", "convolution_param { kernel_size: 3 axis: 2 }", [IMAGE]),
    ("SPP", "spp_param { pyramid_height: 2 }", [IMAGE]),
    ("SPP", "spp_param { pyramid_height: 1 pool: AVE }", [IMAGE]),
    ("DetectionOutput", "detection_output_param { num_classes: 2 }", [(1, 4), (1, 2), (1, 2, 4)]),
    ("DetectionEvaluate", "detection_evaluate_param { num_classes: 2 }", [(1, 1, 2, 7), OBJECT]),
    ("MultiBoxLoss", "multibox_loss_param { num_classes: 2 }", [(1, 4), (1, 2), [[[0, 0, 1, 1], [1] * 4]], OBJECT]),
    ("ROIAlign", "roi_align_param { pooled_h: 2 pooled_w: 3 }", [IMAGE, REGIONS]),
    ("PSROIPooling", "psroi_pooling_param { spatial_scale: 1 output_dim: 2 group_size: 2 }", [(2, 8, 4, 5), REGIONS]),
    ("BoxAnnotatorOHEM", "box_annotator_ohem_param { roi_per_img: 1 }", [REGIONS, (2,), (2,), (2, 4)]),
]


@pytest.mark.parametrize(("kind", "settings", "bottoms"), ON_KERNELS + ON_NUMPY)
def test_gradients(kind, settings, bottoms):
    check_gradients(kind, settings, bottoms, tops=1 + (kind == "BoxAnnotatorOHEM"))


def test_every_layer_has_a_case():
    folders = "losses", "normalization", "indexing", "resizing", "detection"
    kinds = {name for name, kind in layer_types().items() if kind.__module__.split(".")[2] in folders}
    elsewhere = {"LRN", "Softmax", "CenterLoss"}  # In test_gradients.py and test_faces.py.
    assert kinds - {kind for kind, _, _ in ON_KERNELS + ON_NUMPY} == elsewhere


@pytest.mark.parametrize(("kind", "settings", "bottoms"), ON_KERNELS)
def test_engines_agree(kind, settings, bottoms):
    random = np.random.default_rng(0)
    arrays = {f"x{i}": random.normal(size=x) if isinstance(x, tuple) else np.array(x) for i, x in enumerate(bottoms)}
    text = [source(name, *array.shape) for name, array in arrays.items()]
    seen = []
    for engine in ENGINES:
        net = build(*text, layer(kind, "y", " ".join(arrays), settings), "force_backward: true", engine=engine)
        assert engine == "reference" or not net.engine.lowering.fallbacks
        y = net.forward(**arrays)["y"]
        diffs = net.backward(y=np.random.default_rng(1).normal(size=y.shape)).values()
        seen.append([y, *diffs, *(array for blob in net.parameters.blobs for array in (blob.data, blob.diff))])
    for wanted, got in zip(*seen, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "shapes", "message"),
    [
        ("EuclideanLoss", "", [(2, 3), (3, 2)], "as many samples"),
        ("ContrastiveLoss", "", [(2, 3), (2, 3), (3,)], "2 labels"),
        ("InfogainLoss", "", [(2, 3), (2,)], "source is missing"),
        ("SoftmaxWithLoss", "loss_param { class_weighting: [1, 2] }", [(2, 3), (2,)], "3, one for each class"),
        ("SoftmaxWithLoss", "", [(2, 3), (2,), (3,)], "2 weights"),
        ("BN", "bn_param { frozen: true bn_mode: LEARN }", [IMAGE], "two forks"),
        ("BatchNorm", "batch_norm_param { stats_batch_size: 2 }", [WIDE], "a multiple of 2"),
        ("CtcLoss", "", [(5, 3), (3, 2)], "(steps, samples, classes)"),
        ("CtcLoss", "", [(2, 5, 3), (2, 4)], "a row for each of the 5 samples"),
        ("CtcLoss", "ctc_loss_param { blank_label: 3 }", [(5, 2, 3), (2, 2)], "not one of the 3 classes"),
        ("CtcLoss", "ctc_loss_param { alphabet_size: 4 }", [(5, 2, 3), (2, 2)], "(5, 2, 4)"),
        ("CenterLoss", "center_loss_param { num_output: 2 }", [(2, 3), (3,)], "one label for each 3 values"),
        ("AngularMargin", "", [(2, 3), (2,), (3, 4)], "as many samples"),
        ("ArgMax", "argmax_param { top_k: 4 axis: 1 }", [IMAGE], "3 values to rank"),
        ("Filter", "", [IMAGE, (3,)], "3 samples"),
        ("Permute", "permute_param { order: [1, 1] }", [IMAGE], "no permutation"),
        ("Im2col", "convolution_param { kernel_size: 5 }", [IMAGE], "larger than the padded input"),
        ("SPP", "spp_param { pyramid_height: 4000000000 }", [IMAGE], "too small"),
        ("Interp", "interp_param { height: 2 width: 2 zoom_factor: 2 }", [IMAGE], "exactly one way"),
        ("Upsample", "upsample_param { upsample_h: 5 upsample_w: 5 }", [IMAGE], "only unpooling"),
        ("PriorBox", "prior_box_param { min_size: 5 max_size: 4 }", [IMAGE] * 2, "a larger one"),
        ("PriorBox", "prior_box_param { min_size: 5 step_h: 4 }", [IMAGE] * 2, "both step_h and step_w"),
        ("DetectionOutput", "detection_output_param { num_classes: 3 }", [(1, 4), (1, 2), (1, 2, 4)], "3 values for"),
        ("ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", [IMAGE, (1, 4)], "five values"),
    ],
)
def test_refusals(kind, settings, shapes, message):
    with pytest.raises(DemitasseError, match=rf'(?s)layer "it".*{re.escape(message)}'):
        make(kind, settings, shapes)
