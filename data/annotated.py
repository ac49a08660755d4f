"""The batches of AnnotatedData and BoxData layers: SSD's augmentation, with the boxes following their image."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..common.errors import DemitasseError
from ..common.limits import Limit
from ..proto import caffe_pb2 as pb
from .batches import Batch, SampleBatches
from .boxes.crops import CropSampler, Draw, Range, expansion, in_view, sample_crop
from .boxes.geometry import relative_to, rotated
from .images.colors import check_distortion, distort
from .images.resizing import canvas, resize, rotate
from .images.settings import crop_of, refusal, within
from .images.transform import in_groups
from .order import Order
from .source import Array, Indices, SampleSource, Shape

_TRIALS = Limit(10_000, "trials")
_CORNERS = np.s_[:, 2:6]  # Of a table of objects: class, instance, xmin, ymin, xmax, ymax, difficult.


class AnnotatedBatches(SampleBatches):
    """Expands and crops each image, resizes it and distorts its colours, before the usual transform.

    Expansion and crop together choose a window. Only the part of the image within that is resized and distorted, so
    the large canvas is never made.
    """

    def __init__(self, node: pb.NodeParameter, source: SampleSource, settings: Any, *, train: bool) -> None:
        self._settings = transform = node.transform_param
        for name in (name for name in ("multi_scale", "fix_crop") if getattr(transform, name)):
            raise refusal(node, name, f"boxes cannot follow {name}", fix="remove it; batch_sampler makes random crops")
        within(node, "expand_param.prob", transform.expand_param.prob, 0, 1)
        within(node, "expand_param.max_expand_ratio", transform.expand_param.max_expand_ratio, 1, 100)
        within(node, "emit_constraint.emit_overlap", transform.emit_constraint.emit_overlap, 0, 1)
        check_distortion(node)
        samplers = enumerate(node.annotated_data_param.batch_sampler)
        self._samplers = [_sampler(node, index) for index, each in samplers if each.use_original_image]
        super().__init__(node, source, settings, train=train)
        self._has_boxes = source.read(np.array([self._first_index]))[1][0].dtype == object
        self.shapes[1] = (1, 1, 1, 8) if self._has_boxes else (self.batch_size, 1, 1, 1)

    def make(self, order: Order, positions: Indices) -> Batch:
        (stored, (labels,)), indices = self._read(order, order.indices(positions), positions)
        self._check_declared(stored, indices)
        images, rows = [], []
        modes, mirrors = self._resizer.modes(order, positions), self._transform.mirrors(order, positions)
        angles, crop_size = self._resizer.angles(order, positions), crop_of(self.node)
        for i, image in enumerate(stored):
            position = positions[i : i + 1]
            draw = partial(_draw, order, position)
            window, objects = self._window(image.shape[1:], labels[i] if self._has_boxes else np.zeros((0, 7)), draw)
            size = window[3] - window[1], window[2] - window[0]
            if crop_size and (box := self._resizer.random_box(size, order, position)):
                window, objects, size = np.tile(window[:2], 2) + box, self._seen(objects, box / _sides(size)), crop_size
            else:
                size = self._resizer.size_for(size, order, position)
            images.append(self._resizer.padded(self._view(image, window, size, modes[i], draw, indices[i])))
            if angles[i]:
                images[-1], sides = rotate(images[-1], angles[i]), _sides(size)
                objects[_CORNERS] = rotated(objects[_CORNERS] * sides, angles[i], sides[:2] / 2) / sides
            whole = images[-1].shape[1:]
            crop = self._transform.crop_box(whole, order, position)
            margins = np.subtract(whole, size)[[1, 0, 1, 0]] // 2
            objects = self._seen(objects, (crop - margins) / _sides(size))
            if mirrors[i]:
                objects[:, [2, 4]] = 1 - objects[:, [4, 2]]
            if unit := pixels_in_unit(self._settings.resize_param):
                objects[_CORNERS] *= np.tile(crop[2:] - crop[:2], 2) / _sides(unit)
            rows.append(np.column_stack([np.full(len(objects), i), objects]))
        data = in_groups(images, lambda group, where: self._finish(group, order, positions[where], indices[where][0]))
        if not self._has_boxes:
            return [data, labels.astype(np.float32).reshape(-1, 1, 1, 1)]
        return [data, _as_top(np.concatenate(rows))]

    def join(self, top: int, parts: Sequence[Array], starts: Sequence[int]) -> Array:
        if not (top and self._has_boxes):
            return super().join(top, parts, starts)
        table = np.concatenate(parts, axis=2)[0, 0]
        is_object = table[:, 0] >= 0
        table[:, 0] += np.repeat(starts, [part.shape[2] for part in parts])
        return _as_top(table[is_object])

    def _window(self, size: Shape, objects: Array, draw: Draw) -> tuple[Array, Array]:
        """The window on an image, in its pixels; and the objects that remain, in fractions of the window."""
        window, expand = np.array([0.0, 0, 1, 1]), self._settings.expand_param
        if self._settings.HasField("expand_param") and draw("expand", 1) < expand.prob:
            window = expansion(expand.max_expand_ratio, draw)
        if (crop := sample_crop(self._samplers, relative_to(objects[_CORNERS], window), draw)) is not None:
            window = np.tile(window[:2], 2) + crop * np.tile(window[2:] - window[:2], 2)
        pixels = np.rint(window * _sides(size)).astype(int)
        pixels[2:] = np.maximum(pixels[2:], pixels[:2] + 1)
        return pixels, self._seen(objects, pixels / _sides(size))

    def _seen(self, objects: Array, window: Array) -> Array:
        """The objects that a window keeps, cut to it and in fractions of it."""
        rule, boxes = self._settings.emit_constraint, relative_to(objects[_CORNERS], window)
        centre = self._settings.HasField("emit_constraint") and rule.emit_type == rule.CENTER
        kept = in_view(boxes, centre=centre, share=0 if centre else rule.emit_overlap)
        return np.column_stack([objects[:, :2], boxes.clip(0, 1), objects[:, 6]])[kept]

    def _view(self, image: Array, window: Array, size: Shape, mode: int, draw: Draw, index: int) -> Array:
        """What a window shows, at this size. Beyond the image is the mean colour."""
        settings, visible = self._settings, window.clip(0, _sides(image.shape[1:]))
        left, top, right, bottom = np.rint(relative_to(visible, window) * _sides(size)).astype(int).tolist()
        if len(image) != self.shapes[0][1]:
            self._shape_for((len(image), *self._first_shape[1:]), index)  # Refuses a mean that does not suit.
        view = canvas(image, size, settings.mean_value[:: -1 if settings.bgr2rgb else 1] or [0])
        if left < right and top < bottom:
            part = image[:, visible[1] : visible[3], visible[0] : visible[2]]
            part = resize(part, bottom - top, right - left, mode, antialias=settings.antialias)
            if settings.HasField("distort_param"):
                part = distort(part, settings.distort_param, draw("distort", 13))
            view[:, top:bottom, left:right] = part
        return view


def pixels_in_unit(settings: pb.ResizeParameter) -> tuple[int, int] | None:
    """The height and width that boxes count as 1, if those are not their image's."""
    unit = settings.height_scale, settings.width_scale
    return unit if all(unit) and settings.resize_mode == settings.FIT_SMALL_SIZE else None


