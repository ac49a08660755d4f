"""Time a forward pass, ours or ONNX Runtime's, from an array to an array. Each runs in a process of its own.

It reads one JSON object: "net" (as text), "peer", "engine", "precision", "tune", "threads" and "seconds". It prints
another, with the best pass in "ms". Both sides get the same weights, since the peer runs what we export.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from ...common.errors import DemitasseError
from ...kernels.ir.layout import Array
from ...kernels.runtime.team import set_threads
from ...nets.inspect.inputs import fill_inputs
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ...solvers.timing import best_ms


def _peer(net: Net, inputs: dict[str, Array], threads: int) -> Callable[[], object]:
    import onnxruntime

    from ...api.onnx.exporter.model import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(to_onnx(net, net.outputs, free_batch=False).SerializeToString(), options)
    return lambda: session.run(None, inputs)


def _time(job: dict[str, Any]) -> float:
    set_threads(job["threads"])
    net = Net(job["net"], pb.TEST, keep=[], engine=job["engine"], precision=job["precision"], seed=1)
    for _, *variance_and_count in (layer.blobs for layer in net.layers if layer.type == "BatchNorm"):
        for blob in variance_and_count:
            blob.data[...] = 1
    fill_inputs(net)
    inputs = {name: net.blobs[name].data.copy() for name in net.inputs}
    if job["tune"]:
        net.tune(job["tune"])
    forward = _peer(net, inputs, job["threads"]) if job["peer"] else lambda: net.forward(None, None, None, **inputs)
    forward()
    return best_ms(forward, runs=3, seconds=job["seconds"])


if __name__ == "__main__":
    try:
        print(json.dumps({"ms": _time(json.load(sys.stdin))}))
    except DemitasseError as error:
        sys.exit(str(error))
