"""The registered layers as data, from which `demitasse layers` and the layer reference are written."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor

from ..common.errors import DemitasseError, suggestion
from ..proto import caffe_pb2 as pb
from ..proto import plugins
from .declarations import Attribute, Port, Setting
from .dtypes import Signature
from .registry import layer_types

_SCALARS = {
    FieldDescriptor.CPPTYPE_BOOL: "bool",
    FieldDescriptor.CPPTYPE_DOUBLE: "number",
    FieldDescriptor.CPPTYPE_FLOAT: "number",
    FieldDescriptor.CPPTYPE_STRING: "string",
}


class SettingEntry(NamedTuple):
    """A setting as the layer reference lists it. One that is absent, repeated or a block has no default."""

    name: str
    type: str
    required: bool
    repeated: bool
    default: bool | float | str | None
    limits: dict[str, float]
    fields: tuple[str, ...] = ()
    """Of a whole block, as data layers have them."""


class LayerEntry(NamedTuple):
    type: str
    kind: str
    """The folder of one of our layers, or the package of a plugin's."""
    doc: str
    bottoms: tuple[Port, ...]
    tops: tuple[Port, ...]
    attributes: list[SettingEntry]
    without_effect: tuple[str, ...]
    dtypes: tuple[Signature, ...]
    declares_dtypes: bool
    fusion: str
    is_loss: bool


def all_entries() -> list[LayerEntry]:
    return [entry(name) for name in sorted(layer_types(), key=str.lower)]


def entry(name: str) -> LayerEntry:
    cls = layer_types().get(name)
    if cls is None:
        fix = suggestion(name, layer_types()) or "see them all with: demitasse layers"
        raise DemitasseError(f'unknown layer type "{name}"', fix=fix)
    return LayerEntry(
        type=name,
        kind=cls.__module__.removeprefix(f"{__package__}.").partition(".")[0],
        doc=inspect.cleandoc(cls.__doc__ or ""),
        bottoms=cls.bottoms,
        tops=cls.tops,
        attributes=[_field(attribute) for attribute in cls.attributes().values()],
        without_effect=cls.without_effect,
        dtypes=cls.legal_types(),
        declares_dtypes=bool(cls.signatures),
        fusion=cls.fusion.name.lower(),
        is_loss=cls.is_loss,
    )


def _field(attribute: Attribute[Any]) -> SettingEntry:
    bounds = {name: getattr(attribute, name) for name in ("at_least", "above", "at_most", "below")}
    limits = {name: bound for name, bound in bounds.items() if bound is not None}
    if isinstance(attribute, Setting) and attribute.path.startswith("setting."):
        return SettingEntry(attribute.path, "number", attribute.required, False, attribute.default, limits)
    field = plugins.find_field(attribute.holder(pb.NodeParameter()), attribute.path)
    message, default = field.message_type, field.default_value
    if field.enum_type:
        kind = "|".join(value.name for value in field.enum_type.values)
        default = None if field.is_repeated else field.enum_type.values_by_number[default].name
    else:
        kind = message.name if message else _SCALARS.get(field.cpp_type, "integer")
    if message or field.is_repeated or attribute.required or attribute.optional:
        default = None
    elif isinstance(attribute, Setting) and attribute.default is not None:
        default = attribute.default
    elif field.cpp_type == FieldDescriptor.CPPTYPE_FLOAT:
        default = float(str(np.float32(default)))  # the digits that the schema has
    fields = tuple(message.fields_by_name) if message and "." not in attribute.path else ()
    return SettingEntry(attribute.path, kind, attribute.required, field.is_repeated, default, limits, fields)
