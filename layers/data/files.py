"""Data layers that read files."""

from ...data.preparation import declared_shape
from ...data.sources.clips import clip_shape
from ...kernels.ir.layout import Shape
from ...proto import caffe_pb2 as pb
from ..node import Attribute, Port, register
from ..sources import DataLayer

_ARRAYS = (Port("x", repeated=True),)


class Images(DataLayer):
    """The base of data layers whose tops are images (N, C, H, W) and labels (N)."""

    transform = Attribute[pb.TransformationParameter]("transform_param")

    def known_shapes(self) -> list[Shape | None]:
        image = declared_shape(self.spec)
        return [image and (self.batch_size, *image), *[(self.batch_size,)] * (len(self.spec.top) - 1)]


@register("Data")
class Data(Images):
    """Batches of raw, float or encoded records from an LMDB or LevelDB database: (N, C, H, W) and labels (N).

    The format is told from the files, whatever `backend` says.
    """

    settings = Attribute[pb.DataParameter]("data_param", required=True)


@register("AnnotatedData")
class AnnotatedData(Images):
    """Batches of images and their objects, from a database of SSD's records: (N, C, H, W) and (1, 1, objects, 8).

    A row is (image, class, instance, xmin, ymin, xmax, ymax, difficult), with corners in fractions of the image. A
    batch without objects has one row of -1. Boxes follow their image through expansion, sampling, resizing, rotation,
    cropping and mirroring.
    """

    settings = Attribute[pb.DataParameter]("data_param", required=True)
    annotated = Attribute[pb.AnnotatedDataParameter]("annotated_data_param")

    def known_shapes(self) -> list[Shape | None]:
        return [super().known_shapes()[0], (1, 1, 1, 8)]


@register("IdxData")
class IdxData(Images):
    """Batches from a pair of files in MNIST's format: (N, C, H, W) and labels (N). Caffe has no such layer."""

    settings = Attribute[pb.IdxDataParameter]("idx_data_param", required=True)


@register("ImageData")
class ImageData(Images):
    """Batches of the image files named in a list or a table, or in class folders: (N, C, H, W) in BGR order.

    Labels are (N). Unlike in Caffe they may have fractions, and K of them on each line give (N, K), or K tops of (N).
    `source` is a table if `target_param` names its columns.
    """

    tops = (Port("data"), Port("label", optional=True, repeated=True, differentiable=False))
    settings = Attribute[pb.ImageDataParameter]("image_data_param", required=True)
    targets = Attribute[pb.TargetParameter]("target_param")
    holdout = Attribute[pb.HoldoutParameter]("holdout_param")

    def known_shapes(self) -> list[Shape | None]:
        shapes = super().known_shapes()
        if len(shapes) == 2:
            shapes[1] = _label_shape(self.batch_size, self.targets, self.settings.label_count)
        return shapes


@register("TextData")
class TextData(DataLayer):
    """Batches of a table's texts as the numbers of their tokens, (N, length), and their targets.

    The targets are (N), or (N, K) for K labels or values. Caffe has no such layer.
    """

    tops = (Port("tokens", differentiable=False), Port("label", differentiable=False))
    settings = Attribute[pb.TextDataParameter]("text_data_param", required=True)
    targets = Attribute[pb.TargetParameter]("target_param", required=True)
    holdout = ImageData.holdout

    def known_shapes(self) -> list[Shape | None]:
        return [(self.batch_size, self.settings.length), _label_shape(self.batch_size, self.targets)]


def _label_shape(batch_size: int, targets: pb.TargetParameter, count: int = 1) -> Shape:
    if targets.column:
        count = 1 if targets.kind == targets.CLASS else len(targets.class_name or targets.column)
    return (batch_size, count) if count > 1 else (batch_size,)


