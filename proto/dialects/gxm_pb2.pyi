from demitasse.proto import demitasse_pb2 as _demitasse_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TRAIN: _ClassVar[Mode]
    VAL: _ClassVar[Mode]
    TEST: _ClassVar[Mode]

class DataType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FLOAT: _ClassVar[DataType]
    INT: _ClassVar[DataType]
    BF16: _ClassVar[DataType]
    FP16: _ClassVar[DataType]
    INT16: _ClassVar[DataType]
    INT8: _ClassVar[DataType]
    DFP16: _ClassVar[DataType]

class ComputeEngine(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LOOP: _ClassVar[ComputeEngine]
    XSMM: _ClassVar[ComputeEngine]
    MKL: _ClassVar[ComputeEngine]
    BLAS: _ClassVar[ComputeEngine]

class AlgorithmType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    AUTO: _ClassVar[AlgorithmType]
    DIRECT: _ClassVar[AlgorithmType]
TRAIN: Mode
VAL: Mode
TEST: Mode
FLOAT: DataType
INT: DataType
BF16: DataType
FP16: DataType
INT16: DataType
INT8: DataType
DFP16: DataType
LOOP: ComputeEngine
XSMM: ComputeEngine
MKL: ComputeEngine
BLAS: ComputeEngine
AUTO: AlgorithmType
DIRECT: AlgorithmType

class TensorShape(_message.Message):
    __slots__ = ("dim",)
    DIM_FIELD_NUMBER: _ClassVar[int]
    dim: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dim: _Optional[_Iterable[int]] = ...) -> None: ...

class TensorProto(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, data: _Optional[_Iterable[float]] = ...) -> None: ...

class FillerParameter(_message.Message):
    __slots__ = ("type", "value", "min", "max", "mean", "std", "sparse", "variance_norm")
    class VarianceNorm(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FAN_IN: _ClassVar[FillerParameter.VarianceNorm]
        FAN_OUT: _ClassVar[FillerParameter.VarianceNorm]
        AVERAGE: _ClassVar[FillerParameter.VarianceNorm]
    FAN_IN: FillerParameter.VarianceNorm
    FAN_OUT: FillerParameter.VarianceNorm
    AVERAGE: FillerParameter.VarianceNorm
    TYPE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FIELD_NUMBER: _ClassVar[int]
    VARIANCE_NORM_FIELD_NUMBER: _ClassVar[int]
    type: str
    value: float
    min: float
    max: float
    mean: float
    std: float
    sparse: int
    variance_norm: FillerParameter.VarianceNorm
    def __init__(self, type: _Optional[str] = ..., value: _Optional[float] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., mean: _Optional[float] = ..., std: _Optional[float] = ..., sparse: _Optional[int] = ..., variance_norm: _Optional[_Union[FillerParameter.VarianceNorm, str]] = ...) -> None: ...

class NTGParameter(_message.Message):
    __slots__ = ("name", "net", "test_net_param", "state", "node", "origin")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NET_FIELD_NUMBER: _ClassVar[int]
    TEST_NET_PARAM_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    name: str
    net: str
    test_net_param: NTGParameter
    state: NetState
    node: _containers.RepeatedCompositeFieldContainer[NodeParameter]
    origin: _demitasse_pb2.Origin
    def __init__(self, name: _Optional[str] = ..., net: _Optional[str] = ..., test_net_param: _Optional[_Union[NTGParameter, _Mapping]] = ..., state: _Optional[_Union[NetState, _Mapping]] = ..., node: _Optional[_Iterable[_Union[NodeParameter, _Mapping]]] = ..., origin: _Optional[_Union[_demitasse_pb2.Origin, _Mapping]] = ...) -> None: ...

class SolverParameter(_message.Message):
    __slots__ = ("max_epochs", "test_epoch", "lr_change_epochs", "learning_rate", "warmup_lr", "momentum", "weight_decay", "lr_policy", "gamma", "power", "stepsize", "max_iter", "step_values", "load_checkpoint", "checkpoint_dir", "checkpoint_format", "type", "delta", "momentum2", "rms_decay", "warmup_epochs", "data_type", "origin", "warmup")
    MAX_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    TEST_EPOCH_FIELD_NUMBER: _ClassVar[int]
    LR_CHANGE_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    WARMUP_LR_FIELD_NUMBER: _ClassVar[int]
    MOMENTUM_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_DECAY_FIELD_NUMBER: _ClassVar[int]
    LR_POLICY_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    POWER_FIELD_NUMBER: _ClassVar[int]
    STEPSIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_ITER_FIELD_NUMBER: _ClassVar[int]
    STEP_VALUES_FIELD_NUMBER: _ClassVar[int]
    LOAD_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_DIR_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FORMAT_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    MOMENTUM2_FIELD_NUMBER: _ClassVar[int]
    RMS_DECAY_FIELD_NUMBER: _ClassVar[int]
    WARMUP_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    WARMUP_FIELD_NUMBER: _ClassVar[int]
    max_epochs: int
    test_epoch: int
    lr_change_epochs: _containers.RepeatedScalarFieldContainer[int]
    learning_rate: _containers.RepeatedScalarFieldContainer[float]
    warmup_lr: _containers.RepeatedScalarFieldContainer[float]
    momentum: _containers.RepeatedScalarFieldContainer[float]
    weight_decay: _containers.RepeatedScalarFieldContainer[float]
    lr_policy: str
    gamma: float
    power: float
    stepsize: int
    max_iter: int
    step_values: _containers.RepeatedScalarFieldContainer[int]
    load_checkpoint: bool
    checkpoint_dir: str
    checkpoint_format: str
    type: str
    delta: float
    momentum2: float
    rms_decay: float
    warmup_epochs: int
    data_type: DataType
    origin: _demitasse_pb2.Origin
    warmup: bool
    def __init__(self, max_epochs: _Optional[int] = ..., test_epoch: _Optional[int] = ..., lr_change_epochs: _Optional[_Iterable[int]] = ..., learning_rate: _Optional[_Iterable[float]] = ..., warmup_lr: _Optional[_Iterable[float]] = ..., momentum: _Optional[_Iterable[float]] = ..., weight_decay: _Optional[_Iterable[float]] = ..., lr_policy: _Optional[str] = ..., gamma: _Optional[float] = ..., power: _Optional[float] = ..., stepsize: _Optional[int] = ..., max_iter: _Optional[int] = ..., step_values: _Optional[_Iterable[int]] = ..., load_checkpoint: _Optional[bool] = ..., checkpoint_dir: _Optional[str] = ..., checkpoint_format: _Optional[str] = ..., type: _Optional[str] = ..., delta: _Optional[float] = ..., momentum2: _Optional[float] = ..., rms_decay: _Optional[float] = ..., warmup_epochs: _Optional[int] = ..., data_type: _Optional[_Union[DataType, str]] = ..., origin: _Optional[_Union[_demitasse_pb2.Origin, _Mapping]] = ..., warmup: _Optional[bool] = ..., **kwargs) -> None: ...

class NetState(_message.Message):
    __slots__ = ("mode", "level", "stage")
    MODE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    mode: Mode
    level: int
    stage: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, mode: _Optional[_Union[Mode, str]] = ..., level: _Optional[int] = ..., stage: _Optional[_Iterable[str]] = ...) -> None: ...

