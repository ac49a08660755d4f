"""Treating any image file as a data layer treats its own, for prediction."""

import copy

import numpy as np

from ..common.files import StrPath
from ..proto import DemitasseError, array_to_blob, blob_to_array, read_bytes
from ..proto import caffe_pb2 as pb
from ..proto.record_pb2 import ImagePreparation
from .images.decoding import decode, sixteen_bits
from .images.resizing import RESIZING, Resizer
from .images.transform import Transform
from .order import Order
from .preparation import preparation_of
from .source import Array


class Preprocessor:
    """From an image file to the CHW float32 array that a layer would give for it in TEST, never mirrored.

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
        result: Array = self._transform.apply(pixels[None], order, position)[0]
        return result

    def stated(self) -> ImagePreparation:
        """`image`, with the content of its mean file in any case."""
        image = copy.deepcopy(self.image)
        if (mean := self._transform.normalizer.mean_image) is not None:
            image.mean.CopyFrom(array_to_blob(mean))
        return image

    def settings(self, *, for_bytes: bool = True) -> pb.TransformationParameter:
        """All that it does, as one `transform_param` for image files. Its mean image is `mean_for_files`.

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
