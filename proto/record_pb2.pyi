from demitasse.proto import demitasse_pb2 as _demitasse_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ModelRecord(_message.Message):
    __slots__ = ("input", "output", "task")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    input: _containers.RepeatedCompositeFieldContainer[ModelInput]
    output: _containers.RepeatedCompositeFieldContainer[ModelOutput]
    task: str
    def __init__(self, input: _Optional[_Iterable[_Union[ModelInput, _Mapping]]] = ..., output: _Optional[_Iterable[_Union[ModelOutput, _Mapping]]] = ..., task: _Optional[str] = ...) -> None: ...

class ModelInput(_message.Message):
    __slots__ = ("name", "shape", "image", "tokenizer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    TOKENIZER_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    image: ImagePreparation
    tokenizer: str
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., image: _Optional[_Union[ImagePreparation, _Mapping]] = ..., tokenizer: _Optional[str] = ...) -> None: ...

class ImagePreparation(_message.Message):
    __slots__ = ("channels", "gray", "rgb", "resizing", "black", "white", "transform", "mean", "assumed")
    class Assumption(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SIZE: _ClassVar[ImagePreparation.Assumption]
        GRAY: _ClassVar[ImagePreparation.Assumption]
        ORDER: _ClassVar[ImagePreparation.Assumption]
        RANGE: _ClassVar[ImagePreparation.Assumption]
        NORMALIZATION: _ClassVar[ImagePreparation.Assumption]
    SIZE: ImagePreparation.Assumption
    GRAY: ImagePreparation.Assumption
    ORDER: ImagePreparation.Assumption
    RANGE: ImagePreparation.Assumption
    NORMALIZATION: ImagePreparation.Assumption
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    GRAY_FIELD_NUMBER: _ClassVar[int]
    RGB_FIELD_NUMBER: _ClassVar[int]
    RESIZING_FIELD_NUMBER: _ClassVar[int]
    BLACK_FIELD_NUMBER: _ClassVar[int]
    WHITE_FIELD_NUMBER: _ClassVar[int]
    TRANSFORM_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    ASSUMED_FIELD_NUMBER: _ClassVar[int]
    channels: int
    gray: bool
    rgb: bool
    resizing: _demitasse_pb2.TransformationParameter
    black: float
    white: float
    transform: _demitasse_pb2.TransformationParameter
    mean: _demitasse_pb2.BlobProto
    assumed: _containers.RepeatedScalarFieldContainer[ImagePreparation.Assumption]
    def __init__(self, channels: _Optional[int] = ..., gray: _Optional[bool] = ..., rgb: _Optional[bool] = ..., resizing: _Optional[_Union[_demitasse_pb2.TransformationParameter, _Mapping]] = ..., black: _Optional[float] = ..., white: _Optional[float] = ..., transform: _Optional[_Union[_demitasse_pb2.TransformationParameter, _Mapping]] = ..., mean: _Optional[_Union[_demitasse_pb2.BlobProto, _Mapping]] = ..., assumed: _Optional[_Iterable[_Union[ImagePreparation.Assumption, str]]] = ...) -> None: ...

class ModelOutput(_message.Message):
    __slots__ = ("name", "meaning", "class_name")
    class Meaning(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VALUES: _ClassVar[ModelOutput.Meaning]
        CLASSES: _ClassVar[ModelOutput.Meaning]
        LABELS: _ClassVar[ModelOutput.Meaning]
        MASK: _ClassVar[ModelOutput.Meaning]
        BOXES: _ClassVar[ModelOutput.Meaning]
        IMAGE: _ClassVar[ModelOutput.Meaning]
    VALUES: ModelOutput.Meaning
    CLASSES: ModelOutput.Meaning
    LABELS: ModelOutput.Meaning
    MASK: ModelOutput.Meaning
    BOXES: ModelOutput.Meaning
    IMAGE: ModelOutput.Meaning
    NAME_FIELD_NUMBER: _ClassVar[int]
    MEANING_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    meaning: ModelOutput.Meaning
    class_name: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., meaning: _Optional[_Union[ModelOutput.Meaning, str]] = ..., class_name: _Optional[_Iterable[str]] = ...) -> None: ...

class SourceTensor(_message.Message):
    __slots__ = ("name", "shape", "dtype", "part", "content")
    class Part(_message.Message):
        __slots__ = ("layer", "blob", "places", "is_sum")
        LAYER_FIELD_NUMBER: _ClassVar[int]
        BLOB_FIELD_NUMBER: _ClassVar[int]
        PLACES_FIELD_NUMBER: _ClassVar[int]
        IS_SUM_FIELD_NUMBER: _ClassVar[int]
        layer: str
        blob: int
        places: bytes
        is_sum: bool
        def __init__(self, layer: _Optional[str] = ..., blob: _Optional[int] = ..., places: _Optional[bytes] = ..., is_sum: _Optional[bool] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: _containers.RepeatedScalarFieldContainer[str]
    shape: _containers.RepeatedScalarFieldContainer[int]
    dtype: str
    part: _containers.RepeatedCompositeFieldContainer[SourceTensor.Part]
    content: bytes
    def __init__(self, name: _Optional[_Iterable[str]] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[str] = ..., part: _Optional[_Iterable[_Union[SourceTensor.Part, _Mapping]]] = ..., content: _Optional[bytes] = ...) -> None: ...

class RecordedWeights(_message.Message):
    __slots__ = ("record", "tensor")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    record: ModelRecord
    tensor: _containers.RepeatedCompositeFieldContainer[SourceTensor]
    def __init__(self, record: _Optional[_Union[ModelRecord, _Mapping]] = ..., tensor: _Optional[_Iterable[_Union[SourceTensor, _Mapping]]] = ...) -> None: ...
