"""Time a training step or a forward pass, in a process of its own so that its memory can be measured.

It reads one JSON object: "task", "net" (as text), "engine", "precision", "tune", "threads" and "seconds". The task is
"train", "infer", or a peer, "onnxruntime" or "openvino", which runs what we export and so has the same weights. It
prints another object, with the best time in "ms" and the peak of memory in "mib".
"""

import json
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...common.errors import DemitasseError
from ...kernels.runtime.team import set_threads
from ...nets.inspect.inputs import fill_inputs
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ...proto.parser import parse
from .workload import best_ms, timing_solver


def peak_mib() -> float:
    try:  # On Linux, ru_maxrss starts from the parent's size.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _training_step(job: dict[str, Any]) -> tuple[Net, Callable[[], object]]:
    spec = parse(job["net"], pb.NetParameter(), "")
    solver = timing_solver(spec, job["engine"], pb.SolverParameter(precision=job["precision"]))
    return solver.net, solver.step


def _forward_pass(job: dict[str, Any]) -> tuple[Net, Callable[[], object]]:
    """Build the net, and a function that runs it from an array to an array."""
    net = Net(job["net"], pb.TEST, keep=[], engine=job["engine"], precision=job["precision"], seed=1)
    for _, *variance_and_count in (layer.blobs for layer in net.layers if layer.type == "BatchNorm"):
        for blob in variance_and_count:
            blob.data[...] = 1
    fill_inputs(net)
    inputs = {name: net.blobs[name].data.copy() for name in net.inputs}
    if job["task"] == "infer":
        return net, lambda: net.forward(None, None, None, **inputs)
    from ...api.onnx import to_onnx

    model = to_onnx(net, net.outputs, free_batch=False).SerializeToString()
    if job["task"] == "openvino":
        import openvino

        core, settings = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": job["threads"]}
        request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
        return net, lambda: request.infer(inputs, share_inputs=True)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    session = onnxruntime.InferenceSession(model, options)
    return net, lambda: session.run(None, inputs)


def main(job: dict[str, Any]) -> None:
    set_threads(job["threads"])
    try:
        net, action = (_training_step if job["task"] == "train" else _forward_pass)(job)
        if job["tune"]:
            net.tune(job["tune"])
        action()  # The first one compiles.
        print(json.dumps({"ms": best_ms(action, runs=3, seconds=job["seconds"]), "mib": peak_mib()}))
    except DemitasseError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(json.load(sys.stdin))
