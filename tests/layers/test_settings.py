"""Settings, shapes and labels that a layer refuses, and settings that it reports as having no effect."""

import re

import pytest
from layer_checks import make, run

from demitasse import TEST, DemitasseError

IMAGE = (2, 4, 5, 5)


def conv(settings):
    return f"convolution_param {{ num_output: 6 {settings} }}"


@pytest.mark.parametrize(
    ("kind", "settings", "shapes", "message"),
    [
        ("ReLU", "", [IMAGE] * 2, "wrong number of bottoms"),
        ("ReLU", "relu_param { negative_slope: nan }", [IMAGE], "a finite number"),
        ("Dropout", "dropout_param { dropout_ratio: 1 }", [IMAGE], "less than 1"),
        ("Dropout", "dropout_param { dropout_ratio: -0.1 }", [IMAGE], "at least 0"),
        ("Eltwise", "", [IMAGE], "2 or more"),
        ("Eltwise", "", [IMAGE, (2, 4)], '"x1" is (2, 4)'),
        ("Eltwise", "eltwise_param { coeff: 1 }", [IMAGE] * 2, "wrong number of coefficients"),
        ("Eltwise", "eltwise_param { operation: PROD coeff: [1, 2] }", [IMAGE] * 2, "no coefficients"),
        ("Scale", "scale_param { num_axes: 4 }", [IMAGE], "past the last axis"),
        ("Scale", "", [IMAGE, (5,)], "does not fit"),
        ("InnerProduct", "", [IMAGE], "inner_product_param.num_output is missing"),
        ("Convolution", conv(""), [IMAGE], "kernel_size is missing"),
        ("Convolution", conv("kernel_size: 3 stride: 0"), [IMAGE], "stride is out of range"),
        ("Convolution", conv("kernel_size: 3 kernel_h: 3"), [IMAGE], "both given"),
        ("Convolution", conv("kernel_h: 3"), [IMAGE], "must be given together"),
        ("Convolution", conv("kernel_h: 3 kernel_w: 3"), [(2, 4, 5)], "for 2 spatial axes"),
        ("Convolution", conv("kernel_size: [1, 2, 3]"), [IMAGE], "wrong number of values"),
        ("Convolution", conv("kernel_size: 3 group: 4"), [IMAGE], "group must divide"),
        ("Convolution", conv("kernel_size: 3 dilation: 3"), [IMAGE], "larger than the padded input"),
        ("Convolution", conv("kernel_size: 3"), [IMAGE] * 2, "wrong number of tops"),
        ("Pooling", "pooling_param { kernel_size: 2 pad: 2 }", [IMAGE], "smaller than the kernel"),
        ("Pooling", "pooling_param { kernel_size: 7 }", [IMAGE], "larger than the padded input"),
        ("Pooling", "pooling_param { kernel_size: 2 global_pooling: true }", [IMAGE], "takes no kernel"),
        ("Pooling", "pooling_param { kernel_size: 2 pad: 1 pool: STOCHASTIC }", [IMAGE], "takes no pad"),
        ("Pooling", "pooling_param { kernel_size: 2 }", [(2, 4)], "one to three spatial axes"),
        ("Pooling", "pooling_param { kernel_size: 2 ceil_mode: true round_mode: FLOOR }", [IMAGE], "disagree"),
        ("NdPooling", "pooling_param { kernel_shape { dim: [2, 0] } }", [IMAGE], "kernel_shape is out of range"),
        ("NdConvolution", conv("kernel_size: 1 pad_shape { dim: -1 }"), [IMAGE], "at least 0"),
        ("NdConvolution", conv("kernel_size: 1 kernel_shape { dim: 1 }"), [IMAGE], "both given"),
        ("Convolution", conv("kernel_size: 3 pad: 99999 dilation: 99999"), [IMAGE], "far beyond the input"),
        ("Convolution", conv("kernel_size: 3 stride: 5000"), [(2, 4, 5)], "at most 4096"),
        ("Pooling", "pooling_param { kernel_size: 2 stride: 99999 }", [IMAGE], "far beyond the input"),
        ("Deconvolution", conv("kernel_size: 2 pad: 3"), [IMAGE], "pad removes all"),
        ("ConvolutionDepthwise", conv("kernel_size: 1 group: 2"), [IMAGE], "must be the number of channels"),
        ("ShuffleChannel", "shuffle_channel_param { group: 3 }", [IMAGE], "must divide the channels"),
        ("Clip", "clip_param { min: 2 max: 1 }", [IMAGE], "min is above max"),
        ("Clip", "", [IMAGE], "clip_param.min is missing"),
        ("Exp", "exp_param { base: 0 }", [IMAGE], "more than 0, or -1"),
        ("Log", "log_param { base: 1 }", [IMAGE], "no logarithm to base 1"),
        ("PReLU", "", [(3,)], "no channels"),
        ("Bias", "", [IMAGE, (5,)], "the bias does not fit"),
        ("Axpy", "", [(2, 4, 5, 1), IMAGE, IMAGE], "the scale does not fit"),
        ("Axpy", "", [(2, 4), IMAGE, (2, 4)], "shapes differ"),
        ("Flatten", "flatten_param { axis: 2 end_axis: 1 }", [IMAGE], "comes before axis"),
        ("Reshape", "reshape_param { shape { dim: [-1, -1] } }", [IMAGE], "at most one -1"),
        ("Reshape", "reshape_param { shape { dim: [3, -1] } }", [IMAGE], "200 values in all"),
        ("Reshape", "reshape_param { shape { dim: [0, 0] } axis: 3 }", [IMAGE], "no axis to copy"),
        ("Reshape", "reshape_param { axis: 3 num_axes: 2 }", [IMAGE], "not all there"),
        ("Slice", "slice_param { slice_point: 1 }", [IMAGE], "wrong number of slice points"),
        ("Crop", "crop_param { offset: 1 }", [IMAGE, IMAGE], "reaches past the bottom"),
        ("Crop", "crop_param { offset: [0, 0, 0] }", [IMAGE, IMAGE], "wrong number of offsets"),
        ("Crop", "", [IMAGE, (2, 4)], "too few axes"),
        ("Parameter", "parameter_param { shape { dim: 0 } }", [], "the shape is empty"),
        ("LSTM", "", [IMAGE, (2, 4)], "num_output is missing"),
        ("LSTM", "recurrent_param { num_output: 1 }", [IMAGE, (2, 4, 1)], "cont does not fit"),
        ("LSTM", "recurrent_param { num_output: 1 }", [IMAGE, (2, 4), (2, 3)], "static input does not fit"),
        ("LSTM", "recurrent_param { num_output: 1 expose_hidden: true }", [IMAGE, (2, 4)], "and 2 states"),
        ("RNN", "recurrent_param { num_output: 1 }", [IMAGE, (1, 4, 1)], "set expose_hidden"),
        ("GRU", "recurrent_param { num_output: 1 expose_hidden: true direction: 2 }", [IMAGE, (1, 4, 1)], "state does"),
        ("BatchNorm", "batch_norm_param { moving_average_fraction: 2 }", [IMAGE], "at most 1"),
        ("LRN", "lrn_param { local_size: 4 }", [IMAGE], "must be odd"),
        ("Softmax", "softmax_param { axis: 4 }", [IMAGE], "no axis 4"),
        ("SoftmaxWithLoss", "", [(2, 3), (2, 3)], "2 labels"),
        ("Accuracy", "accuracy_param { top_k: 5 }", [(2, 3), (2,)], "3 classes"),
        ("Concat", "", [IMAGE, (2, 4, 5, 6)], "except along axis 1"),
        ("Concat", "concat_param { axis: 1 concat_dim: 1 }", [IMAGE], "both given"),
        ("Input", "input_param { shape { dim: 1 } shape { dim: 2 } }", [], "wrong number of shapes"),
        ("Input", "input_param { shape { dim: 0 } }", [], "empty"),
    ],
)
def test_refusals(kind, settings, shapes, message):
    with pytest.raises(DemitasseError, match=re.escape(message)) as caught:
        make(kind, settings, shapes)
    assert f'layer "it" ({kind})' in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [("", "no equal parts"), ("slice_point: [2, 2]", "empty"), ("slice_point: [1, 4]", "empty")],
)
def test_bad_slices_are_refused(settings, message):
    with pytest.raises(DemitasseError, match=message):
        make("Slice", f"slice_param {{ {settings} }}", [IMAGE], tops=3)


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "Accuracy"])
@pytest.mark.parametrize("label", [3, -1, 1.5, float("nan")])
def test_labels_must_name_a_class(kind, label):
    with pytest.raises(DemitasseError, match=rf'layer "it".*label {label} is not one of the 3 classes'):
        run(kind, "", [[[0, 0, 0], [0, 0, 0]], [0, label]])


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("ReLU", "pooling_param { stride: 2 }", "pooling_param.stride has no effect"),
        ("ReLU", "relu_param { engine: CUDNN }", "CUDNN has no effect"),
        ("LRN", "lrn_param { norm_region: WITHIN_CHANNEL k: 2 }", "k has no effect"),
        ("BatchNorm", "batch_norm_param { use_global_stats: false }", "depend on the batch"),
    ],
)
def test_notices_are_given_once(kind, settings, message, caplog):
    for _ in range(2):
        make(kind, settings, [IMAGE], phase=TEST)
    assert [message in text for text in caplog.messages] == [True]


def test_choices_among_caffes_methods_pass_in_silence(caplog):
    make("Convolution", conv("kernel_size: 1 engine: CAFFE force_nd_im2col: true"), [IMAGE])
    assert not caplog.messages
