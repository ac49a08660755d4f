"""Time a training step of ours, in a process of its own so that its memory can be measured.

It reads one JSON object: "net" (as text), "engine", "precision", "tune", "threads" and "seconds". It prints
another, as torch_step.py does.
"""

import json
import resource
import sys
from pathlib import Path

from ...common.errors import DemitasseError
from ...kernels.runtime.team import set_threads
from ...proto import caffe_pb2 as pb
from ...proto.text import parse
from ...solvers.timing import best_ms, timing_solver


def peak_mib() -> float:
    try:  # On Linux, ru_maxrss starts from the parent's size.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    job = json.load(sys.stdin)
    set_threads(job["threads"])
    spec = parse(job["net"], pb.NetParameter(), "")
    try:
        solver = timing_solver(spec, job["engine"], pb.SolverParameter(precision=job["precision"]))
        if job["tune"]:
            solver.net.tune(job["tune"])
        solver.step()
        print(json.dumps({"ms": best_ms(solver.step, runs=3, seconds=job["seconds"]), "mib": peak_mib()}))
    except DemitasseError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
