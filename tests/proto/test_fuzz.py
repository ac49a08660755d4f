"""Damaged nets, solvers and weights give a result or a DemitasseError. The long form has 60,000 inputs."""

import re
from pathlib import Path

import gxm_files
import numpy as np
import pytest
from fuzzing import LONG, fuzz

from demitasse import TEST, Net
from demitasse.nets.inspect.check import check_net, shapes_in_phases
from demitasse.proto import array_to_blob, parse_net, parse_solver, to_text
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.dialects.bvlc import for_caffe

pytestmark = pytest.mark.usefixtures("in_tmp_path")

COUNT = 7500 if LONG else 150

CAFFE = """input: "x" input_shape { dim: [2, 4, 9, 9] }
layer { name: "y" type: "DummyData" top: "y" dummy_data_param { shape { dim: 2 } } include { phase: TRAIN } }
layer { name: "c" type: "Convolution" bottom: "x" top: "c" param { name: "w" lr_mult: 2 }
        convolution_param { num_output: 4 kernel_size: 3 pad: 1 stride: 2 dilation: 1 group: 2 axis: 1
                            weight_filler { type: "gaussian" std: 0.1 sparse: 2 } } }
layer { name: "u" type: "Deconvolution" bottom: "c" top: "u"
        convolution_param { num_output: 4 kernel_h: 3 kernel_w: 4 stride: 2 } }
layer { name: "o" type: "Crop" bottom: "u" bottom: "x" top: "o" crop_param { axis: 2 offset: 1 } }
layer { name: "e" type: "Eltwise" bottom: "o" bottom: "x" top: "e" eltwise_param { operation: SUM coeff: [1, -1] } }
layer { name: "s" type: "Slice" bottom: "e" top: "a" top: "b" slice_param { axis: 1 slice_point: 1 } }
layer { name: "j" type: "Concat" bottom: "b" bottom: "a" top: "j" concat_param { axis: 1 } }
layer { name: "p" type: "Pooling" bottom: "j" top: "p" pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 } }
layer { name: "r" type: "Reshape" bottom: "p" top: "r" reshape_param { shape { dim: [0, -1, 5] } axis: 0 } }
layer { name: "f" type: "InnerProduct" bottom: "r" top: "f" inner_product_param { num_output: 3 axis: 1 } }
layer { name: "l" type: "SoftmaxWithLoss" bottom: "f" bottom: "y" top: "l" loss_weight: 1 include { phase: TRAIN } }
"""
FORKS = """input: "x" input_dim: [2, 4, 6, 6] input: "rois" input_dim: [3, 5, 1, 1]
layer { name: "a" type: "ShuffleChannel" bottom: "x" top: "a" shuffle_channel_param { group: 2 } }
layer { name: "b" type: "Interp" bottom: "a" top: "b" interp_param { zoom_factor: 2 pad_beg: 0 } }
layer { name: "c" type: "Upsample" bottom: "b" top: "c" upsample_param { scale: 2 } }
layer { name: "d" type: "ROIPooling" bottom: "c" bottom: "rois" top: "d" roi_pooling_param { pooled_h: 2 pooled_w: 3 } }
layer { name: "e" type: "Permute" bottom: "d" top: "e" permute_param { order: [0, 2, 3, 1] } }
layer { name: "f" type: "Tile" bottom: "e" top: "f" tile_param { axis: 1 tiles: 2 } }
layer { name: "g" type: "PNorm" bottom: "f" top: "g" pnorm_param { p: 2 group: 2 } }
layer { name: "h" type: "ExpMean" bottom: "g" top: "h" exp_mean_param { p: 1 first: 0 last: 2 } }
layer { name: "i" type: "ReduceSum" bottom: "h" top: "i" reduce_sum_param { axis: 1 keep_dims: true } }
layer { name: "j" type: "PriorBox" bottom: "a" bottom: "x" top: "j" prior_box_param { min_size: 2 aspect_ratio: 2 } }
layer { name: "k" type: "SPP" bottom: "a" top: "k" spp_param { pyramid_height: 2 } }
layer { name: "l" type: "ArgMax" bottom: "k" top: "l" argmax_param { top_k: 2 axis: 1 } }
layer { name: "m" type: "Embed" bottom: "l" top: "m" embed_param { num_output: 2 input_dim: 20 } }
layer { name: "n" type: "LSTM" bottom: "m" bottom: "l" top: "n" recurrent_param { num_output: 3 } }
"""
INTEL = """engine: "MKLDNN" bn_stats_batch_size: 2
layer { name: "d" type: "Data" top: "x" top: "y" data_param { source: "db" batch_size: 4 shuffle: true }
        transform_param { crop_size: 8 mean_value: [1, 2, 3] random_resize_param { min_size: 9 max_size: 12 } } }
layer { name: "c" type: "Convolution" bottom: "x" top: "c"
        convolution_param { engine: MKL2017 num_output: 2 kernel_size: 3 relu: true negative_slope: 0.1 } }
layer { name: "n" type: "BatchNorm" bottom: "c" top: "c" batch_norm_param { eps: 0.1 filler { value: 0 } } }
layer { name: "s" type: "Scale" bottom: "c" top: "c" scale_param { bias_term: true axis: 1 num_axes: 1 } }
layer { name: "p" type: "Pooling" bottom: "c" top: "p" pooling_param { kernel_size_3d: 2 stride_3d: 2 } }
layer { name: "q" type: "Pooling" bottom: "c" top: "q" pooling_param { kernel_size: 3 stride: 2 ceil_mode: false } }
"""
V1 = """input: "x" input_dim: [1, 2, 5, 5]
layers { name: "c" type: CONVOLUTION bottom: "x" top: "c" blobs_lr: [1, 2] weight_decay: [1, 0] param: "w"
         convolution_param { num_output: 2 kernel_size: 3 } }
layers { name: "n" type: LRN bottom: "c" top: "n" lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL } }
layers { name: "f" type: FLATTEN bottom: "n" top: "f" }
layers { name: "d" type: IMAGE_DATA top: "i" top: "y" image_data_param { source: "s" crop_size: 2 scale: 0.5 } }
"""
V0 = """input: "x" input_dim: [1, 2, 5, 5]
layers { bottom: "x" top: "p" layer { name: "p" type: "padding" pad: 1 } }
layers { bottom: "p" top: "c" layer { name: "c" type: "conv" num_output: 2 kernelsize: 3 group: 1 blobs_lr: 1 } }
layers { bottom: "c" top: "m" layer { name: "m" type: "pool" pool: MAX kernelsize: 2 stride: 2 } }
layers { bottom: "m" top: "f" layer { name: "f" type: "innerproduct" num_output: 3 biasterm: false } }
"""
TRANSFORM = "crop_image: true crop_size: 8 orig_size: [9, 10] channels: 3 mean_values: 1 scale_values: [1, 2, 3]"
LISTS = 'train_list: "a" test_list: "b" train_data_info: "c" test_data_info: "d" num_train_files: 9 numsplits: 2'
GXM_DATA = [
    gxm_files.images(kind, LISTS, f"{TRANSFORM} test_views: 2 scalejittering_min: 9 min_percent_area: 0.5")
    for kind in ("JitterData", "ImageData", "LMDBData")
]
SOLVERS = [
    gxm_files.SOLVER,
    gxm_files.SOLVER.replace("multistep", "poly") + "load_checkpoint: true data_type: BF16",
    f'base_lr: 0.1 lr_policy: "step" stepsize: 3 solver_type: ADAM engine: "MKLDNN" test_iter: 2 net_param {{ {V0} }}',
]


