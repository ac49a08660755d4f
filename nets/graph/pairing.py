"""Noticing images and labels that two data layers read out of step."""

from ...layers.sources import Fed
from .steps import Graph, Value

_GEOMETRY = ("mirror", "pad", "crop_size", "crop_h", "crop_w", "rotation", "max_shorter_side", "random_resized_crop")


def check_pairing(graph: Graph) -> None:
    """Warn where a loss compares what one data layer led to with another's values, and the two draw differently."""
    origins: dict[Value, set[Fed]] = {}
    learned: set[Value] = set()
    for step in graph.steps:
        sources = {step.node} if isinstance(step.node, Fed) else set().union(*(origins[x] for x in step.bottoms))
        origins.update(dict.fromkeys(step.tops, sources))
        if step.parameters or not learned.isdisjoint(step.bottoms):
            learned.update(step.tops)
        if step.node.is_loss and len(step.bottoms) > 1:
            scores, target = sorted(step.bottoms[:2], key=learned.__contains__, reverse=True)
            if scores in learned and target not in learned and origins[scores].isdisjoint(origins[target]):
                for images in origins[scores]:
                    for labels in origins[target]:
                        _compare(images, labels, is_map=sum(extent > 1 for extent in target.shape[1:]) > 1)


def _compare(images: Fed, labels: Fed, *, is_map: bool) -> None:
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


def _random_steps(node: Fed, *, geometry: bool) -> dict[str, object]:
    steps: dict[str, object] = {name: getattr(node.settings, name, 0) for name in ("shuffle", "rand_skip")}
    steps["shuffle_once"] = node.spec.feed_param.shuffle_once
    if geometry:
        steps |= {
            field.name: value for field, value in node.spec.transform_param.ListFields() if field.name in _GEOMETRY
        }
    return {name: value for name, value in steps.items() if value}
