"""Finding layers that can never learn, because their weights start as zeros: Caffe's default filler."""

from ...proto import locate, notice
from .steps import Graph, Step, Value

_KEEP_ZEROS = {"BatchNorm", "Concat", "Dropout", "Eltwise", "Flatten", "LRN", "Pooling", "ReLU", "Reshape", "Split"}


def warn_of_zero_weights(graph: Graph) -> None:
    """Name the layers with zero weights that no useful gradient will ever reach. Call it as training starts.

    Zeros alone do no harm: a last layer, or the end of a residual branch, learns from them. But a ReLU passes no
    gradient at zero, and in a stack of such layers all hidden units get the same gradient, so they stay alike for ever.
    """
    blank = {step for step in graph.steps if _is_blank(step)}
    if not blank:
        return
    zero: set[Value] = set()
    uniform: set[Value] = set()  # The same number for all units and samples.
    blocking: set[Step] = set()
    for step in graph.steps:
        all_zero, all_uniform = (bool(step.bottoms) and kind.issuperset(step.bottoms) for kind in (zero, uniform))
        if (step in blank and all_uniform) or (all_zero and _is_plain_relu(step)):
            blocking.add(step)
        if step in blank or (all_uniform and _is_constant(step)):
            uniform.update(step.tops)
        linear = step in blank or (all_zero and step.node.type in ("Convolution", "InnerProduct", "Scale"))
        unbiased = linear and not any(blob.data_mirror.read().any() for blob in step.parameters[1:])
        if unbiased or (all_zero and step.node.type in _KEEP_ZEROS):
            zero.update(step.tops)
            uniform.update(step.tops)
    reached, cut_off = set(graph.losses), set[Value]()
    for step in reversed(graph.steps):
        if not reached.isdisjoint(step.tops):
            (cut_off if step in blocking else reached).update(step.bottoms)
        elif not cut_off.isdisjoint(step.tops):
            cut_off.update(step.bottoms)
    stuck = [
        step.node
        for step in graph.steps
        if step in blank and step.parameters[0].lr_mult
        if (not cut_off.isdisjoint(step.tops) if reached.isdisjoint(step.tops) else step in blocking)
    ]
    if stuck:
        names = ", ".join(f'"{node.name}"' for node in stuck)
        text = f'the weights of {names} are all zero and cannot learn; add weight_filler {{ type: "xavier" }}'
        notice(locate(f"{text}, or load weights", at=stuck[0].spec))


def _is_blank(step: Step) -> bool:
    """Whether it multiplies by a matrix of zeros, and treats all its units alike."""
    if not step.bottoms or not step.parameters or len(step.declared[0].shape) < 2 or step.node.type == "Bias":
        return False
    return not step.parameters[0].data_mirror.read().any() and _is_constant(step)


def _is_constant(step: Step) -> bool:
    arrays = (blob.data_mirror.read() for blob in step.parameters)
    return all(not array.size or array.min() == array.max() for array in arrays)


def _is_plain_relu(step: Step) -> bool:
    return step.node.type in ("ReLU", "ReLU6") and not step.node.spec.relu_param.negative_slope
