"""A small GxM net with every type of computing node, and a solver for it."""

NET = """name: "all"
node { name: "data" type: "DummyData" top: "data" top: "label" propagate_down: false mode: TRAIN
       dummy_data_param { shape { dim: [9, 2, 4, 13, 12] } pad_h: 3 data_filler { type: "rand" } } }
node { name: "conv" type: "Convolution" bottom: "data" top: "c/1" propagate_down: false
       convolution_param { engine: MKL num_output: 6 kernel_size: [3, 1] pad: [1, 0] opad: 3 fusedReLU: true
                           weight_filler { type: "XAVIER" } bias_filler { type: "msra" value: 0.25 } } }
node { name: "conv" type: "FusedConvBN" bottom: "c/1" top: "c2" param { lr_mult: 2 } param { decay_mult: 3 }
       fused_conv_bn_param { num_output: 6 kernel_size: 3 ipad: 1 mpad: 2 relu_fwd: false mmf: 0.5
                             weight_filler { type: "msra" variance_norm: FAN_OUT } } }
node { name: "norm" type: "FusedBatchNorm" bottom: "c2" bottom: "c/1" top: "b"
       fused_bnorm_param { eltwise: true stride: 2 pad: 1 ipad: 1 eps: 0.01 lr_mult: 4 use_global_stats: true } }
node { name: "split" type: "Split" bottom: "b" top: "b1" top: "b2" }
node { name: "max" type: "Pooling" bottom: "b1" top: "max" pooling_param { kernel_size: 3 stride: 2 pad: 1 } }
node { name: "mean" type: "Pooling" bottom: "b2" top: "mean"
       pooling_param { pool: AVE kernel_size: 3 stride: 2 global_pooling: true } }
node { name: "product" type: "Eltwise" bottom: "max" bottom: "mean" top: "product"
       eltwise_param { op: ELPROD coeff: 5 } }
node { name: "lrn" type: "LRN" bottom: "product" top: "lrn" lrn_param { engine: MKL local_size: 3 alpha: 0.5 } }
node { name: "both" type: "Concat" bottom: "lrn" bottom: "mean" top: "both" concat_param { axis: 2 } }
node { name: "drop" type: "Dropout" bottom: "both" top: "drop" dropout_param { dropout_ratio: 0 } }
node { name: "fc" type: "FullyConnected" bottom: "drop" top: "fc"
       fc_param { engine: BLAS num_output: 1000 transpose: true weight_filler { type: "Gaussian" std: 0.1 } } }
node { name: "relu" type: "ReLU" bottom: "fc" top: "scores" relu_param { negative_slope: 0.5 } }
node { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" loss_weight: 0.5 }
node { name: "accuracy" type: "Accuracy" bottom: "scores" bottom: "label" accuracy_param { top_k: 5 } }
"""

SOLVER = """max_epochs: 2
learning_rate: [0.1, 7]
warmup_lr: 0.02
warmup_epochs: 1
momentum: 0.9
weight_decay: 0.001
lr_policy: "multistep"
step_values: 5
gamma: 0.5
max_iter: 100
type: "NESTEROV"
global: true
checkpoint_dir: "./weights"
checkpoint_format: "binary"
"""


def images(kind, settings="", transform="", mode="TRAIN"):
    """A net of one data node that reads images."""
    return f"""node {{ name: "data" type: "{kind}" top: "data" top: "label" mode: {mode}
        data_param {{ train_source: "train" test_source: "test" batch_size: 2 {settings}
                      image_xform_param {{ {transform} }} }} }}
    """
