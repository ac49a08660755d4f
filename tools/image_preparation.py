"""Deciding how `predict` and `export` prepare images: by the model's record, its data layer and the flags."""

import argparse
import copy
import os
import sys
from collections.abc import Iterator

from ..common.errors import DemitasseError, notice, printable
from ..common.files import path_text
from ..data import Preprocessor
from ..data.images.settings import size_from
from ..data.preparation import gives_rgb, preparation_of, testing_transform, warn_of_differences
from ..kernels.ir.layout import Array, Shape
from ..nets.deploy.deploy_form import shape_of, source_of
from ..nets.deploy.record import reads_images, training_source
from ..nets.inspect.check import UnknownShapeError
from ..proto import caffe_pb2 as pb
from ..proto.record_pb2 import ImagePreparation
from .named_nets import TrainedModel

_Assumed = ImagePreparation.Assumption
_VALUE_FIELDS = "mean_value", "scale", "scale_value", "bgr2rgb"


def _has_flags(args: argparse.Namespace) -> bool:
    return any((args.resize, args.rgb, args.bgr, args.range, args.mean, args.scale))


def preprocessor_for(trained: TrainedModel, args: argparse.Namespace, shape: Shape | None = None) -> Preprocessor:
    """Build what prepares a model's images. `shape` replaces a deploy net's. Follow it with `report_assumptions`."""
    source = source_of(trained.spec)
    if reads_images(source):
        image = _for_layer(source, trained, args)
    elif source.type != "Python" or shape:
        image = _for_input(source, trained, args, shape or shape_of(source)[1:])
    else:
        fix = "give a deploy net, with an Input layer in its place"
        raise DemitasseError("cannot tell how this layer prepares images", at=source, fix=fix)
    _apply_flags(image, args)
    return Preprocessor(source, image)


def recorded_shape(trained: TrainedModel, source: pb.NodeParameter) -> Shape | None:
    """The shape of a data layer's samples by the model's record, if that fits the layer or its data is gone."""
    if trained.record and reads_images(source) and trained.record.input[0].name == source.top[0]:
        if trained.image and _describes(trained.image, source):
            return tuple(trained.record.input[0].shape)
        try:
            shape_of(source)
        except UnknownShapeError:
            return tuple(trained.record.input[0].shape)
    return None


def report_assumptions(prepare: Preprocessor, *, of_size: bool) -> None:
    """Give notice of what was guessed. `of_size` includes the size, which matters only if images are resized."""
    image, texts = prepare.image, []
    if _Assumed.NORMALIZATION in image.assumed:
        values = "normalised as for ImageNet" if image.transform.mean_value else "from 0 to 255"
        texts.append(f"values {values} (see --mean and --scale)")
    if _Assumed.RANGE in image.assumed:
        texts.append(f"values from {image.black:.4g} to {image.white:.4g} before any mean and scale (see --range)")
    if _Assumed.ORDER in image.assumed:
        texts.append("RGB (see --bgr)" if gives_rgb(image) else "BGR (see --rgb)")
    if _Assumed.GRAY in image.assumed:
        texts.append("gray in all three channels, like the stored images (see --bgr)")
    if texts:
        notice(f"the model does not say how to prepare images, so this is assumed: {'; '.join(texts)}")
    if _Assumed.SIZE in image.assumed and (of_size or not image.resizing.resize_h):
        size = image.resizing
        how = f"stretched to {size.resize_h}x{size.resize_w}" if size.resize_h else "taken as they are"
        how = f"given a shorter side of {size.shorter_side}" if size.shorter_side else how
        notice(f"how the training images got their size is a guess: images are {how} (see --resize)")


def check_against_training(trained: TrainedModel) -> None:
    """Warn if the net's data layer gives other values for an image than the weights were trained on."""
    source, recorded = source_of(trained.spec), trained.image
    if not reads_images(source):
        return
    _check_phases(trained.spec, source)
    try:
        own = recorded and preparation_of(source)
    except DemitasseError:
        return
    if own and recorded:
        warn_of_differences(own, recorded, at=source)


def _check_phases(spec: pb.NetParameter, source: pb.NodeParameter) -> None:
    """Warn if TEST and TRAIN prepare images differently, by their settings alone: the data need not be opened."""
    if layer := training_source(spec, source):
        ours, theirs = (ImagePreparation(transform=each.transform_param) for each in (source, layer))
        if not (ours.transform.mean_file or theirs.transform.mean_file):
            warn_of_differences(ours, theirs, at=source)


def _for_layer(source: pb.NodeParameter, trained: TrainedModel, args: argparse.Namespace) -> ImagePreparation:
    """Prepare images for a data layer: by the record, which needs no data, unless the layer has changed since."""
    if trained.image and _describes(trained.image, source):
        image = copy.deepcopy(trained.image)
        _check_phases(trained.spec, source)
    else:
        layer = copy.deepcopy(source)
        if args.mean:
            layer.transform_param.ClearField("mean_file")  # It need not exist.
        image = preparation_of(layer)
        check_against_training(trained)
    if args.resize and _Assumed.SIZE not in image.assumed:
        raise DemitasseError("--resize is for deploy nets: this layer resizes images as it did in training", at=source)
    return image


