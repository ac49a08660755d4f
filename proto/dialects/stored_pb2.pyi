from demitasse.proto import demitasse_pb2 as _demitasse_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NetParameter(_message.Message):
    __slots__ = ("name", "layer", "layers")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LAYER_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    layer: _containers.RepeatedCompositeFieldContainer[Layer]
    layers: _containers.RepeatedCompositeFieldContainer[V1Layer]
    def __init__(self, name: _Optional[bytes] = ..., layer: _Optional[_Iterable[_Union[Layer, _Mapping]]] = ..., layers: _Optional[_Iterable[_Union[V1Layer, _Mapping]]] = ...) -> None: ...

class Layer(_message.Message):
    __slots__ = ("name", "blobs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    blobs: _containers.RepeatedCompositeFieldContainer[_demitasse_pb2.BlobProto]
    def __init__(self, name: _Optional[bytes] = ..., blobs: _Optional[_Iterable[_Union[_demitasse_pb2.BlobProto, _Mapping]]] = ...) -> None: ...

class V1Layer(_message.Message):
    __slots__ = ("name", "blobs", "layer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    LAYER_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    blobs: _containers.RepeatedCompositeFieldContainer[_demitasse_pb2.BlobProto]
    layer: V0Layer
    def __init__(self, name: _Optional[bytes] = ..., blobs: _Optional[_Iterable[_Union[_demitasse_pb2.BlobProto, _Mapping]]] = ..., layer: _Optional[_Union[V0Layer, _Mapping]] = ...) -> None: ...

class V0Layer(_message.Message):
    __slots__ = ("name", "blobs")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    blobs: _containers.RepeatedCompositeFieldContainer[_demitasse_pb2.BlobProto]
    def __init__(self, name: _Optional[bytes] = ..., blobs: _Optional[_Iterable[_Union[_demitasse_pb2.BlobProto, _Mapping]]] = ...) -> None: ...
