"""Warnings about nets that are valid but cannot learn: zero weights, and images read out of step with labels."""

from ...common.errors import locate, notice
from ...layers.sources import DataLayer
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
    """Whether a step multiplies by a matrix of zeros, and treats all its units alike."""
    if not step.bottoms or not step.parameters or len(step.declared[0].shape) < 2 or step.node.type == "Bias":
        return False
    return not step.parameters[0].data_mirror.read().any() and _is_constant(step)


def _is_constant(step: Step) -> bool:
    arrays = (blob.data_mirror.read() for blob in step.parameters)
    return all(not array.size or array.min() == array.max() for array in arrays)


def _is_plain_relu(step: Step) -> bool:
    return step.node.type in ("ReLU", "ReLU6") and not step.node.spec.relu_param.negative_slope


_GEOMETRY = ("mirror", "pad", "crop_size", "crop_h", "crop_w", "rotation", "max_shorter_side", "random_resized_crop")


def check_pairing(graph: Graph) -> None:
    """Warn where a loss compares what one data layer led to with another's values, and the two draw differently."""
    origins: dict[Value, set[DataLayer]] = {}
    learned: set[Value] = set()
    for step in graph.steps:
        sources = {step.node} if isinstance(step.node, DataLayer) else set().union(*(origins[x] for x in step.bottoms))
        origins.update(dict.fromkeys(step.tops, sources))
        if step.parameters or not learned.isdisjoint(step.bottoms):
            learned.update(step.tops)
        if step.node.is_loss and len(step.bottoms) > 1:
            scores, target = sorted(step.bottoms[:2], key=learned.__contains__, reverse=True)
            if scores in learned and target not in learned and origins[scores].isdisjoint(origins[target]):
                for images in origins[scores]:
                    for labels in origins[target]:
                        _compare(images, labels, is_map=sum(extent > 1 for extent in target.shape[1:]) > 1)


def _compare(images: DataLayer, labels: DataLayer, *, is_map: bool) -> None:
    if "DummyData" in (images.type, labels.type):
        return
    ours, theirs = (_random_steps(node, geometry=is_map) for node in (labels, images))
    keys = {node.spec.feed_param.random_name or node.name for node in (images, labels)}
    if ours != theirs or (ours and len(keys) > 1):
        steps = ", ".join(dict.fromkeys([*theirs, *ours]))
        labels.warn(
            f'its samples do not stay with those of "{images.name}" ({steps}): '
            "give both layers the same such settings, and the same feed_param { random_name }"
        )


def _random_steps(node: DataLayer, *, geometry: bool) -> dict[str, object]:
    steps: dict[str, object] = {name: getattr(node.settings, name, 0) for name in ("shuffle", "rand_skip")}
    steps["shuffle_once"] = node.spec.feed_param.shuffle_once
    if geometry:
        steps |= {
            field.name: value for field, value in node.spec.transform_param.ListFields() if field.name in _GEOMETRY
        }
    return {name: value for name, value in steps.items() if value}
