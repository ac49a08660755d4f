"""Moving parameters to and from the messages of a .caffemodel."""

from collections.abc import Iterable, Sequence

from ..kernels.layout import Array
from ..proto import DemitasseError, array_to_blob, blob_to_array, did_you_mean, locate, notice, read_weights
from ..proto import caffe_pb2 as pb
from ..proto.errors import Place
from ..proto.files import StrPath
from .graph import Graph, Step
from .parameters import ParameterBlob, Parameters


def load_weights(parameters: Parameters, path: StrPath) -> set[ParameterBlob]:
    """Load the layers that the file and the net both name, and return their blobs. A refusal changes nothing."""
    stored, steps = read_weights(path), parameters.steps
    if (stored or steps) and stored.keys().isdisjoint(steps):
        guesses = (f'"{name}" to "{guess}"' for name in list(steps)[:20] if (guess := did_you_mean(name, stored)))
        guess = next(guesses, None)
        raise DemitasseError(
            "these weights match no layer of the net",
            at=path,
            found=f"weights for {_listed(stored)}",
            expected=f"weights for {_listed(steps)}",
            fix="layers are matched by their exact names" + (f": rename {guess}?" if guess else ""),
        )
    loaded = _load([(steps[name], blobs, path) for name, blobs in stored.items() if name in steps])
    if left := [name for name, step in steps.items() if not loaded.issuperset(step.parameters)]:
        notice(locate(f"no weights for {_listed(left, len(left))}, left as initialised", at=path))
    return loaded


def load_inline_weights(parameters: Parameters, graph: Graph) -> set[ParameterBlob]:
    """Load the `blobs` that the net's own description holds, except into borrowed parameters."""
    own = set(parameters.blobs)
    steps = [step for step in graph.steps if step.node.spec.blobs and own.issuperset(step.parameters)]
    return _load([(step, step.node.spec.blobs, step.node.spec) for step in steps])


def to_message(graph: Graph, name: str, *, diffs: bool = False) -> pb.NetParameter:
    """Every layer with its parameters, and perhaps their gradients."""
    message = pb.NetParameter(name=name)
    for step in graph.steps:
        layer = message.layer.add()
        layer.CopyFrom(step.node.spec)
        layer.ClearField("origin")
        layer.ClearField("blobs")
        for declared, blob in zip(step.declared, step.parameters, strict=True):
            data = blob.data_mirror.read().reshape(declared.shape)
            layer.blobs.append(array_to_blob(data, blob.diff_mirror.read() if diffs else None))
    return message


def _load(layers: list[tuple[Step, Sequence[pb.BlobProto], Place]]) -> set[ParameterBlob]:
    arrays: dict[ParameterBlob, Array] = {}
    for step, stored, at in layers:
        arrays.update(zip(step.parameters, _checked(step, stored, at), strict=True))
    for blob, array in arrays.items():
        blob.data_mirror.write(array.reshape(blob.shape))
    return set(arrays)


def _checked(step: Step, stored: Sequence[pb.BlobProto], at: Place) -> list[Array]:
    arrays = [blob_to_array(blob, at=at) for blob in stored]
    shapes = [parameter.shape for parameter in step.declared]
    # Old files give every blob four axes, with ones in front.
    if len(arrays) != len(shapes) or any(
        array.shape != ((1,) * (4 - len(shape)) + shape if blob.HasField("num") else shape)
        for array, blob, shape in zip(arrays, stored, shapes, strict=True)
    ):
        raise DemitasseError(
            f'the weights of layer "{step.node.name}" do not fit the net',
            at=at,
            found=f"shapes {[array.shape for array in arrays]}",
            expected=f"{shapes}",
            fix="restore the layer's settings and input size, or rename it to learn it afresh",
        )
    return arrays


def _listed(names: Iterable[str], limit: int = 12) -> str:
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more or "no layer"
