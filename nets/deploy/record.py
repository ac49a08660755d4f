"""The record of a model's inputs and outputs: deriving it from a net, and finding it in a weights file."""

import os
from collections.abc import Sequence
from contextlib import suppress

from google.protobuf.message import DecodeError

from ...common.errors import DemitasseError, notice
from ...common.files import StrPath, read_bytes
from ...common.limits import MESSAGE_BYTES
from ...data.preparation import preparation_of, warn_of_differences
from ...data.sources.classes import class_numbers
from ...data.sources.texts import tokenizer_of
from ...kernels.ir.layout import Shape
from ...layers.registry import layer_types
from ...layers.sources import DataLayer
from ...proto import caffe_pb2 as pb
from ...proto.record_pb2 import ImagePreparation, ModelOutput, ModelRecord, RecordedWeights, SourceTensor
from ..graph.phases import in_state
from ..inspect.check import check_net
from ..inspect.inputs import classes_of, data_layers
from ..net import Net
from ..weights import hdf5
from .deploy_form import Deployed, deploy


def derive_record(spec: pb.NetParameter, earlier: ModelRecord | None = None) -> ModelRecord | None:
    """The record of a training net and its data, or None if the net has no deploy form.

    `earlier` is that of the initial weights. If the data has only its first classes, it names the others.
    """
    try:
        deployed = deploy(spec)
    except DemitasseError:
        return None
    image = None
    if deployed.source and reads_images(deployed.source):
        with suppress(DemitasseError):  # The samples may be no images.
            image, layer = preparation_of(deployed.source), training_source(spec, deployed.source)
            if layer:
                warn_of_differences(image, preparation_of(layer), at=deployed.source)
    classes, known = classes_of(spec) or [], earlier.output[0].class_name[:] if earlier else []
    if classes and known and _shapes(deployed).get(deployed.outputs[0], ())[1:2] == (len(known),):
        if numbers := first_renumbered(classes, known):
            text = f'the data has "{classes[numbers[0]]}" as class {numbers[0]}, the initial weights as {numbers[1]}'
            notice(f"{text}; import --data with --keep-head matches them by name")
        elif class_numbers(classes, known) == list(range(len(classes))):
            classes += known[len(classes) :]
    record = record_of(deployed, image, classes, spec.task)
    if deployed.source and deployed.source.type == "TextData":
        record.input[0].tokenizer = tokenizer_of(deployed.source).content
    return record


def _shapes(deployed: Deployed) -> dict[str, Shape]:
    try:
        return check_net(deployed.spec).blobs
    except DemitasseError:  # Python layers, or a Reshape that insists on its own batch size.
        return {}


def record_of(
    deployed: Deployed, image: ImagePreparation | None, classes: Sequence[str] | None, task: str = ""
) -> ModelRecord:
    """The record of a deploy form. `classes` are the names for the main output."""
    record, shapes = ModelRecord(task=task or None), _shapes(deployed)
    record.input.add(name=deployed.input, shape=deployed.spec.layer[0].input_param.shape[0].dim[1:], image=image)
    for name in deployed.outputs:
        record.output.add(name=name, meaning=meaning_of(deployed.spec, name, shapes.get(name, ())[1:]))
    record.output[0].class_name.extend(classes or ())
    return record


def reads_images(source: pb.NodeParameter) -> bool:
    """Whether the settings and the data of this kind of layer can tell how its images are prepared."""
    return issubclass(layer_types()[source.type], DataLayer) and source.type not in (
        "DummyData",
        "MemoryData",
        "TextData",
    )


def training_source(spec: pb.NetParameter, source: pb.NodeParameter) -> pb.NodeParameter | None:
    """The layer that takes this one's place in TRAIN, if that is another which reads images."""
    layers = (layer for layer in data_layers(in_state(spec, pb.TRAIN)) if layer.top[:1] == source.top[:1])
    return next((layer for layer in layers if reads_images(layer) and layer.origin != source.origin), None)


def meaning_of(spec: pb.NetParameter, blob: str, shape: Shape) -> ModelOutput.Meaning:
    """What an output means, told from the layer that computes it and its shape for one sample."""
    for layer in reversed(spec.layer):
        if blob in layer.top:
            if layer.type not in ("Flatten", "Reshape", "Squeeze", "Split"):
                break
            blob = layer.bottom[0]
    is_map = len(shape) == 3 and shape[1:] != (1, 1)
    if layer.type == "DetectionOutput":
        return ModelOutput.BOXES
    if is_map and (layer.type in ("Softmax", "ArgMax") or (layer.type == "Sigmoid" and shape[0] != 3)):
        return ModelOutput.MASK
    if is_map:
        return ModelOutput.IMAGE if shape[0] in (1, 3) else ModelOutput.VALUES
    return {"Softmax": ModelOutput.CLASSES, "Sigmoid": ModelOutput.LABELS}.get(layer.type, ModelOutput.VALUES)


def record_training(spec: pb.NetParameter, initial_weights: Sequence[str], nets: Sequence[Net]) -> None:
    """Have the record of a training net go into every file of weights that these nets write."""
    earlier = RecordedWeights()
    with suppress(DemitasseError):  # A resumed run needs its initial weights no longer.
        earlier = _read_recorded(initial_weights[-1]) if initial_weights else earlier
    record = derive_record(spec, _whole(earlier.record))
    content = RecordedWeights(record=record, tensor=earlier.tensor).SerializeToString(deterministic=True)
    for net in nets:
        net.graph.record = content


def read_record(path: StrPath) -> ModelRecord | None:
    """The record in a weights file. Those from elsewhere have none, and what is no such file is left to the loader."""
    return _whole(_read_recorded(path).record)


def read_tensors(path: StrPath) -> list[SourceTensor]:
    """The tensors of the PyTorch module that these weights came from, if they did."""
    return list(_read_recorded(path).tensor)


def _whole(record: ModelRecord) -> ModelRecord | None:
    return record if record.input and record.output else None


def _read_recorded(path: StrPath) -> RecordedWeights:
    if not os.path.isfile(path):
        return RecordedWeights()
    if hdf5.is_hdf5(path):
        with hdf5.reading(path, "weights") as file:
            content = hdf5.read_array(file, "record").astype("u1").tobytes() if "record" in file else b""
    else:
        content = read_bytes(path, "weights", MESSAGE_BYTES)
    with suppress(DecodeError):
        found = RecordedWeights.FromString(content)
        return RecordedWeights(record=found.record, tensor=found.tensor)  # A copy, which lets go of the weights.
    return RecordedWeights()


def first_renumbered(names: Sequence[str], model: Sequence[str]) -> tuple[int, int] | None:
    """The first of these classes that the model numbers differently: its number here, and the model's."""
    for own, theirs in enumerate(class_numbers(names, model)):
        if theirs is not None and model[own : own + 1] != model[theirs : theirs + 1]:
            return own, theirs
    return None
