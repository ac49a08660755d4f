"""A sheet of the samples that a net's data layer gives, augmented and with their labels."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
from PIL import Image

from ..common.errors import DemitasseError, printable
from ..data import class_names, open_feed
from ..data.images.colors import Normalizer
from ..data.images.drawing import fitted, picture, sheet, with_boxes, with_legend, with_mask
from ..data.images.transform import centre
from ..data.preparation import FILE_READERS, preparation_of, value_range
from ..data.sources.mask_classes import UNLABELLED
from ..kernels.ir.layout import Array
from ..nets.deploy.record import reads_images
from ..nets.inspect.inputs import data_layers
from ..proto import caffe_pb2 as pb

_MOST_NAMES = 12


def sample_sheet(spec: pb.NetParameter, count: int) -> Image.Image:
    """The first samples of the first data layer in the net's state, as the net gets them but for mean and scale."""
    layer = next(filter(reads_images, data_layers(spec)), None)
    if not layer:
        fix = "give the net that is trained, such as the net.prototxt that import wrote"
        raise DemitasseError("the net has no data layer that reads images", at=spec, fix=fix)
    rgb, names, cells = preparation_of(layer).rgb, class_names(layer) or [], list[tuple[list[Image.Image], str]]()
    with closing(open_feed(layer, train=spec.state.phase == pb.TRAIN, seed=0)) as feed:
        while len(cells) < count:
            images, *labels = [top for top in feed.next() if top is not None][: len(layer.top)]
            if images.ndim != 4 or images.shape[1] not in (1, 3):
                raise DemitasseError("the samples are not gray or colour images", at=layer, found=f"{images.shape[1:]}")
            for index, sample in enumerate(images[: count - len(cells)]):
                image = sample_picture(sample, layer, rgb=rgb)
                if layer.type in ("AnnotatedData", "BoxData") and labels and labels[0].shape[-1] == 8:
                    cells.append(([_with_objects(image, labels[0][labels[0][..., 0] == index], names)], ""))
                elif labels and (layer.type == "MaskData" or labels[0].shape[1:][-2:] == sample.shape[1:]):
                    step = -1 if rgb != layer.transform_param.bgr2rgb else 1
                    cells.append(([image, _map(image, labels[0][index], layer, names, step)], ""))
                else:
                    text = _caption([x for top in labels for x in top[index].flat], names)
                    if feed.partners is not None and (share := feed.partners[index, 1]):
                        text += f" + {share:.0%} {_name(feed.partners[index, 0], names)}"
                    cells.append(([image], printable(text)))
    return sheet(cells)


def sample_picture(sample: Array, layer: pb.NodeParameter, *, rgb: bool) -> Image.Image:
    """Undo a data layer's mean, scale and order of channels, for a sheet. `rgb` is the order of its stored images."""
    settings = layer.transform_param
    pixels = sample / (settings.scale * np.reshape(settings.scale_value or [1], (-1, 1, 1)))
    pixels = (pixels + np.reshape(settings.mean_value or [0], (-1, 1, 1)))[:: -1 if settings.bgr2rgb else 1]
    if (mean := Normalizer(layer).mean_image) is not None:
        pixels = pixels + centre(mean, sample.shape[1:])[0]
    is_file = layer.type in FILE_READERS
    black, white = (0, 255) if is_file else value_range(pixels.round(3))
    return fitted(picture((pixels[:: -1 if rgb and not is_file else 1] - black) * (255 / (white - black or 1))))


def _with_objects(image: Image.Image, rows: Array, names: Sequence[str]) -> Image.Image:
    boxes = [(int(x[1]), _name(x[1], names) + " (ignored)" * bool(x[7]), x[3:7] * (image.size * 2)) for x in rows]
    return with_boxes(image, boxes)


def _map(image: Image.Image, label: Array, layer: pb.NodeParameter, names: Sequence[str], step: int) -> Image.Image:
    """A target image, or a mask over its image. `step` is -1 if the batch is in RGB."""
    label = label.reshape(-1, *label.shape[-2:])
    if layer.type == "PairData" or len(label) > 1 or (label != np.rint(label)).any():
        label = label[::step] if len(label) == 3 else label[:1]
        return fitted(picture(label * (255 if np.abs(label).max() <= 1.5 else 1)))
    count = len(names) or UNLABELLED
    present = [(int(k), _name(k, names)) for k in np.unique(label) if 0 < k < count][:_MOST_NAMES]
    return with_legend(with_mask(image, label[0], count), present)


def _name(label: float, names: Sequence[str]) -> str:
    return names[int(label)] if label in range(len(names)) else f"{label:.4g}"


def _caption(values: Sequence[float], names: Sequence[str]) -> str:
    """A class, the labels that apply, or values with their names."""
    if len(values) == 1 and len(names) != 1:
        return _name(values[0], names)
    if len(values) != len(names):
        return " ".join(f"{value:.4g}" for value in values[:_MOST_NAMES])
    pairs = [(name, value) for name, value in zip(names, values, strict=True) if value]
    return ", ".join(name if value == 1 else f"{name} {value:.3g}" for name, value in pairs) or "none"