@register("MaskData")
class MaskData(Images):
    """Batches of images and their masks, from a folder or a list: (N, C, H, W) in BGR order, and (N, 1, H, W).

    A mask is resized, cropped and mirrored with its image. SegNet's DenseImageData and HED's ImageLabelmapData are
    read as this.
    """

    settings = Attribute[pb.ImageDataParameter]("image_data_param", required=True)
    class_name = Attribute[tuple[str, ...]]("target_param.class_name")
    holdout = ImageData.holdout
    values = Attribute[int]("mask_param.values")
    color = Attribute[tuple[str, ...]]("mask_param.color")
    shrink = Attribute[int]("mask_param.shrink", at_least=1)

    def known_shapes(self) -> list[Shape | None]:
        image = super().known_shapes()[0]
        return [image, image and (image[0], 1, *(side // self.shrink for side in image[2:]))][: len(self.spec.top)]


@register("PairData")
class PairData(Images):
    """Batches of images and the images to make of them, from a folder or a list: (N, C, H, W) and (N, 3 or 1, H, W).

    A target is resized, cropped and mirrored with its image, and has its order of channels. Its values are 0 to 1.
    """

    settings = Attribute[pb.ImageDataParameter]("image_data_param", required=True)
    holdout = ImageData.holdout

    def known_shapes(self) -> list[Shape | None]:
        image, channels = super().known_shapes()[0], 1 if self.settings.gray_targets else 3
        return [image, image and (image[0], channels, *image[2:])][: len(self.spec.top)]


@register("BoxData")
class BoxData(Images):
    """Batches of images and their objects, from a folder with VOC's XML, COCO's JSON or YOLO's text.

    The tops and the augmentation are those of AnnotatedData.
    """

    settings = Attribute[pb.ImageDataParameter]("image_data_param", required=True)
    class_name = MaskData.class_name
    holdout = ImageData.holdout
    batch_sampler = Attribute[tuple[pb.BatchSampler, ...]]("annotated_data_param.batch_sampler")

    def known_shapes(self) -> list[Shape | None]:
        return [super().known_shapes()[0], (1, 1, 1, 8)][: len(self.spec.top)]


@register("VideoData")
class VideoData(Images):
    """Batches of clips from folders of frames: (N, C, frames, H, W) or (N, frames * C, H, W), and labels (N).

    All frames of a clip get the same transform.
    """

    settings = Attribute[pb.VideoDataParameter]("video_data_param", required=True)

    def known_shapes(self) -> list[Shape | None]:
        (image, *labels), (frames, channels) = super().known_shapes(), clip_shape(self.spec)
        middle = (frames * channels,) if self.settings.stack_frames else (channels, frames)
        return [image and (image[0], *middle, *image[2:]), *labels]


@register("HDF5Data")
class Hdf5Data(DataLayer):
    """Batches of rows from the HDF5 files named in a list. Each top is the dataset of its name, as float32.

    Unlike in Caffe, `source` may be an HDF5 file itself, and `transform_param` applies to the first top. Later tops
    of its height and width, such as masks, are resized, cropped and mirrored with it.
    """

    tops = _ARRAYS
    settings = Attribute[pb.HDF5DataParameter]("hdf5_data_param", required=True)
    transform = Images.transform


@register("NumpyData")
class NumpyData(DataLayer):
    """Batches of rows from a .npz file, or from a .npy file for each top, as float32. Caffe has no such layer.

    `transform_param` applies to the first top. Later tops of its height and width, such as masks, are resized, cropped
    and mirrored with it.
    """

    tops = _ARRAYS
    settings = Attribute[pb.NumpyDataParameter]("numpy_data_param", required=True)
    transform = Images.transform


@register("WindowData")
class WindowData(DataLayer):
    """Boxes cut from images and warped to (N, 3, crop_size, crop_size), with their classes (N), as R-CNN trains on.

    Each batch is drawn at random: first background boxes, with label 0, then `fg_fraction` of foreground ones.
    """

    tops = (Port("data"), Port("label", differentiable=False))
    settings = Attribute[pb.WindowDataParameter]("window_data_param", required=True)
    crop_size = Attribute[int]("transform_param.crop_size", required=True, at_least=1)
    mirror = Attribute[bool]("transform_param.mirror")
    scale = Attribute[float]("transform_param.scale")
    mean_file = Attribute[str]("transform_param.mean_file")
    mean_value = Attribute[tuple[float, ...]]("transform_param.mean_value")
    scale_value = Attribute[tuple[float, ...]]("transform_param.scale_value")
    bgr2rgb = Attribute[bool]("transform_param.bgr2rgb")
    feeding = Attribute[str]("feed_param.random_name")  # type: ignore[assignment]
    threads = Attribute[int]("feed_param.threads")

    def known_shapes(self) -> list[Shape | None]:
        return [(self.batch_size, 3, self.crop_size, self.crop_size), (self.batch_size,)]
