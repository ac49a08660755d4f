"""Treating any image file as a data layer treats its own, for prediction."""

import contextlib
import copy
import os

import numpy as np
from google.protobuf import text_format

from ..proto import DemitasseError, read_bytes, read_text, search_path
from ..proto import caffe_pb2 as pb
from ..proto.files import StrPath
from .images import decode
from .opening import open_source
from .order import Order
from .resizing import RESIZING, Resizer
from .settings import crop_of, size_from
from .source import Array, Shape, Source
from .transform import Transform
from .writing import PREPARED_FILE

_SAMPLES = 8  # Enough to tell whether the stored images have one size.


class Preprocessor:
    """From an image file to the CHW float32 array that a layer would give for it in TEST, never mirrored.

    The image is first brought to the size of the stored ones. Without the data, that is guessed from the settings.
    """

    def __init__(self, node: pb.NodeParameter) -> None:
        node = copy.deepcopy(node)
        for name in ("mirror", "test_views"):
            node.transform_param.ClearField(name)
        self._own = node.transform_param
        self._resizer, self._transform = Resizer(node, train=False), Transform(node, train=False)
        stored, mean = _stored_shapes(node), self._transform.normalizer.mean_image
        if mean is not None and not stored:
            stored = {mean.shape[1:]}
        self._color = (min(stored)[0] if stored else _declared_channels(node)) != 1
        prepared = _preparation(node)
        self._rgb = prepared.bgr2rgb
        if size := size_from(node, "image_data_param", "new_height", "new_width"):
            prepared.resize_h, prepared.resize_w = size
        elif not (prepared.resize_h or prepared.shorter_side or self._resizer.resizes):
            prepared.antialias = True
            if len(stored) == 1:
                _, prepared.resize_h, prepared.resize_w = min(stored)
            elif not stored and (crop := crop_of(node)):
                prepared.shorter_side = max(crop)
        self._first_resizer = Resizer(pb.NodeParameter(transform_param=prepared), train=False)

    def settings(self) -> pb.TransformationParameter:
        """All that it does, as one `transform_param` for image files."""
        settings = copy.deepcopy(self._own)
        for field in RESIZING:
            settings.ClearField(field)
        for resizer in (self._first_resizer, self._resizer):
            resizer.state_in(settings)
        if self._rgb:
            settings.bgr2rgb = not settings.bgr2rgb
        return settings

    def __call__(self, path: StrPath) -> Array:
        sample, order, position = f'"{path}"', Order(1), np.array([0])
        image = decode(read_bytes(path, "image"), color=self._color, node=None, sample=sample)
        images = self._first_resizer.apply([image[::-1] if self._rgb else image], order, position)
        (image,) = self._resizer.apply(images, order, position)
        self._transform.shape_for(image.shape, sample)
        result: Array = self._transform.apply(image[None], order, position)[0]
        return result


def declared_shape(node: pb.NodeParameter) -> Shape | None:
    """The CHW shape of a layer's transformed images, if its settings tell the size. Channels are 3 unless they tell."""
    size: Shape | None = crop_of(node) or size_from(node, "transform_param", "resize_h", "resize_w")
    if not size and not Resizer(node, train=False).resizes:
        size = size_from(node, "image_data_param", "new_height", "new_width") or tuple(node.feed_param.shape.dim[1:])
    return (_declared_channels(node), *size) if size else None


def _declared_channels(node: pb.NodeParameter) -> int:
    settings = node.transform_param
    if node.feed_param.shape.dim:
        return node.feed_param.shape.dim[0]
    if node.type == "ImageData":
        return 3 if node.image_data_param.is_color else 1
    if settings.force_gray or settings.force_color or node.data_param.force_encoded_color:
        return 1 if settings.force_gray else 3
    count = max(len(settings.mean_value), len(settings.scale_value))
    return count if count > 1 else 1 if node.type == "IdxData" else 3


def _stored_shapes(node: pb.NodeParameter) -> set[Shape]:
    """Of the first few images, or none if the data is not at hand."""
    shapes: set[Shape] = {tuple(node.feed_param.shape.dim)} - {()}
    if not shapes:
        with contextlib.suppress(DemitasseError, KeyError):  # Some layer types read no files.
            if isinstance(source := open_source(node), Source):
                shapes = {image.shape for image in source.read(np.arange(min(source.size, _SAMPLES)))[0]}
    if any(len(shape) != 3 or shape[0] not in (1, 3) for shape in shapes):
        raise DemitasseError("the layer's samples are not gray or colour images", at=node, found=f"{min(shapes)}")
    return shapes


def _preparation(node: pb.NodeParameter) -> pb.TransformationParameter:
    """What was done to the images on their way into the layer's database, if that was noted."""
    settings, source = pb.TransformationParameter(), node.data_param.source
    for note in filter(os.path.isfile, [folder / PREPARED_FILE for folder in search_path(source, node) if source]):
        try:
            return text_format.Parse(read_text(note, "settings"), settings)
        except text_format.ParseError as error:
            raise DemitasseError(f"cannot tell how the images were prepared: {error}", at=note) from None
    return settings
