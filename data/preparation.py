"""Image preprocessing: inferring what a data layer does to images, and doing the same to any image file."""

import contextlib
import copy
import os

import numpy as np

from ..common.errors import DemitasseError, locate, notice
from ..common.files import StrPath, read_bytes, read_text, search_path
from ..proto import array_to_blob, blob_to_array
from ..proto import caffe_pb2 as pb
from ..proto.parser import parse
from ..proto.record_pb2 import ImagePreparation
from .convert.lmdb_writer import PREPARED_FILE
from .images.colors import Normalizer
from .images.decoding import decode, sixteen_bits
from .images.resizing import RESIZING, Resizer
from .images.settings import crop_of, size_from
from .images.transform import FOR_BOXES, Transform
from .opening import open_source
from .order import Order
from .source import Array, SampleSource, Shape

_FEW, _MANY, _MANY_BYTES = 8, 256, 2**24  # Samples to look at: of those that need decoding, and of others.
FILE_READERS = "ImageData", "MaskData", "PairData", "BoxData"
_WHITES = 1, 255, 65535
_Assumed = ImagePreparation.Assumption
_Note = pb.TransformationParameter | None  # See `conversion_note`.


class Preprocessor:
    """Turns an image file into the CHW float32 array that a data layer would give in TEST, never mirrored.

    With `image`, that says what to do, and the layer only lends its place to errors.
    """

    def __init__(self, node: pb.NodeParameter, image: ImagePreparation | None = None) -> None:
        self.image = image = image or preparation_of(node)
        self.has_resized = False
        """Whether an image has come in another size than the stored ones had."""
        if image.channels not in (1, 3) or not abs(image.white - image.black) > 0:
            raise DemitasseError("the model's record of its images is damaged", at=node)
        layer = pb.NodeParameter(name=node.name, type=node.type, origin=node.origin, transform_param=image.transform)
        mean = np.array(blob_to_array(image.mean, at=node), ndmin=4) if image.HasField("mean") else None
        self._first_resizer = Resizer(pb.NodeParameter(transform_param=image.resizing), train=False)
        self._resizer, self._transform = Resizer(layer, train=False), Transform(layer, train=False, mean=mean)
        self._gain = (image.white - image.black) / 255

    def __call__(self, path: StrPath) -> Array:
        image, sample, order, position = self.image, f'"{path}"', Order(1), np.array([0])
        content, color = read_bytes(path, "image"), image.channels == 3 and not image.gray
        given = decode(content, color=color, node=None, sample=sample)
        if image.white > 255 and not color and (deep := sixteen_bits(content)) is not None:
            given = deep[None] / np.float32(257)
        (pixels,) = self._first_resizer.apply([given], order, position)
        self.has_resized |= pixels.shape != given.shape
        pixels = np.repeat(pixels[::-1] if image.rgb else pixels, image.channels // len(pixels), axis=0)
        if (image.black, image.white) != (0, 255):
            pixels = (pixels * self._gain + image.black).astype(np.float32)
        (pixels,) = self._resizer.apply([pixels], order, position)
        self._transform.shape_for(pixels.shape, sample)
        return np.asarray(self._transform.apply(pixels[None], order, position)[0])

    def stated(self) -> ImagePreparation:
        """Return a copy of `image` that includes the content of its mean file."""
        image = copy.deepcopy(self.image)
        if (mean := self._transform.normalizer.mean_image) is not None:
            image.mean.CopyFrom(array_to_blob(mean))
        return image

    def settings(self, *, for_bytes: bool = True) -> pb.TransformationParameter:
        """Return the whole preprocessing as one `transform_param`, whose mean image is `mean_for_files`.

        Unless `for_bytes`, the mean and the scale are for pixels in the range of the stored ones.
        """
        settings = copy.deepcopy(self.image.transform)
        for field in RESIZING:
            settings.ClearField(field)
        for resizer in (self._first_resizer, self._resizer):
            resizer.state_in(settings)
        if self.image.rgb:
            settings.bgr2rgb = not settings.bgr2rgb
        if for_bytes and (self.image.black, self.image.white) != (0, 255):
            settings.scale *= self._gain
            if not settings.mean_file and (self.image.black or settings.mean_value):
                settings.mean_value[:] = [(each - self.image.black) / self._gain for each in settings.mean_value or [0]]
        return settings

    def mean_for_files(self) -> Array | None:
        """The mean image, if there is one, as BGR from 0 to 255."""
        if (mean := self._transform.normalizer.mean_image) is None:
            return None
        return (mean[:, :: -1 if self.image.rgb else 1] - self.image.black) / self._gain


def preparation_of(node: pb.NodeParameter) -> ImagePreparation:
    """How an image file becomes what the layer would give for it in TEST. What cannot be known is marked as assumed."""
    image, note = ImagePreparation(transform=testing_transform(node)), conversion_note(node)
    stored, decoded = _stored(node)
    shapes = {each.shape for each in stored} or {tuple(node.feed_param.shape.dim)} - {()}
    if (mean := Normalizer(node).mean_image) is not None:
        image.mean.CopyFrom(array_to_blob(mean))
        shapes = shapes or {mean.shape[1:]}
    if any(len(shape) != 3 or shape[0] not in (1, 3) for shape in shapes):
        raise DemitasseError("the layer's samples are not gray or colour images", at=node, found=f"{min(shapes)}")
    image.channels = 1 if (max(shapes)[0] if shapes else _declared_channels(node)) == 1 else 3
    _find_size(image, node, note, shapes)
    if image.channels == 3:
        _find_colours(image, node, note, stored, decoded=decoded)
    if stored and not decoded and (stored[0].dtype != np.uint8 or max(each.max() for each in stored) == 1):
        image.black, image.white = value_range(np.concatenate([each.ravel() for each in stored]))
        image.assumed.append(_Assumed.RANGE)
    elif not stored and node.type in ("HDF5Data", "NumpyData"):
        image.assumed.append(_Assumed.RANGE)
    return image


def testing_transform(node: pb.NodeParameter) -> pb.TransformationParameter:
    """The layer's settings, without those that give random or several results."""
    transform = copy.deepcopy(node.transform_param)
    for field in ("mirror", "test_views", "color_jitter", "rotation", "random_erasing", "mix", *FOR_BOXES):
        transform.ClearField(field)
    return transform


def conversion_note(node: pb.NodeParameter) -> pb.TransformationParameter | None:
    """What was done to the images on their way into the layer's database, if that was noted."""
    source = node.data_param.source
    for note in filter(os.path.isfile, [folder / PREPARED_FILE for folder in search_path(source, node) if source]):
        return parse(read_text(note, "settings"), pb.TransformationParameter(), str(note))
    return None


def value_range(values: Array) -> tuple[float, float]:
    """The likely values of black and white: the first usual range that holds them all, or else their own."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    for white in _WHITES:
        if -0.01 * high <= low and high <= 1.01 * white:  # Resizing may overshoot a little.
            return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def gives_rgb(image: ImagePreparation) -> bool:
    """Whether the net gets its channels as red, green and blue."""
    return image.rgb != image.transform.bgr2rgb


def warn_of_differences(a: ImagePreparation, b: ImagePreparation, at: pb.NodeParameter) -> None:
    """Name the respects, apart from size, in which a layer's preparation `a` gives other values than training's."""

    def mean(image: ImagePreparation) -> list[float]:
        return list(image.mean.data or image.transform.mean_value or [0])

    def scale(image: ImagePreparation) -> list[float]:
        return [image.transform.scale * each for each in image.transform.scale_value or [1]]

    def alike(x: list[float], y: list[float]) -> bool:
        return (len(x) == len(y) or 1 in (len(x), len(y))) and np.allclose(x, y, rtol=1e-4, atol=0)

    guessed = {*a.assumed, *b.assumed}
    same = {
        "the order of the channels": gives_rgb(a) == gives_rgb(b) or _Assumed.ORDER in guessed,
        "colour": a.gray == b.gray or _Assumed.GRAY in guessed,
        "range": 0.25 < (a.white - a.black) / (b.white - b.black or 1) < 4,  # Samples show it only roughly.
        "mean": alike(mean(a), mean(b)),
        "scale": alike(scale(a), scale(b)),
    }
    if found := [name for name, is_same in same.items() if not is_same]:
        notice(locate(f"this layer's images differ from those of training in {' and '.join(found)}", at=at))


def declared_shape(node: pb.NodeParameter) -> Shape | None:
    """The CHW shape of a layer's transformed images, if its settings tell the size. Channels are 3 unless they tell."""
    resizer = Resizer(node, train=False)
    size: Shape | None = crop_of(node) or (resizer.size if resizer.is_exact else None)
    if not size and not resizer.resizes:
        block = "video_data_param" if node.type == "VideoData" else "image_data_param"
        size = size_from(node, block, "new_height", "new_width") or tuple(node.feed_param.shape.dim[1:])
    return (_declared_channels(node), *size) if size else None


def _declared_channels(node: pb.NodeParameter) -> int:
    settings = node.transform_param
    if node.feed_param.shape.dim:
        return node.feed_param.shape.dim[0]
    if node.type in FILE_READERS:
        return 3 if node.image_data_param.is_color else 1
    if settings.force_gray or settings.force_color or node.data_param.force_encoded_color:
        return 1 if settings.force_gray else 3
    count = max(len(settings.mean_value), len(settings.scale_value))
    return count if count > 1 else 1 if node.type == "IdxData" else 3


def _stored(node: pb.NodeParameter) -> tuple[list[Array], bool]:
    """Some images as they are stored, or none if the data is not at hand; and whether they come from image files."""
    files = node.type in (*FILE_READERS, "WindowData") and not node.image_data_param.raw
    if node.type != "WindowData":
        with contextlib.suppress(DemitasseError, KeyError):  # Some layer types read no files.
            source = open_source(node)
            assert isinstance(source, SampleSource)
            first = source.read(np.array([0]))[0][0]
            count = min(source.size, _FEW if source.decodes else min(_MANY, _MANY_BYTES // first.nbytes + 1))
            # Files come class by class. But to reach the end of a database takes a pass over it.
            images = list(source.read(np.arange(count) * (source.size // count if files else 1))[0])
            return images, files or (node.type in ("Data", "AnnotatedData") and source.decodes)
    return [], files


def _find_size(image: ImagePreparation, node: pb.NodeParameter, note: _Note, shapes: set[Shape]) -> None:
    resizing, crop = image.resizing, crop_of(node)
    size = size_from(node, "image_data_param", "new_height", "new_width")
    if size := size or (crop if node.type == "WindowData" else None):
        resizing.resize_h, resizing.resize_w = size
    elif note and (note.resize_h or note.shorter_side):
        resizing.CopyFrom(note)
        for field in ("bgr2rgb", "force_gray"):
            resizing.ClearField(field)
    elif not Resizer(node, train=False).resizes and node.type != "PairData":
        sizes, sides = {shape[1:] for shape in shapes}, {min(shape[1:]) for shape in shapes}
        if len(sizes) == 1:
            resizing.resize_h, resizing.resize_w = min(sizes)
        elif len(sides) == 1 and node.type == "Data" and not note:
            resizing.shorter_side = min(sides)
        elif not sizes and crop:
            resizing.shorter_side = max(crop)
        if len(sizes) <= 1 or resizing.shorter_side:
            resizing.antialias = True
            image.assumed.append(_Assumed.SIZE)


def _find_colours(
    image: ImagePreparation, node: pb.NodeParameter, note: _Note, stored: list[Array], *, decoded: bool
) -> None:
    look_gray = node.type == "Data" and decoded and all((each == each[:1]).all() for each in stored)
    if note and note.force_gray:
        image.gray = True
    elif look_gray and not (note and note.HasField("bgr2rgb")):
        image.gray = True
        image.assumed.append(_Assumed.GRAY)
    elif note:
        image.rgb = note.bgr2rgb
    elif not decoded and not node.transform_param.bgr2rgb:
        image.rgb = node.type == "NumpyData"  # As from Pillow. Data for Caffe is mostly BGR.
        image.assumed.append(_Assumed.ORDER)
