"""Looking inside the last pass, by repeating it layer by layer on NumPy. The net is left as it is."""

import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import numpy as np

from ...common.errors import DemitasseError, printable
from ...kernels.ir.layout import Array
from ...layers.blob import Blob
from ...layers.normalization.batch_norm import BatchStatistics
from ..graph.steps import Step
from .reference_engine import ReferenceEngine
from .sections import EngineSection, Partition, Section


class TracedArray(NamedTuple):
    """An array that a step read or made: data in a forward pass, and a gradient in a backward one."""

    step: Step
    kind: str
    """Caffe's word: top, bottom or param."""
    name: str
    array: Array


def first_non_finite(partition: Partition, *, backward: bool) -> tuple[Step, str] | None:
    """The first step of the last pass that has an infinity or a NaN, and where. None also if memory is short."""
    with suppress(DemitasseError), closing(trace(partition, partition.all_steps, backward=backward)) as arrays:
        for step, kind, name, array in arrays:
            if not np.isfinite(array).all():
                what = "the gradient of" if backward else "top" if kind == "top" else "the parameter"
                return step, f'{what} "{name}"'
    return None


def print_debug_info(partition: Partition, steps: range, *, backward: bool) -> None:
    """Print the mean magnitude of each array, in the lines that Caffe logs."""
    title, what = ("Backward", "diff") if backward else ("Forward", "data")
    for step, kind, name, array in trace(partition, steps, backward=backward):
        mean = np.abs(array).mean(dtype=np.float64) if array.size else 0
        print(printable(f"    [{title}] Layer {step.node.name}, {kind} blob {name} {what}: {mean:g}"), file=sys.stderr)


def trace(partition: Partition, steps: range, *, backward: bool) -> Generator[TracedArray, None, None]:
    """The arrays that these steps read and made, in the order of the pass."""
    sections = partition.sections_of(steps)
    if not backward:
        yield from _sources(partition, steps)
    for section in reversed(sections) if backward else sections:
        if not isinstance(section, EngineSection):
            yield from _python_layer(section, partition.blobs, backward)
        elif section.engine and (section.has_backward or not backward):
            with section.rewound_clock(), _alone(section):
                yield from _replay(section.reference_copy(), backward)


def _sources(partition: Partition, steps: range) -> Iterator[TracedArray]:
    engines = [section.engine for section in partition.sections if isinstance(section, EngineSection)]
    fed = {value: storage for engine in engines if engine for value, storage in engine.inputs.items()}
    for step in partition.graph.steps[steps.start : steps.stop]:
        for top in filter(partition.graph.source_tops.__contains__, step.tops):
            array = fed[top].read() if top in fed else partition.blobs[top.name].data_mirror.read()
            yield TracedArray(step, "top", top.name, array)


def _replay(engine: ReferenceEngine, backward: bool) -> Iterator[TracedArray]:
    steps, runs = engine.part.steps, engine.part.branches.runs
    for step in steps:
        engine.forward_step(step, counting=False)
        if runs(step) and not backward:
            yield from _parameters(step)
            yield from (TracedArray(step.own, "top", top.name, engine.data(top).read()) for top in step.tops)
    for step in reversed(steps) if backward else ():
        learned, named = engine.gradients(step), step.own
        for bottom in step.bottoms:
            if bottom.has_gradient and runs(step):
                yield TracedArray(named, "bottom", bottom.name, engine.diff(bottom).buffer)
        yield from (TracedArray(named, "param", blob.name, gradient) for blob, gradient in learned)


def _python_layer(section: Section, blobs: Mapping[str, Blob], backward: bool) -> Iterator[TracedArray]:
    """The arrays of a Python layer, from its blobs. The user's code does not run again."""
    (step,) = section.part.steps
    if not section.part.branches.runs(step):
        return
    if not backward:
        yield from _parameters(step)
        yield from (TracedArray(step, "top", top.name, blobs[top.name].data_mirror.read()) for top in step.tops)
    elif section.has_backward:
        bottoms = (blobs[bottom.name] for bottom in step.bottoms if bottom.has_gradient)
        yield from (TracedArray(step, "bottom", blob.name, blob.diff_mirror.read()) for blob in bottoms)
        yield from (TracedArray(step, "param", blob.name, blob.diff_mirror.read()) for blob in step.parameters)


def _parameters(step: Step) -> Iterator[TracedArray]:
    """A step's learned parameters. The pass has changed its statistics, which are at fault only if the top is."""
    blobs = (blob for blob in step.parameters if not blob.statistic)
    return (TracedArray(step.own, "param", blob.name, blob.data_mirror.read()) for blob in blobs)


@contextmanager
def _alone(section: Section) -> Iterator[None]:
    """Stop batch norm from waiting for the sums of other ranks, which take no part in a trace."""
    all_nodes = (step.node for step in section.part.steps)
    nodes = {node: node.sum_over_ranks for node in all_nodes if isinstance(node, BatchStatistics)}
    for node in nodes:
        node.sum_over_ranks = None
    try:
        yield
    finally:
        for node, add_up in nodes.items():
            node.sum_over_ranks = add_up
