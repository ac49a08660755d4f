"""Which layers share a kernel, found by planning a forward pass. Nothing is compiled, and no memory is touched."""

from collections.abc import Iterable

from ...kernels.codegen.kernel import Call, Machine
from ...kernels.codegen.target import current
from ...kernels.ir.layout import Dims, aligned_zeros
from ...kernels.ir.tensor import Tensor
from ...kernels.plan.elementwise import ElementwiseKernel
from ...kernels.runtime.team import thread_count
from ...layers.sources import SourceLayer
from ..engine.base import Subgraph
from ..engine.lowering import Lowering
from ..graph.branching import find_branches
from ..graph.steps import Graph, Step


def fused_groups(graph: Graph) -> list[list[Step]]:
    """The steps of a checked graph after rewriting, as the commands run it, grouped by kernel.

    A step that has a part in several goes with its own kernel, or else with the first.
    """
    sources = [step for step in graph.steps if isinstance(step.node, SourceLayer)]
    computing = [step for step in graph.steps if not isinstance(step.node, SourceLayer)]
    part = Subgraph.of(computing, (), find_branches(graph)).rewritten()
    for blob in part.parameters:
        blob.values = aligned_zeros(blob.size)
    lowering = Lowering(part, Machine(current(), thread_count()))
    inputs = {value: Tensor(Dims.of(value.shape), value.dtype.numpy, plain=True) for value in part.inputs}
    lowering.forward(inputs, folding=not any(step.node.training for step in computing))

    calls = {
        op: [*owners] for op, owners in lowering.p.owners.items() if isinstance(op, Call) and _makes_a_top(op, owners)
    }
    homes: dict[object, Call] = {}
    for call, (starter, *_) in calls.items():
        if not isinstance(call.kernel, ElementwiseKernel):
            homes.setdefault(starter, call)
    for call, owners in calls.items():
        homes |= {step: call for step in owners if step not in homes}
    groups: dict[object, list[Step]] = {}
    makers = {top: step for step in part.steps for top in step.tops}
    for step in sources + part.steps:
        host = lowering.folded.get(step, step)
        if step.node.type == "Split":  # It computes nothing, and may well stand in the middle of a kernel.
            host = makers.get(step.bottoms[0], step)
        groups.setdefault(homes.get(host, host), []).append(step)
    return list(groups.values())


def _makes_a_top(call: Call, owners: Iterable[object]) -> bool:
    """Whether a call computes a layer's top, as opposed to preparing weights or finishing sums."""
    return any(Dims.of(top.shape) == call.kernel.dims for step in owners if isinstance(step, Step) for top in step.tops)
