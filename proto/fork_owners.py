"""The layer types of well-known forks that we lack, so that an error can say where to find a type's source."""

_TYPES = {
    "CMU-Perceptual-Computing-Lab/caffe_train": "CPMData",
    "NVIDIA/caffe": "DetectNetTransformation TRT",
    "chuanqi305/FocalLoss": "FocalLoss MultiBoxFocalLoss",
    "daijifeng001/caffe-mnc": "MaskPooling MaskResize ROIWarping",
    "eric612/MobileNet-YOLO": """AssistedExcitation GaussianYolov3 LaneData RegionLoss Reorg SegmentationEvaluate
        YoloDetectionOutput YoloSeg Yolov3 Yolov3DetectionOutput""",
    "facebook/C3D": "BlackHole Deconvolution3D L2Normalize",
    "gy20073/compact_bilinear_pooling": "Bilinear CompactBilinear L2Normalize SignedSqrt",
    "happynear/caffe-windows": """Arccos BatchContrastiveLoss ConfidencePenaltyLoss CorrelationLoss Cosine
        FCNAccuracy FocalLoss GeneralContrastiveLoss GeneralTripletLoss GlobalLSEMargin Gram Hotspot InnerDistance
        Insanity LabelSpecificRescale
        LargeMarginInnerProduct Local MovingNormalize MultiLabelImageData NCALoss Noise Pairwise PredictBox
        Proposal Slope SoftContrastiveLoss SoftTruncation SubRegion Transformer TripletLoss Truncation""",
    "hszhao/PSPNet": """AdaptiveBiasChannel BiasChannel DenseCRF DomainTransform DomainTransformForwardOnly ImageSegData
        MatRead MatWrite SegAccuracy SpatialProduct UniqueLabel""",
    "intel/caffe": "BoxData EvalDetection MnActivation RegionLoss Reorg SpatialDropout",
    "lmb-freiburg/flownet2": """Accum BlackAugmentation ChannelNorm Correlation Correlation1D CustomData
        DataAugmentation DisparityData Downsample FLOWriter FloatReader FloatWriter FlowAugmentation FlowWarp
        GenerateAugmentationParameters ImgReader ImgWriter LpqLoss Mean NegReLU PFMWriter Resample""",
    "pmgysel/caffe": "ConvolutionRistretto DeconvolutionRistretto FcRistretto LRNRistretto",
    "senlinuc/caffe_ocr": "DenseBlock ReverseTime SoftmaxWithLossMultiLabel",
    "shihenw/caffe": "CPMData",
    "torrvision/caffe": "MultiStageMeanfield",
    "unsky/Deformable-ConvNets-caffe": "Conadd DeformableConvolution",
    "wy1iu/LargeMargin_Softmax_Loss": "LargeMarginInnerProduct",
    "wy1iu/sphereface-plus": "InterClass",
    "xialuxi/arcface-caffe": "AdaCosAddmScale CombinedMargin",
    "yjxiong/caffe": "BatchReduction SegData SequenceData SyncBN",
    "zhaoweicai/cascade-rcnn": """BboxAccuracy BoxGroupOutput DecodeBBox DetectionData DetectionGroupAccuracy
        DetectionGroupLoss EvalData FrcnnOutput HardMining ProposalTarget ScaleRoute""",
}
"""By each fork's name on GitHub."""


def forks_with(name: str) -> list[str]:
    """The forks that have this type. The old spelling, IMAGE_SEG_DATA for ImageSegData, counts too."""
    word = name.replace("_", "").casefold()
    return [fork for fork, types in _TYPES.items() if word in types.casefold().split()]
