from demitasse.proto import demitasse_pb2 as _demitasse_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Engine(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DEFAULT: _ClassVar[Engine]
    CAFFE: _ClassVar[Engine]
    CUDNN: _ClassVar[Engine]
    MKL2017: _ClassVar[Engine]
    MKLDNN: _ClassVar[Engine]
DEFAULT: Engine
CAFFE: Engine
CUDNN: Engine
MKL2017: Engine
MKLDNN: Engine

class NetParameter(_message.Message):
    __slots__ = ("layer", "layers", "bn_stats_batch_size", "engine", "multinode", "compile_net_state", "mem_param")
    LAYER_FIELD_NUMBER: _ClassVar[int]
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    BN_STATS_BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    MULTINODE_FIELD_NUMBER: _ClassVar[int]
    COMPILE_NET_STATE_FIELD_NUMBER: _ClassVar[int]
    MEM_PARAM_FIELD_NUMBER: _ClassVar[int]
    layer: _containers.RepeatedCompositeFieldContainer[NodeParameter]
    layers: _containers.RepeatedCompositeFieldContainer[NodeParameter]
    bn_stats_batch_size: int
    engine: str
    multinode: MultinodeParameter
    compile_net_state: CompileNetState
    mem_param: MemoryHints
    def __init__(self, layer: _Optional[_Iterable[_Union[NodeParameter, _Mapping]]] = ..., layers: _Optional[_Iterable[_Union[NodeParameter, _Mapping]]] = ..., bn_stats_batch_size: _Optional[int] = ..., engine: _Optional[str] = ..., multinode: _Optional[_Union[MultinodeParameter, _Mapping]] = ..., compile_net_state: _Optional[_Union[CompileNetState, _Mapping]] = ..., mem_param: _Optional[_Union[MemoryHints, _Mapping]] = ...) -> None: ...

class SolverParameter(_message.Message):
    __slots__ = ("net_param", "train_net_param", "test_net_param", "engine", "disabled_update", "device_id", "group_id", "richness")
    NET_PARAM_FIELD_NUMBER: _ClassVar[int]
    TRAIN_NET_PARAM_FIELD_NUMBER: _ClassVar[int]
    TEST_NET_PARAM_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    DISABLED_UPDATE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_ID_FIELD_NUMBER: _ClassVar[int]
    RICHNESS_FIELD_NUMBER: _ClassVar[int]
    net_param: NetParameter
    train_net_param: NetParameter
    test_net_param: _containers.RepeatedCompositeFieldContainer[NetParameter]
    engine: str
    disabled_update: bool
    device_id: _containers.RepeatedScalarFieldContainer[int]
    group_id: _containers.RepeatedScalarFieldContainer[int]
    richness: int
    def __init__(self, net_param: _Optional[_Union[NetParameter, _Mapping]] = ..., train_net_param: _Optional[_Union[NetParameter, _Mapping]] = ..., test_net_param: _Optional[_Iterable[_Union[NetParameter, _Mapping]]] = ..., engine: _Optional[str] = ..., disabled_update: _Optional[bool] = ..., device_id: _Optional[_Iterable[int]] = ..., group_id: _Optional[_Iterable[int]] = ..., richness: _Optional[int] = ...) -> None: ...

class NodeParameter(_message.Message):
    __slots__ = ("batch_norm_param", "concat_param", "convolution_param", "eltwise_param", "inner_product_param", "lrn_param", "pooling_param", "relu_param", "split_param", "engine", "multinode", "mn_grad_compress_param")
    BATCH_NORM_PARAM_FIELD_NUMBER: _ClassVar[int]
    CONCAT_PARAM_FIELD_NUMBER: _ClassVar[int]
    CONVOLUTION_PARAM_FIELD_NUMBER: _ClassVar[int]
    ELTWISE_PARAM_FIELD_NUMBER: _ClassVar[int]
    INNER_PRODUCT_PARAM_FIELD_NUMBER: _ClassVar[int]
    LRN_PARAM_FIELD_NUMBER: _ClassVar[int]
    POOLING_PARAM_FIELD_NUMBER: _ClassVar[int]
    RELU_PARAM_FIELD_NUMBER: _ClassVar[int]
    SPLIT_PARAM_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    MULTINODE_FIELD_NUMBER: _ClassVar[int]
    MN_GRAD_COMPRESS_PARAM_FIELD_NUMBER: _ClassVar[int]
    batch_norm_param: BatchNormParameter
    concat_param: EngineParameter
    convolution_param: ConvolutionParameter
    eltwise_param: EngineParameter
    inner_product_param: InnerProductParameter
    lrn_param: EngineParameter
    pooling_param: PoolingParameter
    relu_param: EngineParameter
    split_param: EngineParameter
    engine: str
    multinode: MultinodeLayerParameter
    mn_grad_compress_param: GradientCompression
    def __init__(self, batch_norm_param: _Optional[_Union[BatchNormParameter, _Mapping]] = ..., concat_param: _Optional[_Union[EngineParameter, _Mapping]] = ..., convolution_param: _Optional[_Union[ConvolutionParameter, _Mapping]] = ..., eltwise_param: _Optional[_Union[EngineParameter, _Mapping]] = ..., inner_product_param: _Optional[_Union[InnerProductParameter, _Mapping]] = ..., lrn_param: _Optional[_Union[EngineParameter, _Mapping]] = ..., pooling_param: _Optional[_Union[PoolingParameter, _Mapping]] = ..., relu_param: _Optional[_Union[EngineParameter, _Mapping]] = ..., split_param: _Optional[_Union[EngineParameter, _Mapping]] = ..., engine: _Optional[str] = ..., multinode: _Optional[_Union[MultinodeLayerParameter, _Mapping]] = ..., mn_grad_compress_param: _Optional[_Union[GradientCompression, _Mapping]] = ...) -> None: ...

class EngineParameter(_message.Message):
    __slots__ = ("engine",)
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    engine: Engine
    def __init__(self, engine: _Optional[_Union[Engine, str]] = ...) -> None: ...

class BatchNormParameter(_message.Message):
    __slots__ = ("engine", "use_weight_bias", "bias_term", "filler", "bias_filler", "relu")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    USE_WEIGHT_BIAS_FIELD_NUMBER: _ClassVar[int]
    BIAS_TERM_FIELD_NUMBER: _ClassVar[int]
    FILLER_FIELD_NUMBER: _ClassVar[int]
    BIAS_FILLER_FIELD_NUMBER: _ClassVar[int]
    RELU_FIELD_NUMBER: _ClassVar[int]
    engine: Engine
    use_weight_bias: bool
    bias_term: bool
    filler: _demitasse_pb2.FillerParameter
    bias_filler: _demitasse_pb2.FillerParameter
    relu: bool
    def __init__(self, engine: _Optional[_Union[Engine, str]] = ..., use_weight_bias: _Optional[bool] = ..., bias_term: _Optional[bool] = ..., filler: _Optional[_Union[_demitasse_pb2.FillerParameter, _Mapping]] = ..., bias_filler: _Optional[_Union[_demitasse_pb2.FillerParameter, _Mapping]] = ..., relu: _Optional[bool] = ...) -> None: ...

class ConvolutionParameter(_message.Message):
    __slots__ = ("engine", "conv_algorithm", "relu", "negative_slope")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    CONV_ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    RELU_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_SLOPE_FIELD_NUMBER: _ClassVar[int]
    engine: Engine
    conv_algorithm: str
    relu: bool
    negative_slope: float
    def __init__(self, engine: _Optional[_Union[Engine, str]] = ..., conv_algorithm: _Optional[str] = ..., relu: _Optional[bool] = ..., negative_slope: _Optional[float] = ...) -> None: ...

class InnerProductParameter(_message.Message):
    __slots__ = ("engine", "relu", "negative_slope")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    RELU_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_SLOPE_FIELD_NUMBER: _ClassVar[int]
    engine: Engine
    relu: bool
    negative_slope: float
    def __init__(self, engine: _Optional[_Union[Engine, str]] = ..., relu: _Optional[bool] = ..., negative_slope: _Optional[float] = ...) -> None: ...

class PoolingParameter(_message.Message):
    __slots__ = ("engine", "kernel_size_3d", "stride_3d", "pad_3d", "kernel_size", "stride", "pad")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_3D_FIELD_NUMBER: _ClassVar[int]
    STRIDE_3D_FIELD_NUMBER: _ClassVar[int]
    PAD_3D_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    engine: Engine
    kernel_size_3d: _containers.RepeatedScalarFieldContainer[int]
    stride_3d: _containers.RepeatedScalarFieldContainer[int]
    pad_3d: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    stride: _containers.RepeatedScalarFieldContainer[int]
    pad: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, engine: _Optional[_Union[Engine, str]] = ..., kernel_size_3d: _Optional[_Iterable[int]] = ..., stride_3d: _Optional[_Iterable[int]] = ..., pad_3d: _Optional[_Iterable[int]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., stride: _Optional[_Iterable[int]] = ..., pad: _Optional[_Iterable[int]] = ...) -> None: ...

class MemoryHints(_message.Message):
    __slots__ = ("optimize_train", "optimize_test", "exclude_blob")
    OPTIMIZE_TRAIN_FIELD_NUMBER: _ClassVar[int]
    OPTIMIZE_TEST_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_BLOB_FIELD_NUMBER: _ClassVar[int]
    optimize_train: bool
    optimize_test: bool
    exclude_blob: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, optimize_train: _Optional[bool] = ..., optimize_test: _Optional[bool] = ..., exclude_blob: _Optional[_Iterable[str]] = ...) -> None: ...