class NetStateRule(_message.Message):
    __slots__ = ("mode", "min_level", "max_level", "stage", "not_stage")
    MODE_FIELD_NUMBER: _ClassVar[int]
    MIN_LEVEL_FIELD_NUMBER: _ClassVar[int]
    MAX_LEVEL_FIELD_NUMBER: _ClassVar[int]
    STAGE_FIELD_NUMBER: _ClassVar[int]
    NOT_STAGE_FIELD_NUMBER: _ClassVar[int]
    mode: Mode
    min_level: int
    max_level: int
    stage: _containers.RepeatedScalarFieldContainer[str]
    not_stage: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, mode: _Optional[_Union[Mode, str]] = ..., min_level: _Optional[int] = ..., max_level: _Optional[int] = ..., stage: _Optional[_Iterable[str]] = ..., not_stage: _Optional[_Iterable[str]] = ...) -> None: ...

class ParamSpec(_message.Message):
    __slots__ = ("name", "share_mode", "lr_mult", "decay_mult")
    class DimCheckMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STRICT: _ClassVar[ParamSpec.DimCheckMode]
        PERMISSIVE: _ClassVar[ParamSpec.DimCheckMode]
    STRICT: ParamSpec.DimCheckMode
    PERMISSIVE: ParamSpec.DimCheckMode
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARE_MODE_FIELD_NUMBER: _ClassVar[int]
    LR_MULT_FIELD_NUMBER: _ClassVar[int]
    DECAY_MULT_FIELD_NUMBER: _ClassVar[int]
    name: str
    share_mode: ParamSpec.DimCheckMode
    lr_mult: float
    decay_mult: float
    def __init__(self, name: _Optional[str] = ..., share_mode: _Optional[_Union[ParamSpec.DimCheckMode, str]] = ..., lr_mult: _Optional[float] = ..., decay_mult: _Optional[float] = ...) -> None: ...

