"""What plugins add to the schema: fields in the blocks of a layer, and types that take the place of ours.

Their fields form a message of their own, which is built when it is needed. Its numbers depend on what is loaded, so a
layer keeps its values as text, in `plugin_settings`.
"""

import functools
import itertools
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

from ..common.errors import DemitasseError
from . import caffe_pb2 as pb

REPLACEMENT = "plugin."
"""Precedes a plugin's type if we have one of that name, so that no code of ours takes it for that."""
REPLACED: set[str] = set()

SCALARS: dict[Any, FieldDescriptorProto.Type.ValueType] = {
    bool: FieldDescriptorProto.TYPE_BOOL,
    int: FieldDescriptorProto.TYPE_INT64,
    float: FieldDescriptorProto.TYPE_DOUBLE,
    str: FieldDescriptorProto.TYPE_STRING,
}


class PluginField(NamedTuple):
    kind: Any
    """A key of SCALARS, the names of an enum's values, or one of our message classes."""
    repeated: bool


FIELDS: dict[str, PluginField] = {}
"""By dotted path, such as "focal_loss_param.gamma"."""
_versions = itertools.count()


def declare(path: str, field: PluginField) -> None:
    """Let layers have a field that the schema lacks."""
    if not path.partition(".")[0].endswith("_param") or "." not in path:
        raise ValueError(f'"{path}" is not a field of a block, like "focal_loss_param.gamma"')
    if FIELDS.get(path, field) != field:
        raise ValueError(f'"{path}" is already declared with another type')
    _message_class(tuple((FIELDS | {path: field}).items()))  # Refuses a bad name before anything has changed.
    FIELDS[path] = field


def find_field(message: Any, path: str) -> Any:
    """The descriptor of the field at a dotted path in a message or its class, or None."""
    descriptor, field = message.DESCRIPTOR, None
    for name in path.split("."):
        field = descriptor and descriptor.fields_by_name.get(name)
        descriptor = field and field.message_type
    return field


def settings_of(layer: pb.NodeParameter) -> Any:
    """A copy of the layer's values for the fields of plugins."""
    try:
        return text_format.Parse(layer.plugin_settings, _message_class(tuple(FIELDS.items()))())
    except text_format.ParseError:
        cause, fix = "no plugin that is loaded has these settings", "add --plugin FILE"
        raise DemitasseError(cause, at=layer, field="plugin_settings", found=layer.plugin_settings, fix=fix) from None


def add_settings(layer: pb.NodeParameter, settings: Any) -> None:
    """Merge values into those that `settings_of` gives."""
    if any(block.ListFields() for _, block in settings.ListFields()):
        (merged := settings_of(layer)).MergeFrom(settings)
        layer.plugin_settings = text_format.MessageToString(merged, as_one_line=True)


def replace_types(net: pb.NetParameter) -> None:
    """Give the layers whose types a plugin has taken over to that plugin."""
    for layer in net.layer if REPLACED else ():
        if layer.type in REPLACED:
            layer.type = REPLACEMENT + layer.type


@functools.cache
def _message_class(fields: tuple[tuple[str, PluginField], ...]) -> Any:
    package = f"demitasse.plugins{next(_versions)}"
    file = FileDescriptorProto(name=package, package=package, dependency=[pb.NodeParameter.DESCRIPTOR.file.name])
    blocks = {"": file.message_type.add(name="PluginSettings")}

    def add(path: str, **details: Any) -> None:
        outer, _, name = path.rpartition(".")
        if outer not in blocks:
            blocks[outer] = new_message()
            add(outer, type=FieldDescriptorProto.TYPE_MESSAGE, type_name=blocks[outer].name)
        blocks[outer].field.add(name=name, number=len(blocks[outer].field) + 1, **details)

    def new_message() -> DescriptorProto:
        return file.message_type.add(name=f"Block{len(file.message_type)}")

    for path, (kind, repeated) in fields:
        label = FieldDescriptorProto.LABEL_REPEATED if repeated else FieldDescriptorProto.LABEL_OPTIONAL
        if isinstance(kind, tuple):  # In a scope of its own, since two enums may have a name in common.
            values = [{"name": name, "number": number} for number, name in enumerate(kind)]
            (scope := new_message()).enum_type.add(name="Enum", value=values)
            add(path, label=label, type=FieldDescriptorProto.TYPE_ENUM, type_name=f"{scope.name}.Enum")
        elif kind in SCALARS:
            add(path, label=label, type=SCALARS[kind])
        else:
            add(path, label=label, type=FieldDescriptorProto.TYPE_MESSAGE, type_name=f".{kind.DESCRIPTOR.full_name}")
    built = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(built.message_types_by_name["PluginSettings"])
