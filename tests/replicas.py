"""One net trained in several ways, so that runs under mpirun can be compared with runs in one process.

As a script, it trains the ways that its arguments name, and saves what each rank ends with.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from training_files import NET, RECIPE_NET, RECIPES, SOLVER, Recorder

from demitasse import get_solver
from demitasse.cluster import plan
from demitasse.nets.engine import gradient_progress
from demitasse.proto import caffe_pb2 as pb
from demitasse.proto.parser import parse

GLOBAL_BATCH, STEPS = 12, 20
_SHARED = "".join(
    f'layer {{ name: "{name}" type: "Convolution" bottom: "{bottom}" top: "{name}" param {{ name: "shared" }}\n'
    '  convolution_param { num_output: 5 kernel_size: 3 pad: 1 weight_filler { type: "xavier" } } }\n'
    for name, bottom in (("once", "conv"), ("twice", "once"))
)
_SCALE = 'layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }\n'
_NET = NET.replace('layer { name: "drop"', _SCALE + 'layer { name: "drop"').replace(
    'layer { name: "fc" type: "InnerProduct" bottom: "conv"',
    _SHARED + 'layer { name: "fc" type: "InnerProduct" bottom: "twice"',
)
_LARGE_BATCH = "iter_size: 2 clip_gradients: 2 local_lr_auto: true local_gw_ratio: 0.05 warmup_iter: 5"
WAYS = {
    "default": "sync_bn: true",
    "reference engine": "sync_bn: true",
    "without batch norm": "",
    "local batch norm": "",
    "whole update": 'sync_bn: true shard_update: "off"',
    "messages": "sync_bn: true shared_memory: false",
    "no overlap": "sync_bn: true layer_wise_reduce: false",
    "sharded messages": 'sync_bn: true shared_memory: false shard_update: "on"',
    "large batch": f"sync_bn: true {_LARGE_BATCH}",
    "large batch, messages": f"sync_bn: true shared_memory: false {_LARGE_BATCH}",
    "sharded Adam": 'sync_bn: true type: "AdamW" delta: 0.01 shard_update: "on" clip_gradients: 2',
    "whole test": "sync_bn: true",
    "recipes": f'sync_bn: true shard_update: "on" {RECIPES}',
    "recipes, local batch norm": RECIPES,
    "bf16": 'sync_bn: true shared_memory: false compress: "bf16"',
    "sharded bf16": 'sync_bn: true compress: "bf16" shard_update: "on"',
}
INEXACT = {"local batch norm", "bf16", "sharded bf16"}


def train(way, ranks):
    """The weights, statistics, gradients, history and reports after STEPS updates."""
    net = (RECIPE_NET if "recipes" in way else _NET).replace("batch_size: 4", f"batch_size: {GLOBAL_BATCH // ranks}")
    if way == "without batch norm":
        net = net.replace('"BatchNorm"', '"TanH"')
    fields = SOLVER | {"base_lr": 0.01, "weight_decay": 0.001, "display": 10, "test_interval": 10, "test_iter": 3}
    if way == "whole test":  # The last batch is smaller, and on some ranks empty.
        net = net.replace('"test-labels.idx" batch_size: 3', '"test-labels.idx" batch_size: 5')
        del fields["test_iter"]
    text = "".join(f"{name}: {value}\n" for name, value in fields.items() if name != "net")
    text += f'net_param {{ {net} }} snapshot_prefix: "{ranks}/{way}" snapshot_diff: true {WAYS[way]}'
    engine = "reference" if way == "reference engine" else "kernels"
    solver = get_solver(parse(text, pb.SolverParameter(), ""), keep=[], engine=engine)
    solver.listener = Recorder()
    solver.step(STEPS)
    blobs = [blob for group in solver.net.params.values() for blob in group]
    weights, statistics = ([blob.data.copy() for blob in blobs if blob.statistic == kind] for kind in (False, True))
    state = pb.SolverState.FromString(solver.snapshot().read_bytes())
    return {
        "weights": weights,
        "statistics": statistics or weights,
        "gradients": [blob.diff.copy() for blob in blobs],
        "history": [np.array(blob.data) for blob in (*state.history, *state.average)],
        "reports": [
            np.array([report.loss, *report.outputs.values()], np.float64) for report in solver.listener.reports
        ],
    }


def load(ranks):
    return [pickle.loads(Path(f"rank-{rank}.pickle").read_bytes()) for rank in range(ranks)]


def error(result, expected):
    """The largest difference of any kind of result, as a share of that kind's largest value."""
    pairs = (
        [np.concatenate([array.ravel() for array in each[kind]]) for each in (result, expected)] for kind in result
    )
    return max(np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs)


def check(results, way, expected):
    """Replicas are identical, and differ from one process by rounding: that of float32, or bfloat16's 2**-9."""
    assert all(pickle.dumps(each[way]) == pickle.dumps(results[0][way]) for each in results)
    assert error(results[0][way], expected) < (1e-2 if way in INEXACT else 1e-5)


if __name__ == "__main__":
    from demitasse.cluster import join

    # A tiny job then has what a large one has: many buckets that leave during the pass, and groups in stages.
    plan.BUCKET_BYTES, plan.MOST_MEMBERS, gradient_progress._BYTES_BETWEEN_CALLS = 4096, 2, 0
    world = join()
    Path(f"rank-{world.rank}.pickle").write_bytes(pickle.dumps({way: train(way, world.ranks) for way in sys.argv[1:]}))
