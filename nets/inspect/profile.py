"""Where a net's time goes, layer by layer."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...kernels.codegen.kernel import Call
from ...kernels.plan.builder import HostCall
from ...kernels.plan.program import Pass
from ...kernels.runtime.loop import Loop
from ...layers.sources import SourceLayer
from ...proto import caffe_pb2 as pb
from ..engine.kernel_engine import KernelEngine
from ..engine.reference_engine import ReferenceEngine
from ..engine.sections import EngineSection, Section
from ..graph.steps import Step
from ..net import Net


@dataclass
class CallTime:
    """One kernel or loop, with the multiplications and additions that it really does and the bytes that it touches."""

    title: str
    backward: bool
    ms: float
    operations: int
    nbytes: int
    speed: float
    """The greatest rate of the units that multiply for it, over that of float32's multiply-add."""


@dataclass
class LayerTime:
    """A layer's times. A fused call counts for the layer that started it; operations are direct convolution's."""

    name: str
    type: str
    fallback: bool
    forward_flops: int
    backward_flops: int
    forward_ms: float = 0.0
    backward_ms: float = 0.0
    forward_kernels: list[str] = field(default_factory=list)
    backward_kernels: list[str] = field(default_factory=list)
    calls: list[CallTime] = field(default_factory=list)

    def kernels(self, backward: bool) -> list[str]:
        return self.backward_kernels if backward else self.forward_kernels

    def mention(self, kernel: str, backward: bool) -> None:
        if kernel not in self.kernels(backward):
            self.kernels(backward).append(kernel)


class _TimedCall(NamedTuple):
    run: Callable[[], None]
    backward: bool
    title: str
    steps: list[Step]
    call: Call | Loop | None = None


def profile(net: Net, repeats: int) -> list[LayerTime]:
    """Time each call by the best of so many passes. A TEST net runs only forward."""
    net.run_forward()
    if net.phase == pb.TRAIN:
        net.run_backward(accumulate=False)
    steps = [step for step in net.graph.steps if not isinstance(step.node, SourceLayer)]
    parts: list[_TimedCall] = []
    fallbacks: set[Step] = set()
    folded: dict[Step, Step] = {}
    for section in net.partition.sections:
        engine = section.load(force_compile=True) if isinstance(section, EngineSection) else None
        if isinstance(engine, KernelEngine):
            parts += _calls(engine)
            fallbacks.update(step.own for step in engine.lowering.fallbacks)
            folded |= {step.own: into.own for step, into in engine.lowering.folded.items()}
        elif isinstance(engine, ReferenceEngine):
            parts += _definitions(engine)
            fallbacks.update(section.part.steps)
        else:
            parts += _python_layer(section)
    parts.sort(key=lambda part: part.backward)
    parts = [part for part in parts if net.phase == pb.TRAIN or not part.backward]
    best = [math.inf] * len(parts)
    for _ in range(repeats + 1):  # the first binds the calls
        for index, part in enumerate(parts):
            start = time.perf_counter()
            part.run()
            best[index] = min(best[index], (time.perf_counter() - start) * 1e3)

    times = {step: LayerTime(step.node.name, step.node.type, step in fallbacks, *_operations(step)) for step in steps}
    for (_, backward, title, (first, *fused), call), ms in zip(parts, best, strict=True):
        if call and net.branches.runs(first):
            operations = call.kernel.operations if isinstance(call, Call) else call.operations
            speed = max(each.kernel.speed for each in ([call] if isinstance(call, Call) else call.calls))
            times[first].calls.append(CallTime(title, backward, ms, operations, call.traffic, speed))
        times[first].forward_ms += 0 if backward else ms
        times[first].backward_ms += ms if backward else 0
        times[first].mention(" + ".join([title, *(step.node.name for step in fused)]), backward)
        for step in fused:
            times[step].mention(f"in {first.node.name}", backward)
    for step, layer in times.items():
        if not layer.forward_kernels:
            layer.forward_kernels = [f"folded into {folded[step].node.name}" if step in folded else "no copy"]
    return list(times.values())


def _operations(step: Step) -> tuple[int, int]:
    """A step's forward and backward operations. Each pass costs the same, and only wanted gradients count."""
    each, count = [step.node.operations(top.shape) for top in step.tops], len(step.bottoms)
    for_data = sum(flops for flops, wanted in zip(each, step.wanted[:count], strict=False) if wanted)
    return sum(each), for_data + sum(each) * any(step.wanted[count : count + 1])


def _calls(engine: KernelEngine) -> Iterator[_TimedCall]:
    program, order = engine.program, {step: index for index, step in enumerate(engine.part.steps)}
    for whole in (program.forward, program.backward):
        for op in whole.ops:
            first, *fused = (step for step in program.owners[op] if isinstance(step, Step))
            steps = dict.fromkeys(step.own for step in [first, *sorted(fused, key=order.__getitem__)])
            call = None if isinstance(op, HostCall) else op
            title = op.kernel.title if isinstance(op, Call) else op.title
            alone = Pass([op], whole.machine, whole.conditions)
            yield _TimedCall(alone, whole is program.backward, title, [*steps], call)


def _definitions(engine: ReferenceEngine) -> Iterator[_TimedCall]:
    steps = engine.part.steps
    yield from (_TimedCall(partial(engine.forward_step, step), False, "NumPy", [step.own]) for step in steps)
    yield from (_TimedCall(partial(engine.backward_step, step), True, "NumPy", [step.own]) for step in reversed(steps))


def _python_layer(section: Section) -> Iterator[_TimedCall]:
    yield _TimedCall(section.forward, False, "Python", section.part.steps)
    if section.has_backward:
        yield _TimedCall(partial(section.backward, True, None), True, "Python", section.part.steps)