class CompileNetState(_message.Message):
    __slots__ = ("is_init", "bn_scale_remove", "bn_scale_merge", "kept_bn_layers", "negative_conv_names", "negative_conv_indexes")
    IS_INIT_FIELD_NUMBER: _ClassVar[int]
    BN_SCALE_REMOVE_FIELD_NUMBER: _ClassVar[int]
    BN_SCALE_MERGE_FIELD_NUMBER: _ClassVar[int]
    KEPT_BN_LAYERS_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_CONV_NAMES_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_CONV_INDEXES_FIELD_NUMBER: _ClassVar[int]
    is_init: bool
    bn_scale_remove: bool
    bn_scale_merge: bool
    kept_bn_layers: _containers.RepeatedScalarFieldContainer[str]
    negative_conv_names: _containers.RepeatedScalarFieldContainer[str]
    negative_conv_indexes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, is_init: _Optional[bool] = ..., bn_scale_remove: _Optional[bool] = ..., bn_scale_merge: _Optional[bool] = ..., kept_bn_layers: _Optional[_Iterable[str]] = ..., negative_conv_names: _Optional[_Iterable[str]] = ..., negative_conv_indexes: _Optional[_Iterable[int]] = ...) -> None: ...

class MultinodeParameter(_message.Message):
    __slots__ = ("model_parallel", "compress_layer_type_list")
    class ModelParallel(_message.Message):
        __slots__ = ("layer_from", "layer_to", "num_nodes", "model_parts")
        LAYER_FROM_FIELD_NUMBER: _ClassVar[int]
        LAYER_TO_FIELD_NUMBER: _ClassVar[int]
        NUM_NODES_FIELD_NUMBER: _ClassVar[int]
        MODEL_PARTS_FIELD_NUMBER: _ClassVar[int]
        layer_from: str
        layer_to: str
        num_nodes: int
        model_parts: int
        def __init__(self, layer_from: _Optional[str] = ..., layer_to: _Optional[str] = ..., num_nodes: _Optional[int] = ..., model_parts: _Optional[int] = ...) -> None: ...
    class LayerTypes(_message.Message):
        __slots__ = ("layer_type",)
        LAYER_TYPE_FIELD_NUMBER: _ClassVar[int]
        layer_type: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, layer_type: _Optional[_Iterable[str]] = ...) -> None: ...
    MODEL_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    COMPRESS_LAYER_TYPE_LIST_FIELD_NUMBER: _ClassVar[int]
    model_parallel: _containers.RepeatedCompositeFieldContainer[MultinodeParameter.ModelParallel]
    compress_layer_type_list: MultinodeParameter.LayerTypes
    def __init__(self, model_parallel: _Optional[_Iterable[_Union[MultinodeParameter.ModelParallel, _Mapping]]] = ..., compress_layer_type_list: _Optional[_Union[MultinodeParameter.LayerTypes, _Mapping]] = ...) -> None: ...

class MultinodeLayerParameter(_message.Message):
    __slots__ = ("num_nodes", "model_parts")
    NUM_NODES_FIELD_NUMBER: _ClassVar[int]
    MODEL_PARTS_FIELD_NUMBER: _ClassVar[int]
    num_nodes: int
    model_parts: int
    def __init__(self, num_nodes: _Optional[int] = ..., model_parts: _Optional[int] = ...) -> None: ...

class GradientCompression(_message.Message):
    __slots__ = ("param_grad_compress_enable",)
    PARAM_GRAD_COMPRESS_ENABLE_FIELD_NUMBER: _ClassVar[int]
    param_grad_compress_enable: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, param_grad_compress_enable: _Optional[_Iterable[bool]] = ...) -> None: ...
