"""Made-up data, batch sizes and the length of an epoch."""

import numpy as np
import pytest

from demitasse import TRAIN, Net
from demitasse.nets.inspect.inputs import epoch_batches, fill_inputs, set_batch_size, with_made_up_data
from demitasse.proto import parse_net


def layer(kind, bottoms, tops, settings=""):
    ports = [f'bottom: "{name}"' for name in bottoms.split()] + [f'top: "{name}"' for name in tops.split()]
    return f'layer {{ name: "{kind} {tops}" type: "{kind}" {" ".join(ports)} {settings} }}'


def training(text):
    return parse_net("state { phase: TRAIN }" + text)


def filled(text, **shapes):
    source = layer("Python", "", " ".join(shapes), 'python_param { module: "absent" layer: "Reader" }')
    net = Net(with_made_up_data(training(source + text), shapes), TRAIN, engine="reference")
    fill_inputs(net)
    assert np.isfinite(net.run_forward())
    return net.blobs["y"].data


@pytest.mark.parametrize(
    ("text", "shapes", "bound"),
    [
        (layer("SoftmaxWithLoss", "x y", "loss"), {"x": (2, 3, 50), "y": (2, 1, 50)}, 3),
        (layer("HingeLoss", "x y", "loss"), {"x": (99, 2, 2), "y": (99,)}, 4),
        (layer("MultinomialLogisticLoss", "x y", "loss"), {"x": (99, 3), "y": (99,)}, 3),
        (layer("InfogainLoss", "x y h", "loss"), {"x": (99, 3), "y": (99,), "h": (3, 3)}, 3),
        (layer("SigmoidCrossEntropyLoss", "x y", "loss"), {"x": (9, 9), "y": (9, 9)}, 2),
        (layer("ContrastiveLoss", "a b y", "loss"), {"a": (50, 2), "b": (50, 2), "y": (50,)}, 2),
        (layer("Embed", "y", "z", "embed_param { input_dim: 5 num_output: 2 }"), {"y": (99,)}, 5),
        (layer("BatchReindex", "x y", "z"), {"x": (4, 2), "y": (99,)}, 4),
        (layer("LSTM", "x y", "z", "recurrent_param { num_output: 2 }"), {"x": (3, 20, 2), "y": (3, 20)}, 2),
        (
            layer("Slice", "y", "p q")
            + layer("Flatten", "p", "flat")
            + layer("Accuracy", "a flat", "hits")
            + layer("SoftmaxWithLoss", "b q", "loss"),
            {"a": (50, 3), "b": (50, 9), "y": (50, 2)},
            3,
        ),
    ],
)
def test_labels_and_indices_fill_their_range(text, shapes, bound):
    assert set(filled(text, **shapes).flat) == set(range(bound))


def test_boxes_lie_in_the_image():
    pooling = layer("ROIPooling", "x y", "z", "roi_pooling_param { pooled_h: 1 pooled_w: 1 spatial_scale: 0.5 }")
    boxes = filled(pooling, x=(2, 1, 2, 3), y=(99, 5))
    assert (boxes.min(), boxes.max(axis=0)[[0, 3, 4]].tolist()) == (0, [1, 5, 3])
    assert (boxes[:, 1:3] <= boxes[:, 3:]).all()


def test_data_layers_need_no_data_where_their_settings_tell_the_shapes():
    settings = 'data_param { source: "absent" batch_size: 2 } transform_param { crop_size: 4 mean_file: "absent" }'
    spec = training(layer("Data", "", "x y", settings + "feed_param { epoch_size: 9 }"))
    net = Net(with_made_up_data(spec), TRAIN)
    assert {name: net.blobs[name].shape for name in net.inputs} == {"x": (2, 3, 4, 4), "y": (2,)}
    assert (epoch_batches(spec), epoch_batches(spec, ranks=2)) == (5, 3)


def test_dummy_data_takes_a_batch_size_and_has_no_epochs():
    spec = training(layer("DummyData", "", "x y", "dummy_data_param { shape { dim: [8, 8] } shape { dim: 3 } }"))
    set_batch_size(spec, 2)
    assert [blob.shape for blob in Net(spec, TRAIN).blobs.values()] == [(2, 8), (3,)]
    assert epoch_batches(spec) is None