def read_and_check(text):
    spec = parse_net(text)
    spec.state.phase = pb.TRAIN
    check_net(spec)
    parse_net(to_text(for_caffe(spec, shapes_in_phases(spec)).net))


@pytest.mark.parametrize(
    "seeds",
    [[CAFFE], [FORKS], [INTEL], [V0, V1], [gxm_files.NET], GXM_DATA],
    ids=["caffe", "forks", "intel", "old", "gxm", "gxm data"],
)
def test_nets(seeds):
    for seed in seeds:
        read_and_check(seed)
    assert 0 < fuzz(read_and_check, seeds, COUNT) < COUNT


def test_solvers():
    assert 0 < fuzz(parse_solver, SOLVERS, COUNT) < COUNT


def test_weights():
    net = Net(parse_net(re.sub('.*"p.*\n', "", V0).replace('bottom: "m"', 'bottom: "x"')), TEST, engine="reference")
    blobs = [array_to_blob(np.ones((3, 50)))]
    old_blobs = [pb.BlobProto(num=1, channels=1, height=3, width=50, double_data=[1] * 150)]
    messages = [
        pb.NetParameter(name="net", layer=[{"name": "f", "type": "InnerProduct", "blobs": blobs}]),
        pb.NetParameter(layers=[{"name": "f", "type": "INNER_PRODUCT", "blobs": old_blobs}]),
        pb.NetParameter(layers=[{"layer": {"name": "f", "blobs": old_blobs}}]),
    ]

    def load(content):
        Path("weights").write_bytes(content)
        net.copy_from("weights")

    assert 0 < fuzz(load, [message.SerializeToString() for message in messages], COUNT) < COUNT