class NodeParameter(_message.Message):
    __slots__ = ("name", "type", "bottom", "top", "mode", "loss_weight", "tensors", "propagate_down", "include", "exclude", "node", "param", "loss_param", "accuracy_param", "argmax_param", "concat_param", "convolution_param", "data_param", "dropout_param", "dummy_data_param", "eltwise_param", "embed_param", "fc_param", "fused_bnorm_param", "fused_conv_bn_param", "log_param", "pooling_param", "prelu_param", "relu_param", "softmax_param", "spp_param", "split_param", "tanh_param", "threshold_param", "window_data_param", "origin", "lrn_param")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    LOSS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    PROPAGATE_DOWN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    PARAM_FIELD_NUMBER: _ClassVar[int]
    LOSS_PARAM_FIELD_NUMBER: _ClassVar[int]
    ACCURACY_PARAM_FIELD_NUMBER: _ClassVar[int]
    ARGMAX_PARAM_FIELD_NUMBER: _ClassVar[int]
    CONCAT_PARAM_FIELD_NUMBER: _ClassVar[int]
    CONVOLUTION_PARAM_FIELD_NUMBER: _ClassVar[int]
    DATA_PARAM_FIELD_NUMBER: _ClassVar[int]
    DROPOUT_PARAM_FIELD_NUMBER: _ClassVar[int]
    DUMMY_DATA_PARAM_FIELD_NUMBER: _ClassVar[int]
    ELTWISE_PARAM_FIELD_NUMBER: _ClassVar[int]
    EMBED_PARAM_FIELD_NUMBER: _ClassVar[int]
    FC_PARAM_FIELD_NUMBER: _ClassVar[int]
    FUSED_BNORM_PARAM_FIELD_NUMBER: _ClassVar[int]
    FUSED_CONV_BN_PARAM_FIELD_NUMBER: _ClassVar[int]
    LOG_PARAM_FIELD_NUMBER: _ClassVar[int]
    POOLING_PARAM_FIELD_NUMBER: _ClassVar[int]
    PRELU_PARAM_FIELD_NUMBER: _ClassVar[int]
    RELU_PARAM_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_PARAM_FIELD_NUMBER: _ClassVar[int]
    SPP_PARAM_FIELD_NUMBER: _ClassVar[int]
    SPLIT_PARAM_FIELD_NUMBER: _ClassVar[int]
    TANH_PARAM_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_PARAM_FIELD_NUMBER: _ClassVar[int]
    WINDOW_DATA_PARAM_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    LRN_PARAM_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    bottom: _containers.RepeatedScalarFieldContainer[str]
    top: _containers.RepeatedScalarFieldContainer[str]
    mode: Mode
    loss_weight: _containers.RepeatedScalarFieldContainer[float]
    tensors: _containers.RepeatedCompositeFieldContainer[TensorProto]
    propagate_down: bool
    include: _containers.RepeatedCompositeFieldContainer[NetStateRule]
    exclude: _containers.RepeatedCompositeFieldContainer[NetStateRule]
    node: NodeParameter
    param: _containers.RepeatedCompositeFieldContainer[ParamSpec]
    loss_param: LossParameter
    accuracy_param: AccuracyParameter
    argmax_param: ArgMaxParameter
    concat_param: ConcatParameter
    convolution_param: ConvolutionParameter
    data_param: DataParameter
    dropout_param: DropoutParameter
    dummy_data_param: DummyDataParameter
    eltwise_param: EltwiseParameter
    embed_param: EmbedParameter
    fc_param: FullyConnectedParameter
    fused_bnorm_param: FusedBNormParameter
    fused_conv_bn_param: FusedConvBNParameter
    log_param: LogParameter
    pooling_param: PoolingParameter
    prelu_param: PReLUParameter
    relu_param: ReLUParameter
    softmax_param: SoftmaxParameter
    spp_param: SPPParameter
    split_param: SplitParameter
    tanh_param: TanHParameter
    threshold_param: ThresholdParameter
    window_data_param: WindowDataParameter
    origin: _demitasse_pb2.Origin
    lrn_param: LRNParameter
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., bottom: _Optional[_Iterable[str]] = ..., top: _Optional[_Iterable[str]] = ..., mode: _Optional[_Union[Mode, str]] = ..., loss_weight: _Optional[_Iterable[float]] = ..., tensors: _Optional[_Iterable[_Union[TensorProto, _Mapping]]] = ..., propagate_down: _Optional[bool] = ..., include: _Optional[_Iterable[_Union[NetStateRule, _Mapping]]] = ..., exclude: _Optional[_Iterable[_Union[NetStateRule, _Mapping]]] = ..., node: _Optional[_Union[NodeParameter, _Mapping]] = ..., param: _Optional[_Iterable[_Union[ParamSpec, _Mapping]]] = ..., loss_param: _Optional[_Union[LossParameter, _Mapping]] = ..., accuracy_param: _Optional[_Union[AccuracyParameter, _Mapping]] = ..., argmax_param: _Optional[_Union[ArgMaxParameter, _Mapping]] = ..., concat_param: _Optional[_Union[ConcatParameter, _Mapping]] = ..., convolution_param: _Optional[_Union[ConvolutionParameter, _Mapping]] = ..., data_param: _Optional[_Union[DataParameter, _Mapping]] = ..., dropout_param: _Optional[_Union[DropoutParameter, _Mapping]] = ..., dummy_data_param: _Optional[_Union[DummyDataParameter, _Mapping]] = ..., eltwise_param: _Optional[_Union[EltwiseParameter, _Mapping]] = ..., embed_param: _Optional[_Union[EmbedParameter, _Mapping]] = ..., fc_param: _Optional[_Union[FullyConnectedParameter, _Mapping]] = ..., fused_bnorm_param: _Optional[_Union[FusedBNormParameter, _Mapping]] = ..., fused_conv_bn_param: _Optional[_Union[FusedConvBNParameter, _Mapping]] = ..., log_param: _Optional[_Union[LogParameter, _Mapping]] = ..., pooling_param: _Optional[_Union[PoolingParameter, _Mapping]] = ..., prelu_param: _Optional[_Union[PReLUParameter, _Mapping]] = ..., relu_param: _Optional[_Union[ReLUParameter, _Mapping]] = ..., softmax_param: _Optional[_Union[SoftmaxParameter, _Mapping]] = ..., spp_param: _Optional[_Union[SPPParameter, _Mapping]] = ..., split_param: _Optional[_Union[SplitParameter, _Mapping]] = ..., tanh_param: _Optional[_Union[TanHParameter, _Mapping]] = ..., threshold_param: _Optional[_Union[ThresholdParameter, _Mapping]] = ..., window_data_param: _Optional[_Union[WindowDataParameter, _Mapping]] = ..., origin: _Optional[_Union[_demitasse_pb2.Origin, _Mapping]] = ..., lrn_param: _Optional[_Union[LRNParameter, _Mapping]] = ...) -> None: ...

class AccuracyParameter(_message.Message):
    __slots__ = ("top_k", "axis", "ignore_label")
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    IGNORE_LABEL_FIELD_NUMBER: _ClassVar[int]
    top_k: int
    axis: int
    ignore_label: int
    def __init__(self, top_k: _Optional[int] = ..., axis: _Optional[int] = ..., ignore_label: _Optional[int] = ...) -> None: ...

class ArgMaxParameter(_message.Message):
    __slots__ = ("out_max_val", "top_k", "axis")
    OUT_MAX_VAL_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    out_max_val: bool
    top_k: int
    axis: int
    def __init__(self, out_max_val: _Optional[bool] = ..., top_k: _Optional[int] = ..., axis: _Optional[int] = ...) -> None: ...

