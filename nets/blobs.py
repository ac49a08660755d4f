"""Making a net's blobs, and dropping those that the user does not need."""

from collections.abc import Collection, Iterable, Mapping

from ..kernels.ir.tensor import FLOAT
from ..layers.blob import Blob
from ..layers.python import Python
from ..layers.sources import Source
from ..proto import DemitasseError, suggestion
from ..proto import caffe_pb2 as pb
from .containers import COPY_VALUES, FixedList
from .graph.steps import Graph


def make_blobs(graph: Graph) -> dict[str, Blob]:
    """Infer the graph's shapes and types. A Python layer is set up on the way, with the blobs made so far."""
    blobs = {name: Blob(name, ()) for name in graph.values}
    for step in graph.steps:
        for top, dtype in zip(step.tops, step.node.top_types([each.dtype for each in step.bottoms]), strict=True):
            first = graph.values[top.name][0]
            blobs[top.name].data_mirror.dtype = dtype.numpy if top is first or dtype is first.dtype else FLOAT
            blobs[top.name].diff_mirror.blank = top.loss_weight
        if isinstance(step.node, Python):
            sides = {"a layer's list of bottoms": step.bottoms, "a layer's list of tops": step.tops}
            step.node.attach(
                *(FixedList([blobs[each.name] for each in side], what, COPY_VALUES) for what, side in sides.items())
            )
        graph.infer_shapes([step])
        for top in step.tops:
            blobs[top.name].reshape(*top.shape)
    return blobs


def keep_only(blobs: Mapping[str, Blob], names: list[str], graph: Graph, spec: pb.NetParameter) -> set[str]:
    """Drop all blobs but these, the sources', the ends and the Python layers'. Names of other phases may occur."""
    check_names(names, {*blobs, *(top for layer in spec.layer for top in layer.top)}, "blob")
    kept = {*names, *(end.name for end in graph.ends)}
    for step in graph.steps:
        node = step.node
        if isinstance(node, Source) or node.is_loss:
            kept.update(node.spec.top)
        if isinstance(node, Python):
            kept.update(value.name for value in (*step.bottoms, *step.tops))
        kept.update(top for top, weight in zip(node.spec.top, node.spec.loss_weight, strict=False) if weight)
    for name in blobs.keys() - kept:
        blobs[name].drop()
    return kept


def check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise DemitasseError(
                f'the net has no {kind} named "{name}"',
                expected=f"one of {', '.join(sorted(known))}" if 0 < len(known) <= 12 else None,
                fix=suggestion(str(name), known),
            )
