"""Timing demitasse beside PyTorch or ONNX Runtime, each time in a fresh process."""

import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...common.errors import DemitasseError, os_errors
from ...nets.inspect.inputs import label_classes, with_inputs_for_data
from ...nets.net import Net
from ...proto import caffe_pb2 as pb
from ...proto import to_text
from ...solvers.config.validation import default_type
from .torch_model import OPTIMIZERS, TorchModel

# With these, glibc keeps freed tensors rather than faulting their pages in again each step, which PyTorch needs to be
# at its fastest.
_KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
# Hints for the BLAS of our environment, which must not slow down either side.
_BLAS_HINTS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_captured = partial(subprocess.run, capture_output=True, text=True, errors="replace", check=False)
INFERENCE_PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
"""By their modules."""


@dataclass(frozen=True)
class BenchmarkNet:
    """A net to be timed: as text for demitasse, and as a model for PyTorch."""

    name: str
    batch_size: int
    text: str
    model: TorchModel

    @staticmethod
    def of(name: str, spec: pb.NetParameter) -> "BenchmarkNet":
        net = Net(spec, pb.TRAIN, level=spec.state.level, keep=[], seed=0)
        net.close()
        if not any(step.learning for step in net.graph.steps):
            fix = "add a loss layer, or time its forward pass with: demitasse time --phase test"
            raise DemitasseError("the net has nothing to train: no loss depends on a weight", at=spec, fix=fix)
        if default_type(spec) not in OPTIMIZERS:
            cause, expected = "the PyTorch side has no match for this solver", ", ".join(OPTIMIZERS)
            raise DemitasseError(cause, at=spec, field="default_solver", expected=f"one of {expected}")
        batch = next((blob.shape[0] for blob in net.blobs.values() if blob.shape), 1)
        with closing(Net(spec := with_inputs_for_data(spec, net), pb.TRAIN, level=spec.state.level, keep=[])) as net:
            return BenchmarkNet(
                name, batch, to_text(spec), TorchModel(net.graph, label_classes(net), spec.default_solver)
            )


@dataclass(frozen=True)
class Comparison:
    """The settings of a benchmark, and the runs of each side."""

    torch_python: str
    modes: tuple[str, ...]
    engine: str
    threads: int
    rounds: int
    seconds: float
    precision: str = "fp32"
    tune: float = 0

    def torch_version(self) -> str:
        fix = "pip install torch, here or in another environment; then name that one's Python with --torch-python"
        command = [self.torch_python, "-c", "import torch; print(torch.__version__)"]
        with os_errors("cannot run this Python", at=self.torch_python, fix=fix):
            done = _captured(command)
        if done.returncode or not done.stdout.strip():
            found = done.stderr.strip().rpartition("\n")[2]
            raise DemitasseError("this Python cannot import PyTorch", at=self.torch_python, found=found, fix=fix)
        return done.stdout.split()[-1]

    def measure(self, case: BenchmarkNet) -> dict[str, Any]:
        """Each side's best step and least memory. The runs alternate, so that both meet the same disturbances."""
        variants = {"": self}  # By the prefix of their figures.
        variants |= {"fp32_": replace(self, precision="fp32")} if self.precision != "fp32" else {}
        variants |= {"untuned_": replace(self, tune=0)} if self.tune else {}
        ours: dict[str, list[dict[str, Any]]] = {prefix: [] for prefix in variants}
        theirs = [self._theirs(case, "nhwc", {})]  # The plain allocator needs the least memory.
        for _ in range(self.rounds):
            for prefix, variant in variants.items():
                ours[prefix].append(variant._ours(case.name, case.text, "train"))
            theirs += [self._theirs(case, mode, _KEEP_HEAP) for mode in self.modes]
        least = {prefix + key: min(run[key] for run in runs) for prefix, runs in ours.items() for key in ("ms", "mib")}
        ms, best = least["ms"], min(theirs, key=lambda run: run["ms"])
        result = {
            "net": case.name,
            "batch_size": case.batch_size,
            "gflop": case.model.flops / 1e9,
            **least,
            "torch_ms": best["ms"],
            "torch_mode": best["mode"],
            "speedup": best["ms"] / ms,
            "torch_mib": min(run["mib"] for run in theirs),
        }
        if "fp32_ms" in least:
            result["torch_fp32_ms"] = min(run["ms"] for run in theirs if "bf16" not in run["mode"])
            result["fp32_speedup"] = result["torch_fp32_ms"] / least["fp32_ms"]
        if compiled := [run["ms"] for run in theirs if "compile" in run["mode"]]:
            result["over_eager"] = min(run["ms"] for run in theirs if "compile" not in run["mode"]) / ms
            result["over_compiled"] = min(compiled) / ms
        return result

    def measure_inference(self, name: str, spec: pb.NetParameter) -> dict[str, Any]:
        """The best forward pass of a deploy net: ours, and each installed peer's."""
        peers = [peer for peer in INFERENCE_PEERS if find_spec(peer)]
        text, sides = to_text(spec), {"infer": self} | dict.fromkeys(peers, replace(self, tune=0))
        rounds = [[side._ours(name, text, task)["ms"] for task, side in sides.items()] for _ in range(self.rounds)]
        ms, *theirs = map(min, zip(*rounds, strict=True))
        result = {"net": name, "batch_size": spec.layer[0].input_param.shape[0].dim[0], "ms": ms}
        return (
            result
            | {f"{peer}_ms": each for peer, each in zip(peers, theirs, strict=True)}
            | {"speedup": min(theirs) / ms}
        )

    def distributed(self, case: BenchmarkNet, mode: str, group: dict[str, Any], steps: int) -> float:
        """The median milliseconds of so many steps, as one rank of PyTorch's DistributedDataParallel on this host."""
        settings = _KEEP_HEAP | {"GLOO_SOCKET_IFNAME": "lo"}
        return float(self._theirs(case, mode, settings, group=group, steps=steps)["median_ms"])

    def _ours(self, name: str, text: str, task: str) -> dict[str, Any]:
        job = {"task": task, "net": text, "engine": self.engine, "precision": self.precision, "tune": self.tune}
        whose = f"{INFERENCE_PEERS[task]}'s" if task in INFERENCE_PEERS else "our"
        return self._run(f"{whose} run of {name}", [sys.executable, "-m", f"{__package__}.worker"], job, {})

    def _theirs(self, case: BenchmarkNet, mode: str, settings: dict[str, str], **more: Any) -> dict[str, Any]:
        command = [self.torch_python, str(Path(__file__).with_name("torch_worker.py"))]
        job = {"model": case.model.to_json(), "mode": mode, **more}
        return {"mode": mode, **self._run(f"PyTorch's run of {case.name} ({mode})", command, job, settings)}

    def _run(self, what: str, command: list[str], job: dict[str, Any], settings: dict[str, str]) -> dict[str, Any]:
        environment = {name: value for name, value in os.environ.items() if name not in _BLAS_HINTS} | settings
        text = json.dumps({**job, "threads": self.threads, "seconds": self.seconds})
        done = _captured(command, input=text, env=environment)
        if done.returncode:
            last_words = "".join(f"\n  | {line}" for line in done.stderr.splitlines()[-8:])
            fix = "if it ran out of memory, try a smaller --batch-size" if done.returncode < 0 else None
            raise DemitasseError(f"{what} ended with status {done.returncode}{last_words}", fix=fix)
        return dict(json.loads(done.stdout.splitlines()[-1]))