def _describes(image: ImagePreparation, layer: pb.NodeParameter) -> bool:
    transforms = copy.deepcopy(image.transform), testing_transform(layer)
    for transform in transforms:
        transform.mean_file = os.path.basename(transform.mean_file)  # A run's copy of the net has absolute paths.
        transform.force_color = transform.force_gray = False  # They matter only for a database.
    size = size_from(layer, "image_data_param", "new_height", "new_width")
    same_size = size in (None, (image.resizing.resize_h, image.resizing.resize_w))
    return transforms[0] == transforms[1] and same_size


def _for_input(
    source: pb.NodeParameter, trained: TrainedModel, args: argparse.Namespace, shape: Shape
) -> ImagePreparation:
    """Prepare images for an Input layer: by the record if it has so many channels, and at the input's own size."""
    if len(shape) != 3 or shape[0] not in (1, 3):
        found, expected = f"samples of {shape}", "(1 or 3, H, W)"
        raise DemitasseError("the input does not take images", at=source, found=found, expected=expected)
    if trained.record and trained.image and trained.image.channels == shape[0]:
        image = copy.deepcopy(trained.image)
        if tuple(trained.record.input[0].shape) == shape and not args.resize:
            return image
        kept = {each.name: value for each, value in image.transform.ListFields() if each.name in _VALUE_FIELDS}
        image.transform.CopyFrom(pb.TransformationParameter(mean_file=image.transform.mean_file or None, **kept))
        _mark_known(image, _Assumed.SIZE)
    else:
        assumed = [_Assumed.NORMALIZATION] + [_Assumed.ORDER] * (shape[0] > 1)
        image = ImagePreparation(channels=shape[0], assumed=assumed)
    if args.resize and (args.resize[0] < shape[1] or args.resize[-1] < shape[2]):
        raise DemitasseError(f"--resize is smaller than the input of {shape[1]}x{shape[2]}", at=source)
    image.resizing.CopyFrom(_resizing(shape[1:]))
    image.transform.crop_h, image.transform.crop_w = shape[1:]
    return image


def _apply_flags(image: ImagePreparation, args: argparse.Namespace) -> None:
    settings = image.transform
    if args.resize:
        image.resizing.CopyFrom(_resizing(args.resize))
        _mark_known(image, _Assumed.SIZE)
    if args.rgb or args.bgr:
        if _Assumed.ORDER in image.assumed and _Assumed.NORMALIZATION not in image.assumed and not settings.bgr2rgb:
            image.rgb = args.rgb  # The flag tells the order of the stored images, and of their mean.
        else:
            settings.bgr2rgb = args.rgb != image.rgb
        image.gray &= _Assumed.GRAY not in image.assumed
        _mark_known(image, _Assumed.ORDER, _Assumed.GRAY)
    if args.range or args.mean or args.scale:
        image.black, image.white = args.range or (0, 255)
        _mark_known(image, _Assumed.RANGE, _Assumed.NORMALIZATION)
    if args.scale:
        settings.scale, settings.scale_value[:] = 1, args.scale
    if args.mean:
        image.ClearField("mean")
        settings.ClearField("mean_file")
        try:
            settings.mean_value[:] = [float(value) for value in args.mean.split(",")]
        except ValueError:
            settings.mean_value[:], settings.mean_file = [], path_text(args.mean)


def _resizing(size: Shape) -> pb.TransformationParameter:
    if len(size) == 1:
        return pb.TransformationParameter(shorter_side=size[0])
    return pb.TransformationParameter(resize_h=size[0], resize_w=size[1])


def _mark_known(image: ImagePreparation, *known: ImagePreparation.Assumption) -> None:
    image.assumed[:] = [each for each in image.assumed if each not in known]


def preprocessor_to_export(
    trained: TrainedModel, args: argparse.Namespace, source: pb.NodeParameter, sample: Shape
) -> Preprocessor | None:
    """What `predict` does to images, if the net takes images and anything is known of them."""
    if not _has_flags(args):
        if len(sample) != 3 or sample[0] not in (1, 3):
            return None
        if not (reads_images(source) or (trained.image and trained.image.channels == sample[0])):
            notice("the model does not say how to prepare images, so the file does not; see --mean, --scale and --rgb")
            return None
    try:
        prepare = preprocessor_for(trained, args, sample)
    except DemitasseError as error:
        if _has_flags(args):
            raise
        notice(f"the file states only the data layer's own settings, and not all preprocessing: {error.cause}")
        return None
    report_assumptions(prepare, of_size=True)
    return prepare


def prepared_images(prepare: Preprocessor, files: list[str], failed: list[str] | None) -> Iterator[tuple[str, Array]]:
    """Prepare each image. Given `failed`, a file at fault is reported, listed and skipped. A bad setting ends all."""
    for file in files:
        try:
            sample = prepare(file)
        except DemitasseError as error:
            if failed is None or printable(file) not in str(error).partition("\n")[0]:
                raise
            print(f"error: {error}", file=sys.stderr)
            failed.append(file)
        else:
            report_assumptions(prepare, of_size=prepare.has_resized)
            yield file, sample