def _as_top(table: Array) -> Array:
    return np.array(table if len(table) else [[-1] * 8], np.float32, ndmin=4)


def _sides(size: Shape) -> Array:
    """The width and height that go with each of a box's four numbers."""
    return np.array([size[1], size[0]] * 2)


def _draw(order: Order, position: Indices, purpose: str, count: int) -> Array:
    return order.uniform(purpose, position * count + np.arange(count), 0, 1)


def _sampler(node: pb.NodeParameter, index: int) -> CropSampler:
    settings, field = node.annotated_data_param.batch_sampler[index], f"annotated_data_param.batch_sampler[{index}]"

    def span(name: str, most: float) -> Range:
        low, high = getattr(settings.sampler, f"min_{name}"), getattr(settings.sampler, f"max_{name}")
        if not 0 < low <= high <= most:
            cause, expected = f"a sampler's {name} is out of range", f"0 < min_{name} <= max_{name} <= {most:g}"
            raise DemitasseError(cause, at=node, field=field, found=f"{low:g} to {high:g}", expected=expected)
        return low, high

    def limits(name: str) -> Range | None:
        given = {spec.name: value for spec, value in settings.sample_constraint.ListFields() if name in spec.name}
        return (given.get(f"min_{name}", 0), given.get(f"max_{name}", math.inf)) if given else None

    _TRIALS.check(trials := settings.max_trials, "max_trials", at=node, field=field)
    most = min(settings.max_sample, trials) if settings.HasField("max_sample") else trials
    constraints = map(limits, ("jaccard_overlap", "sample_coverage", "object_coverage"))
    return CropSampler(span("scale", 1), span("aspect_ratio", 1e6), trials, most, *constraints)
