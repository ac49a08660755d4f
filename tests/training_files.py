"""Small nets, data and solvers in the working directory."""

import threading
from pathlib import Path

import numpy as np
from data_files import write_idx

from demitasse import get_solver
from demitasse.solvers import Listener

# All that has state: shuffling, crops, mirroring, Dropout and BatchNorm.
NET = """name: "tiny"
layer { name: "data" type: "IdxData" top: "data" top: "label" include { phase: TRAIN }
  transform_param { scale: 0.01 crop_size: 5 mirror: true }
  idx_data_param { images: "train.idx" labels: "train-labels.idx" batch_size: 4 shuffle: true } }
layer { name: "data" type: "IdxData" top: "data" top: "label" include { phase: TEST }
  transform_param { scale: 0.01 crop_size: 5 }
  idx_data_param { images: "test.idx" labels: "test-labels.idx" batch_size: 3 } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 5 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.2 } }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc"
  inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
layer { name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" include { phase: TEST } }
"""
RECIPE_NET = (
    NET.replace("mirror: true", "mirror: true random_erasing {} mix { mixup: 0.5 cutmix: 1 }")
    .replace(
        'layer { name: "fc" type: "InnerProduct" bottom: "conv"',
        """layer { name: "branch" type: "Convolution" bottom: "conv" top: "branch"
  convolution_param { num_output: 5 kernel_size: 1 weight_filler { type: "xavier" } } }
layer { name: "sum" type: "Eltwise" bottom: "conv" bottom: "branch" top: "sum" }
layer { name: "fc" type: "InnerProduct" bottom: "sum\"""",
    )
    .replace('top: "loss"', 'top: "loss" loss_param { label_smoothing: 0.1 focal_gamma: 1 }')
)
RECIPES = "average_decay: 0.6 average_batches: 3 stochastic_depth: 0.3 first_lr_mult: 0.5 train_accuracy: true"
SOLVER = {
    "net": '"net.prototxt"',
    "base_lr": 0.05,
    "momentum": 0.9,
    "lr_policy": '"fixed"',
    "random_seed": 7,
    "solver_mode": "CPU",
}


def write_project(folder="."):
    """net.prototxt, with 22 training and 12 test images."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    for name, count in (("train", 22), ("test", 12)):
        labels = np.arange(count) % 3
        noise = np.arange(count * 36).reshape(count, 6, 6) ** 2 % 61
        write_idx(folder / f"{name}.idx", np.uint8(noise + 80 * labels[:, None, None]))
        write_idx(folder / f"{name}-labels.idx", np.uint8(labels))
    (folder / "net.prototxt").write_text(NET)


def write_choices(choices):
    """net.prototxt, with a branch that each batch of one sample takes or skips as its label says."""
    write_idx("x.idx", np.uint8(np.arange(len(choices) * 4).reshape(-1, 2, 2) ** 2 % 7))
    write_idx("choices.idx", np.uint8(choices))
    Path("net.prototxt").write_text("""
layer { name: "data" type: "IdxData" top: "x" top: "mask"
  idx_data_param { images: "x.idx" labels: "choices.idx" batch_size: 1 } }
layer { name: "fork" type: "SelectOutput" bottom: "x" bottom: "mask" top: "skip" top: "run" }
layer { name: "norm" type: "BatchNorm" bottom: "run" top: "normal" }
layer { name: "inner" type: "Scale" bottom: "normal" top: "out" scale_param { bias_term: true } }
layer { name: "join" type: "SelectInput" bottom: "skip" bottom: "out" bottom: "mask" top: "y" }
layer { name: "outer" type: "InnerProduct" bottom: "y" top: "z" loss_weight: 1
  inner_product_param { num_output: 2 weight_filler { type: "xavier" } } }
""")


def write_steep_net(zero_at):
    """net.prototxt, where the sample `zero_at` has a finite loss, but the layer "log" makes its gradient infinite."""
    write_idx("x.idx", np.uint8(np.arange(8) != zero_at).reshape(8, 1, 1))
    write_idx("y.idx", np.zeros(8, np.uint8))
    Path("net.prototxt").write_text("""
layer { name: "data" type: "IdxData" top: "x" top: "label"
  idx_data_param { images: "x.idx" labels: "y.idx" batch_size: 1 } }
layer { name: "quiet" type: "Silence" bottom: "label" }
layer { name: "first" type: "Scale" bottom: "x" top: "a" }
layer { name: "log" type: "Log" bottom: "a" top: "b" log_param { shift: 1e-35 } }
layer { name: "last" type: "Scale" bottom: "b" top: "c" loss_weight: 1e6 }
""")


def write_solver(text="", path="solver.prototxt", **changes):
    """`text` comes first, so that its lines count from 1. A change to None leaves a field out."""
    fields = [f"{name}: {value}" for name, value in (SOLVER | changes).items() if value is not None]
    Path(path).write_text("\n".join([text, *fields]))
    return path


def solver_for(text="", **changes):
    solver = get_solver(write_solver(text, **changes))
    solver.listener = Recorder()
    return solver


def wait_for_snapshots():
    """Let the threads that write snapshots end."""
    for thread in threading.enumerate():
        if thread.name.startswith("snapshot"):
            thread.join()


def weights_of(net):
    return {f"{name}/{i}": blob.data.tobytes() for name, blobs in net.params.items() for i, blob in enumerate(blobs)}


class Recorder(Listener):
    background_snapshots = True

    def __init__(self):
        self.losses, self.reports, self.snapshots = [], [], []

    def on_step(self, iteration, loss):
        self.losses.append(loss)

    def on_report(self, report):
        self.reports.append(report)

    def on_snapshot(self, state):
        self.snapshots.append(str(state))

    def summary(self):
        return [(report.iter, report.phase, report.loss) for report in self.reports]
