"""Which gradients a backward pass computes, by Caffe's rules."""

from collections.abc import Collection
from itertools import compress

from .parameter_blob import ParameterBlob
from .steps import Graph, Step, Value


def choose_gradients(graph: Graph, *, force: bool) -> None:
    """Set `wanted` of each step and `has_gradient` of each value.

    A gradient is computed if it lies between a loss and something that learns. `force` asks for all that exist,
    whatever `propagate_down` and `lr_mult` say, and whether or not there is a loss.
    """
    learning: set[Value] = set()
    for step in graph.steps:
        step.wanted = _bottoms_wanted(step, learning, force) + _parameters_wanted(step, force)
        if any(step.wanted) or not learning.isdisjoint(step.bottoms):
            learning.update(_differentiable_tops(step))

    ends, under_loss = graph.ends, set(graph.losses)
    for step in reversed(graph.steps):
        tops = _differentiable_tops(step)
        if counts := not under_loss.isdisjoint(step.tops):
            under_loss.update(step.bottoms)
        if not ((counts or force) and any(top.has_gradient or top in ends for top in tops)):
            step.wanted = [False] * len(step.wanted)
        for top in ends.keys() & tops:
            top.has_gradient = any(step.wanted)
        for bottom, wanted in zip(step.bottoms, step.wanted, strict=False):
            bottom.has_gradient = wanted


def choose_gradients_between(
    graph: Graph, starts: Collection[Value | ParameterBlob], ends: Collection[Value]
) -> dict[Value, frozenset[Value | ParameterBlob]]:
    """Choose just the gradients that lead from `ends` to the inputs and parameters in `starts`, as autograd would.

    Returns which of those each end depends on.
    """
    reached = {start: frozenset([start]) for start in starts}
    for step in graph.steps:
        asked = step.node.spec.propagate_down or [True] * len(step.bottoms)
        open_ports = [port.differentiable and flag for port, flag in zip(step.node.bottom_ports, asked, strict=True)]
        open_ports += [not parameter.statistic for parameter in step.declared]
        inputs: list[Value | ParameterBlob] = [*step.bottoms, *step.parameters]
        step.wanted = [is_open and each in reached for each, is_open in zip(inputs, open_ports, strict=True)]
        if found := frozenset().union(*(reached[each] for each in compress(inputs, step.wanted))):
            reached |= dict.fromkeys(_differentiable_tops(step), found)
    for end in ends:
        end.has_gradient = end in reached
    for step in reversed(graph.steps):
        runs = any(top.has_gradient for top in step.tops)
        step.wanted = [runs and wanted for wanted in step.wanted]
        for bottom, wanted in zip(step.bottoms, step.wanted, strict=False):
            bottom.has_gradient = wanted
    return {end: reached[end] for end in ends if end in reached}


def withheld_gradients(graph: Graph) -> list[str]:
    """The blobs whose diffs no backward pass touches, though `force` would make it."""
    ends, reached = graph.ends, set[Value]()
    for step in reversed(graph.steps):
        tops = [top for top in _differentiable_tops(step) if top in reached or top in ends]
        ports = zip(step.bottoms, step.node.bottom_ports, strict=True)
        if tops and (bottoms := [bottom for bottom, port in ports if port.differentiable and bottom.dtype.is_float]):
            reached.update(bottoms, tops)
    return [
        name
        for name, values in graph.values.items()
        if not reached.isdisjoint(values) and not any(value.has_gradient for value in values)
    ]


def inherit_gradients(steps: list[Step]) -> None:
    """Choose the gradients within a replacement, whose inputs, parameters and results know whether they have one."""
    made = {top for step in steps for top in step.tops}
    learning = {bottom for step in steps for bottom in step.bottoms if bottom.has_gradient}
    for step in steps:
        step.wanted = _bottoms_wanted(step, learning, force=False) + step.wanted[len(step.bottoms) :]
        if any(step.wanted):
            learning.update(_differentiable_tops(step))
    for step in reversed(steps):
        runs = any(top.has_gradient for top in _differentiable_tops(step))
        step.wanted = [runs and wanted for wanted in step.wanted]
        for bottom, wanted in zip(step.bottoms, step.wanted, strict=False):
            if bottom in made:
                bottom.has_gradient = wanted


def _differentiable_tops(step: Step) -> list[Value]:
    ports = zip(step.tops, step.node.top_ports, strict=True)
    return [top for top, port in ports if port.differentiable and top.dtype.is_float]


def _bottoms_wanted(step: Step, learning: set[Value], force: bool) -> list[bool]:
    node, asked = step.node, list(step.node.spec.propagate_down)
    expected = f"none, or one for each of the {len(step.bottoms)} bottoms"
    node.check_count("propagate_down", "propagate_down", len(asked), (0, len(step.bottoms)), expected)
    for index, (port, wanted) in enumerate(zip(node.bottom_ports, asked, strict=False)):
        if wanted and not port.differentiable:
            raise node.error(f"the {port.name} have no gradient", f"propagate_down[{index}]", fix="set it to false")
    asked = asked or [bottom in learning for bottom in step.bottoms]
    bottoms = zip(step.bottoms, node.bottom_ports, asked, strict=True)
    return [port.differentiable and bottom.dtype.is_float and (wanted or force) for bottom, port, wanted in bottoms]


def _parameters_wanted(step: Step, force: bool) -> list[bool]:
    frozen = {index for index, spec in enumerate(step.node.spec.param) if not spec.lr_mult and not force}
    return [not parameter.statistic and index not in frozen for index, parameter in enumerate(step.declared)]