class ConcatParameter(_message.Message):
    __slots__ = ("axis", "engine", "algotype", "data_type")
    AXIS_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    axis: int
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, axis: _Optional[int] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class ConvolutionParameter(_message.Message):
    __slots__ = ("num_output", "bias_term", "pad", "opad", "kernel_size", "group", "stride", "weight_filler", "bias_filler", "dilation", "pad_h", "pad_w", "pad_d", "kernel_h", "kernel_w", "kernel_d", "stride_h", "stride_w", "stride_d", "opad_h", "opad_w", "opad_d", "ndims", "engine", "algotype", "fusedReLU", "bwd_relu", "compute_stats", "physical_padding", "data_type")
    NUM_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    BIAS_TERM_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    OPAD_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FILLER_FIELD_NUMBER: _ClassVar[int]
    BIAS_FILLER_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    PAD_H_FIELD_NUMBER: _ClassVar[int]
    PAD_W_FIELD_NUMBER: _ClassVar[int]
    PAD_D_FIELD_NUMBER: _ClassVar[int]
    KERNEL_H_FIELD_NUMBER: _ClassVar[int]
    KERNEL_W_FIELD_NUMBER: _ClassVar[int]
    KERNEL_D_FIELD_NUMBER: _ClassVar[int]
    STRIDE_H_FIELD_NUMBER: _ClassVar[int]
    STRIDE_W_FIELD_NUMBER: _ClassVar[int]
    STRIDE_D_FIELD_NUMBER: _ClassVar[int]
    OPAD_H_FIELD_NUMBER: _ClassVar[int]
    OPAD_W_FIELD_NUMBER: _ClassVar[int]
    OPAD_D_FIELD_NUMBER: _ClassVar[int]
    NDIMS_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    FUSEDRELU_FIELD_NUMBER: _ClassVar[int]
    BWD_RELU_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_STATS_FIELD_NUMBER: _ClassVar[int]
    PHYSICAL_PADDING_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    num_output: int
    bias_term: bool
    pad: _containers.RepeatedScalarFieldContainer[int]
    opad: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    group: int
    stride: _containers.RepeatedScalarFieldContainer[int]
    weight_filler: FillerParameter
    bias_filler: FillerParameter
    dilation: _containers.RepeatedScalarFieldContainer[int]
    pad_h: int
    pad_w: int
    pad_d: int
    kernel_h: int
    kernel_w: int
    kernel_d: int
    stride_h: int
    stride_w: int
    stride_d: int
    opad_h: int
    opad_w: int
    opad_d: int
    ndims: int
    engine: ComputeEngine
    algotype: AlgorithmType
    fusedReLU: bool
    bwd_relu: bool
    compute_stats: bool
    physical_padding: bool
    data_type: DataType
    def __init__(self, num_output: _Optional[int] = ..., bias_term: _Optional[bool] = ..., pad: _Optional[_Iterable[int]] = ..., opad: _Optional[_Iterable[int]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., group: _Optional[int] = ..., stride: _Optional[_Iterable[int]] = ..., weight_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., bias_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., dilation: _Optional[_Iterable[int]] = ..., pad_h: _Optional[int] = ..., pad_w: _Optional[int] = ..., pad_d: _Optional[int] = ..., kernel_h: _Optional[int] = ..., kernel_w: _Optional[int] = ..., kernel_d: _Optional[int] = ..., stride_h: _Optional[int] = ..., stride_w: _Optional[int] = ..., stride_d: _Optional[int] = ..., opad_h: _Optional[int] = ..., opad_w: _Optional[int] = ..., opad_d: _Optional[int] = ..., ndims: _Optional[int] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., fusedReLU: _Optional[bool] = ..., bwd_relu: _Optional[bool] = ..., compute_stats: _Optional[bool] = ..., physical_padding: _Optional[bool] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class DataParameter(_message.Message):
    __slots__ = ("train_source", "test_source", "batch_size", "backend", "lookahead", "root_folder", "num_train_files", "num_test_files", "train_data_info", "test_data_info", "image_xform_param", "data_type", "label_data_type", "split_db", "train_list", "test_list", "numsplits", "shuffle", "engine")
    class DB(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FLATFILE: _ClassVar[DataParameter.DB]
        LEVELDB: _ClassVar[DataParameter.DB]
        LMDB: _ClassVar[DataParameter.DB]
    FLATFILE: DataParameter.DB
    LEVELDB: DataParameter.DB
    LMDB: DataParameter.DB
    TRAIN_SOURCE_FIELD_NUMBER: _ClassVar[int]
    TEST_SOURCE_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    LOOKAHEAD_FIELD_NUMBER: _ClassVar[int]
    ROOT_FOLDER_FIELD_NUMBER: _ClassVar[int]
    NUM_TRAIN_FILES_FIELD_NUMBER: _ClassVar[int]
    NUM_TEST_FILES_FIELD_NUMBER: _ClassVar[int]
    TRAIN_DATA_INFO_FIELD_NUMBER: _ClassVar[int]
    TEST_DATA_INFO_FIELD_NUMBER: _ClassVar[int]
    IMAGE_XFORM_PARAM_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    LABEL_DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    SPLIT_DB_FIELD_NUMBER: _ClassVar[int]
    TRAIN_LIST_FIELD_NUMBER: _ClassVar[int]
    TEST_LIST_FIELD_NUMBER: _ClassVar[int]
    NUMSPLITS_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    train_source: str
    test_source: str
    batch_size: int
    backend: DataParameter.DB
    lookahead: int
    root_folder: str
    num_train_files: int
    num_test_files: int
    train_data_info: str
    test_data_info: str
    image_xform_param: ImageTransformParameter
    data_type: DataType
    label_data_type: DataType
    split_db: bool
    train_list: str
    test_list: str
    numsplits: int
    shuffle: bool
    engine: ComputeEngine
    def __init__(self, train_source: _Optional[str] = ..., test_source: _Optional[str] = ..., batch_size: _Optional[int] = ..., backend: _Optional[_Union[DataParameter.DB, str]] = ..., lookahead: _Optional[int] = ..., root_folder: _Optional[str] = ..., num_train_files: _Optional[int] = ..., num_test_files: _Optional[int] = ..., train_data_info: _Optional[str] = ..., test_data_info: _Optional[str] = ..., image_xform_param: _Optional[_Union[ImageTransformParameter, _Mapping]] = ..., data_type: _Optional[_Union[DataType, str]] = ..., label_data_type: _Optional[_Union[DataType, str]] = ..., split_db: _Optional[bool] = ..., train_list: _Optional[str] = ..., test_list: _Optional[str] = ..., numsplits: _Optional[int] = ..., shuffle: _Optional[bool] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ...) -> None: ...

class DropoutParameter(_message.Message):
    __slots__ = ("dropout_ratio", "engine", "algotype", "data_type")
    DROPOUT_RATIO_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    dropout_ratio: float
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, dropout_ratio: _Optional[float] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class DummyDataParameter(_message.Message):
    __slots__ = ("data_filler", "shape", "pad_h", "pad_w", "engine", "data_type")
    DATA_FILLER_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    PAD_H_FIELD_NUMBER: _ClassVar[int]
    PAD_W_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    data_filler: _containers.RepeatedCompositeFieldContainer[FillerParameter]
    shape: _containers.RepeatedCompositeFieldContainer[TensorShape]
    pad_h: int
    pad_w: int
    engine: ComputeEngine
    data_type: DataType
    def __init__(self, data_filler: _Optional[_Iterable[_Union[FillerParameter, _Mapping]]] = ..., shape: _Optional[_Iterable[_Union[TensorShape, _Mapping]]] = ..., pad_h: _Optional[int] = ..., pad_w: _Optional[int] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class EltwiseParameter(_message.Message):
    __slots__ = ("op", "coeff", "stable_prod_grad", "engine", "algotype", "data_type")
    class EltwiseOp(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ELSUM: _ClassVar[EltwiseParameter.EltwiseOp]
        ELPROD: _ClassVar[EltwiseParameter.EltwiseOp]
        ELMAX: _ClassVar[EltwiseParameter.EltwiseOp]
    ELSUM: EltwiseParameter.EltwiseOp
    ELPROD: EltwiseParameter.EltwiseOp
    ELMAX: EltwiseParameter.EltwiseOp
    OP_FIELD_NUMBER: _ClassVar[int]
    COEFF_FIELD_NUMBER: _ClassVar[int]
    STABLE_PROD_GRAD_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    op: EltwiseParameter.EltwiseOp
    coeff: float
    stable_prod_grad: bool
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, op: _Optional[_Union[EltwiseParameter.EltwiseOp, str]] = ..., coeff: _Optional[float] = ..., stable_prod_grad: _Optional[bool] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class EmbedParameter(_message.Message):
    __slots__ = ("num_output", "input_dim", "bias_term", "weight_filler", "bias_filler")
    NUM_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    INPUT_DIM_FIELD_NUMBER: _ClassVar[int]
    BIAS_TERM_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FILLER_FIELD_NUMBER: _ClassVar[int]
    BIAS_FILLER_FIELD_NUMBER: _ClassVar[int]
    num_output: int
    input_dim: int
    bias_term: bool
    weight_filler: FillerParameter
    bias_filler: FillerParameter
    def __init__(self, num_output: _Optional[int] = ..., input_dim: _Optional[int] = ..., bias_term: _Optional[bool] = ..., weight_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., bias_filler: _Optional[_Union[FillerParameter, _Mapping]] = ...) -> None: ...

class FullyConnectedParameter(_message.Message):
    __slots__ = ("num_output", "bias_term", "weight_filler", "bias_filler", "axis", "transpose", "num_timesteps", "activation_term", "activation_filler", "engine", "algotype", "data_type")
    NUM_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    BIAS_TERM_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FILLER_FIELD_NUMBER: _ClassVar[int]
    BIAS_FILLER_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    NUM_TIMESTEPS_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_TERM_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FILLER_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    num_output: int
    bias_term: bool
    weight_filler: FillerParameter
    bias_filler: FillerParameter
    axis: int
    transpose: bool
    num_timesteps: int
    activation_term: bool
    activation_filler: FillerParameter
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, num_output: _Optional[int] = ..., bias_term: _Optional[bool] = ..., weight_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., bias_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., axis: _Optional[int] = ..., transpose: _Optional[bool] = ..., num_timesteps: _Optional[int] = ..., activation_term: _Optional[bool] = ..., activation_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class FusedBNormParameter(_message.Message):
    __slots__ = ("use_global_stats", "mmf", "eps", "relu", "bwd_relu", "eltwise", "pad", "pad_h", "pad_w", "pad_d", "ipad", "ipad_h", "ipad_w", "ipad_d", "stride", "stride_h", "stride_w", "stride_d", "lr_mult", "decay_mult", "engine", "algotype", "data_type")
    USE_GLOBAL_STATS_FIELD_NUMBER: _ClassVar[int]
    MMF_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    RELU_FIELD_NUMBER: _ClassVar[int]
    BWD_RELU_FIELD_NUMBER: _ClassVar[int]
    ELTWISE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    PAD_H_FIELD_NUMBER: _ClassVar[int]
    PAD_W_FIELD_NUMBER: _ClassVar[int]
    PAD_D_FIELD_NUMBER: _ClassVar[int]
    IPAD_FIELD_NUMBER: _ClassVar[int]
    IPAD_H_FIELD_NUMBER: _ClassVar[int]
    IPAD_W_FIELD_NUMBER: _ClassVar[int]
    IPAD_D_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_H_FIELD_NUMBER: _ClassVar[int]
    STRIDE_W_FIELD_NUMBER: _ClassVar[int]
    STRIDE_D_FIELD_NUMBER: _ClassVar[int]
    LR_MULT_FIELD_NUMBER: _ClassVar[int]
    DECAY_MULT_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    use_global_stats: bool
    mmf: float
    eps: float
    relu: bool
    bwd_relu: bool
    eltwise: bool
    pad: _containers.RepeatedScalarFieldContainer[int]
    pad_h: int
    pad_w: int
    pad_d: int
    ipad: _containers.RepeatedScalarFieldContainer[int]
    ipad_h: int
    ipad_w: int
    ipad_d: int
    stride: _containers.RepeatedScalarFieldContainer[int]
    stride_h: int
    stride_w: int
    stride_d: int
    lr_mult: float
    decay_mult: float
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, use_global_stats: _Optional[bool] = ..., mmf: _Optional[float] = ..., eps: _Optional[float] = ..., relu: _Optional[bool] = ..., bwd_relu: _Optional[bool] = ..., eltwise: _Optional[bool] = ..., pad: _Optional[_Iterable[int]] = ..., pad_h: _Optional[int] = ..., pad_w: _Optional[int] = ..., pad_d: _Optional[int] = ..., ipad: _Optional[_Iterable[int]] = ..., ipad_h: _Optional[int] = ..., ipad_w: _Optional[int] = ..., ipad_d: _Optional[int] = ..., stride: _Optional[_Iterable[int]] = ..., stride_h: _Optional[int] = ..., stride_w: _Optional[int] = ..., stride_d: _Optional[int] = ..., lr_mult: _Optional[float] = ..., decay_mult: _Optional[float] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class FusedConvBNParameter(_message.Message):
    __slots__ = ("num_output", "ipad", "mpad", "opad", "kernel_size", "group", "c_stride", "bn_stride", "weight_filler", "dilation", "ipad_h", "ipad_w", "mpad_h", "mpad_w", "opad_h", "opad_w", "kernel_h", "kernel_w", "c_stride_h", "c_stride_w", "bn_stride_h", "bn_stride_w", "ndims", "relu_fwd", "relu_bwd", "physical_padding", "use_global_stats", "mmf", "eps", "eltwise", "engine", "algotype", "data_type")
    NUM_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    IPAD_FIELD_NUMBER: _ClassVar[int]
    MPAD_FIELD_NUMBER: _ClassVar[int]
    OPAD_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    C_STRIDE_FIELD_NUMBER: _ClassVar[int]
    BN_STRIDE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FILLER_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    IPAD_H_FIELD_NUMBER: _ClassVar[int]
    IPAD_W_FIELD_NUMBER: _ClassVar[int]
    MPAD_H_FIELD_NUMBER: _ClassVar[int]
    MPAD_W_FIELD_NUMBER: _ClassVar[int]
    OPAD_H_FIELD_NUMBER: _ClassVar[int]
    OPAD_W_FIELD_NUMBER: _ClassVar[int]
    KERNEL_H_FIELD_NUMBER: _ClassVar[int]
    KERNEL_W_FIELD_NUMBER: _ClassVar[int]
    C_STRIDE_H_FIELD_NUMBER: _ClassVar[int]
    C_STRIDE_W_FIELD_NUMBER: _ClassVar[int]
    BN_STRIDE_H_FIELD_NUMBER: _ClassVar[int]
    BN_STRIDE_W_FIELD_NUMBER: _ClassVar[int]
    NDIMS_FIELD_NUMBER: _ClassVar[int]
    RELU_FWD_FIELD_NUMBER: _ClassVar[int]
    RELU_BWD_FIELD_NUMBER: _ClassVar[int]
    PHYSICAL_PADDING_FIELD_NUMBER: _ClassVar[int]
    USE_GLOBAL_STATS_FIELD_NUMBER: _ClassVar[int]
    MMF_FIELD_NUMBER: _ClassVar[int]
    EPS_FIELD_NUMBER: _ClassVar[int]
    ELTWISE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    num_output: int
    ipad: _containers.RepeatedScalarFieldContainer[int]
    mpad: _containers.RepeatedScalarFieldContainer[int]
    opad: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    group: int
    c_stride: _containers.RepeatedScalarFieldContainer[int]
    bn_stride: _containers.RepeatedScalarFieldContainer[int]
    weight_filler: FillerParameter
    dilation: _containers.RepeatedScalarFieldContainer[int]
    ipad_h: int
    ipad_w: int
    mpad_h: int
    mpad_w: int
    opad_h: int
    opad_w: int
    kernel_h: int
    kernel_w: int
    c_stride_h: int
    c_stride_w: int
    bn_stride_h: int
    bn_stride_w: int
    ndims: int
    relu_fwd: bool
    relu_bwd: bool
    physical_padding: bool
    use_global_stats: bool
    mmf: float
    eps: float
    eltwise: bool
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, num_output: _Optional[int] = ..., ipad: _Optional[_Iterable[int]] = ..., mpad: _Optional[_Iterable[int]] = ..., opad: _Optional[_Iterable[int]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., group: _Optional[int] = ..., c_stride: _Optional[_Iterable[int]] = ..., bn_stride: _Optional[_Iterable[int]] = ..., weight_filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., dilation: _Optional[_Iterable[int]] = ..., ipad_h: _Optional[int] = ..., ipad_w: _Optional[int] = ..., mpad_h: _Optional[int] = ..., mpad_w: _Optional[int] = ..., opad_h: _Optional[int] = ..., opad_w: _Optional[int] = ..., kernel_h: _Optional[int] = ..., kernel_w: _Optional[int] = ..., c_stride_h: _Optional[int] = ..., c_stride_w: _Optional[int] = ..., bn_stride_h: _Optional[int] = ..., bn_stride_w: _Optional[int] = ..., ndims: _Optional[int] = ..., relu_fwd: _Optional[bool] = ..., relu_bwd: _Optional[bool] = ..., physical_padding: _Optional[bool] = ..., use_global_stats: _Optional[bool] = ..., mmf: _Optional[float] = ..., eps: _Optional[float] = ..., eltwise: _Optional[bool] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class ImageTransformParameter(_message.Message):
    __slots__ = ("scale", "jitters", "mirror", "crop_size", "crop_h", "crop_w", "crop_image", "mean_file", "mean_values", "force_color", "force_gray", "channels", "vignette", "color_bump", "orig_size", "orig_h", "orig_w", "test_views", "scale_values", "scalejittering_min", "scalejittering_max", "min_percent_area", "max_percent_area", "min_aspect_ratio", "max_aspect_ratio", "test_smaller_side", "pad_h", "pad_w", "physical_padding")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    JITTERS_FIELD_NUMBER: _ClassVar[int]
    MIRROR_FIELD_NUMBER: _ClassVar[int]
    CROP_SIZE_FIELD_NUMBER: _ClassVar[int]
    CROP_H_FIELD_NUMBER: _ClassVar[int]
    CROP_W_FIELD_NUMBER: _ClassVar[int]
    CROP_IMAGE_FIELD_NUMBER: _ClassVar[int]
    MEAN_FILE_FIELD_NUMBER: _ClassVar[int]
    MEAN_VALUES_FIELD_NUMBER: _ClassVar[int]
    FORCE_COLOR_FIELD_NUMBER: _ClassVar[int]
    FORCE_GRAY_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    VIGNETTE_FIELD_NUMBER: _ClassVar[int]
    COLOR_BUMP_FIELD_NUMBER: _ClassVar[int]
    ORIG_SIZE_FIELD_NUMBER: _ClassVar[int]
    ORIG_H_FIELD_NUMBER: _ClassVar[int]
    ORIG_W_FIELD_NUMBER: _ClassVar[int]
    TEST_VIEWS_FIELD_NUMBER: _ClassVar[int]
    SCALE_VALUES_FIELD_NUMBER: _ClassVar[int]
    SCALEJITTERING_MIN_FIELD_NUMBER: _ClassVar[int]
    SCALEJITTERING_MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_PERCENT_AREA_FIELD_NUMBER: _ClassVar[int]
    MAX_PERCENT_AREA_FIELD_NUMBER: _ClassVar[int]
    MIN_ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    MAX_ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    TEST_SMALLER_SIDE_FIELD_NUMBER: _ClassVar[int]
    PAD_H_FIELD_NUMBER: _ClassVar[int]
    PAD_W_FIELD_NUMBER: _ClassVar[int]
    PHYSICAL_PADDING_FIELD_NUMBER: _ClassVar[int]
    scale: int
    jitters: _containers.RepeatedScalarFieldContainer[int]
    mirror: bool
    crop_size: _containers.RepeatedScalarFieldContainer[int]
    crop_h: int
    crop_w: int
    crop_image: bool
    mean_file: str
    mean_values: _containers.RepeatedScalarFieldContainer[float]
    force_color: bool
    force_gray: bool
    channels: int
    vignette: bool
    color_bump: bool
    orig_size: _containers.RepeatedScalarFieldContainer[int]
    orig_h: int
    orig_w: int
    test_views: int
    scale_values: _containers.RepeatedScalarFieldContainer[float]
    scalejittering_min: float
    scalejittering_max: float
    min_percent_area: float
    max_percent_area: float
    min_aspect_ratio: float
    max_aspect_ratio: float
    test_smaller_side: int
    pad_h: int
    pad_w: int
    physical_padding: bool
    def __init__(self, scale: _Optional[int] = ..., jitters: _Optional[_Iterable[int]] = ..., mirror: _Optional[bool] = ..., crop_size: _Optional[_Iterable[int]] = ..., crop_h: _Optional[int] = ..., crop_w: _Optional[int] = ..., crop_image: _Optional[bool] = ..., mean_file: _Optional[str] = ..., mean_values: _Optional[_Iterable[float]] = ..., force_color: _Optional[bool] = ..., force_gray: _Optional[bool] = ..., channels: _Optional[int] = ..., vignette: _Optional[bool] = ..., color_bump: _Optional[bool] = ..., orig_size: _Optional[_Iterable[int]] = ..., orig_h: _Optional[int] = ..., orig_w: _Optional[int] = ..., test_views: _Optional[int] = ..., scale_values: _Optional[_Iterable[float]] = ..., scalejittering_min: _Optional[float] = ..., scalejittering_max: _Optional[float] = ..., min_percent_area: _Optional[float] = ..., max_percent_area: _Optional[float] = ..., min_aspect_ratio: _Optional[float] = ..., max_aspect_ratio: _Optional[float] = ..., test_smaller_side: _Optional[int] = ..., pad_h: _Optional[int] = ..., pad_w: _Optional[int] = ..., physical_padding: _Optional[bool] = ...) -> None: ...

class LogParameter(_message.Message):
    __slots__ = ("base", "scale", "shift")
    BASE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    base: float
    scale: float
    shift: float
    def __init__(self, base: _Optional[float] = ..., scale: _Optional[float] = ..., shift: _Optional[float] = ...) -> None: ...

class LossParameter(_message.Message):
    __slots__ = ("ignore_label", "normalization", "normalize")
    class NormalizationMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FULL: _ClassVar[LossParameter.NormalizationMode]
        VALID: _ClassVar[LossParameter.NormalizationMode]
        BATCH_SIZE: _ClassVar[LossParameter.NormalizationMode]
        NONE: _ClassVar[LossParameter.NormalizationMode]
    FULL: LossParameter.NormalizationMode
    VALID: LossParameter.NormalizationMode
    BATCH_SIZE: LossParameter.NormalizationMode
    NONE: LossParameter.NormalizationMode
    IGNORE_LABEL_FIELD_NUMBER: _ClassVar[int]
    NORMALIZATION_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_FIELD_NUMBER: _ClassVar[int]
    ignore_label: int
    normalization: LossParameter.NormalizationMode
    normalize: bool
    def __init__(self, ignore_label: _Optional[int] = ..., normalization: _Optional[_Union[LossParameter.NormalizationMode, str]] = ..., normalize: _Optional[bool] = ...) -> None: ...

class PoolingParameter(_message.Message):
    __slots__ = ("pool", "kernel_size", "kernel_h", "kernel_w", "kernel_d", "stride", "stride_h", "stride_w", "stride_d", "pad", "pad_h", "pad_w", "pad_d", "ndims", "engine", "global_pooling", "algotype", "data_type")
    class PoolMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MAX: _ClassVar[PoolingParameter.PoolMethod]
        AVE: _ClassVar[PoolingParameter.PoolMethod]
        STOCHASTIC: _ClassVar[PoolingParameter.PoolMethod]
    MAX: PoolingParameter.PoolMethod
    AVE: PoolingParameter.PoolMethod
    STOCHASTIC: PoolingParameter.PoolMethod
    POOL_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    KERNEL_H_FIELD_NUMBER: _ClassVar[int]
    KERNEL_W_FIELD_NUMBER: _ClassVar[int]
    KERNEL_D_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_H_FIELD_NUMBER: _ClassVar[int]
    STRIDE_W_FIELD_NUMBER: _ClassVar[int]
    STRIDE_D_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    PAD_H_FIELD_NUMBER: _ClassVar[int]
    PAD_W_FIELD_NUMBER: _ClassVar[int]
    PAD_D_FIELD_NUMBER: _ClassVar[int]
    NDIMS_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_POOLING_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    pool: PoolingParameter.PoolMethod
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    kernel_h: int
    kernel_w: int
    kernel_d: int
    stride: _containers.RepeatedScalarFieldContainer[int]
    stride_h: int
    stride_w: int
    stride_d: int
    pad: _containers.RepeatedScalarFieldContainer[int]
    pad_h: int
    pad_w: int
    pad_d: int
    ndims: int
    engine: ComputeEngine
    global_pooling: bool
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, pool: _Optional[_Union[PoolingParameter.PoolMethod, str]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., kernel_h: _Optional[int] = ..., kernel_w: _Optional[int] = ..., kernel_d: _Optional[int] = ..., stride: _Optional[_Iterable[int]] = ..., stride_h: _Optional[int] = ..., stride_w: _Optional[int] = ..., stride_d: _Optional[int] = ..., pad: _Optional[_Iterable[int]] = ..., pad_h: _Optional[int] = ..., pad_w: _Optional[int] = ..., pad_d: _Optional[int] = ..., ndims: _Optional[int] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., global_pooling: _Optional[bool] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class ReLUParameter(_message.Message):
    __slots__ = ("negative_slope", "engine", "algotype", "data_type")
    NEGATIVE_SLOPE_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    negative_slope: float
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, negative_slope: _Optional[float] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class SoftmaxParameter(_message.Message):
    __slots__ = ("engine", "axis", "algotype", "data_type")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    engine: ComputeEngine
    axis: int
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, engine: _Optional[_Union[ComputeEngine, str]] = ..., axis: _Optional[int] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class SplitParameter(_message.Message):
    __slots__ = ("engine", "algotype", "data_type")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    engine: ComputeEngine
    algotype: AlgorithmType
    data_type: DataType
    def __init__(self, engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ..., data_type: _Optional[_Union[DataType, str]] = ...) -> None: ...

class TanHParameter(_message.Message):
    __slots__ = ("engine", "algotype")
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    engine: ComputeEngine
    algotype: AlgorithmType
    def __init__(self, engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ...) -> None: ...

class ThresholdParameter(_message.Message):
    __slots__ = ("threshold",)
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    threshold: float
    def __init__(self, threshold: _Optional[float] = ...) -> None: ...

class WindowDataParameter(_message.Message):
    __slots__ = ("source", "scale", "mean_file", "batch_size", "crop_size", "mirror", "fg_threshold", "bg_threshold", "fg_fraction", "context_pad", "crop_mode", "cache_images", "root_folder")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    MEAN_FILE_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    CROP_SIZE_FIELD_NUMBER: _ClassVar[int]
    MIRROR_FIELD_NUMBER: _ClassVar[int]
    FG_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    BG_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    FG_FRACTION_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_PAD_FIELD_NUMBER: _ClassVar[int]
    CROP_MODE_FIELD_NUMBER: _ClassVar[int]
    CACHE_IMAGES_FIELD_NUMBER: _ClassVar[int]
    ROOT_FOLDER_FIELD_NUMBER: _ClassVar[int]
    source: str
    scale: float
    mean_file: str
    batch_size: int
    crop_size: int
    mirror: bool
    fg_threshold: float
    bg_threshold: float
    fg_fraction: float
    context_pad: int
    crop_mode: str
    cache_images: bool
    root_folder: str
    def __init__(self, source: _Optional[str] = ..., scale: _Optional[float] = ..., mean_file: _Optional[str] = ..., batch_size: _Optional[int] = ..., crop_size: _Optional[int] = ..., mirror: _Optional[bool] = ..., fg_threshold: _Optional[float] = ..., bg_threshold: _Optional[float] = ..., fg_fraction: _Optional[float] = ..., context_pad: _Optional[int] = ..., crop_mode: _Optional[str] = ..., cache_images: _Optional[bool] = ..., root_folder: _Optional[str] = ...) -> None: ...

class SPPParameter(_message.Message):
    __slots__ = ("pyramid_height", "pool", "engine", "algotype")
    class PoolMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MAX: _ClassVar[SPPParameter.PoolMethod]
        AVE: _ClassVar[SPPParameter.PoolMethod]
        STOCHASTIC: _ClassVar[SPPParameter.PoolMethod]
    MAX: SPPParameter.PoolMethod
    AVE: SPPParameter.PoolMethod
    STOCHASTIC: SPPParameter.PoolMethod
    PYRAMID_HEIGHT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    ALGOTYPE_FIELD_NUMBER: _ClassVar[int]
    pyramid_height: int
    pool: SPPParameter.PoolMethod
    engine: ComputeEngine
    algotype: AlgorithmType
    def __init__(self, pyramid_height: _Optional[int] = ..., pool: _Optional[_Union[SPPParameter.PoolMethod, str]] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ..., algotype: _Optional[_Union[AlgorithmType, str]] = ...) -> None: ...

class PReLUParameter(_message.Message):
    __slots__ = ("filler", "channel_shared")
    FILLER_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_SHARED_FIELD_NUMBER: _ClassVar[int]
    filler: FillerParameter
    channel_shared: bool
    def __init__(self, filler: _Optional[_Union[FillerParameter, _Mapping]] = ..., channel_shared: _Optional[bool] = ...) -> None: ...

class LRNParameter(_message.Message):
    __slots__ = ("local_size", "alpha", "beta", "engine")
    LOCAL_SIZE_FIELD_NUMBER: _ClassVar[int]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    local_size: int
    alpha: float
    beta: float
    engine: ComputeEngine
    def __init__(self, local_size: _Optional[int] = ..., alpha: _Optional[float] = ..., beta: _Optional[float] = ..., engine: _Optional[_Union[ComputeEngine, str]] = ...) -> None: ...
